"""Checks and overflow-safe arithmetic for arrays that hold one sample a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qadv_qiskit.errors import InputError, InputTypeError

Array = NDArray[Any]


def detached(value: Any) -> Any:
    """A PyTorch tensor as an array, even if it needs gradients. Anything else as it is."""
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def read_only(values: Any, dtype: Any = None) -> Array:
    """A copy that cannot be written to."""
    array = np.array(values, dtype)
    array.flags.writeable = False
    return array


class ReadOnlyArrays:
    """A base for objects whose arrays must stay read-only through pickling and copying."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False


def as_rows(X: Any) -> Array:
    """`X` as a finite 2-D array of float64, or of complex128 if it has an imaginary part."""
    if hasattr(X, "toarray"):
        raise InputTypeError("Sparse data is not supported. Pass X.toarray().")
    try:
        rows = np.asarray(detached(X))
        if rows.dtype.kind == "O" and any(isinstance(value, complex) for value in rows.flat):
            rows = rows.astype(complex)
        if rows.dtype.kind == "c" and not rows.imag.any():
            rows = rows.real
        rows = np.asarray(rows, complex if rows.dtype.kind == "c" else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be rows of numbers, all of one length: {error}") from None
    if rows.ndim != 2:
        raise InputError(
            f"Expected a 2D array (samples, features), got shape {rows.shape}. Reshape your data "
            "with X.reshape(1, -1) for one sample, or X.reshape(len(X), -1) for images."
        )
    if rows.size == 0:
        raise InputError(
            f"X has {len(rows)} sample(s) and {rows.shape[1]} feature(s); it is empty."
        )
    if not np.isfinite(rows).all():
        refuse_rows(~np.isfinite(rows).all(axis=1), "contains NaN or infinity")
    return rows


def refuse_rows(bad: Array | np.bool_, problem: str) -> None:
    """Raise an error that names the first of the `bad` rows, if there are any."""
    if bad.any():
        others = int(bad.sum()) - 1
        more = f" So do {others} more." if others else ""
        raise InputError(f"X row {int(bad.argmax())} {problem}.{more}")


def refuse_complex(rows: Array, subject: str) -> None:
    """Raise an error if `rows` are complex, which `subject` cannot take."""
    if rows.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {subject} needs real rows.")


def dots(left: Array, right: Array) -> Array:
    """⟨left|right⟩ along the last axis."""
    return np.vecdot(left, right)


def norms(rows: Array) -> Array:
    """Euclidean norms along the last axis, right even where the squares overflow or vanish."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result = np.sqrt(dots(rows, rows).real)
    if result.size and not 1e-140 < result.min() <= result.max() < 1e140:
        extreme = ~((result > 1e-140) & (result < 1e140))
        result[extreme] = np.hypot.reduce(np.abs(rows[extreme]), axis=-1)
    return result


def unit(rows: Array) -> Array:
    """Rows scaled to length one. Zero rows stay zero."""
    length = norms(rows)[..., None]
    return rows / np.where(length > 0, length, 1.0)


def chunks(count: int, size: int) -> list[slice]:
    """Slices of near-equal length, at most `size`, that cover `count` rows."""
    parts = -(-count // max(1, size))
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]
