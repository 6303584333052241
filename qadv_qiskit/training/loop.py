"""The one training loop. What is minimised is passed in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import Table
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.progress import tracked
from qadv_qiskit.training.optimizers import OPTIMIZERS

History = dict[str, list[float]]
Callback = Callable[[int, Model, float, float], Any]


@dataclass(frozen=True)
class Schedule:
    """How to descend.

    Attributes:
        rate: For the circuit's weights.
        bias_rate: For the observables' identity terms. Zero leaves them as they are.
        table_rate: For the scores of a table readout. Zero leaves them as they are.
    """

    steps: int
    batch_size: int
    rate: float
    optimizer: str = "adam"
    bias_rate: float = 0.0
    table_rate: float = 0.0


PAPER_SCHEDULE = Schedule(steps=300, batch_size=10, rate=0.05, optimizer="nesterov")


class BatchGradient(NamedTuple):
    """A batch's mean loss and accuracy, and the gradient of that loss by each trained part."""

    loss: float
    accuracy: float
    weights: Array
    bias: Array
    table: Array


class Trained(NamedTuple):
    """A model, and the loss and accuracy of each batch that trained it."""

    model: Model
    history: History


# Draws a batch, given the model as it stands and the fraction of the steps done with this one.
Objective = Callable[[Model, float], BatchGradient]


def table_scores(model: Model) -> Array:
    """The scores of a table readout, (outputs, outcomes). For any other, an empty array."""
    readout = model.readout
    return readout.scores if isinstance(readout, Table) else np.empty((len(readout), 0))


def train(
    model: Model,
    objective: Objective,
    schedule: Schedule,
    *,
    callback: Callback | None = None,
    progress: bool | None = False,
    label: str = "training",
) -> Trained:
    """The model after descending `objective`.

    Args:
        callback: Called after each step with its number, the model, the loss and the accuracy.
            Training stops if it raises `StopIteration`.
        progress: Show a bar. With None, only on a terminal or in a notebook, after a second.
    """
    parts = model.weights, model.readout.bias, table_scores(model).ravel()
    sizes = [len(part) for part in parts]
    rates = np.repeat([schedule.rate, schedule.bias_rate, schedule.table_rate], sizes)
    optimizer = OPTIMIZERS[schedule.optimizer](np.concatenate(parts), rates, schedule.steps)
    history: History = {"loss": [], "accuracy": []}

    def model_at(values: Array) -> Model:
        weights, bias, scores = np.split(values, np.cumsum(sizes[:2]))
        moved = model.with_weights(weights, bias if schedule.bias_rate else None)
        if not (len(scores) and schedule.table_rate):
            return moved
        return moved.replace(readout=Table(scores.reshape(len(bias), -1), bias))

    for step in tracked(range(1, schedule.steps + 1), label, progress):
        found = objective(model_at(optimizer.probe), step / schedule.steps)
        optimizer.step(np.concatenate([found.weights, found.bias, found.table.ravel()]))
        history["loss"].append(found.loss)
        history["accuracy"].append(found.accuracy)
        if callback is not None:
            try:
                callback(step, model_at(optimizer.values), found.loss, found.accuracy)
            except StopIteration:
                break
    return Trained(model_at(optimizer.values), history)
