"""The hardening methods, on a `Model` with weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from qadv_qiskit.attacks.attack import attack
from qadv_qiskit.certificates.certify import certify
from qadv_qiskit.engines.base import Engine, Work
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import CrossEntropy, Squared
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Fidelity, Linf, Threat
from qadv_qiskit.training.loop import Callback, Objective, Schedule, Trained, on_rows, train
from qadv_qiskit.training.objectives import on_certificate, on_fresh_examples

PAPER_SCHEDULE = Schedule(steps=300, batch_size=10, rate=0.05, optimizer="nesterov")
MAX_CERTIFIED_WIDTH = 1024
_MOST_VALIDATION_ROWS = 2000
_STARTS, _FINALISTS = 7, 2
# A point of clean accuracy is worth this many of robust accuracy when models are compared.
_CLEAN_WORTH = 2.0


@dataclass
class Defence:
    """One model, its training data and the threat to harden it against.

    Attributes:
        steps: Of each phase; None for each method's default.
        variants: Other circuits of the same size that may take the model's place.
    """

    model: Model
    rows: Array
    targets: Array
    threat: Threat
    engine: Engine
    random: np.random.Generator
    steps: int | None = None
    callback: Callback | None = None
    progress: bool | None = False
    variants: Sequence[Model] = ()

    @property
    def exact(self) -> bool:
        """Whether steps are free."""
        return self.engine.simulates

    @cached_property
    def _split(self) -> tuple[Array, Array]:
        """The rows to train on and those to select on. A tiny set serves as both."""
        order = self.random.permutation(len(self.rows))
        held = min(len(order) // 6, _MOST_VALIDATION_ROWS)
        return (order[held:], order[:held]) if held >= 5 else (order, order)

    @cached_property
    def _batch(self) -> Batch:
        return self.model.batch(self.rows)[self._split[0]]

    @cached_property
    def _goals(self) -> Array:
        """For each training row, the angle by which the threat can turn its state."""
        if self.model.inputs is not None:
            return np.full(len(self._batch), 0.15)
        sine = np.sqrt(self.threat.budget)
        if not isinstance(self.threat, Fidelity):
            # A sign vector puts about half its length along a typical gradient.
            spread = np.sqrt(self.rows.shape[1]) / 2 if isinstance(self.threat, Linf) else 1
            sine = self.threat.budget * spread / self._batch.norms
        return np.broadcast_to(np.arcsin(np.minimum(sine, 0.7)), len(self._batch))

    @cached_property
    def _reach(self) -> float:
        """Half the range of a margin: 1 for a Pauli observable or for class probabilities."""
        low, high = self.model.readout.span(self.model.decision.contest(0, 1).weights)
        return (high - low) / 2 or 1.0

    def _loss(self, margin: float = 0.0) -> CrossEntropy:
        count = len(self.model.classes)
        scale = 15 if count == 2 else 8 * count
        return CrossEntropy(
            self.model.decision, scale / self._reach, margin * self._reach * 2 / count
        )

    def _schedule(self, steps: int, size: int, rate: float) -> Schedule:
        if not self.exact:
            steps, size = 20, 8
        return Schedule(self.steps or steps, size, rate, bias_rate=rate * self._reach / 10)

    def _train(self, model: Model, objective: Objective, schedule: Schedule, label: str) -> Trained:
        return train(
            model,
            objective,
            len(self._batch),
            schedule,
            self.random,
            callback=self.callback,
            progress=self.progress,
            label=label,
        )

    def _score(self, model: Model) -> float:
        """Robust and clean accuracy on the validation rows."""
        held = self._split[1]
        rows, labels = self.rows[held], model.classes[self.targets[held]]
        if self.exact and model.inputs is None and self.threat.is_isotropic(model.preprocessing):
            proof = certify(model, rows, labels)
            return proof.robust_accuracy(self.threat) + _CLEAN_WORTH * float(proof.correct.mean())
        how: dict[str, Any] = {"steps": 10, "restarts": 1} if self.exact else {"method": "step"}
        found = attack(model, rows, labels, self.threat, engine=self.engine, seed=0, **how)
        clean = float(np.mean(model.predict(rows, self.engine) == labels))
        return found.robust_accuracy + _CLEAN_WORTH * clean

    def _best(self, *candidates: Trained) -> Trained:
        """The best on the validation rows; the model as it came, if none is as good."""
        untouched: Trained = self.model, {"loss": [], "accuracy": []}
        return max([*candidates, untouched], key=lambda trained: self._score(trained[0]))

    def _widened(self) -> list[Trained]:
        """Models trained on a margin. The result depends much on the start, so several starts run
        briefly and the most promising go on."""
        loss = self._loss(min(float(np.sin(2 * self._goals.mean())) + 0.1, 0.72))
        targets, count = self.targets[self._split[0]], len(self.model.classes)
        objective = on_rows(self.engine, self._batch, targets, loss)
        steps = min(1000 if count == 2 else 2000, 100 + 2 * len(targets))
        schedule = self._schedule(steps, 32, 0.06 / np.sqrt(count - 1))
        starts = [self.model]
        if self.exact and count == 2:
            draws = 0.05 * self.random.normal(size=(_STARTS - 1, len(self.model.weights)))
            brief = replace(schedule, steps=max(schedule.steps // 4, 1))
            starts += map(Model.with_weights, cycle(self.variants or [self.model]), draws)
            starts = [self._train(start, objective, brief, "starts")[0] for start in starts]
            sample = self._batch[:_MOST_VALIDATION_ROWS], targets[:_MOST_VALIDATION_ROWS]
            starts.sort(
                key=lambda m: loss(self.engine.outputs(m, sample[0]).values, sample[1])[0].sum()
            )
        return [self._train(start, objective, schedule, "margin") for start in starts[:_FINALISTS]]

    def margin(self) -> Trained:
        """A soft hinge at the margin that the threat calls for."""
        return self._best(*self._widened())

    def certificate(self) -> Trained:
        """A margin first, then descent on the exact certificate."""
        start, history = self._best(*self._widened())
        targets, count = self.targets[self._split[0]], len(self.model.classes)
        objective = on_certificate(self._batch.values, targets, self._goals, self.random)
        schedule = self._schedule(min(350, 50 + len(targets)), 192 * count, 0.06 / count)
        model, more = self._train(start, objective, schedule, "certificate")
        return self._best((model, {k: history[k] + more[k] for k in more}), (start, history))

    def adversarial(self) -> Trained:
        """Examples remade for every batch."""
        rows, targets = self.rows[self._split[0]], self.targets[self._split[0]]
        objective = on_fresh_examples(
            self.engine,
            rows,
            targets,
            self.threat,
            self._loss(),
            self.random,
            3 if self.exact else 1,
        )
        schedule = self._schedule(min(500, 100 + 2 * len(rows)), 32, 0.03)
        if not self.exact:
            return self._best(self._train(self.model, objective, schedule, "adversarial"))
        start = self._best(*self._widened())
        return self._best(self._train(start[0], objective, schedule, "adversarial"), start)

    def paper(self) -> Trained:
        """The paper's defence: go on training on one fixed set of single-step examples."""
        search = Search(ModelTarget(self.model, self.engine), self.threat, self.random)
        batch = self.model.batch(search.examples(self.rows, Goal(self.targets)))
        return train(
            self.model,
            on_rows(self.engine, batch, self.targets, Squared(self.model.decision)),
            len(batch),
            replace(PAPER_SCHEDULE, steps=self.steps or PAPER_SCHEDULE.steps),
            self.random,
            callback=self.callback,
            progress=self.progress,
            label="paper's defence",
        )

    def price(self, method: str) -> Usage:
        """The most that a method can use on a circuit engine."""

        def cost(work: Work, count: int) -> Usage:
            batch = self.model.batch(np.resize(self.rows, (count, self.rows.shape[1])))
            return self.engine.price(self.model, batch, work, worst=True)

        if method == "paper":
            size = min(PAPER_SCHEDULE.batch_size, len(self.rows))
            steps = self.steps or PAPER_SCHEDULE.steps
            return cost("loss", len(self.rows)) + cost("weights", size) * steps
        schedule, held = self._schedule(0, 0, 0), len(self._split[1])
        size = min(schedule.batch_size, len(self._batch))
        step = (
            cost("weights", size)
            if method == "margin"
            else cost("loss", size) + cost("weights", 2 * size)
        )
        scoring = cost("loss", held) + cost("outputs", held) * (3 - self.engine.noisy)
        return step * schedule.steps + scoring * 2
