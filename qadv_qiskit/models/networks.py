"""Reading the networks and classifiers of Qiskit Machine Learning."""

from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import PauliList, SparsePauliOp

from qadv_qiskit.circuits.gates import GateList
from qadv_qiskit.errors import InputError, InputTypeError
from qadv_qiskit.models.encodings import check_qubits
from qadv_qiskit.models.observables import Observables, diagonal_observable
from qadv_qiskit.numerics.rows import Array

_RAW = "ParameterizedInitialize"


def _starts_raw(circuit: QuantumCircuit) -> bool:
    """Whether the first instruction is `raw_feature_vector`, or a block that starts with it."""
    if not circuit.data or circuit.data[0].is_standard_gate():
        return False
    first = circuit.data[0].operation
    if first.name == _RAW:
        return True
    wraps = type(first).__name__ in ("Instruction", "Gate") and first.definition is not None
    return wraps and _starts_raw(first.definition)


def without_raw_feature_vector(
    circuit: QuantumCircuit, inputs: tuple[Parameter, ...] | None
) -> tuple[QuantumCircuit, tuple[Parameter, ...] | None]:
    """A circuit and its inputs, with a leading `raw_feature_vector` read as amplitude encoding."""
    if not _starts_raw(circuit):
        return circuit, inputs
    while circuit.data[0].name != _RAW:
        circuit = circuit.decompose(circuit.data[0].name)
    first, rest = circuit.data[0], circuit.copy()
    del rest.data[0]
    if (
        list(first.qubits) != circuit.qubits
        or (inputs is not None and list(inputs) != list(first.params))
        or not all(isinstance(value, Parameter) for value in first.params)
        or not set(rest.parameters).isdisjoint(first.params)
    ):
        raise InputError(
            "raw_feature_vector must cover every qubit in order, and its Parameters must be the "
            "only inputs and appear nowhere else."
        )
    return rest, None


def _active_part(circuit: QuantumCircuit) -> tuple[QuantumCircuit, list[int]]:
    """A circuit that was laid out on a device, without its idle qubits; and those kept."""
    if circuit.layout is None:
        return circuit, list(range(circuit.num_qubits))
    steps = [step for step in circuit.data if step.name not in ("barrier", "delay", "measure")]
    used = {circuit.find_bit(qubit).index for step in steps for qubit in step.qubits}
    kept = sorted(used.union(circuit.layout.final_index_layout()))
    small = QuantumCircuit(len(kept))
    for step in steps:
        small.append(step.operation, [kept.index(circuit.find_bit(q).index) for q in step.qubits])
    return small, kept


def _restricted(operator: SparsePauliOp, kept: list[int]) -> SparsePauliOp:
    """An observable on the `kept` qubits alone, the others being in |0⟩."""
    x, z = operator.paulis.x, operator.paulis.z
    survives = ~np.delete(x, kept, axis=1).any(axis=1)
    paulis = PauliList.from_symplectic(z[:, kept], x[:, kept])
    return SparsePauliOp(paulis, operator.coeffs * survives)


def _probabilities(qnn: Any, kept: list[int]) -> list[SparsePauliOp]:
    """The projectors whose values a `SamplerQNN` returns, in the order of its flat output."""
    circuit = qnn.circuit
    check_qubits(len(kept))
    qubit_of_bit = dict(enumerate(range(circuit.num_qubits)))
    if circuit.num_clbits:
        body, _ = without_raw_feature_vector(circuit, None)
        qubit_of_bit = GateList(body, (), list(body.parameters)).measured
    if circuit.layout is not None:
        physical = circuit.layout.final_index_layout()
        qubit_of_bit = {
            i: qubit_of_bit[bit] for i, bit in enumerate(physical) if bit in qubit_of_bit
        }
    states = np.arange(1 << len(kept))
    outcomes = np.zeros_like(states)
    for bit, qubit in qubit_of_bit.items():
        outcomes |= (states >> kept.index(qubit) & 1) << bit
    interpret = qnn.interpret or (lambda outcome: outcome)
    answers = np.array([np.ravel(interpret(int(outcome))) for outcome in outcomes], int)
    flat = np.ravel_multi_index(tuple(answers.T), qnn.output_shape)
    return [diagonal_observable(flat == k) for k in range(int(np.prod(qnn.output_shape)))]


def read_network(qnn: Any, weights: Any) -> dict[str, Any]:
    """The arguments of the `Model` that computes what a network does."""
    from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

    if not isinstance(qnn, EstimatorQNN | SamplerQNN):
        if hasattr(qnn, "model_arguments"):
            return qnn.model_arguments(weights)
        raise InputTypeError(f"Expected an EstimatorQNN or SamplerQNN, got {type(qnn).__name__}.")
    values = np.ravel([] if weights is None else weights)
    if len(values) != qnn.num_weights:
        raise InputError(f"The network has {qnn.num_weights} weights, but got {len(values)}.")
    if not qnn.input_params:
        raise InputError("The network has no input_params, so it takes no data.")
    circuit, kept = _active_part(qnn.circuit)
    if isinstance(qnn, SamplerQNN):
        observables = _probabilities(qnn, kept)
    else:
        operators = Observables(list(qnn.observables), qnn.circuit.num_qubits).operators()
        observables = [_restricted(operator, kept) for operator in operators]
    return {
        "circuit": circuit,
        "observables": observables,
        "inputs": qnn.input_params,
        "weights": dict(zip(qnn.weight_params or (), values, strict=True)),
    }


def read_labels(classifier: Any) -> Array:
    """The label that a fitted `NeuralNetworkClassifier` gives for each of its outputs."""
    if getattr(classifier, "_fit_result", None) is None:
        raise InputError(f"This {type(classifier).__name__} is not fitted yet. Call fit first.")
    count = int(np.prod(classifier.neural_network.output_shape))
    # The library keeps the labels in this encoder and offers no public way to them.
    encoder = classifier._target_encoder
    labels = getattr(encoder, "classes_", getattr(encoder, "categories_", [None])[0])
    if count == 1:
        return np.array([1, -1]) if labels is None else np.array(labels.tolist()[::-1])
    return np.arange(count) if labels is None else np.array(labels.tolist())
