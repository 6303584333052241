"""The fourth link of a model: the observables whose expectation values are its outputs."""

from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.models.readouts.base import Readout
from qadv_qiskit.models.readouts.matrices import Matrices
from qadv_qiskit.models.readouts.measured import MeasuredMatrices
from qadv_qiskit.models.readouts.paulis import PauliSums
from qadv_qiskit.models.readouts.projectors import Projectors
from qadv_qiskit.models.readouts.table import Table

READOUTS: tuple[type[Readout], ...] = (PauliSums, Matrices, Projectors, Table, MeasuredMatrices)

__all__ = ["READOUTS", "Matrices", "PauliSums", "Projectors", "Readout", "Table", "as_readout"]


def as_readout(observables: Any, num_qubits: int) -> Readout:
    """The readout for a `Readout`, Hermitian matrices, or one or several Pauli sums."""
    first = observables[0] if isinstance(observables, list | tuple) and observables else observables
    if isinstance(observables, Readout):
        readout = observables
    elif isinstance(first, np.ndarray) and first.dtype.kind in "iufc":
        readout = Matrices(observables)
    else:
        readout = PauliSums.of(observables, num_qubits)
    if readout.num_qubits != num_qubits:
        raise InputError(
            f"The observables act on {readout.num_qubits} qubit(s), "
            f"but the circuit has {num_qubits}."
        )
    return readout
