"""Measuring a model's outputs, with the covariance between those that share shots."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.circuits.templates import Template
from qadv_qiskit.engines.measured.observables import eigenbases, identity_terms, needs_eigenbasis
from qadv_qiskit.engines.measured.plans.plan import Plan, Request
from qadv_qiskit.numerics.rows import Array, chunks
from qadv_qiskit.numerics.walsh import walsh

_MOST_PAIRED_TERMS = 16  # past this, a table over the outcomes is quicker, if it is no larger
_MOST_ROTATED_QUBITS = 5  # on a device. At 6, rotating to the eigenbasis takes some 2,600 gates


def _merged(basis: str, term: str) -> str | None:
    """The basis that measures both, if they commute qubit by qubit."""
    if any(a != b and "I" not in (a, b) for a, b in zip(basis, term, strict=True)):
        return None
    return "".join(b if a == "I" else a for a, b in zip(basis, term, strict=True))


def _places(label: str) -> list[int]:
    """Where a Pauli label is not the identity."""
    return [place for place, letter in enumerate(label) if letter != "I"]


def _mask(term: str, basis: str) -> int:
    """A bit for each letter of `basis` that the term has too."""
    return sum(1 << bit for bit, place in enumerate(_places(basis)) if term[place] != "I")


def _term(mask: int, basis: str) -> str:
    """The inverse of `_mask`."""
    chosen = {place for bit, place in enumerate(_places(basis)) if mask >> bit & 1}
    return "".join(letter if place in chosen else "I" for place, letter in enumerate(basis))


class Setting(ABC):
    """What one circuit measures of the outputs."""

    def __init__(self, request: Request, template: Template, labels: tuple[str, ...]) -> None:
        self._request, self.template, self._labels = request, template, labels

    def pub(self, count: int, rows: Callable[[Array], tuple[Array, Array | float]]) -> Pub:
        """`count` circuits. `rows` gives their batch values, and shifts for their rotations."""

        def values(numbers: Array) -> Array:
            data, shifts = rows(numbers)
            branches = self._request.encoding.pad(data)[:, None] if self.template.loader else None
            angles = self._request.rotation_angles(self.template, data)
            return self.template.values(branches, angles + shifts)

        return Pub(self.template, self._labels, count, values)

    @abstractmethod
    def read(self, measured: Measured) -> tuple[Array, Array]:
        """This circuit's part of each output, (rows, observables), and its covariance."""

    def read_sums(self, measured: Measured, mix: Array) -> tuple[Array, Array]:
        """This circuit's part of each weighted sum, (rows, sums), and its variance."""
        means, covariance = self.read(measured)
        return np.vecdot(mix, means[:, None]), np.maximum(np.vecdot(mix @ covariance, mix), 0)


class TermSetting(Setting):
    """A few Pauli terms that commute qubit by qubit.

    With shots, the products of pairs of terms are read too. They cost no shots, and give the
    covariance: cov(P, Q) = (⟨PQ⟩ − ⟨P⟩⟨Q⟩) / shots.
    """

    def __init__(self, request: Request, basis: str, masks: list[int], coefficients: Array) -> None:
        self._coefficients = coefficients
        places = {mask: place for place, mask in enumerate(masks)}
        if request.shots is not None:
            self._products = np.array([
                [places.setdefault(a ^ b, len(places)) if a != b else 0 for b in masks]
                for a in masks
            ])  # fmt: skip
        labels = tuple(_term(mask, basis) for mask in places)
        super().__init__(request, request.template("outputs", basis), labels)

    def read(self, measured: Measured) -> tuple[Array, Array]:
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


class TableSetting(Setting):
    """A score for each output and each outcome in `basis`. The outcomes' chances give all else."""

    def __init__(self, request: Request, template: Template, basis: str, scores: Array) -> None:
        self._scores = scores
        labels = tuple(_term(mask, basis) for mask in range(1, scores.shape[1]))
        super().__init__(request, template, labels)

    def read(self, measured: Measured) -> tuple[Array, Array]:
        observables, outcomes = self._scores.shape
        chances = walsh(np.insert(measured.values, 0, 1.0, axis=1)) / outcomes
        means = chances @ self._scores.T
        if (shots := self._request.shots) is None:
            return means, np.zeros((len(means), observables, observables))
        # A shot spread over all outcomes, so that shots which all agree leave some variance.
        chances = (shots * np.maximum(chances, 0) + 1 / outcomes) / (shots + 1)
        chances /= chances.sum(axis=1, keepdims=True)
        centre = chances @ self._scores.T
        squares = np.tensordot(chances, self._scores[:, None] * self._scores, (1, 2))
        spread = squares - centre[:, :, None] * centre[:, None]
        return means, spread * measured.shot_variance(shots)[..., None]


def _pauli_setting(request: Request, basis: str, terms: list[int]) -> Setting:
    masks = [_mask(request.paulis.terms[term], basis) for term in terms]
    coefficients, outcomes = request.paulis.coefficients[:, terms], 1 << len(_places(basis))
    if len(terms) <= _MOST_PAIRED_TERMS or outcomes > len(terms) ** 2 // 2:
        return TermSetting(request, basis, masks, coefficients)
    spectrum = np.zeros((len(coefficients), outcomes))
    spectrum[:, masks] = coefficients
    return TableSetting(request, request.template("outputs", basis), basis, walsh(spectrum))


def _rotated_setting(request: Request, output: int, change: Array, values: Array) -> Setting:
    """One output's `values` for the outcomes that follow a basis change, less their mean."""
    width = request.model.num_qubits
    scores = np.zeros((len(request.model.readout), len(values)))
    # A mask counts letters from the left, and an amplitude's index counts qubits from the right.
    scores[output] = (values - values.mean()).reshape([2] * width).T.ravel()
    template = request.template("outputs", "X" * width, change)  # "X" keeps every gate
    return TableSetting(request, template, "Z" * width, scores)


def _eigenbasis_settings(request: Request, output: int) -> list[Setting]:
    """One circuit of about 4ⁿ/2 gates or, where that is too deep, one of 3·2ⁿ an eigenvector."""
    values, vectors = (part[output] for part in eigenbases(request.model.readout))
    if not request.line or request.model.num_qubits <= _MOST_ROTATED_QUBITS:
        return [_rotated_setting(request, output, vectors.conj(), values)]
    all_zeros = np.eye(1, len(values))[0]
    kept = np.flatnonzero(np.abs(values) > 1e-12 * np.abs(values).max())
    return [_rotated_setting(request, output, vectors[j], values[j] * all_zeros) for j in kept]


def settings(request: Request) -> list[Setting]:
    """Few circuits that between them measure all that the request needs."""
    if needs_eigenbasis(request.model.readout):
        outputs = np.flatnonzero(request.mix.any(axis=(0, 1))).tolist()
        return [part for output in outputs for part in _eigenbasis_settings(request, output)]
    groups: list[tuple[str, list[int]]] = []
    for number in np.flatnonzero(request.term_weights.any(axis=(0, 1))).tolist():
        term = request.paulis.terms[number]
        for index, (basis, terms) in enumerate(groups):
            if (merged := _merged(basis, term)) is not None:
                groups[index] = merged, [*terms, number]
                break
        else:
            groups.append((term, [number]))
    return [_pauli_setting(request, basis, terms) for basis, terms in groups]


def plan_outputs(request: Request) -> Plan[tuple[Array, Array]]:
    """The outputs and their covariance: one circuit for each row and basis."""
    parts, bias = settings(request), identity_terms(request.model.readout)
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
