"""Packing rows into as few jobs as the limits allow, and pricing the jobs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qiskit.primitives.containers import BindingsArray
from qiskit.primitives.containers.estimator_pub import EstimatorPub

from qadv_qiskit.circuits.pubs import Pub
from qadv_qiskit.engines.execution.device import Compiled, Device
from qadv_qiskit.engines.execution.limits import (
    FRAME_INSTRUCTIONS,
    MAX_JOB_EXECUTIONS,
    MAX_JOB_SECONDS,
    MAX_QUBIT_INSTRUCTIONS,
)
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import SizeError
from qadv_qiskit.numerics.rows import Array

if TYPE_CHECKING:
    from qadv_qiskit.engines.execution.journal import Entry

MAX_JOB_VALUES = 1 << 22  # Parameter values and results together, which bounds memory
JOB_OVERHEAD_SECONDS = 2.0


class Sampling(NamedTuple):
    """What the shots asked for turn into under the Estimator's options.

    Attributes:
        shots: For each circuit, as twirling rounds them; None for exact values.
        noise_factors: How many times longer each copy of a circuit is, under extrapolation.
        calibration: Executions that each job spends on learning readout errors.
        twirls: The random variants of a circuit that its shots are spread over.
        calibration_twirls: The same for `calibration`.
        padding: Control instructions that twirling and decoupling add to each layer of gates.
        rep_delay: Seconds between executions, where that is not the device's default.
        mitigation: The options in words, for the record.
    """

    shots: int | None
    noise_factors: tuple[float, ...] = (1.0,)
    calibration: int = 0
    twirls: int = 1
    calibration_twirls: int = 0
    padding: int = 0
    rep_delay: float | None = None
    mitigation: str = "none"

    @property
    def per_row(self) -> int:
        """Executions for each row."""
        return (self.shots or 0) * len(self.noise_factors)


class _Bindings(BindingsArray):
    """The Runtime client asks for the whole array once a row; Qiskit would copy it each time."""

    def __init__(self, parameters: tuple[Any, ...], values: Array) -> None:
        super().__init__({parameters: values})
        self._whole = parameters, values

    def as_array(self, parameters: Any = None) -> Array:
        same = parameters is not None and tuple(parameters) == self._whole[0]
        return self._whole[1] if same else super().as_array(parameters)


class Part(NamedTuple):
    """Some rows of the PUB with the given number."""

    number: int
    pub: Pub
    compiled: Compiled
    rows: range

    def values(self) -> Array:
        """The rows' Parameter values, in the template's order."""
        return self.pub.values(np.array(self.rows))

    def estimator_pub(self) -> EstimatorPub:
        """The PUB in which every row meets every observable."""
        circuit, values = self.compiled.circuit, self.values()[:, None, self.compiled.order]
        bindings = _Bindings(tuple(circuit.parameters), values)
        observables = self.compiled.observables(self.pub.labels)
        return EstimatorPub(circuit, observables, bindings, validate=False)


@dataclass(eq=False)
class Job:
    """One call of an Estimator.

    Attributes:
        key: Its name in the journal, if there is one.
        entry: Its record there, once it has been sent.
        reused: Whether it was sent by an earlier call or another process.
    """

    shots: int | None
    sampling: Sampling
    parts: list[Part] = field(default_factory=list)
    usage: Usage = Usage()
    key: str = ""
    entry: Entry | None = None
    reused: bool = False

    @property
    def layout(self) -> tuple[int, ...]:
        """The device's qubits that the job acts on."""
        return tuple(sorted({qubit for part in self.parts for qubit in part.compiled.active}))


def total_usage(jobs: Iterable[Job]) -> Usage:
    """The price of some jobs."""
    return sum((job.usage for job in jobs), Usage())


def _rep_delay(device: Device, sampling: Sampling) -> float | None:
    """The seconds between executions; None where time is not paid for."""
    if device.rep_delay is None or sampling.shots is None:
        return None
    return device.rep_delay if sampling.rep_delay is None else sampling.rep_delay


def _row_usage(pub: Pub, compiled: Compiled, device: Device, sampling: Sampling) -> Usage:
    seconds = 0.0
    if (rep_delay := _rep_delay(device, sampling)) is not None:
        lengths = (rep_delay + factor * compiled.seconds for factor in sampling.noise_factors)
        seconds = (sampling.shots or 0) * sum(lengths)
    # Of echo's labels, the middle one has a typical weight.
    readout = device.readout_signal(compiled.measured(pub.labels[len(pub.labels) // 3]))
    signal = max(compiled.signal * readout, 0.0)
    return Usage(0, 1, sampling.per_row, compiled.two_qubit_gates, seconds, signal)


def _row_instructions(compiled: Compiled, sampling: Sampling) -> int:
    """The most control-system instructions on one qubit, counting every copy of the circuit."""
    once = compiled.instructions + sampling.padding * (compiled.two_qubit_depth + 1)
    copies = sum(factor * once + FRAME_INSTRUCTIONS for factor in sampling.noise_factors)
    return ceil(sampling.twirls * copies)


class _Load(NamedTuple):
    """How much of each limit something takes, or how much of it is left."""

    values: float
    shots: float
    seconds: float
    instructions: float

    def room_for(self, row: _Load) -> int:
        return int(min(left // each for left, each in zip(self, row, strict=True) if each))

    def less(self, row: _Load, count: int) -> _Load:
        return _Load(*(left - count * each for left, each in zip(self, row, strict=True)))


def pack(
    pubs: Sequence[Pub],
    device: Device,
    shots: int | None,
    sampling: Sampling,
    *,
    max_shots: int,
    one_row_each: bool,
) -> list[Job]:
    """Jobs that hold every row of `pubs`, in order.

    Raises:
        SizeError: If one row alone is more than a job may hold.
    """
    least = sampling.per_row + sampling.calibration
    if least > MAX_JOB_EXECUTIONS:
        raise SizeError(
            f"One circuit would take {least:,} executions, but a job holds at most "
            f"{MAX_JOB_EXECUTIONS:,}. Lower shots, or set quality= to spend them in rounds."
        )
    rep_delay = _rep_delay(device, sampling)
    overhead = 0.0 if rep_delay is None else JOB_OVERHEAD_SECONDS + sampling.calibration * rep_delay
    empty = Usage(jobs=1, shots=sampling.calibration, qpu_seconds=overhead)
    capacity = _Load(
        MAX_JOB_VALUES,
        max_shots - sampling.calibration,
        MAX_JOB_SECONDS / 2 - overhead,  # so that twice the price is still allowed
        MAX_QUBIT_INSTRUCTIONS - sampling.calibration_twirls * FRAME_INSTRUCTIONS,
    )
    jobs: list[Job] = []
    left = capacity
    for number, pub in enumerate(pubs):
        compiled = device.compile(pub.template)
        row = _row_usage(pub, compiled, device, sampling)
        instructions = 0 if rep_delay is None else _row_instructions(compiled, sampling)
        if overhead + row.qpu_seconds > MAX_JOB_SECONDS:
            raise SizeError("One circuit would outlast a job's limit of 3 hours. Lower shots.")
        if instructions > capacity.instructions:
            raise SizeError(
                f"One circuit and its twirls would take {instructions:,} control instructions on "
                f"one qubit, but a job holds at most {MAX_QUBIT_INSTRUCTIONS:,}. Use a shallower "
                "circuit, or a lower resilience."
            )
        # Rounded up to a power of two, so that a new layout seldom changes where jobs are split.
        instructions = instructions and 1 << (instructions - 1).bit_length()
        load = _Load(pub.template.size + len(pub.labels), row.shots, row.qpu_seconds, instructions)
        done = 0
        while done < pub.count:
            if not jobs or one_row_each or left.room_for(load) < 1:
                jobs.append(Job(shots, sampling, usage=empty))
                left = capacity
            count = 1 if one_row_each else min(max(left.room_for(load), 1), pub.count - done)
            jobs[-1].parts.append(Part(number, pub, compiled, range(done, done + count)))
            jobs[-1].usage += row * count
            left, done = left.less(load, count), done + count
    return jobs
