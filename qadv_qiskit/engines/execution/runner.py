"""What an executor needs from the thing that runs its jobs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.device import Device
from qadv_qiskit.engines.execution.jobs import Job, Sampling
from qadv_qiskit.engines.execution.journal import Origin

Done = Callable[[Job, list[Measured]], None]


class Runner(ABC):
    """Turns jobs into results.

    Attributes:
        device: What circuits must fit.
        origin: Where jobs go, for the journal.
    """

    device: Device
    origin: Origin

    @abstractmethod
    def sampling(self, shots: int | None) -> Sampling:
        """What `shots` a circuit turn into."""

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuse a job that could not run, before anything is sent."""

    @abstractmethod
    def run(self, jobs: Sequence[Job], done: Done) -> None:
        """Run the jobs, and hand each one's results to `done` as soon as they exist."""

    def choose_device(self, work: str) -> bool:
        """Settle on a device, given a digest of the next job. Returns whether `device` changed."""
        return False
