"""Lower bounds on a quadratic, which need not be convex, over balls, ellipsoids and half-spaces.

A quadratic q(t) is held as the symmetric matrix Q with q(t) = (t, 1)ᵀ·Q·(t, 1). Where constraints
cᵢ(t) ≤ 0 hold, q is at least its Lagrangian q + Σ yᵢcᵢ, for any multipliers y ≥ 0. If that is
convex, its least value is a sound bound. The best multipliers solve a small semidefinite program,
which Newton's method on a barrier solves here for a whole batch at once. Every step gives a sound
bound, so nothing rests on convergence.
"""

from typing import NamedTuple

import numpy as np

from qadv_qiskit.numerics.rows import Array

_ROUNDING = 1e-13  # of the size of the Lagrangian's terms, for each variable
_BARRIER_SHRINKS = 0.25


def as_matrices(constant: Array, linear: Array, square: Array | float = 0.0) -> Array:
    """The matrices of constant + linear·t + tᵀ·square·t."""
    size = linear.shape[-1]
    matrices = np.empty((*linear.shape[:-1], size + 1, size + 1))
    matrices[..., :size, :size] = square
    matrices[..., :size, size] = matrices[..., size, :size] = linear / 2
    matrices[..., size, size] = constant
    return matrices


class Relaxation(NamedTuple):
    """What the multipliers show, for each problem.

    Attributes:
        bound: The quadratic is at least this wherever the constraints hold.
        point: Where the Lagrangian is least, which estimates where the quadratic is.
        spread: Every feasible t with q(t) ≤ 0 has (t − point)ᵀ·spread⁻¹·(t − point) ≤ 1.
        low, high: A box that holds all those t.
        multipliers: Those of the further constraints.
    """

    bound: Array
    point: Array
    spread: Array
    low: Array
    high: Array
    multipliers: Array


def relax(objective: Array, group: int, constraints: Array, steps: int = 40) -> Relaxation:
    """Bound quadratics from below. Work on one stops once the sign of its best bound is clear.

    Args:
        objective: (problems, d + 1, d + 1).
        group: Each run of this many variables lies in the unit ball. With 1, that is a cube.
        constraints: Further convex quadratics that are at most zero: (problems, any, d + 1, d + 1).
        steps: The most Newton steps.
    """
    count, size = len(objective), objective.shape[-1] - 1
    balls = size // group
    scale = np.abs(objective).sum(axis=(1, 2)) - np.abs(objective[:, -1, -1]) + 1e-100
    objective = objective / scale[:, None, None]
    norms = np.abs(constraints).sum(axis=(2, 3)) + 1e-100
    constraints = constraints / norms[..., None, None]

    # Start where the Lagrangian is convex by diagonal dominance.
    barrier = np.full(count, 0.1 / balls)
    rows = np.abs(objective[:, :size]).sum(axis=2).reshape(count, balls, group).max(axis=2)
    multipliers = np.hstack([rows + barrier[:, None], np.full(norms.shape, 0.2)])
    found = Relaxation(
        np.full(count, -np.inf),
        np.zeros((count, size)),
        np.zeros((count, size, size)),
        np.full((count, size), -1.0),
        np.full((count, size), 1.0),
        np.zeros(norms.shape),
    )
    live = np.arange(count)
    for _ in range(steps):
        bound, point, inverse = _least(objective, group, constraints, multipliers)
        spread = inverse * (np.maximum(-bound, 0) * (1 + 1e-6))[:, None, None]
        half_widths = np.sqrt(np.abs(np.einsum("pii->pi", spread))) + 1e-9
        found.low[live] = np.fmax(found.low[live], point - half_widths)
        found.high[live] = np.fmin(found.high[live], point + half_widths)
        better = bound > found.bound[live]
        improved = live[better]
        found.bound[improved], found.point[improved] = bound[better], point[better]
        found.spread[improved] = spread[better]
        found.multipliers[improved] = multipliers[better, balls:]

        # Near the barrier's path, the best bound is within this of the present one.
        gap = barrier * (size + multipliers.shape[1])
        going = gap > np.clip(-0.1 * bound, 1e-7, 0.02)
        going &= bound <= 0  # which also leaves out those that rounding has spoilt
        if not going.any():
            break
        live, objective, constraints = live[going], objective[going], constraints[going]
        multipliers, barrier = _newton_step(
            group, constraints, multipliers[going], barrier[going], point[going], inverse[going]
        )
    return found._replace(
        bound=found.bound * scale, multipliers=found.multipliers * scale[:, None] / norms
    )


def _least(
    objective: Array, group: int, constraints: Array, multipliers: Array
) -> tuple[Array, Array, Array]:
    """The Lagrangian's least value, where that is, and the inverse of its quadratic part.

    The value is NaN unless the Lagrangian is safely convex.
    """
    size = objective.shape[-1] - 1
    of_balls, of_others = np.split(multipliers, [size // group], axis=1)
    lagrangian = objective + np.einsum("pc,pcij->pij", of_others, constraints)
    np.einsum("pii->pi", lagrangian)[:, :size] += of_balls.repeat(group, axis=1)
    square, half_linear = lagrangian[:, :size, :size], lagrangian[:, :size, size]
    convex = _positive_definite(square)
    inverse = np.linalg.inv(np.where(convex[:, None, None], square, np.eye(size)))
    point = -np.matvec(inverse, half_linear)
    # The tangent plane at `point` bounds a convex function, however badly `point` was solved for.
    residual = np.matvec(square, point) + half_linear
    value = lagrangian[:, size, size] - of_balls.sum(axis=1)
    value += np.vecdot(point, residual + half_linear)
    reach = 1 + np.abs(point)
    value -= 2 * np.vecdot(np.abs(residual), reach)
    value -= _ROUNDING * size * (1 + multipliers.sum(axis=1)) * reach.max(axis=1) ** 2
    return np.where(convex, value, np.nan), point, inverse


def _positive_definite(matrices: Array) -> Array:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.linalg.eigvalsh(matrices)[:, 0] > 1e-12 * np.abs(matrices).max(axis=(1, 2))
    return np.ones(len(matrices), bool)


def _newton_step(
    group: int, constraints: Array, multipliers: Array, barrier: Array, point: Array, inverse: Array
) -> tuple[Array, Array]:
    """One damped step up  bound + barrier·(log det of the quadratic part + Σ log multiplier)."""
    count, size = point.shape
    balls, others = size // group, constraints.shape[1]
    # The relaxation's stand-in for the matrix (t, 1)(t, 1)ᵀ.
    lifted = np.hstack([point, np.ones((count, 1))])
    moments = lifted[:, :, None] * lifted[:, None]
    moments[:, :size, :size] += barrier[:, None, None] * inverse

    def by_ball(diagonals: Array) -> Array:
        """tr(ball's matrix · X) for each ball, from the diagonal of X on the last axis."""
        sums = diagonals[..., :size].reshape(*diagonals.shape[:-1], balls, group).sum(axis=-1)
        return sums - diagonals[..., size:]

    turned = moments[:, None] @ constraints
    sandwiched = turned @ moments[:, None]
    values = np.hstack([by_ball(np.einsum("pii->pi", moments)), np.einsum("pcii->pc", turned)])
    curvature = np.empty((count, balls + others, balls + others))
    curvature[:, :balls, :balls] = by_ball(by_ball(moments**2).mT)
    curvature[:, balls:, :balls] = by_ball(np.einsum("pcii->pci", sandwiched))
    curvature[:, :balls, balls:] = curvature[:, balls:, :balls].mT
    flat = (count, others, (size + 1) ** 2)
    curvature[:, balls:, balls:] = sandwiched.reshape(flat) @ constraints.reshape(flat).mT
    corners = np.hstack([by_ball(lifted**2), sandwiched[:, :, size, size]])
    curvature -= corners[:, :, None] * corners[:, None]

    # In relative changes of the multipliers, and in units of the barrier.
    relative = multipliers / barrier[:, None]
    gradient = values * relative + 1
    curvature *= relative[:, :, None] * relative[:, None]
    diagonal = np.einsum("pii->pi", curvature)
    diagonal += 1 + 1e-12 * np.abs(diagonal).max(axis=1, keepdims=True)
    step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    decrement = np.sqrt(np.abs(np.vecdot(step, gradient)))

    # Go as far as keeps the multipliers positive and the Lagrangian convex.
    change = np.einsum("pc,pcij->pij", (multipliers * step)[:, balls:], constraints)[
        :, :size, :size
    ]
    np.einsum("pii->pi", change)[:] += (multipliers * step)[:, :balls].repeat(group, axis=1)
    strain = inverse @ change
    strain = strain @ strain
    largest = np.abs(np.einsum("pij,pji->p", strain, strain)) ** 0.25
    length = 1 / np.maximum(1, np.maximum(largest, np.abs(step).max(axis=1)) + 0.4)
    centred = (length > 0.8) & (decrement < 3)
    return (
        multipliers * (1 + length[:, None] * step),
        np.where(centred, barrier * _BARRIER_SHRINKS, barrier),
    )
