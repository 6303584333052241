"""Measuring a model once: the echo test on basis states.

Each Pauli term P has the matrix A = Re(U†PU), and every output and gradient of an amplitude model
follows from those. The echo test on |j⟩ gives column j, and needs two gates a qubit to load. A job
gives all its circuits the same shots, so a column that matters more is repeated more.
"""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from qadv_qiskit.circuits.loading import Loader
from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.circuits.templates import Template
from qadv_qiskit.engines.measured.denoising import denoise
from qadv_qiskit.engines.measured.plans.echo import echo_labels, read_echo
from qadv_qiskit.engines.measured.plans.plan import Plan, Request
from qadv_qiskit.numerics.rows import Array, unit

# An entry's own variance is about 1/(2N), so a column starts as if it had this many times N shots.
_PRIOR_SHOTS = 1.7
# The weight spread over all columns, for the amplitudes that an attack adds to a row.
_SPREAD = 0.02
# The reference leans a little to the rows' large amplitudes, where the large entries are too.
_REFERENCE_POWER, _REFERENCE_FLOOR = 0.09, 0.005
_UNUSUAL_COUNT = 4.0  # standard deviations
_PLENTY = 100  # counts that give their own chance well enough


class TermMatrices(NamedTuple):
    """The matrix of each Pauli term, and the variance of each entry: (terms, N, N)."""

    values: Array
    variances: Array


def column_weights(request: Request) -> Array:
    """How much an error in each column of each term adds to the gradients: (terms, columns)."""
    squares = request.values**2
    # Rows that use rare amplitudes would be served worst, so they count for more.
    errors = squares @ (squares.mean(axis=0) + 1e-12) ** -0.5
    usage = np.average(squares, axis=0, weights=errors**2)
    terms = (request.paulis.coefficients**2).sum(axis=0)
    return np.outer(terms, (1 - _SPREAD) * usage + _SPREAD / len(usage))


def share_circuits(weights: Array, circuits: int, shots: int, size: int) -> Array:
    """How many of `circuits` each column gets, for the least weighted error.

    A column with S shots has an error of 1/(prior + S), so each circuit in turn goes where it
    lowers that most. Well-measured columns get shots in proportion to the root of their weight.
    """
    flat, prior = weights.ravel().tolist(), _PRIOR_SHOTS * size / shots
    repeats = [0] * len(flat)

    def priority(place: int) -> tuple[float, int]:
        held = prior + repeats[place]
        return -flat[place] / (held * (held + 1)), place

    queue = sorted(map(priority, range(len(flat))))
    for _ in range(circuits if flat else 0):
        repeats[queue[0][1]] += 1
        heapq.heapreplace(queue, priority(queue[0][1]))
    return np.array(repeats, int).reshape(weights.shape)


def _expected_chances(chances: Array, reference: Array, shots: Array) -> Array:
    """The chance of each outcome of each column, with the scatter of small counts taken out.

    Weights that followed that scatter would favour the entries that happened to come out low.
    """
    typical = (reference**2 + 1 / len(reference)) / 2
    counts, usual = chances * shots, typical * shots
    unusual = counts > usual + _UNUSUAL_COUNT * (np.sqrt(usual) + 1)
    level = np.mean(chances / typical, axis=1, where=~unusual, keepdims=True)
    expected = np.where(unusual | (counts > _PLENTY), chances, level * typical)
    return np.maximum(expected, reference**2 / 2)  # which the reference alone gives


def _read_columns(
    measured: Measured, repeats: Array, reference: Array, shots: int | None
) -> tuple[Array, Array]:
    """One term's columns, and the precision of each entry: zero for a column that was not run."""
    size, columns = len(reference), np.flatnonzero(repeats)
    echo, counts = read_echo(measured, size, shots), repeats[columns, None]

    def mean(values: Array) -> Array:
        return np.add.reduceat(values, np.cumsum(counts) - counts[:, 0]) / counts

    values, precision = np.zeros((2, size, size))
    products = mean(echo.products)
    values[:, columns] = (products / reference).T
    if shots is not None:
        chances = _expected_chances(mean(echo.chances), reference, counts * shots)
        variances = np.maximum(chances - products**2, chances / 4) * mean(echo.shot_variance)
        precision[:, columns] = (counts * reference**2 / variances).T
    return values, precision


def plan_columns(request: Request, repeats: Array) -> Plan[TermMatrices]:
    """`repeats[t, j]` circuits for column j of Pauli term t. The request's rows shape the prior."""
    model, size, shots = request.model, request.encoding.size, request.shots
    loader = Loader(model.num_qubits, ancilla=True, line=True, dropped=model.num_qubits - 1)
    units = request.encoding.pad(request.values)
    weights = (units**2).mean(axis=0) + _REFERENCE_FLOOR / size
    reference = loader.loaded(unit(weights[None] ** _REFERENCE_POWER))[0]
    run = np.flatnonzero(repeats.any(axis=1)).tolist()

    def pub(term: int) -> Pub:
        template = Template(model.gates, "echo", request.paulis.terms[term], loader)
        columns = np.repeat(np.arange(repeats.shape[1]), repeats[term])

        def values(rows: Array) -> Array:
            states = (columns[rows, None] == np.arange(size)).astype(float)
            branches = np.stack([np.broadcast_to(reference, states.shape), states], axis=1)
            return template.values(branches, request.rotation_angles(template, states))

        return Pub(template, echo_labels(model.num_qubits, shots is not None), len(columns), values)

    def finish(results: list[Measured]) -> TermMatrices:
        moments = units.T @ units / len(units)
        shape = (len(repeats), size, size)
        matrices, variances = np.zeros(shape), np.full(shape, 1 / size if shots else 0.0)
        for term, measured in zip(run, results, strict=True):
            columns, precision = _read_columns(measured, repeats[term], reference, shots)
            if shots is None:
                matrices[term] = (columns + columns.T) / 2
            else:
                matrices[term], variances[term] = denoise(columns, precision, moments)
        return TermMatrices(matrices, variances)

    return Plan([pub(term) for term in run], finish)
