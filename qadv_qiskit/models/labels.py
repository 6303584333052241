"""Class labels of any type, and their positions."""

from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array


def check_classes(classes: Any, count: int) -> Array:
    """`count` distinct labels as a read-only array; by default 0, 1, …"""
    labels = np.arange(count) if classes is None else np.array(classes)
    if labels.dtype.kind == "U" and not all(isinstance(label, str) for label in classes):
        labels = np.array(classes, dtype=object)
    if labels.shape != (count,) or len(set(labels.tolist())) != count:
        raise InputError(f"These observables need {count} distinct classes, got {labels.tolist()}.")
    labels.flags.writeable = False
    return labels


def label_positions(classes: Array, y: Any, count: int) -> Array:
    """Where each label is in `classes`. One-hot rows stand for classes 0, 1, …"""
    labels = np.asarray(y, dtype=object if classes.dtype == object else None)
    if labels.shape == (count, len(classes)) and np.array_equal(classes, range(len(classes))):
        hot = labels.argmax(axis=1)
        labels = hot if np.array_equal(labels, np.eye(len(classes))[hot]) else labels
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"Expected {count} label(s), one a row of X, got shape {labels.shape}.")
    known = {label: position for position, label in enumerate(classes.tolist())}
    listed = labels.ravel().tolist()
    try:
        return np.array([known[label] for label in listed])
    except KeyError as error:
        raise InputError(
            f"The label {error.args[0]!r} in row {listed.index(error.args[0])} is not one of the "
            f"model's classes, {classes.tolist()}."
        ) from None
