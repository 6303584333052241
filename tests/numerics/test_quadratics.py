import numpy as np
import pytest

from qadv_qiskit.numerics.quadratics import as_matrices, relax


def in_balls(rng, count, size, group):
    """Points of the product of unit balls, most of them on its edges."""
    points = 2 * rng.normal(size=(count, size // group, group))
    return (points / np.maximum(1, np.linalg.norm(points, axis=2, keepdims=True))).reshape(-1, size)


def values(matrices, points):
    lifted = np.column_stack([points, np.ones(len(points))])
    return np.einsum("si,...ij,sj->...s", lifted, matrices, lifted)


@pytest.mark.parametrize("group", [1, 3])
def test_no_feasible_point_is_below_the_bound_or_outside_the_box(group, rng):
    count, size = 60, 6
    square = 0.2 * rng.normal(size=(count, size, size))
    objective = as_matrices(
        rng.uniform(0, 4, count), rng.normal(size=(count, size)), square + square.mT
    )
    middle = 0.3 * rng.normal(size=(count, size))
    ball = as_matrices((middle**2).sum(axis=1) - 2.5, -2 * middle, np.eye(size))
    cut = as_matrices(np.full(count, -0.5), rng.normal(size=(count, size)))
    constraints = np.stack([ball, cut], axis=1)
    found = relax(objective, group, constraints)

    points = in_balls(rng, 4000, size, group)
    feasible = (values(constraints, points) <= 0).all(axis=1)
    heights = np.where(feasible, values(objective, points), np.inf)
    assert (heights.min(axis=1) >= found.bound).all()
    inside = ((points >= found.low[:, None]) & (points <= found.high[:, None])).all(axis=2)
    assert inside[heights <= 0].all()
    assert 0 < (found.bound > 0).sum() < count
    assert not inside[found.bound < 0].all()


def test_on_one_ball_the_bound_is_the_least_eigenvalue(rng):
    square = rng.normal(size=(20, 5, 5))
    square += square.mT
    least = np.linalg.eigvalsh(square)[:, 0]
    nothing = np.empty((20, 0, 6, 6))
    for shift in (1e-4, -1e-9):
        objective = as_matrices(shift - least, np.zeros((20, 5)), square)
        assert ((relax(objective, 5, nothing).bound > 0) == (shift > 0)).all()
