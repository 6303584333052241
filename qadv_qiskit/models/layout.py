"""Circuits that were transpiled for a device, read as the logical circuits that they came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import PauliList, SparsePauliOp

from qadv_qiskit.errors import InputError
from qadv_qiskit.models.readouts.paulis import pauli_sums

_IDLE = ("barrier", "delay")


@dataclass(frozen=True)
class Layout:
    """Where a transpiled circuit sits on its device.

    Attributes:
        physical: The device's number for each active qubit. Those that hold the logical qubits at
            the start come first, in order, so an input state is loaded as it would have been.
        final: The device's qubit that holds each logical qubit at the end.
        device_qubits: The width of the device.
    """

    physical: tuple[int, ...]
    final: tuple[int, ...]
    device_qubits: int

    @classmethod
    def of(cls, circuit: QuantumCircuit) -> Layout | None:
        """The circuit's layout, if it has one."""
        if circuit.layout is None:
            return None
        initial = circuit.layout.initial_index_layout(filter_ancillas=True)
        final = circuit.layout.final_index_layout()
        steps = [step for step in circuit.data if step.name not in (*_IDLE, "measure")]
        used = {circuit.find_bit(qubit).index for step in steps for qubit in step.qubits}
        ancillas = sorted(used.union(final).difference(initial))
        return cls((*initial, *ancillas), tuple(final), circuit.num_qubits)

    def active_circuit(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """The circuit on its active qubits, with its measurements."""
        place = {circuit.qubits[qubit]: index for index, qubit in enumerate(self.physical)}
        active = QuantumCircuit(len(place))
        active.add_bits(circuit.clbits)
        for register in circuit.cregs:
            active.add_register(register)
        for step in circuit.data:
            if step.name not in _IDLE and step.qubits and step.qubits[0] in place:
                active.append(step.operation, [place[q] for q in step.qubits], step.clbits)
        return active

    def active_observables(self, observables: Any) -> list[SparsePauliOp]:
        """Observables on the device's qubits or, if fewer, on the logical ones, as active ones."""
        return [self._active_observable(operator) for operator in pauli_sums(observables)]

    def _active_observable(self, operator: SparsePauliOp) -> SparsePauliOp:
        if operator.num_qubits not in (self.device_qubits, len(self.final)):
            raise InputError(
                f"An observable acts on {operator.num_qubits} qubit(s), but the circuit has "
                f"{len(self.final)} logical qubit(s), on a device of {self.device_qubits}."
            )
        if operator.num_qubits < self.device_qubits:
            operator = operator.apply_layout(list(self.final), self.device_qubits)
        x, z, kept = operator.paulis.x, operator.paulis.z, list(self.physical)
        read = (x | z).any(axis=0)
        if read.any() and not read[kept].any():
            raise InputError(
                f"An observable reads only idle qubits. The circuit ends on qubits "
                f"{list(self.final)}: give it on the logical qubits, or use apply_layout."
            )
        # Idle qubits stay in |0⟩, where Z is one and X and Y are zero.
        survives = ~np.delete(x, kept, axis=1).any(axis=1)
        paulis = PauliList.from_symplectic(z[:, kept], x[:, kept])
        return SparsePauliOp(paulis, operator.coeffs * survives)
