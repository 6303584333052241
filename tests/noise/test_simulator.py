"""Noisy outputs and derivatives, against Qiskit's `DensityMatrix`."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter
from qiskit.circuit.library import PauliEvolutionGate, efficient_su2
from qiskit.quantum_info import (
    PTM,
    Choi,
    SparsePauliOp,
    SuperOp,
    random_density_matrix,
    random_hermitian,
    random_unitary,
    state_fidelity,
)
from qiskit_aer import noise as aer

import qadv_qiskit as qa
from qadv_qiskit.engines.exact import density
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.readouts import Projectors, Table
from qadv_qiskit.models.samples import read_samples
from tests.noise import reference
from tests.reference import derivative, pauli_sum


def with_channels(rng, data, observables=None, width=3):
    """Channels of every form, between gates of every kind."""
    gates, inputs = reference.layered(width, data)
    circuit, half = QuantumCircuit(width), len(gates.data) // 2
    circuit.append(reference.random_channel(1, 1), [1])
    for step in gates.data[:half]:
        circuit.append(step)
    circuit.append(SuperOp(reference.random_channel(2, 2)), [2, 0])
    circuit.ccx(2, 0, 1)
    circuit.append(aer.depolarizing_error(0.1, 2), [0, 1])
    circuit.crx(Parameter("a"), 1, 2)
    for step in gates.data[half:]:
        circuit.append(step)
    circuit.append(PTM(reference.random_channel(1, 3)), [0])
    circuit.append(Choi(reference.random_channel(1, 4)), [2])
    weights = rng.normal(size=circuit.num_parameters - len(inputs or ()))
    observables = observables or [pauli_sum(width, rng), pauli_sum(width, rng)]
    return qa.Model(circuit, observables, weights=weights, inputs=inputs)


def check_against_density_matrix(model, X, rng):
    simulator, batch = simulator_for(model), model.encode(X)
    wanted = [reference.outputs(model, row) for row in X]
    np.testing.assert_allclose(model.expectations(X), wanted, atol=1e-12)

    by_inputs = qa.input_gradient(model, X).values
    outputs, by_weights = simulator.weight_gradients(batch.values, None)
    np.testing.assert_allclose(outputs, wanted, atol=1e-12)
    row, along_row, along_weights = (
        X[-1],
        rng.normal(size=X.shape[1]),
        rng.normal(size=by_weights.shape[2]),
    )
    moved = derivative(lambda t: reference.outputs(model, row + t * along_row), [0.0])
    np.testing.assert_allclose(by_inputs[-1] @ along_row, moved[:, 0], atol=1e-9)
    moved = derivative(
        lambda t: reference.outputs(model, row, model.weights + t * along_weights), [0.0]
    )
    np.testing.assert_allclose(by_weights[-1] @ along_weights, moved[:, 0], atol=1e-9)

    weights = rng.normal(size=(len(X), 1, len(model.readout)))

    def mix(outputs, rows):
        return weights[rows] * outputs[:, None]

    factors = mix(outputs, slice(None))
    summed = simulator.weight_gradients(batch.values, mix)[1]
    np.testing.assert_allclose(summed, (factors @ by_weights).sum(axis=(0, 1)), atol=1e-11)
    each_output = simulator.input_gradients(batch.values, None)[1]
    mixed = simulator.input_gradients(batch.values, mix)[1]
    np.testing.assert_allclose(mixed, factors @ each_output, atol=1e-11)


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("stored", [0, 1 << 28])
def test_channels_in_a_circuit(data, stored, rng, monkeypatch):
    monkeypatch.setattr(density, "STORE_BYTES", stored)
    model = with_channels(rng, data)
    assert model.is_noisy and not model.noise_free.is_noisy
    check_against_density_matrix(model, rng.normal(size=(3, 3 if data else 7)), rng)


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("kind", ["matrices", "projectors", "table"])
def test_every_readout(kind, data, rng):
    observables = {
        "matrices": [random_hermitian(8, seed=seed).data for seed in (0, 1, 2)],
        "projectors": Projectors(random_unitary(8, 0).data[:3], rng.normal(size=(1, 3)), [0.2]),
        "table": Table(rng.normal(size=(3, 8)), rng.normal(size=3)),
    }[kind]
    model = with_channels(rng, data, observables)
    check_against_density_matrix(model, rng.normal(size=(2, 3 if data else 8)), rng)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("data", [False, True])
def test_wide_channels_and_gates_that_have_only_a_matrix(data, rng):
    circuit, inputs = reference.layered(4, data)
    time = Parameter("t") + (inputs[0] if data else 0)
    circuit.append(reference.random_channel(4, 0), [2, 0, 3, 1])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XZ", "ZI"], [0.7, 0.4]), time), [3, 0])
    circuit.unitary(random_unitary(16, 1), [1, 3, 2, 0])
    weights = rng.normal(size=circuit.num_parameters - len(inputs or ()))
    model = qa.Model(circuit, pauli_sum(4, rng), weights=weights, inputs=inputs)
    check_against_density_matrix(model, rng.normal(size=(2, 4 if data else 16)), rng)


@pytest.mark.parametrize("data", [False, True])
def test_rows_in_several_chunks(data, rng):
    model = with_channels(rng, data, width=7)
    X = rng.normal(size=(9, 7 if data else 128))
    values, simulator = model.encode(X).values, simulator_for(model)
    np.testing.assert_allclose(
        model.expectations(X)[-1], reference.outputs(model, X[-1]), atol=1e-12
    )
    weights = rng.normal(size=(9, 1, 2))
    summed = simulator.weight_gradients(values, lambda _, rows: weights[rows])[1]
    jacobian = simulator.weight_gradients(values, None)[1]
    np.testing.assert_allclose(summed, (weights @ jacobian).sum(axis=(0, 1)), atol=1e-11)


@pytest.mark.parametrize("data", [False, True])
def test_weighted_chances_of_outcomes(data, rng):
    model = with_channels(rng, data, Table(rng.normal(size=(2, 8))))
    X, weights = rng.normal(size=(4, 3 if data else 8)), rng.normal(size=(4, 2))
    chances = [reference.final_state(model, row).probabilities() for row in X]
    found = simulator_for(model).weighted_chances(model.encode(X).values, weights)
    np.testing.assert_allclose(found, weights.T @ chances, atol=1e-12)


def test_weighted_chances_of_mixed_inputs(rng):
    model, weights = with_channels(rng, False, Table(np.ones((1, 8)))), rng.normal(size=(2, 3))
    states = [random_density_matrix(8, rank, seed=rank) for rank in (2, 5)]
    samples = read_samples(model, states)
    found = simulator_for(samples.model).weighted_chances(samples.rows, weights)
    chances = [state.evolve(model.bound_circuit).probabilities() for state in states]
    np.testing.assert_allclose(found, weights.T @ chances, atol=1e-9)


def test_data_outside_the_light_cone_have_no_gradient():
    x, circuit = Parameter("x"), QuantumCircuit(2)
    circuit.ry(x, 1)
    circuit.x(0)
    circuit.append(aer.amplitude_damping_error(0.25), [0])
    model = qa.Model(circuit, "IZ", inputs=[x])
    np.testing.assert_allclose(model.expectations([[0.1], [2]]), [[-0.5], [-0.5]])
    assert not qa.input_gradient(model, [[0.1], [2]]).values.any()


def test_the_light_cone_keeps_a_last_channel_that_changes_what_is_read():
    for error, wanted in ((aer.phase_damping_error(0.5), -1), (aer.reset_error(0.5), 0)):
        circuit = QuantumCircuit(2)
        circuit.append(error, [0])
        circuit.cx(0, 1)
        circuit.append(aer.reset_error(0.9), [1])
        assert qa.Model(circuit, "IZ").expectations([[0, 1]])[0, 0] == pytest.approx(wanted)


def test_complex_rows_and_density_matrices(rng):
    model = with_channels(rng, False)
    X = rng.normal(size=(2, 8)) + 1j * rng.normal(size=(2, 8))
    wanted = np.array([reference.outputs(model, row) for row in X])
    np.testing.assert_allclose(model.expectations(X), wanted, atol=1e-12)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    mixed = np.einsum("r,ri,rj->ij", [0.3, 0.7], units, units.conj())
    np.testing.assert_allclose(model.expectations(mixed[None])[0], [0.3, 0.7] @ wanted, atol=1e-12)
    _, jacobian = simulator_for(model).weight_gradients(units, None)
    move = rng.normal(size=len(model.weights))
    moved = derivative(lambda t: reference.outputs(model, X[0], model.weights + t * move), [0.0])
    np.testing.assert_allclose(jacobian[0] @ move, moved[:, 0], atol=1e-9)
    summed = simulator_for(model).weight_gradients(units, lambda _, rows: np.ones((2, 1, 2)))[1]
    np.testing.assert_allclose(summed, jacobian.sum(axis=(0, 1)), atol=1e-11)


def test_fidelity_is_that_of_the_noisy_final_states(rng):
    model, (first, second) = with_channels(rng, True), rng.normal(size=(2, 1, 3))
    wanted = state_fidelity(*(reference.final_state(model, rows[0]) for rows in (first, second)))
    assert simulator_for(model).overlaps(first, second)[0] == pytest.approx(wanted, abs=1e-7)


def test_ten_qubits_run_and_thirteen_are_refused():
    circuit = QuantumCircuit(10)
    circuit.cx(range(9, 0, -1), range(8, -1, -1))
    model = qa.Model(circuit, "I" * 9 + "Z").with_noise(qa.gate_noise(0.01))
    assert model.expectations(np.eye(1, 1024, 512))[0, 0] == pytest.approx(-(0.99**9))
    wide = efficient_su2(13, reps=1)
    model = qa.Model(wide, "Z" * 13, weights=np.zeros(wide.num_parameters))
    with pytest.raises(SizeError, match="limit is 12 qubits"):
        model.with_noise("fake_boston")
    wide.append(aer.depolarizing_error(0.1, 1), [0])
    with pytest.raises(SizeError, match="limit is 12 qubits"):
        qa.Model(wide, "Z" * 13, weights=model.weights).predict([[1.0]])


@pytest.mark.parametrize(
    ("name", "operators", "message"),
    [
        ("kraus", [0.9 * np.eye(2)], "keep the trace"),
        ("kraus", [np.eye(4)], r"shape \(2, 2\)"),
        ("kraus", [np.full((2, 2), np.nan)], "finite"),
        ("superop", [np.eye(4)[[0, 2, 1, 3]]], "completely positive"),
    ],
)
def test_what_is_no_channel_is_refused(name, operators, message):
    circuit = QuantumCircuit(1)
    circuit.append(Instruction(name, 1, 0, operators), [0])
    with pytest.raises(InputError, match=message):
        qa.Model(circuit, "Z")
