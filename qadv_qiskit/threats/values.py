"""A threat's settings that are one number, or one for each feature."""

from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError, check_number
from qadv_qiskit.numerics.rows import Array

# A tuple and not an array, so that threats compare and hash by value.
PerFeature = float | tuple[float, ...]


class Named(tuple[float, ...]):
    """Values that came with the names of their features, as in a pandas Series."""

    names: tuple[str, ...] = ()


def per_feature(name: str, value: Any) -> PerFeature:
    """`value` as one float, or as one for each feature. An image of values is flattened."""
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number, or one for each feature, got {value!r}."
        ) from None
    if not array.ndim:
        return float(array)
    values = Named(array.ravel().tolist())
    if hasattr(value, "keys") and all(isinstance(key, str) for key in value.keys()):  # noqa: SIM118
        values.names = tuple(value.keys())
    return values


def sizes(name: str, value: Any) -> PerFeature:
    """As `per_feature`, for values that must be finite and not negative."""
    if np.isscalar(value) or value is None:
        return check_number(name, value)
    checked = per_feature(name, value)
    array = np.asarray(checked)
    if not (array.size and np.isfinite(array).all() and (array >= 0).all()):
        raise InputError(f"{name} must be finite and at least 0 for every feature.")
    return checked


def check_bounds(bounds: Any) -> tuple[PerFeature, PerFeature]:
    """`bounds` as (low, high). A feature whose two bounds are equal cannot change."""
    try:
        given_low, given_high = bounds
    except (TypeError, ValueError):
        raise InputError(f"bounds must be a pair, (low, high), got {bounds!r}.") from None
    low, high = per_feature("low", given_low), per_feature("high", given_high)
    try:
        ordered = np.less_equal(low, high).all() and np.less(low, high).any()
    except ValueError:
        raise InputError("low and high must be given for the same number of features.") from None
    if not ordered:
        raise InputError(f"bounds must be (low, high) with low < high, got {bounds!r}.")
    return low, high


def check_width(name: str, value: PerFeature, rows: Array) -> None:
    """Refuse a list of values that is not as long as a row."""
    if isinstance(value, tuple) and len(value) != rows.shape[1]:
        raise InputError(
            f"The threat's {name} has {len(value)} values, but X has {rows.shape[1]} features."
        )


def check_names(value: Any, names: tuple[str, ...] | None) -> None:
    """Refuse values that are named for other features, or for these in another order."""
    given = getattr(value, "names", ())
    if given and names and given != names:
        raise InputError(
            f"The threat's values are for the features {list(given[:8])}, but the model takes "
            f"{list(names[:8])}. Put them in the model's order."
        )


def describe(value: PerFeature) -> str:
    """The value as a verdict shows it. A long list is shown by its range."""
    if not isinstance(value, tuple):
        return f"{value:g}"
    if len(value) <= 8:
        return f"[{', '.join(f'{item:g}' for item in value)}]"
    return f"[{len(value)} values from {min(value):g} to {max(value):g}]"
