"""Matrices that were measured on circuits, with the errors of their entries."""

from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.models.readouts.matrices import Matrices
from qadv_qiskit.numerics.rows import Array, read_only


class MeasuredMatrices(Matrices):
    """Mₖ = Σₜ coefficients[k, t] · Aₜ, where each Aₜ was measured on shots of its own.

    Attributes:
        variances: Of each entry of each Aₜ, (terms, N, N). Entries (i, j) and (j, i) are one.
        provenance: What the measurement used and where it ran, as JSON.
    """

    def __init__(
        self, matrices: Any, bias: Any, coefficients: Any, variances: Any, provenance: Any
    ) -> None:
        super().__init__(matrices, bias)
        self.coefficients = read_only(coefficients, float)
        self.variances = read_only(variances, float)
        self.provenance = str(provenance)
        count, *sides = self.matrices.shape
        expected = (count, len(self.variances)), (len(self.variances), *sides)
        if (self.coefficients.shape, self.variances.shape) != expected:
            raise InputError("The errors of measured observables do not fit their matrices.")

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {
            "coefficients": self.coefficients,
            "variances": self.variances,
            "provenance": np.array(self.provenance),
        }

    @property
    def stds(self) -> Array:
        """The standard error of each entry of `matrices`."""
        return np.sqrt(np.tensordot(self.coefficients**2, self.variances, 1))

    def covariance(self, units: Array) -> Array:
        """Of the outputs at real unit vectors, one a row: (rows, outputs, outputs)."""
        squares = units**2
        both_sides = 2 * np.vecdot(squares @ self.variances, squares)
        diagonal = self.variances.diagonal(axis1=1, axis2=2) @ squares.T**2
        weighted = (both_sides - diagonal).T[:, None] * self.coefficients
        return weighted @ self.coefficients.T
