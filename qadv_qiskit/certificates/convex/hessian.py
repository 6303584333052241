"""The part of a margin that is quadratic in the move, which all rows share."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from qadv_qiskit.numerics.rows import Array

# The relative error that is allowed for in any computed sum or eigenvalue. Double precision errs
# by about 1e-16 times the number of terms, and no sum here has more than 1e5 of them.
ROUNDING = 1e-10


class Hessian:
    """B = MᵀAM, which is half the Hessian of the margin zᵀAz at z = z₀ + My.

    Args:
        form: A, symmetric, (amplitudes, amplitudes).
        matrix: M, (amplitudes, features).
    """

    def __init__(self, form: Array, matrix: Array) -> None:
        self.form, self.matrix = form, matrix
        self.image = form @ matrix
        amplitudes, features = matrix.shape
        factors = [matrix.T, self.image] if 2 * amplitudes < features else [matrix.T @ self.image]
        self._factors = {
            np.dtype(precision): [np.ascontiguousarray(factor, precision) for factor in factors]
            for precision in (np.float32, np.float64)
        }

    def times(self, moves: Array) -> Array:
        """By for each y along the last axis, in the precision of `moves`."""
        result = moves.reshape(-1, moves.shape[-1])
        for factor in self._factors[moves.dtype]:
            result = result @ factor
        return result.reshape(moves.shape)

    def _eigenvalue_bounds(self, matrix: Array) -> tuple[float, float]:
        """A negative and a positive number between which the eigenvalues of WᵀAW lie."""
        amplitudes, features = matrix.shape
        if amplitudes < features:
            # If LLᵀ ⪰ WWᵀ then W = LC with ‖C‖ ≤ 1, so the smaller matrix LᵀAL gives bounds.
            gram = matrix @ matrix.T
            gram[np.diag_indices(amplitudes)] += ROUNDING * gram.trace() + np.finfo(float).tiny
            matrix = np.linalg.cholesky(gram)
        values = np.linalg.eigvalsh(matrix.T @ self.form @ matrix)
        error = ROUNDING * (self.form_size * np.square(matrix).sum() + ROUNDING)
        return min(values[0], 0.0) - error, max(values[-1], 0.0) + error

    @cached_property
    def form_size(self) -> float:
        """A bound on the eigenvalues of A, and on those of the matrix of its absolute values."""
        return float(np.linalg.norm(self.form))

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        """A negative lower bound and a positive upper bound on the eigenvalues of B."""
        return self._eigenvalue_bounds(self.matrix)

    @property
    def norm(self) -> float:
        """A bound on the size of the eigenvalues of B."""
        return float(max(-self.spectrum[0], self.spectrum[1]))

    def convexifying_factor(self, diagonal: Array) -> float:
        """The least κ for which B + κ·diag(diagonal) is positive semidefinite, rounded up."""
        return -self._eigenvalue_bounds(self.matrix / np.sqrt(diagonal))[0]

    @cached_property
    def convexifying_diagonal(self) -> Array:
        """A small d for which B + diag(d) is positive semidefinite.

        Each feature's entry follows its weight in the negative part of A.
        """
        values, vectors = np.linalg.eigh(self.form)
        weights = np.sqrt(np.maximum(-values, 0) @ np.square(vectors.T @ self.matrix))
        weights += 1e-3 * weights.max() + ROUNDING
        return weights * self.convexifying_factor(weights)
