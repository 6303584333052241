"""Arrays of Qiskit parameter expressions, on which other libraries' code can do its arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from qiskit.circuit import ParameterExpression

Value: TypeAlias = ParameterExpression | float


def _sigmoid(x: ParameterExpression) -> ParameterExpression:
    return 1 / (1 + (-x).exp())


# Functions of one value that a gate angle can hold, under their names in NumPy and PyTorch.
ELEMENTWISE: dict[str, Callable[[ParameterExpression], ParameterExpression]] = {
    **{name: operator.methodcaller(name) for name in ("sin", "cos", "tan", "exp", "log")},
    **dict.fromkeys(("arcsin", "asin"), operator.methodcaller("arcsin")),
    **dict.fromkeys(("arccos", "acos"), operator.methodcaller("arccos")),
    **dict.fromkeys(("arctan", "atan"), operator.methodcaller("arctan")),
    **dict.fromkeys(("absolute", "abs", "fabs"), abs),
    "sigmoid": _sigmoid,
    "tanh": lambda x: 2 * _sigmoid(2 * x) - 1,
    "relu": lambda x: (x + abs(x)) / 2,
    "sqrt": lambda x: x**0.5,
    "square": lambda x: x * x,
    "deg2rad": lambda x: x * (np.pi / 180),
}
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "power", "negative", "positive", "matmul"}
_NUMPY_NAMES = {
    "mul": "multiply",
    "div": "divide",
    "sub": "subtract",
    "neg": "negative",
    "pow": "power",
    "cat": "concatenate",
}


def _plain(value: Any) -> Any:
    """An operand as a plain array of objects, or a list of them."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "detach"):  # a tensor of PyTorch
        value = value.detach().cpu().numpy()
    return np.asarray(value).astype(object)


class Symbols(np.ndarray):
    """An array of expressions. Even one element stays an array, so that libraries take it.

    Whatever needs an element's value, such as a comparison, raises a TypeError.
    """

    @classmethod
    def of(cls, values: Iterable[Value] | Value) -> Symbols:
        """The array that holds these expressions."""
        if isinstance(values, ParameterExpression):
            array = np.empty((), object)
            array[()] = values
            return array.view(cls)
        return np.array(values, object).view(cls)

    def __getitem__(self, index: Any) -> Any:
        return Symbols.of(np.asarray(self)[index])

    def __bool__(self) -> bool:
        raise TypeError("the circuit branches on the value of a parameter")

    def __getattr__(self, name: str) -> Callable[[], Symbols]:
        if name not in ELEMENTWISE:
            raise AttributeError(name)
        return lambda: self._map(name)

    def _map(self, name: str) -> Symbols:
        def apply(element: Any) -> Value:
            value = scalar(element)
            if isinstance(value, ParameterExpression):
                return ELEMENTWISE[name](value)
            return getattr(np, name)(value)

        return Symbols.of(np.frompyfunc(apply, 1, 1)(np.asarray(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc.__name__ in ELEMENTWISE:
            return self._map(ufunc.__name__)
        if ufunc.__name__ not in _ARITHMETIC:
            raise TypeError(f"a gate angle cannot hold the function {ufunc.__name__!r}")
        targets = options.pop("out", None)
        result = Symbols.of(getattr(ufunc, method)(*map(_plain, operands), **options))
        if targets and isinstance(targets[0], Symbols):  # as in x *= 2
            np.asarray(targets[0])[...] = np.asarray(result)
        return result

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is np.linalg.norm and len(operands) == 1 and not options:
            return np.sqrt(np.sum(self * self))
        result = super().__array_function__(function, types, operands, options)
        return Symbols.of(result) if is_symbolic(result) else result

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, operands: Any = (), options: Any = None
    ) -> Symbols:
        name = function.__name__.strip("_")
        if name in ELEMENTWISE:
            return operands[0]._map(name)
        name = _NUMPY_NAMES.get(name, name)
        if name in _ARITHMETIC:
            return Symbols.of(getattr(np, name)(*map(_plain, operands)))
        if name not in ("stack", "concatenate", "sum", "mean", "flatten", "reshape"):
            raise TypeError(f"a gate angle cannot hold the function {function.__name__!r}")
        axis = {"axis": options["dim"]} if options and "dim" in options else {}
        numpy_function = np.ravel if name == "flatten" else getattr(np, name)
        return Symbols.of(numpy_function(_plain(operands[0]), *operands[1:], **axis))


def scalar(value: Any) -> Value:
    """The expression or the number that an array of one element holds."""
    while hasattr(value, "item"):
        value = value.item()
    return value


def is_symbolic(value: Any) -> bool:
    """Whether a value is an expression, or an array that holds some."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return any(map(is_symbolic, np.asarray(value).flat))
    return isinstance(value, ParameterExpression)
