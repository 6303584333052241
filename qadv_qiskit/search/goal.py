"""What the attacker wants, and whether a set of outputs shows that they have it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qadv_qiskit.engines.results import Outputs
from qadv_qiskit.models.losses import Loss, margin
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


def _lead(outputs: Array, aims: Array) -> tuple[Array, Array]:
    """How far the class aimed at is ahead of all the others."""
    values, slopes = margin(outputs, aims)
    return -values, -slopes


@dataclass(frozen=True, eq=False)
class Goal:
    """Any class but `own` or, if `aims` is given, that class. Both are positions in `classes`."""

    own: Array
    aims: Array | None = None

    def __getitem__(self, rows: Array | slice) -> Goal:
        return Goal(self.own[rows], None if self.aims is None else self.aims[rows])

    @property
    def loss(self) -> tuple[Loss, Array]:
        """The loss to raise, which is positive once the goal is met, and its targets."""
        return (margin, self.own) if self.aims is None else (_lead, self.aims)

    def met(self, model: Model, outputs: Outputs) -> Array:
        """Where the outputs, taken at face value, meet the goal."""
        winners = model.winners(outputs.values)
        return winners != self.own if self.aims is None else winners == self.aims

    def progress(self, outputs: Outputs) -> tuple[Array, Array]:
        """The value of the loss, and its standard error."""
        loss, targets = self.loss
        values, slopes = loss(outputs.values, targets)
        if outputs.covariance is None:
            return values, np.zeros_like(values)
        variances = np.einsum("sk,skl,sl->s", slopes, outputs.covariance, slopes)
        return values, np.sqrt(np.maximum(variances, 0))
