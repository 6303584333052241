"""The one place where PUBs are transpiled, split, priced, capped, journalled and run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.execution.device import Device
from qadv_qiskit.engines.execution.jobs import Job, pack, total_usage
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.execution.recording import Recorder
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.numerics.rows import Array


class Executor:
    """Runs PUBs through a runner.

    Attributes:
        runner: What runs the jobs.
        budget: What they count against.
        journal: Where they are recorded, or None.
    """

    def __init__(self, recorder: Recorder, profile: Profile) -> None:
        self.runner, self.budget, self.journal = recorder.runner, recorder.budget, recorder.journal
        self._recorder, self._profile = recorder, profile
        self._lock, self._busy = RLock(), False

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=RLock())

    @property
    def device(self) -> Device:
        """What circuits must fit. Where the user named none, the first job may change it."""
        return self.runner.device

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
        return total_usage(self._pack(pubs, shots))

    @contextmanager
    def operation(self, price: Callable[[], Usage]) -> Iterator[None]:
        """Price a whole piece of work before its first job. Operations inside it are part of it.

        If it is interrupted, asking for it again continues with the same jobs.
        """
        with self._lock:
            if self._busy:
                yield
                return
            with self.budget.operation(price):
                self._busy = True
                try:
                    yield
                finally:
                    self._busy = False

    def pin(self, choice: int, *question: Array | str) -> int:
        """A choice that rests on today's calibration, as it was first made for this question."""
        return self._recorder.pin(choice, *question)

    def run(
        self, pubs: Sequence[Pub], shots: int | None, planned: bool = True
    ) -> tuple[list[Measured], Usage]:
        """The results of each PUB, and what they cost, with a record of each job.

        Args:
            planned: Whether this was in the price of the operation that it belongs to.
        """
        jobs = self._pack(pubs, shots)
        if self._recorder.choose_device(jobs):
            jobs = self._pack(pubs, shots)
        usage = total_usage(jobs)
        with self.operation(lambda: usage):
            results = self._recorder.run(jobs, planned)
        pieces: list[list[Measured]] = [[] for _ in pubs]
        for job in jobs:
            for part, measured in zip(job.parts, results[job], strict=True):
                pieces[part.number].append(measured)
        records = tuple(self._recorder.record(job) for job in jobs)
        usage = replace(usage, reused_jobs=sum(job.reused for job in jobs), records=records)
        return [Measured(*np.concatenate(piece, axis=1)) for piece in pieces], usage
