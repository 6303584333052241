"""Layers of Y rotations, applied as a few small real Kronecker factors.

States are columns, (amplitudes, batch), so a factor on neighbouring qubits is a plain matrix
product. It is real, so it acts on the real and imaginary parts side by side, which takes a
third of the time of a complex product.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from qadv_qiskit.circuits.gates import Rotation
from qadv_qiskit.numerics.rows import Array, chunks

FACTOR_QUBITS = 4


class YRotation(NamedTuple):
    """A Y rotation by a fixed angle."""

    qubits: tuple[int, ...]
    angle: float


@cache
def _factor_pattern(width: int) -> tuple[Array, Array, Array]:
    """For each flat entry of a factor: the qubits that it flips and its sign. Also the map from
    an environment to the derivative by each qubit's angle."""
    row, column = np.divmod(np.arange(4**width), 1 << width)
    flipped = row ^ column
    sign = 1.0 - 2 * (np.bitwise_count(flipped & column) & 1)
    return flipped, sign, -sign[:, None] * (flipped[:, None] == 1 << np.arange(width))


def apply_factor(matrix: Array, group: slice, states: Array) -> Array:
    """A real matrix on the qubits in `group`, applied to every column."""
    parts = states.view(float)
    inner = parts.shape[1] << group.start
    if inner <= 2 and len(states) > 64:  # one long product in place of many thin ones
        wide = (matrix.T[:, None, :, None] * np.eye(inner)[:, None]).reshape(
            inner * len(matrix), -1
        )
        result = parts.reshape(-1, len(wide)) @ wide
    else:
        result = matrix @ parts.reshape(-1, len(matrix), inner)
    return result.reshape(parts.shape).view(states.dtype)


def environment(group: slice, states: Array, duals: Array, separate: bool) -> Array:
    """Re Σ |state⟩⟨dual| traced down to `group`, flat; a row a column if `separate`."""
    size, count = 1 << (group.stop - group.start), duals.shape[1]
    left, right = states.view(float), duals.view(float)
    if separate:
        shape = (-1, size, 1 << group.start, count, left.shape[1] // count)
        left = left.reshape(shape).transpose(3, 1, 0, 2, 4).reshape(count, size, -1)
        right = right.reshape(shape).transpose(3, 0, 2, 4, 1).reshape(count, -1, size)
        return (left @ right).reshape(count, -1)
    blocks = (-1, size, left.shape[1] << group.start)
    products = left.reshape(blocks) @ right.reshape(blocks).mT
    return (products.sum(axis=0) if len(products) > 1 else products).reshape(1, -1)


class Layers:
    """All the layers of a circuit, whose matrices and derivatives are computed together.

    Attributes:
        groups: The qubits of each Kronecker factor.
        active: For each layer, the groups that it acts on.
        trained: For each layer, the groups in which it has a free angle.
    """

    def __init__(self, layers: Sequence[Sequence[YRotation | Rotation]], num_qubits: int) -> None:
        self.groups = chunks(num_qubits, FACTOR_QUBITS)
        self._fixed = np.zeros((len(layers), num_qubits))
        free = []
        for index, layer in enumerate(layers):
            for gate in layer:
                if isinstance(gate, YRotation):
                    self._fixed[index, gate.qubits[0]] += gate.angle
                else:
                    free.append((index * num_qubits + gate.qubits[0], gate.angle.position))
        self._places, self._positions = np.array(free, int).reshape(-1, 2).T
        trained = np.zeros(self._fixed.shape, bool)
        trained.flat[self._places] = True
        self.trained = self._groups_with(trained)
        self.active = self._groups_with(trained | (self._fixed != 0))

    def _groups_with(self, marks: Array) -> list[list[int]]:
        table = np.array([marks[:, group].any(axis=1) for group in self.groups])
        return [np.flatnonzero(column).tolist() for column in table.T]

    def factors(self, angles: Array) -> list[Array]:
        """For each group, its Kronecker factor in every layer: (layers, size, size)."""
        free = np.bincount(self._places, angles[self._positions], self._fixed.size)
        half = (self._fixed + free.reshape(self._fixed.shape))[..., None] / 2
        cosines, sines = np.cos(half), np.sin(half)
        result = []
        for group in self.groups:
            width = group.stop - group.start
            flips = np.arange(1 << width) >> np.arange(width)[:, None] & 1
            sizes = np.where(flips, sines[:, group], cosines[:, group]).prod(axis=1)
            flipped, sign, _ = _factor_pattern(width)
            result.append((sizes.take(flipped, axis=1) * sign).reshape(-1, 1 << width, 1 << width))
        return result

    def add_derivatives(self, environments: Sequence[Array], derivatives: Array) -> None:
        """Add each angle's derivative to `derivatives`, (angles, batch).

        `environments` holds (layers, batch, size²) for each group.
        """
        parts = [
            flat @ _factor_pattern(group.stop - group.start)[2]
            for group, flat in zip(self.groups, environments, strict=True)
        ]
        found = np.concatenate(parts, axis=2).mT.reshape(-1, derivatives.shape[1])
        np.add.at(derivatives, self._positions, found[self._places])
