"""Turning each qubit of the input state a little, as in Lu, Duan and Deng (2020).

The set is searched in its own coordinates: a rotation vector v for each qubit, which stands for
exp(−i·v·σ/2). Its direction is the axis on the Bloch sphere, and its length the angle.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import pi
from typing import NoReturn, Self

import numpy as np

from qadv_qiskit.errors import InputError, check_number
from qadv_qiskit.numerics.rows import Array, norms, unit
from qadv_qiskit.threats.base import Reach, Space, Threat


def by_qubit(points: Array) -> Array:
    """Rows of rotation vectors, end to end, as (rows, qubits, 3)."""
    return points.reshape(len(points), -1, 3)


@dataclass(frozen=True, repr=False)
class _Turns(Threat):
    angle: float
    moves = "turns each qubit of the input state"

    def __post_init__(self) -> None:
        if self.bounds is not None:
            raise InputError("LocalUnitary turns qubits and not features, so it takes no bounds.")
        object.__setattr__(self, "angle", check_number("angle", self.angle, 0, pi))

    @property
    def level(self) -> float:
        return self.angle

    def scaled(self, share: float) -> Self:
        return replace(self, angle=min(self.angle * share, pi))


class RotationVectors(_Turns):
    """`LocalUnitary` in its own coordinates: each qubit's vector is at most `angle` long."""

    @property
    def name(self) -> str:
        return "LocalUnitary"

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        return norms(by_qubit(points - origin)).max(axis=1)

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        return share * self.angle * unit(by_qubit(gradient)).reshape(gradient.shape)

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        lengths = norms(by_qubit(moves))[..., None]
        shrink = np.divide(
            self.angle, lengths, out=np.ones_like(lengths), where=lengths > self.angle
        )
        return (by_qubit(moves) * shrink).reshape(moves.shape)


class LocalUnitary(_Turns):
    """Each qubit of the input state is turned, about any axis, by at most `angle`.

    It needs a model with amplitude encoding and no preprocessing, and states as data. Where those
    are circuits, it runs on circuit engines at any width, and its examples are circuits.

    Args:
        angle: In radians, on the qubit's Bloch sphere.

    Raises:
        InputError: If `angle` is not from 0 to π.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> model, ground = qa.Model(QuantumCircuit(1), "Z"), QuantumCircuit(1)
        >>> [bool(qa.attack(model, [ground], [0], LocalUnitary(a)).success[0]) for a in (1.5, 1.7)]
        [False, True]
    """

    needs_states = True
    acts_on_qubits = True

    @property
    def rotation_vectors(self) -> RotationVectors:
        """The same set, in the coordinates in which it is searched."""
        return RotationVectors(self.angle)

    @property
    def takes_complex(self) -> bool:
        return True

    def distance(self, origin: Array, points: Array, space: Space) -> Array:
        """NaN, since two states do not show the rotations between them."""
        return np.full(len(origin), np.nan)

    def _needs_coordinates(self) -> NoReturn:
        raise InputError('LocalUnitary moves no features. Attack it by "pgd" or "step".')

    def ascent(self, points: Array, gradient: Array, share: float, space: Space) -> Array:
        self._needs_coordinates()

    def _limit(self, origin: Array, moves: Array, space: Space) -> Array:
        self._needs_coordinates()

    def reach(self, origin: Array, lengths: Array, space: Space) -> Reach:
        """Each qubit turns the state by at most half the angle, and the turns add at most."""
        qubits = (origin.shape[1] - 1).bit_length()
        return Reach(np.full(len(origin), np.sin(min(qubits * self.angle, pi) / 2) ** 2))
