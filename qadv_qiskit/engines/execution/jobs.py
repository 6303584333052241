"""Packing rows into as few jobs as the limits allow, and pricing the jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from qiskit.primitives.containers import BindingsArray
from qiskit.primitives.containers.estimator_pub import EstimatorPub

from qadv_qiskit.circuits.pubs import Pub
from qadv_qiskit.engines.execution.device import Compiled, Device
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import SizeError
from qadv_qiskit.numerics.rows import Array

MAX_JOB_EXECUTIONS = 10_000_000
MAX_JOB_SECONDS = 3 * 3600
MAX_JOB_VALUES = 1 << 22  # Parameter values and results together, which bounds memory
JOB_OVERHEAD_SECONDS = 2.0


class Sampling(NamedTuple):
    """What the shots asked for turn into under the Estimator's options.

    Attributes:
        shots: For each circuit, as twirling rounds them; None for exact values.
        noise_factors: How many times longer each copy of a circuit is, under extrapolation.
        calibration: Executions that each job spends on learning readout errors.
    """

    shots: int | None
    noise_factors: tuple[float, ...] = (1.0,)
    calibration: int = 0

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
    """One call of an Estimator. `entry` is its record in the journal, if there is one."""

    shots: int | None
    sampling: Sampling
    parts: list[Part] = field(default_factory=list)
    usage: Usage = Usage()
    entry: Any = None


def _row_usage(pub: Pub, compiled: Compiled, device: Device, sampling: Sampling) -> Usage:
    seconds = 0.0
    if device.rep_delay is not None:
        lengths = (
            device.rep_delay + factor * compiled.seconds for factor in sampling.noise_factors
        )
        seconds = (sampling.shots or 0) * sum(lengths)
    # Of echo's labels, the middle one has a typical weight.
    readout = device.readout_signal(compiled.measured(pub.labels[len(pub.labels) // 3]))
    signal = max(compiled.signal * readout, 0.0)
    return Usage(0, 1, sampling.per_row, compiled.two_qubit_gates, seconds, signal)


def pack(
    pubs: Sequence[Pub],
    device: Device,
    shots: int | None,
    sampling: Sampling,
    *,
    max_shots: int,
    one_row_each: bool,
) -> list[Job]:
    """Jobs that hold every row of `pubs`, in order."""
    least = sampling.per_row + sampling.calibration
    if least > MAX_JOB_EXECUTIONS:
        raise SizeError(
            f"One circuit would take {least:,} executions, but a job holds at most "
            f"{MAX_JOB_EXECUTIONS:,}. Lower shots, or set quality= to spend them in rounds."
        )
    seconds = 0.0
    if device.rep_delay is not None and shots is not None:
        seconds = JOB_OVERHEAD_SECONDS + sampling.calibration * device.rep_delay
    empty = Usage(jobs=1, shots=sampling.calibration, qpu_seconds=seconds)
    jobs: list[Job] = []
    held = 0
    for number, pub in enumerate(pubs):
        compiled = device.compile(pub.template)
        row, size = _row_usage(pub, compiled, device, sampling), pub.template.size + len(pub.labels)
        if seconds + row.qpu_seconds > MAX_JOB_SECONDS:
            raise SizeError("One circuit would outlast a job's limit of 3 hours. Lower shots.")

        def room(used: Usage, values: int, row: Usage = row, size: int = size) -> int:
            limits = [
                (MAX_JOB_VALUES - values, size),
                (max_shots - used.shots, row.shots),
                (MAX_JOB_SECONDS / 2 - used.qpu_seconds, row.qpu_seconds),
            ]
            return 0 if one_row_each else int(min(left // each for left, each in limits if each))

        done = 0
        while done < pub.count:
            if not jobs or room(jobs[-1].usage, held) < 1:
                jobs.append(Job(shots, sampling, usage=empty))
                held = 0
            job = jobs[-1]
            count = min(max(room(job.usage, held), 1), pub.count - done)
            job.parts.append(Part(number, pub, compiled, range(done, done + count)))
            job.usage += row * count
            held, done = held + size * count, done + count
    return jobs
