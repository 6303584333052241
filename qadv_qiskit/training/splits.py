"""Data as training and test parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array

Split = tuple[Array, Array, Array, Array]


def hold_out(rows: Array, labels: Array) -> Split:
    """A fixed split: every fourth row of each class is for testing."""
    test = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        test[np.flatnonzero(labels == label)[3::4]] = True
    return rows[~test], labels[~test], rows[test], labels[test]


def select_classes(split: Split, classes: Sequence[Any] | None) -> Split:
    """The rows of some classes, or of all. Labels keep their values."""
    if classes is None:
        return split
    X, y, X_test, y_test = split
    known, wanted = np.unique(y).tolist(), list(classes)
    if not wanted or any(label not in known for label in wanted):
        raise InputError(f"classes must be among {known}, got {wanted}.")
    train, test = np.isin(y, wanted), np.isin(y_test, wanted)
    return X[train], y[train], X_test[test], y_test[test]
