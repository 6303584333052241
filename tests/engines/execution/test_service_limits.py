"""What the service would bill otherwise, drop or reject is priced, refused or split first."""

import numpy as np
import pytest
from qiskit_ibm_runtime import Batch, QiskitRuntimeService, Session, server_side
from qiskit_ibm_runtime.executor_estimator import Estimator

import qadv_qiskit as qa
from qadv_qiskit.engines.execution import jobs
from qadv_qiskit.engines.execution.journal import Journal
from qadv_qiskit.errors import InputError, SizeError
from tests import reference
from tests.engines.execution.stand_in import OPEN, OPEN_BATCH_SECONDS, PAID, TOKEN, instructions
from tests.engines.execution.test_recovery import SETTINGS, gradient
from tests.engines.execution.test_service import MODEL, X, assert_right

pytestmark = pytest.mark.filterwarnings("ignore:The EstimatorV2 class is deprecated")


@pytest.fixture
def backend(server):
    return QiskitRuntimeService(instance=OPEN).backend("ibm_small")


@pytest.mark.parametrize("resilience", [0, 1, 2])
def test_the_estimators_rep_delay_is_in_the_price(resilience, backend):
    def price(delay):
        options = {"execution": {"rep_delay": delay}, "resilience_level": resilience}
        return qa.estimate_cost(MODEL, X, qa.load_engine(Estimator(backend, options)))

    usual, slow = price(None), price(2e-3)
    assert slow.qpu_seconds - usual.qpu_seconds == pytest.approx(usual.shots * (2e-3 - 250e-6))


def test_a_session_is_refused_and_a_batch_is_taken(server, backend):
    with pytest.raises(InputError, match="billed by the clock"):
        qa.load_engine(Estimator(Session(backend)))
    engine = qa.load_engine(backend, shots=64)
    with Session(backend), pytest.raises(InputError, match="billed by the clock"):
        MODEL.expectations(X, engine)
    assert not server.jobs
    batch = Batch(backend)
    assert_right(qa.input_gradient(MODEL, X, qa.load_engine(Estimator(batch), **SETTINGS)))
    assert {job.request["session_id"] for job in server.jobs.values()} == {batch.session_id}


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"environment": {"private": True}}, "environment.private"),
        ({"environment": {"job_tags": ["mine"]}}, "environment.job_tags"),
        ({"max_execution_time": 30}, "max_execution_time"),
        ({"resilience": {"pec_mitigation": True}}, "resilience.pec_mitigation"),
        ({"execution": {"rep_delay": 4e-4}}, "execution.rep_delay"),
        ({"twirling": {"enable_gates": False}}, "twirling.enable_gates"),
    ],
)
def test_server_side_options_that_would_be_dropped_are_refused(options, name, backend):
    with pytest.raises(InputError, match=f"{name} would be dropped"):
        qa.load_engine(server_side.Estimator(backend, options))


def test_options_that_are_kept_reach_the_service(server, backend):
    old = server_side.Estimator(backend, {"default_shots": 100, "resilience_level": 0})
    MODEL.expectations(X, old)
    environment = {"private": True, "job_tags": list("abcdef")}
    MODEL.expectations(X, Estimator(backend, {"environment": environment, "default_shots": 64}))
    plain, private = server.jobs.values()
    assert plain.executions == 200
    assert private.request["private"] and len(private.request["tags"]) == 8
    with pytest.raises(InputError, match="at most 6"):
        qa.load_engine(Estimator(backend, {"environment": {"job_tags": list("abcdefg")}}))


@pytest.mark.parametrize(
    ("saved", "named", "given", "used"),
    [
        (PAID, OPEN, None, OPEN),
        (PAID, "open", None, OPEN),
        (None, PAID, None, PAID),
        (PAID, PAID, OPEN, OPEN),
        (PAID, "", None, PAID),
    ],
)
def test_the_instance_that_is_named_is_used(saved, named, given, used, server, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    url = server.environment["QISKIT_IBM_URL"]
    QiskitRuntimeService.save_account(token=TOKEN, url=url, instance=saved, set_as_default=True)
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", named)
    gradient(instance=given)
    assert {job.instance for job in server.jobs.values()} == {used}


def test_a_backend_keeps_its_instance_when_its_service_has_moved_on(server):
    service = QiskitRuntimeService()
    backend = service.backend("ibm_small", instance=OPEN)
    service.backend("ibm_twin", instance=PAID)
    MODEL.expectations(X, qa.load_engine(backend, shots=64))
    assert [entry.instance for entry in Journal("journal.sqlite").entries()] == [OPEN]


@pytest.mark.parametrize(
    "options",
    [{"resilience": 0}, {"resilience": 1}, {"resilience": 2, "dynamical_decoupling": True}],
    ids=str,
)
def test_jobs_are_split_under_the_limit_on_instructions(options, server, monkeypatch, rng):
    settings = {"shots": 128, "max_qpu_seconds": None, **options}
    rows = rng.normal(size=(5, 4))
    qa.input_gradient(MODEL, rows, qa.load_engine("ibm", **settings))
    server.max_instructions = instructions(server.jobs["job-0"].program) - 1
    monkeypatch.setattr(jobs, "MAX_QUBIT_INSTRUCTIONS", server.max_instructions)
    found = qa.input_gradient(MODEL, rows, qa.load_engine("ibm", **settings))
    assert_right(found, rows)
    assert found.usage.jobs > 1
    monkeypatch.setattr(jobs, "MAX_QUBIT_INSTRUCTIONS", server.max_instructions // 10)
    with pytest.raises(SizeError, match="control instructions on one qubit"):
        qa.estimate_cost(MODEL, rows, qa.load_engine("ibm", **settings))


def test_many_deep_circuits_with_few_shots_meet_the_real_limit(rng):
    model, rows = reference.amplitude_model(3, reps=60), rng.normal(size=(900, 8))
    engine = qa.load_engine("fake_manila", gradient="echo", shots=2048, resilience=1)
    usage = qa.estimate_cost(model, rows, engine)
    assert usage.shots < engine.profile.max_job_shots and usage.jobs > 1


def test_batches_end_within_the_life_of_the_open_plans(server, rng):
    rows = rng.normal(size=(5, 4))
    engine = qa.load_engine("ibm", **SETTINGS, max_job_seconds=250, max_qpu_seconds=None)
    assert_right(qa.input_gradient(MODEL, rows, engine), rows)
    assert len(server.batches) == 2
    for name in server.batches:
        inside = [job for job in server.jobs.values() if job.request.get("session_id") == name]
        assert 0 < sum(job.request["cost"] for job in inside) <= OPEN_BATCH_SECONDS


def test_work_that_would_outlast_the_users_batch_is_refused(server, backend):
    engine = qa.load_engine(Estimator(Batch(backend)), max_qpu_seconds=None)
    with pytest.raises(SizeError, match="Batch ends after 600"):
        MODEL.expectations(np.tile(X, (400, 1)), engine)
    assert not server.jobs
