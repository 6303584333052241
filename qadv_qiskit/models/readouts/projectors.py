"""Weighted sums of projectors: the decision functions of a fidelity kernel machine."""

from typing import Any

import numpy as np

from qadv_qiskit.models.readouts.base import Readout, eigenvalue_range, qubits_for
from qadv_qiskit.models.readouts.matrices import decompose
from qadv_qiskit.models.readouts.paulis import PauliSums
from qadv_qiskit.numerics.rows import Array, read_only


class Projectors(Readout):
    """Mₖ = Σⱼ coefficients[k, j] · |vⱼ⟩⟨vⱼ|, where vⱼ = vectors[j] is a support vector's state."""

    def __init__(self, vectors: Any, coefficients: Any, bias: Any = None) -> None:
        self.vectors = read_only(vectors, complex)
        self.coefficients = read_only(coefficients, float)
        self.num_qubits = qubits_for(self.vectors.shape[1], "A state")
        self._set_bias(bias, len(self.coefficients))
        # With vectorsᵀ = Q·R, each Mₖ has the eigenvalues of R·diag(coefficients)·R†, and zeros.
        self._compressed = np.asarray(np.linalg.qr(self.vectors.T, mode="r"))

    def arrays(self) -> dict[str, Array]:
        return {"vectors": self.vectors, "coefficients": self.coefficients, "bias": self.bias}

    def expectations(self, states: Array) -> Array:
        overlaps = self.vectors.conj() @ states
        return (self.coefficients @ (overlaps.real**2 + overlaps.imag**2)).T + self.bias

    def apply(self, states: Array, weights: Array) -> Array:
        mixed = weights @ self.coefficients
        count, size = self.vectors.shape
        if len(weights) == 1 and size < min(count, states.shape[1]):  # the cheaper order
            return ((self.vectors.T * mixed) @ self.vectors.conj()) @ states
        return self.vectors.T @ (mixed.T * (self.vectors.conj() @ states))

    def _range(self, weights: Array) -> tuple[float, float]:
        weighted = self._compressed * (weights @ self.coefficients)
        low, high = eigenvalue_range(weighted @ self._compressed.conj().T)
        if len(self._compressed) < self.vectors.shape[1]:
            return min(low, 0.0), max(high, 0.0)
        return low, high

    def _sizes(self) -> Array:
        return np.array([np.abs(self._range(weights)).max() for weights in np.eye(len(self))])

    def _as_paulis(self) -> PauliSums:
        return decompose(self)
