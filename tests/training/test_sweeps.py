import joblib
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from qiskit.quantum_info import Statevector

import qadv_qiskit as qa


def sweep(**options):
    settings = {
        "seeds": [0, 1],
        "classes": [(0, 1), (3, 8)],
        "threats": [qa.Fidelity(0.95), qa.L2(0.5)],
    }
    return qa.sweep(
        qa.QuantumClassifier(3, reps=1, steps=20), *qa.load_dataset("digits"), **settings | options
    )


def test_records_match_a_plain_loop():
    records = sweep()
    X, y, X_test, y_test = qa.load_dataset("digits", classes=(3, 8))
    clf = qa.QuantumClassifier(3, reps=1, steps=20, random_state=1).fit(X, y)
    assert len(records) == 8 and (records[-1]["classes"], records[-1]["seed"]) == ((3, 8), 1)
    assert records[-1]["certified_accuracy"] == qa.certify(clf, X_test, y_test).robust_accuracy(
        qa.L2(0.5)
    )
    with pytest.raises(ValueError, match="classes must be among"):
        sweep(classes=[(0, 1), (3, 80)])


def test_the_same_call_runs_on_processes_and_on_a_dask_cluster():
    wanted = sweep()
    assert sweep(n_jobs=2) == wanted
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        with joblib.parallel_config(backend="dask"):
            assert sweep(n_jobs=-1) == wanted
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert len(done) == 2 and sum(done.values()) > 0


def test_noise_strengths_models_and_devices(digits):
    clf, threat = qa.QuantumClassifier(3, reps=1, steps=20, random_state=0), qa.Fidelity(0.9)
    noises = [None, 0, 0.3, qa.gate_noise(0.3, "amplitude-damping"), "fake_manila"]
    records = qa.sweep(clf, *digits, noise=noises, threats=[qa.L2(0.1), threat])
    assert [record["noise"] for record in records[::2]] == noises
    model = clf.fit(*digits[:2]).model_
    models = [model, model, *map(model.with_noise, [qa.gate_noise(0.3), *noises[3:]])]
    wanted = [qa.certify(noisy, *digits[2:]).robust_accuracy(threat) for noisy in models]
    assert [record["certified_accuracy"] for record in records[1::2]] == wanted
    assert [record["attacked_accuracy"] for record in records[1::2]] == wanted
    assert len(set(wanted)) > 1


def test_states_are_swept_like_rows(digits):
    rows = [part[:, 18:22] + 0.1 for part in digits[::2]]
    X, X_test = ([Statevector(row / np.linalg.norm(row)) for row in part] for part in rows)
    clf = qa.QuantumClassifier(2, reps=1, steps=20, random_state=0)
    [record] = qa.sweep(clf, X, digits[1], X_test, digits[3], noise=[0.1])
    proof = qa.certify(
        clf.fit(X, digits[1]).model_.with_noise(qa.gate_noise(0.1)), X_test, digits[3]
    )
    assert record["certified_accuracy"] == proof.robust_accuracy(qa.Fidelity(0.9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": 0.1}, "must be a list"),
        ({"noise": [2]}, "from 0 to 1"),
        ({"noise": ["fake_bostn"]}, "fake_boston"),
        ({"noise": [0.1], "engine": "aer"}, "its own noise"),
    ],
)
def test_bad_noise_is_refused_before_any_training(options, message, monkeypatch):
    monkeypatch.delattr(qa.QuantumClassifier, "fit")
    with pytest.raises(qa.QadvError, match=message):
        sweep(**options)
