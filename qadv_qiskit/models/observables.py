"""A model's observables, as one table of coefficients over shared Pauli terms."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp
from qiskit.quantum_info.operators.base_operator import BaseOperator

from qadv_qiskit.errors import InputError, InputTypeError
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.numerics.walsh import walsh, z_label


def _pauli_sum(observable: Any) -> SparsePauliOp:
    try:
        if isinstance(observable, str | Pauli | SparsePauliOp):
            return SparsePauliOp(observable)
        if isinstance(observable, dict):
            return SparsePauliOp.from_list(list(observable.items()))
        if isinstance(observable, SparseObservable):
            return SparsePauliOp.from_sparse_observable(observable)
        if isinstance(observable, BaseOperator):
            return SparsePauliOp.from_operator(observable, atol=0, rtol=0)
    except QiskitError as error:
        raise InputError(f"Cannot read the observable {observable!r}: {error.message}") from None
    raise InputTypeError(
        f"An observable must be a Pauli label or a SparsePauliOp, got {type(observable).__name__}."
    )


def diagonal_observable(values: Array) -> SparsePauliOp:
    """The sum of Z strings that has `values` on its diagonal."""
    coefficients = walsh(np.asarray(values, float)) / len(values)
    masks = np.union1d(np.flatnonzero(np.abs(coefficients) > 1e-15), [0])
    labels = [z_label(mask, len(values).bit_length() - 1) for mask in masks]
    return SparsePauliOp(labels, coefficients[masks])


def outcome_projectors(qubits: Sequence[int], num_qubits: int) -> list[SparsePauliOp]:
    """For each outcome of measuring `qubits`, the observable whose value is its chance."""
    tables = np.eye(1 << len(qubits))
    return [diagonal_observable(row).apply_layout(list(qubits), num_qubits) for row in tables]


class Observables:
    """Observable k is bias[k] + Σ coefficients[k, t] · terms[t].

    Attributes:
        terms: The distinct Pauli labels other than the identity, with qubit 0 last.
    """

    def __init__(self, observables: Any, num_qubits: int) -> None:
        many = isinstance(observables, list | tuple) or type(observables).__name__ == "PauliList"
        sums = [_pauli_sum(item) for item in (observables if many else [observables])]
        if not sums:
            raise InputError("A model needs at least one observable.")
        self.num_qubits = num_qubits
        columns = {"I" * num_qubits: 0}
        places = []
        for index, operator in enumerate(sums):
            if operator.num_qubits != num_qubits:
                raise InputError(
                    f"Observable {index} acts on {operator.num_qubits} qubit(s), "
                    f"but the circuit has {num_qubits}."
                )
            if operator.coeffs.dtype == object or not np.isfinite(operator.coeffs).all():
                raise InputError(
                    f"Observable {index} has coefficients that are not finite numbers."
                )
            places.append(
                [columns.setdefault(t, len(columns)) for t in operator.paulis.to_labels()]
            )
        table = np.zeros((len(sums), len(columns)), complex)
        for row, place, operator in zip(table, places, sums, strict=True):
            np.add.at(row, place, operator.coeffs)
        if np.abs(table.imag).max() > 1e-12 * np.abs(table).max():
            raise InputError("Observables must be Hermitian: a coefficient is not real.")
        used = np.flatnonzero(table.real[:, 1:].any(axis=0))
        labels = list(columns)[1:]
        self.terms = tuple(labels[column] for column in used)
        self.coefficients: Array = table.real[:, 1:][:, used]
        self.bias: Array = table.real[:, 0].copy()

    def __len__(self) -> int:
        return len(self.bias)

    def with_bias(self, bias: Array) -> Observables:
        """The same Pauli terms with other multiples of the identity."""
        result = copy.copy(self)
        result.bias = np.array(bias, float)
        vars(result).pop("scale", None)
        return result

    def operators(self) -> tuple[SparsePauliOp, ...]:
        """The observables as Qiskit objects."""
        labels = ["I" * self.num_qubits, *self.terms]
        return tuple(
            SparsePauliOp.from_list(
                [(label, value) for label, value in zip(labels, row, strict=True) if value],
                num_qubits=self.num_qubits,
            )
            for row in np.column_stack([self.bias, self.coefficients])
        )

    @property
    def basis(self) -> str:
        """For each qubit, I if no term reads it, Z if all that do read Z, and otherwise X."""
        letters = [set(column) - {"I"} for column in zip(*self.terms, strict=True)]
        return "".join("I" if not found else "Z" if found == {"Z"} else "X" for found in letters)

    @cached_property
    def scale(self) -> float:
        """A bound on the size of any output."""
        return float((np.abs(self.coefficients).sum(axis=1) + np.abs(self.bias)).max())

    @cached_property
    def bands(self) -> dict[int, Array]:
        """Without the bias, (M_k·ψ)[i] is the sum over x of bands[x][k, i] · ψ[i ^ x]."""
        spectra: dict[int, Array] = {}
        for term, column in zip(self.terms, self.coefficients.T, strict=True):
            x = int(term.translate(str.maketrans("IXYZ", "0110")), 2)
            z = int(term.translate(str.maketrans("IXYZ", "0011")), 2)
            if x not in spectra:
                spectra[x] = np.zeros((len(self), 1 << self.num_qubits), complex)
            spectra[x][:, z] = column * (-1j) ** term.count("Y")
        return {x: walsh(s if s.imag.any() else s.real.copy()) for x, s in spectra.items()}

    def span(self, weights: Array) -> tuple[float, float]:
        """Bounds on the eigenvalues of Σ weights[k] · observable k."""
        centre = float(weights @ self.bias)
        if set(self.bands) == {0}:
            diagonal = weights @ self.bands[0]
            return centre + float(diagonal.min()), centre + float(diagonal.max())
        reach = float(np.abs(weights @ self.coefficients).sum())
        return centre - reach, centre + reach
