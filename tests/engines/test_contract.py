"""One contract for every engine, encoding and gradient method, on inputs that break others."""

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp, Statevector

import qadv_qiskit as qa
from tests import reference

METHODS = ("echo", "hadamard", "finite-difference")


@pytest.fixture(params=["exact", *METHODS])
def engine(request):
    return None if request.param == "exact" else qa.load_engine("aer", gradient=request.param)


def dusty():
    random = np.random.default_rng(3)
    row = random.uniform(0.2, 0.5, 16) * (random.random(16) < 0.45)
    return [row + random.normal(size=16) * 10 ** random.uniform(-10, -7, 16) * (row == 0)]


HARD_ROWS = {
    "negative first": (1, [[-1, 0], [0, -1], [-0.6, 0.8]]),
    "negative after zeros": (2, [[0, -1, 2, -3], [-1, 0, 0, 0]]),
    "dust": (4, dusty()),
    "zeros": (2, [[0.6, 0.8, 0, 0], [0, 0, 0, 1]]),
    "not normalised": (1, [[3, 4]]),
    "float32": (2, np.float32([[1, 2, 3, 4]]) / np.float32(np.sqrt(30))),
    "uint8": (2, np.uint8([[255, 255, 0, 200]])),
    "tiny": (2, np.array([[1, -2, 3, 4]]) * 1e-170),
    "huge": (2, np.array([[1, -2, 3, 4]]) * 1e170),
    "three features": (2, [[1, -2, 3]]),
    "five features": (3, [[1, -2, 3, 0, 5]]),
    "frame": (2, pd.DataFrame({"a": [1, 0], "b": [2.5, 1], "c": [True, False]})),
}


@pytest.mark.parametrize("case", HARD_ROWS)
def test_hard_rows(case, engine):
    width, X = HARD_ROWS[case]
    model, plain = reference.amplitude_model(width), np.asarray(X, float)
    scale = np.abs(plain).max()
    np.testing.assert_allclose(
        model.expectations(X, engine), reference.outputs(model, plain), atol=1e-9
    )
    found = qa.input_gradient(model, X, engine)
    np.testing.assert_allclose(
        found.values * scale, reference.gradient(model, plain) * scale, atol=1e-9
    )
    assert found.stds.shape == found.values.shape and not found.stds.any()
    assert found.significant.all()


@pytest.mark.parametrize("case", HARD_ROWS)
def test_hard_rows_in_the_literal_circuit(case):
    width, X = HARD_ROWS[case]
    model = reference.amplitude_model(width)
    for row in np.asarray(X):
        wanted = reference.forms(model)[0].real @ reference.state(model, row)[0].real
        circuits = (qa.kappa_circuit(model, row, i) for i in range(2**width))
        found = [Statevector(circuit).probabilities([width]) @ [1, -1] for circuit in circuits]
        np.testing.assert_allclose(found, wanted, atol=1e-9)


def test_the_reference_gradient_is_the_derivative_of_the_outputs(rng):
    model, row = reference.amplitude_model(3, reference.pauli_sum(3, rng)), rng.normal(size=6)
    numeric = reference.derivative(lambda x: reference.outputs(model, [x])[0], row)
    np.testing.assert_allclose(reference.gradient(model, [row])[0], numeric, atol=1e-9)


def test_784_features_are_reduced_and_the_gradient_has_their_width(engine, rng):
    X = rng.random((12, 784))
    clf = qa.QuantumClassifier(3, reps=1, steps=2, random_state=0).fit(X, [0, 1] * 6)
    found = qa.input_gradient(clf, X[:2], engine).values
    assert found.shape == (2, 1, 784)
    np.testing.assert_allclose(found, reference.gradient(clf.model_, X[:2]), atol=1e-9)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("make", [reference.amplitude_model, reference.angle_model])
def test_pauli_sums_and_losses(make, count, engine, rng):
    model = make(3, [reference.pauli_sum(3, rng) for _ in range(count)])
    X, y = rng.normal(size=(2, model.num_features)), np.array([0, 1])
    outputs, slopes = reference.outputs(model, X), reference.gradient(model, X)
    np.testing.assert_allclose(model.expectations(X, engine), outputs, atol=1e-9)
    found = qa.input_gradient(model, X, engine)
    np.testing.assert_allclose(found.values, slopes, atol=2e-8)
    assert found.usage == qa.estimate_cost(model, X, engine)
    wanted = np.array([[1], [-1]]) if count == 1 else np.eye(3)[y]
    np.testing.assert_allclose(
        qa.loss_gradient(model, X, y, engine).values,
        np.einsum("sk,skf->sf", outputs - wanted, slopes),
        atol=2e-8,
    )


@pytest.mark.parametrize("width", [6, 8, 10])
def test_echo_on_wide_registers_is_one_circuit(width, rng):
    model, X = reference.amplitude_model(width, reps=1), rng.normal(size=(1, 2**width))
    found = qa.input_gradient(model, X, qa.load_engine("aer"))
    np.testing.assert_allclose(found.values, reference.gradient(model, X), atol=1e-9)
    assert found.usage.circuits == 1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 0], [0, 0]], "row 1 is all zeros"),
        ([[1, 0], [1, 1], [np.nan, 1]], "row 2 contains NaN"),
        ([[np.inf, 0]], "row 0 contains NaN or infinity"),
        (np.empty((0, 2)), "0 sample"),
        ([1, 0], "Reshape your data"),
        ([[1, 0], [1]], "all of one length"),
        ([["a", "b"]], "rows of numbers"),
        ([[1, 2, 3]], "3 features"),
    ],
)
def test_bad_rows_are_refused_before_any_job(X, message):
    engine = qa.load_engine("fake_boston")
    with pytest.raises(ValueError, match=message) as caught:
        qa.input_gradient(reference.amplitude_model(1), X, engine)
    assert isinstance(caught.value, qa.QadvError)
    assert engine.spent_qpu_seconds == 0


def test_complex_rows_are_used_in_full_or_refused(rng):
    model, X = reference.amplitude_model(2), rng.normal(size=(2, 4)) + 1j * rng.normal(size=(2, 4))
    np.testing.assert_allclose(model.expectations(X), reference.outputs(model, X), atol=1e-12)
    parts = reference.derivative(
        lambda x: reference.outputs(model, [x[:4] + 1j * x[4:]])[0], np.r_[X[0].real, X[0].imag]
    )
    np.testing.assert_allclose(
        qa.input_gradient(model, X).values[0], parts[:, :4] + 1j * parts[:, 4:], atol=1e-9
    )
    for refused in (
        lambda: model.expectations(X, "aer"),
        lambda: qa.kappa_circuit(model, X[0], 0),
        lambda: reference.angle_model(4).predict(X),
        lambda: qa.attack(model, X, [0, 1], qa.Linf(0.1)),
    ):
        with pytest.raises(ValueError, match="Complex data"):
            refused()


def test_parameter_names_order_reuse_and_expressions(engine):
    a, t2, t10, x, z = map(Parameter, ["a", "t2", "t10", "x", "z"])
    circuit = QuantumCircuit(2)
    circuit.ry(x * a, 0)
    circuit.rx(t2 + z**2, 1)
    circuit.cx(0, 1)
    circuit.u(x, t10, 0.3, 1)
    circuit.ry(2 * t2, 0)
    circuit.rzz(z * x, 0, 1)
    model = qa.Model(circuit, ["XZ", "YI"], weights=[0.7, -0.4, 1.1], inputs=[z, x])
    named = qa.Model(circuit, ["XZ", "YI"], weights={a: 0.7, "t10": -0.4, t2: 1.1}, inputs=[z, x])
    assert model.weights.tolist() == named.weights.tolist()
    X = np.array([[0.3, -0.8], [1.2, 0.5]])
    np.testing.assert_allclose(
        qa.input_gradient(model, X, engine).values, reference.gradient(model, X), atol=1e-8
    )
    numeric = reference.derivative(
        lambda w: reference.outputs(model.with_weights(w), X), model.weights
    )
    _, jacobian = (engine or qa.load_engine("exact")).weight_jacobian(model, model.encode(X))
    np.testing.assert_allclose(jacobian, numeric, atol=1e-9)


@pytest.mark.parametrize("name", ["cry", "crx", "crz", "cp"])
@pytest.mark.parametrize("shots", [None, 4096])
def test_controlled_rotations_keep_their_parameters_on_aer(name, shots):
    x, circuit = ParameterVector("x", 2), QuantumCircuit(2)
    circuit.x(0)
    circuit.ry(1.0, 1)
    getattr(circuit, name)(x[0], 0, 1)
    circuit.ry(x[1], 1)
    model, X = qa.Model(circuit, "ZI", inputs=x), [[np.pi, 0.9]]
    found = model.expectations(X, qa.load_engine("aer", shots=shots, seed=0))
    np.testing.assert_allclose(found, reference.outputs(model, X), atol=0.06 if shots else 1e-9)


def test_barriers_blocks_and_final_measurements(engine, rng):
    inner, circuit = efficient_su2(2, reps=1), QuantumCircuit(3)
    middle = QuantumCircuit(2)
    middle.append(inner.to_instruction(), [1, 0])
    middle.barrier()
    circuit.append(middle.to_instruction(), [2, 0])
    circuit.swap(0, 1)
    circuit.ccx(1, 2, 0)
    circuit.measure_all()
    model, X = qa.Model(circuit, "IIZ", weights=rng.normal(size=8)), rng.normal(size=(1, 8))
    np.testing.assert_allclose(
        qa.input_gradient(model, X, engine).values, reference.gradient(model, X), atol=1e-9
    )
    assert qa.kappa_circuit(model, X[0], 0).num_clbits == 0


def test_resets_and_early_measurements_are_refused_by_name():
    resets, measures, starts = QuantumCircuit(1), QuantumCircuit(1, 1), QuantumCircuit(1)
    resets.reset(0)
    measures.measure(0, 0)
    measures.h(0)
    starts.initialize([0, 1])
    for circuit, name in (
        (resets, "reset"),
        (measures, "mid-circuit measurement"),
        (starts, "reset"),
    ):
        with pytest.raises(ValueError, match=name):
            qa.Model(circuit, "Z")


def test_tiny_coefficients_and_constant_observables(engine):
    model = reference.amplitude_model(2, [SparsePauliOp("IZ", 1e-9), SparsePauliOp("II", 2e-10)])
    X = [[1, 2, 3, 4]]
    np.testing.assert_allclose(
        model.expectations(X, engine), reference.outputs(model, X), rtol=1e-9
    )
    np.testing.assert_allclose(
        qa.input_gradient(model, X, engine).values, reference.gradient(model, X), atol=1e-18
    )
    constant = reference.amplitude_model(2, "II")
    assert np.abs(qa.loss_gradient(constant, X, [1], engine).values).max() < 1e-15


def test_more_components_than_a_job_holds_are_split_and_put_back(rng):
    model, X = reference.amplitude_model(3, {"IIZ": 1, "XIY": 0.5}), rng.normal(size=(2, 8))
    apart = qa.input_gradient(
        model, X, qa.load_engine("aer", gradient="hadamard", job_per_component=True)
    )
    assert apart.usage.jobs == apart.usage.circuits == 32
    np.testing.assert_allclose(apart.values, reference.gradient(model, X), atol=1e-9)
    engine = qa.load_engine("aer", gradient="hadamard", shots=20_000, max_job_shots=100_000, seed=0)
    packed = qa.input_gradient(model, X, engine)
    assert packed.usage.jobs == 7
    assert (np.abs(packed.values - apart.values) < 4.5 * packed.stds).all()


def test_only_the_terms_that_a_loss_needs_are_measured(rng):
    model, X = reference.amplitude_model(3, ["IIZ", "IZI", "ZII", "ZZZ"]), rng.normal(size=(1, 8))
    found = qa.loss_gradient(model, X, [0], qa.load_engine("aer"), loss="margin")
    rival = 1 + reference.outputs(model, X)[0, 1:].argmax()
    slopes = reference.gradient(model, X)
    np.testing.assert_allclose(found.values, slopes[:, rival] - slopes[:, 0], atol=1e-9)
    assert found.usage.circuits == 1 + 2


def test_any_v2_estimator(rng):
    model, X = reference.amplitude_model(2, "XY"), rng.normal(size=(2, 4))
    found = qa.input_gradient(model, X, qa.load_engine(StatevectorEstimator()))
    np.testing.assert_allclose(found.values, reference.gradient(model, X), atol=1e-9)
    with pytest.raises(ValueError, match="Gaussian"):
        qa.load_engine(StatevectorEstimator(), shots=100)
