"""The real client against the stand-in: right values, prices, the cap and the account."""

import logging
import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import IBMRuntimeError, QiskitRuntimeService
from qiskit_ibm_runtime.executor_estimator import Estimator
from sklearn.base import clone

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from qadv_qiskit.engines import factory
from qadv_qiskit.errors import BudgetError, ServiceError
from tests import reference
from tests.engines.execution.stand_in import OPEN, PAID, TOKEN

MODEL, X = reference.amplitude_model(2), np.array([[1, -2, 3, 0.5], [0, 1, 1, -1]])


def assert_right(found, rows=X):
    assert (np.abs(found.values - reference.gradient(MODEL, rows)) < 4.5 * found.stds).all()


@pytest.mark.parametrize("resilience", [0, 1, 2])
def test_gradients_are_right_and_shots_are_as_estimated(resilience, server):
    engine = qa.load_engine("ibm", shots=1000, resilience=resilience)
    price = qa.estimate_cost(MODEL, X, engine)
    assert not server.jobs
    found = qa.input_gradient(MODEL, X, engine)
    assert_right(found)
    assert found.usage == price
    assert server.executions == price.shots == {0: 2000, 1: 3072, 2: 7168}[resilience]
    [job] = server.jobs.values()
    assert (job.instance, job.request["backend"]) == (OPEN, "ibm_small")
    assert "qadv" in job.request["tags"] and job.request["cost"] < 30
    assert not server.batches


def test_a_heron_device_with_dynamical_decoupling(server):
    engine = qa.load_engine("ibm", device="ibm_heron", shots=256, resilience=0)
    assert_right(qa.input_gradient(MODEL, X[:1], engine), X[:1])
    server.fate = lambda job: {"status": "Queued"}
    engine = qa.load_engine("ibm", device="ibm_heron", dynamical_decoupling=True, timeout=0)
    with pytest.raises(ServiceError, match="still queued"):
        qa.input_gradient(MODEL, X[:1], engine)
    plain, padded = (job.program.items[0].circuit.count_ops() for job in server.jobs.values())
    assert "delay" in padded and "delay" not in plain


def test_an_attack_and_a_fit(server):
    engine = qa.load_engine("ibm", shots=8192, resilience=0, max_qpu_seconds=300)
    y = MODEL.predict(X)
    found = qa.attack(MODEL, X, y, qa.Fidelity(0.7), method="step", engine=engine)
    exact = qa.attack(MODEL, X, y, qa.Fidelity(0.7), method="step")
    assert (reference.cosine(found.examples - X, exact.examples - X) > 0.98).all()
    assert found.success.tolist() == exact.success.tolist()
    assert server.executions == found.usage.shots
    rows, options = (
        [[1, 0.4], [-0.4, 1]],
        {"reps": 0, "steps": 4, "learning_rate": 0.3, "random_state": 0},
    )
    on_device = qa.QuantumClassifier(engine=engine, **options).fit(rows, ["a", "b"])
    on_exact = qa.QuantumClassifier(batch_size=8, **options).fit(rows, ["a", "b"])
    np.testing.assert_allclose(
        on_device.model_.expectations(rows),
        on_exact.decision_function(rows)[:, None] * -1,
        atol=0.1,
    )
    assert on_device.predict(rows).tolist() == ["a", "b"]
    assert clone(on_device).engine is engine


def test_independent_jobs_go_in_one_batch(server):
    engine = qa.load_engine(
        "ibm", gradient="hadamard", shots=512, resilience=0, job_per_component=True
    )
    assert_right(qa.input_gradient(MODEL, X[:1], engine), X[:1])
    assert [job.request["session_id"] for job in server.jobs.values()] == ["batch-0"] * 4
    assert server.batches["batch-0"]["mode"] == "batch"
    assert server.batches["batch-0"]["accepting_jobs"] is False


def test_the_default_cap_holds_however_the_device_is_given(server, monkeypatch):
    monkeypatch.setattr(factory, "_implicit", {})
    backend = QiskitRuntimeService(instance=OPEN).backend("ibm_small")
    for engine in ("ibm", backend, Estimator(backend)):
        with pytest.raises(BudgetError, match="engine's 60"):
            MODEL.expectations(np.tile(X, (40, 1)), engine)
    assert not server.jobs
    server.charge = 19
    for engine in ("ibm", backend, Estimator(backend)):
        qa.input_gradient(MODEL, X, engine)
    with pytest.raises(BudgetError, match=r"but 3\.0 of"):
        qa.input_gradient(MODEL, X, "ibm")


def test_a_spent_quota_is_an_error_not_a_warning(server):
    server.usage = {"usage_limit_seconds": 600, "usage_consumed_seconds": 599}
    with pytest.raises(BudgetError, match=r"instance has 1\.0 left"):
        qa.input_gradient(MODEL, X, qa.load_engine("ibm"))
    assert not server.jobs


def test_a_paid_instance_is_used_only_when_named(server):
    del server.instances[OPEN]
    with pytest.raises(ServiceError, match="only if named"):
        qa.load_engine("ibm")
    MODEL.expectations(X, qa.load_engine("ibm", instance="premium", shots=64))
    assert [job.instance for job in server.jobs.values()] == [PAID]


def test_a_named_saved_account(server, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    with pytest.raises(ServiceError, match="save_account"):
        qa.load_engine("ibm")
    QiskitRuntimeService.save_account(
        token=TOKEN, url=server.environment["QISKIT_IBM_URL"], name="mine"
    )
    assert "ibm_small" in repr(qa.load_engine("ibm", account="mine"))


def test_the_stand_in_rejects_what_a_device_would(server):
    backend, circuit = QiskitRuntimeService(instance=OPEN).backend("ibm_small"), QuantumCircuit(5)
    with pytest.raises(IBMRuntimeError, match="too many executions"):
        Estimator(backend, {"default_shots": 10**7 + 1}).run([(circuit, "IIIIZ")])
    circuit.cx(0, 4)
    with pytest.raises(IBMRuntimeError, match="does not fit"):
        Estimator(backend).run([(circuit, "IIIIZ")])
    with pytest.raises(ValueError, match="at most 10,000,000"):
        MODEL.expectations(X, qa.load_engine("ibm", shots=10**7, max_qpu_seconds=None))


def test_the_token_is_in_no_log_error_repr_or_file(server, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    engine = qa.load_engine("ibm", shots=64, resilience=0)
    clf = qa.QuantumClassifier(reps=0, steps=1, engine=engine).fit([[1, 0], [0, 1]], [0, 1])
    qa.save(clf, "model.qadv")
    qa.audit(MODEL, X, [0, 1], engine=engine).save("report.html")
    texts = [
        repr(engine),
        repr(clf),
        repr(vars(engine.executor)),
        repr(vars(engine.executor.runner)),
    ]
    texts.append(caplog.text)
    caplog.clear()
    caplog.set_level(logging.INFO)  # below that, the client logs whatever the service says
    server.fate = lambda job: {"status": "Failed", "reason": f"bad key {TOKEN}"}
    for _ in range(2):
        with pytest.raises(ServiceError, match="<token>") as caught:
            MODEL.expectations(X, engine)
        texts += traceback.format_exception(caught.value)
        server.interfere = lambda method, path, reply: (400, f"bad key {TOKEN}")
    with pytest.raises(ValueError, match="cannot be pickled"):
        pickle.dumps(clf)
    texts += [caplog.text, *capsys.readouterr()]
    texts += [path.read_bytes().decode("latin-1") for path in Path().iterdir() if path.is_file()]
    assert [line for text in texts for line in text.splitlines() if TOKEN in line] == []


def test_checking_a_profile_and_dry_runs_spend_nothing(server):
    qa.save(MODEL, "model.qadv")
    np.savez("data.npz", X=X, y=[0, 1])
    for arguments, said in (
        ("backends ibm", "1 job(s) waiting"),
        ("audit model.qadv data.npz --engine ibm --dry-run", "allows this"),
        ("run --engine ibm --device ibm_heron --dry-run", "QPU seconds"),
    ):
        result = CliRunner().invoke(main, arguments.split())
        assert result.exit_code == 0 and said in result.output
    assert not server.jobs


def test_a_sweep_on_a_device_shares_one_cap(server, digits):
    engine = qa.load_engine("ibm", gradient="echo", shots=64, resilience=0, max_qpu_seconds=20)
    data = (*digits[:2], digits[2][:2], digits[3][:2])
    with pytest.raises(BudgetError):
        qa.sweep(qa.QuantumClassifier(2, 1, steps=5), *data, seeds=[0, 1], engine=engine, n_jobs=2)
    assert server.jobs and engine.spent_qpu_seconds <= 20
