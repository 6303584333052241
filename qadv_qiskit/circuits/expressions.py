"""Qiskit parameter expressions, evaluated and differentiated for a whole batch at once.

Expressions that differ only in their Parameters share one syntax tree, which is walked once
with arrays at its leaves.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression
from scipy.sparse import csr_array

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.intervals import Interval
from qadv_qiskit.numerics.rows import Array

_SLOT = "_qadv_slot"
_PARTIAL = ("/", "**", "log", "asin", "acos", "exp")
_CONSTANTS = {"π": np.pi, "pi": np.pi}


def _sign_slope(x: Any) -> Any:
    """Zero, but without bound on an interval that holds the jump."""
    if not isinstance(x, Interval):
        return 0.0
    return Interval(np.where((x.low <= 0) & (x.high >= 0), np.nan, 0.0), 0.0)


_FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: np.cos(x) ** -2.0),
    "asin": (np.arcsin, lambda x: (1 - x**2) ** -0.5),
    "acos": (np.arccos, lambda x: -((1 - x**2) ** -0.5)),
    "atan": (np.arctan, lambda x: 1 / (1 + x**2)),
    "exp": (np.exp, np.exp),
    "log": (np.log, lambda x: 1 / x),
    "abs": (np.absolute, np.sign),
    "sign": (np.sign, _sign_slope),
    "conj": (np.positive, lambda x: 1.0),
}

# The value, and its derivatives by the left and the right operand.
_OPERATORS: dict[type, tuple[Callable[[Any, Any], Any], ...]] = {
    ast.Add: (np.add, lambda a, b: 1.0, lambda a, b: 1.0),
    ast.Sub: (np.subtract, lambda a, b: 1.0, lambda a, b: -1.0),
    ast.Mult: (np.multiply, lambda a, b: b, lambda a, b: a),
    ast.Div: (np.divide, lambda a, b: 1 / b, lambda a, b: -a / b**2),
    ast.Pow: (np.power, lambda a, b: b * a ** (b - 1), lambda a, b: np.log(a) * a**b),
}


def _walk(node: ast.expr, slots: Sequence[Any] | Array) -> tuple[Any, dict[int, Any]]:
    """The value of a syntax tree, and its derivative by each slot that it holds."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number), {}
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name], {}
        case ast.Name(id=name) if name.startswith(_SLOT):
            slot = int(name.removeprefix(_SLOT))
            return slots[slot], {slot: 1.0}
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            value, inner = _walk(operand, slots)
            return -value, {slot: -slope for slot, slope in inner.items()}
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
            function, derivative = _FUNCTIONS[name]
            value, inner = _walk(argument, slots)
            outer = derivative(value)
            return function(value), {slot: outer * slope for slot, slope in inner.items()}
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            operation, *derivatives = _OPERATORS[type(operator)]
            (a, of_a), (b, of_b) = _walk(left, slots), _walk(right, slots)
            slopes: dict[int, Any] = {}
            for by_operand, inner in zip(derivatives, (of_a, of_b), strict=True):
                for slot, slope in inner.items():
                    term = by_operand(a, b) * slope
                    slopes[slot] = slopes[slot] + term if slot in slopes else term
            return operation(a, b), slopes
    raise InputError(f"A gate angle holds {ast.unparse(node)!r}, which is not a real formula.")


@cache
def _slot(index: int) -> Parameter:
    return Parameter(f"{_SLOT}{index}")


def _parse(text: str, sample: ParameterExpression) -> ast.expr:
    """The tree of an expression in slots. Qiskit's own value at one point must agree with it."""
    tree = ast.parse(text, mode="eval").body
    point = {parameter: 0.3 + 0.4 / (2 + int(parameter.name.removeprefix(_SLOT)))
             for parameter in sample.parameters}  # fmt: skip
    with np.errstate(all="ignore"):
        value, _ = _walk(tree, 0.3 + 0.4 / (2 + np.arange(len(point))))
    if np.isfinite(value) and not np.isclose(value, complex(sample.bind(point)), rtol=1e-11):
        raise InputError(f"Cannot read the gate angle {text}. Write it in a simpler form.")
    return tree


class Expressions:
    """A list of expressions in numbered variables.

    The Jacobian is sparse: entry j is the derivative of expression `rows[j]` by variable
    `columns[j]`. Arrays have the batch on their last axis. `partial` tells whether some
    expression may have no finite value at ordinary points.
    """

    def __init__(
        self, expressions: Sequence[ParameterExpression], variables: Mapping[Parameter, int]
    ) -> None:
        self.count, self.width = len(expressions), len(variables)
        trees: dict[str, ast.expr] = {"": ast.Name(id=f"{_SLOT}0")}
        members: dict[str, list[list[int]]] = {}
        for index, expression in enumerate(expressions):
            text, used = "", [expression]
            if not isinstance(expression, Parameter):
                used = sorted(expression.parameters, key=variables.__getitem__)
                generic = expression.subs({p: _slot(i) for i, p in enumerate(used)})
                if (text := str(generic)) not in trees:
                    trees[text] = _parse(text, generic)
            members.setdefault(text, []).append([index, *(variables[p] for p in used)])
        self._groups = [(trees[text], np.array(table).T) for text, table in members.items()]
        self.partial = any(mark in text for text in members for mark in _PARTIAL)
        pairs = [(table[0], slot) for _, table in self._groups for slot in table[1:]]
        self.rows, self.columns = np.concatenate([np.empty((2, 0), int), *pairs], axis=1)

    def _evaluate(self, variables: Any) -> list[tuple[Array, Any, list[Any]]]:
        results = []
        with np.errstate(all="ignore"):
            for tree, table in self._groups:
                value, slopes = _walk(tree, [variables[slot] for slot in table[1:]])
                results.append(
                    (table[0], value, [slopes.get(i, 0.0) for i in range(len(table) - 1)])
                )
        return results

    def __call__(self, variables: Array) -> tuple[Array, Array]:
        """The values, (expressions, batch), and the Jacobian's entries, (entries, batch)."""
        values = np.empty((self.count, variables.shape[1]))
        entries, start = np.empty((len(self.rows), variables.shape[1])), 0
        for indices, value, slopes in self._evaluate(variables):
            values[indices] = value
            for slope in slopes:
                entries[start : start + len(indices)] = slope
                start += len(indices)
        return values, entries

    @cached_property
    def _by_variable(self) -> csr_array:
        count = len(self.rows)
        return csr_array((np.ones(count), (self.columns, np.arange(count))), (self.width, count))

    def pull_back(self, entries: Array, slopes: Array) -> Array:
        """Derivatives by the expressions, as derivatives by the variables."""
        return self._by_variable @ (entries * slopes[self.rows])

    def steepest(self, box: Interval, weights: Array) -> Array:
        """For each variable, a bound over `box` on Σ weight · |∂ expression / ∂ variable|."""
        bounds = [
            np.broadcast_to(Interval.of(slope).magnitude, (len(indices), box.low.shape[1]))
            for indices, _, slopes in self._evaluate(box)
            for slope in slopes
        ]
        entries = np.concatenate([np.empty((0, box.low.shape[1])), *bounds])
        return self.pull_back(np.where(weights[self.rows, None] > 0, entries, 0), weights[:, None])
