"""Results that are empty, gone or damaged; jobs that were retagged; journals of format 1."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit_ibm_runtime import QiskitRuntimeService

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from qadv_qiskit.engines.execution.journal import Journal
from qadv_qiskit.errors import JobError
from tests.engines.execution.stand_in import COMPLETED, OPEN, QUEUED, SYSTEM_ERROR
from tests.engines.execution.test_recovery import gradient, on
from tests.engines.execution.test_service import MODEL, X, assert_right

STORED = Path(__file__).parents[2] / "stored"


def sql(statement, *values, path="journal.sqlite"):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, values).fetchall()


def jobs(*arguments):
    return CliRunner().invoke(main, ["jobs", *arguments]).output


def leave_in_the_queue(server, **options):
    server.fate = lambda job: QUEUED
    with pytest.raises(JobError, match="still queued"):
        gradient(timeout=0, **options)


@pytest.mark.parametrize("comes_back", [True, False])
@pytest.mark.parametrize("reply", [(204, ""), (404, {}), (410, {}), (200, "{}"), (200, "<html>")])
def test_a_missing_result_is_one_error_and_a_rerun_goes_on(reply, comes_back, server):
    server.lost["job-0"] = reply
    with pytest.raises(JobError, match=r"job-0 has no result.*1 other job\(s\) are kept"):
        gradient()
    if comes_back:
        server.lost.clear()
    assert_right(gradient())
    assert len(server.jobs) == (2 if comes_back else 3)


def test_a_result_that_cannot_be_reached_is_never_paid_for_again(server):
    server.lost["job-0"] = (500, {})
    for _ in range(3):
        with pytest.raises(JobError, match="A rerun fetches it"):
            gradient()
    server.lost.clear()
    assert_right(gradient())
    assert len(server.jobs) == 2


def test_a_failed_job_whose_results_are_gone_still_gives_its_reason(server):
    server.fate = lambda job: SYSTEM_ERROR if job.id == "job-0" else COMPLETED
    server.lost["job-0"] = (404, {})
    with pytest.raises(JobError, match="Fridge warm"):
        gradient()
    assert_right(gradient())


def test_a_job_that_the_service_has_forgotten(server, rerun):
    leave_in_the_queue(server)
    rerun()
    server.fate, server.jobs["job-0"].instance = (lambda job: COMPLETED), "none"
    with pytest.raises(JobError, match=r"no such job.*1 other"):
        gradient()
    assert gradient().usage.reused_jobs == 1


def test_an_unfinished_job_is_found_in_the_instance_that_it_went_to(server, rerun):
    leave_in_the_queue(server, instance="premium")
    server.fate = lambda job: COMPLETED
    rerun()
    assert gradient().usage.reused_jobs == len(server.jobs) == 2


DAMAGE = ["NULL", "x''", "substr(result, 1, 200)", "'text'", "substr(result, 9)"]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_result_is_fetched_again(damage, server, rerun, caplog):
    first = gradient()
    sql(f"UPDATE jobs SET result = {damage} WHERE job_id = 'job-1'")
    rerun()
    assert np.array_equal(gradient().values, first.values)
    assert len(server.jobs) == 2 and "job job-1" in caplog.text


def test_a_damaged_result_that_the_service_has_lost_too(server, rerun):
    gradient()
    sql("UPDATE jobs SET result = x'00' WHERE job_id = 'job-1'")
    server.lost["job-1"] = (404, {})
    rerun()
    with pytest.raises(JobError, match="job-1 has no result"):
        gradient()
    assert_right(gradient())


def test_a_simulators_damaged_result_is_computed_again(rerun):
    first = qa.input_gradient(MODEL, X, qa.load_engine("aer", journal=True))
    sql("UPDATE jobs SET result = x'00'")
    for reused in (0, 1):
        rerun()
        again = qa.input_gradient(MODEL, X, qa.load_engine("aer", journal=True))
        assert np.array_equal(again.values, first.values) and again.usage.reused_jobs == reused


def test_a_retagged_job_is_cancelled_or_collected_by_its_id(server):
    leave_in_the_queue(server)
    for name in server.jobs:
        QiskitRuntimeService(instance=OPEN).job(name).update_tags(["mine"])
    assert jobs("--cancel", "job-0") == "job-0: cancelled\n"
    assert [job.state["status"] for job in server.jobs.values()] == ["Cancelled", "Queued"]
    server.fate = lambda job: COMPLETED
    assert gradient().usage.reused_jobs == 1


def test_cancelling_reports_what_the_service_says(server):
    leave_in_the_queue(server)
    on(server, "POST", "/jobs/job-0/cancel", [(204, ""), (403, {})])
    assert "job-0: still queued" in jobs("--cancel", "job-0")
    assert "Could not cancel job job-0" in jobs("--cancel", "job-0")
    assert jobs().count("submitted") == 2
    server.fate = lambda job: SYSTEM_ERROR
    assert "job-1: failed. " in jobs("--cancel", "job-1")


FORMAT_1 = "tag, key, state, job_id, created, selector, device, account, instance, shots, reason"


@pytest.mark.parametrize("name", ["journal-1.sqlite", "journal-1-unfinished.sqlite"])
def test_a_journal_of_format_1_is_listed_untouched_and_migrated_whole(name):
    content, columns = (STORED / name).read_bytes(), f"{FORMAT_1}, seconds, result"
    Path("journal.sqlite").write_bytes(content)
    before = sql(f"SELECT {columns} FROM jobs"), sql("SELECT * FROM choices")
    assert len(jobs().splitlines()) == 1 + len(before[0])
    assert Path("journal.sqlite").read_bytes() == content
    assert len(Journal("journal.sqlite").entries()) == len(before[0])
    assert (sql(f"SELECT {columns} FROM jobs"), sql("SELECT * FROM choices")) == before
    assert sql("PRAGMA user_version") == [(2,)]
    schema = "SELECT name, type FROM pragma_table_info('jobs')"
    assert sql(schema) == sql(schema, path=Journal("new").path)


@pytest.mark.parametrize("name", ["journal-1-unfinished.sqlite", "journal-2.sqlite"])
def test_a_rerun_finds_the_jobs_of_a_stored_journal(name, server, rerun):
    """Each was left by `gradient(timeout=0)`, with job-0 done and job-1 in the queue."""
    leave_in_the_queue(server, journal=False)  # so that the stand-in has those jobs
    Path("journal.sqlite").write_bytes((STORED / name).read_bytes())
    server.fate, server.queues["ibm_small"] = (lambda job: COMPLETED), 99
    rerun()
    found = gradient()
    assert_right(found)
    assert len(server.jobs) == 2
    assert [(r.job_id, r.reused) for r in found.usage.records] == [("job-0", True), ("job-1", True)]
