"""The boxes that a search has yet to close, and what is known of the margin on each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from qadv_qiskit.numerics.rows import Array


@dataclass(eq=False)
class Records:
    """Arrays that all have one entry a box on their first axis."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, item.name)[index] for item in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The parts, one after another."""
        names = [item.name for item in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def frame(low: Array, high: Array) -> tuple[Array, Array]:
    """The centre and the half-widths, widened so that rounding leaves no point of the box out."""
    centre = (low + high) / 2
    return centre, (high - low) / 2 + 1e-15 * np.abs(centre) + 1e-100


@dataclass(eq=False)
class Boxes(Records):
    """Boxes of preprocessed features, on each of which one margin must be shown to be positive.

    Attributes:
        row: The sample whose threat the box helps to cover.
        contest: Which margin.
        bound: The lower bound on the box that this one came from.
        work: A hopeful guess at how many boxes it will take to close this one.
        cuts: Half-spaces that hold the threat, newest first: see `Reach`.
    """

    row: Array
    contest: Array
    low: Array
    high: Array
    bound: Array
    work: Array
    cuts: Array

    def within(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The corners of a part of each box, from its coordinates t in [−1, 1]."""
        centre, half = frame(self.low, self.high)
        slack = 1e-15 * np.abs(centre)
        return (
            np.clip(centre + half * low - slack, self.low, self.high),
            np.clip(centre + half * high + slack, self.low, self.high),
        )

    def halves(self, features: Array) -> Boxes:
        """Each box cut in two across one feature."""
        places = np.arange(len(self))
        middle = (self.low[places, features] + self.high[places, features]) / 2
        both = Boxes.join([self, self])
        both.high[places, features] = both.low[places + len(self), features] = middle
        both.work /= 2
        return both


@dataclass(eq=False)
class Minorants(Records):
    """On each box, the margin is at least

        value + gradient·t + tᵀ·square·t − Σ smoothₐ·tₐ² − Σ roughₐ − rounding.

    The first three terms estimate it, and the rest bound what they leave out.
    """

    value: Array
    gradient: Array
    square: Array
    smooth: Array
    rough: Array
    rounding: Array

    def terms(self) -> tuple[Array, Array, Array]:
        """The constant, linear and square terms of the lower bound."""
        constant = self.value - self.rough.sum(axis=1) - self.rounding
        square = self.square.copy()
        np.einsum("bii->bi", square)[:] -= self.smooth
        return constant, self.gradient, square

    def estimate(self, points: Array) -> Array:
        """The margin at a point of each box, without the remainder."""
        return self.value + np.vecdot(points, self.gradient + np.matvec(self.square, points))


@dataclass(eq=False)
class Bounds(Records):
    """What a minorant shows, in the coordinates t of its box.

    Attributes:
        bound: The least that the margin can be. The box is closed if this is positive.
        point: Where the margin seems least.
        low, high: A smaller box, outside which the margin is positive.
    """

    bound: Array
    point: Array
    low: Array
    high: Array

    def tighten(self, index: Array, other: Bounds) -> None:
        """Take in other bounds on some of the boxes, and their points."""
        self.bound[index] = np.fmax(self.bound[index], other.bound)
        self.point[index] = other.point
        self.low[index] = np.fmax(self.low[index], other.low)
        self.high[index] = np.fmin(self.high[index], other.high)
        self.bound[(self.low > self.high).any(axis=1)] = np.inf
