"""What every hardening method is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Threat
from qadv_qiskit.training.loop import Callback, Objective, Schedule, Trained, train
from qadv_qiskit.training.objectives import batches, on_rows
from qadv_qiskit.training.readouts import margin_reach


@dataclass(frozen=True)
class Task:
    """One model, the rows to train it on in random order, and the threat to harden it against.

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

    @cached_property
    def batch(self) -> Batch:
        """The rows, encoded."""
        return self.model.batch(self.rows)

    def search(self, steps: int = 1) -> Search:
        """The attack that makes examples to train on."""
        return Search(ModelTarget(self.model, self.engine), self.threat, self.random, Effort(steps))

    def schedule(self, steps: int, size: int, rate: float) -> Schedule:
        """A schedule for the circuit, the bias and any table. The arguments are the defaults on the
        exact engine, with many rows."""
        steps = min(steps, 100 + 2 * len(self.rows))
        if not self.engine.simulates:  # every step is paid for
            steps, size = 20, 8
        reach = margin_reach(self.model)
        return Schedule(
            self.steps or steps, size, rate, bias_rate=rate * reach / 10, table_rate=rate * reach
        )

    def on_rows(self, batch: Batch, loss: Loss, size: int) -> Objective:
        """The objective of ordinary training on `batch`, which has a row for each target."""
        order = batches(len(batch), size, self.random)
        return on_rows(self.engine, batch, self.targets, loss, order)

    def run(self, start: Model, objective: Objective, schedule: Schedule, label: str) -> Trained:
        """One phase of training."""
        return train(
            start, objective, schedule, callback=self.callback, progress=self.progress, label=label
        )
