"""The Runtime Estimator: its options, what they cost, and how to read its results."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.jobs import Job, Sampling
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.errors import InputError, SizeError

# The client compares every pair of observables on every qubit, at a byte or so each.
_MAX_COMPARISONS = 1_000_000_000


class RuntimeOptions:
    """The options of a profile, or those of a user's own Runtime Estimator."""

    def __init__(self, profile: Profile, given: Any = None) -> None:
        from qiskit_ibm_runtime.executor_estimator.finalize_options import (
            finalize_estimator_options,
        )
        from qiskit_ibm_runtime.options_models import EstimatorOptions

        options = EstimatorOptions() if given is None else deepcopy(given)
        if given is None:
            # An exponential fit to the many near-zero values of a gradient is unstable.
            options.resilience.zne.extrapolator = "linear"
        options.resilience_level = profile.resilience
        options.dynamical_decoupling.enable = profile.dynamical_decoupling
        options.simulator.angle_decimals = 12
        self._options = finalize_estimator_options(options)
        if self._options.resilience.pec_mitigation:
            raise InputError("Probabilistic error cancellation cannot be priced, so it is refused.")

    def __str__(self) -> str:
        """Everything that changes what a job measures."""
        return str(self._options.model_dump(exclude={"environment", "simulator", "default_shots"}))

    def sampling(self, shots: int) -> Sampling:
        """What `shots` a circuit turn into."""
        from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
        from qiskit_ibm_runtime.executor_estimator.utils import resolve_noise_factors

        twirling, resilience = self._options.twirling, self._options.resilience
        twirls, each = 1, shots
        if twirling.enable_gates or twirling.enable_measure:
            twirls, each = calculate_twirling_shots(
                shots, twirling.num_randomizations, twirling.shots_per_randomization
            )
        learning = resilience.measure_noise_learning.num_randomizations
        calibration = (twirls if learning == "auto" else learning) * each
        factors = resolve_noise_factors(resilience.zne)[0] if resilience.zne_mitigation else [1.0]
        return Sampling(
            twirls * each, tuple(map(float, factors)), calibration * resilience.measure_mitigation
        )

    def estimator(self, mode: Any, job: Job) -> Any:
        """An Estimator for one job on a backend, Batch or Session."""
        from qiskit_ibm_runtime.executor_estimator import Estimator

        options = deepcopy(self._options)
        options.default_shots = job.shots
        return Estimator(mode=mode, options=options)


def check_size(job: Job) -> None:
    """Refuse a job whose observables the Runtime client could not group in memory."""
    for part in job.parts:
        count = len(part.pub.labels)
        if (need := count**2 * part.compiled.circuit.num_qubits) > _MAX_COMPARISONS:
            raise SizeError(
                f"The Runtime client would need about {2 * need / 1e9:,.0f} GB to group {count:,} "
                'observables. Use fewer qubits, shots=None or gradient="hadamard".'
            )


def read_result(result: Any, sampling: Sampling) -> Measured:
    """The values of one PUB and their variances, from any V2 Estimator."""
    data = result.data
    values = np.asarray(data.evs, float)
    if sampling.shots is None:
        return Measured(values, np.zeros_like(values))
    # Under twirling `stds` runs low, and results of extrapolation have no better figure.
    variances = np.asarray(getattr(data, "ensemble_standard_error", data.stds), float) ** 2
    if len(sampling.noise_factors) > 1:
        weights = np.linalg.pinv(np.vander(sampling.noise_factors, 2))[1]
        variances = np.fmax(variances, data.ensemble_stds_noise_factors**2 @ weights**2)
    # Shots that all agree do not show that the variance is zero.
    return Measured(values, np.maximum(variances, (2 / sampling.shots) ** 2))
