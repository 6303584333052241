"""Running jobs under a budget, with a journal or without, and saying where each result is from."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.account import logger
from qadv_qiskit.engines.execution.budget import Budget, LedgerBudget
from qadv_qiskit.engines.execution.jobs import Job, total_usage
from qadv_qiskit.engines.execution.journal import Journal
from qadv_qiskit.engines.execution.runner import Runner
from qadv_qiskit.engines.usage import JobRecord
from qadv_qiskit.errors import FileError
from qadv_qiskit.numerics.rows import Array

Results = dict[Job, list[Measured]]


class Recorder:
    """Runs jobs that no journal keeps."""

    journal: Journal | None = None

    def __init__(self, runner: Runner, budget: Budget) -> None:
        self.runner, self.budget = runner, budget

    def pin(self, choice: int, *question: Array | str) -> int:
        """The choice that was first made for this question."""
        return choice

    def choose_device(self, jobs: Sequence[Job]) -> bool:
        """Settle on the device for these jobs. Returns whether that changed it."""
        return False

    def run(self, jobs: Sequence[Job], planned: bool) -> Results:
        """The results of each job."""
        usage = total_usage(jobs)
        self.budget.check(usage)
        self.budget.charge(usage.qpu_seconds, planned)
        results: Results = {}
        self.runner.run(jobs, results.__setitem__)
        return results

    def record(self, job: Job) -> JobRecord:
        """Where and when a finished job ran."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return JobRecord(None, self.runner.device.name, now, job.layout, job.sampling.mitigation)


class JournalRecorder(Recorder):
    """Runs the jobs that the journal does not have.

    A job is named by what it measures, and by how many times this run of the script has asked for
    the same thing. So a script that runs again finds its jobs, and a repeat within a script gets
    new ones. The name holds nothing that a new calibration would change.

    Args:
        settings: Whatever else makes two jobs differ, such as the options and the seed.
    """

    journal: Journal
    budget: LedgerBudget

    def __init__(
        self, runner: Runner, budget: LedgerBudget, journal: Journal, settings: str
    ) -> None:
        super().__init__(runner, budget)
        self.journal, self._settings = journal, settings
        self._device_is_chosen = False
        self._announced: set[tuple[str, str]] = set()

    def _digest(self, *parts: Array | str) -> str:
        state = hashlib.sha256(self._settings.encode())
        for part in parts:
            if isinstance(part, str):
                state.update(part.encode())
            else:
                state.update((part.round(9) + 0.0).tobytes())  # adding 0.0 turns -0.0 into 0.0
        return state.hexdigest()

    def _work(self, job: Job) -> str:
        """A digest of what a job measures."""
        parts = [(p.pub.template.key, " ".join(p.pub.labels), p.values()) for p in job.parts]
        return self._digest(str(job.shots), *(item for part in parts for item in part))

    def pin(self, choice: int, *question: Array | str) -> int:
        return self.journal.pin(self._digest(*question), int(choice))

    def choose_device(self, jobs: Sequence[Job]) -> bool:
        if self._device_is_chosen or not jobs:
            return False
        changed = self.runner.choose_device(self._work(jobs[0]))
        self._device_is_chosen = True
        return changed

    def _stored(self, job: Job) -> list[Measured] | None:
        """A job's results, if the journal has them whole. Damaged ones are to be had anew."""
        entry = job.entry
        if entry is None or entry.state != "done":
            return None
        with suppress(FileError):
            results = self.journal.results(entry)
            shapes = [(len(part.rows), len(part.pub.labels)) for part in job.parts]
            if [result.values.shape for result in results] == shapes:
                return results
        logger.warning(
            "The result of job %s in %s is damaged, so it is obtained again.",
            entry.job_id or entry.tag,
            self.journal.path,
        )
        entry.update(state="submitted", result=None)
        return None

    def run(self, jobs: Sequence[Job], planned: bool) -> Results:
        device = self.runner.device.name
        works = [(self._work(job), job.usage.qpu_seconds) for job in jobs]
        results: Results = {}
        keys = self.budget.claim(self.journal, device, works, planned)
        for job, key in zip(jobs, keys, strict=True):
            job.key, entry = key, self.journal.find(key, device)
            if entry is not None and entry.is_sent:
                job.entry, job.reused = entry, True
            if (stored := self._stored(job)) is not None:
                results[job] = stored
        self.budget.check(total_usage(job for job in jobs if job.entry is None))

        def done(job: Job, found: list[Measured]) -> None:
            job.entry = job.entry or self.journal.intend(job, self.runner.origin)
            self.journal.finish(job.entry, found)
            results[job] = found

        self.runner.run([job for job in jobs if job not in results], done)
        return results

    def record(self, job: Job) -> JobRecord:
        entry = job.entry
        assert entry is not None
        layout = tuple(json.loads(entry.layout))
        record = JobRecord(
            entry.job_id, entry.device, entry.created, layout, job.sampling.mitigation, job.reused
        )
        # `predict` and `fit` return no Usage, so reuse is said aloud too.
        if job.reused and (record.device, record.day) not in self._announced:
            self._announced.add((record.device, record.day))
            logger.warning(
                "Reusing jobs that were sent to %s on %s. For new samples, pass another seed.",
                record.device,
                record.day,
            )
        return record
