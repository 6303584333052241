"""Parameterised circuits that load amplitudes, exactly or with fewer gates.

With an ancilla, a loader prepares (|0⟩|first⟩ + |1⟩|second⟩)/√2 from two branches. The ancilla is
the last qubit of the circuit; on a line it sits before qubit 0.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.circuits.line import append_line, line_angles, line_cost, line_parameters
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


@dataclass(frozen=True)
class Loader:
    """One circuit for all real inputs.

    Attributes:
        num_qubits: Data qubits.
        line: Use only gates between neighbours. Otherwise use the tree, which simulates faster.
        dropped: How many top qubits are loaded unentangled. Each about halves the gates. Zero is
            exact, and is the only choice for the tree.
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
    def size(self) -> int:
        """The number of angles."""
        width = self._core + self.ancilla
        core = line_parameters(width) if self.line else (1 << width) - 1
        return core + self.dropped * (1 + self.ancilla)

    @property
    def cost(self) -> int:
        """Two-qubit gates on a line."""
        bridge = 4 * self._core + 2 * self.dropped - 1 if self.ancilla and self.dropped else 0
        return line_cost(self._core + self.ancilla) + bridge

    def append(self, circuit: QuantumCircuit, angles: Sequence[Any]) -> None:
        """Add the gates to an empty circuit."""
        if not self.line:
            append_tree(circuit, angles)
            return
        top, width = range(self._core, self.num_qubits), self._core + self.ancilla
        append_line(circuit, self.wires[:width], angles)
        rest = iter(angles[line_parameters(width) :])
        for qubit in top:
            circuit.ry(next(rest), qubit)
        if self.ancilla and self.dropped:
            append_controlled_z(circuit, top, line=True)
            for qubit in top:
                circuit.ry(next(rest), qubit)

    def angles(self, branches: Array) -> Array:
        """The angles for unit vectors shaped (rows, branches, amplitudes)."""
        if not self.line:
            return tree_angles(branches.reshape(len(branches), -1))
        core, top = _split_off(branches, self.dropped)
        turns = [angle[:, :1] for angle in top]
        if self.ancilla:
            turns = [(a[:, :1] + sign * a[:, 1:]) / 2 for sign in (-1, 1) for a in top]
        return np.hstack([line_angles(unit(core).mT.reshape(len(branches), -1)), *turns])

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
        turns = detours(branches[:, 1], branches[:, 0].argmax(axis=1))
        return np.hstack([tree_angles(branches[:, 1]), turns.repeat(2, axis=1) / 2])
