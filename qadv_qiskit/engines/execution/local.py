"""Runners whose jobs finish in this process: Aer, fake devices and users' own Estimators."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.primitives import PubResult
from qiskit.providers import BackendV2

from qadv_qiskit.engines.execution.device import Compiled, Device
from qadv_qiskit.engines.execution.jobs import Job, Part, Sampling
from qadv_qiskit.engines.execution.journal import Origin
from qadv_qiskit.engines.execution.patch import Patch
from qadv_qiskit.engines.execution.readings import read_result
from qadv_qiskit.engines.execution.runner import Done, Runner
from qadv_qiskit.engines.execution.runtime import RuntimeOptions, check_size
from qadv_qiskit.errors import InputError, JobError, SizeError
from qadv_qiskit.progress import tracked

MAX_SIMULATED_QUBITS = 26
MAX_DENSITY_QUBITS = 12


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


class _InProcess(Runner):
    def __init__(self, device: Device, seed: int | None, progress: bool | None) -> None:
        self.device, self.origin = device, Origin(device.name, device.name)
        self._random, self._progress = np.random.default_rng(seed), progress

    def _seed(self) -> int:
        # Aer repeats its noise for equal seeds, between PUBs too, so each PUB draws its own.
        return int(self._random.integers(1 << 31))

    @abstractmethod
    def _estimate(self, job: Job, part: Part) -> PubResult:
        """The Estimator's result for one PUB."""

    def run(self, jobs: Sequence[Job], done: Done) -> None:
        for job in tracked(jobs, "jobs", len(jobs) > 1 and self._progress):
            results = [
                read_result(self._estimate(job, part), part, job.sampling, self.device.noise)
                for part in job.parts
            ]
            if not all(np.isfinite(result.values).all() for result in results):
                raise JobError(
                    "The Estimator returned values that are not finite. Error mitigation cannot "
                    "undo noise this strong; try resilience=0."
                )
            job.reused = False
            done(job, results)


class AerRunner(_InProcess):
    """Aer's Estimator for exact values, and the Runtime Estimator on Aer for real shots."""

    def __init__(
        self,
        device: Device,
        simulator: Any,
        options: RuntimeOptions | None,
        seed: int | None,
        progress: bool | None,
    ) -> None:
        super().__init__(device, seed, progress)
        self._simulator, self._options = simulator, options

    def sampling(self, shots: int | None) -> Sampling:
        return self._options.sampling(shots) if self._options and shots else Sampling(None)

    def check(self, job: Job) -> None:
        width = max(len(part.compiled.active) for part in job.parts)
        density = self.device.noisy and job.shots is None
        limit = MAX_DENSITY_QUBITS if density else MAX_SIMULATED_QUBITS
        if width > limit:
            amplitudes = 4.0**width if density else 2.0**width
            raise SizeError(
                f"Simulating {width} qubits would need about {amplitudes / 2**26:,.4g} GiB of "
                f"memory. The limit is {limit} qubits."
            )
        if job.shots is not None:
            check_size(job)

    def _backend(self, compiled: Compiled) -> BackendV2:
        return self._simulator

    def _estimate(self, job: Job, part: Part) -> PubResult:
        backend, pubs = self._backend(part.compiled), [part.estimator_pub()]
        if self._options is not None and job.shots is not None:
            estimator = self._options.estimator(backend, job)
            estimator.options.simulator.seed_simulator = self._seed()
            return estimator.run(pubs).result()[0]
        from qadv_qiskit.engines.execution.aer_estimator import OneBasisEstimator

        exact = OneBasisEstimator.from_backend(backend)
        exact.noise, exact.physical = self.device.noise, part.compiled.physical
        return exact.run(pubs, precision=0.0).result()[0]


class FakeDeviceRunner(AerRunner):
    """Simulates each circuit on its active qubits alone. `simulator` holds Aer's options."""

    @cached_property
    def _patches(self) -> dict[tuple[int, ...], BackendV2]:
        return {}

    def _backend(self, compiled: Compiled) -> BackendV2:
        qubits = compiled.physical
        if qubits not in self._patches:
            noise = Patch(self.device.target, qubits).noise(self.device.noise)
            method = "density_matrix" if len(qubits) <= MAX_DENSITY_QUBITS else "automatic"
            options = {"method": method, **self._simulator, "noise_model": noise}
            self._patches[qubits] = aer_simulator(options)
        return self._patches[qubits]


class ForeignRunner(_InProcess):
    """Any V2 Estimator. Shots are asked for as a precision of 1/√shots."""

    def __init__(
        self, device: Device, estimator: Any, seed: int | None, progress: bool | None, reseed: bool
    ) -> None:
        super().__init__(device, seed, progress)
        self._estimator, self._reseed = estimator, reseed

    def sampling(self, shots: int | None) -> Sampling:
        return Sampling(shots)

    def check(self, job: Job) -> None:
        """Its limits are not known."""

    def _estimate(self, job: Job, part: Part) -> PubResult:
        if self._reseed:
            self._estimator.options.seed_simulator = self._seed()
        precision = (job.shots - 0.5) ** -0.5 if job.shots else 0.0
        return self._estimator.run([part.estimator_pub()], precision=precision).result()[0]
