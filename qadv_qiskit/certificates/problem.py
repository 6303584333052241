"""What a certifier is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.threats import Threat


@dataclass(frozen=True, eq=False)
class NearestStates:
    """How far each row's state is from one that is classified wrongly.

    Attributes:
        infidelity: A lower bound on that 1 − F. It is infinite if no state is wrong.
        states: For amplitude encoding, the nearest wrong states found, as unit rows.
        attained: Where `states` show that the bound is the true figure.
    """

    infidelity: Array
    states: Array
    attained: Array

    def __getitem__(self, index: Any) -> NearestStates:
        return NearestStates(self.infidelity[index], self.states[index], self.attained[index])


@dataclass(frozen=True, eq=False)
class Problem:
    """Raw rows that the model classifies rightly, and a threat round each.

    Attributes:
        targets: The position of each row's label in `model.classes`.
        effort: The most boxes that a search may spend on one row; None for its default.
        nearest: Gives the rows' `NearestStates`, if they are shared with other problems.
    """

    model: Model
    rows: Array
    targets: Array
    threat: Threat
    effort: int | None = None
    progress: bool | None = False
    seed: Any = 0
    nearest: Callable[[], NearestStates] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Problem:
        whole = self.nearest
        return replace(
            self,
            rows=self.rows[index],
            targets=self.targets[index],
            threat=self.threat.for_rows(index),
            nearest=None if whole is None else lambda: whole()[index],
        )

    def is_wrong(self, points: Array) -> Array:
        """Which of some points, one for each row, the model classifies wrongly."""
        outputs = simulator_for(self.model).outputs(self.model.batch(points).values)
        return self.model.winners(outputs) != self.targets


@dataclass(frozen=True, eq=False)
class Findings:
    """For each row: proved robust, broken by an example, or neither.

    Attributes:
        examples: Raw rows inside the threat. They are classified wrongly where `broken`, and are
            otherwise the best attempt, or the row itself.
    """

    proved: Array
    broken: Array
    examples: Array

    @staticmethod
    def nothing(rows: Array) -> Findings:
        """Findings in which every row is undecided."""
        return Findings(np.zeros(len(rows), bool), np.zeros(len(rows), bool), rows.copy())

    @property
    def undecided(self) -> Array:
        """The rows that are neither proved nor broken."""
        return ~(self.proved | self.broken)

    def record(self, numbers: Array, more: Findings, rows: Array) -> None:
        """Take in what was found for some rows, which are given with their numbers."""
        self.proved[numbers], self.broken[numbers] = more.proved, more.broken
        if more.examples is not rows:
            moved = more.broken | (more.examples != rows).any(axis=1)
            self.examples[numbers[moved]] = more.examples[moved]


class Certifier(Protocol):
    """One way to decide rows. It never reports as proved what is only unbroken."""

    def applies(self, problem: Problem) -> bool:
        """Whether it can say anything about this model and threat."""

    def decide(self, problem: Problem) -> Findings:
        """What it finds for each row."""
