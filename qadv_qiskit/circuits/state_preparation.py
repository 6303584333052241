"""Qiskit's `StatePreparation` instruction, with the tree as its synthesis.

Qiskit's own synthesis can prepare the wrong state when tiny amplitudes sit beside large ones,
and it drops the sign of [−1, 0], which matters once the gate is controlled.
"""

from typing import Any

import numpy as np
from qiskit.circuit import ControlledGate, Gate, QuantumCircuit
from qiskit.circuit.library import StatePreparation

from qadv_qiskit.circuits.tree import append_tree, tree_angles
from qadv_qiskit.numerics.rows import Array


class RealStatePreparation(StatePreparation):
    """Takes |0…0⟩ to a real unit vector."""

    def __init__(self, amplitudes: Array, label: str | None = None) -> None:
        super().__init__(amplitudes, label=label)
        self._amplitudes = amplitudes

    def _define(self) -> None:
        circuit = QuantumCircuit(self.num_qubits)
        append_tree(circuit, tree_angles(self._amplitudes[None])[0])
        self.definition = circuit

    def inverse(self, annotated: bool = False) -> Gate:
        return self.definition.inverse().to_gate(label=f"{self.label}†")

    def controlled(self) -> ControlledGate:
        """The gate with one control, which comes first among its qubits."""
        idle = np.eye(1, len(self._amplitudes))[0]
        tree = QuantumCircuit(self.num_qubits + 1)
        append_tree(tree, tree_angles(np.hstack([idle, self._amplitudes])[None])[0], first_level=1)
        definition = QuantumCircuit(tree.num_qubits).compose(tree, [*range(1, tree.num_qubits), 0])
        return _Controlled(
            f"c{self.name}", tree.num_qubits, [], definition=definition, base_gate=self
        )


class _Controlled(ControlledGate):
    @property
    def params(self) -> list[Any]:
        """None of its own, so that drawings show its label. `base_gate` has the amplitudes."""
        return []

    @params.setter
    def params(self, parameters: list[Any]) -> None:
        pass

    def inverse(self, annotated: bool = False) -> Gate:
        return self.definition.inverse().to_gate()
