"""Runs of CX, X, SWAP and diagonal gates: tables of phases, then one permutation.

Every diagonal gate in a run is a product of rotations exp(−½i·angle·Z string), where the string
is a mask over the qubits as they stood at the start of the run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qadv_qiskit.circuits.gates import Rotation
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.numerics.walsh import signs, walsh

# Up to this many entries, one exponential an entry beats building the table by doubling.
_DIRECT_ENTRIES = 8192


class PermutationGate(NamedTuple):
    """A CX, X or SWAP gate."""

    qubits: tuple[int, ...]
    name: str


class ZRotation(NamedTuple):
    """A rotation by a fixed angle about the Z string on `qubits`."""

    qubits: tuple[int, ...]
    angle: float


def _exp_i(angles: Array) -> Array:
    """exp(i·angles), from one tangent an entry."""
    tangent = np.tan(angles / 2)
    scale = 2 / (1 + tangent * tangent)
    result = np.empty(angles.shape, complex)
    np.subtract(scale, 1, out=result.real)
    np.multiply(scale, tangent, out=result.imag)
    return result


def _doubled(terms: list[tuple[int, Array]]) -> Array:
    """Π phase^(±1) over Z strings sorted by mask, on a grid with an axis for each qubit."""
    top = terms[-1][0].bit_length() - 1
    if top < 0:
        return terms[0][1]
    rest = [term for term in terms if term[0] >> top == 0]
    half = _doubled([(mask ^ 1 << top, phase) for mask, phase in terms[len(rest) :]])
    half = half.reshape((1,) * (top + 1 - half.ndim) + half.shape)
    both = np.empty((2, *half.shape), complex)
    both[0] = half
    np.conjugate(half, out=both[1])
    return both * _doubled(rest) if rest else both


class DataPhase:
    """A diagonal that differs between samples, made from the varying angles at `positions`.

    Args:
        terms: For each rotation, the mask of its Z string, its angle's position, and its sign.
        width: The number of qubits.
    """

    def __init__(self, terms: Sequence[tuple[int, int, int]], width: int) -> None:
        masks, positions, directions = np.array(terms).T
        self._masks, rows = np.unique(masks, return_inverse=True)
        self.positions, columns = np.unique(positions, return_inverse=True)
        self._mixing = np.zeros((len(self._masks), len(self.positions)))
        np.add.at(self._mixing, (rows, columns), directions)
        self._width = width
        low = min(width, 10)
        self._low = signs(self._masks, 1 << low)
        self._high = signs(self._masks >> low, 1 << (width - low))

    def table(self, angles: Array) -> Array:
        """The diagonal, (amplitudes, batch)."""
        phases = self._mixing @ angles[self.positions] / -2
        count = phases.shape[1]
        if self._width <= 10 and count << self._width <= _DIRECT_ENTRIES:
            return _exp_i(self._low.T @ phases)
        grid = _doubled(list(zip(self._masks.tolist(), _exp_i(phases), strict=True)))
        return np.broadcast_to(grid, (2,) * self._width + (count,)).reshape(-1, count)

    def generators(self) -> Array:
        """The real diagonals G in exp(−i·Σ angle·G): (positions, amplitudes)."""
        return self._mixing.T @ signs(self._masks, 1 << self._width) / 2

    def derivatives(self, sensitivity: Array) -> Array:
        """The derivative by each angle, from Im(dual* · state) beside the gate."""
        parts = self._low @ sensitivity.reshape(self._high.shape[1], self._low.shape[1], -1)
        total = parts[0] if len(parts) == 1 else np.einsum("th,htb->tb", self._high, parts)
        return self._mixing.T @ total


class Phase(NamedTuple):
    """One of the diagonals in `Phases`, and whether it has a free angle."""

    number: int
    trained: bool


class Permutation(NamedTuple):
    """A permutation: amplitude i comes from `source[i]` and goes to `target[i]`."""

    source: Array
    target: Array


class Phases:
    """Turns runs into stages, and holds the diagonals that all samples share.

    A diagonal's angles are its Walsh spectrum, so one transform gives many diagonals, and one
    gives the derivatives by all their angles.
    """

    def __init__(
        self, runs: Sequence[Sequence[PermutationGate | ZRotation | Rotation]], width: int
    ) -> None:
        self._width, self.count = width, 0
        self._data: dict[tuple[tuple[int, int, int], ...], DataPhase] = {}
        self._permutations: dict[tuple[tuple[int, int], ...], Permutation] = {}
        # Rows of (place in the flat spectra, angle's position or −1 for the number one, factor).
        self._terms: list[tuple[int, int, float]] = []
        self.stages = [self._fuse(run) for run in runs]
        places, positions, self._factors = np.array(self._terms, float).reshape(-1, 3).T
        self._places, self._positions = places.astype(int), positions.astype(int)

    def _fuse(
        self, run: Sequence[PermutationGate | ZRotation | Rotation]
    ) -> list[Phase | DataPhase | Permutation]:
        # Each wire holds the parity of some of the starting bits, and a sign for having flipped.
        start = [(1 << qubit, 1) for qubit in range(self._width)]
        wires, offset = start.copy(), self.count << self._width
        shared: list[tuple[int, int, float]] = []
        data = []
        for gate in run:
            first, last = gate.qubits[0], gate.qubits[-1]
            mask, sign = wires[first]
            if isinstance(gate, ZRotation):
                for qubit in gate.qubits[1:]:
                    mask, sign = mask ^ wires[qubit][0], sign * wires[qubit][1]
                shared.append((offset + mask, -1, sign * gate.angle))
            elif isinstance(gate, Rotation) and gate.angle.varying:
                data.append((mask, gate.angle.position, sign))
            elif isinstance(gate, Rotation):
                shared.append((offset + mask, gate.angle.position, sign))
            elif gate.name == "cx":
                wires[last] = (wires[last][0] ^ mask, wires[last][1] * sign)
            elif gate.name == "x":
                wires[first] = (mask, -sign)
            else:
                wires[first], wires[last] = wires[last], wires[first]
        stages: list[Phase | DataPhase | Permutation] = []
        if shared:
            trained = any(position >= 0 for _, position, _ in shared)
            stages.append(Phase(self.count, trained))
            self._terms += shared
            self.count += 1
        if key := tuple(sorted(data)):
            if key not in self._data:
                self._data[key] = DataPhase(key, self._width)
            stages.append(self._data[key])
        if wires != start:
            if tuple(wires) not in self._permutations:
                self._permutations[tuple(wires)] = self._permutation(wires)
            stages.append(self._permutations[tuple(wires)])
        return stages

    def _permutation(self, wires: Sequence[tuple[int, int]]) -> Permutation:
        target = np.array([sum((sign < 0) << place for place, (_, sign) in enumerate(wires))])
        for qubit in range(self._width):
            step = sum((mask >> qubit & 1) << place for place, (mask, _) in enumerate(wires))
            target = np.concatenate([target, target ^ step])
        source = np.empty_like(target)
        source[target] = np.arange(len(target))
        return Permutation(source, target)

    def _within(self, first: int, stop: int) -> tuple[Array, Array]:
        """Which terms belong to these diagonals, and their places counted from the first."""
        places = self._places - (first << self._width)
        inside = (places >= 0) & (places < (stop - first) << self._width)
        return inside, places[inside]

    def tables(self, angles: Array, first: int, stop: int) -> Array:
        """Diagonals `first` to `stop`, (diagonals, amplitudes, 1); real if they all can be."""
        inside, places = self._within(first, stop)
        term_angles = np.append(angles, 1.0)[self._positions] * self._factors
        spectra = np.bincount(places, term_angles[inside] / -2, (stop - first) << self._width)
        phases = walsh(spectra.reshape(-1, 1 << self._width))
        tables = _exp_i(phases - phases[:, :1])[..., None]
        return tables if (np.abs(tables.imag) > 1e-14).any() else tables.real.copy()

    def add_derivatives(self, sensitivities: Array, first: int, derivatives: Array) -> None:
        """Add each angle's derivative to `derivatives`, (angles, batch).

        `sensitivities` is Im(dual* · state) beside some diagonals from `first` on:
        (diagonals, batch, amplitudes).
        """
        inside, places = self._within(first, first + len(sensitivities))
        by_string = walsh(sensitivities).mT.reshape(-1, sensitivities.shape[1])
        found = by_string[places] * self._factors[inside, None]
        free = self._positions[inside] >= 0
        np.add.at(derivatives, self._positions[inside][free], found[free])
