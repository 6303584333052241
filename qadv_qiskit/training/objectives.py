"""What hardening minimises: a loss on fresh examples, or the certificate itself."""

import numpy as np
from scipy.special import expit

from qadv_qiskit.certificates.dense import dense_solutions
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss, weighted_sum
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, dots
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Threat
from qadv_qiskit.training.loop import Objective, Slope, loss_slope

_SHARPNESS = 30.0  # of the smooth count, for each radian between a state and its nearest wrong one
_STEADY_PULL = 0.02  # on every sample short of the goal, where the smooth count has gone flat
_WRONG_PULL = 0.5  # on samples that are wrong or nearly so, which keeps clean accuracy
_KEPT_STATES = 96


def on_fresh_examples(
    engine: Engine,
    rows: Array,
    targets: Array,
    threat: Threat,
    loss: Loss,
    random: np.random.Generator,
    attack_steps: int,
) -> Objective:
    """A loss on each batch, and on examples made from it against the model as it stands."""

    def objective(model: Model, chosen: Array) -> Slope:
        search = Search(ModelTarget(model, engine), threat, random, Effort(attack_steps))
        examples = search.examples(rows[chosen], Goal(targets[chosen]))
        batch = model.batch(np.concatenate([rows[chosen], examples]))
        return loss_slope(engine, model, batch, np.tile(targets[chosen], 2), loss)

    return objective


def on_certificate(
    units: Array, targets: Array, goals: Array, random: np.random.Generator
) -> Objective:
    """A smooth count of the samples whose nearest wrong state is closer than their goal angle.

    By the envelope theorem, the least infidelity changes with the form A as t·F·zᵀ(dA)z, where z
    is that nearest state. So the gradient is that of a weighted sum of outputs at the states z.
    Each step takes one pair of classes, so that it needs one eigendecomposition.
    """

    def objective(model: Model, chosen: Array) -> Slope:
        count = len(model.readout)
        own = int(targets[chosen[0]])
        pair = 0, 1
        if count > 2:
            outputs = EXACT.outputs(model, Batch(units[chosen[:1]], np.ones(1))).values
            pair = own, int(model.decision.rivals(outputs, targets[chosen[:1]])[0])
        chosen = chosen[np.isin(targets[chosen], pair)]
        states, labels = units[chosen], targets[chosen]
        leads = model.decision.contrast(labels, sum(pair) - labels)
        right = dots(leads, EXACT.outputs(model, Batch(states, np.ones(len(states)))).values) > 0
        pulls, short = np.where(right, 0, _WRONG_PULL), (~right).astype(float)
        for _, rows, found in dense_solutions(model, states, np.where(right, labels, -1), pair):
            usable = np.isfinite(found.infidelity + found.roots)
            rows, infidelity = rows[usable], found.infidelity[usable]
            angle, goal = np.arcsin(np.sqrt(infidelity)), goals[chosen[rows]]
            short[rows] = expit(_SHARPNESS * (goal - angle))
            pull = short[rows] * (1 - short[rows]) + _STEADY_PULL * (angle < goal)
            pull += 2 * _WRONG_PULL * expit(-_SHARPNESS * angle)
            pulls[rows] = pull * found.roots[usable] * (1 - infidelity) / np.sin(2 * angle + 1e-9)
            states[rows] = found.states[usable]
        pulls *= _SHARPNESS / len(pulls)
        # Few samples pull hard, so a systematic resample of them carries the gradient.
        totals = np.cumsum(pulls)
        marks = (np.arange(_KEPT_STATES) + random.uniform()) * totals[-1] / _KEPT_STATES
        kept, times = np.unique(np.searchsorted(totals, marks), return_counts=True)
        slopes = -leads[kept] * (times * totals[-1] / _KEPT_STATES)[:, None]
        _, gradient = EXACT.weight_gradient(
            model, Batch(states[kept], np.ones(len(kept))), weighted_sum, slopes
        )
        return Slope(float(short.mean()), float(right.mean()), gradient, -pulls @ leads)

    return objective
