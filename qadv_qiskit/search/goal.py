"""What the attacker wants, and whether a set of outputs shows that they have it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qadv_qiskit.engines.results import Outputs
from qadv_qiskit.models.decisions import Decision
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Goal:
    """Any class but `own` or, if `aims` is given, that class. Both are positions in `classes`."""

    own: Array
    aims: Array | None = None

    def __getitem__(self, rows: Array | slice) -> Goal:
        return Goal(self.own[rows], None if self.aims is None else self.aims[rows])

    def loss(self, decision: Decision) -> tuple[Loss, Array]:
        """The loss to raise, which is positive once the goal is met, and its targets."""
        if self.aims is None:
            return decision.margin, self.own

        def lead_of_aim(outputs: Array, aims: Array) -> tuple[Array, Array]:
            values, gradient = decision.margin(outputs, aims)
            return -values, -gradient

        return lead_of_aim, self.aims

    def met(self, winners: Array) -> Array:
        """Where these predictions meet the goal."""
        return winners != self.own if self.aims is None else winners == self.aims

    def progress(self, decision: Decision, outputs: Outputs) -> tuple[Array, Array]:
        """The value of the loss, and its standard error."""
        loss, targets = self.loss(decision)
        values, gradient = loss(outputs.values, targets)
        if outputs.covariance is None:
            return values, np.zeros_like(values)
        variances = np.einsum("sk,skl,sl->s", gradient, outputs.covariance, gradient)
        return values, np.sqrt(np.maximum(variances, 0))
