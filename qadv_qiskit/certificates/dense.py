"""Exact certificates from one eigendecomposition for each pair of classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from qadv_qiskit.certificates.secular import Nearest, nearest
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.decisions import Contest
from qadv_qiskit.models.model import TIE, Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks

Solution = tuple[Contest, Array, Nearest]


def dense_solutions(
    model: Model, units: Array, targets: Array, classes: Iterable[int] | None = None
) -> Iterator[Solution]:
    """For each contest among `classes`, or among all, some rows and their nearest losing states.

    Rows with target −1 are skipped.
    """
    dtype = complex if units.dtype.kind == "c" else float
    forms, tie = simulator_for(model).forms(units.shape[1], dtype), TIE * model.readout.scale
    for first, second in combinations(classes or range(len(model.classes)), 2):
        if not np.isin(targets, (first, second)).any():
            continue
        contest = model.decision.contest(first, second)
        used = np.flatnonzero(contest.weights)
        values, vectors = np.linalg.eigh(np.tensordot(contest.weights[used], forms[used], 1))
        reverse = model.decision.contest(second, first), -values[::-1], vectors[:, ::-1].copy()
        for side in ((contest, values, vectors), reverse):
            yield from _solve(*side, units, np.flatnonzero(targets == side[0].own), tie)


def _nearest_purification(
    values: Array, coordinates: Array, tie: float, loses_ties: bool
) -> Nearest:
    """`nearest` for rows of several vectors, (rows, vectors, eigenvalues).

    Only the total weight on each eigenvector matters, and the solution rescales that.
    """
    weights = np.linalg.norm(coordinates, axis=1)
    found = nearest(values, weights, tie, loses_ties)
    directions = coordinates / np.where(weights > 0, weights, 1)[:, None]
    directions[:, 0] += weights == 0
    return found._replace(states=directions * found.states[:, None])


def _solve(
    contest: Contest, values: Array, vectors: Array, units: Array, members: Array, tie: float
) -> Iterator[Solution]:
    size = len(values)

    def work(part: slice) -> Solution:
        rows = members[part]
        coordinates = units[rows].reshape(-1, size) @ vectors.conj()
        if units.shape[1] == size:
            found = nearest(values, coordinates, tie, contest.loses_ties)
        else:
            coordinates = coordinates.reshape(len(rows), -1, size)
            found = _nearest_purification(values, coordinates, tie, contest.loses_ties)
        states = (found.states.reshape(-1, size) @ vectors.T).reshape(len(rows), -1)
        return contest, rows, found._replace(states=states)

    parts = chunks(len(members), max(128 * size, 1 << 16) // units.shape[1])
    for some in chunks(len(parts), 32):
        yield from each(work, parts[some])
