"""The hardening methods. Each takes a `Task`, and returns the candidates that it has trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.models.losses import CrossEntropy, Squared
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import Table
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.training.loop import PAPER_SCHEDULE, Objective, Schedule, Trained, table_scores
from qadv_qiskit.training.objectives import batches, ends_in_pure_states, on_fresh_examples
from qadv_qiskit.training.readouts import margin_reach
from qadv_qiskit.training.robust_loss import RobustLoss
from qadv_qiskit.training.task import Task
from qadv_qiskit.training.worst_states import on_worst_states

MAX_CERTIFIED_WIDTH = 1024
_MAX_FORM_ENTRIES = 1 << 25  # outputs × amplitudes of the register × amplitudes that hold data
_FRESH_STARTS, _FINALISTS = 6, 2


def _sharpness(model: Model) -> float:
    """What the scores are multiplied by before a softmax."""
    classes = len(model.classes)
    return (15 if classes == 2 else 8 * classes) / margin_reach(model)


def _margin_at_risk(task: Task) -> float:
    """How much of its margin a typical row loses to an attack."""
    count, steps = (256, 5) if task.engine.simulates else (8, 1)
    rows, targets, search = task.rows[:count], task.targets[:count], task.search(steps)
    both = np.concatenate([rows, search.examples(rows, Goal(targets))])
    losses, _ = task.model.decision.margin(search.target.outputs(both).values, np.tile(targets, 2))
    before, after = losses.reshape(2, -1)
    return max(float(np.mean(after - before)), 0.0)


def _fresh_starts(task: Task) -> list[Model]:
    """Two-class models with small random weights. A table starts again as Z on qubit 0."""
    draws = 0.05 * task.random.normal(size=(_FRESH_STARTS, len(task.model.weights)))
    starts = list(map(Model.with_weights, cycle(task.variants or [task.model]), draws))
    outputs, outcomes = table_scores(task.model).shape
    if not outcomes:
        return starts
    first_bit = task.model.decision.ideal(np.arange(outcomes) % 2).T
    table = Table(margin_reach(task.model) * first_bit.reshape(outputs, outcomes))
    return [start.replace(readout=table) for start in starts]


def _tries_several_starts(task: Task) -> bool:
    """With two classes the result depends much on the start, and simulated steps are cheap."""
    return task.engine.simulates and len(task.model.classes) == 2


def margin(task: Task) -> list[Trained]:
    """A soft hinge at a margin somewhat above what the threat takes away. The best comes first."""
    model, classes = task.model, len(task.model.classes)
    wanted = min(1.4 * _margin_at_risk(task), 1.44 * margin_reach(model) / classes)
    loss = CrossEntropy(model.decision, _sharpness(model), wanted)
    schedule = task.schedule(1000 if classes == 2 else 2000, 32, 0.06 / np.sqrt(classes - 1))
    schedule = replace(schedule, table_rate=0.0)  # a table would meet any margin just by growing
    objective = task.on_rows(task.batch, loss, schedule.batch_size)
    if not _tries_several_starts(task):
        return [task.run(model, objective, schedule, "margin")]

    def loss_on_sample(trained: Trained) -> float:
        outputs = task.engine.outputs(trained.model, task.batch[:2000]).values
        return float(loss(outputs, task.targets[:2000])[0].mean())

    brief = replace(schedule, steps=max(schedule.steps // 4, 1))
    trials = [task.run(one, objective, brief, "starts") for one in [model, *_fresh_starts(task)]]
    finalists = sorted(trials, key=loss_on_sample)[:_FINALISTS]
    trained = [task.run(one.model, objective, schedule, "margin") for one in finalists]
    return sorted(trained, key=loss_on_sample)


def _descend_robust_loss(
    task: Task,
    objective: Callable[[RobustLoss], Objective],
    schedule: Schedule,
    clean_weight: float,
    label: str,
) -> list[Trained]:
    """With a budget that grows and, if several starts are tried, from the best of them."""
    ramp = 0.3 if task.engine.simulates else 0.0
    loss = RobustLoss(_sharpness(task.model), clean_weight, schedule.steps, ramp)
    if not _tries_several_starts(task):
        return [task.run(task.model, objective(loss), schedule, label)]
    start = margin(task)[0]
    model, history = task.run(start.model, objective(loss), schedule, label)
    return [Trained(model, {key: start.history[key] + history[key] for key in history}), start]


def adversarial(task: Task) -> list[Trained]:
    """The robust loss, on examples that are made anew for every batch."""
    search = task.search(3 if task.engine.simulates else 1)
    schedule = task.schedule(500 * min(len(task.model.classes), 6), 32, 0.04)

    def objective(loss: RobustLoss) -> Objective:
        order = batches(len(task.rows), schedule.batch_size, task.random)
        return on_fresh_examples(search, task.rows, task.targets, loss, order)

    return _descend_robust_loss(task, objective, schedule, 0.2, "adversarial")


def _has_trainable_forms(task: Task) -> bool:
    model, width = task.model, task.batch.values.shape[1]
    return (
        model.encoding.is_state
        and ends_in_pure_states(task.engine, model)
        and task.rows.dtype.kind != "c"
        and width <= MAX_CERTIFIED_WIDTH
        and (len(model.readout) * width << model.num_qubits) <= _MAX_FORM_ENTRIES
    )


def certificate(task: Task) -> list[Trained]:
    """The robust loss, on each row's worst state against each rival.

    Only a threat that is alike in all directions has such a shortcut to its worst states. Under any
    other they are searched for, as in `adversarial`.
    """
    model, batch = task.model, task.batch
    if not _has_trainable_forms(task):
        raise InputError(
            'method="certificate" needs the exact engine, no noise, and amplitude encoding of at '
            f'most {MAX_CERTIFIED_WIDTH} real amplitudes. Use "adversarial".'
        )
    if not task.threat.is_isotropic(model.preprocessing):
        return adversarial(task)
    infidelity = task.threat.reach(task.rows, batch.norms, model.preprocessing).infidelity
    sines = np.sqrt(np.minimum(infidelity, 0.8))
    most_classes = 10 if batch.values.shape[1] <= 64 else 3  # wide forms make each step dear
    classes = min(len(model.classes), most_classes)
    schedule = task.schedule(600 * (classes - 1), 256, 0.05)

    def objective(loss: RobustLoss) -> Objective:
        size = schedule.batch_size
        return on_worst_states(batch.values, task.targets, sines, loss, size, task.random)

    return _descend_robust_loss(task, objective, schedule, 0.03, "certificate")


def auto(task: Task) -> list[Trained]:
    """`certificate` where it can run and the forms are small enough to pay, else `adversarial`."""
    worthwhile = task.batch.values.shape[1] <= MAX_CERTIFIED_WIDTH // 2
    return certificate(task) if worthwhile and _has_trainable_forms(task) else adversarial(task)


def paper(task: Task) -> list[Trained]:
    """The paper's defence: go on training on one fixed set of single-step examples."""
    model = task.model
    examples = task.search().examples(task.rows, Goal(task.targets))
    schedule = replace(PAPER_SCHEDULE, steps=task.steps or PAPER_SCHEDULE.steps)
    objective = task.on_rows(model.batch(examples), Squared(model.decision), schedule.batch_size)
    return [task.run(model, objective, schedule, "paper's defence")]


@dataclass(frozen=True)
class Method:
    """A way to harden.

    Attributes:
        selects: Whether rows are held out, on which the candidates must beat the model as it came.
    """

    candidates: Callable[[Task], list[Trained]]
    selects: bool = True


METHODS = {
    "auto": Method(auto),
    "certificate": Method(certificate),
    "adversarial": Method(adversarial),
    "margin": Method(margin),
    "paper": Method(paper, selects=False),
}
