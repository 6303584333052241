"""Interval arithmetic through NumPy's ufuncs, to bound a formula over a box of inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from qadv_qiskit.numerics.rows import Array


class Interval(NDArrayOperatorsMixin):
    """Arrays of lower and upper bounds. Where a function is undefined they are infinite."""

    def __init__(self, low: Any, high: Any) -> None:
        unknown = np.isnan(low) | np.isnan(high)
        self.low: Array = np.where(unknown, -np.inf, low)
        self.high: Array = np.where(unknown, np.inf, high)

    @staticmethod
    def of(value: Any) -> Interval:
        """`value` as an interval."""
        return value if isinstance(value, Interval) else Interval(value, value)

    @property
    def magnitude(self) -> Array:
        """The largest absolute value inside."""
        return np.maximum(-self.low, self.high)

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.low[index], self.high[index])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Interval:
        with np.errstate(all="ignore"):
            return _RULES[ufunc](*map(Interval.of, operands))


def _multiply(a: Interval, b: Interval) -> Interval:
    corners = np.array([a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high])
    return Interval(corners.min(axis=0), corners.max(axis=0))


def _reciprocal(a: Interval) -> Interval:
    return Interval(np.where((a.low <= 0) & (a.high >= 0), np.nan, 1 / a.high), 1 / a.low)


def _absolute(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.low, -a.high), 0), a.magnitude)


def _sine(a: Interval) -> Interval:
    def holds(angle: float) -> Array:
        return angle + 2 * np.pi * np.ceil((a.low - angle) / (2 * np.pi)) <= a.high

    ends = np.sin([a.low, a.high])
    return Interval(
        np.where(holds(-np.pi / 2), -1, ends.min(axis=0)),
        np.where(holds(np.pi / 2), 1, ends.max(axis=0)),
    )


def _power(a: Interval, b: Interval) -> Interval:
    if b.low.ndim or b.low != b.high or b.low % 1:
        return _RULES[np.exp](b * _RULES[np.log](a))
    if b.low < 0:
        return _reciprocal(_power(a, -b))
    base = a if b.low % 2 else _absolute(a)
    return Interval(base.low**b.low, base.high**b.low)


def _rising(function: np.ufunc) -> Callable[[Interval], Interval]:
    return lambda a: Interval(function(a.low), function(a.high))


_RULES: dict[np.ufunc, Callable[..., Interval]] = {
    np.add: lambda a, b: Interval(a.low + b.low, a.high + b.high),
    np.subtract: lambda a, b: Interval(a.low - b.high, a.high - b.low),
    np.negative: lambda a: Interval(-a.high, -a.low),
    np.positive: lambda a: a,
    np.multiply: _multiply,
    np.divide: lambda a, b: _multiply(a, _reciprocal(b)),
    np.power: _power,
    np.absolute: _absolute,
    np.sin: _sine,
    np.cos: lambda a: _sine(a + np.pi / 2),
    np.tan: lambda a: _sine(a) / _sine(a + np.pi / 2),
    np.arccos: lambda a: Interval(np.arccos(a.high), np.arccos(a.low)),
    **{f: _rising(f) for f in (np.exp, np.log, np.arcsin, np.arctan, np.sign)},
}
