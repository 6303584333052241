"""Forward differentiation through NumPy's ufuncs, to first or second order.

The numbers inside a jet may be arrays, which give the derivatives at points, or `Interval`s, which
bound them over boxes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from qadv_qiskit.numerics.intervals import Interval

Key = TypeVar("Key", bound=Hashable)
Formula = Callable[..., Any]


@dataclass(eq=False)
class Jet(NDArrayOperatorsMixin):
    """value + Σ linear[i]·δᵢ + Σ quadratic[i, j]·δᵢδⱼ, over variables i ≤ j.

    Terms that are always zero are left out. `quadratic` is None in a jet of first order.
    """

    value: Any
    linear: dict[int, Any]
    quadratic: dict[tuple[int, int], Any] | None

    @staticmethod
    def variable(number: int, value: Any, order: int) -> Jet:
        """The variable with this number, at `value`."""
        return Jet(value, {number: 1.0}, {} if order == 2 else None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Jet:
        """The chain rule."""
        first_order, second_order = _RULES[ufunc]
        values = [item.value if isinstance(item, Jet) else item for item in operands]
        jets = {place: item for place, item in enumerate(operands) if isinstance(item, Jet)}
        linear: dict[int, Any] = {}
        quadratic: dict[tuple[int, int], Any] = {}
        for place, jet in jets.items():
            derivative = first_order[place](*values)
            for variable, term in jet.linear.items():
                _add(linear, variable, derivative * term)
            for pair, term in (jet.quadratic or {}).items():
                _add(quadratic, pair, derivative * term)
        if self.quadratic is None:
            return Jet(ufunc(*values), linear, None)
        for (left, right), formula in second_order.items():
            if left in jets and right in jets:
                coefficient = formula(*values)
                for i, by_i in jets[left].linear.items():
                    for j, by_j in jets[right].linear.items():
                        _add(quadratic, (min(i, j), max(i, j)), coefficient * by_i * by_j)
        return Jet(ufunc(*values), linear, quadratic)


def _add(terms: dict[Key, Any], key: Key, term: Any) -> None:
    terms[key] = terms[key] + term if key in terms else term


def _jump(x: Any) -> Any:
    """The derivative of the sign: zero, but without bound on an interval that holds the jump."""
    if not isinstance(x, Interval):
        return 0.0
    return Interval(np.where((x.low <= 0) & (x.high >= 0), np.nan, 0.0), 0.0)


# The first derivative by each operand; then the coefficient of each product of two operands'
# changes, which for a square is half the second derivative.
_RULES: dict[np.ufunc, tuple[list[Formula], dict[tuple[int, int], Formula]]] = {
    np.positive: ([lambda x: 1.0], {}),
    np.negative: ([lambda x: -1.0], {}),
    np.sin: ([np.cos], {(0, 0): lambda x: np.sin(x) / -2}),
    np.cos: ([lambda x: -np.sin(x)], {(0, 0): lambda x: np.cos(x) / -2}),
    np.tan: ([lambda x: np.cos(x) ** -2.0], {(0, 0): lambda x: np.tan(x) * np.cos(x) ** -2.0}),
    np.arcsin: ([lambda x: (1 - x**2) ** -0.5], {(0, 0): lambda x: x * (1 - x**2) ** -1.5 / 2}),
    np.arccos: ([lambda x: -((1 - x**2) ** -0.5)], {(0, 0): lambda x: x * (1 - x**2) ** -1.5 / -2}),
    np.arctan: ([lambda x: 1 / (1 + x**2)], {(0, 0): lambda x: -x / (1 + x**2) ** 2}),
    np.exp: ([np.exp], {(0, 0): lambda x: np.exp(x) / 2}),
    np.log: ([lambda x: 1 / x], {(0, 0): lambda x: -0.5 / x**2}),
    np.absolute: ([np.sign], {(0, 0): _jump}),
    np.sign: ([_jump], {(0, 0): _jump}),
    np.add: ([lambda a, b: 1.0, lambda a, b: 1.0], {}),
    np.subtract: ([lambda a, b: 1.0, lambda a, b: -1.0], {}),
    np.multiply: ([lambda a, b: b, lambda a, b: a], {(0, 1): lambda a, b: 1.0}),
    np.divide: (
        [lambda a, b: 1 / b, lambda a, b: -a / b**2],
        {(0, 1): lambda a, b: -1 / b**2, (1, 1): lambda a, b: a / b**3},
    ),
    np.power: (
        [lambda a, b: b * a ** (b - 1), lambda a, b: np.log(a) * a**b],
        {
            (0, 0): lambda a, b: b * (b - 1) * a ** (b - 2) / 2,
            (0, 1): lambda a, b: a ** (b - 1) * (1 + b * np.log(a)),
            (1, 1): lambda a, b: a**b * np.log(a) ** 2 / 2,
        },
    ),
}
