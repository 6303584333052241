"""Sound radii for models whose data are gate parameters.

Changing a rotation's angle by Δ turns the state by at most Δ/2, and these turns add at most. How
fast each angle can change is bounded by interval arithmetic over the whole box round the row.
"""

import numpy as np

from qadv_qiskit.certificates.dense import Duel
from qadv_qiskit.certificates.secular import spectral_bound
from qadv_qiskit.circuits.gates import Opaque, Rotation, light_cone
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.intervals import Interval
from qadv_qiskit.numerics.rows import Array, chunks

_FARTHEST = 1e9


def least_infidelity(model: Model, outputs: Array, targets: Array) -> Array:
    """A lower bound on how far the final state must move for a rival to win; target −1 gives 0."""
    result = np.where(targets < 0, 0.0, np.inf)
    for own in np.unique(targets[targets >= 0]).tolist():
        rows = targets == own
        for rival in set(range(len(model.classes))) - {own}:
            _, _, weights, loses_ties = Duel.of(model, own, rival)
            bound = spectral_bound(outputs[rows] @ weights, model.readout.span(weights), loses_ties)
            result[rows] = np.minimum(result[rows], bound)
    return result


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


def lipschitz_radius(model: Model, rows: Array, infidelity: Array, order: float) -> Array:
    """A radius in the norm of this order, 2 or infinity, within which no row can be made wrong."""
    rates, width = _turn_rates(model), rows.shape[1]
    allowed = 2 * np.arcsin(np.sqrt(np.minimum(infidelity, 1)))

    def safe(part: slice, radius: Array) -> Array:
        """The radius that the slopes over a box of this size allow."""
        low, high = (model.variables(rows[part] + sign * radius[:, None]) for sign in (-1, 1))
        with np.errstate(all="ignore"):
            slopes = model.gates.varying.steepest(Interval(low, high), rates)[:width]
            slope = np.linalg.norm(slopes, 1 if order == np.inf else 2, axis=0)
            return np.nan_to_num(allowed[part] / slope, nan=0.0, posinf=_FARTHEST)

    result = np.zeros(len(rows))
    for part in chunks(len(rows), (1 << 17) // max(1, len(model.gates.varying.rows))):
        # safe() falls as the box grows, so the smaller of r and safe(r) is always sound.
        best, high = result[part], np.minimum(safe(part, result[part]), _FARTHEST)
        trial = high
        for _ in range(24):
            found = safe(part, trial)
            best[:] = np.maximum(best, np.minimum(trial, found))
            high = np.minimum(high, np.maximum(trial, found))
            if (high <= 1.001 * best).all():
                break
            trial = np.sqrt(np.maximum(best, 1e-4 * high) * high)
    return np.where(np.isinf(infidelity), np.inf, result)
