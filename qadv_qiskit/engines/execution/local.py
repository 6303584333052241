"""Runners whose jobs finish in this process: Aer, fake devices and users' own Estimators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.device import Compiled, Device
from qadv_qiskit.engines.execution.jobs import Job, Part, Sampling
from qadv_qiskit.engines.execution.patch import Patch
from qadv_qiskit.engines.execution.runtime import RuntimeOptions, check_size, read_result
from qadv_qiskit.errors import InputError, JobError, SizeError
from qadv_qiskit.progress import tracked

MAX_SIMULATED_QUBITS = 26
MAX_DENSITY_QUBITS = 12
Done = Callable[[Job, list[Measured]], None]


class Runner(Protocol):
    """Turns jobs into results."""

    def sampling(self, shots: int | None) -> Sampling:
        """What `shots` a circuit turn into."""

    def check(self, job: Job) -> None:
        """Refuse a job that could not run, before anything is sent."""

    def run(self, jobs: Sequence[Job], done: Done) -> None:
        """Run the jobs, and hand each one's results to `done` as soon as they exist."""


def aer_simulator(options: dict[str, Any]) -> Any:
    """An `AerSimulator`, with a clear error for options that it does not have."""
    from qiskit_aer import AerError, AerSimulator

    try:
        simulator = AerSimulator(**options)
    except AerError as error:
        raise InputError(f"Aer refuses the options of this profile: {error.message}") from None
    if simulator.options.device not in simulator.available_devices():
        raise InputError(f"This build of Aer has no device {simulator.options.device!r}.")
    return simulator


class _InProcess:
    def __init__(self, seed: int | None, progress: bool | None) -> None:
        self._random, self._progress = np.random.default_rng(seed), progress

    def _seed(self) -> int:
        # Aer repeats its noise for equal seeds, between PUBs too, so each PUB draws its own.
        return int(self._random.integers(1 << 31))

    def _measure(self, job: Job, part: Part) -> Measured:
        raise NotImplementedError

    def run(self, jobs: Sequence[Job], done: Done) -> None:
        for job in tracked(jobs, "jobs", len(jobs) > 1 and self._progress):
            results = [self._measure(job, part) for part in job.parts]
            if not all(np.isfinite(result.values).all() for result in results):
                raise JobError(
                    "The Estimator returned values that are not finite. Error mitigation cannot "
                    "undo noise this strong; try resilience=0."
                )
            done(job, results)


class AerRunner(_InProcess):
    """Aer's Estimator for exact values, and the Runtime Estimator on Aer for real shots.

    Args:
        simulator: The one to use, or the options of one for each patch of a fake `device`.
    """

    def __init__(
        self,
        device: Device,
        simulator: Any,
        options: RuntimeOptions | None,
        seed: int | None,
        progress: bool | None,
    ) -> None:
        super().__init__(seed, progress)
        self._device, self._simulator, self._options = device, simulator, options
        self._patches: dict[tuple[int, ...], Any] = {}

    def sampling(self, shots: int | None) -> Sampling:
        return self._options.sampling(shots) if self._options and shots else Sampling(None)

    def check(self, job: Job) -> None:
        width = max(part.compiled.circuit.num_qubits for part in job.parts)
        exact_noise = self._device.target is not None and job.shots is None
        if width > (limit := MAX_DENSITY_QUBITS if exact_noise else MAX_SIMULATED_QUBITS):
            need = 2.0 ** (width * (1 + exact_noise) - 26)
            raise SizeError(
                f"Simulating {width} qubits would need about {need:,.4g} GiB of memory. "
                f"The limit is {limit} qubits."
            )
        if job.shots is not None:
            check_size(job)

    def _backend(self, compiled: Compiled) -> Any:
        if self._device.target is None:
            return self._simulator
        if compiled.physical not in self._patches:
            noise = Patch(self._device.target, compiled.physical).noise()
            method = (
                "density_matrix" if len(compiled.physical) <= MAX_DENSITY_QUBITS else "automatic"
            )
            options = {"method": method, **self._simulator, "noise_model": noise}
            self._patches[compiled.physical] = aer_simulator(options)
        return self._patches[compiled.physical]

    def _measure(self, job: Job, part: Part) -> Measured:
        backend, pubs = self._backend(part.compiled), [part.estimator_pub()]
        if self._options is not None and job.shots is not None:
            estimator = self._options.estimator(backend, job)
            estimator.options.simulator.seed_simulator = self._seed()
            return read_result(estimator.run(pubs).result()[0], job.sampling)
        from qadv_qiskit.engines.execution.aer_estimator import OneBasisEstimator

        exact = OneBasisEstimator.from_backend(backend)
        if self._device.target is not None:
            exact.readout = Patch(self._device.target, part.compiled.physical).readout()
        return read_result(exact.run(pubs, precision=0.0).result()[0], job.sampling)


class ForeignRunner(_InProcess):
    """Any V2 Estimator. Shots are asked for as a precision of 1/√shots."""

    def __init__(
        self, estimator: Any, seed: int | None, progress: bool | None, reseed: bool
    ) -> None:
        super().__init__(seed, progress)
        self._estimator, self._reseed = estimator, reseed

    def sampling(self, shots: int | None) -> Sampling:
        return Sampling(shots)

    def check(self, job: Job) -> None:
        """Its limits are not known."""

    def _measure(self, job: Job, part: Part) -> Measured:
        if self._reseed:
            self._estimator.options.seed_simulator = self._seed()
        precision = (job.shots - 0.5) ** -0.5 if job.shots else 0.0
        result = self._estimator.run([part.estimator_pub()], precision=precision).result()[0]
        return read_result(result, job.sampling)
