"""Many small problems at once: the least of c + 2h·y + yᵀBy over a box, cut by a ball or not."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.numerics.rows import Array, dots


class Multipliers(NamedTuple):
    """The weights of Σ boxᵢ·(yᵢ − lowᵢ)(yᵢ − highᵢ) + ball·(‖y‖² − radius²).

    They are never negative, so that sum is never positive inside the region.
    """

    box: Array
    ball: Array

    def take(self, index: Any) -> Multipliers:
        """Those of some regions."""
        return Multipliers(self.box[index], self.ball[index])

    @property
    def diagonal(self) -> Array:
        """What they add to the diagonal of B."""
        return self.box + self.ball[:, None]


@dataclass(frozen=True, eq=False)
class Regions:
    """Sets of moves y away from rows, each with the terms of the margin that depend on its row.

    Attributes:
        owners: The row that each region belongs to.
        low, high: The box, (regions, features).
        radius: That of the ball round y = 0; None if the regions are boxes.
        constant, linear: c and h.
        error: A bound on the rounding error of the margin, anywhere in the region.
    """

    owners: Array
    low: Array
    high: Array
    radius: Array | None
    constant: Array
    linear: Array
    error: Array

    def __len__(self) -> int:
        return len(self.owners)

    def _arrays(self) -> dict[str, Array]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    def __getitem__(self, index: Any) -> Regions:
        return replace(self, **{name: array[index] for name, array in self._arrays().items()})

    def in_single_precision(self) -> Regions:
        """A copy that is twice as fast to search, and on which nothing may be proved."""
        arrays = {name: array.astype(np.float32) for name, array in self._arrays().items()}
        return replace(self, **arrays | {"owners": self.owners})

    @cached_property
    def middle(self) -> Array:
        """The centre of each box."""
        return (self.low + self.high) / 2

    @cached_property
    def half_width(self) -> Array:
        """Half the side of each box, along each feature."""
        return (self.high - self.low) / 2

    def inside_ball(self, moves: Array) -> Array:
        """Whether each region's move is in its ball, if it has one, to single precision."""
        return dots(moves, moves) <= (np.inf if self.radius is None else 1.00001 * self.radius**2)

    def halves(self, features: Array) -> Regions:
        """The two halves of each region, cut across one feature each."""
        result = self[np.repeat(np.arange(len(self)), 2)]
        index = np.arange(len(self))
        cut = self.middle[index, features]
        result.high[2 * index, features] = cut
        result.low[2 * index + 1, features] = cut
        return result

    def _into_box(self, points: Array) -> tuple[Array, Array]:
        """Points brought inside the box, and the fraction kept of each offset from its middle."""
        offsets = points.copy()
        offsets[:, 0] -= self.middle
        lengths = np.sqrt(np.einsum("rkf,rkf->rf", offsets, offsets))
        kept = np.minimum((self.half_width + 1e-12) / (lengths + 1e-12), 1)
        offsets *= kept[:, None]
        offsets[:, 0] += self.middle
        return offsets, kept

    def project(self, points: Array, ball: Array) -> tuple[Array, Multipliers]:
        """About the nearest points of the regions, and the multipliers of that projection.

        Args:
            points: (regions, rank, features). With rank 1 these are moves. With more, each feature
                is a vector, which must lie in the ball that has the feature's interval as diameter.
            ball: The ball's multipliers at the last projection. The nearest point is that of the
                box to points/(1 + ball), for the ball multiplier that puts it on the sphere. Each
                call takes one step towards that multiplier, so it settles as a descent does.
        """
        if self.radius is None:
            nearest, kept = self._into_box(points)
            return nearest, Multipliers(1 / kept - 1, ball)
        trial, _ = self._into_box(points / (1 + ball)[:, None, None])
        length = np.sqrt(np.einsum("rkf,rkf->r", trial, trial))
        ball = np.clip((1 + ball) * length / (self.radius + 1e-12) - 1, 0, 1e6)
        nearest, kept = self._into_box(points / (1 + ball)[:, None, None])
        return nearest, Multipliers((1 / kept - 1) * (1 + ball)[:, None], ball)

    def least_linear(self, slopes: Array, ball: Array) -> Array:
        """A lower bound on 2·slopes·y over each region, which holds for any multiplier `ball`."""
        if self.radius is None:
            return 2 * (dots(slopes, self.middle) - dots(np.abs(slopes), self.half_width))
        ball = np.maximum(ball, 1e-30)
        moves = np.clip(-slopes / ball[:, None], self.low, self.high)
        return 2 * dots(slopes, moves) + ball * (dots(moves, moves) - self.radius**2)
