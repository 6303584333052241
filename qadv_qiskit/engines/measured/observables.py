"""Which form of a readout circuits measure: its Pauli terms, or the eigenbasis of each output."""

from functools import lru_cache

import numpy as np

from qadv_qiskit.errors import SizeError
from qadv_qiskit.models.readouts import PauliSums, Readout
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.numerics.walsh import walsh

MAX_DENSE_QUBITS = 8
_FEW_TERMS = 15


def _is_given_as_terms(readout: Readout) -> bool:
    return isinstance(readout, PauliSums) or readout.diagonals is not None


@lru_cache(maxsize=2)
def dense_matrices(readout: Readout) -> Array:
    """Each observable without its bias, (outputs, N, N)."""
    if readout.num_qubits > MAX_DENSE_QUBITS:
        raise SizeError(
            f"Measuring matrices or a kernel on {readout.num_qubits} qubits takes about "
            f"{4**readout.num_qubits // 2:,} two-qubit gates. On circuits the limit is "
            f"{MAX_DENSE_QUBITS} qubits; use the exact engine."
        )
    identity = np.eye(1 << readout.num_qubits)
    return np.array([readout.apply(identity, weights[None]) for weights in np.eye(len(readout))])


@lru_cache(maxsize=2)
def term_count(readout: Readout) -> int:
    """How many Pauli terms the readout has, found without writing them down."""
    if _is_given_as_terms(readout):
        return len(readout.paulis.terms)
    index = np.arange(1 << readout.num_qubits)
    bands = dense_matrices(readout)[:, index, index ^ index[:, None]]
    present = np.abs(walsh(bands)).max(axis=0) > 1e-14 * len(index) * readout.scale
    return int(present.sum() - present[0, 0])


def needs_eigenbasis(readout: Readout) -> bool:
    """Whether each output's eigenvectors are to take the place of up to 3ⁿ Pauli bases."""
    return not _is_given_as_terms(readout) and term_count(readout) > _FEW_TERMS


def identity_terms(readout: Readout) -> Array:
    """The part of each output that no circuit need measure: the bias, and the mean eigenvalue."""
    if not needs_eigenbasis(readout):
        return readout.paulis.bias
    return readout.bias + dense_matrices(readout).diagonal(axis1=1, axis2=2).real.mean(axis=1)


@lru_cache(maxsize=2)
def eigenbases(readout: Readout) -> tuple[Array, Array]:
    """For each output, its eigenvalues and its eigenvectors, one a row."""
    values, vectors = np.linalg.eigh(dense_matrices(readout))
    return values, vectors.mT
