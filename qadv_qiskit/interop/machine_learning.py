"""Reading the networks and classifiers of Qiskit Machine Learning."""

from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qadv_qiskit.circuits.gates import GateList
from qadv_qiskit.errors import InputError, InputTypeError, not_fitted
from qadv_qiskit.models.encodings import check_qubits
from qadv_qiskit.models.labels import check_classes
from qadv_qiskit.models.layout import Layout
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.parameters import without_raw_feature_vector
from qadv_qiskit.models.readouts.paulis import diagonal_observable
from qadv_qiskit.numerics.rows import Array, detached


def _probabilities(qnn: Any) -> list[SparsePauliOp]:
    """The projectors whose values a `SamplerQNN` returns, in the order of its flat output."""
    circuit, layout = qnn.circuit, Layout.of(qnn.circuit)
    active = list(range(circuit.num_qubits) if layout is None else layout.physical)
    check_qubits(len(active))
    qubit_of_bit = dict(enumerate(range(circuit.num_qubits)))
    if circuit.num_clbits:
        body, _ = without_raw_feature_vector(circuit, None)
        qubit_of_bit = GateList(body, (), list(body.parameters)).measured
    if layout is not None:
        places = enumerate(layout.final)
        qubit_of_bit = {place: qubit_of_bit[bit] for place, bit in places if bit in qubit_of_bit}
    states = np.arange(1 << len(active))
    outcomes = np.zeros_like(states)
    for bit, qubit in qubit_of_bit.items():
        outcomes |= (states >> active.index(qubit) & 1) << bit
    interpret = qnn.interpret or (lambda outcome: outcome)
    answers = np.array([np.ravel(interpret(int(outcome))) for outcome in outcomes], int)
    flat = np.ravel_multi_index(tuple(answers.T), qnn.output_shape)
    projectors = [diagonal_observable(flat == k) for k in range(int(np.prod(qnn.output_shape)))]
    return [projector.apply_layout(active, circuit.num_qubits) for projector in projectors]


def read_network(qnn: Any, weights: Any, classes: Any = None) -> Model:
    """The `Model` that computes what a network does."""
    from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

    if hasattr(qnn, "model_at"):  # a `ModelNetwork`
        model = qnn.model_at(weights)
        return model.replace(classes=check_classes(classes, len(model.classes)))
    if not isinstance(qnn, EstimatorQNN | SamplerQNN):
        raise InputTypeError(f"Expected an EstimatorQNN or SamplerQNN, got {type(qnn).__name__}.")
    values = np.ravel([] if weights is None else detached(weights))
    if len(values) != qnn.num_weights:
        raise InputError(f"The network has {qnn.num_weights} weights, but got {len(values)}.")
    if not qnn.input_params:
        raise InputError("The network has no input_params, so it takes no data.")
    return Model(
        qnn.circuit,
        _probabilities(qnn) if isinstance(qnn, SamplerQNN) else list(qnn.observables),
        inputs=qnn.input_params,
        weights=dict(zip(qnn.weight_params or (), values, strict=True)),
        classes=classes,
        num_features=qnn.num_inputs,
    )


def _labels(classifier: Any) -> Array:
    """The label that a fitted `NeuralNetworkClassifier` gives for each of its outputs."""
    count = int(np.prod(classifier.neural_network.output_shape))
    # The library keeps the labels in this encoder and offers no public way to them.
    encoder = classifier._target_encoder
    labels = getattr(encoder, "classes_", getattr(encoder, "categories_", [None])[0])
    if count == 1:
        return np.array([1, -1]) if labels is None else np.array(labels.tolist()[::-1])
    return np.arange(count) if labels is None else np.array(labels.tolist())


class NetworkClassifierReader:
    """A fitted `VQC` or `NeuralNetworkClassifier`."""

    def accepts(self, thing: Any) -> bool:
        return hasattr(thing, "neural_network") and hasattr(thing, "fit")

    def read(self, thing: Any) -> Model:
        if getattr(thing, "_fit_result", None) is None:
            raise not_fitted(thing)
        return read_network(thing.neural_network, thing.weights, _labels(thing))

    def rebuild(self, thing: Any, model: Model) -> Model:
        """The `Model`, since these classifiers have no place for a trained bias."""
        return model
