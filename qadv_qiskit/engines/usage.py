"""What work costs, and where it ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class JobRecord:
    """Where and when one job ran.

    Attributes:
        job_id: The service's id; None for a job that ran in this process.
        device: The name of the device or simulator.
        date: When the job was sent, in ISO 8601 and UTC. For a reused job, when it was first sent.
        layout: The physical qubits that its circuits act on, in rising order. Empty for a
            job from a journal of release 0.1.0, which did not keep them.
        mitigation: The error mitigation and suppression in words, or "none".
        reused: Whether the job came from the journal, and was not paid for again.

    Example:
        >>> JobRecord("d1", "ibm_fez", "2027-01-04T09:30:00+00:00", (3, 4), "none").day
        '2027-01-04'
    """

    job_id: str | None
    device: str
    date: str
    layout: tuple[int, ...]
    mitigation: str
    reused: bool = False

    @property
    def day(self) -> str:
        """`date` without the time."""
        return self.date.partition("T")[0]


@dataclass(frozen=True)
class Usage:
    """What a piece of work costs. Usages add up with `+`.

    Attributes:
        jobs: Estimator jobs.
        circuits: Parameter rows times measurement bases.
        shots: All executions, those for error mitigation included.
        two_qubit_gates: In the largest circuit, after transpiling.
        qpu_seconds: Estimated time on the device; zero where there is no device.
        signal: The share of a measured value that is expected to survive the device's errors,
            in the worst circuit.
        reused_jobs: How many of `jobs` came from the journal, and were not paid for again.
        records: One `JobRecord` for each job that ran. A price has none.

    Example:
        >>> print(Usage(jobs=1, circuits=4, shots=4096) + Usage(jobs=1, circuits=2, shots=2048))
        2 job(s), 6 circuit(s), 6,144 shots, 0 two-qubit gates, 0.0 QPU seconds, 100% of the \
signal left
    """

    jobs: int = 0
    circuits: int = 0
    shots: int = 0
    two_qubit_gates: int = 0
    qpu_seconds: float = 0.0
    signal: float = 1.0
    reused_jobs: int = field(default=0, compare=False)
    records: tuple[JobRecord, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Usage:
        """The inverse of `dataclasses.asdict`, also after a trip through JSON.

        Example:
            >>> Usage.from_dict({"jobs": 2, "shots": 8192}).shots
            8192
        """
        records = tuple(
            JobRecord(**{**record, "layout": tuple(record["layout"])})
            for record in fields.get("records", ())
        )
        return cls(**{**fields, "records": records})

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.jobs + other.jobs,
            self.circuits + other.circuits,
            self.shots + other.shots,
            max(self.two_qubit_gates, other.two_qubit_gates),
            self.qpu_seconds + other.qpu_seconds,
            min(self.signal, other.signal),
            self.reused_jobs + other.reused_jobs,
            self.records + other.records,
        )

    def __mul__(self, times: int) -> Usage:
        """The price of doing the same work `times` times. No job is recorded twice."""
        if times == 0:
            return Usage()
        return Usage(
            self.jobs * times,
            self.circuits * times,
            self.shots * times,
            self.two_qubit_gates,
            self.qpu_seconds * times,
            self.signal,
            self.reused_jobs * times,
            self.records,
        )

    def reuse_notice(self) -> str:
        """Which jobs came from the journal, by device and day. Empty if none did.

        Example:
            >>> old = JobRecord("d1", "ibm_fez", "2027-01-04T09:30:00+00:00", (3,), "none", True)
            >>> Usage(jobs=1, records=(old,)).reuse_notice()
            'reused from the journal: 1 job(s) sent to ibm_fez on 2027-01-04'
        """
        counts = Counter((record.device, record.day) for record in self.records if record.reused)
        groups = [f"{n:,} job(s) sent to {device} on {day}" for (device, day), n in counts.items()]
        return f"reused from the journal: {', '.join(groups)}" if groups else ""

    def __str__(self) -> str:
        cost = (
            f"{self.jobs:,} job(s), {self.circuits:,} circuit(s), {self.shots:,} shots, "
            f"{self.two_qubit_gates:,} two-qubit gates, {self.qpu_seconds:,.1f} QPU seconds, "
            f"{self.signal:.0%} of the signal left"
        )
        notice = self.reuse_notice()
        return f"{cost}; {notice}" if notice else cost
