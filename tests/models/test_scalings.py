"""A diagonal map is applied feature by feature. It must act as its matrix does."""

import numpy as np
import pytest

from qadv_qiskit.models.preprocessing import Affine


@pytest.mark.parametrize("factors", [[2, -0.5, 3], [1, 0, -4], [1, -1, 1]], ids=str)
def test_a_scaling_acts_as_its_matrix(factors):
    random = np.random.default_rng(0)
    matrix, offset, rows = np.diag(factors), random.normal(size=3), random.normal(size=(5, 2, 3))
    scaling, inverse = Affine(matrix, offset), np.linalg.pinv(matrix)
    np.testing.assert_allclose(scaling.apply(rows), rows @ matrix + offset)
    np.testing.assert_allclose(scaling.pull_back(rows), rows @ matrix)
    np.testing.assert_allclose(scaling.pull_back_variance(rows), rows @ matrix**2)
    np.testing.assert_allclose(scaling.lift(rows), rows @ inverse)
    np.testing.assert_allclose(scaling.push_forward(rows), rows @ inverse)
    assert scaling.norm == pytest.approx(np.linalg.norm(matrix, 2))
    assert scaling.is_onto == all(factors)
    assert scaling.is_orthonormal == (set(np.abs(factors)) == {1})
    after = Affine(wide := random.normal(size=(2, 3))).after(scaling)
    np.testing.assert_allclose(after.apply(rows), (rows @ matrix + offset) @ wide.T)
