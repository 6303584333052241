"""Whatever users pass as X, as rows that a model takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.models.encodings import PurifiedEncoding
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.states import as_array, density_matrices, is_complex, purify, state_objects
from qadv_qiskit.numerics.rows import Array, detached

if TYPE_CHECKING:
    from qadv_qiskit.models.model import Model


def unchanged(rows: Array) -> Array:
    """Examples for data that were rows already."""
    return rows


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked rows, and the model that takes them.

    Attributes:
        model: The user's model or, for density matrices, its form that takes purifications.
        rows: Finite, and of the right width.
        are_states: Whether the data came as quantum states, which face an attacker with any state.
        restore: Gives rows back in the form in which the data came.
    """

    model: Model
    rows: Array
    are_states: bool = False
    restore: Callable[[Array], Any] = unchanged


def holds_matrices(model: Model, X: Any) -> bool:
    """Whether X is shaped like density matrices for this model."""
    if isinstance(X, list | tuple):
        return bool(X) and holds_matrices(model, np.asarray(detached(X[0]))[None])
    takes_states = model.encoding.is_state and model.preprocessing.matrix is None
    return takes_states and getattr(X, "shape", ())[1:] == (model.features.width,) * 2


def _mixed_samples(model: Model, matrices: Array) -> Samples:
    rows, size = purify(matrices), matrices.shape[1]
    purified = model.replace(encoding=PurifiedEncoding(size), features=Features(rows.shape[1]))
    return Samples(purified, rows, True, partial(density_matrices, size=size))


def read_samples(model: Model, X: Any) -> Samples:
    """Rows, a DataFrame, a tensor, density matrices, or Qiskit's states or circuits."""
    if (objects := state_objects(X)) is not None:
        if not model.encoding.is_state or model.preprocessing.matrix is not None:
            raise InputError(
                "States as data need a model with amplitude encoding and no preprocessing."
            )
        X = as_array(objects)
        if X.shape[1] != model.features.width:
            raise InputError(
                f"The states have {X.shape[1]} amplitudes, but the model takes "
                f"{model.features.width}."
            )
    if holds_matrices(model, X):
        return _mixed_samples(model, np.asarray(detached(X)))
    rows = model.features.check(X)
    return Samples(model, rows, model.encoding.is_state and is_complex(X))
