"""The Runtime Estimator: its options, and what they cost."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from qadv_qiskit.engines.execution.jobs import Job, Sampling
from qadv_qiskit.engines.execution.limits import ANY_ONE_QUBIT_GATE
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.errors import InputError, SizeError

# The client compares every pair of observables on every qubit, at a byte or so each.
_MAX_COMPARISONS = 1_000_000_000


class RuntimeOptions:
    """The options of a profile, or those of a user's own Runtime Estimator.

    Attributes:
        tags: The user's own job tags.
        time_limit: The seconds that the user allows each job, if they have said.
    """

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
        self.tags: list[str] = list(self._options.environment.job_tags)
        self.time_limit: int | None = (
            profile.max_job_seconds
            or self._options.max_execution_time
            or self._options.environment.max_execution_time
        )
        self._options.max_execution_time = self._options.environment.max_execution_time = None

    def __str__(self) -> str:
        """Everything that changes what a job measures."""
        return str(self._options.model_dump(exclude={"environment", "simulator", "default_shots"}))

    def _mitigation(self) -> str:
        twirling, resilience = self._options.twirling, self._options.resilience
        methods = {
            "readout mitigation (TREX)": resilience.measure_mitigation,
            "measurement twirling": twirling.enable_measure and not resilience.measure_mitigation,
            "gate twirling": twirling.enable_gates,
            "zero-noise extrapolation": resilience.zne_mitigation,
            "dynamical decoupling": self._options.dynamical_decoupling.enable,
        }
        return ", ".join(name for name, used in methods.items() if used) or "none"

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
        calibration_twirls = 0
        if resilience.measure_mitigation:
            asked = resilience.measure_noise_learning.num_randomizations
            calibration_twirls = twirls if asked == "auto" else asked
        factors = resolve_noise_factors(resilience.zne)[0] if resilience.zne_mitigation else [1.0]
        added_gates = (twirling.enable_gates, self._options.dynamical_decoupling.enable)
        return Sampling(
            shots=twirls * each,
            noise_factors=tuple(map(float, factors)),
            calibration=calibration_twirls * each,
            twirls=twirls,
            calibration_twirls=calibration_twirls,
            padding=ANY_ONE_QUBIT_GATE * sum(added_gates),
            rep_delay=self._options.execution.rep_delay,
            mitigation=self._mitigation(),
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
