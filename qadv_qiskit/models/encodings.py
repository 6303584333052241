"""The second link of a model: how preprocessed values become a state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.features import Features
from qadv_qiskit.numerics.rows import Array, dots, norms, refuse_complex, refuse_rows

if TYPE_CHECKING:
    from qadv_qiskit.models.model import Model

MAX_QUBITS = 20


def check_qubits(num_qubits: int) -> None:
    """Refuse state vectors past the limit, and say how much memory they would need."""
    if num_qubits > MAX_QUBITS:
        raise SizeError(
            f"{num_qubits} qubits would need about {2.0 ** min(num_qubits - 21, 1000):,.4g} GiB of "
            f"memory for state vectors. The limit is {MAX_QUBITS} qubits."
        )


class Batch:
    """Checked and preprocessed rows, ready for an engine.

    Args:
        rows: Vectors of amplitudes, not padded; or the values of the circuit's inputs.
        norms: What each row is divided by. A gradient by `values` is divided by it too.
        is_divided: Whether `rows` are divided by it already.
    """

    def __init__(self, rows: Array, norms: Array, is_divided: bool = True) -> None:
        self._rows, self.norms = rows, norms
        self._values = rows if is_divided else None
        self.width, self.dtype = rows.shape[1], rows.dtype

    @property
    def values(self) -> Array:
        """The divided rows. They are made on first use, so work on parts never holds them all."""
        if self._values is None:
            self._values = self._rows / self.norms[:, None]
        return self._values

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, index: Any) -> Batch:
        if self._values is None:
            return Batch(self._rows[index], self.norms[index], is_divided=False)
        return Batch(self._values[index], self.norms[index])


class Encoding(ABC):
    """How values become a state.

    Attributes:
        is_state: Whether the values are the input state itself. The outputs are then quadratic
            in them. Otherwise they are gate parameters, with which the outputs oscillate.
        is_mixed: Whether that state is given by a purification.
    """

    is_state: ClassVar[bool]
    is_mixed: ClassVar[bool] = False

    @abstractmethod
    def features(self, width: int | None) -> Features:
        """What a row must hold, given its width if that is known. Refuses a width that is wrong."""

    @abstractmethod
    def describe(self, width: int) -> str:
        """The encoding of that many values, in words."""

    @abstractmethod
    def encode(self, model: Model, values: Array) -> Batch:
        """Values as an engine takes them. Refuses those that make no state."""

    @abstractmethod
    def undefined(self, model: Model, rows: Array) -> Array:
        """Which of some raw rows make no state."""

    @abstractmethod
    def pull_back(self, values: Array, derivatives: Array) -> Array:
        """What a simulator gives for the `values` of a batch, as the gradient at unit norm."""


@dataclass(frozen=True)
class AngleEncoding(Encoding):
    """Each value is that of one of the circuit's `width` input Parameters."""

    width: int
    is_state = False

    def features(self, width: int | None) -> Features:
        if width not in (None, self.width):
            raise InputError(f"The circuit has {self.width} inputs, but is given {width} values.")
        return Features(self.width)

    def describe(self, width: int) -> str:
        return f"{width} inputs as gate angles"

    def encode(self, model: Model, values: Array) -> Batch:
        refuse_complex(values, "a model whose data are gate parameters")
        if model.gates.varying.partial:
            refuse_rows(self._no_angle(model, values), "makes a gate angle NaN or infinite")
        return Batch(values, np.ones(len(values)))

    @staticmethod
    def _no_angle(model: Model, values: Array) -> Array:
        return np.logical_not(np.isfinite(model.varying_angles(values)[0]).all(axis=0))

    def undefined(self, model: Model, rows: Array) -> Array:
        if not model.gates.varying.partial:
            return np.zeros(len(rows), bool)
        return self._no_angle(model, model.preprocessing.apply(rows))

    def pull_back(self, values: Array, derivatives: Array) -> Array:
        return derivatives


@dataclass(frozen=True)
class AmplitudeEncoding(Encoding):
    """The values, normalised and padded with zeros to `size`, are the state's amplitudes."""

    size: int
    is_state = True

    def features(self, width: int | None) -> Features:
        if width is None:
            return Features(self.size, padded=True)
        if width > self.size:
            raise InputError(f"The model is given {width} values for {self.size} amplitudes.")
        return Features(width)

    def describe(self, width: int) -> str:
        if width >= self.size:
            return "amplitude encoding"
        return f"amplitude encoding of {width} features, padded with zeros to {self.size}"

    def encode(self, model: Model, values: Array) -> Batch:
        length = norms(values)
        if not 0 < length.min() <= length.max() < np.inf:
            after = "" if model.preprocessing.matrix is None else " (once reduced)"
            refuse_rows(length == 0, f"is all zeros{after}, so it is no quantum state")
            refuse_rows(~np.isfinite(length), "is too large to normalise")
        return Batch(values, length, is_divided=False)

    def undefined(self, model: Model, rows: Array) -> Array:
        return model.preprocessing.vanishes(rows)

    def pull_back(self, values: Array, derivatives: Array) -> Array:
        """2(h − (u·h)u), the gradient of uᵀAu at a unit vector u, from h = Au."""
        along = dots(values, derivatives).real[..., None] * values
        gradient = np.subtract(derivatives, along, out=along)
        gradient *= 2
        return gradient

    def pad(self, units: Array) -> Array:
        """Amplitudes at the full length of the register."""
        padded = np.zeros((*units.shape[:-1], self.size), units.dtype)
        padded[..., : units.shape[-1]] = units
        return padded

    def vectors(self, values: Array) -> Array:
        """The vectors v whose projectors add up to each state: (samples, vectors, amplitudes)."""
        return values[:, None]


@dataclass(frozen=True)
class PurifiedEncoding(AmplitudeEncoding):
    """A row is a purification of a mixed state: several vectors of `size` amplitudes, end to end.

    By Uhlmann's theorem, the states within some fidelity of a mixed state are those of the
    purifications within that fidelity. So attacks and certificates treat these as any other rows.
    """

    is_mixed = True

    def describe(self, width: int) -> str:
        return "mixed input states"

    def vectors(self, values: Array) -> Array:
        return values.reshape(len(values), -1, self.size)
