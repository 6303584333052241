"""No job is lost or paid for twice, whatever the service or the process does."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from qadv_qiskit.engines.execution import account
from qadv_qiskit.errors import JobError, ServiceError
from tests import reference
from tests.engines.execution.test_service import MODEL, X, assert_right

SETTINGS = {"shots": 512, "resilience": 0, "job_per_component": True}


def gradient(**options):
    return qa.input_gradient(MODEL, X, qa.load_engine("ibm", **SETTINGS | options))


def on(server, method, path, answers):
    """Meet the first matching requests with `answers`: replies, or functions of the real one."""
    waiting = list(answers)

    def interfere(seen_method, seen_path, reply):
        if waiting and seen_method == method and seen_path == path:
            answer = waiting.pop(0)
            return answer(reply) if callable(answer) else answer
        return None

    server.interfere = interfere
    return waiting


def assert_nothing_twice(server, count=2):
    works = [job.work for job in server.jobs.values() if job.state["status"] == "Completed"]
    assert len(works) == len(set(works)) == count


def test_a_rerun_reuses_and_a_repeat_does_not(server, rerun):
    engine = qa.load_engine("ibm", **SETTINGS)
    first, repeat = (qa.input_gradient(MODEL, X, engine) for _ in range(2))
    assert len(server.jobs) == 4 and not np.array_equal(first.values, repeat.values)
    rerun()
    again = gradient()
    assert len(server.jobs) == 4 and again.usage.reused_jobs == 2
    assert np.array_equal(again.values, first.values)


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 1},
        {"journal": False},
        {"shots": 256},
        {"resilience": 1},
        {"optimization_level": 0},
        {"layout": [2, 1, 0]},
        {"dynamical_decoupling": True},
        {"device": "ibm_twin"},
    ],
    ids=str,
)
def test_an_option_that_changes_the_job_takes_new_samples(options, server, rerun):
    gradient()
    rerun()
    assert gradient(**options).usage.reused_jobs == 0 and len(server.jobs) == 4


def test_options_that_do_not_change_the_job_keep_its_samples(server, rerun):
    gradient()
    rerun()
    found = gradient(max_job_seconds=100, max_qpu_seconds=500, timeout=50, progress=False)
    assert found.usage.reused_jobs == 2


@pytest.mark.parametrize("options", [{}, {"seed": 3}, {"journal": False}], ids=str)
def test_each_engine_of_a_script_takes_new_samples(options, server):
    found = [gradient(job_per_component=False, **options).values.tobytes() for _ in range(4)]
    assert len(server.jobs) == len(set(found)) == 4


def test_5xx_on_submit_leaves_a_twin_which_is_cancelled(server):
    server.fate = lambda job: {
        "status": "Completed"
        if server.batches["batch-0"].get("accepting_jobs") is False
        else "Queued"
    }
    on(server, "POST", "/jobs", [lambda reply: reply() and (502, {})])
    assert_right(gradient())
    assert sorted(job.state["status"] for job in server.jobs.values()) == [
        "Cancelled",
        "Completed",
        "Completed",
    ]
    assert_nothing_twice(server)


def test_5xx_on_every_try_still_finds_the_job(server):
    on(server, "POST", "/jobs", [lambda reply: reply() and (500, {}), *[(500, {})] * 5])
    assert_right(gradient())
    assert len(server.jobs) == 2


def test_5xx_with_no_job_made_is_an_error_and_a_rerun_finishes(server):
    on(server, "POST", "/jobs", [lambda reply: reply(), *[(500, {})] * 6])
    with pytest.raises(ServiceError, match="Could not submit"):
        gradient()
    assert_right(gradient())
    assert len(server.jobs) == 2


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("POST", "/jobs", []),
        ("GET", "/jobs/job-0", []),
        ("GET", "/jobs/job-0", [("Retry-After", "1")]),
    ],
)
def test_rate_limits_are_waited_out(method, path, headers, server, monkeypatch):
    monkeypatch.setattr(account.time, "sleep", lambda seconds: None)
    left = on(server, method, path, [(429, {}, *headers)] * 7)
    assert_right(gradient())
    assert not left and len(server.jobs) == 2


def test_the_wait_for_a_rate_limit_is_bounded(server):
    on(server, "POST", "/jobs", [(429, {})] * 99)
    with pytest.raises(ServiceError, match="outlasted rate_limit_wait"):
        gradient(rate_limit_wait=0.1)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (
            {"status": "Failed", "reason": "Fridge warm", "reason_code": 9999},
            "job-0 failed.*Fridge warm",
        ),
        (
            {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305},
            "job-0 failed.*Ran too long",
        ),
        ({"status": "Cancelled", "reason": "By the owner"}, "job-0 was cancelled: By the owner"),
    ],
)
def test_a_bad_job_raises_one_error_and_the_others_are_kept(state, message, server):
    server.fate = lambda job: state if job.id == "job-0" else {"status": "Completed"}
    with pytest.raises(JobError, match=message):
        gradient()
    found = gradient()
    assert_right(found)
    assert len(server.jobs) == 3 and found.usage.reused_jobs == 1


def test_after_a_night_in_the_queue_the_rerun_reattaches(server, capsys):
    server.fate = lambda job: {"status": "Queued"}
    with pytest.raises(JobError, match="job-0 is still queued"):
        gradient(timeout=0.2)
    assert "2 queued" in capsys.readouterr().err
    server.fate, server.queues["ibm_small"] = (lambda job: {"status": "Completed"}), 99
    engine = qa.load_engine("ibm", **SETTINGS)
    assert "ibm_small" in repr(engine)
    assert_right(qa.input_gradient(MODEL, X, engine))
    assert len(server.jobs) == 2


def test_401_and_403(server):
    engine = qa.load_engine("ibm", **SETTINGS)
    on(server, "POST", "/jobs", [(401, {})])
    with pytest.raises(ServiceError, match="Check the API key"):
        qa.input_gradient(MODEL, X, engine)
    on(server, "GET", "/backends", [(403, {})] * 99)
    with pytest.raises(ServiceError, match="allowed to use it"):
        qa.load_engine("ibm", device="ibm_small")


@pytest.mark.parametrize("same_engine", [True, False])
def test_ctrl_c_in_the_middle_of_an_attack(same_engine, server, monkeypatch):
    settings = {"gradient": "echo", "shots": 256, "resilience": 0, "max_qpu_seconds": 9}
    flat = qa.Model(reference.amplitude_model(2).circuit, "IZ", weights=np.zeros(12))

    def attack(engine):
        return qa.attack(flat, [[1, 0, 0, 0]], [0], qa.Fidelity(0.99), steps=3, engine=engine)

    def interrupt(seconds):
        raise KeyboardInterrupt

    engine = qa.load_engine("ibm", **settings)
    server.fate = lambda job: {"status": "Queued" if job.id == "job-2" else "Completed"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(account.time, "sleep", interrupt)
        attack(engine)
    server.fate = lambda job: {"status": "Completed"}
    found = attack(engine if same_engine else qa.load_engine("ibm", **settings))
    assert len(server.jobs) == found.usage.jobs == 4


SCRIPT = """
from tests import loopback, reference
loopback.guard()
import qadv_qiskit as qa
qa.input_gradient(reference.amplitude_model(2), {rows}, qa.load_engine("ibm", **{settings}))
"""


@pytest.mark.parametrize(
    ("method", "path", "does_work", "sent"),
    [("POST", "/jobs", False, 0), ("POST", "/jobs", True, 1), ("GET", "/jobs/job-1", False, 2)],
    ids=["before a submit", "between submit and record", "while polling"],
)
def test_a_killed_process(method, path, does_work, sent, server):
    def kill(reply):
        if does_work:
            reply()
        child.kill()
        child.wait()
        return 200, {}

    on(server, method, path, [kill])
    script = SCRIPT.format(rows=X.tolist(), settings=SETTINGS)
    root = {"PYTHONPATH": str(Path(__file__).parents[3])}
    child = subprocess.Popen([sys.executable, "-c", script], env=os.environ | root)
    assert child.wait(120) != 0
    assert len(server.jobs) == sent
    assert_right(gradient())
    assert len(server.jobs) == 2
    assert_nothing_twice(server)


def test_listing_and_cancelling_jobs(server):
    def qadv(*arguments):
        return CliRunner().invoke(main, ["jobs", *arguments])

    assert "no jobs" in qadv().output
    server.fate = lambda job: {"status": "Queued"}
    with pytest.raises(JobError):
        gradient(timeout=0)
    assert qadv().output.count("submitted") == 2
    assert "has no job nonsense" in qadv("--cancel", "nonsense").output
    assert qadv("--cancel", "job-0").output == "job-0: cancelled\n"
    assert [job.state["status"] for job in server.jobs.values()] == ["Cancelled", "Queued"]
    server.fate = lambda job: {"status": "Completed"}
    assert qadv("--cancel-all").output == "job-1: completed; a rerun collects its result\n"
    assert gradient().usage.reused_jobs == 1


def test_a_damaged_or_newer_journal_is_refused_and_left_alone():
    Path("junk").write_text("not a database, but somebody's notes" * 9)
    with closing(sqlite3.connect("newer")) as database:
        database.execute("PRAGMA user_version = 3")
    for name, message in (("junk", "Cannot use the journal"), ("newer", "format 3")):
        before = Path(name).read_bytes()
        with pytest.raises(ValueError, match=message):
            qa.load_engine("aer", journal=name)
        assert Path(name).read_bytes() == before
