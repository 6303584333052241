import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import (
    DensityMatrix,
    Kraus,
    Statevector,
    random_density_matrix,
    state_fidelity,
)
from scipy.stats import binom

import qadv_qiskit as qa
from tests import reference


def mixed_states(size, count=8):
    return [random_density_matrix(size, rank=1 + seed % size, seed=seed) for seed in range(count)]


def nearest_by_sdp(state, form):
    """The least infidelity to a state on which the form is not positive, on the state's support."""
    cvxpy = pytest.importorskip("cvxpy")
    chances, vectors = np.linalg.eigh(state)
    chances, vectors = chances[chances > 1e-12], vectors[:, chances > 1e-12]
    rank = len(chances)
    block = cvxpy.Variable((rank + len(state),) * 2, hermitian=True)
    other = block[rank:, rank:]
    constraints = [
        block >> 0,
        block[:rank, :rank] == np.diag(chances),
        cvxpy.real(cvxpy.trace(other)) == 1,
        cvxpy.real(cvxpy.trace(form @ other)) <= 0,
    ]
    root = cvxpy.Maximize(cvxpy.real(cvxpy.trace(block[:rank, rank:] @ vectors)))
    return 1 - cvxpy.Problem(root, constraints).solve("CLARABEL") ** 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("classes", [2, 3])
def test_mixed_states_of_every_rank_agree_with_a_semidefinite_program(classes, rng):
    observables = [reference.pauli_sum(2, rng) for _ in range(1 if classes == 2 else 3)]
    model, states = reference.amplitude_model(2, observables), mixed_states(4)
    y, forms = model.predict(states), reference.forms(model)
    forms = np.array([forms[0], 0 * forms[0]]) if classes == 2 else forms
    proof = qa.certify(model, states, y)
    assert proof.exact and (model.predict(proof.examples) != y).all()
    for state, label, found, example in zip(
        states, y, proof.infidelity, proof.examples, strict=True
    ):
        contests = [forms[label] - forms[c] for c in range(classes) if c != label]
        reachable = [form for form in contests if np.linalg.eigvalsh(form)[0] < 0]
        assert found == pytest.approx(
            min(nearest_by_sdp(state.data, f) for f in reachable), abs=2e-5
        )
        assert 1 - state_fidelity(state, DensityMatrix(example)) == pytest.approx(found, abs=1e-6)


@pytest.mark.parametrize("method", ["auto", "pgd"])
def test_attacks_on_mixed_states_reach_the_certificate(method):
    model, threat = reference.amplitude_model(2), qa.Fidelity(0.98)
    X = np.array([state.data for state in mixed_states(4, 30)])
    outputs = np.einsum("sab,kba->sk", X, reference.forms(model)).real
    np.testing.assert_allclose(model.expectations(X), outputs, atol=1e-12)
    y = model.predict(X)
    found = qa.attack(model, X, y, threat, method=method, seed=0)
    assert np.array_equal(found.robust, qa.certify(model, X, y).robust(threat))
    assert 0 < found.robust_accuracy == qa.audit(model, X, y, threat).robust_accuracy < 1
    reached = [state_fidelity(a, b) for a, b in zip(X, found.examples, strict=True)]
    np.testing.assert_allclose(found.fidelity, reached, atol=1e-6)
    assert min(reached) >= 0.98 - 1e-6


def test_every_form_of_the_same_states_gets_the_same_certificate():
    model = reference.amplitude_model(2)
    circuits = [random_circuit(2, 3, seed=seed) for seed in range(6)]
    vectors = [Statevector(circuit) for circuit in circuits]
    rows, y = np.array([vector.data for vector in vectors]), model.predict(vectors)
    wanted = qa.certify(model, rows, y, states="complex").infidelity
    for X in (
        rows,
        circuits,
        vectors,
        [DensityMatrix(v) for v in vectors],
        [*circuits[:5], DensityMatrix(vectors[5])],
    ):
        np.testing.assert_allclose(qa.certify(model, X, y).infidelity, wanted, atol=1e-7)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_classifier_is_trained_and_hardened_on_states(mixed, rng):
    y = np.arange(60) % 2
    rows = (
        0.3 * (rng.normal(size=(60, 4, 2)) @ [1, 1j]) + np.array([[1, 1j, 0, 0], [1, -1j, 0, 0]])[y]
    )
    X = [Statevector(row / np.linalg.norm(row)) for row in rows]
    if mixed:
        X = np.array([0.8 * DensityMatrix(state).data + 0.05 * np.eye(4) for state in X])
    clf, threat = qa.QuantumClassifier(reps=2, steps=80, random_state=0).fit(X, y), qa.Fidelity(0.9)
    assert clf.score(X, y) > 0.9 and clf.n_features_in_ == 4
    before, after = (
        qa.certify(model, X, y).robust_accuracy(threat)
        for model in (clf, qa.harden(clf, X, y, threat, steps=20))
    )
    assert after >= before - 0.1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([np.eye(2) / 2, np.eye(2)], "row 1 does not have trace 1"),
        (np.array([[[1, 1], [0, 0]]]), "row 0 is not Hermitian"),
        (np.array([np.diag([1.5, -0.5])]), "negative eigenvalue"),
        ([Statevector([1, 0, 0, 0])], "4 amplitudes, but the model takes 2"),
        ([Statevector([1, 0]), [1, 0]], "row 1 is not a Statevector"),
    ],
)
def test_what_is_no_state_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        reference.amplitude_model(1).predict(X)


def test_veriqrs_noisy_qubit(data_folder):
    with np.load(data_folder("veriqr") / "qubit_random.npz") as arrays:
        circuit, X, y = QuantumCircuit(1), arrays["data"], arrays["label"]
        circuit.append(Kraus(list(arrays["kraus"])), [0])
        model = qa.Model(circuit, arrays["O"] - np.eye(2) / 2, classes=[1, 0])
    proof = qa.certify(model, X, y)
    assert proof.robust_accuracy(qa.Fidelity(0.999)) + np.mean(~proof.correct) == pytest.approx(
        0.88125
    )


@pytest.mark.parametrize("shots", [1, 10, 101, 4000])
@pytest.mark.parametrize("label", [0, 1])
def test_shots_are_certified_exactly_for_a_pauli(shots, label):
    model, polar = qa.Model(QuantumCircuit(1), "Z"), np.linspace(0.01, 1.56, 200)
    X = np.column_stack([np.cos(polar / 2), np.sin(polar / 2)])[:, :: 1 - 2 * label]
    threat = qa.Fidelity(np.cos(0.05) ** 2)  # which turns the Bloch vector by 0.1
    proof = qa.certify(model, X, [label] * 200, shots=shots, confidence=0.95)
    needed = shots // 2 + 1 if label == 0 else -(-shots // 2)  # a tie goes to the second class
    chance = binom.sf(needed - 1, shots, np.cos((polar + 0.1) / 2) ** 2)
    assert np.array_equal(proof.robust(threat), chance >= 0.95) and proof.is_exact(threat)
    assert proof.correct.all()


@pytest.mark.parametrize("make", [reference.amplitude_model, reference.angle_model])
def test_a_certificate_for_shots_holds_on_circuits(make, rng):
    model = make(2, [reference.pauli_sum(2, rng) for _ in range(3)])
    X, threat = rng.random((60, model.num_features)), qa.L2(0.02)
    y = model.predict(X)
    exact, few, many = (
        qa.certify(model, X, y, shots=s).robust(threat) for s in (None, 2000, 10**7)
    )
    assert few.any() and (few <= many).all() and (many <= exact).all() and few.sum() < exact.sum()
    examples = qa.attack(model, X[few], y[few], threat, method="pgd", seed=0).examples
    engine = qa.load_engine("aer", shots=2000, seed=0)
    assert np.array_equal(model.predict(examples, engine), y[few])
