"""The optimal attack: the certificate's own example."""

import numpy as np

from qadv_qiskit.certificates.certify import nearest_states
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.engine import ExactEngine
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.threats import L2, Threat


def obstacle(model: Model, engine: Engine, threat: Threat, targeted: bool) -> str | None:
    """Why the attack does not apply, if it does not."""
    if model.inputs is not None:
        return "it needs an amplitude-encoded model"
    if not isinstance(engine, ExactEngine):
        return "it runs on the exact engine (to judge it on another, pass judge_engine=)"
    if not threat.isotropic or threat.bounds is not None:
        return "it needs Fidelity or L2 with no bounds"
    if targeted and len(model.classes) > 2:
        return "it cannot aim at one of several rivals"
    return None


def optimal_examples(
    model: Model, engine: Engine, threat: Threat, rows: Array, goal: Goal
) -> Array:
    """The nearest wrong example for each row or, past the budget, the way towards it."""
    batch = model.encoding.encode(rows)
    outputs = engine.outputs(model, batch)
    leave = np.where(goal.met(model, outputs), -1, model.winners(outputs.values))
    infidelity, states = nearest_states(model, batch.values, leave)
    if isinstance(threat, L2):  # the nearest point on that state's ray
        moved = np.isfinite(infidelity)
        states[moved] *= np.sqrt(np.maximum(1 - infidelity[moved], 1e-18))[:, None]
    return rows + model.encoding.lift((states - batch.values) * batch.norms[:, None])
