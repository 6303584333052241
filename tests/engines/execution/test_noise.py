"""Error bars under readout mitigation, and simulators with a noise model of the user's."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, Pauli
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import EstimatorV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qadv_qiskit as qa
from qadv_qiskit.errors import SizeError
from tests import reference

DAMPING = noise.amplitude_damping_error(0.2).tensor(noise.phase_damping_error(0.1))


def misreading(up, down):
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[1 - up, up], [down, 1 - down]])
    return model


def after_cx(error):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(error, "cx")
    return model


def angle_model(observable):
    circuit, x = QuantumCircuit(2), Parameter("x")
    circuit.ry(x, 0)
    circuit.cx(0, 1)
    circuit.ry(0.7, 0)
    return qa.Model(circuit, observable, inputs=[x])


def measure(model, rows, engine):
    return engine.outputs(model, model.encode(rows))


@pytest.mark.parametrize("resilience", [1, 2])
def test_intervals_cover_under_asymmetric_readout_errors(resilience):
    """Five times the asymmetry at a 25th of the shots is the same case as a million shots."""
    model, rows = angle_model(["IZ", "ZI", "ZZ"]), [[-0.6], [1.0]]
    simulator = AerSimulator(noise_model=misreading(0.005, 0.075))
    engine = qa.load_engine(simulator, shots=10_000 // resilience, resilience=resilience, seed=0)
    scores = []
    for _ in range(30 // resilience):
        found = measure(model, rows, engine)
        stds = np.sqrt(np.diagonal(found.covariance, axis1=1, axis2=2))
        scores.append((found.values - model.expectations(rows)) / stds)
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.15
    assert np.mean(np.abs(scores) < 1.96) > 0.92


def test_extrapolation_from_few_shots_has_finite_error_bars(rng):
    engine = qa.load_engine("aer", shots=64, resilience=2, seed=0)
    found = qa.input_gradient(reference.amplitude_model(2), rng.normal(size=(6, 4)), engine)
    assert np.isfinite(found.stds).all()


def test_a_fake_device_keeps_the_asymmetry_of_its_readout():
    circuit, x = QuantumCircuit(1), Parameter("x")
    circuit.ry(x, 0)
    model, backend = qa.Model(circuit, "Z", inputs=[x]), FakeManilaV2()
    reported = backend.properties().qubit_property(2)
    up, down = reported["prob_meas1_prep0"][0], reported["prob_meas0_prep1"][0]
    assert down > up + 0.05
    for shots, tolerance in ((None, 0.003), (50_000, 0.015)):
        engine = qa.load_engine(backend, layout=[2], shots=shots, seed=0)
        values = model.expectations([[0], [np.pi]], engine)[:, 0]
        np.testing.assert_allclose(values, [1 - 2 * up, 2 * down - 1], atol=tolerance)


@pytest.mark.parametrize(
    "make",
    [
        lambda model: qa.load_engine(AerSimulator(noise_model=model), shots=None),
        lambda model: qa.load_engine("aer", options={"noise_model": model}),
        lambda model: qa.load_engine(EstimatorV2.from_backend(AerSimulator(noise_model=model))),
    ],
)
@pytest.mark.parametrize("label", ["ZZ", "XX", "IZ"])
def test_exact_values_under_a_noise_model(make, label):
    model, rows = angle_model(label), np.array([[0.4], [2.0]])
    expected = []
    for (x,) in rows:
        circuit = QuantumCircuit(2)
        circuit.ry(x, 0)
        circuit.cx(0, 1)
        circuit.append(DAMPING.to_quantumchannel().to_instruction(), [0, 1])
        circuit.ry(0.7, 0)
        expected.append(DensityMatrix(circuit).expectation_value(Pauli(label)).real)
    engine = make(after_cx(DAMPING))
    np.testing.assert_allclose(model.expectations(rows, engine)[:, 0], expected, atol=1e-9)
    assert engine.shots is None and engine.executor.device.noisy


def test_exact_values_are_the_limit_of_many_shots():
    errors = misreading(0.02, 0.1)
    errors.add_all_qubit_quantum_error(noise.amplitude_damping_error(0.15), "measure")
    errors.add_all_qubit_quantum_error(DAMPING, "cx")
    model, rows = angle_model(["ZX", "ZI"]), [[1.1]]
    for simulator in (AerSimulator(noise_model=errors), AerSimulator.from_backend(FakeManilaV2())):
        limit, sampled = (
            model.expectations(rows, qa.load_engine(simulator, shots=shots, seed=0))
            for shots in (None, 60_000)
        )
        np.testing.assert_allclose(limit, sampled, atol=0.015)
        assert np.abs(limit - model.expectations(rows)).max() > 0.02


def test_the_signal_under_a_noise_model_is_estimated():
    model, rows = reference.amplitude_model(2), [[1, -2, 3, 0.5]]
    simulator = AerSimulator(noise_model=after_cx(noise.depolarizing_error(0.02, 2)))
    found = measure(model, rows, qa.load_engine(simulator, shots=None))
    kept = found.values / reference.outputs(model, rows)
    assert found.usage.signal < 0.97 and found.usage.signal == pytest.approx(kept.item(), abs=0.04)
    engine = qa.load_engine(AerSimulator(noise_model=misreading(0.01, 0.09)))
    assert measure(angle_model("ZZ"), [[0.3]], engine).usage.signal == pytest.approx(0.9**2)


def test_only_devices_with_errors_are_noisy():
    quiet = ["aer", AerSimulator(noise_model=noise.NoiseModel())]
    noisy = ["fake_manila", AerSimulator.from_backend(FakeManilaV2())]
    found = [qa.load_engine(source, shots=8).executor.device.noisy for source in quiet + noisy]
    assert found == [False, False, True, True]


def test_a_density_matrix_that_would_not_fit_is_refused():
    engine = qa.load_engine(AerSimulator(noise_model=after_cx(DAMPING)), shots=None)
    circuit, x = QuantumCircuit(13), Parameter("x")
    circuit.ry(x, 0)
    with pytest.raises(SizeError, match="limit is 12 qubits"):
        qa.Model(circuit, "Z" * 13, inputs=[x]).expectations([[1.0]], engine)


def test_a_journal_tells_noise_models_apart(rerun):
    reused = []
    for strength in (0.1, 0.2, 0.1):
        rerun()
        simulator = AerSimulator(noise_model=after_cx(noise.depolarizing_error(strength, 2)))
        engine = qa.load_engine(simulator, shots=None, journal=True)
        reused.append(measure(angle_model("ZZ"), [[0.3]], engine).usage.reused_jobs)
    assert reused == [0, 0, 1]
