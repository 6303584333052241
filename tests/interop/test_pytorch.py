import copy

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN

import qadv_qiskit as qa
from qadv_qiskit.interop.network import ModelNetwork
from qadv_qiskit.interop.targets import read_subject
from qadv_qiskit.models.losses import weighted_sum
from tests import reference

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
EXACT = qa.load_engine("exact")


def connector(labels=("ZI", "IZ")):
    features, ansatz = z_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    qnn = EstimatorQNN(
        circuit=features.compose(ansatz),
        observables=[SparsePauliOp(label) for label in labels],
        input_params=features.parameters,
        weight_params=ansatz.parameters,
        default_precision=0,
    )
    return TorchConnector(qnn)


class Net(nn.Module):
    """Layers that `function` wires together, as a user's own forward would."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.first, self.q, self.last = nn.Linear(4, 2), connector(), nn.Linear(2, 3)
        self.conv, self.norm, self.drop = nn.Conv2d(1, 2, 2), nn.BatchNorm1d(2), nn.Dropout()
        self.middle = nn.Linear(2, 2)
        self.norm.running_mean += 0.3

    def forward(self, x):
        return self.function(self, x)


def tutorial(net, x):
    x = net.q(net.first(x.view(x.shape[0], -1)))[:, :1]
    return torch.cat((x, 1 - x), -1)


def frozen_front(net, x):
    with torch.no_grad():
        x = net.first(x)
    return net.last(net.q(x))


def in_place(net, x):
    x = net.first(x)
    F.relu(x, inplace=True)
    return net.last(net.q(x))


def branching(net, x):
    x = net.first(x)
    return net.last(net.q(x if x.sum() < 1e6 else -x))


# The network, and why it is no Model, if it is none.
CASES = {
    "sequential": (lambda: nn.Sequential(nn.Linear(4, 2), nn.Tanh(), connector()), None),
    "tutorial": (lambda: Net(tutorial), None),
    "scaled": (lambda: Net(lambda n, x: n.last(n.q(torch.sigmoid(n.first(x)) * np.pi - 1))), None),
    "chained": (lambda: Net(lambda n, x: n.q(torch.atan(x[:, 1:3] ** 2))), None),
    "normalised": (lambda: Net(lambda n, x: n.last(n.q(n.drop(n.norm(n.first(x / 2)))))), None),
    "convolved": (lambda: Net(lambda n, x: n.q(n.conv(x.view(-1, 1, 2, 2)).flatten(1))), None),
    "frozen front": (lambda: Net(frozen_front), None),
    "in place": (lambda: Net(in_place), None),
    "hidden": (lambda: Net(lambda n, x: n.q(n.middle(F.relu(n.first(x) + 9)))), "hidden layer"),
    "curved head": (lambda: Net(lambda n, x: n.last(n.q(n.first(x)).tanh())), "tanh after"),
    "residual": (lambda: Net(lambda n, x: n.q(n.first(x)) + x[:, :2]), "past the circuit"),
    "stacked": (lambda: Net(lambda n, x: n.q(n.q(n.first(x)))), "exactly one circuit"),
    "patches": (
        lambda: Net(lambda n, x: n.first(n.q(x.view(-1, 2)).reshape(-1, 4))),
        "exactly one",
    ),
    "clamped": (lambda: Net(lambda n, x: n.q(n.first(x).clamp(-99, 99))), "clamp"),
    "product": (lambda: Net(lambda n, x: n.q(x[:, :2] * x[:, 2:])), "mul"),
    "branching": (lambda: Net(branching), "not affine"),
    "classical": (lambda: nn.Sequential(nn.Linear(4, 3), nn.Tanh()), "no quantum layer"),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stock(module, X):
    """The module's outputs through Qiskit's own Estimator."""
    with torch.no_grad():
        return copy.deepcopy(module).eval()(torch.tensor(X, dtype=torch.float32)).numpy()


@pytest.mark.parametrize("case", CASES)
def test_scores_and_gradients_are_the_modules(case, rng):
    build, why_no_model = CASES[case]
    module, X = build(), rng.normal(size=(3, 4))
    target = read_subject(module, X, EXACT).target
    assert (target.model is None) == bool(why_no_model), target.why_no_model
    assert (why_no_model or "") in target.why_no_model
    wanted = stock(module, X)
    np.testing.assert_allclose(target.outputs(X).values, wanted, atol=1e-5)
    weights, direction = rng.normal(size=wanted.shape), rng.normal(size=X.shape)
    change = stock(module, X + 1e-3 * direction) - stock(module, X - 1e-3 * direction)
    gradient = target.loss_gradient(X, weighted_sum, weights).values
    np.testing.assert_allclose(
        np.vecdot(gradient, direction), np.vecdot(change, weights) / 2e-3, atol=3e-3
    )


@pytest.mark.parametrize("case", ["scaled", "hidden", "classical"])
def test_from_a_module_to_a_report_leaving_it_as_it_was(case, rng):
    module, X = CASES[case][0](), rng.normal(size=(12, 4))
    y, before = stock(module, X).argmax(axis=1), copy.deepcopy(module.state_dict())
    found = qa.attack(module, torch.tensor(X), torch.tensor(y), qa.Linf(3.0), seed=0)
    assert np.abs(found.examples - X).max() <= 3 + 1e-9
    assert stock(module, found.examples).argmax(axis=1).tolist() == found.predictions.tolist()

    report = qa.audit(module, X, y, qa.Linf(1e-3), seed=0)
    assert (report.certified_accuracy > 0.8) == (case == "scaled")
    assert (CASES[case][1] or "") in report.verdict
    assert all(part.training and "forward" not in vars(part) for part in module.modules())
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())


@pytest.mark.parametrize("last", [torch.sigmoid, lambda x: x, lambda x: torch.sigmoid(x).squeeze()])
@pytest.mark.parametrize("middle", [nn.Identity(), nn.GELU()])
def test_one_output_is_the_logit_of_class_one(last, middle, rng):
    body, X = nn.Sequential(nn.Linear(4, 2), middle, connector(["ZZ"])), rng.normal(size=(20, 4))
    body.append(nn.Linear(1, 1)).requires_grad_(False)
    body[-1].bias -= stock(body, X).mean()
    module = Net(lambda net, x: last(net.body(x)))
    module.body = body
    y = (stock(body, X)[:, 0] > 0).astype(int)
    assert 0 < y.sum() < 20
    assert qa.attack(module, X, y, qa.Linf(0)).predictions.tolist() == y.tolist()


@pytest.mark.parametrize("middle", [nn.Identity(), nn.GELU()])
def test_a_saturated_softmax_hides_no_gradient(middle, rng):
    module = nn.Sequential(nn.Linear(4, 2), middle, connector(), nn.Linear(2, 2), nn.Softmax(1))
    module[3].weight.data, X = 1e5 * torch.eye(2), rng.normal(size=(6, 4))
    y, threat = stock(module, X).argmax(axis=1), qa.Linf(0.5)
    with_it, without = (qa.attack(m, X, y, threat, method="step") for m in (module, module[:-1]))
    np.testing.assert_allclose(with_it.examples, without.examples)


@pytest.mark.parametrize("pool", [nn.AvgPool2d(2), nn.MaxPool2d(2)])
def test_images_keep_their_shape(pool, rng):
    module = nn.Sequential(nn.Conv2d(1, 2, 3), pool, nn.Flatten(), connector())
    X = rng.random((5, 1, 4, 4))
    y = stock(module, X).argmax(axis=1)
    found = qa.attack(module, X, y, qa.Linf(0.5, bounds=(0, 1)), seed=0)
    assert stock(module, found.examples).argmax(axis=1).tolist() == found.predictions.tolist()
    assert qa.audit(module, X, y, qa.Linf(0.01)).clean_accuracy == 1
    with pytest.raises(ValueError, match=r"does not take samples of shape \(16,\)"):
        qa.attack(module, X.reshape(5, 16), y, qa.Linf(0.1))


def test_a_module_that_is_a_model_is_saved_as_one(rng):
    module, X = CASES["scaled"][0](), rng.normal(size=(3, 4))
    qa.save(module, "model")
    np.testing.assert_allclose(qa.load("model").expectations(X), stock(module, X), atol=1e-5)
    with pytest.raises(ValueError, match="hidden layer"):
        qa.save(CASES["hidden"][0](), "model")


def test_amplitudes_behind_a_linear_layer(rng):
    model, X = reference.amplitude_model(2, ["ZI", "XZ"]), rng.normal(size=(3, 6))
    module = nn.Sequential(nn.Linear(6, 3), TorchConnector(ModelNetwork(model, num_inputs=3)))
    found = qa.Model.from_classifier(module).expectations(X)
    np.testing.assert_allclose(found, stock(module, X), atol=1e-5)


def test_circuits_run_on_the_engine_given_at_the_price_given(rng):
    module, X = CASES["curved head"][0](), rng.normal(size=(2, 4))
    y, engine = stock(module, X).argmax(axis=1), qa.load_engine("aer", shots=256, seed=0)
    options = {"engine": engine, "steps": 2, "seed": 0}
    price = qa.attack(module, X, y, qa.Linf(1e-3), dry_run=True, **options)
    assert 0 < qa.attack(module, X, y, qa.Linf(1e-3), **options).usage.shots <= price.shots

    found = read_subject(module, X, engine).target.outputs(X[[0] * 200])
    stated = np.diag(found.covariance.mean(axis=0))
    np.testing.assert_allclose(found.values.var(axis=0), stated, rtol=0.35)


def test_the_users_estimator_is_never_run(rng, monkeypatch):
    monkeypatch.setattr(EstimatorQNN, "_forward", lambda *_: pytest.fail("This would be paid for."))
    X, outside = rng.normal(size=(2, 4)), connector()
    for case in ("scaled", "hidden"):
        assert qa.attack(CASES[case][0](), X, [0, 1], qa.Linf(0.1)).examples.shape == X.shape
    with pytest.raises(ValueError, match="not one of its submodules"):
        qa.attack(Net(lambda net, x: outside(net.first(x))), X, [0, 1], qa.Linf(0.1))


def test_a_module_with_no_gradient_is_not_called_robust(rng):
    module = Net(lambda net, x: net.q(net.first(x).detach()))
    with pytest.raises(ValueError, match="cannot differentiate"):
        qa.attack(module, rng.normal(size=(2, 4)), [0, 1], qa.Linf(0.1))


@pytest.mark.parametrize("indexes_a_batch", [False, True])
def test_pennylanes_torch_layer(indexes_a_batch, rng):
    qml = pytest.importorskip("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        for wire in range(2):
            qml.RY(inputs[:, wire] if indexes_a_batch else inputs[..., wire], wire)
        qml.BasicEntanglerLayers(weights, wires=range(2))
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    layer = qml.qnn.TorchLayer(circuit, {"weights": (2, 2)})
    module, X = (
        nn.Sequential(nn.Linear(4, 2), nn.Tanh(), layer, nn.Linear(2, 3)),
        rng.random((3, 4)),
    )
    found = qa.Model.from_classifier(module).expectations(X)
    np.testing.assert_allclose(found, module(torch.tensor(X).float()).detach(), atol=1e-5)


def test_a_layer_before_a_model_network_gets_its_gradient(rng):
    qnn, weights = connector().neural_network, rng.normal(size=4)
    layer = TorchConnector(ModelNetwork(qa.Model.from_qnn(qnn, weights)), weights)
    inputs = torch.tensor([[0.3, -0.8]], requires_grad=True)
    layer(inputs)[0, 1].backward()

    def output(x):
        state = Statevector(qnn.circuit.assign_parameters([*x, *weights]))
        return np.array([state.expectation_value(SparsePauliOp("IZ")).real])

    np.testing.assert_allclose(inputs.grad, reference.derivative(output, [0.3, -0.8]), atol=1e-5)
