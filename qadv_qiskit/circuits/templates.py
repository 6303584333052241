"""The parameterised circuits that engines run. One serves every input and every set of weights."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import DiagonalGate

from qadv_qiskit.circuits.gates import Angle, Gate, GateList, Rotation, light_cone
from qadv_qiskit.circuits.line import append_line, line_angles
from qadv_qiskit.circuits.loading import Loader, append_controlled_z
from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array

Kind = Literal["outputs", "hadamard", "echo"]


def _append_gates(
    circuit: QuantumCircuit, gates: Sequence[Gate], slots: Iterator[Any], inverse: bool = False
) -> None:
    for gate in reversed(gates) if inverse else gates:
        if isinstance(gate, Rotation):
            getattr(circuit, f"r{gate.axis}")(next(slots), gate.qubits[0])
        else:
            circuit.append(gate.operation.inverse() if inverse else gate.operation, gate.qubits)


def _append_controlled_pauli(circuit: QuantumCircuit, label: str, line: bool) -> None:
    letters = {qubit: letter for qubit, letter in enumerate(reversed(label)) if letter != "I"}
    frame = QuantumCircuit(circuit.num_qubits)
    for qubit, letter in letters.items():
        if letter != "Z":
            (frame.h if letter == "X" else frame.sx)(qubit)
    circuit.compose(frame, inplace=True)
    append_controlled_z(circuit, letters, line)
    circuit.compose(frame.inverse(), inplace=True)


def _append_basis_change(circuit: QuantumCircuit, change: Array) -> None:
    if change.ndim == 2:
        circuit.unitary(change, circuit.qubits)
        return
    preparation = QuantumCircuit(circuit.num_qubits)
    append_line(preparation, range(circuit.num_qubits), line_angles(np.abs(change)[None])[0])
    circuit.append(DiagonalGate(np.exp(-1j * np.angle(change)).tolist()), circuit.qubits)
    circuit.compose(preparation.inverse(), inplace=True)


@dataclass(frozen=True, eq=False)
class Template:
    """A loader, then the light cone of `basis` in U, then what `kind` adds.

    "hadamard" adds the controlled Pauli `basis` and H on the ancilla; "echo" adds the controlled
    Pauli and U†. Every angle is a Parameter of its own: the loader's, then those of U and U†.

    Attributes:
        basis_change: What follows U, for "outputs": a unitary on all the qubits, or a state that
            is to be taken to |0…0⟩, whose chance is then the overlap with that state.
    """

    gates: GateList
    kind: Kind
    basis: str
    loader: Loader | None
    basis_change: Array | None = None

    def __post_init__(self) -> None:
        if self.gates.is_noisy:
            raise InputError(
                "This model holds noise channels, which only the exact engine runs. A circuit "
                "engine brings its own noise: give it model.noise_free."
            )

    @cached_property
    def _cone(self) -> list[Gate]:
        return light_cone(self.gates.gates, self.basis)

    @cached_property
    def rotations(self) -> list[Angle]:
        """The model's angle for each rotation of U that is kept."""
        return [gate.angle for gate in self._cone if isinstance(gate, Rotation)]

    @cached_property
    def key(self) -> str:
        """Equal for templates that build the same circuit, in any process."""
        key = f"{self.gates.digest} {self.kind} {self.basis} {self.loader}"
        if self.basis_change is None:
            return key
        entries = self.basis_change.round(9) + 0.0  # the sum turns −0 into 0
        return f"{key} {hashlib.sha256(entries.tobytes()).hexdigest()}"

    @property
    def num_qubits(self) -> int:
        """The width, with the ancilla."""
        return self.gates.num_qubits + (self.kind != "outputs")

    @property
    def size(self) -> int:
        """The number of Parameters; at least one, so that every row is a circuit."""
        loading = self.loader.size if self.loader else 0
        return max(1, loading + len(self.rotations) * (1 + (self.kind == "echo")))

    def build(self) -> QuantumCircuit:
        """The circuit. Its Parameters are one `ParameterVector`."""
        circuit, slots = QuantumCircuit(self.num_qubits), list(ParameterVector("p", self.size))
        if self.loader:
            self.loader.append(circuit, slots[: self.loader.size])
        elif not self.rotations:
            circuit.rz(slots[0], 0)
        rest = iter(slots[self.loader.size if self.loader else 0 :])
        _append_gates(circuit, self._cone, rest)
        if self.basis_change is not None:
            _append_basis_change(circuit, self.basis_change)
        if self.kind != "outputs":
            _append_controlled_pauli(circuit, self.basis, bool(self.loader and self.loader.line))
        if self.kind == "hadamard":
            circuit.h(self.num_qubits - 1)
        elif self.kind == "echo":
            _append_gates(circuit, self._cone, rest, inverse=True)
        return circuit

    def values(self, branches: Array | None, angles: Array) -> Array:
        """Rows of Parameter values, from the states to load and the angles of `rotations`."""
        parts = [angles, -angles[:, ::-1]] if self.kind == "echo" else [angles]
        if self.loader and branches is not None:
            parts.insert(0, self.loader.angles(branches))
        values = np.hstack(parts)
        return values if values.shape[1] else np.zeros((len(values), 1))
