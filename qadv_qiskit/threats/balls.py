"""Norm balls round each row, with a budget for each feature if need be."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from qadv_qiskit.errors import check_number
from qadv_qiskit.numerics.rows import Array, dots, norms, unit
from qadv_qiskit.threats.base import Reach, Space, Support, Threat, reach_of_moves
from qadv_qiskit.threats.values import check_width, describe, sizes


def _divide(moves: Array, axes: Array) -> Array:
    """moves / axes, and zero where an axis is zero."""
    return moves / np.where(axes > 0, axes, np.inf)


@dataclass(frozen=True, repr=False)
class Ball(Threat):
    """What `L2` and `Linf` share.

    Attributes:
        row_shares: If given, the share of the budget that each row has.
    """

    eps: Any
    row_shares: Array | None = field(default=None, kw_only=True, compare=False)

    @cached_property
    def level(self) -> float:
        return float(np.max(self.eps))

    def scaled(self, share: float) -> Self:
        return replace(self, eps=np.multiply(self.eps, share).tolist())

    def with_budgets(self, budgets: Array) -> Self:
        """The same threat with a budget for each row. Its own budget must not be zero."""
        return replace(self, row_shares=budgets / self.budget)

    def for_rows(self, index: Any) -> Self:
        return self if self.row_shares is None else replace(self, row_shares=self.row_shares[index])

    @property
    def _feature_axes(self) -> Array:
        return np.asarray(self.eps)

    @cached_property
    def _axes(self) -> Array:
        """The most that each feature can change. It broadcasts against the rows."""
        if self.row_shares is None:
            return self._feature_axes
        return self.row_shares[:, None] * self._feature_axes

    def _box(self, origin: Array) -> tuple[Array, Array]:
        low, high = self.limits
        return np.maximum(origin - self._axes, low), np.minimum(origin + self._axes, high)

    def _corner(self, origin: Array, directions: Array) -> Support:
        """The support function of the box."""
        low, high = self._box(origin)
        move = np.where(directions > 0, high, low) - origin
        return Support(dots(directions, move), move)


@dataclass(frozen=True, repr=False)
class Linf(Ball):
    """|x′ᵢ − xᵢ| ≤ epsᵢ for every feature, in the units of X.

    Args:
        eps: One budget, or one for each feature. Zero freezes a feature.
        bounds: (low, high), the range of the features. Each is one number, or one a feature.

    Raises:
        InputError: If a budget is negative or not finite, or the bounds are out of order.

    Example:
        >>> Linf([0.1, 0, 2], bounds=(0, 10))
        Linf([0.1, 0, 2], bounds=(0, 10))
    """

    is_box = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "eps", sizes("eps", self.eps))

    def _settings(self) -> list[str]:
        return [describe(self.eps)]

    def check(self, rows: Array) -> None:
        check_width("eps", self.eps, rows)
        super().check(rows)

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        """The largest change, with each feature's scaled to the largest budget."""
        changes = np.abs(points - origin)
        if isinstance(self.eps, tuple):
            changes = self.level * _divide(changes, self._feature_axes)
        return changes.max(axis=1)

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        return share * self._axes * np.sign(gradient)

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        return moves.clip(-self._axes, self._axes)

    def project(self, origin: Array, points: Array, space: Space) -> Array:
        result = points - origin
        result.clip(-self._axes, self._axes, out=result)
        result += origin
        return result if self.bounds is None else result.clip(*self.limits, out=result)

    def random_move(self, origin: Array, random: np.random.Generator, space: Space) -> Array:
        return self._axes * random.uniform(-1, 1, origin.shape)

    def box(self, origin: Array) -> tuple[Array, Array]:
        return self._box(origin)

    def support(self, origin: Array, directions: Array) -> Support:
        return self._corner(origin, directions)


def _stretch(moves: Array, low: Array, high: Array, rounds: int) -> Array:
    """A factor s for each row, near the largest at which ‖clip(s·moves, low, high)‖ ≤ 1.

    Each round gives the free features the length that the clipped ones leave.
    """
    factor = 1 / np.maximum(norms(moves), 1e-150)
    for _ in range(rounds):
        stretched = factor[:, None] * moves
        clipped = stretched.clip(low, high)
        free = np.where(clipped == stretched, stretched, 0)
        spare = np.maximum(1 - dots(clipped, clipped), 0)
        factor = np.minimum(factor * np.sqrt(1 + spare / (dots(free, free) + 1e-30)), 1e150)
    return factor


@dataclass(frozen=True, repr=False)
class L2(Ball):
    """‖(x′ − x)/scale‖₂ ≤ eps, in the units of X.

    Args:
        eps: The budget.
        scale: The unit of each feature, such as its standard deviation. Zero freezes a feature.
        bounds: (low, high), the range of the features. Each is one number, or one a feature.

    Raises:
        InputError: If a value is negative or not finite, or the bounds are out of order.

    Example:
        >>> L2(0.5, scale=[1, 10, 0])
        L2(0.5, scale=[1, 10, 0])
    """

    scale: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "eps", check_number("eps", self.eps))
        if self.scale is not None:
            object.__setattr__(self, "scale", sizes("scale", self.scale))

    def _settings(self) -> list[str]:
        scale = [] if self.scale is None else [f"scale={describe(self.scale)}"]
        return [describe(self.eps), *scale]

    @cached_property
    def _units(self) -> Array:
        return np.asarray(1.0 if self.scale is None else self.scale)

    @property
    def _feature_axes(self) -> Array:
        return self.eps * self._units

    @property
    def takes_complex(self) -> bool:
        return self.bounds is None and not isinstance(self.scale, tuple)

    def check(self, rows: Array) -> None:
        check_width("scale", self.scale, rows)
        super().check(rows)

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        return norms(_divide(points - origin, self._units))

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        return share * self._axes * unit(gradient * self._units)

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        lengths = norms(_divide(moves, self._axes))[:, None]
        return moves * ((self._axes > 0) / np.maximum(lengths, 1))

    def _room(self, origin: Array) -> tuple[Array, Array]:
        """The box, relative to the origin and in units of the axes."""
        low, high = self._box(origin)
        return _divide(low - origin, self._axes), _divide(high - origin, self._axes)

    def project(self, origin: Array, points: Array, space: Space) -> Array:
        if self.bounds is None:
            return origin + self._limit(origin, points - origin, space)
        moves, (low, high) = _divide(points - origin, self._axes), self._room(origin)
        factor = np.minimum(_stretch(moves, low, high, rounds=2), 1)
        moves = (factor[:, None] * moves).clip(low, high)
        return (origin + self._axes * moves).clip(*self.limits)

    def box(self, origin: Array) -> tuple[Array, Array]:
        return self._box(origin)

    def ball(self, origin: Array) -> Array:
        return np.broadcast_to(self._axes, origin.shape)

    def support(self, origin: Array, directions: Array) -> Support:
        weighted = directions * self._axes
        length, heading = norms(weighted), unit(weighted)
        if self.bounds is None:
            return Support(length, self._axes * heading)
        low, high = self._room(origin)
        factor = _stretch(heading, low, high, rounds=4)
        move = (factor[:, None] * heading).clip(low, high)
        # The Lagrangian at the multiplier 1/factor, which is an upper bound at any multiplier.
        bound = dots(heading, move) + (1 - dots(move, move)) / (2 * factor)
        gain = np.minimum(length * bound, self._corner(origin, directions).gain)
        return Support(gain, self._axes * move)

    def is_isotropic(self, space: Space) -> bool:
        return self.takes_complex and space.is_orthonormal

    def reach(self, origin: Array, lengths: Array, space: Space) -> Reach:
        longest = np.atleast_2d(self._axes).max(axis=1)
        return reach_of_moves(longest * space.norm, lengths)
