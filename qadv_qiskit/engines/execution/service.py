"""Running jobs on IBM Quantum so that none is lost or paid for twice."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.budget import LedgerBudget
from qadv_qiskit.engines.execution.jobs import Job, Sampling
from qadv_qiskit.engines.execution.journal import Entry, Journal
from qadv_qiskit.engines.execution.placement import Placement
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.execution.readings import read_result
from qadv_qiskit.engines.execution.runner import Done, Runner
from qadv_qiskit.engines.execution.runtime import RuntimeOptions, check_size
from qadv_qiskit.engines.execution.submission import Sender
from qadv_qiskit.engines.execution.tracking import Tracker, ran_too_long
from qadv_qiskit.errors import BudgetError, FileError, JobError, ServiceError

if TYPE_CHECKING:
    from qiskit_ibm_runtime import Session

_FIRST_POLL, _LONGEST_POLL = 0.1, 15.0
_NO_RESULT = "The service says that it completed, but its result is empty, gone or unreadable."
_NOT_FINITE = "Its values are not finite; error mitigation cannot undo noise this strong."
# Where a job stands, beside the statuses of the service.
_UNSENT, _COLLECTED = "held back by the cap", "collected"


def _failure(entry: Entry) -> JobError:
    verb = "was cancelled" if entry.state == "cancelled" else "failed"
    advice = ""
    if ran_too_long(entry):
        advice = (
            f" Its limit was {entry.time_limit} s. A rerun doubles that, unless max_job_seconds "
            "sets it."
        )
    return JobError(f"Job {entry.job_id} {verb}: {(entry.reason or '').rstrip('.')}.{advice}")


class ServiceRunner(Runner):
    """Sends journalled jobs, and waits for them.

    Args:
        mode: The user's own Batch, if their Estimator has one.
    """

    def __init__(
        self,
        placement: Placement,
        options: RuntimeOptions,
        journal: Journal,
        budget: LedgerBudget,
        profile: Profile,
        mode: Session | None = None,
    ) -> None:
        self.account, self._placement = placement.account, placement
        self._options, self._journal, self._profile = options, journal, profile
        self._tracker = Tracker(self.account)
        self._sender = Sender(self.account, options, journal, budget, self._tracker, mode)
        budget.settle = self._tracker.settle
        self.backend, self.device, self.origin = placement.first

    def sampling(self, shots: int | None) -> Sampling:
        assert shots is not None
        return self._options.sampling(shots)

    def check(self, job: Job) -> None:
        check_size(job)
        self._sender.check(job)

    def choose_device(self, work: str) -> bool:
        before = self.device
        self.backend, self.device, self.origin = self._placement.final(work)
        return self.device is not before

    def run(self, jobs: Sequence[Job], done: Done) -> None:
        """After a failure or a refusal nothing more is sent, and what was sent is collected."""
        for job in jobs:
            if job.entry is not None and job.entry.job_id is not None:
                with self._journal.lock.held():
                    job.entry.reload()
                    if job.entry.state == "submitted":
                        self._tracker.cancel_twins(job.entry)
        states = dict.fromkeys(jobs, _UNSENT)
        failures: list[str] = []
        refusal: BudgetError | None = None
        timeout, start, pause = self._profile.timeout, time.monotonic(), _FIRST_POLL
        hidden = self._profile.progress is False or not jobs
        with tqdm(total=len(jobs), desc=self.device.name, unit="job", disable=hidden) as bar:
            while True:
                if not failures and refusal is None:
                    refusal = self._send(list(states))
                failures += self._collect(states, done)
                bar.update(len(jobs) - len(states) - bar.n)
                counts = Counter(states.values())
                bar.set_postfix_str(", ".join(f"{n} {state}" for state, n in counts.items()))
                stopped = bool(failures) or refusal is not None
                if all(stopped and job.entry is None for job in states):
                    break
                if timeout is not None and time.monotonic() - start >= timeout:
                    failures += self._timed_out(states, timeout)
                    break
                time.sleep(pause)
                pause = min(1.3 * pause, _LONGEST_POLL)
        if failures:
            kept = sum(job.entry is not None and job.entry.state == "done" for job in jobs)
            unsent = sum(job.entry is None for job in states)
            rest = f" {unsent} job(s) were not sent yet." if unsent else ""
            raise JobError(
                f"{' '.join(failures)} The results of {kept} other job(s) are kept.{rest}"
            )
        if refusal is not None:
            raise refusal

    def _send(self, jobs: Sequence[Job]) -> BudgetError | None:
        """Send what can be sent. A refusal is returned, so that the others are still collected."""
        unsent = [job for job in jobs if job.entry is None]
        try:
            if unsent:
                self._sender.send(unsent, self.backend, self.origin)
        except BudgetError as refusal:
            return refusal
        except ServiceError as error:
            if sent := sum(job.entry is not None for job in jobs):
                error.add_note(f"{sent} job(s) were sent. Run again to pick them up.")
            raise
        return None

    def _collect(self, states: dict[Job, str], done: Done) -> list[str]:
        """Look at each job once, and take those that have ended out. Returns what went wrong."""
        failures = []
        for job in list(states):
            if job.entry is None:
                continue
            try:
                with self._journal.lock.held():
                    states[job] = self._advance(job, job.entry, done)
            except JobError as error:
                failures.append(str(error))
                states[job] = _COLLECTED
            if states[job] == _COLLECTED:
                del states[job]
        return failures

    def _timed_out(self, states: dict[Job, str], timeout: float) -> list[str]:
        return [
            f"Job {job.entry.job_id} is still {state} after the timeout of {timeout:g} s. "
            "It goes on, and a rerun picks it up."
            for job, state in states.items()
            if job.entry is not None
        ] or [f"The timeout of {timeout:g} s passed while other jobs' bills held these back."]

    def _advance(self, job: Job, entry: Entry, done: Done) -> str:
        """Where a job stands. Its results go to `done` if it has completed.

        Raises:
            JobError: If it has ended without results.
        """
        entry.reload()
        if entry.state == "done":  # another process has collected it
            try:
                done(job, self._journal.results(entry))
                return _COLLECTED
            except FileError:
                entry.update(state="submitted", result=None)
        status = self._tracker.poll(entry) if entry.state == "submitted" else ""
        if not entry.is_sent:
            raise _failure(entry)
        if status != "DONE":
            return status.lower()
        results = self._fetch(job, entry)
        if results is None and entry.reason == _NO_RESULT:  # for the second time
            entry.update(state="failed")
            job.entry = None
            return _UNSENT
        if results is None:
            entry.update(reason=_NO_RESULT)
            raise JobError(
                f"Job {entry.job_id} has no result. {_NO_RESULT} A rerun asks for it once more, "
                "and sends the job anew if it is still missing."
            )
        if not all(np.isfinite(measured.values).all() for measured in results):
            entry.update(state="failed", reason=_NOT_FINITE)
            raise _failure(entry)
        done(job, results)
        return _COLLECTED

    def _fetch(self, job: Job, entry: Entry) -> list[Measured] | None:
        """A completed job's results; None if the service has none that fit it."""
        from qiskit.primitives import PrimitiveResult

        try:
            result = self._tracker.result(entry)
        except ServiceError as error:
            raise JobError(f"{error} A rerun fetches it.") from None
        if not isinstance(result, PrimitiveResult) or len(result) != len(job.parts):
            return None
        return [
            read_result(item, part, job.sampling, self.device.noise)
            for item, part in zip(result, job.parts, strict=True)
        ]
