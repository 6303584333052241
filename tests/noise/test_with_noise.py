"""Noise models and calibrations, against Aer and the circuit engines."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import (
    HamiltonianGate,
    UnitaryGate,
    efficient_su2,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator, random_unitary
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeBoston, FakeManilaV2

import qadv_qiskit as qa
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.readouts import Table
from tests.noise import reference
from tests.reference import amplitude_model, angle_model, pauli_sum

CONFUSION = [[[0.9, 0.1], [0.25, 0.75]], [[0.97, 0.03], [0.03, 0.97]], [[1, 0], [0.2, 0.8]]]


def layered(rng, data=False, observables="ZIZ"):
    circuit, inputs = reference.layered(3, data)
    model = qa.Model(circuit, observables, weights=rng.normal(size=15), inputs=inputs)
    return model, rng.normal(size=(2, 3 if data else 8))


def errors_on(names, error):
    noise = aer.NoiseModel()
    noise.add_all_qubit_quantum_error(error, names)
    return noise


def misreading(noise):
    for qubit, chances in enumerate(CONFUSION):
        noise.add_readout_error(chances, [qubit])
    return noise


@pytest.fixture(scope="module")
def boston():
    return FakeBoston()


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("readout", ["diagonal", "any basis", "table"])
def test_a_noise_model_acts_as_it_does_in_aer(data, readout, rng):
    observables = {
        "diagonal": ["ZIZ", "IZZ"],
        "any basis": [pauli_sum(3, rng, 6), "XYX"],
        "table": Table(rng.normal(size=(2, 8))),
    }[readout]
    model, X = layered(rng, data, observables)
    noisy = model.with_noise(misreading(reference.mixed_noise()))
    wanted = [reference.on_aer(model, row, reference.mixed_noise(), CONFUSION) for row in X]
    np.testing.assert_allclose(noisy.expectations(X), wanted, atol=1e-9)

    weights, bias = rng.normal(size=15), noisy.readout.bias + 0.3
    moved = noisy.with_weights(weights, bias)
    clean = model.with_weights(weights, model.readout.bias + 0.3)
    wanted = reference.on_aer(clean, X[0], reference.mixed_noise(), CONFUSION)
    for same in (moved, moved.frozen):
        np.testing.assert_allclose(same.expectations(X)[0], wanted, atol=1e-9)
        np.testing.assert_allclose(
            same.noise_free.expectations(X), clean.expectations(X), atol=1e-12
        )
    assert moved.noise_free.circuit == model.circuit


def test_errors_on_labels_idle_gates_delays_and_measurements():
    circuit, noise = QuantumCircuit(2), errors_on("mine", aer.depolarizing_error(0.2, 2))
    circuit.append(UnitaryGate(random_unitary(4, 0), label="mine"), [1, 0])
    circuit.id(0)
    noise.add_all_qubit_quantum_error(aer.amplitude_damping_error(0.3), "id")
    model, row = qa.Model(circuit, "IZ"), np.array([1.0, 2, 3, 4])
    [before] = reference.on_aer(model, row, noise)
    noise.add_all_qubit_quantum_error(aer.amplitude_damping_error(0.1), "measure")
    assert model.with_noise(noise).expectations([row])[0, 0] == pytest.approx(0.9 * before + 0.1)

    device, circuit = FakeManilaV2(), QuantumCircuit(1)
    circuit.delay(round(device.qubit_properties(0).t1 / device.dt), 0)
    noise = aer.NoiseModel.from_backend(device, readout_error=False)
    waited = qa.Model(circuit, "Z").with_noise(noise).expectations([[0, 1]])
    assert waited[0, 0] == pytest.approx(1 - 2 / np.e, abs=1e-5)


@pytest.mark.parametrize(
    ("single", "pair"), [("sx", "cz"), ("sx", "ecr"), ("u3", "cx"), ("u", "cx")]
)
def test_gates_without_errors_are_written_in_those_that_have_them(single, pair, rng):
    noise = errors_on(single, aer.depolarizing_error(0.02, 1))
    noise.add_all_qubit_quantum_error(aer.depolarizing_error(0.05, 2), pair)
    blocks = QuantumCircuit(2)
    blocks.append(efficient_su2(2, reps=1).to_gate(), [1, 0])
    model, X = qa.Model(blocks, "ZZ", weights=rng.normal(size=8)), rng.normal(size=(1, 4))
    basis = [single, pair, *(["rz", "x"] if single == "sx" else [])]
    written = transpile(blocks, basis_gates=basis, optimization_level=1)
    wanted = reference.on_aer(qa.Model(written, "ZZ", weights=model.weights), X[0], noise)
    np.testing.assert_allclose(model.with_noise(noise).expectations(X)[0], wanted, atol=1e-9)
    assert abs(wanted[0] - model.expectations(X)[0, 0]) > 1e-3


def test_noise_that_would_not_be_applied_is_refused(rng):
    model, _ = layered(rng)
    error = aer.depolarizing_error(0.1, 1)
    elsewhere = aer.NoiseModel()
    elsewhere.add_quantum_error(error, "ry", [7])
    for noise in (
        errors_on("t", error),
        misreading(errors_on("t", error)),
        errors_on("reset", error),
        elsewhere,
    ):
        with pytest.raises(InputError, match="would never be applied"):
            model.with_noise(noise)
    with pytest.raises(InputError, match=r"no error for 'cx' on qubits \[2, 0\]"):
        model.with_noise(aer.NoiseModel.from_backend(FakeManilaV2()))
    for backend in (AerSimulator(), GenericBackendV2(3, noise_info=False)):
        with pytest.raises(InputError, match=r"has no (noise model|calibration)"):
            model.with_noise(backend)
    circuit = QuantumCircuit(1)
    circuit.append(HamiltonianGate(np.diag([1.0, 0]), Parameter("t")), [0])
    with pytest.raises(InputError, match="'hamiltonian' has no exact circuit"):
        qa.Model(circuit, "X", weights=[1]).with_noise(errors_on("sx", error))


def test_bad_arguments_are_named(rng):
    model, _ = layered(rng)
    with pytest.raises(TypeError, match="gate_noise"):
        model.with_noise(0.01)
    with pytest.raises(InputError, match="Did you mean 'fake_boston'"):
        model.with_noise("fake_bostn")
    for layout in ([0, 1], [0, 1, 1], [0, 1, -2], [0, 1, 9], [0, 1, 4]):
        with pytest.raises(InputError, match=r"layout|has 5|cannot be written"):
            model.with_noise(FakeManilaV2(), layout=layout)
    with pytest.raises(InputError, match="from 0 to 1"):
        qa.gate_noise(1.5)


def test_new_noise_replaces_the_old_and_keeps_the_circuits_own(rng):
    circuit, _ = reference.layered(3)
    circuit.append(aer.amplitude_damping_error(0.2), [0])
    model, X = qa.Model(circuit, "IIZ", weights=rng.normal(size=15)), rng.normal(size=(2, 8))
    wanted = [reference.on_aer(model, row, qa.gate_noise(0.1)) for row in X]
    noisy = model.with_noise(FakeManilaV2()).with_noise(
        AerSimulator(noise_model=qa.gate_noise(0.1))
    )
    np.testing.assert_allclose(noisy.expectations(X), wanted, atol=1e-9)
    np.testing.assert_allclose(
        noisy.with_noise(qa.gate_noise(0)).expectations(X), model.expectations(X)
    )
    assert not noisy.noise_free.with_noise(aer.NoiseModel()).is_noisy


@pytest.mark.parametrize("layout", [None, [3, 1, 2]])
def test_routing_keeps_the_unitary_of_an_amplitude_model(layout, rng):
    circuit = efficient_su2(3, reps=2, entanglement="full")
    circuit.swap(0, 2)
    circuit.ry(0.3, 1)
    model = qa.Model(circuit, "IIZ", weights=rng.normal(size=18))
    noisy = model.with_noise(FakeManilaV2(), layout=layout).bound_circuit
    noisy.data = [step for step in noisy.data if step.name != "kraus"]
    assert Operator(noisy).equiv(Operator(model.bound_circuit))


@pytest.mark.parametrize("observables", ["IIIZ", ["ZZII", "IZIZ"]])
def test_a_calibration_agrees_with_the_circuit_engine(observables, boston, rng):
    features, X = zz_feature_map(4, entanglement="linear"), rng.random((3, 4))
    circuit = features.compose(real_amplitudes(4, reps=2))
    model = qa.Model(circuit, observables, weights=rng.normal(size=12), inputs=features.parameters)
    noisy = model.with_noise(boston)
    measured = model.expectations(X, qa.load_engine(boston, shots=None))
    np.testing.assert_allclose(noisy.expectations(X), measured, atol=1e-9)
    assert np.abs(measured - model.expectations(X)).max() > 2e-3


@pytest.mark.parametrize("pair", ["cx", "cz"])
def test_a_noise_model_agrees_with_the_circuit_engine(pair, rng):
    noise = misreading(errors_on(["sx", "x"], aer.amplitude_damping_error(0.02)))
    noise.add_all_qubit_quantum_error(aer.depolarizing_error(0.03, 2), pair)
    model, X = angle_model(3, ["IIZ", "ZZI"]), rng.random((2, 3))
    measured = model.expectations(X, qa.load_engine(AerSimulator(noise_model=noise), shots=None))
    np.testing.assert_allclose(model.with_noise(noise).expectations(X), measured, atol=1e-9)


def test_a_calibration_agrees_with_shots_within_their_error_bars(rng):
    model, X = angle_model(3, ["IIZ", "XYI"]), rng.random((2, 3))
    engine = qa.load_engine("fake_manila", shots=20_000, seed=0, resilience=0, layout=[0, 1, 2])
    measured = qa.input_gradient(model, X, engine=engine)
    exact = qa.input_gradient(model.with_noise("fake_manila", layout=[0, 1, 2]), X).values
    assert (np.abs(measured.values - exact) < 4 * measured.stds).all()
    assert (np.abs(measured.values - qa.input_gradient(model, X).values) > 4 * measured.stds).any()


def test_a_transpiled_circuit_has_the_errors_of_its_own_qubits(rng):
    device, circuit = GenericBackendV2(5, seed=0), real_amplitudes(2, reps=1)
    placed = transpile(circuit, device, initial_layout=[4, 3], seed_transpiler=0)
    weights, X = rng.normal(size=4), rng.normal(size=(2, 4))
    wanted = qa.Model(circuit, "ZZ", weights=weights).with_noise(device, layout=[4, 3])
    for noise in (device, aer.NoiseModel.from_backend(device)):
        noisy = qa.Model(placed, "ZZ", weights=weights).with_noise(noise)
        np.testing.assert_allclose(noisy.expectations(X), wanted.expectations(X), atol=1e-9)


def test_circuit_engines_refuse_a_noisy_model():
    aer_engine = qa.load_engine("aer", shots=None)
    for model, X in ((amplitude_model(2), np.ones((1, 4))), (angle_model(2), np.ones((1, 2)))):
        noisy = model.with_noise(qa.gate_noise(0.1))
        for call in (
            noisy.predict,
            lambda X, engine, noisy=noisy: qa.input_gradient(noisy, X, engine=engine),
        ):
            with pytest.raises(InputError, match="noise_free"):
                call(X, aer_engine)


@pytest.mark.parametrize("data", [False, True])
def test_noisy_models_are_saved_whole(data, rng):
    model, X = layered(rng, data, ["XIZ", "ZYI"])
    circuit = model.circuit
    circuit.append(aer.thermal_relaxation_error(50, 70, 1e-3), [0])
    standing = qa.Model(circuit, model.observables, weights=model.weights, inputs=model.inputs)
    added = misreading(reference.mixed_noise())
    for noisy in (standing, model.with_noise(added), standing.with_noise(FakeManilaV2())):
        qa.save(noisy, "noisy.qadv")
        loaded = qa.load("noisy.qadv")
        np.testing.assert_allclose(loaded.expectations(X), noisy.expectations(X), atol=1e-13)
        np.testing.assert_allclose(
            loaded.noise_free.expectations(X), model.expectations(X), atol=1e-12
        )
        again = [one.with_noise(qa.gate_noise(0.1)).expectations(X) for one in (loaded, noisy)]
        np.testing.assert_allclose(*again, atol=1e-12)
