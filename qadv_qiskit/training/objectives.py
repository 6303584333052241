"""Objectives that any engine can descend: a loss on rows, or on rows and their examples."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.encodings import Batch, PurifiedEncoding
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import Table
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.training.loop import BatchGradient, Objective, table_scores
from qadv_qiskit.training.robust_loss import RobustLoss


def batches(count: int, size: int, random: np.random.Generator) -> Iterator[Array]:
    """The numbers of the rows of equal batches, reshuffled on every pass."""
    size = min(size, count)
    while True:
        yield from random.permutation(count)[: count - count % size].reshape(-1, size)


def ends_in_pure_states(engine: Engine, model: Model) -> bool:
    """Whether the simulator can give the state at the end of the circuit."""
    mixed = model.gates.is_noisy or isinstance(model.encoding, PurifiedEncoding)
    return engine.simulates and not mixed


@cache
def _each_outcome(num_qubits: int) -> Table:
    return Table(np.eye(1 << num_qubits))


def _weighted_chances(engine: Engine, model: Model, batch: Batch, weights: Array) -> Array:
    """Each outcome's chance, added over the rows by each column of `weights`: (sums, outcomes)."""
    if engine.simulates:
        return simulator_for(model).weighted_chances(batch.values, weights)
    chances = engine.outputs(model.replace(readout=_each_outcome(model.num_qubits)), batch).values
    return weights.T @ chances


def _gradient(
    engine: Engine, model: Model, batch: Batch, loss: Loss, labels: Array, targets: Array
) -> tuple[Array, BatchGradient]:
    """The outputs, and the gradient of the mean of `loss(outputs, labels)`."""
    outputs, by_weights = engine.weight_gradient(model, batch, loss, labels)
    values, by_outputs = loss(outputs, labels)
    count, by_table = len(batch), table_scores(model)
    if by_table.size:
        by_table = _weighted_chances(engine, model, batch, by_outputs) / count
    accuracy = float(np.mean(model.winners(outputs) == targets))
    return outputs, BatchGradient(
        float(values.mean()), accuracy, by_weights / count, by_outputs.mean(axis=0), by_table
    )


def on_rows(
    engine: Engine, rows: Batch, targets: Array, loss: Loss, order: Iterator[Array]
) -> Objective:
    """The objective of ordinary training, on the batches that `order` gives."""

    def objective(model: Model, done: float) -> BatchGradient:
        chosen = next(order)
        return _gradient(engine, model, rows[chosen], loss, targets[chosen], targets[chosen])[1]

    return objective


def on_fresh_examples(
    search: Search, rows: Array, targets: Array, loss: RobustLoss, order: Iterator[Array]
) -> Objective:
    """The robust loss on each batch, and on examples made from it against the current model."""
    engine, decision = search.target.engine, search.target.decision

    def on_outputs(outputs: Array, labels: Array) -> tuple[Array, Array]:
        values, gradient = loss(decision.scores(outputs), labels[:, 0], labels[:, 1] > 0)
        return values, decision.pull_back(outputs, gradient)

    def objective(model: Model, done: float) -> BatchGradient:
        chosen = next(order)
        threat = search.threat.scaled(loss.budget_fraction(done))
        current = replace(search, target=ModelTarget(model, engine), threat=threat)
        examples = current.examples(rows[chosen], Goal(targets[chosen]))
        batch = model.batch(np.concatenate([rows[chosen], examples]))
        both, attacked = np.tile(targets[chosen], 2), np.repeat([0, 1], len(chosen))
        labels = np.column_stack([both, attacked])
        outputs, gradient = _gradient(engine, model, batch, on_outputs, labels, both)
        scores = decision.scores(outputs)
        loss.learn_scale(scores, loss(scores, both, attacked > 0).gradient)
        return gradient

    return objective
