"""Circuits as flat lists of operations, and transpiling them with some left as they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qiskit import transpile
from qiskit.circuit import Barrier, QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.transpiler import TranspilerError

from qadv_qiskit.circuits.channels import Channel, is_channel, kraus_operators
from qadv_qiskit.circuits.operations import exact_definition, free_parameters, matrix_of
from qadv_qiskit.errors import InputError

_PLACEHOLDER = "qadv step "


class Step(NamedTuple):
    """One of Qiskit's operations, and the numbers of its qubits."""

    operation: Any
    qubits: tuple[int, ...]


def steps_of(circuit: QuantumCircuit) -> list[Step]:
    """A circuit's own instructions."""
    number = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    return [Step(item.operation, tuple(number[q] for q in item.qubits)) for item in circuit.data]


def moved(steps: Iterable[Step], wires: Sequence[int] | Mapping[int, int]) -> list[Step]:
    """The steps, with each qubit q on `wires[q]`."""
    return [Step(operation, tuple(wires[q] for q in qubits)) for operation, qubits in steps]


def circuit_of(steps: Iterable[Step], num_qubits: int) -> QuantumCircuit:
    """The circuit that holds these steps."""
    circuit = QuantumCircuit(num_qubits)
    for operation, qubits in steps:
        circuit.append(operation, qubits, copy=False)
    return circuit


def flattened(steps: Iterable[Step], whole: Callable[[Any], bool]) -> Iterator[Step]:
    """The steps with every block opened, unless it is to stay `whole`.

    Measurements and barriers are left out, and each channel becomes a "kraus" instruction.
    """
    for operation, qubits in steps:
        if operation.name in ("measure", "barrier"):
            continue
        if is_channel(operation):
            yield Step(Channel(qubits, kraus_operators(operation)).operation, qubits)
        elif whole(operation) or _is_elementary(operation):
            yield Step(operation, qubits)
        elif (definition := exact_definition(operation)) is not None:
            yield from flattened(moved(steps_of(definition), qubits), whole)
        elif free_parameters(operation):
            yield Step(operation, qubits)
        else:
            yield Step(UnitaryGate(matrix_of(operation), check_input=False), qubits)


def _is_elementary(operation: Any) -> bool:
    """Whether the transpiler has an exact circuit for it."""
    standard = getattr(operation, "_standard_gate", None) is not None
    return standard or operation.name in ("delay", "annotated")


def with_plain_channels(circuit: QuantumCircuit) -> QuantumCircuit:
    """The circuit with Aer's errors as "kraus" instructions. QPY would keep them only to 1e-8."""
    result = circuit.copy()
    for index, item in enumerate(circuit.data):
        if not item.is_standard_gate() and is_channel(item.operation):
            channel = Channel(tuple(range(len(item.qubits))), kraus_operators(item.operation))
            result.data[index] = item.replace(operation=channel.operation)
    return result


def transpiled(
    steps: Sequence[Step], num_qubits: int, whole: Callable[[Any], bool], **options: Any
) -> tuple[list[Step], Any]:
    """The steps after `transpile` with these options, and its layout.

    Channels, and operations that are to stay `whole`, pass through as labelled barriers.

    Raises:
        InputError: If a gate has no exact circuit, or the circuit does not fit.
    """
    shielded = list(steps)
    for index, (operation, qubits) in enumerate(steps):
        if is_channel(operation) or whole(operation):
            shielded[index] = Step(Barrier(len(qubits), f"{_PLACEHOLDER}{index}"), qubits)
        elif free_parameters(operation) and not _is_elementary(operation):
            raise InputError(
                f"The gate {operation.name!r} has no exact circuit while its parameters are free, "
                "so its noise is not known. Put a channel after it in the circuit, or give it an "
                "error by name in a NoiseModel."
            )
    try:
        circuit = transpile(circuit_of(shielded, num_qubits), seed_transpiler=0, **options)
    except TranspilerError as error:
        raise InputError(f"The circuit cannot be written in the noisy gates: {error}") from error
    result = []
    for operation, qubits in steps_of(circuit):
        if operation.name == "barrier":
            operation = steps[int(operation.label.removeprefix(_PLACEHOLDER))].operation
        result.append(Step(operation, qubits))
    return result, circuit.layout
