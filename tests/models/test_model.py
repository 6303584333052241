"""A model is never silently another one, and never silently takes other data."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, qpy, transpile
from qiskit.circuit import Parameter
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector, random_hermitian
from qiskit.transpiler import CouplingMap
from qiskit_machine_learning.neural_networks import EstimatorQNN
from sklearn.decomposition import PCA, KernelPCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

import qadv_qiskit as qa
from qadv_qiskit.models.readouts import Matrices, Projectors, Table
from tests import reference


@pytest.fixture(scope="module")
def thirty():
    X = np.random.default_rng(0).random((40, 30))
    y = X[:, 0] > 0.5
    return qa.QuantumClassifier(reps=1, steps=10, random_state=0).fit(X, y), X, y


def saved(model):
    qa.save(model, "model.qadv")
    return qa.load("model.qadv")


@pytest.mark.parametrize("width", [27, 31])
@pytest.mark.parametrize("form", ["clf", "model_", "saved", "saved model_", "hardened"])
def test_every_entry_point_refuses_another_width(thirty, form, width):
    (clf, X, y), threat = thirty, qa.Fidelity(0.9)
    model = {
        "clf": lambda: clf,
        "model_": lambda: clf.model_,
        "saved": lambda: saved(clf),
        "saved model_": lambda: saved(clf.model_),
        "hardened": lambda: qa.harden(clf.model_, X, y, threat, steps=2),
    }[form]()
    rows = np.hstack([X, X])[:, :width]
    for call in (
        lambda: model.predict(rows),
        lambda: qa.attack(model, rows, y, threat),
        lambda: qa.attack(reference.amplitude_model(5), rows, y, threat, judge=model),
        lambda: qa.certify(model, rows, y),
        lambda: qa.audit(model, rows, y),
        lambda: qa.harden(model, rows, y, threat),
        lambda: qa.input_gradient(model, rows),
        lambda: qa.kappa_circuit(model, rows[0], 0),
    ):
        with pytest.raises(ValueError, match=f"{width} features.* 30"):
            call()


def test_the_names_of_the_columns_stay_with_the_model(rng):
    X = pd.DataFrame(rng.random((20, 3)), columns=["a", "b", "c"])
    clf = qa.QuantumClassifier(reps=1, steps=5).fit(X, X["a"] > 0.5)
    with pytest.raises(ValueError, match="X has 'b' where the model takes 'a'"):
        qa.certify(saved(clf.model_), X[["b", "a", "c"]], X["a"] > 0.5)
    found = qa.attack(clf, X, X["a"] > 0.5, qa.Linf(0.1), features=["c"])
    assert (found.examples != X.to_numpy()).any(axis=0).tolist() == [False, False, True]


@pytest.mark.parametrize(("size", "layout"), [(5, [3, 4]), (5, [4, 1]), (127, [90, 87])])
@pytest.mark.parametrize("make", [reference.amplitude_model, reference.angle_model])
def test_a_transpiled_circuit_is_the_logical_one(make, size, layout, rng):
    logical = make(2, [SparsePauliOp(["IZ", "XY"], [1, 0.5])])
    device = GenericBackendV2(size, coupling_map=CouplingMap.from_line(size), seed=0)
    placed = transpile(logical.circuit, device, initial_layout=layout, seed_transpiler=0)
    options = {
        "inputs": logical.inputs,
        "weights": dict(zip(logical.weight_parameters, logical.weights, strict=True)),
    }
    X = rng.normal(size=(4, logical.num_features))
    wanted, [observable] = reference.outputs(logical, X), logical.observables
    with open("placed.qpy", "wb") as file:
        qpy.dump(placed, file)
    names = logical.inputs and [parameter.name for parameter in logical.inputs]
    for model in (
        qa.Model(placed, observable, **options),
        saved(qa.Model(placed, observable.apply_layout(placed.layout), **options)),
        qa.load("placed.qpy", observables=observable, weights=options["weights"], inputs=names),
    ):
        assert model.num_qubits <= 4 and model.layout.physical[:2] == tuple(layout)
        np.testing.assert_allclose(model.expectations(X), wanted, atol=1e-9)
    with pytest.raises(ValueError, match="only idle qubits"):
        qa.Model(placed, reference.z0(size), **options)


@pytest.mark.parametrize("placed", [False, True])
def test_a_measurement_in_the_middle_is_refused_on_a_device_too(placed):
    x, w, circuit = Parameter("x"), Parameter("w"), QuantumCircuit(2, 1)
    circuit.ry(x, 0)
    circuit.measure(0, 0)
    circuit.ry(w, 0)
    circuit.cx(0, 1)
    observable = SparsePauliOp("ZI")
    if placed:
        circuit = transpile(circuit, GenericBackendV2(4, seed=0), initial_layout=[2, 3])
        observable = observable.apply_layout(circuit.layout)
    qnn = EstimatorQNN(circuit=circuit, observables=observable, input_params=[x], weight_params=[w])
    with pytest.raises(ValueError, match="mid-circuit measurement"):
        qa.Model.from_qnn(qnn, [0.3])


@pytest.mark.parametrize(
    "clone", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved]
)
def test_no_array_of_a_model_can_be_written_to(clone, digits_clf):
    model = clone(digits_clf.model_.with_weights(digits_clf.model_.weights, [0.1]))
    readout = model.readout
    for array in (model.weights, model.classes, model.reducer, readout.bias, readout.coefficients):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_an_interrupted_fit_leaves_the_old_classifier_whole(thirty):
    def interrupt(*_):
        raise KeyboardInterrupt

    (clf, X, y), other = thirty, pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    again = copy.copy(clf).set_params(callback=interrupt)
    with pytest.raises(KeyboardInterrupt):
        again.fit(other, [1, 2, 3])
    assert again.n_features_in_ == 30 and not hasattr(again, "feature_names_in_")
    assert np.array_equal(again.predict(X), clf.predict(X)) and len(again.classes_) == 2
    assert again.score(X, y) == clf.score(X, y)


def test_tensors_that_need_gradients_are_taken(rng):
    torch = pytest.importorskip("torch")
    model, X = reference.angle_model(), rng.random((3, 2))
    weights, rows = (torch.tensor(a, requires_grad=True) for a in (model.weights.copy(), X))
    same = qa.Model(model.circuit, model.observables, weights=weights, inputs=model.inputs)
    labels = torch.tensor(model.predict(X))
    assert np.array_equal(same.expectations(rows), model.expectations(X))
    assert qa.audit(same, rows, labels).clean_accuracy == 1
    assert qa.QuantumClassifier(reps=0, steps=1).fit(rows, [0, 1, 0]).predict(rows).shape == (3,)


def test_sparse_one_hot_labels_and_combining_accents(rng):
    model, X = reference.amplitude_model(2, ["IZ", "ZI", "XX"]), rng.normal(size=(30, 4))
    hot = OneHotEncoder().fit_transform(model.predict(X)[:, None])
    assert qa.certify(model, X, hot).correct.all()
    assert qa.QuantumClassifier(reps=0, steps=1).fit(X, hot).classes_.tolist() == [0, 1, 2]
    wine = reference.amplitude_model(2, classes=["ros\u00e9", "ble\u0301"])
    spelled = {"ros\u00e9": "rose\u0301", "ble\u0301": "bl\u00e9"}
    assert qa.certify(wine, X, [spelled[label] for label in wine.predict(X)]).correct.all()


def heisenberg(width):
    pairs = [(a, b) for a in range(width) for b in range(a)]
    terms = [(2 * p, pair, 1 / (1 + pair[0])) for pair in pairs for p in "XYZ"]
    return SparsePauliOp.from_sparse_list(terms, width)


def test_memory_does_not_grow_with_the_terms(rng):
    observable, X = heisenberg(16), rng.normal(size=(2, 2**16))
    tracemalloc.start()
    found = qa.input_gradient(qa.Model(QuantumCircuit(16), observable), X).outputs.values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    wanted = Statevector(X[0] / np.linalg.norm(X[0])).expectation_value(observable).real
    assert found[0, 0] == pytest.approx(wanted)


@pytest.mark.parametrize("kind", ["matrices", "projectors", "table"])
def test_every_readout_agrees_with_its_matrices(kind, rng):
    if kind == "matrices":
        matrices = np.array([random_hermitian(8, seed=seed).data for seed in range(2)])
        readout = Matrices(matrices)
    elif kind == "projectors":
        vectors, weights = rng.normal(size=(5, 8, 2)) @ [1, 1j], rng.normal(size=(2, 5))
        matrices = np.einsum("kj,ja,jb->kab", weights, vectors, vectors.conj())
        readout = Projectors(vectors, weights)
    else:
        readout = Table(scores := rng.normal(size=(2, 8)))
        matrices = np.array([np.diag(row) for row in scores])
    matrices = matrices + np.multiply.outer([0.2, -0.1], np.eye(8))
    model = saved(reference.amplitude_model(3, readout.with_bias([0.2, -0.1])))
    plain = reference.amplitude_model(3, [SparsePauliOp.from_operator(m) for m in matrices])
    X = rng.normal(size=(3, 8))
    for engine in (None, "aer"):
        np.testing.assert_allclose(
            model.expectations(X, engine), reference.outputs(plain, X), atol=1e-9
        )
    np.testing.assert_allclose(
        qa.input_gradient(model, X).values, reference.gradient(plain, X), atol=1e-9
    )
    wanted = np.linalg.eigvalsh(matrices[0] - 2 * matrices[1])[[0, -1]]
    assert model.readout.span(np.array([1.0, -2])) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "step",
    [
        Normalizer(),
        MinMaxScaler(clip=True),
        KernelPCA(2, kernel="rbf"),
        FunctionTransformer(np.tanh),
        FunctionTransformer(np.abs),
        PolynomialFeatures((2, 2), interaction_only=True, include_bias=False),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_that_is_not_affine_is_refused_by_name(step, rng):
    X = rng.random((20, 2))
    steps = [("scale", StandardScaler()), ("odd", step), ("clf", qa.QuantumClassifier(steps=1))]
    pipeline = Pipeline(steps).fit(X, X[:, 0] > 0.5)
    with pytest.raises(ValueError, match=rf"'odd' \({type(step).__name__}\) is not affine"):
        qa.audit(pipeline, X, X[:, 0] > 0.5)


def test_preprocessing_is_found_at_any_scale_and_must_be_fitted(rng):
    inner = reference.angle_model(2)
    X = rng.normal(size=(30, 3)) * [1e-6, 1, 1e5] + [0, 1e7, -1e9]
    steps = Pipeline([("a", StandardScaler()), ("skip", "passthrough"), ("b", PCA(2, whiten=True))])
    with pytest.raises(ValueError, match="not fitted"):
        inner.behind(steps)
    wanted = inner.expectations(steps.fit_transform(X))
    np.testing.assert_allclose(inner.behind(steps).expectations(X), wanted, atol=1e-6)
    with pytest.raises(ValueError, match="gives 3 values, but the model takes 2"):
        inner.behind(steps[:1])
