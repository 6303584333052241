"""The search: for low points of the margin, and for the best multipliers of each region.

Let each feature's move be a vector in place of a number: the move, and then some spread. The margin
gains sᵀBs for each layer s of spread, and the vector must lie in the ball that has the feature's
interval as its diameter. This is the semidefinite relaxation of the problem, in the low-rank form
of Burer and Monteiro. Its least value is the best that any multipliers can prove, and those
multipliers are the forces that hold the vectors in. With no spread it is the problem itself, and so
an attack.

Nothing here is trusted: `bound` checks the multipliers, and the model judges the points.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.convex.hessian import Hessian
from qadv_qiskit.certificates.convex.regions import Multipliers, Regions
from qadv_qiskit.numerics.rows import Array, dots

_MOMENTUM = 0.8


class Relaxed(NamedTuple):
    """Where a descent ended: its points (regions, rank, features), values and multipliers."""

    points: Array
    values: Array
    multipliers: Multipliers

    def take(self, index: Array) -> Relaxed:
        """Those of some regions."""
        return Relaxed(self.points[index], self.values[index], self.multipliers.take(index))


def descend(
    hessian: Hessian,
    regions: Regions,
    start: Array,
    steps: int,
    penalty: Callable[[Array], Array] | None = None,
) -> Relaxed:
    """Projected descent with momentum from `start`, which is (regions, rank, features).

    Args:
        penalty: Gives half the gradient of a further term to descend, at some points.
    """
    regions = regions.in_single_precision()
    rate = 1 / hessian.norm
    points = previous = start.astype(np.float32)
    ball = np.zeros(len(regions), np.float32)
    for _ in range(steps):
        ahead = points + _MOMENTUM * (points - previous)
        slopes = hessian.times(ahead)
        slopes[:, 0] += regions.linear
        if penalty is not None:
            slopes += penalty(ahead)
        ahead -= rate * slopes
        previous = points
        points, forces = regions.project(ahead, ball)
        ball = forces.ball
    values = regions.constant + 2 * dots(regions.linear, points[:, 0])
    values += dots(points, hessian.times(points)).sum(axis=1)
    multipliers = Multipliers(forces.box.astype(float) / rate, ball.astype(float) / rate)
    return Relaxed(points.astype(float), values, multipliers)


def with_spread(regions: Regions, rank: int) -> Array:
    """A start for `descend`: no move, and a little spread that is the same for every region."""
    width = regions.low.shape[1]
    noise = 0.3 * np.random.default_rng(0).normal(size=(rank, width))
    noise[0] = 0
    size = regions.half_width
    if regions.radius is not None:
        size = np.minimum(size, regions.radius[:, None] / np.sqrt(width))
    return size[:, None] * noise


def roundings(points: Array, count: int) -> Array:
    """Moves drawn from the spread of each point, `count` in a row for each, to attack from."""
    draws = np.random.default_rng(0).normal(size=(count // 2, points.shape[1] - 1))
    moves = points[:, :1] + np.concatenate([draws, -draws]) @ points[:, 1:]
    return moves.reshape(-1, 1, points.shape[2])
