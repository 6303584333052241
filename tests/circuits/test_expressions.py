import numpy as np
import pytest
from qiskit.circuit import Parameter

from qadv_qiskit.circuits.expressions import Expressions
from qadv_qiskit.numerics.intervals import Interval
from tests import reference

a, b = Parameter("a b"), Parameter("x[3]")
FORMULAS = [
    a,
    2 * (np.pi - a) * (np.pi - b),
    -(a**2) + b**3,
    (-a) ** 2 - (a - b) / (a * b),
    a / (b / 3 + 1) - (a - (b + 1e-7)),
    a**b + 2**a + b**-2,
    (a * b).sin() * b.cos() + a.tan(),
    (a / 2).arcsin() + (b / 2).arccos() * a.arctan(),
    (-a).exp() + b.log() + (a - 2).abs() * (b - 3).sign() + a.conjugate(),
    (a**2) ** 0.25 * -(b + a),
]


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_values_slopes_and_bounds_agree_with_qiskit(formula, rng):
    def value(point):
        return float(
            formula.bind(dict(zip((a, b), point, strict=True)), allow_unknown_parameters=True)
        )

    compiled, points = Expressions([formula], {a: 0, b: 1}), rng.uniform(0.5, 1, (2, 8))
    values, entries = compiled(points)
    np.testing.assert_allclose(values[0], [value(p) for p in points.T], atol=1e-12)
    slopes = compiled.pull_back(entries, np.ones((1, 8)))
    np.testing.assert_allclose(
        slopes.T, [reference.derivative(value, p) for p in points.T], atol=1e-8
    )
    box = Interval(np.full((2, 1), 0.5), np.ones((2, 1)))
    steepest = compiled.steepest(box, np.ones(1))
    assert np.isfinite(steepest).all()
    assert (np.abs(slopes) <= steepest + 1e-12).all()


@pytest.mark.parametrize(
    "formula", [1 / a, a.log(), a.sign(), (3 * a).tan(), (2 * a).arccos()], ids=str
)
def test_a_box_that_holds_a_singularity_has_no_bound(formula):
    box = Interval(np.array([[-0.1]]), np.array([[0.6]]))
    assert Expressions([formula], {a: 0}).steepest(box, np.ones(1)) == np.inf
