"""What counts against the cap is what the service bills, and the cap holds across a script."""

import pickle
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.executor_estimator import Estimator

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from qadv_qiskit.engines.execution import admission
from qadv_qiskit.errors import BudgetError, JobError, SizeError
from tests.engines.execution import scripts
from tests.engines.execution.stand_in import COMPLETED, OPEN, QUEUED, SYSTEM_ERROR, USER_ERROR
from tests.engines.execution.test_recovery import SETTINGS, gradient, on
from tests.engines.execution.test_service import MODEL, X, assert_right

FOUR_ROWS = np.vstack([X, X[:, ::-1]])


def limits(server):
    return [job.request["cost"] for job in server.jobs.values()]


@pytest.mark.parametrize("options", [{}, {"journal": False}, {"journal": "another"}], ids=str)
def test_a_profiles_cap_holds_across_engines_and_a_cap_in_code_is_its_own(options, server, rerun):
    Path("backends.toml").write_text("[ibm]\nmax_qpu_seconds = 10\n")
    gradient()
    gradient(**options)
    with pytest.raises(BudgetError, match="engine's 10"):
        gradient(**options)
    assert len(server.jobs) == 4
    for _ in range(2):
        gradient(max_qpu_seconds=5, **options)
    rerun()
    gradient(seed=1, **options)
    assert len(server.jobs) == 10


@pytest.mark.parametrize("journal", [False, True])
def test_a_pickled_copy_of_a_simulators_engine_does_not_escape_its_cap(journal):
    engine = qa.load_engine("fake_manila", shots=16, max_qpu_seconds=3, journal=journal)
    MODEL.expectations(X, pickle.loads(pickle.dumps(engine)))
    with pytest.raises(BudgetError):
        MODEL.expectations(X, engine)


def test_a_rehearsal_on_a_fake_device_shares_its_profiles_cap_too():
    Path("backends.toml").write_text("[fake_boston]\nmax_qpu_seconds = 5\nshots = 16\n")
    for _ in range(2):
        MODEL.expectations(X, "fake_boston")
    with pytest.raises(BudgetError):
        MODEL.expectations(X, "fake_boston")


CROSS_VALIDATION = """
from sklearn.model_selection import cross_val_score


class Guarded(qa.QuantumClassifier):
    def fit(self, X, y):
        loopback.guard()
        return super().fit(X, y)


X = np.random.default_rng(0).normal(size=(12, 2))
clf = Guarded(reps=0, steps=1, engine="ibm", random_state=0)
print(np.isnan(cross_val_score(clf, X, [0, 1] * 6, cv=6, n_jobs=2)).sum())
"""


def test_joblib_workers_share_the_profiles_cap(server):
    Path("backends.toml").write_text("[ibm]\nmax_qpu_seconds = 15\nshots = 16\nresilience = 0\n")
    scripts.write(CROSS_VALIDATION)
    server.charge = 2
    refused, errors = scripts.start(stdout=subprocess.PIPE, stderr=subprocess.PIPE).communicate()
    assert 0 < int(refused) < 6 and b"BudgetError" in errors
    assert 8 <= server.billed <= 15


def test_work_under_way_keeps_its_share_of_the_cap(server):
    Path("backends.toml").write_text("[ibm]\nmax_qpu_seconds = 10\n")
    with qa.load_engine("ibm").executor.operation(lambda: qa.Usage(qpu_seconds=8)):  # noqa: SIM117
        with pytest.raises(BudgetError, match=r"set aside 8\.0"):
            gradient()
    assert_right(gradient())


def test_jobs_stopped_at_their_limit_count_as_billed_and_get_a_longer_one(server, rerun):
    server.charge = 25
    engine = qa.load_engine("ibm", **SETTINGS, max_qpu_seconds=200)
    with pytest.raises(JobError, match="limit was 15 s"):
        qa.input_gradient(MODEL, FOUR_ROWS, engine)
    assert engine.spent_qpu_seconds == server.billed == 60
    rerun()
    with pytest.raises(BudgetError, match=r"Failed attempts took 60\.0"):
        qa.input_gradient(MODEL, FOUR_ROWS, qa.load_engine("ibm", **SETTINGS))
    engine = qa.load_engine("ibm", **SETTINGS, max_qpu_seconds=200)
    assert_right(qa.input_gradient(MODEL, FOUR_ROWS, engine), FOUR_ROWS)
    assert limits(server) == [15] * 4 + [30] * 4
    assert engine.spent_qpu_seconds == server.billed == 160


def test_the_user_sets_the_limit_but_it_does_not_widen_the_overrun(server):
    backend = QiskitRuntimeService(instance=OPEN).backend("ibm_small")
    own = Estimator(backend, {"max_execution_time": 45, "default_shots": 64})
    MODEL.expectations(X, qa.load_engine(own))
    gradient(job_per_component=False, max_job_seconds=40)
    gradient(job_per_component=False, max_job_seconds=5000, max_qpu_seconds=30)
    assert limits(server) == [45, 40, 42]
    with pytest.raises(SizeError, match="max_job_seconds"):
        gradient(max_job_seconds=1)


@pytest.mark.parametrize("cap", [10, 20, 35, 50])
def test_jobs_that_all_overrun_pass_the_cap_by_one_overrun_at_most(cap, server):
    server.charge = 14.9
    with suppress(BudgetError):
        qa.input_gradient(MODEL, FOUR_ROWS, qa.load_engine("ibm", **SETTINGS, max_qpu_seconds=cap))
    assert server.jobs and server.billed <= cap + 15 - 2.1


def test_jobs_that_keep_to_their_price_all_run_under_a_tight_cap(server):
    engine = qa.load_engine("ibm", **SETTINGS, max_qpu_seconds=9)
    assert_right(qa.input_gradient(MODEL, FOUR_ROWS, engine), FOUR_ROWS)


@pytest.mark.parametrize(("state", "billed"), [(SYSTEM_ERROR, 0), (USER_ERROR, 7)])
def test_a_failed_job_counts_as_billed(state, billed, server):
    server.fate, server.charge = (lambda job: state), 7
    engine = qa.load_engine("ibm")
    with pytest.raises(JobError):
        MODEL.expectations(X, engine)
    assert engine.spent_qpu_seconds == server.billed == billed


def test_a_twin_that_ran_is_counted(server):
    server.charge = 7
    on(server, "POST", "/jobs", [lambda reply: reply() and (502, {})])
    engine = qa.load_engine("ibm")
    MODEL.expectations(X, engine)
    assert engine.spent_qpu_seconds == server.billed == 14


@pytest.mark.parametrize("fate", [COMPLETED, USER_ERROR])
def test_a_pending_bill_is_settled_later_and_the_estimate_stands_meanwhile(fate, server):
    server.fate, server.charge, server.billing_is_pending = (lambda job: fate), 12, True
    engine = qa.load_engine("ibm", max_qpu_seconds=14)
    with suppress(JobError):
        qa.input_gradient(MODEL, X, engine)
    price = qa.estimate_cost(MODEL, X, engine).qpu_seconds
    assert engine.spent_qpu_seconds == pytest.approx(price)
    assert f"~{price:.1f}" in CliRunner().invoke(main, ["jobs"]).output
    server.billing_is_pending = False
    with pytest.raises(BudgetError, match=r"but 2\.0 of"):
        qa.input_gradient(MODEL, X, engine)
    assert engine.spent_qpu_seconds == 12


def test_near_the_cap_a_pending_bill_is_waited_for_but_not_for_ever(server, monkeypatch):
    server.billing_is_pending = True
    engine = qa.load_engine("ibm", **SETTINGS, max_qpu_seconds=9, timeout=0.3)
    with pytest.raises(JobError, match=r"1 job\(s\) were not sent yet"):
        qa.input_gradient(MODEL, X, engine)
    monkeypatch.setattr(admission, "BILL_WAIT_SECONDS", 0.1)
    assert_right(qa.input_gradient(MODEL, X, engine))
    assert len(server.jobs) == 2


def test_a_job_left_in_the_queue_counts_at_its_limit(server):
    server.fate = lambda job: QUEUED
    engine = qa.load_engine("ibm", shots=64, max_qpu_seconds=12, timeout=0)
    for rows, said in ((X[:1], "still queued"), (X[1:], "held these back")):
        with pytest.raises(JobError, match=said):
            MODEL.expectations(rows, engine)
    assert len(server.jobs) == 1


def test_another_run_of_the_script_cannot_spend_the_cap_again(server, rerun, monkeypatch):
    def ask(*rows):
        for row in rows:
            MODEL.expectations(FOUR_ROWS[[row]], qa.load_engine("ibm"))

    Path("backends.toml").write_text("[ibm]\nmax_qpu_seconds = 7\nshots = 64\n")
    ask(0, 1, 2)
    rerun()
    with pytest.raises(BudgetError, match="Other runs of this script took"):
        ask(0, 3)
    rerun()
    monkeypatch.setattr("sys.argv", ["another_script.py"])
    ask(0, 3)
    assert len(server.jobs) == 4


@pytest.mark.parametrize("limit", ["usage_limit_ru", "usage_allocation_ru"])
def test_a_quota_in_resource_units(limit, server):
    server.usage = {limit: 100, "usage_consumed_ru": 99.99}
    assert "0.01 resource units are left" in CliRunner().invoke(main, ["backends", "ibm"]).output
    with pytest.raises(BudgetError, match=r"0\.01 of its 100 resource units"):
        gradient()
    assert not server.jobs


def test_bills_in_resource_units_teach_the_rate(server):
    server.usage = {"usage_limit_ru": 100, "usage_consumed_ru": 90}
    server.bill = lambda seconds: {"value": 6 * seconds}
    engine = qa.load_engine("ibm", **SETTINGS)
    usage = qa.input_gradient(MODEL, X, engine).usage
    assert engine.spent_qpu_seconds == pytest.approx(usage.qpu_seconds)
    with pytest.raises(BudgetError, match="or 12 resource units"):
        qa.input_gradient(MODEL, X, engine)
    qa.input_gradient(MODEL, X[:1], engine)
