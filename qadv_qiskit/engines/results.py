"""What engines return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qadv_qiskit.numerics.rows import Array


@dataclass(frozen=True)
class Usage:
    """What a piece of work costs.

    Attributes:
        jobs: Estimator jobs.
        circuits: Parameter rows times measurement bases.
        shots: All executions, those for error mitigation included.
        two_qubit_gates: In the largest circuit, after transpiling.
        qpu_seconds: Estimated time on the device; zero where there is no device.
        signal: The share of a measured value that is expected to survive the device's errors,
            in the worst circuit.
        reused_jobs: How many of `jobs` came from the journal, and were not paid for again.
    """

    jobs: int = 0
    circuits: int = 0
    shots: int = 0
    two_qubit_gates: int = 0
    qpu_seconds: float = 0.0
    signal: float = 1.0
    reused_jobs: int = field(default=0, compare=False)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.jobs + other.jobs,
            self.circuits + other.circuits,
            self.shots + other.shots,
            max(self.two_qubit_gates, other.two_qubit_gates),
            self.qpu_seconds + other.qpu_seconds,
            min(self.signal, other.signal),
            self.reused_jobs + other.reused_jobs,
        )

    def __mul__(self, times: int) -> Usage:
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
        )

    def __str__(self) -> str:
        return (
            f"{self.jobs:,} job(s), {self.circuits:,} circuit(s), {self.shots:,} shots, "
            f"{self.two_qubit_gates:,} two-qubit gates, {self.qpu_seconds:,.1f} QPU seconds, "
            f"{self.signal:.0%} of the signal left"
        )


@dataclass(frozen=True, eq=False)
class Outputs:
    """A model's expectation values.

    Attributes:
        values: Shape (samples, observables).
        covariance: Of the shot noise, (samples, observables, observables); None without shots.
        usage: What they cost.
    """

    values: Array
    covariance: Array | None = None
    usage: Usage = Usage()


@dataclass(frozen=True, eq=False)
class Gradient:
    """A gradient with respect to the rows as given.

    Attributes:
        values: Shape (samples, observables, features), or (samples, features) for a loss.
            For complex rows, ∂/∂Re + i·∂/∂Im.
        stds: Standard errors from shot noise, shaped like `values`. Device errors and
            approximate loading are not in them: see `usage.signal` and `loading_fidelity`.
        usage: What it cost.
        significant: For each sample, False if its gradient cannot be told from noise.
        quality: For each sample, the cosine to the gradient at infinite shots, as estimated
            from the error bars.
        loading_fidelity: For each sample, that of the state which the circuit loaded.
        outputs: The expectation values, where they were obtained on the way.
    """

    values: Array
    stds: Array
    usage: Usage
    significant: Array
    quality: Array
    loading_fidelity: Array
    outputs: Outputs | None = field(default=None, repr=False)
