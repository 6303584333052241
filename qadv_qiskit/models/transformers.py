"""Folding fitted scikit-learn transformers into one affine map.

No step is recognised by its class. Each is probed at the origin and along every axis, and the map
so found is checked against the step itself, near the origin and far from it.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError, InputTypeError, SizeError
from qadv_qiskit.models.preprocessing import IDENTITY, Affine, Preprocessing
from qadv_qiskit.numerics.rows import Array, chunks

MAX_MATRIX_ENTRIES = 1 << 28
_PROBE = 2.0**20  # long, so that a large offset does not swamp a slope in rounding
_CHECKED_SCALES = np.repeat([1e-2, 1.0, 1e2, 1e4, 1e7], 4)
_TOLERANCE = 1e-9


def _steps(transformer: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each step that does something, with the name by which an error refers to it."""
    if transformer is None or (isinstance(transformer, str) and transformer == "passthrough"):
        return
    if hasattr(transformer, "steps"):
        for inner_name, step in transformer.steps:
            yield from _steps(step, inner_name)
    elif hasattr(transformer, "transform"):
        kind = type(transformer).__name__
        yield f"{name!r} ({kind})" if name else kind, transformer
    else:
        raise InputTypeError(
            f"preprocess must be a fitted transformer or a Pipeline of them, got {transformer!r}."
        )


def with_column_names(estimator: Any, rows: Array) -> Any:
    """The rows as the estimator takes them: in a DataFrame, if it was fitted on one."""
    if (names := getattr(estimator, "feature_names_in_", None)) is None:
        return rows
    import pandas as pd

    return pd.DataFrame(rows, columns=names)


def _transform(step: Any, rows: Array) -> Array:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        result = step.transform(with_column_names(step, rows.copy()))
    return np.asarray(result.toarray() if hasattr(result, "toarray") else result, float)


def _probe(step: Any, width: int) -> Affine:
    offset = _transform(step, np.zeros((1, width)))[0]
    if len(offset) * width > MAX_MATRIX_ENTRIES:
        raise SizeError(
            f"Preprocessing from {width:,} features to {len(offset):,} needs a matrix of more "
            f"than {MAX_MATRIX_ENTRIES:,} entries."
        )
    columns = [
        _transform(step, _PROBE * np.eye(part.stop - part.start, width, part.start))
        for part in chunks(width, (1 << 22) // width)
    ]
    with np.errstate(all="ignore"):
        return Affine((np.vstack(columns) - offset).T / _PROBE, offset)


def _agrees(step: Any, found: Affine) -> bool:
    shape = len(_CHECKED_SCALES), found.matrix.shape[1]
    points = _CHECKED_SCALES[:, None] * np.random.default_rng(0).normal(size=shape)
    with np.errstate(all="ignore"):
        size = np.abs(points) @ np.abs(found.matrix.T) + np.abs(found.offset)
        error = np.abs(_transform(step, points) - found.apply(points))
        return bool((error <= _TOLERANCE * size).all())


def _affine_step(name: str, step: Any, width: int | None) -> Affine:
    from sklearn.exceptions import NotFittedError

    if (width := getattr(step, "n_features_in_", width)) is None:
        raise InputError(f"The preprocessing step {name} is not fitted yet. Call fit first.")
    try:
        found = _probe(step, width)
        if _agrees(step, found):
            return found
        cause = ""
    except NotFittedError:
        raise InputError(f"The preprocessing step {name} is not fitted yet.") from None
    except SizeError:
        raise
    except (ValueError, TypeError) as error:
        cause = f" It does not take every row of numbers: {error}"
    raise InputError(
        f"The preprocessing step {name} is not affine, as scalers, PCA and column selection are. "
        f"Apply it yourself, and pass what follows it with the transformed rows.{cause}"
    )


def fold(transformer: Any) -> Preprocessing:
    """The affine map that a fitted transformer, or a Pipeline of them, computes.

    Raises:
        InputError: Naming the first step that is not fitted or not affine.
    """
    if isinstance(transformer, Preprocessing):
        return transformer
    folded: Affine | None = None
    for name, step in _steps(transformer):
        found = _affine_step(name, step, None if folded is None else len(folded.matrix))
        folded = found if folded is None else found.after(folded)
    return IDENTITY if folded is None else folded


def fitted_names(transformer: Any) -> Any:
    """The names of the columns on which the first step was fitted, or None."""
    if isinstance(transformer, Preprocessing):
        return None
    _, first = next(_steps(transformer), ("", None))
    return getattr(first, "feature_names_in_", None)
