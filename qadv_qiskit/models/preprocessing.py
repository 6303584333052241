"""The first link of a model: the affine map from raw rows to the values that are encoded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.parallel import product
from qadv_qiskit.numerics.rows import Array, ReadOnlyArrays, as_rows, read_only, refuse_complex


class Preprocessing(ReadOnlyArrays, ABC):
    """z = W·x + b. Methods work on the last axis.

    Attributes:
        matrix: W, shaped (values, features); None for the identity.
        norm: The largest singular value of W.
        is_onto: Whether every z is reached by some x.
        is_orthonormal: Whether W·Wᵀ = I, so that a change of z costs its own length in x.
    """

    matrix: Array | None
    norm: float
    is_onto: bool
    is_orthonormal: bool

    @abstractmethod
    def apply(self, rows: Array) -> Array:
        """W·x + b."""

    @abstractmethod
    def linear(self, moves: Array) -> Array:
        """The change of z that a change of x makes."""

    @abstractmethod
    def lift(self, moves: Array) -> Array:
        """The shortest change of x that makes a change of z."""

    @abstractmethod
    def pull_back(self, gradient: Array) -> Array:
        """A gradient by z, as the gradient by x."""

    @abstractmethod
    def pull_back_variance(self, variances: Array) -> Array:
        """The variances of `pull_back`, where the entries have independent errors."""

    @abstractmethod
    def push_forward(self, gradient: Array) -> Array:
        """A gradient by x, as the gradient by z."""

    @abstractmethod
    def columns(self, features: Array, width: int) -> Array:
        """The change of z for a unit change of each of `features`. z has `width` entries."""

    @abstractmethod
    def vanishes(self, rows: Array) -> Array:
        """Where z is all zeros."""

    @abstractmethod
    def after(self, first: Affine) -> Affine:
        """The map that applies `first`, and then this one."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """The arguments of `Affine` that make this map; none for the identity."""


class Identity(Preprocessing):
    """No preprocessing."""

    matrix, norm, is_onto, is_orthonormal = None, 1.0, True, True

    def apply(self, rows: Array) -> Array:
        return rows

    def linear(self, moves: Array) -> Array:
        return moves

    def lift(self, moves: Array) -> Array:
        return moves

    def pull_back(self, gradient: Array) -> Array:
        return gradient

    def pull_back_variance(self, variances: Array) -> Array:
        return variances

    def push_forward(self, gradient: Array) -> Array:
        return gradient

    def columns(self, features: Array, width: int) -> Array:
        return (features[..., None] == np.arange(width)).astype(float)

    def vanishes(self, rows: Array) -> Array:
        return np.logical_not(rows.any(axis=1))

    def after(self, first: Affine) -> Affine:
        return first

    def arrays(self) -> dict[str, Array]:
        return {}


IDENTITY = Identity()


def _compact(matrix: Array) -> Array:
    """The diagonal of a diagonal matrix, such as a scaler's. Any other matrix as it is."""
    diagonal = matrix.diagonal()
    is_square = matrix.shape[0] == matrix.shape[1]
    return (
        diagonal.copy()
        if is_square and np.count_nonzero(matrix) == np.count_nonzero(diagonal)
        else matrix
    )


def _times(vectors: Array, matrix: Array) -> Array:
    """The product with a matrix that may be `_compact`."""
    if matrix.ndim == 1:
        return vectors * matrix
    flat = product(vectors.reshape(-1, vectors.shape[-1]), matrix)
    return flat.reshape(*vectors.shape[:-1], matrix.shape[1])


class Affine(Preprocessing):
    """Scalers, PCA and column selection, folded into one matrix and one offset."""

    matrix: Array

    def __init__(self, matrix: Any, offset: Any = None) -> None:
        self.matrix = read_only(matrix, float)
        self.offset = read_only(np.zeros(len(matrix)) if offset is None else offset, float)
        self._shifts, self._compact = bool(self.offset.any()), _compact(self.matrix)

    @classmethod
    def from_reducer(cls, reducer: Any) -> Affine:
        """The map for orthonormal components, one a row."""
        components = as_rows(reducer)
        refuse_complex(components, "the reducer")
        result = cls(components)
        if not result.is_orthonormal:
            raise InputError("The rows of the reducer must be orthonormal.")
        return result

    @cached_property
    def _gram_error(self) -> float:
        if self._compact.ndim == 1:
            return float(np.linalg.norm(self._compact**2 - 1))
        gram = self.matrix @ self.matrix.T
        return float(np.linalg.norm(gram - np.eye(len(gram))))

    @cached_property
    def _singular_values(self) -> Array:
        if self._compact.ndim == 1:
            return np.abs(self._compact)
        return np.linalg.svd(self.matrix, compute_uv=False)

    @cached_property
    def is_orthonormal(self) -> bool:  # type: ignore[override]
        return self._gram_error <= 1e-9 * len(self.matrix)

    @cached_property
    def norm(self) -> float:  # type: ignore[override]
        if self.is_orthonormal:
            return 1 + self._gram_error
        return float(self._singular_values.max())

    @cached_property
    def is_onto(self) -> bool:  # type: ignore[override]
        if self.is_orthonormal:
            return True
        rank = np.count_nonzero(self._singular_values > 1e-10 * self.norm)
        return bool(rank == len(self.matrix))

    @cached_property
    def _inverse(self) -> Array:
        """The transposed pseudo-inverse of W, shaped like its compact form."""
        if self.is_orthonormal:
            return self._compact
        if self._compact.ndim == 1:
            return 1 / np.where(self._singular_values > 1e-10 * self.norm, self._compact, np.inf)
        return np.linalg.pinv(self.matrix, rcond=1e-10).T

    def apply(self, rows: Array) -> Array:
        values = self.linear(rows)
        return values + self.offset if self._shifts else values

    def linear(self, moves: Array) -> Array:
        return _times(moves, self._compact.T)

    def lift(self, moves: Array) -> Array:
        return _times(moves, self._inverse)

    def pull_back(self, gradient: Array) -> Array:
        return _times(gradient, self._compact)

    def pull_back_variance(self, variances: Array) -> Array:
        return _times(variances, self._compact**2)

    def push_forward(self, gradient: Array) -> Array:
        return _times(gradient, self._inverse.T)

    def columns(self, features: Array, width: int) -> Array:
        return self.matrix.T[features]

    def vanishes(self, rows: Array) -> Array:
        found = rows @ self.matrix[0] + self.offset[0] == 0  # which rules out nearly every row
        if found.any():
            found[found] = ~self.apply(rows[found]).any(axis=1)
        return found

    def after(self, first: Affine) -> Affine:
        return Affine(first.pull_back(self.matrix), self.apply(first.offset[None])[0])

    def arrays(self) -> dict[str, Array]:
        return {"matrix": self.matrix, "offset": self.offset}
