import joblib
import pytest
from dask.distributed import Client, LocalCluster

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
