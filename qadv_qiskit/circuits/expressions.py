"""Qiskit parameter expressions, evaluated and differentiated for a whole batch at once.

Expressions that differ only in their Parameters share one syntax tree, which is walked once
with arrays at its leaves.
"""

import ast
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression
from scipy.sparse import csr_array

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.intervals import Interval
from qadv_qiskit.numerics.jets import Jet
from qadv_qiskit.numerics.rows import Array

_SLOT = "_qadv_slot"
_PARTIAL = ("/", "**", "log", "asin", "acos", "exp")
_CONSTANTS = {"π": np.pi, "pi": np.pi}
_FUNCTIONS: dict[str, np.ufunc] = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "exp": np.exp,
    "log": np.log,
    "abs": np.absolute,
    "sign": np.sign,
    "conj": np.positive,
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}


def _evaluate(node: ast.expr, slots: Sequence[Any] | Array) -> Any:
    """The value of a syntax tree, in whatever kind of number the slots hold."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Name(id=name) if name in _CONSTANTS:
            return np.float64(_CONSTANTS[name])
        case ast.Name(id=name) if name.startswith(_SLOT):
            return slots[int(name.removeprefix(_SLOT))]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, slots)
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_evaluate(argument, slots))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_evaluate(left, slots), _evaluate(right, slots))
    raise InputError(f"A gate angle holds {ast.unparse(node)!r}, which is not a real formula.")


def _degree(node: ast.expr, slots: Container[int]) -> float:
    """The degree of a syntax tree as a polynomial in some slots; infinite if it may be none."""
    match node:
        case ast.Name(id=name) if name.startswith(_SLOT):
            return int(name.removeprefix(_SLOT)) in slots
        case ast.UnaryOp(operand=operand):
            return _degree(operand, slots)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return max(_degree(left, slots), _degree(right, slots))
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _degree(left, slots) + _degree(right, slots)
        case ast.BinOp(left=left, op=ast.Div(), right=right) if not _degree(right, slots):
            return _degree(left, slots)
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return np.inf if any(_degree(part, slots) for part in parts) else 0


class Family(NamedTuple):
    """Expressions that share a syntax tree, and differ in the variables that fill its slots.

    Attributes:
        members: Their places in the list of expressions.
        variables: The variable in each slot, in rising order: (slots, members).
    """

    tree: ast.expr
    members: Array
    variables: Array

    def degree(self, slots: Container[int]) -> float:
        """The formula's degree as a polynomial in these slots; infinite if it may be none."""
        return _degree(self.tree, slots)

    def jet(self, slots: Sequence[Any]) -> Jet:
        """The formula at these slots, of which some are jets."""
        with np.errstate(all="ignore"):
            result = _evaluate(self.tree, slots)
        return result if isinstance(result, Jet) else Jet(result, {}, {})


@cache
def _slot(index: int) -> Parameter:
    return Parameter(f"{_SLOT}{index}")


def _parse(text: str, sample: ParameterExpression) -> ast.expr:
    """The tree of an expression in slots. Qiskit's own value at one point must agree with it."""
    tree = ast.parse(text, mode="eval").body
    point = {parameter: 0.3 + 0.4 / (2 + int(parameter.name.removeprefix(_SLOT)))
             for parameter in sample.parameters}  # fmt: skip
    with np.errstate(all="ignore"):
        value = _evaluate(tree, 0.3 + 0.4 / (2 + np.arange(len(point))))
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
        tables = {text: np.array(table).T for text, table in members.items()}
        self.families = [Family(trees[text], table[0], table[1:]) for text, table in tables.items()]
        self.partial = any(mark in text for text in members for mark in _PARTIAL)
        pairs = [(family.members, slot) for family in self.families for slot in family.variables]
        self.rows, self.columns = np.concatenate([np.empty((2, 0), int), *pairs], axis=1)

    def _differentiate(self, variables: Array | Interval) -> Iterator[tuple[Array, Any, list[Any]]]:
        """For each family: its members, their values, and their derivatives by each slot."""
        for family in self.families:
            slots = [Jet.variable(i, variables[slot], 1) for i, slot in enumerate(family.variables)]
            jet = family.jet(slots)
            yield family.members, jet.value, [jet.linear.get(i, 0.0) for i in range(len(slots))]

    def __call__(self, variables: Array) -> tuple[Array, Array]:
        """The values, (expressions, batch), and the Jacobian's entries, (entries, batch)."""
        values = np.empty((self.count, variables.shape[1]))
        entries, start = np.empty((len(self.rows), variables.shape[1])), 0
        for indices, value, derivatives in self._differentiate(variables):
            values[indices] = value
            for derivative in derivatives:
                entries[start : start + len(indices)] = derivative
                start += len(indices)
        return values, entries

    @cached_property
    def _by_variable(self) -> csr_array:
        count = len(self.rows)
        return csr_array((np.ones(count), (self.columns, np.arange(count))), (self.width, count))

    def pull_back(self, entries: Array, derivatives: Array) -> Array:
        """Derivatives by the expressions, as derivatives by the variables."""
        return self._by_variable @ (entries * derivatives[self.rows])

    def steepest(self, box: Interval, weights: Array) -> Array:
        """For each variable, a bound over `box` on Σ weight · |∂ expression / ∂ variable|."""
        bounds = [
            np.broadcast_to(Interval.of(derivative).magnitude, (len(indices), box.low.shape[1]))
            for indices, _, derivatives in self._differentiate(box)
            for derivative in derivatives
        ]
        entries = np.concatenate([np.empty((0, box.low.shape[1])), *bounds])
        return self.pull_back(np.where(weights[self.rows, None] > 0, entries, 0), weights[:, None])
