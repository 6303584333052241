"""Observables as dense Hermitian matrices."""

from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.readouts.base import Readout, eigenvalue_range, qubits_for
from qadv_qiskit.models.readouts.paulis import PauliSums
from qadv_qiskit.numerics.rows import Array, read_only

MAX_DECOMPOSED_QUBITS = 8


def decompose(readout: Readout) -> PauliSums:
    """Any readout as sums of up to 4ⁿ Pauli terms."""
    if (num_qubits := readout.num_qubits) > MAX_DECOMPOSED_QUBITS:
        raise SizeError(
            f"These observables on {num_qubits} qubits have up to {4**num_qubits:,} Pauli terms. "
            f"The limit for writing them so is {MAX_DECOMPOSED_QUBITS} qubits."
        )
    identity, tolerance = np.eye(1 << num_qubits), 1e-14 * readout.scale
    sums = []
    for weights, bias in zip(np.eye(len(readout)), readout.bias, strict=True):
        matrix = readout.apply(identity, weights[None]) + bias * identity
        operator = SparsePauliOp.from_operator(matrix, atol=tolerance, rtol=0)
        sums.append(SparsePauliOp(operator.paulis, operator.coeffs.real))
    return PauliSums.of(sums, num_qubits)


class Matrices(Readout):
    """Mₖ = matrices[k], in Qiskit's bit order."""

    def __init__(self, matrices: Any, bias: Any = None) -> None:
        given = np.array(matrices, ndmin=3)
        if given.ndim != 3 or given.shape[1] != given.shape[2] or not np.isfinite(given).all():
            raise InputError(f"Observables must be finite square matrices, got {given.shape}.")
        if np.abs(given - given.conj().mT).max() > 1e-9 * np.abs(given).max():
            raise InputError("Observables must be Hermitian.")
        self.num_qubits = qubits_for(given.shape[1], "A row of an observable")
        self.matrices = read_only((given + given.conj().mT) / 2)
        self._set_bias(bias, len(given))

    def arrays(self) -> dict[str, Array]:
        return {"matrices": self.matrices, "bias": self.bias}

    def expectations(self, states: Array) -> Array:
        return np.einsum("ib,kib->bk", states.conj(), self.matrices @ states).real + self.bias

    def apply(self, states: Array, weights: Array) -> Array:
        if len(weights) == 1:
            return np.tensordot(weights[0], self.matrices, 1) @ states
        return np.ascontiguousarray(((self.matrices @ states) * weights.T[:, None]).sum(axis=0))

    def _range(self, weights: Array) -> tuple[float, float]:
        return eigenvalue_range(np.tensordot(weights, self.matrices, 1))

    def _sizes(self) -> Array:
        return np.array([np.abs(eigenvalue_range(matrix)).max() for matrix in self.matrices])

    def _as_paulis(self) -> PauliSums:
        return decompose(self)
