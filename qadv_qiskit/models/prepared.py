"""Input states that circuits prepare, run on a circuit engine with no amplitude loader.

Each input circuit, a rotation on every qubit and the model's own circuit make one model whose data
are gate angles. Circuits that differ only in their angles share such a model, and so share jobs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

from qadv_qiskit.circuits.gates import unitary_part
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.states import state_objects
from qadv_qiskit.numerics.rows import Array

if TYPE_CHECKING:
    from qadv_qiskit.models.model import Model


def input_circuits(X: Any) -> list[QuantumCircuit] | None:
    """The items of `X`, if they are all circuits."""
    items = state_objects(X)
    return items if items and all(isinstance(item, QuantumCircuit) for item in items) else None


def append_rotations(circuit: QuantumCircuit, angles: Sequence[Any] | Array) -> None:
    """RX, RY and RZ on each qubit in turn, by three of the angles each."""
    for qubit in range(circuit.num_qubits):
        circuit.rx(angles[3 * qubit], qubit)
        circuit.ry(angles[3 * qubit + 1], qubit)
        circuit.rz(angles[3 * qubit + 2], qubit)


def _angles_of(step: Any) -> list[float]:
    return [float(value) for value in step.params] if step.is_standard_gate() else []


def _structure(circuit: QuantumCircuit) -> tuple[Any, ...]:
    """What circuits have in common if they differ only in the angles of standard gates."""
    return tuple(
        (step.name, step.qubits, None if step.is_standard_gate() else step.matrix.tobytes())
        for step in circuit.data
    )


class Group(NamedTuple):
    """Some circuits, with the model whose inputs are their angles and then the rotations'."""

    model: Model
    places: Array
    batch: Batch


def _shared_model(model: Model, first: QuantumCircuit, differs: Array) -> Model:
    count = int(differs.sum())
    inputs = ParameterVector("_input_state", count + 3 * model.num_qubits)
    circuit, free, marks = QuantumCircuit(model.num_qubits), iter(inputs), iter(differs)
    for step in first.data:
        operation = step.operation
        if angles := [next(free) if next(marks) else angle for angle in _angles_of(step)]:
            operation = operation.base_class(*angles)
        circuit.append(operation, step.qubits)
    append_rotations(circuit, inputs[count:])
    own = model.circuit
    circuit.add_bits(own.clbits)
    return type(model)(
        circuit.compose(own),
        model.readout,
        inputs=inputs,
        weights=dict(zip(model.weight_parameters, model.weights, strict=True)),
        classes=model.classes,
        decision=model.decision,
    )


class PreparedStates:
    """A model that takes states, and the circuits that prepare them."""

    def __init__(self, model: Model, circuits: Sequence[QuantumCircuit]) -> None:
        if not model.encoding.is_state or model.preprocessing.matrix is not None:
            raise InputError(
                "States as data need a model with amplitude encoding and no preprocessing."
            )
        if circuits[0].num_qubits != model.num_qubits:
            raise InputError(
                f"The input circuits have {circuits[0].num_qubits} qubits, but the model has "
                f"{model.num_qubits}."
            )
        self.circuits = [unitary_part(circuit) for circuit in circuits]
        members: dict[tuple[Any, ...], list[int]] = {}
        for number, circuit in enumerate(self.circuits):
            members.setdefault(_structure(circuit), []).append(number)
        self._families = []
        for numbers in members.values():
            steps = [self.circuits[number].data for number in numbers]
            angles = np.array([[a for step in data for a in _angles_of(step)] for data in steps])
            differs = np.ptp(angles, axis=0) > 0
            shared = _shared_model(model, self.circuits[numbers[0]], differs)
            self._families.append((shared, np.array(numbers), angles[:, differs]))

    def groups(self, numbers: Array, rotations: Array) -> Iterator[Group]:
        """The circuits with these numbers, each followed by its row of `rotations`."""
        for model, members, angles in self._families:
            if len(places := np.flatnonzero(np.isin(numbers, members))):
                own = angles[np.searchsorted(members, numbers[places])]
                yield Group(model, places, model.batch(np.hstack([own, rotations[places]])))
