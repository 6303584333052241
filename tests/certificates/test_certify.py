import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Operator, SparsePauliOp
from scipy.optimize import minimize_scalar

import qadv_qiskit as qa
from qadv_qiskit.certificates import nearest as module
from tests import reference


def dual_value(form, unit):
    """The least infidelity by another road: max fidelity = min over m ≥ 0 of λmax(uu† − m·A)."""
    if np.linalg.eigvalsh(form)[0] > 0:
        return np.inf
    outer = np.outer(unit, unit.conj())
    best = minimize_scalar(
        lambda log: np.linalg.eigvalsh(outer - np.exp(log) * form)[-1],
        bounds=(-25, 12),
        method="bounded",
        options={"xatol": 1e-10},
    )
    return 1 - best.fun


def random_case(seed, classes, width=3):
    random = np.random.default_rng(seed)
    count = 1 if classes == 2 else classes
    model = reference.amplitude_model(
        width, [reference.pauli_sum(width, random) for _ in range(count)], seed
    )
    X = random.normal(size=(6, random.integers(2, 2**width + 1))) * 10.0 ** random.integers(-3, 4)
    y = model.predict(X)
    y[0] = (y[0] + 1) % classes
    return model, X, y


def assert_examples_hold(model, X, y, proof):
    found = np.isfinite(proof.infidelity)
    assert proof.examples.shape == np.shape(X)
    assert (model.predict(proof.examples)[found] != np.asarray(y)[found]).all()
    reached = [1 - abs(np.vdot(reference.state(model, a)[0], reference.state(model, b)[0])) ** 2
               for a, b in zip(X, proof.examples, strict=True)]  # fmt: skip
    np.testing.assert_allclose(np.array(reached)[found], proof.infidelity[found], atol=1e-6)
    assert proof.exact


@given(st.integers(0, 10**6), st.sampled_from([2, 4]), st.sampled_from(["real", "complex"]))
def test_certificates_are_exact_and_their_examples_wrong(seed, classes, states):
    model, X, y = random_case(seed, classes)
    proof, width = qa.certify(model, X, y, states=states), X.shape[1]
    assert_examples_hold(model, X, y, proof)
    assert proof.infidelity[0] == 0 and not proof.robust(qa.Fidelity(1))[0]
    forms = reference.forms(model)[:, :width, :width]
    forms = forms.real if states == "real" else forms
    forms = np.array([forms[0], 0 * forms[0]]) if classes == 2 else forms
    for row, label, found in zip(X[1:], y[1:], proof.infidelity[1:], strict=True):
        rivals = [c for c in range(classes) if c != label]
        wanted = min(dual_value(forms[label] - forms[c], row / np.linalg.norm(row)) for c in rivals)
        assert found == pytest.approx(wanted, abs=1e-6)


def test_the_known_bound_for_a_pauli_and_complex_rows(rng):
    model, X = (
        reference.amplitude_model(4),
        rng.normal(size=(20, 16)) + 1j * rng.normal(size=(20, 16)),
    )
    proof = qa.certify(model, X, model.predict(X), states="complex")
    np.testing.assert_allclose(
        proof.infidelity, (1 - np.sqrt(1 - reference.outputs(model, X)[:, 0] ** 2)) / 2, atol=1e-12
    )
    assert_examples_hold(model, X, model.predict(X), proof)
    with pytest.raises(ValueError, match='states="complex"'):
        qa.certify(model, X, model.predict(X), states="real")


def diagonal_model(*diagonals):
    return qa.Model(
        QuantumCircuit(2), [SparsePauliOp.from_operator(Operator(np.diag(d))) for d in diagonals]
    )


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(
    ("diagonals", "row", "label", "wanted"),
    [
        ([[1, 1, 1, -1]], [1, 0, 0, 0], 0, 0.5),  # no weight on the lowest eigenvector
        ([[3, 1, -0.1, -1]], [0, 1, 0, 0], 0, 0.5),
        ([[1, -1, -1, -1]], [0, 0.6, 0.8, 0], 1, 0.5),
        ([[1, 2, 3, 4]], [1, 1, 0, 0], 0, np.inf),  # nothing is misclassified
        ([[1, 1, -1, -1]], [1, 0, 1, 0], 1, 0),  # a tie that the label wins
        ([[1, 1, 0, 0]], [0.6, 0, 0.8, 0], 0, 0.36),  # only ties can be reached, and they lose
        ([[-1, -1, 0, 0]], [0.6, 0, 0.8, 0], 1, np.inf),  # and here they win
        ([[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 1, 1]], [1, 0, 0, 0], 0, 0.5),
    ],
)
def test_special_cases(diagonals, row, label, wanted, dense, monkeypatch):
    monkeypatch.setattr(module, "_prefers_dense", lambda model, units: dense)
    model = diagonal_model(*diagonals)
    proof = qa.certify(model, [row], [label])
    assert proof.correct.all()
    assert proof.infidelity[0] == pytest.approx(wanted, abs=1e-9)
    assert_examples_hold(model, [row], [label], proof)
    assert proof.robust_accuracy(qa.Fidelity(1)) == 1
    assert proof.robust_accuracy(qa.Fidelity(0.99)) == (wanted > 0)


@pytest.mark.parametrize("states", ["real", "complex"])
@pytest.mark.parametrize("seed", range(4))
def test_lanczos_agrees_with_the_dense_solution_or_says_it_is_a_bound(seed, states, monkeypatch):
    model, X, y = random_case(seed, 2 + seed % 2, width=6)
    dense = qa.certify(model, X, y, states=states)
    assert dense.exact
    monkeypatch.setattr(module, "_dense_fits", lambda model, units: False)
    monkeypatch.setattr(module, "_prefers_dense", lambda model, units: False)
    krylov = qa.certify(model, X, y, states=states)
    assert (krylov.infidelity <= dense.infidelity + 1e-9).all()
    assert krylov.exact == np.allclose(krylov.infidelity, dense.infidelity, atol=1e-6)


def test_thirteen_qubits_are_certified_without_the_matrix(rng):
    model, X = reference.amplitude_model(13, reps=1), rng.random((2, 2**13))
    assert_examples_hold(model, X, model.predict(X), qa.certify(model, X, model.predict(X)))


def test_the_result_says_which_figures_are_bounds(digits, digits_clf):
    proof = qa.certify(digits_clf, *digits[2:])
    assert_examples_hold(digits_clf.model_, *digits[2:], proof)
    assert proof.is_exact(qa.Fidelity(0.9)) and proof.is_exact(qa.L2(1))
    for threat in (qa.Linf(0.1), qa.L2(1, bounds=(0, 1))):
        assert proof.is_exact(threat) == (not proof.undecided(threat).any())
    assert (proof.radius("Linf") <= proof.radius("L2")).all()


@given(st.integers(0, 10**6), st.sampled_from([qa.L2, qa.Linf]))
def test_lipschitz_radii_are_sound(seed, ball):
    random = np.random.default_rng(seed)
    model = reference.angle_model(
        2, [reference.pauli_sum(2, random) for _ in range(1 + seed % 3)], seed
    )
    X = random.uniform(0, 3, (4, 2))
    y = model.predict(X)
    proof = qa.certify(model, X, y)
    assert not proof.exact and (proof.radius(ball) > 0).all()
    for row, label, radius in zip(X, y, np.minimum(proof.radius(ball), 9), strict=True):
        moves = random.uniform(-1, 1, (300, 2))
        moves /= np.linalg.norm(moves, 2 if ball is qa.L2 else np.inf, axis=1, keepdims=True)
        assert (model.predict(row + moves * radius * random.random((300, 1)) ** 0.2) == label).all()


def test_the_lipschitz_radius_is_tight_for_one_rotation_and_sound_at_a_flat_point():
    x = ParameterVector("x", 1)
    for angle, row, true, least in (
        (3 * x[0], 0.1, (np.pi / 2 - 0.3) / 3, 0.999),
        (x[0] ** 2, 0, (np.pi / 2) ** 0.5, 0.7),
    ):
        circuit = QuantumCircuit(1)
        circuit.ry(angle, 0)
        [radius] = qa.certify(qa.Model(circuit, "Z", inputs=x), [[row]], [0]).radius("L2")
        assert least * true < radius <= true + 1e-12


def test_veriqr_results_reproduce(data_folder):
    folder = data_folder("veriqr")
    lines = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(lines) == 7
    for line in lines:
        model = qa.load(folder / f"{line['model']}.qasm", observables="IIIIIIIZ", classes=[1, 0])
        with np.load(folder / f"{line['model']}_data.npz") as arrays:
            X, y = arrays["data"].T, arrays["label"]
        for states in ("real", "complex"):
            proof = qa.certify(model, X, y, states=states)
            theirs = proof.robust_accuracy(qa.Fidelity(1 - float(line["infidelity"]))) + np.mean(
                ~proof.correct
            )
            assert 100 * theirs == pytest.approx(float(line[f"percent_{states}_states"]))
