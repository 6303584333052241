"""Lipschitz bounds: quick, and loose. The certifier is for models whose data are gate parameters.

Changing a rotation's angle by Δ turns the state by at most Δ/2, and these turns add at most. How
fast each angle can change is bounded by interval arithmetic over the whole box round the row.
"""

import numpy as np

from qadv_qiskit.certificates.nearest import beyond, nearest_for
from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.circuits.gates import Opaque, Rotation, light_cone
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.intervals import Interval
from qadv_qiskit.numerics.rows import Array, chunks, dots, norms


def lipschitz_constant(model: Model) -> float | None:
    """The most that an output changes for each unit of trace distance between two input states.

    That is the spread of the eigenvalues of its observable, once pushed back through the circuit
    and its noise. None where data are gate parameters.
    """
    if not model.encoding.is_state:
        return None
    if not model.is_noisy:  # a unitary keeps the eigenvalues
        return max(float(np.ptp(model.readout.span(row))) for row in np.eye(len(model.readout)))
    forms = simulator_for(model).forms(1 << model.num_qubits, complex)
    return float(np.ptp(np.linalg.eigvalsh(forms), axis=1).max())


def _spread(gate: Opaque) -> float:
    """The range of the eigenvalues of the gate's generator, where that is known."""
    if gate.operation.name == "hamiltonian":
        return float(np.ptp(np.linalg.eigvalsh(gate.operation.params[0])))
    if gate.operation.name == "PauliEvolution" and hasattr(gate.operation.operator, "coeffs"):
        return 2 * float(np.abs(gate.operation.operator.coeffs).sum())
    return np.inf


def _turn_rates(model: Model) -> Array:
    """For each varying angle, twice the most that the state turns when it changes by one."""
    rates = np.zeros(model.gates.varying.count)
    for gate in light_cone(model.gates.gates, model.readout.basis):
        if isinstance(gate, Rotation) and gate.angle.varying:
            rates[gate.angle.position] += 1
        elif isinstance(gate, Opaque):
            for angle in gate.angles.values():
                if angle.varying:
                    rates[angle.position] += _spread(gate)
    return rates


def _largest_turn(problem: Problem, rates: Array) -> Array:
    """For each row, the largest angle by which the threat can turn the final state."""
    model, space = problem.model, problem.model.preprocessing
    low, high = problem.threat.box(problem.rows)
    values, half_widths = (
        space.apply(problem.rows),
        np.maximum(high - problem.rows, problem.rows - low),
    )
    if space.matrix is not None:
        half_widths = half_widths @ np.abs(space.matrix.T)
    box = Interval(model.variables(values - half_widths), model.variables(values + half_widths))
    steepness = model.gates.varying.steepest(box, rates)[: values.shape[1]].T
    total = dots(np.where(half_widths > 0, steepness, 0), half_widths)
    if (axes := problem.threat.ball(problem.rows)) is not None:
        total = np.fmin(total, norms(steepness) * space.norm * axes.max(axis=1))
    return np.nan_to_num(total / 2, nan=np.inf)


class LipschitzBound:
    """Proves the rows whose final state cannot turn far enough for a rival to win."""

    def applies(self, problem: Problem) -> bool:
        if problem.model.encoding.is_state:
            return False
        first = problem[:1]
        return bool(np.isfinite(first.threat.box(first.rows)).all())

    def decide(self, problem: Problem) -> Findings:
        rates, entries = _turn_rates(problem.model), len(problem.model.gates.varying.rows)
        parts = chunks(len(problem), (1 << 17) // max(entries, problem.rows.shape[1]))
        with np.errstate(all="ignore"):
            turns = np.concatenate([_largest_turn(problem[part], rates) for part in parts])
        reach = np.sin(np.minimum(turns, np.pi / 2)) ** 2
        proved = beyond(nearest_for(problem).infidelity, reach)
        return Findings(proved, np.zeros(len(problem), bool), problem.rows)
