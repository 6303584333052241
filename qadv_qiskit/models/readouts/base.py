"""What the simulator and the certificates need of a model's observables."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array, ReadOnlyArrays, read_only

if TYPE_CHECKING:
    from qadv_qiskit.models.readouts.paulis import PauliSums


def qubits_for(size: int, subject: str) -> int:
    """The number of qubits that have `size` amplitudes."""
    if size < 2 or size & (size - 1):
        raise InputError(f"{subject} must have a power of two of entries, got {size}.")
    return size.bit_length() - 1


def eigenvalue_range(matrix: Array) -> tuple[float, float]:
    """Bounds on the eigenvalues of a Hermitian matrix, widened for rounding."""
    values = np.linalg.eigvalsh(matrix)
    slack = 1e-14 * len(values) * float(np.abs(values).max())
    return float(values[0]) - slack, float(values[-1]) + slack


class Readout(ReadOnlyArrays, ABC):
    """Output k is ⟨ψ|Mₖ|ψ⟩ + bias[k]. States are columns, (amplitudes, batch)."""

    num_qubits: int
    bias: Array

    def __len__(self) -> int:
        return len(self.bias)

    def _set_bias(self, bias: Any, count: int) -> None:
        self.bias = read_only(np.zeros(count) if bias is None else bias, float)
        if self.bias.shape != (count,) or not np.isfinite(self.bias).all():
            raise InputError(f"The bias must be {count} finite number(s), one an output.")

    def with_bias(self, bias: Any) -> Self:
        """The same observables with other multiples of the identity."""
        result = copy.copy(self)
        result._set_bias(bias, len(self))
        for name in ("scale", "paulis"):
            vars(result).pop(name, None)
        return result

    @abstractmethod
    def expectations(self, states: Array) -> Array:
        """The outputs, with the bias: (batch, outputs)."""

    @abstractmethod
    def apply(self, states: Array, weights: Array) -> Array:
        """Σₖ weightₖ·Mₖ·ψ, without the bias. `weights` has a row for each state, or one for all."""

    @abstractmethod
    def _range(self, weights: Array) -> tuple[float, float]:
        """Bounds on the eigenvalues of Σₖ weightₖ·Mₖ."""

    @abstractmethod
    def _sizes(self) -> Array:
        """A bound on the norm of each Mₖ."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """The keyword arguments that make this readout again."""

    @abstractmethod
    def _as_paulis(self) -> PauliSums: ...

    @cached_property
    def paulis(self) -> PauliSums:
        """The same observables as sums of Pauli terms, which is what circuits measure."""
        return self._as_paulis()

    def span(self, weights: Array) -> tuple[float, float]:
        """Bounds on Σₖ weightₖ·outputₖ over all states."""
        low, high = self._range(weights)
        centre = float(weights @ self.bias)
        return centre + low, centre + high

    @cached_property
    def scale(self) -> float:
        """A bound on the size of any output."""
        return float((self._sizes() + np.abs(self.bias)).max())

    @property
    def basis(self) -> str:
        """A Pauli label: I on qubits that are not read, Z on those read only in Z, else X."""
        return "X" * self.num_qubits

    @property
    def diagonals(self) -> Array | None:
        """The diagonal of each Mₖ, (outputs, amplitudes), if they are all diagonal."""
        return None
