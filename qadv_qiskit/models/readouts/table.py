"""A table of scores for each outcome of measuring every qubit. On a device it is one circuit."""

from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.models.readouts.base import Readout, qubits_for
from qadv_qiskit.models.readouts.paulis import PauliSums, diagonal_observable
from qadv_qiskit.numerics.rows import Array, read_only


class Table(Readout):
    """Output k is Σⱼ scores[k, j] · pⱼ, where pⱼ is the chance of outcome j."""

    def __init__(self, scores: Any, bias: Any = None) -> None:
        self.scores = read_only(scores, float)
        if self.scores.ndim != 2 or not np.isfinite(self.scores).all():
            raise InputError("A table must hold finite scores, shaped (outputs, outcomes).")
        self.num_qubits = qubits_for(self.scores.shape[1], "A row of a table")
        self._set_bias(bias, len(self.scores))

    def arrays(self) -> dict[str, Array]:
        return {"scores": self.scores, "bias": self.bias}

    @property
    def basis(self) -> str:
        return "Z" * self.num_qubits

    @property
    def diagonals(self) -> Array:
        return self.scores

    def expectations(self, states: Array) -> Array:
        return (self.scores @ (states.real**2 + states.imag**2)).T + self.bias

    def apply(self, states: Array, weights: Array) -> Array:
        return np.ascontiguousarray((self.scores.T @ weights.T) * states)

    def _range(self, weights: Array) -> tuple[float, float]:
        diagonal = weights @ self.scores
        return float(diagonal.min()), float(diagonal.max())

    def _sizes(self) -> Array:
        return np.abs(self.scores).max(axis=1)

    def _as_paulis(self) -> PauliSums:
        diagonals = self.scores + self.bias[:, None]
        return PauliSums.of([diagonal_observable(row) for row in diagonals], self.num_qubits)
