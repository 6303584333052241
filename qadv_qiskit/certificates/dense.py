"""Exact certificates from one eigendecomposition for each pair of classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.secular import Nearest, nearest
from qadv_qiskit.engines.exact.simulator import simulator_for
from qadv_qiskit.models.losses import contrast
from qadv_qiskit.models.model import TIE, Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks


class Duel(NamedTuple):
    """One class against one rival: `weights` on the outputs give its margin."""

    own: int
    rival: int
    weights: Array
    loses_ties: bool

    @staticmethod
    def of(model: Model, own: int, rival: int) -> Duel:
        count = len(model.readout)
        weights = contrast(np.array([own]), np.array([rival]), count)[0]
        return Duel(own, rival, weights, own == 0 if count == 1 else rival < own)


def dense_solutions(
    model: Model, units: Array, targets: Array, classes: Iterable[int] | None = None
) -> Iterator[tuple[Duel, Array, Nearest]]:
    """For each duel among `classes`, or among all, some rows and their nearest losing states.

    Rows with target −1 are skipped.
    """
    forms = simulator_for(model).forms(
        units.shape[1], complex if units.dtype.kind == "c" else float
    )
    tie = TIE * model.readout.scale
    for first, second in combinations(classes or range(len(model.classes)), 2):
        if not np.isin(targets, (first, second)).any():
            continue
        duel = Duel.of(model, first, second)
        values, vectors = np.linalg.eigh(np.tensordot(duel.weights, forms, 1))
        flipped = Duel.of(model, second, first), -values[::-1], vectors[:, ::-1].copy()
        for side in ((duel, values, vectors), flipped):
            yield from _solve(*side, units, np.flatnonzero(targets == side[0].own), tie)


def _solve(
    duel: Duel, values: Array, vectors: Array, units: Array, members: Array, tie: float
) -> Iterator[tuple[Duel, Array, Nearest]]:
    def work(part: slice) -> tuple[Duel, Array, Nearest]:
        found = nearest(values, units[members[part]] @ vectors.conj(), tie, duel.loses_ties)
        return duel, members[part], found._replace(states=found.states @ vectors.T)

    parts = chunks(len(members), max(128, (1 << 16) // len(values)))
    for some in chunks(len(parts), 32):
        yield from each(work, parts[some])
