"""Measuring a model's outputs, with the covariance between terms that share shots."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.measured.plans.plan import Plan, Request
from qadv_qiskit.numerics.rows import Array, chunks


def _merged(basis: str, term: str) -> str | None:
    """The basis that measures both, if they commute qubit by qubit."""
    if any(a != b and "I" not in (a, b) for a, b in zip(basis, term, strict=True)):
        return None
    return "".join(b if a == "I" else a for a, b in zip(basis, term, strict=True))


class Setting:
    """Pauli terms that one circuit measures together.

    With shots, the products of pairs of terms are read too. They cost no shots, and give the
    covariance: cov(P, Q) = (⟨PQ⟩ − ⟨P⟩⟨Q⟩) / shots.
    """

    def __init__(self, request: Request, basis: str, columns: list[int]) -> None:
        self._request, readout = request, request.model.readout.paulis
        self.template = request.template("outputs", basis)
        self._coefficients = readout.coefficients[:, columns]
        masks = [
            sum(1 << i for i, letter in enumerate(readout.terms[column]) if letter != "I")
            for column in columns
        ]
        places = {mask: place for place, mask in enumerate(masks)}
        if request.shots is not None:
            self._products = np.array([
                [places.setdefault(a ^ b, len(places)) if a != b else 0 for b in masks]
                for a in masks
            ])  # fmt: skip
        self._labels = tuple(
            "".join(letter if mask >> i & 1 else "I" for i, letter in enumerate(basis))
            for mask in places
        )

    def pub(self, count: int, rows: Callable[[Array], tuple[Array, Array | float]]) -> Pub:
        """`count` circuits. `rows` gives their batch values, and shifts for their rotations."""

        def values(numbers: Array) -> Array:
            data, shifts = rows(numbers)
            branches = self._request.encoding.pad(data)[:, None] if self.template.loader else None
            return self.template.values(branches, self._request.turns(self.template, data) + shifts)

        return Pub(self.template, self._labels, count, values)

    def read(self, measured: Measured) -> tuple[Array, Array]:
        """These terms' part of each output, (rows, observables), and its covariance."""
        observables, count = self._coefficients.shape
        means = measured.values[:, :count]
        covariance = np.zeros((len(means), observables, observables))
        if (shots := self._request.shots) is not None:
            for rows in chunks(len(means), (1 << 22) // count**2):
                terms = measured.values[rows][:, self._products]
                terms = (terms - means[rows, :, None] * means[rows, None, :]) / shots
                terms[:, range(count), range(count)] = measured.variances[rows, :count]
                covariance[rows] = self._coefficients @ terms @ self._coefficients.T
        return means @ self._coefficients.T, covariance

    def read_sums(self, measured: Measured, mix: Array) -> tuple[Array, Array]:
        """These terms' part of each weighted sum, (rows, sums), and its variance."""
        means, covariance = self.read(measured)
        return np.vecdot(mix, means[:, None]), np.maximum(np.vecdot(mix @ covariance, mix), 0)


def settings(request: Request) -> list[Setting]:
    """Few bases that between them measure every term that the request needs."""
    groups: list[tuple[str, list[int]]] = []
    for column in np.flatnonzero(request.term_weights.any(axis=(0, 1))).tolist():
        term = request.model.readout.paulis.terms[column]
        for index, (basis, columns) in enumerate(groups):
            if (merged := _merged(basis, term)) is not None:
                groups[index] = merged, [*columns, column]
                break
        else:
            groups.append((term, [column]))
    return [Setting(request, basis, columns) for basis, columns in groups]


def plan_outputs(request: Request) -> Plan[tuple[Array, Array]]:
    """The outputs and their covariance: one circuit for each row and basis."""
    parts, bias = settings(request), request.model.readout.paulis.bias
    count = len(request.values)

    def finish(results: list[Measured]) -> tuple[Array, Array]:
        means, covariance = np.tile(bias, (count, 1)), np.zeros((count, len(bias), len(bias)))
        for setting, measured in zip(parts, results, strict=True):
            more, spread = setting.read(measured)
            means += more
            covariance += spread
        return means, covariance

    return Plan(
        [part.pub(count, lambda rows: (request.values[rows], 0.0)) for part in parts], finish
    )
