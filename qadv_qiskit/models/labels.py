"""Class labels of any type, and their positions."""

from typing import Any
from unicodedata import normalize

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array, detached, read_only


def check_classes(classes: Any, count: int) -> Array:
    """`count` distinct labels as a read-only array; by default 0, 1, …"""
    labels = np.arange(count) if classes is None else np.array(classes)
    if labels.dtype.kind == "U" and not all(isinstance(label, str) for label in classes):
        labels = np.array(classes, dtype=object)
    if labels.shape != (count,) or len(set(labels.tolist())) != count:
        raise InputError(f"These observables need {count} distinct classes, got {labels.tolist()}.")
    return read_only(labels)


def plain_labels(y: Any) -> Any:
    """Labels as a list or a dense array, with one-hot rows as the numbers 0, 1, …"""
    y = detached(y.toarray() if hasattr(y, "toarray") else y)
    if not hasattr(y, "shape") and not (np.iterable(y) and np.iterable(next(iter(y), None))):
        return y
    rows = np.asarray(y)
    if rows.ndim != 2 or rows.shape[1] < 2 or rows.dtype.kind not in "biuf":
        return y
    hot = rows.argmax(axis=1)
    return hot if np.array_equal(rows, np.eye(rows.shape[1])[hot]) else y


def _composed(label: Any) -> Any:
    """Text with each accent joined to its letter, since both spellings look the same."""
    return normalize("NFC", label) if isinstance(label, str) else label


def find_labels(classes: Array, labels: list[Any]) -> Array:
    """Where each label is in `classes`, or −1."""
    known = {label: position for position, label in enumerate(classes.tolist())}
    if unknown := set(labels) - set(known):
        composed = {_composed(label): position for label, position in known.items()}
        known |= {label: composed.get(_composed(label), -1) for label in unknown}
    return np.fromiter(map(known.__getitem__, labels), int, len(labels))


def label_positions(classes: Array, y: Any, count: int) -> Array:
    """Where each of `count` labels is in `classes`. One-hot rows stand for classes 0, 1, …"""
    labels = np.asarray(plain_labels(y), dtype=object if classes.dtype == object else None)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"Expected {count} label(s), one a row of X, got shape {labels.shape}.")
    listed = labels.ravel().tolist()
    positions = find_labels(classes, listed)
    if positions.min() < 0:
        row = int(positions.argmin())
        raise InputError(
            f"The label {listed[row]!r} in row {row} is not one of the model's classes, "
            f"{classes.tolist()}."
        )
    return positions
