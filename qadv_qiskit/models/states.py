"""Quantum states as data: complex rows, density matrices, Qiskit's state objects and circuits."""

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Statevector

from qadv_qiskit.circuits.gates import unitary_part
from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.encodings import check_qubits
from qadv_qiskit.numerics.rows import Array, detached, refuse_rows

MAX_MIXED_QUBITS = 10
_TOLERANCE = 1e-6  # loose enough for matrices that were stored in single precision
_OBJECTS = (Statevector, DensityMatrix, QuantumCircuit)


def state_objects(X: Any) -> list[Any] | None:
    """The items of `X`, if it is one of Qiskit's states or circuits, or a list of them."""
    if isinstance(X, _OBJECTS):
        return [X]
    listed = isinstance(X, list | tuple) or (getattr(X, "dtype", None) == np.dtype(object))
    if not listed or not any(isinstance(item, _OBJECTS) for item in X):
        return None
    items = list(X)
    for row, item in enumerate(items):
        if not isinstance(item, _OBJECTS):
            raise InputError(f"X row {row} is not a Statevector, a DensityMatrix or a circuit.")
        if item.num_qubits != items[0].num_qubits:
            raise InputError(
                f"X row {row} has {item.num_qubits} qubits, but row 0 has {items[0].num_qubits}."
            )
        if getattr(item, "num_parameters", 0):
            raise InputError(f"X row {row} is a circuit with unbound Parameters.")
    return items


def _data(item: Any) -> Array:
    if not isinstance(item, QuantumCircuit):
        return item.data
    check_qubits(item.num_qubits)
    return Statevector(unitary_part(item)).data


def as_array(items: list[Any]) -> Array:
    """States as rows of amplitudes or, if any is mixed, as density matrices."""
    arrays = [_data(item) for item in items]
    if any(array.ndim == 2 for array in arrays):
        arrays = [np.outer(a, a.conj()) if a.ndim == 1 else a for a in arrays]
    return np.array(arrays, complex)


def is_complex(X: Any) -> bool:
    """Whether `X` holds complex numbers, even if they have no imaginary part."""
    try:
        return np.asarray(detached(X)).dtype.kind == "c"
    except ValueError:  # rows of unequal length, which the check of the rows reports
        return False


def given_states(X: Any) -> Array | None:
    """`X` as rows of amplitudes or as density matrices, if it holds states and not features."""
    if (objects := state_objects(X)) is not None:
        return as_array(objects)
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) == 2:
        X = np.asarray(X)
    shape: Any = getattr(X, "shape", ())
    are_matrices = len(shape) == 3 and shape[1] == shape[2]
    return np.asarray(detached(X)) if are_matrices or is_complex(X) else None


def purify(matrices: Array) -> Array:
    """Each density matrix σ as a row of vectors v, end to end, with Σ |v⟩⟨v| = σ."""
    if (size := matrices.shape[1]) > 1 << MAX_MIXED_QUBITS:
        raise SizeError(
            f"Density matrices may have {MAX_MIXED_QUBITS} qubits, but these are {size} wide."
        )
    if not len(matrices):
        raise InputError("X has 0 sample(s); it is empty.")
    matrices = np.asarray(matrices, complex)
    refuse_rows(~np.isfinite(matrices).all(axis=(1, 2)), "contains NaN or infinity")
    asymmetry = np.abs(matrices - matrices.conj().mT).max(axis=(1, 2))
    refuse_rows(asymmetry > _TOLERANCE, "is not Hermitian, so it is no density matrix")
    chances, vectors = np.linalg.eigh(matrices)
    refuse_rows(chances[:, 0] < -_TOLERANCE, "has a negative eigenvalue, so it is no state")
    refuse_rows(np.abs(chances.sum(axis=1) - 1) > 100 * _TOLERANCE, "does not have trace 1")
    chances = np.where(chances > 1e-15, chances, 0)
    rank = int(np.count_nonzero(chances, axis=1).max())
    weighted = vectors[..., -rank:] * np.sqrt(chances[:, None, -rank:])
    return weighted.mT.reshape(len(matrices), -1)


def density_matrices(rows: Array, size: int) -> Array:
    """The normalised states of which `rows` are purifications."""
    vectors = rows.reshape(len(rows), -1, size)
    matrices = vectors.mT @ vectors.conj()
    return matrices / np.trace(matrices, axis1=1, axis2=2).real[:, None, None]
