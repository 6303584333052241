"""Losses on a model's outputs. Each returns its value for every sample, and its gradient.

Targets are positions in `model.classes`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qadv_qiskit.models.decisions import Decision
from qadv_qiskit.numerics.rows import Array

Loss = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Squared:
    """½‖f − y‖², where y is ±1 for one observable and one-hot for one a class."""

    decision: Decision

    def __call__(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        errors = outputs - self.decision.ideal(targets)
        return 0.5 * np.vecdot(errors, errors), errors


@dataclass(frozen=True)
class CrossEntropy:
    """−log softmax(scale · scores) at the target, whose score is first lowered by `margin`.

    With two classes this is a soft hinge.
    """

    decision: Decision
    scale: float = 1.0
    margin: float = 0.0

    def __call__(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        own = np.arange(len(targets)), targets
        logits = self.scale * self.decision.scores(outputs)
        logits[own] -= self.scale * self.margin
        logits -= logits.max(axis=1, keepdims=True)
        gradient = np.exp(logits)
        total = gradient.sum(axis=1)
        gradient /= total[:, None]
        gradient[own] -= 1
        return np.log(total) - logits[own], self.decision.pull_back(outputs, self.scale * gradient)


def weighted_sum(outputs: Array, weights: Array) -> tuple[Array, Array]:
    """The loss whose targets are weights on the outputs, for a vector-Jacobian product."""
    return np.vecdot(outputs, weights), weights


LOSSES: dict[str, Callable[[Decision], Loss]] = {
    "squared": Squared,
    "margin": lambda decision: decision.margin,
    "cross-entropy": CrossEntropy,
}
