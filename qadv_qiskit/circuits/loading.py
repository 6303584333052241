"""Parameterised circuits that load amplitudes, exactly or with fewer gates.

With an ancilla, a loader prepares (|0⟩|first⟩ + |1⟩|second⟩)/√2 from two branches. The ancilla is
the last qubit of the circuit; on a line it sits before qubit 0.

A qubit that is unentangled within each branch needs only a rotation that the ancilla controls. On
a line, the ancilla's value starts at the far end and walks down the qubits, at two gates each.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.circuits.line import (
    append_line,
    extend_line,
    line_angles,
    line_cost,
    line_parameters,
    reduce_line,
)
from qadv_qiskit.circuits.tree import append_level, append_tree, detours, tree_angles
from qadv_qiskit.numerics.rows import Array, dots, unit


def append_controlled_z(circuit: QuantumCircuit, qubits: Collection[int], line: bool) -> None:
    """Z on each of `qubits`, controlled by the ancilla. On a line, their parity travels to it."""
    ancilla = circuit.num_qubits - 1
    if not line:
        circuit.cz(ancilla, sorted(qubits))
        return
    ladder = []
    for qubit in range(max(qubits), 0, -1):
        ladder += [(qubit - 1, qubit)] * (qubit - 1 not in qubits) + [(qubit, qubit - 1)]
    for pair in ladder:
        circuit.cx(*pair)
    circuit.cz(ancilla, 0)
    for pair in reversed(ladder):
        circuit.cx(*pair)


def _split_off(states: Array, count: int) -> tuple[Array, list[Array]]:
    """The nearest states in which the top `count` qubits are unentangled, one qubit at a time.

    Returns the rest, not normalised, and the Y angle of each of those qubits, lowest first.
    """
    angles: list[Array] = []
    for _ in range(count):
        zero, one = np.split(states, 2, axis=-1)
        angle = np.arctan2(2 * dots(zero, one), dots(zero, zero) - dots(one, one))
        states = np.cos(angle / 2)[..., None] * zero + np.sin(angle / 2)[..., None] * one
        angles.insert(0, angle)
    return states, angles


def _walk_angles(wanted: Array) -> Array:
    """The rotations before and after the CZ that leave a qubit at the Y angle of its branch.

    The qubit starts as a copy of the ancilla, so at the angle π in the second branch.
    """
    first, second = wanted.T
    return np.column_stack([first - second - np.pi, first + second + np.pi]) / 2


@dataclass(frozen=True)
class Loader:
    """One circuit for all real inputs.

    Attributes:
        num_qubits: Data qubits.
        line: Use only gates between neighbours. Otherwise use the tree, which simulates faster.
        dropped: How many top qubits are loaded unentangled. Each about halves the gates. Zero is
            exact, and is the only choice for the tree. `num_qubits − 1` loads product states.
    """

    num_qubits: int
    ancilla: bool
    line: bool
    dropped: int = 0

    @property
    def _core(self) -> int:
        return self.num_qubits - self.dropped

    @property
    def wires(self) -> list[int]:
        """The circuit's qubits in their order on the line."""
        return [self.num_qubits] * self.ancilla + list(range(self.num_qubits))

    @property
    def _walks(self) -> bool:
        return self.ancilla and self.dropped > 0

    @property
    def size(self) -> int:
        """The number of angles."""
        width = self._core + self.ancilla
        if not self.line:
            return (1 << width) - 1
        if self._walks:
            return line_parameters(width) - line_parameters(2) + 2 * (self.dropped + 1)
        return line_parameters(width) + self.dropped

    @property
    def cost(self) -> int:
        """Two-qubit gates on a line."""
        walk = 2 * (self.num_qubits - 1) if self._walks else 0
        return line_cost(self._core + self.ancilla) + walk

    def append(self, circuit: QuantumCircuit, angles: Sequence[Any]) -> None:
        """Add the gates to an empty circuit."""
        core_wires = self.wires[: self._core + self.ancilla]
        if not self.line:
            append_tree(circuit, angles)
        elif self._walks:
            remaining = iter(angles)
            self._append_walk(circuit, remaining)
            extend_line(circuit, core_wires, remaining, prepared=2)
        else:
            append_line(circuit, core_wires, angles)
            for qubit, angle in enumerate(angles[self.size - self.dropped :], start=self._core):
                circuit.ry(angle, qubit)

    def _append_walk(self, circuit: QuantumCircuit, angles: Iterator[Any]) -> None:
        """Prepare the dropped qubits and qubit 0, and leave the rest of the core at |0⟩."""
        circuit.h(self.num_qubits - 1)
        for qubit, following in pairwise(reversed(self.wires)):
            circuit.cx(qubit, following)
            if 0 < qubit < self._core:
                circuit.cx(following, qubit)
            else:
                circuit.ry(next(angles), qubit)
                circuit.cz(following, qubit)
                circuit.ry(next(angles), qubit)

    def angles(self, branches: Array) -> Array:
        """The angles for unit vectors shaped (rows, branches, amplitudes)."""
        if not self.line:
            return tree_angles(branches.reshape(len(branches), -1))
        core, top = _split_off(branches, self.dropped)
        states = unit(core).mT.reshape(len(branches), -1)
        if not self._walks:
            return np.hstack([line_angles(states), *top])
        pair, rest = reduce_line(states, prepared=2)
        lowest = 2 * np.arctan2(pair[:, 2:], pair[:, :2])
        steps = [_walk_angles(wanted) for wanted in (*reversed(top), lowest)]
        return np.hstack([*steps, rest])

    def loaded(self, states: Array) -> Array:
        """The unit vectors that the circuit prepares when it is asked for `states`."""
        result, top = _split_off(states, self.dropped)
        for angle in top:
            half = angle[..., None] / 2
            result = np.concatenate([np.cos(half) * result, np.sin(half) * result], axis=-1)
        return unit(result)

    def fidelity(self, states: Array) -> Array:
        """How well each unit vector is loaded."""
        if not self.dropped:
            return np.ones(len(states))
        core, _ = _split_off(states, self.dropped)
        return np.minimum(dots(core, core), 1)


@dataclass(frozen=True)
class PointerLoader(Loader):
    """A tree with half the gates, for when the first branch is a basis state.

    Both branches go down the second one's tree. In the first, the qubits above each level are
    definite, so one rotation under the ancilla's control corrects what that level did.
    """

    ancilla: bool = True
    line: bool = False

    @property
    def size(self) -> int:
        return (1 << self.num_qubits) - 1 + 2 * self.num_qubits

    def append(self, circuit: QuantumCircuit, angles: Sequence[Any]) -> None:
        ancilla, halves = self.num_qubits, iter(angles[(1 << self.num_qubits) - 1 :])
        circuit.h(ancilla)
        for level in range(self.num_qubits):
            append_level(circuit, angles, level, self.num_qubits)
            for _ in range(2):  # they add where the ancilla is 0, and cancel where it is 1
                circuit.ry(next(halves), ancilla - 1 - level)
                circuit.cx(ancilla, ancilla - 1 - level)

    def angles(self, branches: Array) -> Array:
        corrections = detours(branches[:, 1], branches[:, 0].argmax(axis=1))
        return np.hstack([tree_angles(branches[:, 1]), corrections.repeat(2, axis=1) / 2])
