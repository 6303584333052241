"""Exact certificates from one eigendecomposition for each pair of classes that matters."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qadv_qiskit.certificates.rivals import RivalBounds
from qadv_qiskit.certificates.secular import Nearest, nearest
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.decisions import Contest
from qadv_qiskit.models.model import TIE, Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks

Solution = tuple[Contest, Array, Nearest]
# The Lanczos steps of each round of bounds. A round ends by solving each row's likeliest rival.
_SCREENING_STEPS = (1, 3)


def dense_solutions(model: Model, units: Array, targets: Array) -> Iterator[Solution]:
    """Contests, each with some rows and their nearest losing states.

    A row's contest is left out only where it is proved to be farther than one that is given.
    """
    dtype = complex if units.dtype.kind == "c" else float
    forms = simulator_for(model).forms(units.shape[1], dtype)
    pending = targets[:, None] != np.arange(len(model.classes))
    if len(model.classes) > 2:
        screen, nearest_yet = RivalBounds(model, forms, units, targets), np.full(len(units), np.inf)
        for steps in _SCREENING_STEPS:
            bounds = screen.after(steps, pending)
            likeliest = bounds.argmin(axis=1)[:, None] == np.arange(len(model.classes))
            likeliest &= bounds < nearest_yet[:, None]
            for contest, rows, found in _solutions(model, forms, units, targets, likeliest):
                nearest_yet[rows] = np.minimum(nearest_yet[rows], found.infidelity)
                yield contest, rows, found
            pending &= ~(likeliest | (bounds > nearest_yet[:, None]))
    yield from _solutions(model, forms, units, targets, pending)


def _solutions(
    model: Model, forms: Array, units: Array, targets: Array, wanted: Array
) -> Iterator[Solution]:
    """The contests that are marked in `wanted`, (rows, rival classes)."""
    tie, (rows, rivals) = TIE * model.readout.scale, np.nonzero(wanted)
    is_played = np.zeros((len(model.classes),) * 2, bool)
    is_played[targets[rows], rivals] = True
    for first, second in np.argwhere(np.triu(is_played | is_played.T)).tolist():
        contest = model.decision.contest(first, second)
        used = np.flatnonzero(contest.weights)
        values, vectors = np.linalg.eigh(np.tensordot(contest.weights[used], forms[used], 1))
        reverse = model.decision.contest(second, first), -values[::-1], vectors[:, ::-1].copy()
        for side in ((contest, values, vectors), reverse):
            members = np.flatnonzero((targets == side[0].own) & wanted[:, side[0].rival])
            yield from _solve(*side, units, members, tie)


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
