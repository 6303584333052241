"""Judging examples. No method judges its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.simulator import simulator_for
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.models.encodings import MAX_QUBITS
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, dots
from qadv_qiskit.search.goal import Goal

_CLOSE = 1.96  # standard errors


@dataclass(frozen=True, eq=False)
class AttackResult:
    """What `attack` found.

    Attributes:
        examples: Shaped like X, and inside the threat.
        success: Where the example is misclassified or, in a targeted attack, taken for the target.
        undecided: Where shot noise leaves that too close to call. These are not successes.
        robust: Where the example is still clearly classified right.
        predictions: The label that each example gets.
        fidelity: Between the states of each example and its row.
        usage: Of making the examples and of judging them.
        method: The one that was used.
        significant: False if some gradient could not be told from noise. A high robust accuracy
            then says little.
        perturbation: The shared move of a universal attack.
    """

    examples: Array
    success: Array
    undecided: Array
    robust: Array
    predictions: Array
    fidelity: Array
    usage: Usage
    method: str
    significant: bool = True
    perturbation: Array | None = None

    @property
    def robust_accuracy(self) -> float:
        """The share of samples that are `robust`."""
        return float(self.robust.mean())

    def __repr__(self) -> str:
        doubt = f", {self.undecided.sum()} undecided" if self.undecided.any() else ""
        noise = "" if self.significant else ", gradients lost in noise"
        return (
            f"AttackResult({self.method}, {self.success.sum()} of {len(self.success)} won{doubt}, "
            f"robust accuracy {self.robust_accuracy:.1%}{noise})"
        )


def verdict(
    model: Model, engine: Engine, rows: Array, examples: Array, goal: Goal, revert: bool
) -> tuple[dict[str, Array], Usage]:
    """The fields of an `AttackResult` that depend on the judge, from new measurements.

    Args:
        revert: Put back, in `examples`, a row that met the goal until the attack moved it.
    """
    batch, before = model.encoding.encode(examples), model.encoding.encode(rows)
    outputs = engine.outputs(model, batch)
    usage, right_before = outputs.usage, np.ones(len(rows), bool)
    if not engine.noisy:
        clean = engine.outputs(model, before)
        usage, right_before = usage + clean.usage, model.winners(clean.values) == goal.own
        spoiled = goal.met(model, clean) & ~goal.met(model, outputs) & revert
        for new, old in (
            (examples, rows),
            (outputs.values, clean.values),
            (batch.values, before.values),
        ):
            new[spoiled] = old[spoiled]
    winners = model.winners(outputs.values)
    (lead, error), (deficit, spread) = goal.progress(outputs), Goal(goal.own).progress(outputs)
    undecided = np.abs(lead) < _CLOSE * error
    if model.inputs is None:
        fidelity = np.minimum(np.abs(dots(before.values, batch.values)) ** 2, 1)
    elif model.num_qubits <= MAX_QUBITS:
        fidelity = np.minimum(simulator_for(model).overlaps(rows, examples), 1)
    else:
        fidelity = np.full(len(rows), np.nan)
    fields = {
        "success": goal.met(model, outputs) & ~undecided,
        "undecided": undecided,
        "robust": (winners == goal.own) & right_before & (np.abs(deficit) >= _CLOSE * spread),
        "predictions": model.classes[winners],
        "fidelity": fidelity,
    }
    return fields, usage
