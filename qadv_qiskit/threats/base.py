"""The interface of a threat: what attacks need of it, and what certificates may rely on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from qadv_qiskit.errors import InputError, InputTypeError
from qadv_qiskit.numerics.rows import Array, norms, refuse_complex, refuse_rows
from qadv_qiskit.threats.values import check_bounds, check_names, check_width, describe

_DEFINES_THE_SET = ("distance", "project", "_limit")
_DESCRIBES_THE_SET = ("support", "box", "ball", "is_box", "is_isotropic", "reach")


class Space(Protocol):
    """The affine map from raw rows to what is encoded. `models.preprocessing` describes it."""

    @property
    def norm(self) -> float: ...

    @property
    def is_onto(self) -> bool: ...

    @property
    def is_orthonormal(self) -> bool: ...

    def apply(self, rows: Array) -> Array: ...

    def linear(self, moves: Array) -> Array: ...

    def lift(self, moves: Array) -> Array: ...

    def push_forward(self, gradient: Array) -> Array: ...


class Support(NamedTuple):
    """The most that a linear function can gain on a threat.

    Attributes:
        gain: For each row, an upper bound on direction · (point − origin). Infinite if unknown.
        move: A change inside the threat that gains about that much.
    """

    gain: Array
    move: Array


class Reach(NamedTuple):
    """How far a threat can turn amplitude-encoded states.

    Attributes:
        infidelity: For each row, an upper bound on 1 − F.
        keeps_norm: Whether a row is best turned at constant length. Otherwise the nearest row
            with a given state is the row's projection on that state.
    """

    infidelity: Array
    keeps_norm: bool = False


@dataclass(frozen=True)
class Threat(ABC):
    """A set round each row, in the units of the raw data.

    A subclass is attacked through its abstract methods. It is certified only as far as it also
    describes its set, for which `support` is enough.

    Args:
        bounds: (low, high), the range of the features. Each is one number, or one a feature.

    Raises:
        InputError: If the bounds are out of order.

    Example:
        >>> import qadv_qiskit as qa
        >>> isinstance(qa.Linf(0.1), Threat)
        True
    """

    bounds: Any = field(default=None, kw_only=True)
    # Whether the set is exactly `box`.
    is_box: ClassVar[bool] = False
    # Whether the set is defined on the input state, so that it needs amplitude encoding.
    needs_states: ClassVar[bool] = False
    # Whether it acts on the state's qubits, so that it needs every amplitude, as complex numbers.
    acts_on_qubits: ClassVar[bool] = False
    # What the attacker does, as a verdict says it, if that is not to change the features.
    moves: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        """A subclass that changes the set does not inherit claims about its parent's."""
        if any(name in vars(cls) for name in _DEFINES_THE_SET):
            for name in set(_DESCRIBES_THE_SET) - set(vars(cls)):
                setattr(cls, name, vars(Threat)[name])

    def __post_init__(self) -> None:
        if self.bounds is not None:
            object.__setattr__(self, "bounds", check_bounds(self.bounds))

    def __repr__(self) -> str:
        settings = self._settings()
        if self.bounds is not None:
            settings.append(f"bounds=({', '.join(map(describe, self.bounds))})")
        return f"{self.name}({', '.join(settings)})"

    @property
    def name(self) -> str:
        """What reports call this kind of threat."""
        return type(self).__name__

    def _settings(self) -> list[str]:
        return [f"{self.level:g}"]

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

    def share_at(self, level: float) -> float:
        """The share of the budget at which `scaled` has this level."""
        return level / self.level

    def for_rows(self, index: Any) -> Self:
        """The threat for some of the rows. It differs only if rows have budgets of their own."""
        return self

    @abstractmethod
    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        """How far each point is from its origin."""

    @abstractmethod
    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        """The move of `share` of the budget that gains most along `gradient`."""

    @abstractmethod
    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        """Moves brought inside the budget. No entry changes sign or grows."""

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """The bounds as arrays that broadcast against rows. Infinite if there are none."""
        low, high = (-np.inf, np.inf) if self.bounds is None else self.bounds
        return np.asarray(low), np.asarray(high)

    def project(self, origin: Array, points: Array, space: Space) -> Array:
        """Points brought inside the budget and the bounds."""
        if self.bounds is None:
            return origin + self._limit(origin, points - origin, space)
        moves = self._limit(origin, points.clip(*self.limits) - origin, space)
        return (origin + moves).clip(*self.limits)

    def random_move(self, origin: Array, random: np.random.Generator, space: Space) -> Array:
        """A move of about the size of the budget, from which an attack may restart."""
        direction = random.normal(size=origin.shape)
        return self.ascent(origin, direction, 1.0, space) * random.uniform(size=origin.shape)

    def usable(self, points: Array, gradient: Array) -> Array:
        """The gradient without the parts that push against a bound."""
        if self.bounds is None:
            return gradient
        low, high = self.limits
        rising = gradient > 0
        return gradient * ((rising & (points < high)) | (~rising & (points > low)))

    def universal(self, origin: Array, space: Space) -> Threat:
        """The moves that are inside the budget for every origin."""
        return replace(self, bounds=None)

    @property
    def takes_complex(self) -> bool:
        """Whether the set is defined round complex rows."""
        return False

    def check(self, rows: Array) -> None:
        """Refuse rows to which the threat does not apply."""
        if not self.takes_complex:
            refuse_complex(rows, repr(self))
        if self.bounds is not None:
            for name, value in zip(("low", "high"), self.bounds, strict=True):
                check_width(name, value, rows)
            low, high = self.limits
            outside = ((rows < low) | (rows > high)).any(axis=1)
            refuse_rows(outside, f"is outside the bounds of {self!r}")

    def check_names(self, names: tuple[str, ...] | None) -> None:
        """Refuse settings for each feature that are named for other features than these."""
        for value in (*vars(self).values(), *(self.bounds or ())):
            check_names(value, names)

    def support(self, origin: Array, directions: Array) -> Support:
        """The support function: the most that each row can gain along its direction."""
        return Support(np.full(len(origin), np.inf), np.zeros_like(origin))

    def box(self, origin: Array) -> tuple[Array, Array]:
        """The least and the greatest value that each feature of each row can take."""
        low, high = (np.broadcast_to(limit, origin.shape).copy() for limit in self.limits)
        for feature in range(origin.shape[1]):
            direction = np.zeros(origin.shape)
            direction[:, feature] = 1
            rise = self.support(origin, direction).gain
            if np.isinf(rise).all():
                break
            fall = self.support(origin, -direction).gain
            high[:, feature] = np.minimum(high[:, feature], origin[:, feature] + rise)
            low[:, feature] = np.maximum(low[:, feature], origin[:, feature] - fall)
        return low, high

    def ball(self, origin: Array) -> Array | None:
        """Half-axes s, shaped like `origin`, with ‖(point − origin)/s‖₂ ≤ 1; None if unknown."""
        return None

    def is_isotropic(self, space: Space) -> bool:
        """Whether the threat can turn a state as far as `reach` says, in every direction.

        It is then the same threat among the preprocessed rows, and has an exact certificate.
        """
        return False

    def reach(self, origin: Array, lengths: Array, space: Space) -> Reach:
        """How far the states can turn. `lengths` are the norms of the preprocessed rows."""
        low, high = self.box(origin)
        longest = norms(np.maximum(high - origin, origin - low))
        return reach_of_moves(longest * space.norm, lengths)


def reach_of_moves(longest: Array, lengths: Array) -> Reach:
    """A vector that moves by r turns by an angle whose sine is at most r over its length."""
    with np.errstate(over="ignore"):
        return Reach((longest / lengths) ** 2)


def check_threat(threat: Any) -> Threat:
    """Refuse anything but a threat."""
    if not isinstance(threat, Threat):
        raise InputTypeError(
            f"threat must be Fidelity(f), L2(eps), Linf(eps) or another Threat, got {threat!r}."
        )
    if not 0 <= threat.budget < np.inf:
        raise InputError(f"The budget of {threat!r} must be finite and at least 0.")
    return threat
