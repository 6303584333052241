"""Losses on a model's outputs. Each returns its value for every sample, and its slopes.

Targets are positions in `model.classes`. A model with one observable has two classes, and its
output is the score of the first less the score of the second.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qadv_qiskit.numerics.rows import Array

Loss = Callable[[Array, Array], tuple[Array, Array]]


def scores(outputs: Array) -> Array:
    """One score a class; the largest wins."""
    return outputs * [0.5, -0.5] if outputs.shape[1] == 1 else outputs


def _fold(slopes: Array, observables: int) -> Array:
    """Slopes with respect to scores, as slopes with respect to outputs."""
    return (slopes[:, :1] - slopes[:, 1:]) / 2 if observables == 1 else slopes


def contrast(first: Array, second: Array, observables: int) -> Array:
    """The weights on the outputs that give the score of class `first` less that of `second`."""
    identity = np.eye(max(2, observables))
    return _fold(identity[first] - identity[second], observables)


def rivals(outputs: Array, targets: Array) -> Array:
    """The best class other than the target."""
    if outputs.shape[1] <= 2:
        return 1 - targets
    others = outputs.copy()
    others[np.arange(len(targets)), targets] = -np.inf
    return others.argmax(axis=1)


def squared(outputs: Array, targets: Array) -> tuple[Array, Array]:
    """½‖f − y‖², where y is ±1 for one observable and one-hot for several."""
    count = outputs.shape[1]
    slopes = outputs - (1 - 2 * targets[:, None] if count == 1 else np.eye(count)[targets])
    return 0.5 * np.vecdot(slopes, slopes), slopes


def duel(outputs: Array, pairs: Array) -> tuple[Array, Array]:
    """The score of class `pairs[:, 1]` less that of class `pairs[:, 0]`."""
    slopes = contrast(pairs[:, 1], pairs[:, 0], outputs.shape[1])
    return np.vecdot(slopes, outputs), slopes


def margin(outputs: Array, targets: Array) -> tuple[Array, Array]:
    """The best rival's score less the target's: positive where the prediction is wrong."""
    return duel(outputs, np.column_stack([targets, rivals(outputs, targets)]))


@dataclass(frozen=True)
class CrossEntropy:
    """−log softmax(scale · scores) at the target, whose score is first lowered by `margin`.

    With two classes this is a soft hinge.
    """

    scale: float = 1.0
    margin: float = 0.0

    def __call__(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        own = np.arange(len(targets)), targets
        logits = self.scale * scores(outputs)
        logits[own] -= self.scale * self.margin
        logits -= logits.max(axis=1, keepdims=True)
        slopes = np.exp(logits)
        total = slopes.sum(axis=1)
        slopes /= total[:, None]
        slopes[own] -= 1
        return np.log(total) - logits[own], _fold(self.scale * slopes, outputs.shape[1])


LOSSES: dict[str, Loss] = {"squared": squared, "margin": margin, "cross-entropy": CrossEntropy()}
