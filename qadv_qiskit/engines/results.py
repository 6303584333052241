"""What engines return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from qadv_qiskit.engines.usage import Usage

if TYPE_CHECKING:
    from qadv_qiskit.models.model import Model
    from qadv_qiskit.numerics.rows import Array

__all__ = ["Gradient", "Measurement", "Outputs", "Usage"]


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
class Measurement:
    """A model that was measured once.

    Attributes:
        significant: False if its gradient at some row cannot be told from noise.
    """

    model: Model
    usage: Usage = Usage()
    significant: bool = True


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
        method: "exact", or the one that ran on circuits, such as "echo" or "measured".
    """

    values: Array
    stds: Array
    usage: Usage
    significant: Array
    quality: Array
    loading_fidelity: Array
    outputs: Outputs | None = field(default=None, repr=False)
    method: str = "exact"

    @classmethod
    def exact(cls, values: Array, outputs: Array, usage: Usage = Usage()) -> Gradient:
        """A gradient that has no error."""
        ones = np.ones(len(values))
        stds = np.broadcast_to(0.0, values.shape)
        return cls(values, stds, usage, ones > 0, ones, ones, Outputs(outputs))
