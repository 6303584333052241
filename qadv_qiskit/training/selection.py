"""Choosing among trained candidates, on rows that hardening has not trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.certificate import Certificate
from qadv_qiskit.certificates.certify import certify
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Threat
from qadv_qiskit.training.task import Task

_MOST_HELD_OUT, _LEAST_HELD_OUT = 2000, 5
_QUICK_EFFORT, _FULL_PROOFS = 16, 16  # boxes a row, and rows


class Score(NamedTuple):
    """Accuracies on the held-out rows. Each is a mean over the classes, so that always naming the
    commonest class scores badly.

    Attributes:
        robust: On the exact engine, the rows proved and half of those left undecided. On circuits,
            the rows that a one-step attack leaves.
        clean: The rows classified right.
        chance: What a model that ignores its input scores on both.
    """

    robust: float
    clean: float
    chance: float

    @property
    def merit(self) -> float:
        """What candidates are ranked by."""
        return self.robust + self.clean

    def improves_on(self, other: Score) -> bool:
        """Whether it is more robust, or wholly so, and has not paid too much for that.

        It may give up as much clean accuracy as it gains robust accuracy, but must keep half of the
        lead over chance. A model that ignores its input is perfectly robust, and no use.
        """
        is_more_robust = self.robust > other.robust or self.robust == 1
        still_classifies = self.clean >= min(other.clean, (other.clean + other.chance) / 2)
        return is_more_robust and still_classifies and self.merit >= other.merit


class Choice(NamedTuple):
    """The position of the best candidate, its score, and that of the model as it came."""

    position: int
    best: Score
    original: Score

    @property
    def improves(self) -> bool:
        """Whether the best candidate should take the model's place."""
        return self.best.improves_on(self.original)


@dataclass(frozen=True)
class Validation:
    """The held-out rows, and how a model is scored on them."""

    rows: Array
    targets: Array
    threat: Threat
    engine: Engine

    def score(self, model: Model) -> Score:
        """The model's robust and clean accuracy."""
        correct, robust = self._proved(model) if self.engine.simulates else self._attacked(model)
        weights = 1 / np.bincount(self.targets)[self.targets]
        return Score(
            robust=float(np.average(robust, weights=weights)),
            clean=float(np.average(correct, weights=weights)),
            chance=1 / len(np.unique(self.targets)),
        )

    def choose(self, candidates: Sequence[Model], original: Model) -> Choice:
        """The candidate of most merit, among those that improve on `original` if any do."""
        scores, before = [self.score(model) for model in candidates], self.score(original)
        best = max(scores, key=lambda score: (score.improves_on(before), score.merit))
        return Choice(scores.index(best), best, before)

    def _certified(self, model: Model, index: Array, effort: int | None) -> Certificate:
        labels = model.classes[self.targets[index]]
        return certify(model, self.rows[index], labels, effort=effort, progress=False)

    def _proved(self, model: Model) -> tuple[Array, Array]:
        """A quick proof of every row. A sample of the rows that it leaves open gets the full
        effort, and stands for them all."""
        quick = self._certified(model, np.arange(len(self.rows)), _QUICK_EFFORT)
        robust = quick.robust(self.threat).astype(float)
        if len(left := np.flatnonzero(quick.undecided(self.threat))):
            full = self._certified(model, left[:_FULL_PROOFS], None)
            robust[left] = np.mean(full.robust(self.threat) + full.undecided(self.threat) / 2)
        return quick.correct, robust

    def _attacked(self, model: Model) -> tuple[Array, Array]:
        target = ModelTarget(model, self.engine)
        search = Search(target, self.threat, np.random.default_rng(0))
        examples = search.examples(self.rows, Goal(self.targets))
        winners = model.winners(target.outputs(np.concatenate([self.rows, examples])).values)
        correct, withstood = winners.reshape(2, -1) == self.targets
        return correct, correct & withstood


def hold_out(task: Task) -> tuple[Task, Validation]:
    """The task without a sixth of its rows, and those rows. A tiny set serves as both."""
    order = task.random.permutation(len(task.rows))
    count = min(len(order) // 6, _MOST_HELD_OUT)
    kept, held = (order[count:], order[:count]) if count >= _LEAST_HELD_OUT else (order, order)
    validation = Validation(task.rows[held], task.targets[held], task.threat, task.engine)
    return replace(task, rows=task.rows[kept], targets=task.targets[kept]), validation
