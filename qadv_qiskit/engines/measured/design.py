"""Which circuits measure a model, and how many shots match a circuit for each row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qadv_qiskit.engines.measured.observables import term_count
from qadv_qiskit.engines.measured.plans.columns import (
    TermMatrices,
    column_weights,
    plan_columns,
    share_circuits,
)
from qadv_qiskit.engines.measured.plans.plan import Plan, Request
from qadv_qiskit.errors import InputError, QadvError, SizeError
from qadv_qiskit.models.model import Model

MAX_MEASURED_QUBITS = 10
MAX_MEASURED_TERMS = 1024
MAX_MEASURED_ENTRIES = 1 << 25  # over all terms: 256 MB, and as much for their variances
_CIRCUITS_A_COLUMN = 2  # on average, so that shots can be shared finely enough
_LEAST_CIRCUITS, _MOST_CIRCUITS = 32, 4096
_SHOT_STEP = 64  # twirling rounds a circuit's shots up to a multiple of this


def obstacle(model: Model) -> QadvError | None:
    """Why the model cannot be measured once, if it cannot."""
    if not model.encoding.is_state:
        return InputError(
            "Only an amplitude-encoded model can be measured once: its outputs are quadratic in "
            "the input. This model's data are gate parameters."
        )
    if model.num_qubits > MAX_MEASURED_QUBITS:
        return SizeError(
            f"Measuring a model of {model.num_qubits} qubits means estimating "
            f"{4**model.num_qubits:,} entries. The limit is {MAX_MEASURED_QUBITS} qubits."
        )
    most = min(MAX_MEASURED_TERMS, MAX_MEASURED_ENTRIES >> 2 * model.num_qubits)
    if (terms := term_count(model.readout)) > most:
        return SizeError(
            f"The observables have {terms:,} Pauli terms, and each is measured by itself. "
            f"On {model.num_qubits} qubits the limit is {most:,}."
        )
    return None


def matching_shots(request: Request, shots: int, worst: bool = False) -> int:
    """The total that gives gradients as good as `shots` for each row and term would.

    With column weights w, the error from T shots is N·(Σ√w)²/T, against N·Σw/S for the echo test.
    That leaves out the gains from shallower circuits, pooling and shrinkage.

    Args:
        worst: For any rows of this shape.
    """
    if worst:
        request = replace(request, values=np.ones((1, request.values.shape[1])))
    weights = column_weights(request)
    ratio = np.sqrt(weights).sum() ** 2 / weights.sum() if weights.size else 0.0
    return max(round(shots * ratio), _LEAST_CIRCUITS * _SHOT_STEP)


def plan_measurement(request: Request, total: int | None) -> tuple[Plan[TermMatrices], int | None]:
    """The plan for at most `total` shots, and its shots a circuit. None gives exact values."""
    weights = column_weights(request)
    if total is None:
        return plan_columns(replace(request, shots=None), np.ones(weights.shape, int)), None
    circuits = np.clip(_CIRCUITS_A_COLUMN * weights.size, _LEAST_CIRCUITS, _MOST_CIRCUITS)
    steps = max(total // int(circuits) // _SHOT_STEP, 1)
    shots = min(steps * _SHOT_STEP, total)
    repeats = share_circuits(weights, total // shots, shots, request.encoding.size)
    return plan_columns(replace(request, shots=shots), repeats), shots
