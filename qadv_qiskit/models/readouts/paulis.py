"""Observables as one table of coefficients over shared Pauli terms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, PauliList, SparseObservable, SparsePauliOp
from qiskit.quantum_info.operators.base_operator import BaseOperator

from qadv_qiskit.errors import InputError, InputTypeError
from qadv_qiskit.models.readouts.base import Readout, eigenvalue_range
from qadv_qiskit.numerics.rows import Array, read_only
from qadv_qiskit.numerics.walsh import signs, walsh, z_label

_KEPT_BAND_BYTES = 64 << 20  # past this, each band is made when it is needed
_MAX_DIAGONALISED_QUBITS = 8
_X_BITS, _Z_BITS = str.maketrans("IXYZ", "0110"), str.maketrans("IXYZ", "0011")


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


def pauli_sums(observables: Any) -> list[SparsePauliOp]:
    """One observable or several, in any of Qiskit's forms, as a list."""
    many = isinstance(observables, list | tuple | PauliList)
    sums = [_pauli_sum(item) for item in (observables if many else [observables])]
    if not sums:
        raise InputError("A model needs at least one observable.")
    return sums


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


class PauliSums(Readout):
    """Mₖ = Σₜ coefficients[k, t] · terms[t].

    Terms that flip the same qubits x form a band: (Mₖ·ψ)[i] = Σₓ bandₓ[k, i] · ψ[i ^ x].

    Attributes:
        terms: The distinct Pauli labels other than the identity, with qubit 0 last.
    """

    def __init__(self, terms: Any, coefficients: Any, bias: Any, num_qubits: Any) -> None:
        self.terms = tuple(map(str, terms))
        self.coefficients = read_only(coefficients, float)
        self.num_qubits = int(num_qubits)
        self._set_bias(bias, len(self.coefficients))

    @classmethod
    def of(cls, observables: Any, num_qubits: int) -> PauliSums:
        """The readout for one observable or several, in any of Qiskit's forms."""
        sums = pauli_sums(observables)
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
            labels = operator.paulis.to_labels()
            places.append([columns.setdefault(label, len(columns)) for label in labels])
        table = np.zeros((len(sums), len(columns)), complex)
        for row, place, operator in zip(table, places, sums, strict=True):
            np.add.at(row, place, operator.coeffs)
        if np.abs(table.imag).max() > 1e-12 * np.abs(table).max():
            raise InputError("Observables must be Hermitian: a coefficient is not real.")
        used = 1 + np.flatnonzero(table.real[:, 1:].any(axis=0))
        terms = np.array(list(columns))[used]
        return cls(terms, table.real[:, used], table.real[:, 0], num_qubits)

    def arrays(self) -> dict[str, Array]:
        return {
            "terms": np.array(self.terms, str),
            "coefficients": self.coefficients,
            "bias": self.bias,
            "num_qubits": np.array(self.num_qubits),
        }

    def _as_paulis(self) -> PauliSums:
        return self

    def operators(self) -> tuple[SparsePauliOp, ...]:
        """The observables as Qiskit objects, with the bias as an identity term."""
        labels = ["I" * self.num_qubits, *self.terms]
        return tuple(
            SparsePauliOp.from_list(
                [(label, value) for label, value in zip(labels, row, strict=True) if value],
                num_qubits=self.num_qubits,
            )
            for row in np.column_stack([self.bias, self.coefficients])
        )

    @cached_property
    def basis(self) -> str:
        letters = [set(column) - {"I"} for column in zip(*self.terms, strict=True)]
        label = "".join("I" if not found else "Z" if found == {"Z"} else "X" for found in letters)
        return label or "I" * self.num_qubits

    @cached_property
    def _by_flips(self) -> dict[int, list[int]]:
        """The numbers of the terms, under the mask of the qubits that they flip."""
        groups: dict[int, list[int]] = {}
        for number, term in enumerate(self.terms):
            groups.setdefault(int(term.translate(_X_BITS), 2), []).append(number)
        return groups

    def _band(self, flips: int) -> Array:
        numbers = self._by_flips[flips]
        masks = np.array([int(self.terms[number].translate(_Z_BITS), 2) for number in numbers])
        phases = np.array([(-1j) ** self.terms[number].count("Y") for number in numbers])
        weights = self.coefficients[:, numbers] * (phases if phases.imag.any() else phases.real)
        if len(numbers) > 32:
            spectrum = np.zeros((len(self), 1 << self.num_qubits), weights.dtype)
            spectrum[:, masks] = weights
            return walsh(spectrum)
        low = self.num_qubits // 2
        high_signs = signs(masks >> low, 1 << (self.num_qubits - low))
        return ((weights[:, None] * high_signs.T) @ signs(masks, 1 << low)).reshape(len(self), -1)

    @cached_property
    def _kept_bands(self) -> list[tuple[int, Array]] | None:
        size = (16 * len(self)) << self.num_qubits
        if len(self._by_flips) > 1 and size * len(self._by_flips) > _KEPT_BAND_BYTES:
            return None
        return [(flips, self._band(flips)) for flips in self._by_flips]

    def _bands(self) -> Iterable[tuple[int, Array]]:
        if self._kept_bands is not None:
            return self._kept_bands
        return ((flips, self._band(flips)) for flips in self._by_flips)

    @property
    def diagonals(self) -> Array | None:
        return dict(self._bands())[0] if set(self._by_flips) == {0} else None

    @staticmethod
    def _flipped(states: Array, flips: int) -> Array:
        return states.take(np.arange(len(states)) ^ flips, axis=0) if flips else states

    def expectations(self, states: Array) -> Array:
        conjugate = states.conj()
        outputs = np.zeros((states.shape[1], len(self)))
        for flips, band in self._bands():
            products = conjugate * self._flipped(states, flips)
            if band.dtype.kind != "c":
                products = products.real.copy()
            outputs += (band @ products).real.T
        return outputs + self.bias

    def apply(self, states: Array, weights: Array) -> Array:
        total = None
        for flips, band in self._bands():
            part = (band.T @ weights.T) * self._flipped(states, flips)
            total = part if total is None else total + part
        return np.ascontiguousarray(0 * states if total is None else total)

    def _sizes(self) -> Array:
        return np.abs(self.coefficients).sum(axis=1)

    def _range(self, weights: Array) -> tuple[float, float]:
        if self.num_qubits <= 20 and (diagonals := self.diagonals) is not None:
            diagonal = weights @ diagonals
            return float(diagonal.min()), float(diagonal.max())
        mixed = weights @ self.coefficients
        reach = float(np.abs(mixed).sum())
        if np.count_nonzero(mixed) <= 1 or self.num_qubits > _MAX_DIAGONALISED_QUBITS:
            return -reach, reach
        low, high = eigenvalue_range(self.apply(np.eye(1 << self.num_qubits), weights[None]))
        return max(low, -reach), min(high, reach)
