import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA, L_BFGS_B

import qadv_qiskit as qa
from qadv_qiskit.interop.network import ModelNetwork
from tests import reference


def network(kind, width=2, features=None, edit=lambda circuit: circuit, **options):
    features = zz_feature_map(width) if features is None else features
    ansatz = real_amplitudes(width, reps=1)
    if kind is EstimatorQNN:
        options["default_precision"] = 0.0
    parameters = {
        "input_params": list(features.parameters),
        "weight_params": list(ansatz.parameters)[::-1],
    }
    return kind(circuit=edit(features.compose(ansatz)), **parameters, **options)


def measure_crossed(circuit):
    measured = QuantumCircuit(circuit.qubits, ClassicalRegister(2, "meas")).compose(circuit)
    measured.measure([2, 0], [0, 1])
    return measured


def laid_out(circuit):
    return transpile(circuit, FakeManilaV2(), initial_layout=[3, 1], seed_transpiler=0)


NETWORKS = {
    "default observable": lambda: network(EstimatorQNN),
    "observables": lambda: network(
        EstimatorQNN, observables=[SparsePauliOp(["XZ", "II"]), SparsePauliOp("YY")]
    ),
    "laid out": lambda: network(
        EstimatorQNN, edit=laid_out, observables=SparsePauliOp(["IZIII", "IIZZI"])
    ),
    "amplitudes": lambda: network(EstimatorQNN, features=raw_feature_vector(4)),
    "outcomes": lambda: network(SamplerQNN),
    "sampled amplitudes": lambda: network(SamplerQNN, features=raw_feature_vector(4)),
    "interpret": lambda: network(SamplerQNN, 3, interpret=lambda x: x % 3, output_shape=3),
    "pairs": lambda: network(
        SamplerQNN, 3, interpret=lambda x: (x % 2, x // 3), output_shape=(2, 3)
    ),
    "sampler laid out": lambda: network(SamplerQNN, edit=laid_out),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_an_imported_network_gives_the_same_outputs(name, rng):
    qnn = NETWORKS[name]()
    X, weights = rng.normal(size=(3, qnn.num_inputs)), rng.normal(size=qnn.num_weights)
    model = qa.Model.from_qnn(qnn, weights)
    assert (model.inputs is None) == ("amplitudes" in name)
    if "amplitudes" in name:  # the library's own primitives cannot run it
        twin = qa.Model(real_amplitudes(2, reps=1), model.observables, weights=weights[::-1])
        wanted = reference.outputs(twin, X)
    else:
        wanted = qnn.forward(X, weights).reshape(3, -1)
    np.testing.assert_allclose(
        model.expectations(X), wanted, atol=1e-5 if isinstance(qnn, SamplerQNN) else 1e-9
    )


def test_a_samplers_own_measurements_are_followed(rng):
    sampler = StatevectorSampler(default_shots=40_000, seed=0)
    qnn = network(SamplerQNN, 3, edit=measure_crossed, sampler=sampler)
    X, weights = rng.normal(size=(2, 3)), rng.normal(size=6)
    found = qa.Model.from_qnn(qnn, weights).expectations(X)
    np.testing.assert_allclose(found, qnn.forward(X, weights), atol=0.01)


def test_input_gradients_agree_with_the_librarys(rng):
    qnn = network(EstimatorQNN, input_gradients=True)
    X, weights = rng.normal(size=(2, 2)), rng.normal(size=4)
    found = qa.input_gradient(qa.Model.from_qnn(qnn, weights), X).values
    np.testing.assert_allclose(found, qnn.backward(X, weights)[0], atol=1e-9)


def test_a_trained_vqc_is_imported_audited_and_hardened(rng):
    X = rng.uniform(0, 0.5, (60, 2))
    y = np.where(X.sum(axis=1) > 0.5, "far", "near")
    vqc = VQC(feature_map=zz_feature_map(2, reps=1), ansatz=real_amplitudes(2, reps=2),
              optimizer=COBYLA(maxiter=15), initial_point=np.ones(6))  # fmt: skip
    with pytest.raises(ValueError, match="not fitted"):
        qa.audit(vqc, X, y)
    vqc.fit(X, y)
    assert np.array_equal(qa.Model.from_classifier(vqc).predict(X), vqc.predict(X))
    threat = qa.Linf(0.02)
    before = qa.audit(vqc, X, y, threat)
    assert before.clean_accuracy == pytest.approx(vqc.score(X, y))
    after = qa.audit(qa.harden(vqc, X, y, threat, seed=0, steps=100), X, y, threat)
    assert after.attacked_accuracy > before.attacked_accuracy
    assert 0 < after.certified_accuracy <= after.attacked_accuracy


@pytest.mark.parametrize(
    ("name", "labels", "one_hot"),
    [
        ("default observable", [-1, 1], False),
        ("interpret", [0, 1, 2], False),
        ("interpret", ["b", "c", "a"], False),
        ("interpret", [5, 9, 7], True),
    ],
)
def test_a_fitted_classifier_keeps_its_labels(name, labels, one_hot, rng):
    qnn = NETWORKS[name]()
    X, y = rng.normal(size=(12, qnn.num_inputs)), np.resize(labels, 12)
    start = rng.normal(size=qnn.num_weights)
    clf = NeuralNetworkClassifier(
        qnn, one_hot=one_hot, optimizer=COBYLA(maxiter=9), initial_point=start
    )
    assert np.array_equal(
        qa.Model.from_classifier(clf.fit(X, y)).predict(X), np.ravel(clf.predict(X))
    )


def test_the_library_trains_an_amplitude_model_through_our_network(digits, rng):
    start = qa.QuantumClassifier(3, reps=2, steps=0, random_state=0).fit(*digits[:2]).model_
    qnn = ModelNetwork(start, input_gradients=True)
    by_input, by_weight = qnn.backward(digits[0][:2], start.weights)
    np.testing.assert_allclose(by_input, reference.gradient(start, digits[0][:2]), atol=1e-9)
    numeric = reference.derivative(
        lambda w: reference.outputs(start.with_weights(w), digits[0][:2]), start.weights
    )
    np.testing.assert_allclose(by_weight, numeric, atol=1e-9)
    clf = NeuralNetworkClassifier(
        ModelNetwork(start), optimizer=L_BFGS_B(maxiter=20), initial_point=start.weights
    )
    clf.fit(digits[0], 2 * digits[1] - 1)
    assert clf.score(digits[2], 2 * digits[3] - 1) > 0.95
    assert qa.certify(clf, digits[2], 2 * digits[3] - 1).correct.mean() == clf.score(
        digits[2], 2 * digits[3] - 1
    )


def test_torch_connector(rng):
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    model = reference.amplitude_model(2)
    layer = TorchConnector(ModelNetwork(model, input_gradients=True), model.weights.copy())
    X = torch.tensor(rng.normal(size=(2, 4)), dtype=torch.float32, requires_grad=True)
    layer(X).sum().backward()
    np.testing.assert_allclose(X.grad, reference.gradient(model, X.detach())[:, 0], atol=1e-5)


def test_a_partial_raw_feature_vector_is_refused():
    circuit = QuantumCircuit(2).compose(raw_feature_vector(2), [1])
    circuit.ry(ParameterVector("w", 1)[0], 0)
    with pytest.raises(ValueError, match="must cover every qubit"):
        qa.Model(circuit, "ZZ", weights=[1])
