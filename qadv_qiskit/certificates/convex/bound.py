"""The proof: a convex function that lies below the margin, and a plane that lies below that.

With multipliers that make B + diag(box + ball) positive semidefinite,

    g(y) = c + 2h·y + yᵀBy + Σ boxᵢ·(yᵢ − lowᵢ)(yᵢ − highᵢ) + ball·(‖y‖² − radius²)

is convex, and in the region it is never above the margin. So the least of any tangent plane of g
over the region is a lower bound on the margin. Descent only finds a good point to touch at: the
bound is sound wherever that stops.
"""

import numpy as np

from qadv_qiskit.certificates.convex.hessian import ROUNDING, Hessian
from qadv_qiskit.certificates.convex.regions import Multipliers, Regions
from qadv_qiskit.numerics.rows import Array, dots

MAX_STEPS = 120
_STEPS_BETWEEN_CHECKS = 4


def shared_multipliers(hessian: Hessian, regions: Regions) -> Multipliers:
    """Multipliers that make every region's function convex, for one eigendecomposition in all."""
    if regions.radius is None:
        box = np.broadcast_to(hessian.convexifying_diagonal, regions.low.shape)
        return Multipliers(box, np.zeros(len(regions)))
    return Multipliers(np.zeros(regions.low.shape), np.full(len(regions), -hessian.spectrum[0]))


def convexified(hessian: Hessian, guess: Multipliers) -> Multipliers:
    """Multipliers near `guess` that are sure to make each region's function convex."""
    floor = 1e-3 * guess.diagonal.mean(axis=1, keepdims=True) - 1e-6 * hessian.spectrum[0]
    box = guess.box + np.maximum(floor - guess.diagonal, 0)
    factors = np.array([hessian.convexifying_factor(row) for row in box + guess.ball[:, None]])
    return Multipliers(box * factors[:, None], guess.ball * factors)


def lower_bounds(
    hessian: Hessian, regions: Regions, multipliers: Multipliers, start: Array
) -> Array:
    """A lower bound on the margin in each region, with rounding error taken off.

    Descent leaves a region once its bound is positive, or once it is clear that it never will be.

    Args:
        multipliers: They must make the function convex.
        start: The moves to descend from.
    """
    box, diagonal = multipliers.box, multipliers.diagonal
    radius = 0.0 if regions.radius is None else regions.radius
    constant = regions.constant + dots(box, regions.low * regions.high)
    constant -= multipliers.ball * radius**2
    linear = regions.linear - box * regions.middle
    reach = np.maximum(np.abs(regions.low), np.abs(regions.high))
    constant -= regions.error + 4 * ROUNDING * dots(diagonal, reach**2)
    # A ball is projected on with one step size. In a box each feature may have its own.
    stiffness = diagonal if regions.radius is None else diagonal.max(axis=1, keepdims=True)
    rate = 1 / (hessian.spectrum[1] + stiffness)

    bounds, active = np.full(len(regions), -np.inf), np.arange(len(regions))
    moves, previous, ball = start, start, np.zeros(len(regions))
    for step in range(MAX_STEPS + 1):
        ahead = moves + step / (step + 3) * (moves - previous)
        slopes = linear + hessian.times(ahead) + diagonal * ahead
        nearest, projection = regions.project((ahead - rate * slopes)[:, None], ball)
        previous, moves, ball = moves, nearest[:, 0], projection.ball
        if step % _STEPS_BETWEEN_CHECKS:
            continue
        value = constant + dots(linear + slopes, ahead)
        multiplier = ball / rate[:, 0]
        bound = value - 2 * dots(slopes, ahead) + regions.least_linear(slopes, multiplier)
        bound -= 4 * ROUNDING * multiplier * radius**2
        bounds[active] = np.fmax(bounds[active], bound)
        hopeless = (value < 0) & (value - bound < -bound / 2)
        going = (bound <= 0) & ~hopeless
        if not going.any():
            break
        regions = regions[going]
        radius = 0.0 if regions.radius is None else regions.radius
        active, constant, linear, diagonal, rate, moves, previous, ball = (
            array[going]
            for array in (active, constant, linear, diagonal, rate, moves, previous, ball)
        )
    return bounds
