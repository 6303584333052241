"""Attacks, certificates and defences on noisy models."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, Kraus, state_fidelity
from qiskit_aer import noise as aer
from scipy.stats import binom

import qadv_qiskit as qa
from tests.noise import reference


def noisy_model(rng, data, observables="IZZ"):
    circuit, inputs = reference.layered(3, data)
    model = qa.Model(circuit, observables, weights=rng.normal(size=15), inputs=inputs)
    noise = reference.mixed_noise()
    noise.add_all_qubit_readout_error([[0.95, 0.05], [0.1, 0.9]])
    return model.with_noise(noise)


def test_the_nearest_wrong_state_is_on_the_noisy_boundary_and_no_attack_is_nearer(rng):
    model, X = noisy_model(rng, False), rng.normal(size=(30, 8))
    y = model.predict(X)
    proof = qa.certify(model, X, y)
    for row, example, infidelity in zip(X[:4], proof.examples, proof.infidelity, strict=False):
        assert reference.outputs(model, example)[0] == pytest.approx(0, abs=1e-9)
        overlap = (row @ example) ** 2 / (row @ row) / (example @ example)
        assert 1 - overlap == pytest.approx(infidelity, abs=1e-9)
    threat = qa.Fidelity(1 - np.median(proof.infidelity))
    found = qa.attack(model, X, y, threat, method="pgd", seed=0)
    assert proof.robust_accuracy(threat) == 0.5 <= found.robust_accuracy < 0.6


@pytest.mark.parametrize("observables", ["IZZ", "XIY"])
@pytest.mark.parametrize("threat", [qa.Linf(0.002), qa.Linf(0.05), qa.L2(0.2)], ids=repr)
def test_no_point_of_a_proved_region_is_wrong(threat, observables, rng):
    model, X = noisy_model(rng, True, observables), rng.normal(size=(24, 3))
    model = model.with_weights(model.weights, model.readout.bias - np.median(model.expectations(X)))
    y = model.predict(X)
    robust = qa.certify(model, X, y, effort=64).robust(threat)
    moves = rng.normal(size=(400, 1, 3))
    order = np.inf if isinstance(threat, qa.Linf) else 2
    moves *= threat.budget / np.linalg.norm(moves, order, axis=2, keepdims=True)
    wrong = (model.predict((X + moves).reshape(-1, 3)).reshape(400, -1) != y).any(axis=0)
    assert robust.any() if threat.budget < 0.01 else wrong.any()
    assert not (robust & wrong).any()


def test_data_that_cancel_without_noise_are_not_proved_harmless():
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.ry(x, 0)
    circuit.append(aer.reset_error(0.9), [0])
    circuit.ry(-x, 0)
    model, X = qa.Model(circuit, "Z", inputs=[x]), [[1.2]]
    proof, found = qa.certify(model, X, [0]), qa.attack(model, X, [0], qa.Linf(0.6), seed=0)
    assert found.robust_accuracy == proof.robust_accuracy(qa.Linf(0.6)) == 0
    assert 0 < proof.infidelity[0] <= 1 - found.fidelity[0]


@pytest.mark.parametrize("letter", ["Z", "X"])
def test_readout_errors_change_the_chances_of_a_shot_and_not_its_values(letter):
    noise = aer.NoiseModel()
    noise.add_all_qubit_readout_error([[0.95, 0.05], [0.3, 0.7]])
    model = qa.Model(QuantumCircuit(1), letter).with_noise(noise)
    angles = np.linspace(0, np.pi / 2, 200) + (np.pi / 4 if letter == "X" else 0)
    X, shots = np.column_stack([np.cos(angles), np.sin(angles)]), 21
    chance_of_plus = (1 + model.expectations(X)[:, 0]) / 2
    sure = binom.sf(shots // 2, shots, chance_of_plus) > 0.99
    proof = qa.certify(model, X, np.zeros(200, int), shots=shots, confidence=0.99)
    assert 0 < sure.mean() < 1
    assert (proof.robust(qa.Fidelity(1 - 1e-12)) == sure).all()


def test_hardening_under_noise_keeps_the_noise_and_helps(digits):
    X, y, X_test, y_test = digits
    clf = qa.QuantumClassifier(3, reps=2, steps=60, random_state=0).fit(X, y)
    noise, threat = qa.gate_noise(0.15, "amplitude-damping"), qa.Fidelity(0.9)
    noisy = clf.model_.with_noise(noise)
    hard = qa.harden(noisy, X, y, threat, steps=40, seed=0)
    again = hard.noise_free.with_noise(noise)
    np.testing.assert_allclose(hard.expectations(X_test), again.expectations(X_test), atol=1e-12)
    before, after = (qa.certify(m, X_test, y_test).robust_accuracy(threat) for m in (noisy, hard))
    assert hard.is_noisy and after > before + 0.1


def test_each_example_for_veriqrs_noisy_qubit_is_near_and_on_the_boundary(data_folder):
    data = np.load(data_folder("veriqr") / "qubit_random.npz")
    channel, circuit = Kraus(list(data["kraus"])), QuantumCircuit(1)
    circuit.append(channel, [0])
    model = qa.Model(circuit, data["O"] - np.eye(2) / 2, classes=[1, 0])
    proof = qa.certify(model, data["data"], data["label"])
    breakable = proof.correct & (proof.infidelity <= 0.001)
    assert 1 - breakable.mean() == pytest.approx(0.88125)  # they count misclassified rows as robust
    for state, example in zip(data["data"][breakable], proof.examples[breakable], strict=True):
        assert state_fidelity(state, example, validate=False) > 0.999 - 1e-7
        value = DensityMatrix(example).evolve(channel).expectation_value(data["O"])
        assert value.real == pytest.approx(0.5, abs=1e-7)
