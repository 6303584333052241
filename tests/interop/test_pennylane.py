import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import qadv_qiskit as qa
from tests import reference

qml = pytest.importorskip("pennylane")
pnp = qml.numpy
WEIGHTS = np.random.default_rng(0).normal(size=(2, 3, 3))


def qnode(function, wires=3, device="default.qubit", **options):
    return qml.QNode(function, qml.device(device, wires=wires), **options)


def layers(weights, wires=(0, 1, 2)):
    qml.StronglyEntanglingLayers(weights, wires=wires)


def each_z(wires=(0, 1, 2)):
    return [qml.expval(qml.Z(wire)) for wire in wires]


def angles(x, weights):
    qml.AngleEmbedding(x, wires=range(3), rotation="Y")
    layers(weights)
    return each_z()


def reuploading(x, weights):
    for layer in weights:
        for wire in range(3):
            qml.Rot(*(layer[wire] * x[:3] + x[3 + wire]), wires=wire)
        qml.CZ([0, 1])
        qml.CNOT([2, 1])
    return qml.expval(qml.Z(0) @ qml.X(2) - 0.3 * qml.Y(1) + 0.1 * qml.I(0))


def formulas(x, weights):
    x = x * np.pi / 4
    qml.RY(pnp.arctan(x[0] ** 2), 0)
    qml.RX(np.tanh(x[1]) - qml.math.cos(x[0]) * x[2], 1)
    qml.RY(np.sqrt(1 + np.dot(x, x)) + np.linalg.norm(x), 2)
    qml.AngleEmbedding(np.sin(weights[0] @ x), wires=range(3))
    layers(weights)
    return qml.probs(wires=[2, 0])


def templates(x, weights):
    qml.IQPEmbedding(x, wires=range(3), n_repeats=2)
    qml.QAOAEmbedding(x, weights.reshape(3, 6), wires=range(3))
    qml.BasicEntanglerLayers(weights[0], wires=range(3))
    qml.RandomLayers(weights[1], wires=range(3), seed=1)
    qml.SimplifiedTwoDesign(weights[0, 0], weights[:1, :2, :2], wires=range(3))
    qml.QFT(wires=[1, 2, 0])
    return qml.probs()


def many_gates(x, weights):
    qml.BasisState(np.array([1, 0]), wires=[2, 0])
    layers(weights)
    for gate in (qml.CRX, qml.CRY, qml.CRZ, qml.ControlledPhaseShift, qml.SingleExcitation):
        gate(x[0], wires=[2, 0])
    for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY, qml.MultiRZ):
        gate(x[1], wires=[1, 2])
    for gate in (qml.CY, qml.CH, qml.SWAP, qml.ISWAP, qml.ECR):
        gate(wires=[1, 0])
    for gate in (qml.CSWAP, qml.Toffoli, qml.CCZ):
        gate(wires=[2, 0, 1])
    for gate in (qml.S, qml.SX, qml.T, qml.H, qml.Y):
        gate(1)
    qml.U3(x[0], 0.3, x[1], wires=0)
    qml.PauliRot(x[1], "XY", wires=[0, 2])
    qml.adjoint(layers)(weights * x[0])
    qml.ctrl(qml.RY, control=[0, 1], control_values=[0, 1])(x[1], wires=2)
    qml.ctrl(layers, control=1)(x[0] * weights[:, :2], wires=[2, 0])
    qml.CRot(x[0], 0.2, x[1], wires=[0, 2])
    qml.QubitUnitary(qml.CRot(1, 2, 3, [0, 1]).matrix(), wires=[2, 1])
    matrix = qml.matrix(qml.X(0) @ qml.Z(1) + qml.Y(1))
    return qml.expval(qml.Hermitian(matrix, [2, 0])), qml.expval(qml.Projector([1, 0], [1, 2]))


def skips_features(x, weights):
    qml.RY(x[1], 0)
    qml.RY(x[69], 2)
    layers(weights)
    return qml.expval(qml.Z(1)), qml.probs(wires=0)


def amplitudes(wires, **options):
    def circuit(x, weights):
        qml.AmplitudeEmbedding(x, wires=wires, **options)
        layers(weights)
        return qml.probs(wires=[1, 2, 0])

    return circuit


def labelled(x, weights):
    qml.Hadamard("spare")
    qml.AmplitudeEmbedding(x, wires=[7, "a"], normalize=True)
    layers(weights, ["a", "spare", 7])
    return qml.probs()


CASES = {
    "angles": (qnode(angles), 3),
    "idle wires": (qnode(angles, wires=5), 3),
    "no wires named": (qnode(templates, wires=None), 3),
    "re-uploading": (qnode(reuploading), 6),
    "formulas": (qnode(formulas), 3),
    "templates": (qnode(templates), 3),
    "many gates": (qnode(many_gates), 2),
    "skips features": (qnode(skips_features), 70),
    "amplitudes": (qnode(amplitudes([0, 1, 2], normalize=True)), 8),
    "amplitudes on some wires": (qnode(amplitudes([2, 0], normalize=True)), 4),
    "padded": (qnode(amplitudes([0, 1, 2], pad_with=0.0)), 5),
    "wire labels": (qnode(labelled, wires=["a", "idle", 7, "spare"]), 4),
}


def flat(outputs):
    return np.hstack(outputs) if isinstance(outputs, list | tuple) else np.ravel(outputs)


@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_are_the_qnodes(case, rng):
    circuit, width = CASES[case]
    model, X = qa.Model.from_pennylane(circuit, WEIGHTS), rng.normal(size=(2, width))
    np.testing.assert_allclose(
        model.expectations(X), [flat(circuit(x, WEIGHTS)) for x in X], atol=1e-10
    )
    direction = rng.normal(size=width)
    wanted = reference.derivative(lambda t: flat(circuit(X[0] + t * direction, WEIGHTS)), [0.0])
    found = qa.input_gradient(model, X[:1]).values[0] @ direction
    np.testing.assert_allclose(found, wanted[:, 0], atol=1e-6)


def test_the_weights_stay_weights_and_the_model_runs_as_a_circuit(rng):
    circuit, X = qnode(angles), rng.normal(size=(2, 3))
    qa.save(qa.Model.from_pennylane(circuit, pnp.array(WEIGHTS)), "model")
    model = qa.load("model").with_weights(2 * WEIGHTS.ravel())
    engine = qa.load_engine("aer", shots=None)
    wanted = [circuit(x, 2 * WEIGHTS) for x in X]
    np.testing.assert_allclose(model.expectations(X, engine), wanted, atol=1e-9)


def test_rows_are_padded_as_pennylane_pads_them(rng):
    circuit, X = qnode(amplitudes([0, 1, 2], pad_with=0.3)), rng.normal(size=(2, 5))
    with pytest.raises(ValueError, match="5 features"):
        qa.Model.from_pennylane(circuit, WEIGHTS).predict(X)
    model = qa.Model.from_pennylane(circuit, WEIGHTS, num_features=5)
    np.testing.assert_allclose(model.expectations(X), circuit(X, WEIGHTS), atol=1e-10)
    strict = qa.Model.from_pennylane(qnode(amplitudes([0, 1, 2])), WEIGHTS)
    with pytest.raises(ValueError, match="5 features"):
        strict.predict(X)


def test_weights_in_any_structure_and_preprocessing(rng):
    def named(x, first, rest):
        qml.AngleEmbedding(x, wires=range(3))
        qml.RY(first, 0)
        layers(rest[0])
        qml.SpecialUnitary(rest[1], wires=1)  # which needs its weights as numbers
        return qml.expval(qml.Z(1))

    weights, X = {"first": 0.4, "rest": (WEIGHTS, WEIGHTS[0, 0])}, rng.normal(5, 3, (6, 3))
    scaler = StandardScaler().fit(X)
    model = qa.Model.from_pennylane(qnode(named), weights, preprocess=scaler, classes=[1, -1])
    outputs = qnode(named)(scaler.transform(X), **weights)
    np.testing.assert_allclose(model.expectations(X)[:, 0], outputs, atol=1e-10)
    assert model.predict(X).tolist() == np.sign(outputs).tolist()


def test_a_qnode_written_for_pytorch(rng):
    torch = pytest.importorskip("torch")
    gain = torch.tensor([1.0, 2.0, 3.0])

    def circuit(inputs, weights):
        qml.AngleEmbedding(gain * torch.atan(inputs), wires=range(3))
        qml.RZ(inputs[..., 0].sin() * weights[0, 0, 0], 1)
        layers(weights)
        return each_z()

    weights, X = torch.tensor(WEIGHTS, dtype=torch.float32, requires_grad=True), rng.random((2, 3))
    model = qa.Model.from_pennylane(qnode(circuit, interface="torch"), weights)
    wanted = torch.stack(qnode(circuit)(torch.tensor(X), weights), dim=1).detach()
    np.testing.assert_allclose(model.expectations(X), wanted, atol=1e-6)
    assert len(model.weights) == WEIGHTS.size


def test_shots_are_ignored_and_another_makers_device_is_never_run():
    class Remote(qml.devices.Device):
        def execute(self, circuits, execution_config=None):
            raise AssertionError("This would be paid for.")

    wanted = qnode(angles)(np.ones(3), WEIGHTS)
    for circuit in (qnode(angles, shots=10), qml.QNode(angles, Remote(wires=3), shots=10)):
        found = qa.Model.from_pennylane(circuit, WEIGHTS).expectations(np.ones((1, 3)))
        np.testing.assert_allclose(found[0], wanted, atol=1e-10)


def test_channels_are_kept(rng):
    def noisy(x, weights):
        qml.AngleEmbedding(x, wires=range(3))
        qml.AmplitudeDamping(0.3, 0)
        layers(weights)
        return each_z()

    circuit, x = qnode(noisy, device="default.mixed"), rng.normal(size=3)
    found = qa.Model.from_pennylane(circuit, WEIGHTS).expectations([x])
    np.testing.assert_allclose(found[0], circuit(x, WEIGHTS), atol=1e-9)


@pytest.mark.parametrize(
    ("encode", "message"),
    [
        (lambda x: qml.RY(x[0] if x[0] > -50 else 0, 0), "no branch on x"),
        (lambda x: qml.RY(np.floor(9 * x[0]) + x[0], 0), "floor"),
        (lambda x: [qml.RY(value, i % 3) for i, value in enumerate(x)], "num_features="),
        (lambda x: qml.AmplitudeEmbedding(x**2, [0, 1], normalize=True), "x itself"),
        (lambda x: qml.AmplitudeEmbedding(abs(x), [0, 1], normalize=True), "does not give"),
        (lambda x: (qml.StatePrep(x, 0, normalize=True), qml.RY(x[0], 1)), "does not give"),
        (lambda x: (qml.RY(x[0], 0), qml.measure(0)), "mid-circuit"),
        (lambda x: None, "does not depend on x"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_what_is_no_model_is_refused_with_the_cause(encode, message):
    def circuit(x, weights):
        encode(x)
        layers(weights)
        return each_z()

    with pytest.raises(ValueError, match=message):
        qa.Model.from_pennylane(qnode(circuit), WEIGHTS)


def test_other_measurements_are_refused():
    with pytest.raises(ValueError, match="not var"):
        qa.Model.from_pennylane(qnode(lambda x: (qml.RY(x[0], 0), qml.var(qml.Z(0)))[1]), None)
