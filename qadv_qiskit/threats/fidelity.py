"""A cap on how far the encoded state may turn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import acos, pi, sqrt, tan
from typing import Self

import numpy as np

from qadv_qiskit.errors import check_number
from qadv_qiskit.numerics.rows import Array, dots, norms, unit
from qadv_qiskit.threats.balls import L2
from qadv_qiskit.threats.base import Reach, Space, Threat

_RIGHT_ANGLE = pi / 2 - 1e-7


def _split(states: Array, vectors: Array) -> tuple[Array, Array]:
    """The length of each vector along its unit state, and the rest of the vector."""
    along = dots(states, vectors).real
    return along, vectors - along[:, None] * states


@dataclass(frozen=True, repr=False)
class Fidelity(Threat):
    """|⟨u′|u⟩|² ≥ f, between the states that encode x′ and x. Its distance is 1 − fidelity.

    Behind preprocessing, those are the states of the preprocessed rows. Between density matrices
    it is Uhlmann's fidelity, as `qiskit.quantum_info.state_fidelity` gives it.

    Args:
        f: The least fidelity allowed.
        bounds: (low, high), the range of the features. Each is one number, or one a feature.

    Raises:
        InputError: If `f` is not from 0 to 1, or the bounds are out of order.

    Example:
        >>> Fidelity(0.9).scaled(0.5)
        Fidelity(0.95)
    """

    f: float
    needs_states = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "f", check_number("The fidelity", self.f, 0, 1))

    @property
    def level(self) -> float:
        return self.f

    @property
    def budget(self) -> float:
        return 1 - self.f

    @property
    def takes_complex(self) -> bool:
        return self.bounds is None

    def scaled(self, share: float) -> Self:
        return replace(self, f=max(1 - self.budget * share, 0.0))

    def share_at(self, level: float) -> float:
        return (1 - level) / self.budget

    def _tangent(self, share: float = 1.0) -> float:
        """The tangent of `share` of the largest angle allowed."""
        return tan(min(share * acos(sqrt(self.f)), _RIGHT_ANGLE))

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        overlap = dots(unit(space.apply(origin)), unit(space.apply(points)))
        return np.maximum(1 - np.abs(overlap) ** 2, 0)

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        states = space.apply(points)
        length = norms(states)[:, None]
        _, across = _split(states / length, space.push_forward(gradient))
        tangent = self._tangent(share) if share <= 1 else share * self._tangent()
        return space.lift(tangent * length * unit(across))

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        # The states allowed form a convex cone, so each move is cut where it leaves the cone.
        states, tangent = space.apply(origin), self._tangent()
        length = norms(states)[:, None]
        along, across = _split(states / length, space.linear(moves) / length)
        excess = norms(across) - tangent * along
        shrink = np.divide(tangent, excess, out=np.ones_like(excess), where=excess > tangent)
        return moves * (shrink[:, None] if tangent else 0.0)

    def universal(self, origin: Array, space: Space) -> Threat:
        shortest = float(norms(space.apply(origin)).min())
        return L2(shortest * sqrt(self.budget) / space.norm)

    def is_isotropic(self, space: Space) -> bool:
        return self.bounds is None and space.is_onto

    def reach(self, origin: Array, lengths: Array, space: Space) -> Reach:
        return Reach(np.full(len(origin), self.budget), keeps_norm=True)
