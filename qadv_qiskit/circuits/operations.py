"""What one of Qiskit's operations does: its matrix, or the circuit inside it."""

from typing import Any

from qiskit.circuit import ParameterExpression, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp

from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.numerics.rows import Array

MAX_MATRIX_QUBITS = 12


def matrix_of(operation: Any) -> Array:
    """The unitary matrix of an operation that has no free parameter."""
    if operation.num_qubits > MAX_MATRIX_QUBITS:
        raise SizeError(
            f"The matrix of {operation.name!r} would take {16 * 4**operation.num_qubits / 1e9:,.0f}"
            f" GB. A gate with no exact circuit may act on at most {MAX_MATRIX_QUBITS} qubits."
        )
    try:
        matrix = Operator(operation)
    except (QiskitError, TypeError) as error:
        raise InputError(f"Qiskit gives no matrix for {operation.name!r}: {error}") from None
    if not matrix.is_unitary():
        raise InputError(f"The circuit holds {operation.name!r}, which is not unitary.")
    return matrix.data


def exact_definition(operation: Any) -> QuantumCircuit | None:
    """The circuit inside an operation, unless there is none or it is only an approximation."""
    if operation.name == "box":
        return operation.blocks[0]
    if operation.name in ("unitary", "hamiltonian"):
        return None
    if isinstance(operation, PauliEvolutionGate) and not _terms_commute(operation):
        return None
    return getattr(operation, "definition", None)


def _terms_commute(gate: PauliEvolutionGate) -> bool:
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    sums = [
        part if isinstance(part, SparsePauliOp) else SparsePauliOp.from_sparse_observable(part)
        for part in parts
    ]
    paulis = SparsePauliOp.sum(sums).paulis
    return len(paulis.commutes_with_all(paulis)) == len(paulis)


def free_parameters(operation: Any) -> dict[int, ParameterExpression]:
    """The parameters of an operation that have no value yet, by their position."""
    return {
        position: value
        for position, value in enumerate(getattr(operation, "params", ()))
        if isinstance(value, ParameterExpression) and value.parameters
    }
