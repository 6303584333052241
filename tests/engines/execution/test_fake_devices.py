import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2
from qiskit.primitives import BackendEstimatorV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2
from qiskit_ibm_runtime.executor_estimator import Estimator
from qiskit_ibm_runtime.fake_provider import FakeLimaV2, FakeManilaV2

import qadv_qiskit as qa
from qadv_qiskit.engines.execution import device
from qadv_qiskit.errors import BudgetError
from tests import reference


def test_the_papers_test_at_four_qubits(rng):
    model, X = reference.amplitude_model(4, reps=3), rng.normal(size=(1, 16))
    found = qa.input_gradient(model, X, qa.load_engine("fake_boston", gradient="hadamard", seed=0))
    assert reference.cosine(found.values, reference.gradient(model, X)) > 0.97
    assert (found.usage.circuits, found.usage.shots) == (16, 16 * 4096)
    assert found.significant.all()


@pytest.mark.parametrize("layout", [None, [3, 1], [1, 0, 4]])
def test_a_layout_does_not_change_the_value(layout):
    model, X = reference.amplitude_model(2, ["IZ", "XI"]), [[1, -2, 3, 0.5]]
    engine = qa.load_engine("fake_boston", layout=layout, shots=20_000, seed=0)
    np.testing.assert_allclose(model.expectations(X, engine), reference.outputs(model, X), atol=0.1)
    assert (
        reference.cosine(qa.input_gradient(model, X, engine).values, reference.gradient(model, X))
        > 0.97
    ).all()


def test_infinite_shots_include_readout_error():
    model, X = reference.amplitude_model(2, "ZZ").with_weights(np.zeros(12)), [[1, 0, 0, 0]]
    limit = model.expectations(X, qa.load_engine(FakeManilaV2(), shots=None))
    sampled = model.expectations(X, qa.load_engine(FakeManilaV2(), shots=100_000, seed=0))
    assert limit < 0.97 and limit == pytest.approx(sampled, abs=0.005)


def test_eight_qubits_fit_in_900_gates_and_take_one_transpilation(rng, monkeypatch):
    calls, transpile = [], device.transpile
    monkeypatch.setattr(device, "transpile", lambda *a, **k: calls.append(1) or transpile(*a, **k))
    model, X = reference.amplitude_model(8, reps=10), rng.normal(size=(100, 256))
    echo = qa.estimate_cost(model, X[:1], qa.load_engine("fake_boston", loading="exact"))
    assert echo.circuits == 1 and echo.two_qubit_gates <= 610 and echo.signal > 0.4
    engine = qa.load_engine("fake_boston", gradient="hadamard", loading="exact")
    for weights in (model.weights, -model.weights):
        usage = qa.estimate_cost(model.with_weights(weights), X, engine)
    assert (usage.circuits, usage.shots, usage.jobs) == (25_600, 25_600 * 4096, 53)
    assert len(calls) == 2


def test_only_the_light_cone_is_run():
    circuit = efficient_su2(5, reps=1, entanglement="pairwise")
    engine, counts = qa.load_engine("aer"), []
    for observable in ("IIIIZ", "XXXXX"):
        model = qa.Model(circuit, observable, weights=np.ones(20))
        counts.append(qa.estimate_cost(model, np.ones((1, 32)), engine).two_qubit_gates)
    assert counts == [62 + 2 * 1 + 1, 62 + 2 * 4 + 5]


def test_loading_is_approximate_only_where_that_pays(rng):
    model = reference.amplitude_model(6, reps=2)
    decaying, flat = rng.normal(size=(1, 64)) * 0.9 ** np.arange(64), rng.normal(size=(1, 64))
    found = {
        rule: qa.input_gradient(model, decaying, qa.load_engine("fake_fez", loading=rule, seed=0))
        for rule in ("auto", "exact", 0.9)
    }
    assert found["exact"].loading_fidelity == 1
    assert 0.9 <= found[0.9].loading_fidelity <= found["auto"].loading_fidelity < 1
    assert found["auto"].usage.two_qubit_gates < found["exact"].usage.two_qubit_gates
    assert reference.cosine(found["auto"].values, reference.gradient(model, decaying)) > 0.9
    engine = qa.load_engine("fake_fez")
    assert (
        qa.estimate_cost(model, flat, engine).two_qubit_gates
        == found["exact"].usage.two_qubit_gates
    )
    assert (
        qa.input_gradient(
            model, decaying, qa.load_engine("aer", shots=64, loading=0.5)
        ).loading_fidelity
        == 1
    )


def test_mnist_gradients_survive_fake_boston(mnist, mnist_clf):
    X = mnist[2][:2]
    found = qa.input_gradient(mnist_clf, X, qa.load_engine("fake_boston", shots=32_768, seed=0))
    assert reference.cosine(found.values, qa.input_gradient(mnist_clf, X).values).mean() > 0.9


def test_a_gradient_lost_in_noise_says_so(rng):
    model, X = reference.amplitude_model(4, reps=120), rng.normal(size=(1, 16))
    found = qa.input_gradient(model, X, qa.load_engine(FakeManilaV2(), shots=1024, seed=0))
    assert found.usage.signal < 0.02 and not found.significant.any()


def test_the_cap_counts_over_the_engines_life_and_whole_operations(digits):
    model, X = reference.amplitude_model(2), [[1, 2, 3, 4]]
    engine = qa.load_engine("fake_boston", max_qpu_seconds=7, seed=0)
    price = qa.estimate_cost(model, X, engine).qpu_seconds
    assert price == pytest.approx(2 + 4096 * 250e-6, rel=0.02)
    for refused in (
        lambda: qa.attack(model, X, [0], qa.Fidelity(0.9), engine=engine),
        lambda: qa.QuantumClassifier(2, reps=1, engine=engine).fit(*digits[:2]),
        lambda: qa.harden(model, X, [0], qa.Fidelity(0.9), engine=engine),
        lambda: qa.audit(model, X, [0], engine=engine),
    ):
        with pytest.raises(BudgetError, match="QPU seconds"):
            refused()
    assert engine.spent_qpu_seconds == 0
    qa.input_gradient(model, X, engine)
    qa.input_gradient(model, X, engine)
    with pytest.raises(BudgetError):
        qa.input_gradient(model, X, engine)
    assert engine.spent_qpu_seconds == pytest.approx(2 * price)


@pytest.mark.parametrize(
    "make",
    [
        AerSimulator,
        EstimatorV2,
        FakeLimaV2,
        lambda: GenericBackendV2(5, seed=0),
        lambda: AerSimulator.from_backend(FakeManilaV2()),
        lambda: BackendEstimatorV2(backend=AerSimulator()),
        lambda: Estimator(FakeManilaV2(), {"resilience_level": 0}),
    ],
)
def test_any_backend_or_estimator(make, rng):
    model, X = reference.amplitude_model(2), rng.normal(size=(2, 4))
    engine = qa.load_engine(make(), seed=0)
    found = qa.input_gradient(model, X, engine)
    assert (reference.cosine(found.values, reference.gradient(model, X)) > 0.93).all()
    assert found.usage.shots == 2 * (engine.shots or 0)
    assert not engine.real


def test_a_circuit_wider_than_the_device_is_refused():
    with pytest.raises(ValueError, match="needs 6 qubits"):
        qa.input_gradient(reference.amplitude_model(5), np.ones((1, 32)), FakeManilaV2())
