"""PennyLane's gates and measurements as Qiskit's.

The first wire of an operation is the highest bit of its matrix in PennyLane, and the lowest in
Qiskit. So wires are reversed wherever a matrix, a state or a probability is indexed.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pennylane as qml
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP
from pennylane.operation import Channel, Operator
from pennylane.ops import Controlled
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Kraus, SparsePauliOp

from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.interop.pennylane.recording import as_numpy
from qadv_qiskit.interop.symbols import is_symbolic, scalar
from qadv_qiskit.models.readouts import Table
from qadv_qiskit.models.readouts.paulis import outcome_projectors

Qubits = Mapping[Hashable, int]
MAX_MATRIX_WIRES = 10
_IGNORED = {"Barrier", "Identity", "Snapshot", "WireCut"}
# Methods of QuantumCircuit that take the same parameters and wires, in the same order.
_SAME_GATES = {
    "Hadamard": "h",
    "PauliX": "x",
    "PauliY": "y",
    "PauliZ": "z",
    "S": "s",
    "T": "t",
    "SX": "sx",
    "CNOT": "cx",
    "CY": "cy",
    "CZ": "cz",
    "CH": "ch",
    "SWAP": "swap",
    "ISWAP": "iswap",
    "CSWAP": "cswap",
    "Toffoli": "ccx",
    "CCZ": "ccz",
    "RX": "rx",
    "RY": "ry",
    "RZ": "rz",
    "PhaseShift": "p",
    "U1": "p",
    "U3": "u",
    "CRX": "crx",
    "CRY": "cry",
    "CRZ": "crz",
    "ControlledPhaseShift": "cp",
    "IsingXX": "rxx",
    "IsingYY": "ryy",
    "IsingZZ": "rzz",
}


def append(circuit: QuantumCircuit, operation: Operator, qubit_of: Qubits) -> None:
    """Add an operation to a circuit."""
    name = operation.name
    if name in _IGNORED:
        return
    if name.startswith(("MidMeasure", "Conditional")):
        raise InputError("The circuit must be unitary, but it holds a mid-circuit measurement.")
    qubits = [qubit_of[wire] for wire in operation.wires]
    is_fixed = not any(map(is_symbolic, operation.data))
    if name in _SAME_GATES:
        getattr(circuit, _SAME_GATES[name])(*map(scalar, operation.data), *qubits)
    elif name == "GlobalPhase":  # which matters under a control
        circuit.global_phase -= scalar(operation.data[0])
    elif not is_fixed and isinstance(operation, Controlled):
        _append_controlled(circuit, operation, qubit_of)
    elif is_fixed and isinstance(operation, Channel):
        channel = Kraus([as_numpy(matrix) for matrix in operation.kraus_matrices()])
        circuit.append(channel.to_instruction(), qubits[::-1])
    elif name != "QubitUnitary" and operation.has_decomposition:
        for part in operation.decomposition():
            append(circuit, part, qubit_of)
    elif is_fixed and operation.has_matrix and len(qubits) <= MAX_MATRIX_WIRES:
        circuit.unitary(as_numpy(operation.matrix()), qubits[::-1])
    else:
        raise InputError(f"PennyLane's {name} has no equivalent among Qiskit's gates.")


def _append_controlled(circuit: QuantumCircuit, operation: Controlled, qubit_of: Qubits) -> None:
    """PennyLane's own decomposition would need the values of the parameters."""
    targets, controls = list(operation.base.wires), list(operation.control_wires)
    base = QuantumCircuit(len(targets))
    append(base, operation.base, {wire: qubit for qubit, wire in enumerate(targets)})
    state = sum(bool(value) << place for place, value in enumerate(operation.control_values))
    gate = base.to_gate().control(len(controls), ctrl_state=state, annotated=False)
    circuit.compose(gate.definition, [qubit_of[wire] for wire in controls + targets], inplace=True)


def _pauli_sum(observable: Operator, qubit_of: Qubits) -> SparsePauliOp:
    if any(map(is_symbolic, observable.data)):
        raise InputError(f"The observable {observable.name} depends on x or on the weights.")
    sentence = observable.pauli_rep
    if sentence is not None:
        terms = [
            ("".join(word.values()), [qubit_of[wire] for wire in word], complex(as_numpy(factor)))
            for word, factor in sentence.items()
        ]
        return SparsePauliOp.from_sparse_list(terms, len(qubit_of))
    if len(observable.wires) > MAX_MATRIX_WIRES:
        raise SizeError(f"An observable given as a matrix may act on {MAX_MATRIX_WIRES} wires.")
    matrix = as_numpy(qml.matrix(observable, wire_order=observable.wires))
    paulis = SparsePauliOp.from_operator(matrix, atol=1e-14, rtol=0)
    qubits = [qubit_of[wire] for wire in observable.wires]
    return paulis.apply_layout(qubits[::-1], len(qubit_of))


def _probability_table(qubits: Sequence[int], num_qubits: int) -> Table:
    """The probability of each outcome on `qubits`, of which the first is the highest bit."""
    states = np.arange(1 << num_qubits)
    outcomes = np.zeros_like(states)
    for qubit in qubits:
        outcomes = 2 * outcomes + (states >> qubit & 1)
    return Table(outcomes == np.arange(1 << len(qubits))[:, None])


def _measured_qubits(measurement: ProbabilityMP, qubit_of: Qubits, wires: Sequence) -> list[int]:
    qubits = [qubit_of[wire] for wire in measurement.wires or wires]
    if len(qubits) > MAX_MATRIX_WIRES:
        raise SizeError(
            f"qml.probs on {len(qubits)} wires makes {2 ** len(qubits):,} classes. The limit is "
            f"{MAX_MATRIX_WIRES} wires."
        )
    return qubits


def read_measurements(
    measurements: Sequence[MeasurementProcess], qubit_of: Qubits, wires: Sequence[Hashable]
) -> list[SparsePauliOp] | Table:
    """The observables whose values the measurements return, in order.

    Args:
        wires: Those that `qml.probs()` reads if it names none.
    """
    observables: list[SparsePauliOp] = []
    for measurement in measurements:
        if isinstance(measurement, ExpectationMP) and measurement.obs is not None:
            observables.append(_pauli_sum(measurement.obs, qubit_of))
        elif isinstance(measurement, ProbabilityMP) and measurement.obs is None:
            qubits = _measured_qubits(measurement, qubit_of, wires)
            if len(measurements) == 1 and len(qubits) == len(qubit_of):
                return _probability_table(qubits, len(qubit_of))
            observables += outcome_projectors(qubits[::-1], len(qubit_of))
        else:
            raise InputError(
                f"The QNode must return qml.expval or qml.probs(wires=…), not {measurement}."
            )
    return observables
