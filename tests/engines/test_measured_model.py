"""Measuring a model once, against matrices and gradients from Qiskit's own operators."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector, random_hermitian

import qadv_qiskit as qa
from qadv_qiskit.engines.exact import engine as exact_engine
from qadv_qiskit.engines.exact.program import Program
from qadv_qiskit.engines.measured.denoising import denoise
from qadv_qiskit.engines.measured.plans.columns import share_circuits
from qadv_qiskit.errors import BudgetError, InputError, SizeError
from qadv_qiskit.models.readouts import Projectors, Table
from tests import reference

CLASSES = [{"IZI": 1, "XIY": -0.5, "III": 0.2}, {"ZZZ": 0.7, "IZI": 0.1}, {"YXI": 1.0}]


def decaying(rng, count, width):
    return rng.normal(size=(count, width)) / np.arange(1, width + 1) ** 0.8


@pytest.mark.parametrize("observables", ["IIZ", CLASSES])
@pytest.mark.parametrize("width", [8, 5])
def test_without_shots_it_is_the_model(observables, width, rng):
    model, X = reference.amplitude_model(3, observables), rng.normal(size=(3, width))
    measured, others = qa.measure_model(model, X, "aer"), rng.normal(size=(4, width))
    np.testing.assert_allclose(
        measured.expectations(others), reference.outputs(model, others), atol=1e-10
    )
    assert not measured.gates.gates and not measured.stds.any()
    with pytest.raises(InputError, match="features"):
        measured.predict(np.ones((1, 7)))


def test_it_never_simulates_the_model(monkeypatch, rng):
    def refuse(*args, **kwargs):
        raise AssertionError("simulated")

    model, X = reference.amplitude_model(3), rng.normal(size=(3, 8))
    monkeypatch.setattr(Program, "__init__", refuse)
    monkeypatch.setattr(exact_engine, "simulator_for", refuse)
    with pytest.raises(AssertionError):
        model.predict(X)
    measured = qa.measure_model(model, X, qa.load_engine("fake_boston", seed=0), shots=40_000)
    wanted = reference.forms(model)[0].real
    assert reference.cosine(measured.matrices.reshape(1, -1), wanted.reshape(1, -1)) > 0.99


@pytest.mark.parametrize(("qubits", "observables"), [(2, "IZ"), (3, CLASSES), (6, "IIIIIZ")])
def test_its_errors_cover_at_their_rate(qubits, observables, rng):
    model = reference.amplitude_model(qubits, observables, reps=4)
    X, engine = decaying(rng, 12, 1 << qubits), qa.load_engine("aer", seed=0)
    outputs, gradients = reference.outputs(model, X), qa.input_gradient(model, X).values
    scores = {"outputs": [], "gradients": []}
    for _ in range(30):
        measured = qa.measure_model(model, X, engine, shots=30_000)
        found, gradient = qa.measure_outputs(measured, X), measured.gradient(X)
        scores["outputs"].append((found.values - outputs) / found.stds)
        scores["gradients"].append((gradient.values - gradients) / gradient.stds)
    for kind in scores.values():
        assert 0.92 < np.mean(np.abs(kind) < 1.96) < 0.995
        assert 0.7 < np.std(kind) < 1.15


def test_circuits_go_to_columns_by_the_root_of_their_weight():
    repeats = share_circuits(np.array([[16.0, 4, 1, 1e-9]]), 700, shots=10_000, size=4)
    assert repeats.sum() == 700
    np.testing.assert_allclose(repeats[0], [400, 200, 100, 0], atol=2)


def test_denoising_beats_pooling_alone(rng):
    wanted = reference.forms(reference.amplitude_model(6, reps=3))[0].real
    precision = np.full((64, 64), 30.0)
    columns = wanted + rng.normal(size=(64, 64)) * precision**-0.5
    estimate, _ = denoise(columns, precision, np.diag(1 / np.arange(1, 65)))
    assert ((estimate - wanted) ** 2).sum() < 0.4 * (
        ((columns + columns.T) / 2 - wanted) ** 2
    ).sum()


def test_it_is_priced_capped_and_saved_with_its_errors_and_provenance(digits, digits_clf):
    X, y = digits[2:]
    engine = qa.load_engine("fake_boston", max_qpu_seconds=15, seed=0)
    price = qa.measure_model(digits_clf, X, engine, shots=32_768, dry_run=True)
    measured = qa.measure_model(digits_clf, X, engine, shots=32_768)
    assert measured.usage == price and price.shots == 32_768
    with pytest.raises(BudgetError):
        qa.measure_model(digits_clf, X, engine, shots=32_768)
    qa.save(measured, "measured.qadv")
    again = qa.load("measured.qadv")
    assert again.usage.records == measured.usage.records
    assert again.usage.records[0].device == "fake_boston"
    np.testing.assert_array_equal(again.stds, measured.stds)
    np.testing.assert_array_equal(again.gradient(X).stds, measured.gradient(X).stds)
    exact = qa.attack(digits_clf, X, y, qa.Fidelity(0.85), method="pgd")
    found = qa.attack(again, X, y, qa.Fidelity(0.85), judge=digits_clf)
    assert found.usage.shots == 0 and found.success.sum() >= 0.9 * exact.success.sum() > 0


def test_it_is_journalled(rng):
    model, X = reference.amplitude_model(2), rng.normal(size=(3, 4))
    engine = qa.load_engine("fake_boston", journal="jobs.sqlite", seed=0)
    qa.measure_model(model, X, engine, shots=4096)
    assert [entry.state for entry in engine.executor.journal.entries()] == ["done"]


@pytest.mark.parametrize("name", ["aer", "fake_boston"])
@pytest.mark.parametrize(("rows", "method"), [(1, "echo"), (60, "measured")])
def test_the_default_is_the_cheaper_method_and_costs_what_it_said(name, rows, method, rng):
    model, X = reference.amplitude_model(3), decaying(rng, rows, 8)
    engine = qa.load_engine(name, shots=2048, seed=0)
    price, found = qa.estimate_cost(model, X, engine), qa.input_gradient(model, X, engine)
    assert (found.method, found.usage) == (method, price)
    named = qa.input_gradient(model, X, qa.load_engine(name, gradient="echo", shots=2048, seed=0))
    assert named.method == "echo" and price.shots <= named.usage.shots
    exact = reference.gradient(model, X)
    assert reference.cosine(found.values, exact).mean() > 0.98
    assert found.significant.all()


def test_a_loss_gradient_of_several_classes_from_one_measurement(rng):
    model, X = reference.amplitude_model(3, CLASSES), rng.normal(size=(30, 8))
    y = rng.integers(3, size=30)
    found = qa.loss_gradient(model, X, y, "aer", loss="cross-entropy")
    wanted = qa.loss_gradient(model, X, y, loss="cross-entropy")
    assert (found.method, found.usage.circuits) == ("measured", 4 * 8)
    np.testing.assert_allclose(found.values, wanted.values, atol=1e-9)


def test_shaping_and_shrinking_improve_one_rows_gradient(rng):
    circuit = QuantumCircuit(7)
    circuit.compose(reference.amplitude_model(3).bound_circuit, range(3), inplace=True)
    model, X = qa.Model(circuit, "IIIIIIZ"), decaying(rng, 1, 128)
    exact, cosines = reference.gradient(model, X), {}
    for method in ("echo", "auto"):
        engine = qa.load_engine("aer", gradient=method, shots=256, seed=0)
        found = [qa.input_gradient(model, X, engine).values for _ in range(3)]
        cosines[method] = np.mean([reference.cosine(values, exact) for values in found])
    assert cosines["auto"] > cosines["echo"] + 0.03


def test_refusals_name_their_cause():
    with pytest.raises(InputError, match="amplitude-encoded"):
        qa.measure_model(reference.angle_model(), [[1, 2]], "aer")
    with pytest.raises(InputError, match="exact engine runs no circuits"):
        qa.measure_model(reference.amplitude_model(1), [[1, 2]], "exact")
    with pytest.raises(InputError, match="shots"):
        qa.measure_model(reference.amplitude_model(1), [[1, 2]], "aer", shots=0)
    with pytest.raises(InputError, match="Complex"):
        qa.measure_model(reference.amplitude_model(1), [[1, 2j]], "aer")
    with pytest.raises(SizeError, match="limit is 10 qubits"):
        qa.measure_model(qa.Model(QuantumCircuit(11), "Z" * 11), [[1, 2]], "aer")
    dense = qa.Model(QuantumCircuit(6), random_hermitian(64, seed=0).data)
    with pytest.raises(SizeError, match="4,095 Pauli terms"):
        qa.measure_model(dense, [[1, 2]], "aer")
    with pytest.raises(SizeError, match="finite-difference"):
        qa.input_gradient(dense, [[1, 2]], qa.load_engine("aer", gradient="echo"))


def wide_readout(kind, rng):
    """A readout with many Pauli terms, and its matrices."""
    if kind == "table":
        scores = rng.normal(size=(3, 32))
        return Table(scores, [0.1, 0, -1]), np.array([np.diag(row) for row in scores])
    vectors = rng.normal(size=(5, 8)) + 1j * rng.normal(size=(5, 8))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    weights = rng.normal(size=(3, 5))
    matrices = np.einsum("kj,ja,jb->kab", weights, vectors, vectors.conj())
    return Projectors(vectors, weights, [0.1, 0, -1]), matrices


@pytest.mark.parametrize(("kind", "circuits"), [("table", 1), ("kernel", 3)])
def test_tables_and_kernels_take_few_circuits_and_know_their_covariance(kind, circuits, rng):
    readout, matrices = wide_readout(kind, rng)
    circuit = reference.amplitude_model(readout.num_qubits).bound_circuit
    model, row = qa.Model(circuit, readout), rng.normal(size=1 << readout.num_qubits)
    state = Statevector(row / np.linalg.norm(row)).evolve(circuit).data
    wanted = (state.conj() @ matrices @ state).real + readout.bias
    np.testing.assert_allclose(model.expectations([row], "aer")[0], wanted, atol=1e-9)
    engine = qa.load_engine("fake_boston", shots=500, seed=0)
    found = qa.measure_outputs(
        model, np.tile(row, (1500, 1)), [wanted.argmax()] * 1500, engine=engine
    )
    assert found.usage.circuits == 1500 * circuits
    covariance = found.covariance.mean(axis=0)
    np.testing.assert_allclose(np.cov(found.values.T), covariance, atol=0.12 * covariance.max())
    assert found.margins.std() == pytest.approx(found.margin_stds.mean(), rel=0.15)


def test_the_gradient_of_dense_observables_takes_differences(rng):
    circuit = reference.amplitude_model(4).bound_circuit
    model, X = qa.Model(circuit, random_hermitian(16, seed=0).data), rng.normal(size=(1, 16))
    found, exact = qa.loss_gradient(model, X, [0], "aer"), qa.loss_gradient(model, X, [0])
    assert (found.method, found.usage.circuits) == ("finite-difference", 32)
    np.testing.assert_allclose(found.values, exact.values, atol=1e-8)


def test_a_wide_kernel_takes_shallow_overlap_circuits_on_a_device(rng):
    vectors = rng.normal(size=(2, 64)) + 1j * rng.normal(size=(2, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    model, row = qa.Model(QuantumCircuit(6), Projectors(vectors, [[1, -0.5]])), vectors[0].real
    wanted = np.abs(vectors.conj() @ row) ** 2 @ [1, -0.5] / (row @ row)
    line = [[q, q + 1] for q in range(5)] + [[q + 1, q] for q in range(5)]
    backend = GenericBackendV2(6, coupling_map=line, noise_info=False)
    found = qa.measure_outputs(model, [row], engine=qa.load_engine(backend, shots=None))
    assert found.values[0, 0] == pytest.approx(wanted, abs=1e-7)
    assert found.usage.circuits == 2 and found.usage.two_qubit_gates < 400
