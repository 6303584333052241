"""The one place where PUBs are transpiled, split, priced, capped, journalled and run."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.execution.budget import Budget
from qadv_qiskit.engines.execution.device import Device
from qadv_qiskit.engines.execution.jobs import Job, pack
from qadv_qiskit.engines.execution.journal import Journal, Origin
from qadv_qiskit.engines.execution.local import Runner
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.numerics.rows import Array


class Executor:
    """Runs PUBs through a runner.

    A journalled job is named by what it measures and by how many times this executor has been
    asked for the same thing. So a script that runs again finds its jobs, and a repeat within a
    script gets new ones. The name holds nothing that a new calibration would change.

    Args:
        settings: Whatever else makes two jobs differ: the Estimator's options and the seed.
    """

    def __init__(
        self,
        device: Device,
        runner: Runner,
        profile: Profile,
        journal: Journal | None = None,
        origin: Origin | None = None,
        settings: str = "",
    ) -> None:
        self.device, self.runner, self.journal = device, runner, journal
        self.budget = Budget(profile.max_qpu_seconds)
        self._profile, self._origin = profile, origin or Origin(device.name, device.name)
        self._settings = f"{self._origin.selector} {profile.layout} {settings}"
        self._asked: Counter[str] = Counter()
        self._charged: dict[str, float] = {}
        self._interrupted: tuple[Usage | None, float] = (None, 0.0)
        self._lock, self._busy = RLock(), False

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=RLock())

    def _pack(self, pubs: Sequence[Pub], shots: int | None) -> list[Job]:
        jobs = pack(
            pubs,
            self.device,
            shots,
            self.runner.sampling(shots),
            max_shots=self._profile.max_job_shots,
            one_row_each=self._profile.job_per_component,
        )
        for job in jobs:
            self.runner.check(job)
        return jobs

    def price(self, pubs: Sequence[Pub], shots: int | None) -> Usage:
        """What `run` would use."""
        return sum((job.usage for job in self._pack(pubs, shots)), Usage())

    @contextmanager
    def operation(self, price: Callable[[], Usage]) -> Iterator[None]:
        """Price a whole piece of work before its first job. Operations inside it are part of it.

        If it is interrupted, asking for it again continues with the same jobs.
        """
        with self._lock:
            if self._busy:
                yield
                return
            usage, paid = None, 0.0
            if self.budget.cap is not None:
                usage = price()
                paid = self._interrupted[1] if usage == self._interrupted[0] else 0.0
                self.budget.check(usage, paid)
                self.budget.reserved = usage.qpu_seconds - paid
            asked, spent, self._busy = self._asked.copy(), self.budget.spent, True
            self._interrupted = None, 0.0
            try:
                yield
            except BaseException:
                self._asked = asked
                if self.journal is not None:
                    self._interrupted = usage, paid + self.budget.spent - spent
                raise
            finally:
                self._busy, self.budget.reserved = False, 0.0

    def _digest(self, *parts: Array | str) -> str:
        state = hashlib.sha256(self._settings.encode())
        for part in parts:
            state.update(
                part.encode() if isinstance(part, str) else (part.round(9) + 0.0).tobytes()
            )
        return state.hexdigest()

    def pin(self, choice: int, *question: Array | str) -> int:
        """A choice that rests on today's calibration, as it was first made for this question."""
        return choice if self.journal is None else self.journal.pin(self._digest(*question), choice)

    def run(
        self, pubs: Sequence[Pub], shots: int | None, planned: bool = True
    ) -> tuple[list[Measured], Usage]:
        """The results of each PUB, and what they cost.

        Args:
            planned: Whether this was in the price of the operation that it belongs to.
        """
        jobs = self._pack(pubs, shots)
        usage = sum((job.usage for job in jobs), Usage())
        results: dict[Job, list[Measured]] = {}
        with self.operation(lambda: usage):
            if self.journal is None:
                self.budget.check(usage)
                self.budget.charge(usage.qpu_seconds, planned)
                self.runner.run(jobs, results.__setitem__)
            else:
                reused = self._run_journalled(self.journal, jobs, usage, planned)
                results = {job: self.journal.results(job.entry) for job in jobs}
                usage = replace(usage, reused_jobs=reused)
        pieces: list[list[Measured]] = [[] for _ in pubs]
        for job in jobs:
            for part, measured in zip(job.parts, results[job], strict=True):
                pieces[part.number].append(measured)
        return [Measured(*np.concatenate(piece, axis=1)) for piece in pieces], usage

    def _key(self, job: Job) -> str:
        parts = [(p.pub.template.key, " ".join(p.pub.labels), p.values()) for p in job.parts]
        content = self._digest(str(job.shots), *(item for part in parts for item in part))
        self._asked[content] += 1
        return f"{content}-{self._asked[content]}"

    def _run_journalled(
        self, journal: Journal, jobs: list[Job], usage: Usage, planned: bool
    ) -> int:
        """Bring every job's entry to "done". Returns how many had been sent before."""
        keys = [self._key(job) for job in jobs]
        for job, key in zip(jobs, keys, strict=True):
            job.entry = journal.find(key)
        sent = sum(job.entry is not None and job.entry.state != "intended" for job in jobs)
        counted = [job for job in jobs if job.entry and job.entry.tag in self._charged]
        self.budget.check(usage, paid=sum(job.usage.qpu_seconds for job in counted))
        for job, key in zip(jobs, keys, strict=True):
            job.entry = job.entry or journal.intend(
                key, self._origin, job.usage.shots, job.usage.qpu_seconds
            )
        try:
            pending = [job for job in jobs if job.entry.state != "done"]
            self.runner.run(pending, lambda job, results: journal.finish(job.entry, results))
        finally:
            for entry in (job.entry for job in jobs):
                self.budget.charge(entry.seconds - self._charged.get(entry.tag, 0.0), planned)
                self._charged[entry.tag] = entry.seconds
        return sent
