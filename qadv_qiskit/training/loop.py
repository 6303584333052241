"""The one training loop. What is minimised is passed in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.progress import tracked
from qadv_qiskit.training.optimizers import OPTIMIZERS

History = dict[str, list[float]]
Trained = tuple[Model, History]
Callback = Callable[[int, Model, float, float], Any]


@dataclass(frozen=True)
class Schedule:
    """How to descend. A `bias_rate` of zero leaves the identity terms as they are."""

    steps: int
    batch_size: int
    rate: float
    optimizer: str = "adam"
    bias_rate: float = 0.0


class Slope(NamedTuple):
    """A batch's mean loss and accuracy, and the loss's gradient by the weights and the bias."""

    loss: float
    accuracy: float
    weights: Array
    bias: Array


# Takes the model as it stands and the numbers of a batch's rows.
Objective = Callable[[Model, Array], Slope]


def loss_slope(engine: Engine, model: Model, batch: Batch, targets: Array, loss: Loss) -> Slope:
    """The slope of a loss on the outputs."""
    outputs, gradient = engine.weight_gradient(model, batch, loss, targets)
    (values, slopes), count = loss(outputs, targets), len(targets)
    right = np.count_nonzero(model.winners(outputs) == targets)
    return Slope(
        float(values.sum()) / count, right / count, gradient / count, slopes.sum(0) / count
    )


def on_rows(engine: Engine, batch: Batch, targets: Array, loss: Loss) -> Objective:
    """The objective of ordinary training."""
    return lambda model, rows: loss_slope(engine, model, batch[rows], targets[rows], loss)


def _batches(count: int, size: int, random: np.random.Generator) -> Iterator[Array]:
    """Equal batches, reshuffled on every pass."""
    size = min(size, count)
    while True:
        yield from random.permutation(count)[: count - count % size].reshape(-1, size)


def train(
    model: Model,
    objective: Objective,
    count: int,
    schedule: Schedule,
    random: np.random.Generator,
    *,
    callback: Callback | None = None,
    progress: bool | None = False,
    label: str = "training",
) -> tuple[Model, History]:
    """The model after descending `objective` over `count` rows, and the curves of its batches.

    Args:
        callback: Called after each step with its number, the model, the loss and the accuracy.
            Training stops if it raises `StopIteration`.
        progress: Show a bar. With None, only on a terminal or in a notebook, after a second.
    """
    split, bias = len(model.weights), model.readout.bias
    rates = np.repeat([schedule.rate, schedule.bias_rate], [split, len(bias)])
    optimizer = OPTIMIZERS[schedule.optimizer](np.r_[model.weights, bias], rates, schedule.steps)
    history: History = {"loss": [], "accuracy": []}

    def at(values: Array) -> Model:
        return model.with_weights(values[:split], values[split:] if schedule.bias_rate else None)

    batches = _batches(count, schedule.batch_size, random)
    for step in tracked(range(1, schedule.steps + 1), label, progress):
        slope = objective(at(optimizer.probe), next(batches))
        optimizer.step(np.concatenate([slope.weights, slope.bias]))
        history["loss"].append(slope.loss)
        history["accuracy"].append(slope.accuracy)
        if callback is not None:
            try:
                callback(step, at(optimizer.values), slope.loss, slope.accuracy)
            except StopIteration:
                break
    return at(optimizer.values), history
