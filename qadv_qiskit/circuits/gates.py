"""A user's circuit as a flat list of four kinds of gate, which every engine works from."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import RXGate, RYGate, RZGate, UnitaryGate

from qadv_qiskit.circuits.channels import Channel, is_channel, kraus_operators
from qadv_qiskit.circuits.expressions import Expressions
from qadv_qiskit.circuits.operations import exact_definition, free_parameters, matrix_of
from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array

_AXES = {"rx": "x", "ry": "y", "rz": "z", "p": "z", "u1": "z"}
_ROTATIONS = {"x": RXGate, "y": RYGate, "z": RZGate}
_IGNORED = {"barrier", "delay", "id", "global_phase"}
# An eighth-order central difference, for the matrix of a gate that has no circuit.
_STENCIL = ((1, 4 / 5), (2, -1 / 5), (3, 4 / 105), (4, -1 / 280))
_STEP = 1e-3


class Fixed(NamedTuple):
    """A gate with no free parameter."""

    qubits: tuple[int, ...]
    operation: Any
    matrix: Array

    @property
    def kraus(self) -> Array:
        """The gate as a channel with one Kraus operator."""
        return self.matrix[None]


class Angle(NamedTuple):
    """A position among the angles that depend on the data (`varying`), or among the others."""

    varying: bool
    position: int


class Rotation(NamedTuple):
    """exp(−i·angle·P/2) on one qubit, where P is the Pauli named by `axis`."""

    qubits: tuple[int, ...]
    axis: str
    angle: Angle


class Opaque(NamedTuple):
    """A parameterised gate that has a matrix but no exact circuit."""

    qubits: tuple[int, ...]
    operation: Any
    angles: dict[int, Angle]

    def matrix(self, values: Sequence[float] | Array) -> Array:
        """The matrix where the free parameters take `values`."""
        bound, parameters = copy.copy(self.operation), list(self.operation.params)
        for position, value in zip(self.angles, values, strict=True):
            parameters[position] = float(value)
        bound.params = parameters
        return matrix_of(bound)

    def derivative(self, values: Array, index: int) -> Array:
        """The derivative of `matrix` by the free parameter at `index` in `values`."""
        step = _STEP * np.eye(len(values))[index]
        differences = [
            weight * (self.matrix(values + count * step) - self.matrix(values - count * step))
            for count, weight in _STENCIL
        ]
        return np.sum(differences, axis=0) / _STEP


Gate = Fixed | Rotation | Opaque | Channel


class GateList:
    """The gates and channels of a circuit, up to a global phase.

    Attributes:
        gates: In time order.
        shared: The angles that depend on the weights alone, as expressions in the weights.
        varying: The other angles, as expressions in the inputs and then the weights.
        measured: For each classical bit that a final measurement writes, its qubit.
    """

    def __init__(
        self, circuit: QuantumCircuit, inputs: Sequence[Parameter], weights: Sequence[Parameter]
    ) -> None:
        self.num_qubits: int = circuit.num_qubits
        self.measured: dict[int, int] = {}
        self._inputs = set(inputs)
        self._expressions: tuple[list[ParameterExpression], ...] = ([], [])
        self._positions: dict[ParameterExpression, int] = {}
        self._finished: set[int] = set()
        self.gates = list(
            self._lower(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
        )
        self.shared = Expressions(self._expressions[0], {p: i for i, p in enumerate(weights)})
        everything = {p: i for i, p in enumerate([*inputs, *weights])} if inputs else {}
        self.varying = Expressions(self._expressions[1], everything)

    def _angle(self, expression: ParameterExpression) -> Angle:
        varying = bool(self._inputs) and not self._inputs.isdisjoint(expression.parameters)
        known = self._expressions[varying]
        try:
            position = self._positions.setdefault(expression, len(known))
        except OverflowError:  # Qiskit cannot hash one that folds to a negative number: 0*x - 1
            position = len(known)
        if position == len(known):
            known.append(expression)
        return Angle(varying, position)

    def _lower(
        self, circuit: QuantumCircuit, wires: Sequence[int], bits: Sequence[int]
    ) -> Iterator[Gate]:
        place = dict(zip([*circuit.qubits, *circuit.clbits], [*wires, *bits], strict=True))
        for step in circuit.data:
            name, qubits = step.name, tuple([place[qubit] for qubit in step.qubits])
            if name in _IGNORED:
                continue
            if name == "measure":
                self._finished.add(qubits[0])
                self.measured[place[step.clbits[0]]] = qubits[0]
                continue
            if name == "reset" or (step.is_control_flow() and name != "box"):
                raise InputError(f"The circuit must be unitary, but it holds a {name!r}.")
            if self._finished and (late := self._finished.intersection(qubits)):
                raise InputError(
                    f"The circuit must be unitary, but it holds a mid-circuit measurement: "
                    f"{name!r} follows a 'measure' on qubit {min(late)}."
                )
            standard, parameters = step.is_standard_gate(), step.params
            if standard and not step.is_parameterized():
                if not np.isfinite([float(value) for value in parameters]).all():
                    raise InputError(f"A {name!r} gate has an angle that is NaN or infinite.")
                yield Fixed(qubits, step.operation, step.matrix)
            elif standard and name in _AXES:
                yield Rotation(qubits, _AXES[name], self._angle(parameters[0]))
            elif standard and name in ("u", "u3"):
                theta, phi, lam = parameters
                euler = QuantumCircuit(1)
                euler.rz(lam, 0)
                euler.ry(theta, 0)
                euler.rz(phi, 0)
                yield from self._lower(euler, qubits, ())
            else:
                yield from self._lower_block(
                    step.operation, qubits, [place[b] for b in step.clbits]
                )

    def _lower_block(
        self, operation: Any, qubits: tuple[int, ...], bits: Sequence[int]
    ) -> Iterator[Gate]:
        free = free_parameters(operation)
        if is_channel(operation):
            yield Channel(qubits, kraus_operators(operation))
        elif operation.name == "annotated" and free:
            from qiskit.transpiler.passes import HighLevelSynthesis

            holder = QuantumCircuit(len(qubits))
            holder.append(operation, holder.qubits)
            yield from self._lower(HighLevelSynthesis()(holder), qubits, ())
        elif (definition := exact_definition(operation)) is not None:
            yield from self._lower(definition, qubits, bits)
        elif free:
            gate = Opaque(qubits, operation, {i: self._angle(value) for i, value in free.items()})
            gate.matrix([0.5] * len(free))  # so that a gate with no matrix is refused now
            yield gate
        else:
            matrix = matrix_of(operation)
            yield Fixed(qubits, UnitaryGate(matrix, check_input=False), matrix)

    @cached_property
    def opaque(self) -> list[Opaque]:
        """The gates whose angles no parameter-shift rule covers."""
        return [gate for gate in self.gates if isinstance(gate, Opaque)]

    @cached_property
    def is_noisy(self) -> bool:
        """Whether there is a channel among the gates."""
        return any(isinstance(gate, Channel) for gate in self.gates)

    def operation(self, gate: Gate) -> Any:
        """One of the gates as Qiskit's operation, in the circuit's own Parameters."""
        if isinstance(gate, Rotation):
            return _ROTATIONS[gate.axis](self._expressions[gate.angle.varying][gate.angle.position])
        return gate.operation

    @cached_property
    def digest(self) -> str:
        """A name for the gates that is the same in every process. Free angles are not in it."""
        state = hashlib.sha256(str(self.num_qubits).encode())
        for gate in self.gates:
            state.update(str((gate.qubits, getattr(gate, "axis", ""))).encode())
            if isinstance(gate, Fixed | Channel):
                state.update((gate.kraus.round(12) + 0.0).tobytes())
        return state.hexdigest()


def unitary_part(circuit: QuantumCircuit) -> QuantumCircuit:
    """A circuit with no free Parameters, flat and with nothing but its gates."""
    result = QuantumCircuit(circuit.num_qubits)
    for gate in GateList(circuit, (), ()).gates:
        if not isinstance(gate, Fixed):
            raise InputError("The circuit must be unitary, but it holds a noise channel.")
        result.append(gate.operation, gate.qubits, copy=False)
    return result


def takes_data(gate: object) -> bool:
    """Whether this is a gate that differs between samples."""
    if isinstance(gate, Opaque):
        return any(angle.varying for angle in gate.angles.values())
    return isinstance(gate, Rotation) and gate.angle.varying


def light_cone(gates: Sequence[Gate], basis: str, keep_data: bool = False) -> list[Gate]:
    """The gates that can change a measurement in `basis`, a Pauli label with qubit 0 last.

    With `keep_data`, also those that can change the fidelity between two rows' pure states.
    Channels keep the trace, so one on qubits that nothing reads is left out like any gate.
    """
    watched = {qubit for qubit, letter in enumerate(reversed(basis)) if letter != "I"}
    diagonal = {qubit for qubit in watched if basis[-1 - qubit] == "Z"}
    kept = []
    for gate in reversed(gates):
        touched = watched.intersection(gate.qubits)
        unseen = touched <= diagonal and all(_keeps_z(gate, qubit) for qubit in touched)
        if unseen and not (keep_data and takes_data(gate)):
            continue
        kept.append(gate)
        watched.update(gate.qubits)
        diagonal.difference_update(gate.qubits)
    return kept[::-1]


def _keeps_z(gate: Gate, qubit: int) -> bool:
    """Whether the gate commutes with Z on `qubit`."""
    if not isinstance(gate, Fixed | Channel):
        return isinstance(gate, Rotation) and gate.axis == "z"
    _, rows, columns = np.nonzero(gate.kraus)
    return not ((rows ^ columns) >> gate.qubits.index(qubit) & 1).any()
