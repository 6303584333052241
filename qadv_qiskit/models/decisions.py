"""The last link of a model: how outputs pick a class. Classes are positions in `model.classes`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np

from qadv_qiskit.numerics.rows import Array


class Contest(NamedTuple):
    """One class against one rival.

    Attributes:
        weights: On the outputs. Their sum is the margin, which is positive where `own` wins.
        loses_ties: Whether a margin of zero goes to the rival.
    """

    own: int
    rival: int
    weights: Array
    loses_ties: bool


@dataclass(frozen=True)
class Decision(ABC):
    """A rule from outputs to a class. A class that wins all its contests is picked.

    Attributes:
        needs_every_contest: Whether a class is picked only then.
    """

    num_classes: int
    needs_every_contest: ClassVar[bool] = True

    @property
    @abstractmethod
    def num_outputs(self) -> int:
        """How many outputs the rule reads."""

    @abstractmethod
    def winners(self, outputs: Array, tie: float) -> Array:
        """The class that each row of outputs picks. Values within `tie` count as equal."""

    @abstractmethod
    def scores(self, outputs: Array) -> Array:
        """One score a class. The class that wins all its contests has the largest."""

    @abstractmethod
    def pull_back(self, outputs: Array, gradient: Array) -> Array:
        """A gradient by the scores, as the gradient by the outputs."""

    @abstractmethod
    def contrast(self, first: Array, second: Array) -> Array:
        """The weights on the outputs that give the margin of class `first` over class `second`."""

    @abstractmethod
    def ideal(self, targets: Array) -> Array:
        """The outputs that a perfect model would give for these classes."""

    def _loses_ties(self, own: int, rival: int) -> bool:
        return own < rival

    def contest(self, own: int, rival: int) -> Contest:
        """The contest of one class against another."""
        weights = self.contrast(np.array([own]), np.array([rival]))[0]
        return Contest(own, rival, weights, self._loses_ties(own, rival))

    def contests(self, own: int) -> list[Contest]:
        """The contests of a class against each of the others."""
        return [self.contest(own, rival) for rival in range(self.num_classes) if rival != own]

    def rivals(self, outputs: Array, targets: Array) -> Array:
        """The best class other than the target."""
        if self.num_classes == 2:
            return 1 - targets
        others = self.scores(outputs).copy()
        others[np.arange(len(targets)), targets] = -np.inf
        return others.argmax(axis=1)

    def lead(self, outputs: Array, pairs: Array) -> tuple[Array, Array]:
        """The score of class `pairs[:, 0]` less that of class `pairs[:, 1]`, and its gradient."""
        weights = self.contrast(pairs[:, 0], pairs[:, 1])
        return np.vecdot(weights, outputs), weights

    def margin(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        """The margin loss, the best rival's lead over the target, and its gradient."""
        return self.lead(outputs, np.column_stack([self.rivals(outputs, targets), targets]))


@dataclass(frozen=True)
class Sign(Decision):
    """One output. Positive means the first class, and zero or less the second."""

    num_classes: int = 2
    num_outputs = 1

    def winners(self, outputs: Array, tie: float) -> Array:
        return (outputs[:, 0] <= tie).astype(int)

    def scores(self, outputs: Array) -> Array:
        return outputs * [0.5, -0.5]

    def pull_back(self, outputs: Array, gradient: Array) -> Array:
        return (gradient[:, :1] - gradient[:, 1:]) / 2

    def contrast(self, first: Array, second: Array) -> Array:
        return (second - first)[:, None].astype(float)

    def ideal(self, targets: Array) -> Array:
        return 1.0 - 2 * targets[:, None]

    def margin(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        weights = 2.0 * targets[:, None] - 1
        return (weights * outputs)[:, 0], weights


@dataclass(frozen=True)
class Largest(Decision):
    """One output a class. The first of the largest wins."""

    @property
    def num_outputs(self) -> int:
        return self.num_classes

    def winners(self, outputs: Array, tie: float) -> Array:
        return (outputs >= outputs.max(axis=1, keepdims=True) - tie).argmax(axis=1)

    def scores(self, outputs: Array) -> Array:
        return outputs

    def pull_back(self, outputs: Array, gradient: Array) -> Array:
        return gradient

    def contrast(self, first: Array, second: Array) -> Array:
        return self.ideal(first) - self.ideal(second)

    def ideal(self, targets: Array) -> Array:
        return (targets[:, None] == np.arange(self.num_classes)).astype(float)

    def _loses_ties(self, own: int, rival: int) -> bool:
        return rival < own


@dataclass(frozen=True)
class Votes(Decision):
    """One output for each pair of classes, as in a support vector machine.

    Pairs are in the order (0, 1), (0, 2), …, (1, 2), …. A positive output is a vote for the first
    of its pair, and any other for the second. The first class with the most votes wins.
    """

    needs_every_contest = False

    @cached_property
    def _sides(self) -> Array:
        """(classes, outputs): +1 where a class is first in the pair, −1 where it is second."""
        sides = np.zeros((self.num_classes, self.num_outputs))
        for output, pair in enumerate(combinations(range(self.num_classes), 2)):
            sides[pair, output] = 1, -1
        return sides

    @property
    def num_outputs(self) -> int:
        return self.num_classes * (self.num_classes - 1) // 2

    def winners(self, outputs: Array, tie: float) -> Array:
        return (np.where(outputs > tie, 1.0, -1.0) @ self._sides.T).argmax(axis=1)

    def _margins(self, outputs: Array) -> Array:
        """(rows, classes, outputs): each class's margin in each pair that it belongs to."""
        return np.where(self._sides != 0, outputs[:, None] * self._sides, np.inf)

    def scores(self, outputs: Array) -> Array:
        """Half of each class's margin in its closest contest."""
        return self._margins(outputs).min(axis=2) / 2

    def pull_back(self, outputs: Array, gradient: Array) -> Array:
        closest = self._margins(outputs).argmin(axis=2)[..., None] == np.arange(self.num_outputs)
        return np.einsum("rc,rco->ro", gradient / 2, closest * self._sides)

    def contrast(self, first: Array, second: Array) -> Array:
        return self._sides[first] * np.abs(self._sides[second])

    def ideal(self, targets: Array) -> Array:
        return self._sides[targets]

    def lead(self, outputs: Array, pairs: Array) -> tuple[Array, Array]:
        by_scores = Largest(self.num_classes).contrast(pairs[:, 0], pairs[:, 1])
        weights = self.pull_back(outputs, by_scores)
        return np.vecdot(weights, outputs), weights


DECISIONS = (Sign, Largest, Votes)


def usual_decision(num_outputs: int) -> Decision:
    """The sign of one output, or the largest of several."""
    return Sign() if num_outputs == 1 else Largest(num_outputs)
