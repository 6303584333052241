"""How rows become states. An encoding owns the chain rule back to the features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.numerics.parallel import product
from qadv_qiskit.numerics.rows import Array, as_rows, dots, norms, refuse_complex, refuse_rows

MAX_QUBITS = 20


def check_qubits(num_qubits: int) -> None:
    """Refuse state vectors past the limit, and say how much memory they would need."""
    if num_qubits > MAX_QUBITS:
        raise SizeError(
            f"{num_qubits} qubits would need about {2.0 ** min(num_qubits - 21, 1000):,.4g} GiB of "
            f"memory for state vectors. The limit is {MAX_QUBITS} qubits."
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked rows, ready for an engine.

    Attributes:
        values: Unit vectors of amplitudes, not padded; or the features of an angle encoding.
        norms: What each row was divided by. A gradient by `values` is divided by it too.
    """

    values: Array
    norms: Array

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Batch:
        return Batch(self.values[index], self.norms[index])


class AngleEncoding:
    """Each feature is the value of one of the circuit's Parameters."""

    def __init__(self, width: int) -> None:
        self.width = width

    def reduce(self, rows: Array) -> Array:
        """The rows themselves: nothing is reduced."""
        return rows

    lift = reduce

    def encode(self, rows: Array) -> Batch:
        """Check the rows."""
        refuse_complex(rows, "a model whose data are gate parameters")
        if rows.shape[1] != self.width:
            raise InputError(f"X has {rows.shape[1]} features, but the model takes {self.width}.")
        return Batch(rows, np.ones(len(rows)))


class AmplitudeEncoding:
    """A row, reduced by orthonormal components or padded with zeros, is the state.

    Attributes:
        reducer: The components, (amplitudes, features), or None.
    """

    def __init__(self, num_qubits: int, reducer: Any = None) -> None:
        check_qubits(num_qubits)
        self.size: int = 1 << num_qubits
        self.reducer: Array | None = None
        if reducer is not None:
            self.reducer = as_rows(reducer).copy()
            self.reducer.flags.writeable = False
            refuse_complex(self.reducer, "the reducer")
            count = len(self.reducer)
            if count > self.size:
                raise InputError(f"The reducer has {count} rows for {self.size} amplitudes.")
            if np.abs(self.reducer @ self.reducer.T - np.eye(count)).max() > 1e-9:
                raise InputError("The rows of the reducer must be orthonormal.")

    def reduce(self, rows: Array) -> Array:
        """Features as amplitudes, not normalised."""
        return rows if self.reducer is None else product(rows, self.reducer.T)

    def lift(self, vectors: Array) -> Array:
        """A change of amplitudes as the shortest change of features that makes it."""
        if self.reducer is None:
            return vectors
        flat = product(vectors.reshape(-1, vectors.shape[-1]), self.reducer)
        return flat.reshape(*vectors.shape[:-1], -1)

    def encode(self, rows: Array) -> Batch:
        """Check, reduce and normalise the rows."""
        width = rows.shape[1]
        if self.reducer is not None and width != self.reducer.shape[1]:
            raise InputError(
                f"X has {width} features, but the model takes {self.reducer.shape[1]}."
            )
        if self.reducer is None and width > self.size:
            raise InputError(
                f"X has {width} features, but the model has only {self.size} amplitudes. "
                "Use more qubits, or QuantumClassifier, which reduces long rows."
            )
        vectors = self.reduce(rows)
        length = norms(vectors)
        if not 0 < length.min() <= length.max() < np.inf:
            after = "" if self.reducer is None else " (once reduced)"
            refuse_rows(length == 0, f"is all zeros{after}, so it is no quantum state")
            refuse_rows(~np.isfinite(length), "is too large to normalise")
        return Batch(vectors / length[:, None], length)

    def pad(self, units: Array) -> Array:
        """Amplitudes at the full length of the register."""
        padded = np.zeros((*units.shape[:-1], self.size), units.dtype)
        padded[..., : units.shape[-1]] = units
        return padded

    def pull_back(self, units: Array, images: Array) -> Array:
        """2(h − (u·h)u) in feature space: the gradient of uᵀAu at a unit row, from h = Au.

        `units` broadcasts against `images`.
        """
        tangent = dots(units, images).real[..., None] * units
        tangent = np.subtract(images, tangent, out=tangent)
        tangent *= 2
        return self.lift(tangent)

    def pull_back_variance(self, units: Array, variances: Array) -> Array:
        """The variance of `pull_back` where the entries of h have independent errors."""
        own, mixed, lifted = variances, self.lift(variances * units), self.lift(units)
        if self.reducer is not None:
            own = variances @ self.reducer**2
        return 4 * (own - 2 * lifted * mixed + lifted**2 * dots(variances, units**2)[..., None])

    def tangents(self, units: Array, features: Array) -> Array:
        """How the unit vector moves with each of `features`: (samples, features, amplitudes)."""
        if self.reducer is None:
            moves = (features[..., None] == np.arange(units.shape[1])).astype(float)
        else:
            moves = self.reducer.T[features]
        return moves - dots(units[:, None], moves)[..., None] * units[:, None]
