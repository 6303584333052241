"""The loss of hardening: a smooth count of the rows that an attack breaks.

With p the softmax of a row's scores at its own class, an attacked row costs 2(1 − √p). That is
cross-entropy while the row is nearly safe, and levels off where it is hopeless, so rows that no
model can defend do not steer the training. A clean row costs a fraction of its cross-entropy, which
keeps clean accuracy. The softmax's scale is trained too, so observables of any size will do.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.training.optimizers import Adam

_SCALE_RATE = 0.01


class LossTerms(NamedTuple):
    """Each row's loss, and its gradient by the scores."""

    values: Array
    gradient: Array


class RobustLoss:
    """Scores are (rows, classes), and `targets` are the rows' own classes.

    Args:
        scale: What the scores are multiplied by at first.
        clean_weight: The weight of a clean row's cross-entropy.
        steps: The number of calls to `learn_scale` that will come.
        ramp: The fraction of those steps over which the budget grows from nothing.
    """

    def __init__(self, scale: float, clean_weight: float, steps: int, ramp: float = 0.0) -> None:
        self._clean_weight, self._ramp = clean_weight, ramp
        self._log_scale = Adam(np.log([scale]), np.array([_SCALE_RATE]), steps)

    def __call__(self, scores: Array, targets: Array, attacked: Array) -> LossTerms:
        scale, own = float(np.exp(self._log_scale.values[0])), (np.arange(len(targets)), targets)
        logarithms = log_softmax(scale * scores, axis=1)
        root = np.exp(logarithms[own] / 2)
        values = np.where(attacked, 2 * (1 - root), -self._clean_weight * logarithms[own])
        gradient = np.exp(logarithms)
        gradient[own] -= 1
        gradient *= scale * np.where(attacked, root, self._clean_weight)[:, None]
        return LossTerms(values, gradient)

    def budget_fraction(self, done: float) -> float:
        """The fraction of the budget to attack with, once this fraction of the steps is done."""
        return done / max(done, self._ramp)

    def learn_scale(self, scores: Array, gradient: Array) -> None:
        """Take a step on the scale, given a batch's scores and the gradient by them."""
        self._log_scale.step(np.array([np.vdot(scores, gradient)]))
