"""The stages of a noisy circuit, which act on columns of Pauli coefficients.

Neighbouring gates and channels fuse into a `Block`, which is one small real matrix. What is too
wide for that, or has no circuit, is a `KrausStage`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple, Protocol

import numpy as np

from qadv_qiskit.circuits.channels import Channel
from qadv_qiskit.circuits.gates import Angle, Fixed, Gate, Opaque, Rotation
from qadv_qiskit.engines.exact.blocks import apply_matrices, in_a_row
from qadv_qiskit.engines.exact.paulis import (
    PAULIS,
    bits,
    from_matrices,
    to_matrices,
    transfer_matrix,
)
from qadv_qiskit.numerics.rows import Array

BLOCK_QUBITS = 3


class Angles(NamedTuple):
    """The value of every angle: `shared` has one column, and `varying` has one for each row."""

    shared: Array
    varying: Array

    def of(self, angle: Angle) -> Array:
        """One angle's row. It is a view, so derivatives can be added to it."""
        return (self.varying if angle.varying else self.shared)[angle.position]


class Stage(Protocol):
    """A channel that may depend on some angles."""

    angles: list[Angle]

    def apply(self, angles: Angles, columns: Array, backwards: bool = False) -> Array:
        """States after the stage or, `backwards`, observables before it."""

    def derivatives(self, angles: Angles, states: Array, observables: Array) -> Iterator[Array]:
        """By each of `angles`, for each column, from the states before and observables after."""


@cache
def _rotation_parts(axis: str, place: int, width: int) -> Array:
    """A, B and C, such that a rotation's transfer matrix is A + B·cos θ + C·sin θ."""
    pauli = PAULIS["ixyz".index(axis)]
    unitaries = PAULIS[0], (PAULIS[0] - 1j * pauli) / np.sqrt(2), pauli
    none, quarter, half = (
        apply_matrices(transfer_matrix(unitary[None])[None], bits([place]), np.eye(4**width))
        for unitary in unitaries
    )
    constant = (none + half) / 2
    return np.array([constant, none - constant, quarter - constant])


class Block:
    """Gates and channels on a few qubits.

    Its matrix is a fixed one times a factor for each rotation, which holds what is fixed after it.
    """

    def __init__(self, gates: Sequence[Gate], transfers: dict[Hashable, Array]) -> None:
        qubits = sorted({qubit for gate in gates for qubit in gate.qubits})
        self._bits, self.angles = bits(qubits), []
        self._is_lowest = qubits == list(range(len(qubits)))
        identity = np.eye(4 ** len(qubits))
        pieces = [identity[None]]
        for gate in gates:
            places = [qubits.index(qubit) for qubit in gate.qubits]
            if isinstance(gate, Rotation):
                self.angles.append(gate.angle)
                pieces.append(_rotation_parts(gate.axis, places[0], len(qubits)))
                continue
            assert isinstance(gate, Fixed | Channel)
            if (key := (gate.kraus.shape, gate.kraus.tobytes())) not in transfers:
                transfers[key] = transfer_matrix(gate.kraus)[None]
            pieces[-1] = apply_matrices(transfers[key], bits(places), identity) @ pieces[-1]
        self._first, self._parts = pieces[0], pieces[1:]

    def _factors(self, angles: Angles, derivative: bool = False) -> list[Array]:
        """For each rotation, its factor or that factor's derivative: (rows or 1, size, size)."""
        factors = []
        for angle, parts in zip(self.angles, self._parts, strict=True):
            value = angles.of(angle)
            cosine, sine = np.cos(value), np.sin(value)
            weights = (0 * value, -sine, cosine) if derivative else (value**0, cosine, sine)
            flat = np.array(weights).T @ parts.reshape(3, -1)
            factors.append(flat.reshape(-1, *parts.shape[1:]))
        return factors

    def apply(self, angles: Angles, columns: Array, backwards: bool = False) -> Array:
        matrix = reduce(lambda so_far, factor: factor @ so_far, self._factors(angles), self._first)
        matrix = matrix.mT if backwards else matrix
        if self._is_lowest and len(matrix) == columns.shape[1] == 1:  # one long product
            return (columns.reshape(-1, matrix.shape[1]) @ matrix[0].T).reshape(-1, 1)
        return apply_matrices(matrix, self._bits, columns)

    def _by_own_qubits(self, columns: Array) -> Array:
        """(columns, this block's index, the index of the other qubits)."""
        width = len(columns).bit_length() - 1
        front = [width, *(width - 1 - bit for bit in reversed(self._bits))]
        grid = np.moveaxis(columns.reshape(*(2,) * width, -1), front, range(len(front)))
        return grid.reshape(columns.shape[1], 1 << len(self._bits), -1)

    def _environment(self, states: Array, observables: Array) -> Array:
        """For each column, the derivative of the output by each entry of the block's matrix."""
        size, below = 1 << len(self._bits), 1 << self._bits[0]
        if states.shape[1] == observables.shape[1] == 1 and in_a_row(self._bits) and below >= 16:
            left, right = observables.reshape(-1, size, below), states.reshape(-1, size, below)
            return (left @ right.mT).sum(axis=0, keepdims=True)  # which moves no entries
        return self._by_own_qubits(observables) @ self._by_own_qubits(states).mT

    def derivatives(self, angles: Angles, states: Array, observables: Array) -> Iterator[Array]:
        environment = self._environment(states, observables)
        factors, before = self._factors(angles), [self._first]
        for factor in factors[:-1]:
            before.append(factor @ before[-1])
        found = []
        steps = zip(factors, self._factors(angles, derivative=True), before, strict=True)
        for factor, derivative, earlier in reversed(list(steps)):
            found.append((environment * (derivative @ earlier)).sum(axis=(1, 2)))
            environment = factor.mT @ environment
        return reversed(found)


class KrausStage:
    """One gate or channel, applied to the matrices themselves."""

    def __init__(self, gate: Fixed | Channel | Opaque) -> None:
        self._gate = gate
        self.angles = list(gate.angles.values()) if isinstance(gate, Opaque) else []

    def _points(self, angles: Angles) -> Array:
        return np.column_stack(np.broadcast_arrays(*map(angles.of, self.angles)))

    def _operators(self, angles: Angles) -> Array:
        """(operators, rows or 1, size, size)."""
        if isinstance(self._gate, Opaque):
            return np.array([[self._gate.matrix(point) for point in self._points(angles)]])
        return self._gate.kraus[:, None]

    def _sandwiched(self, lefts: Array, rights: Array, columns: Array) -> Array:
        """The Hermitian part of Σ left · ρ · right†."""
        matrices = to_matrices(columns)
        size, qubits = matrices.shape[1], self._gate.qubits
        row_bits = [qubit + size.bit_length() - 1 for qubit in qubits]
        flat = matrices.reshape(len(matrices), -1).T
        total = sum(
            apply_matrices(right.conj(), qubits, apply_matrices(left, row_bits, flat))
            for left, right in zip(lefts, rights, strict=True)
        )
        return from_matrices(np.transpose(total).reshape(-1, size, size))

    def apply(self, angles: Angles, columns: Array, backwards: bool = False) -> Array:
        operators = self._operators(angles)
        if backwards:
            operators = operators.conj().mT
        return self._sandwiched(operators, operators, columns)

    def derivatives(self, angles: Angles, states: Array, observables: Array) -> Iterator[Array]:
        assert isinstance(self._gate, Opaque)
        operators, points = self._operators(angles), self._points(angles)
        for index in range(len(self.angles)):
            derivative = np.array([[self._gate.derivative(point, index) for point in points]])
            yield 2 * (observables * self._sandwiched(derivative, operators, states)).sum(axis=0)


def _is_fusible(gate: Gate) -> bool:
    return not isinstance(gate, Opaque) and len(gate.qubits) <= BLOCK_QUBITS


def _groups(gates: Iterable[Gate]) -> list[list[Gate]]:
    """The gates in time order, gathered into groups that are no wider than their widest gate."""
    groups: list[list[Gate]] = []
    spans: list[set[int]] = []
    latest: dict[int, int] = {}  # for each qubit, the last group that acts on it
    for gate in gates:
        earlier = {latest[qubit] for qubit in gate.qubits if qubit in latest}
        open_ones = [i for i in sorted(earlier) if _is_fusible(gate) and _is_fusible(groups[i][0])]
        if len(earlier) == len(open_ones) == 1 and spans[open_ones[0]].issuperset(gate.qubits):
            groups[open_ones[0]].append(gate)
            continue
        group: list[Gate] = []
        for index in open_ones:  # one moves up to the gate if nothing stands in its way
            if all(qubit in gate.qubits and latest[qubit] == index for qubit in spans[index]):
                group += groups[index]
                groups[index] = []
        latest.update(dict.fromkeys(gate.qubits, len(groups)))
        groups.append([*group, gate])
        spans.append(set(gate.qubits))
    return [group for group in groups if group]


def fuse(gates: Iterable[Gate]) -> list[Stage]:
    """The stages of some gates, for any weights and inputs."""
    transfers: dict[Hashable, Array] = {}
    stages: list[Stage] = []
    for group in _groups(gates):
        first = group[0]
        if isinstance(first, Rotation) or _is_fusible(first):
            stages.append(Block(group, transfers))
        else:
            stages.append(KrausStage(first))
    return stages
