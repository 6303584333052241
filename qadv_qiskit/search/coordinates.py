"""The variables in which a search moves. They are the raw features unless others serve better."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qadv_qiskit.models.samples import unchanged
from qadv_qiskit.numerics.rows import Array, norms
from qadv_qiskit.search.rotated import RotatedStates
from qadv_qiskit.search.target import ModelTarget, Target
from qadv_qiskit.threats import LocalUnitary, Threat


class Coordinates(NamedTuple):
    """The same attack in other variables, and the map from its points back to raw rows."""

    target: Target
    threat: Threat
    origin: Array
    to_rows: Callable[[Array], Array] = unchanged


def preprocessed(target: Target, threat: Threat, rows: Array) -> Coordinates | None:
    """The preprocessed rows, where the threat is the same among them. That is far cheaper."""
    if target.model is None or not threat.is_isotropic(target.space):
        return None
    space, origin = target.space, target.space.apply(rows)
    lengths = norms(origin)
    keeps_norm = target.takes_states and threat.reach(rows, lengths, space).keeps_norm

    def to_rows(points: Array) -> Array:
        if keeps_norm:  # the same state, as bright as the row
            points = points * (lengths / np.maximum(norms(points), 1e-300))[:, None]
        return rows + space.lift(points - origin)

    inner = ModelTarget(target.model.unprocessed, target.engine)
    return Coordinates(inner, threat, origin, to_rows)


def rotation_vectors(target: Target, threat: Threat, rows: Array) -> Coordinates | None:
    """The rotation of each qubit, for a threat that turns them."""
    if target.model is None or not isinstance(threat, LocalUnitary):
        return None
    rotated = RotatedStates(target.model, rows, target.engine)
    return Coordinates(rotated, threat.rotation_vectors, rotated.origin, rotated.states)


# The first that applies is used.
CHARTS: list[Callable[[Target, Threat, Array], Coordinates | None]] = [
    rotation_vectors,
    preprocessed,
]


def best_coordinates(target: Target, threat: Threat, rows: Array) -> Coordinates:
    """The variables in which to search, if every feature may change."""
    found = (chart(target, threat, rows) for chart in CHARTS)
    return next(filter(None, found), Coordinates(target, threat, rows))
