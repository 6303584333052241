"""The width and the names of a model's features. Every entry point checks its rows here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array, as_rows, detached


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, if they are all text."""
    columns = list(getattr(X, "columns", ()))
    return tuple(columns) if columns and all(isinstance(name, str) for name in columns) else None


@dataclass(frozen=True)
class Features:
    """What a row holds.

    Attributes:
        width: The number of features.
        names: Their names, if they have any.
        padded: Whether shorter rows are taken too. That is so only for an amplitude-encoded model
            that was never told its width.
        shape: The shape of one sample, if samples may also come as images.
    """

    width: int
    names: tuple[str, ...] | None = None
    padded: bool = False
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is None:
            return
        object.__setattr__(self, "names", tuple(map(str, self.names)))
        if len(self.names) != self.width:
            raise InputError(f"There are {len(self.names)} names for {self.width} features.")

    def check(self, X: Any) -> Array:
        """`X` as finite rows of the right width, under the right names if it has any."""
        given = column_names(X)
        if self.shape is not None and np.shape(detached(X))[1:] == self.shape:
            X = np.reshape(detached(X), (-1, self.width))
        rows = as_rows(X)
        self.check_width(rows.shape[1])
        if given and self.names and given != self.names:
            pairs = zip(given, self.names, strict=True)
            found, wanted = next(pair for pair in pairs if pair[0] != pair[1])
            raise InputError(
                "The columns of X must be those seen in fit, in the same order. "
                f"X has {found!r} where the model takes {wanted!r}."
            )
        return rows

    def takes(self, width: int) -> bool:
        """Whether rows may have this width."""
        return width <= self.width if self.padded else width == self.width

    def check_width(self, width: int) -> None:
        """Refuse rows of another width."""
        if self.takes(width):
            return
        if self.padded:
            raise InputError(
                f"X has {width} features, but the model has only {self.width} amplitudes. "
                "Use more qubits, or QuantumClassifier, which reduces long rows."
            )
        raise InputError(f"X has {width} features, but the model takes {self.width}.")
