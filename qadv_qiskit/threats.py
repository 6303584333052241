"""What the attacker may do. A threat supplies distance, projection and the direction of ascent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from math import acos, isnan, pi, sqrt, tan
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from qadv_qiskit.errors import InputError, InputTypeError, check_number
from qadv_qiskit.numerics.rows import Array, dots, norms, refuse_complex, refuse_rows, unit

_RIGHT_ANGLE = pi / 2 - 1e-7


class Space(Protocol):
    """The linear map from features to amplitudes, and back."""

    def reduce(self, rows: Array) -> Array: ...

    def lift(self, vectors: Array) -> Array: ...


@dataclass(frozen=True)
class Threat(ABC):
    """A budget for each sample, and optional `bounds=(low, high)` on every feature."""

    bounds: tuple[float, float] | None = field(default=None, kw_only=True)
    # Whether the threat is the same in the space of the reduced rows, when there are no bounds.
    isotropic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.bounds is None:
            return
        try:
            low, high = map(float, self.bounds)
        except (TypeError, ValueError):
            raise InputError(
                f"bounds must be two numbers, (low, high), got {self.bounds!r}."
            ) from None
        if isnan(low) or not low < high:
            raise InputError(f"bounds must be (low, high) with low < high, got {self.bounds!r}.")
        object.__setattr__(self, "bounds", (low, high))

    def __repr__(self) -> str:
        bounds = "" if self.bounds is None else f", bounds={self.bounds}"
        return f"{type(self).__name__}({self.level:g}{bounds})"

    @property
    @abstractmethod
    def level(self) -> float:
        """The number that the user gave."""

    @property
    def budget(self) -> float:
        """The largest `distance` allowed."""
        return self.level

    @abstractmethod
    def scaled(self, share: float) -> Self:
        """The same threat with `share` of the budget."""

    @abstractmethod
    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        """How far each point is from its origin."""

    @abstractmethod
    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        """The move of `share` of the budget that gains most along `gradient`."""

    @abstractmethod
    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        """Moves brought inside the budget. No entry changes sign or grows."""

    def universal(self, origin: Array, space: Space) -> Threat:
        """The moves that are inside the budget for every origin."""
        return replace(self, bounds=None)

    def check(self, rows: Array) -> None:
        """Refuse rows to which the threat does not apply."""
        if self.bounds is not None or not self.isotropic:
            refuse_complex(rows, repr(self))
        if self.bounds is not None:
            outside = (rows.min(axis=1) < self.bounds[0]) | (rows.max(axis=1) > self.bounds[1])
            refuse_rows(outside, f"is outside the threat's bounds, {self.bounds}")

    def usable(self, points: Array, gradient: Array) -> Array:
        """The gradient without the parts that push against a bound."""
        if self.bounds is None:
            return gradient
        low, high = self.bounds
        return gradient * np.where(gradient > 0, points < high, points > low)

    def project(self, origin: Array, points: Array, space: Space) -> Array:
        """Points brought inside the budget and the bounds."""
        if self.bounds is None:
            return origin + self._limit(origin, points - origin, space)
        moves = self._limit(origin, points.clip(*self.bounds) - origin, space)
        return (origin + moves).clip(*self.bounds)


@dataclass(frozen=True, repr=False)
class _Ball(Threat):
    eps: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "eps", check_number("eps", self.eps))

    @property
    def level(self) -> float:
        return self.eps

    def scaled(self, share: float) -> Self:
        return replace(self, eps=self.eps * share)


class L2(_Ball):
    """‖x′ − x‖₂ ≤ eps, in the units of X."""

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        return norms(points - origin)

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        return share * self.eps * unit(gradient)

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        length = norms(moves)
        shrink = np.divide(self.eps, length, out=np.ones_like(length), where=length > self.eps)
        return moves * shrink[:, None]

    def project(self, origin: Array, points: Array, space: Space) -> Array:
        if self.bounds is None or self.eps == 0:
            return super().project(origin, points, space)
        # The nearest point is clip(origin + s·moves) for the largest s ≤ 1 inside the ball. Each
        # round gives the free features the budget that the clipped ones leave.
        moves = (points - origin) / self.eps
        low, high = ((bound - origin) / self.eps for bound in self.bounds)
        scale = 1 / np.maximum(norms(moves), 1)
        for _ in range(2):
            scaled = scale[:, None] * moves
            clipped = scaled.clip(low, high)
            free = np.where(clipped == scaled, scaled, 0)
            spare = np.maximum(1 - dots(clipped, clipped), 0)
            scale = np.minimum(scale * np.sqrt(1 + spare / (dots(free, free) + 1e-30)), 1)
        return (origin + (self.eps * scale)[:, None] * moves).clip(*self.bounds)


class Linf(_Ball):
    """|x′ᵢ − xᵢ| ≤ eps for every feature, in the units of X."""

    isotropic = False

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        return np.abs(points - origin).max(axis=1)

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        return share * self.eps * np.sign(gradient)

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        return moves.clip(-self.eps, self.eps)


def _across(states: Array, vectors: Array) -> tuple[Array, Array]:
    """The length of each vector along its unit state, and the rest of it."""
    along = dots(states, vectors).real
    return along, vectors - along[:, None] * states


@dataclass(frozen=True, repr=False)
class Fidelity(Threat):
    """|⟨u′|u⟩|² ≥ f, between the states that encode x′ and x. Its distance is 1 − fidelity."""

    f: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "f", check_number("The fidelity", self.f, 0, 1))

    @property
    def level(self) -> float:
        return self.f

    @property
    def budget(self) -> float:
        return 1 - self.f

    def scaled(self, share: float) -> Self:
        return replace(self, f=max(1 - self.budget * share, 0.0))

    def _slope(self, share: float = 1.0) -> float:
        return tan(min(share * acos(sqrt(self.f)), _RIGHT_ANGLE))

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        overlap = dots(unit(space.reduce(origin)), unit(space.reduce(points)))
        return np.maximum(1 - np.abs(overlap) ** 2, 0)

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        states = space.reduce(points)
        length = norms(states)[:, None]
        _, tangent = _across(states / length, space.reduce(gradient))
        slope = self._slope(share) if share <= 1 else share * self._slope()
        return space.lift(slope * length * unit(tangent))

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        # The states allowed form a convex cone, so each move is cut where it leaves the cone.
        states, slope = space.reduce(origin), self._slope()
        length = norms(states)[:, None]
        along, tangent = _across(states / length, space.reduce(moves) / length)
        excess = norms(tangent) - slope * along
        shrink = np.divide(slope, excess, out=np.ones_like(excess), where=excess > slope)
        return moves * (shrink[:, None] if slope else 0.0)

    def universal(self, origin: Array, space: Space) -> Threat:
        return L2(float(norms(space.reduce(origin)).min()) * sqrt(self.budget))


def check_threat(threat: Any) -> Threat:
    """Refuse anything but a threat."""
    if not isinstance(threat, Threat):
        raise InputTypeError(f"threat must be Fidelity(f), L2(eps) or Linf(eps), got {threat!r}.")
    return threat
