"""Density matrices and observables as real vectors, and channels as real matrices on them.

The basis is the Pauli strings, scaled to be orthonormal. So tr(O·ρ) is a dot product, and the
transpose of a channel's *transfer matrix* takes an observable backwards through it. Qubit q is
bits 2q and 2q + 1 of an index, and vectors are columns, as in the state-vector simulator.
"""

from collections.abc import Sequence

import numpy as np

from qadv_qiskit.engines.exact.blocks import apply_matrices
from qadv_qiskit.numerics.rows import Array, chunks

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
# From the four entries of a one-qubit matrix to its coefficients of I, X, Y and Z. It is unitary.
_TO_PAULIS = PAULIS.reshape(4, 4).conj() / np.sqrt(2)


def bits(qubits: Sequence[int]) -> list[int]:
    """The bits of an index that belong to these qubits."""
    return [2 * qubit + bit for qubit in qubits for bit in (0, 1)]


def _on_each_qubit(matrix: Array, columns: Array, num_qubits: int) -> Array:
    for group in chunks(num_qubits, 2):
        qubits = range(group.start, group.stop)
        factor = matrix if len(qubits) == 1 else np.kron(matrix, matrix)
        columns = apply_matrices(factor[None], bits(qubits), columns)
    return columns


def _interleaving(num_qubits: int) -> list[int]:
    """The axes of a stack of matrices, with each qubit's row and column bits side by side."""
    pairs = [(1 + qubit, 1 + num_qubits + qubit) for qubit in range(num_qubits)]
    return [axis for pair in pairs for axis in pair] + [0]


def from_matrices(matrices: Array) -> Array:
    """The Hermitian part of each of (count, N, N) matrices, as columns: (N², count)."""
    num_qubits = matrices.shape[1].bit_length() - 1
    grid = matrices.reshape(len(matrices), *(2,) * (2 * num_qubits))
    entries = grid.transpose(_interleaving(num_qubits)).reshape(-1, len(matrices))
    return _on_each_qubit(_TO_PAULIS, entries, num_qubits).real.copy()


def to_matrices(columns: Array) -> Array:
    """The inverse of `from_matrices`."""
    num_qubits = len(columns).bit_length() // 2
    entries = _on_each_qubit(_TO_PAULIS.conj().T, columns, num_qubits)
    grid = entries.reshape(*(2,) * (2 * num_qubits), -1)
    size = 1 << num_qubits
    return grid.transpose(np.argsort(_interleaving(num_qubits))).reshape(-1, size, size)


def ground_state(num_qubits: int) -> Array:
    """|0…0⟩⟨0…0|, as one column."""
    state = np.ones(1)
    for _ in range(num_qubits):
        state = np.kron(state, _TO_PAULIS[:, 0].real)
    return state[:, None]


def transfer_matrix(kraus: Array) -> Array:
    """The real matrix of ρ → Σ K·ρ·K†."""
    basis = to_matrices(np.eye(kraus.shape[1] ** 2))
    return from_matrices((kraus[:, None] @ basis @ kraus[:, None].conj().mT).sum(axis=0))
