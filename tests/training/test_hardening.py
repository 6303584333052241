import warnings

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import z_feature_map
from qiskit_aer.noise import NoiseModel, amplitude_damping_error
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import qadv_qiskit as qa
from qadv_qiskit.training import selection
from qadv_qiskit.training.hardening import NotHardenedWarning
from qadv_qiskit.training.task import Task
from tests import reference

THREAT = qa.Fidelity(0.88)


@pytest.mark.parametrize("method", ["auto", "margin", "adversarial"])
def test_hardening_raises_the_certified_accuracy_and_not_the_size(method, digits, digits_clf):
    X, y, X_test, y_test = digits
    before = digits_clf.model_
    hard = qa.harden(digits_clf, X, y, THREAT, method=method, steps=150)
    gain = [qa.certify(c, X_test, y_test).robust_accuracy(THREAT) for c in (digits_clf, hard)]
    assert gain[1] > gain[0] + 0.05 and hard.score(X_test, y_test) > 0.97
    assert digits_clf.model_ is before and np.array_equal(hard.model_.reducer, before.reducer)
    assert hard.model_.circuit.count_ops() == before.circuit.count_ops()
    assert clone(hard).set_params(steps=0).fit(X, y).model_.gates.digest == hard.model_.gates.digest


def test_the_papers_defence_only_looks_good(digits):
    X, y, X_test, y_test = digits
    plain = qa.QuantumClassifier.paper(random_state=0).fit(X, y)
    defended = qa.harden(plain, X, y, qa.Fidelity(0.9), method="paper")
    old = qa.attack(plain, X_test, y_test, qa.Fidelity(0.9), method="step").examples
    assert defended.score(old, y_test) > plain.score(old, y_test) + 0.2
    before, after = (
        qa.certify(c, X_test, y_test).robust_accuracy(qa.Fidelity(0.9)) for c in (plain, defended)
    )
    assert after < before


def test_mnist_is_hardened(mnist, mnist_clf):
    hard = qa.harden(mnist_clf, *mnist[:2], qa.Fidelity(0.9))
    proof = qa.certify(hard, *mnist[2:])
    assert proof.correct.mean() >= 0.997 and proof.robust_accuracy(qa.Fidelity(0.9)) >= 0.95


@pytest.mark.parametrize("threat", [qa.Fidelity(0.95), qa.Linf(0.12, bounds=(0, 1))], ids=repr)
def test_many_classes(threat):
    X, y, X_test, y_test = qa.load_dataset("digits", classes=(0, 1, 2, 3))
    clf = qa.QuantumClassifier(4, reps=4, random_state=0).fit(X, y)
    hard = qa.harden(clf, X, y, threat, steps=200)
    before, after = (
        qa.attack(c, X_test, y_test, threat, seed=0).robust_accuracy for c in (clf, hard)
    )
    assert after > before + 0.03


@pytest.mark.filterwarnings("ignore:harden found nothing")
@pytest.mark.parametrize("method", ["paper", "margin", "adversarial"])
def test_hardening_on_a_device_stays_inside_its_price(method, rng):
    model, X = reference.amplitude_model(1, reps=0), rng.normal(size=(3, 2))
    arguments = model, X, model.predict(X), THREAT
    with pytest.raises(qa.QadvError, match="about") as caught:
        qa.harden(
            *arguments,
            method=method,
            steps=2,
            engine=qa.load_engine("fake_manila", shots=64, max_qpu_seconds=1),
        )
    price = float(str(caught.value).split()[4])
    engine = qa.load_engine("fake_manila", shots=64, max_qpu_seconds=price + 0.1, seed=0)
    assert isinstance(qa.harden(*arguments, method=method, steps=2, engine=engine), qa.Model)
    assert engine.spent_qpu_seconds > 0.7 * price


def test_a_model_without_weights_is_refused():
    with pytest.raises(ValueError, match="no weights to train"):
        qa.harden(reference.amplitude_model(1).frozen, [[1, 0]], [0], THREAT)


def proved(clf, X, y, threat):
    return qa.certify(clf, X, y).robust_accuracy(threat)


@pytest.fixture(scope="module")
def brittle():
    """Feature 0 tells the classes apart by a hair, and feature 1 by far but not always."""
    rng = np.random.default_rng(0)
    y = np.arange(240) % 2
    signs = 2 * y - 1
    X = np.column_stack([0.15 * signs, signs * rng.choice([0.7, -0.7], 240, p=[0.93, 0.07])])
    X += rng.normal(0, 0.02, X.shape)
    x, w = ParameterVector("x", 2), ParameterVector("w", 2)
    circuit = QuantumCircuit(1)
    circuit.ry(np.pi / 2 + w[0] * x[0] + w[1] * x[1], 0)
    return qa.Model(circuit, "Z", inputs=x, weights=[8, 0]), X, y


def test_an_angle_model_gives_up_a_brittle_feature(brittle):
    (model, X, y), threat = brittle, qa.Linf(0.25)
    hard = qa.harden(model, X, y, threat, seed=0)
    assert proved(model, X, y, threat) == 0 and proved(hard, X, y, threat) > 0.85


@pytest.mark.parametrize("threat", [qa.Linf([0, 0.9]), qa.L2(0.9, scale=[0, 1])], ids=repr)
def test_a_frozen_feature_is_relied_on(threat, brittle):
    model, X, y = brittle
    model = model.with_weights([1, 1.5])
    hard = qa.harden(model, X, y, threat, steps=250, seed=0)
    assert proved(model, X, y, threat) < 0.5 and proved(hard, X, y, threat) == 1


def test_the_budget_shapes_the_margin_on_gate_angles(brittle):
    model, X, y = brittle

    def first_loss(eps):
        losses = []

        def stop(step, model, loss, accuracy):
            losses.append(loss)
            raise StopIteration

        with warnings.catch_warnings(action="ignore", category=NotHardenedWarning):
            qa.harden(model, X, y, qa.Linf(eps), method="margin", seed=0, callback=stop)
        return losses[0]

    assert first_loss(0.001) < first_loss(0.01) < first_loss(0.05)


def test_it_says_when_it_finds_nothing_better(digits, digits_clf):
    with pytest.warns(NotHardenedWarning, match="nothing better.*0.0% robust"):
        same = qa.harden(digits_clf, *digits[:2], qa.Fidelity(0.3), steps=2)
    assert same is not digits_clf and same.model_ is digits_clf.model_


def test_a_pipeline_in_a_search_comes_back_as_one_with_its_columns(digits):
    X, y = pd.DataFrame(digits[0]).add_prefix("p"), digits[1]
    steps = StandardScaler(with_std=False), PCA(3), MinMaxScaler((0.1, 1))
    pipeline = make_pipeline(*steps, qa.QuantumClassifier(reps=2, steps=50, random_state=0))
    search = GridSearchCV(pipeline, {"quantumclassifier__reps": [2]}, cv=2).fit(X, y)
    threat, before = qa.Linf(0.15, bounds=(0, 1)), search.best_estimator_[-1].model_
    hard = qa.harden(search, X, y, threat, steps=100)
    assert isinstance(hard, GridSearchCV) and search.best_estimator_[-1].model_ is before
    assert proved(hard, X, y, threat) > proved(search, X, y, threat)
    assert qa.certify(hard, X, y).correct.mean() == hard.score(X, y)
    assert hard.best_estimator_[-1].history_ != search.best_estimator_[-1].history_
    with pytest.raises(ValueError, match="same order"):
        qa.certify(hard, X[X.columns[::-1]], y)


def test_width_and_names_survive(digits):
    X, y = pd.DataFrame(digits[0][:, 18:31]).add_prefix("p"), digits[1]
    clf = qa.QuantumClassifier(reps=2, steps=50, random_state=0).fit(X, y)
    for thing in (clf, clf.model_):
        hard = qa.harden(thing, X, y, qa.Fidelity(0.9), steps=60, seed=0)
        assert type(hard) is type(thing)
        with pytest.raises(ValueError, match=r"14 features.*13"):
            qa.certify(hard, np.ones((1, 14)), y[:1])
        with pytest.raises(ValueError, match="same order"):
            qa.certify(hard, X[X.columns[::-1]], y)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("readout", ["z", "table"])
def test_states_as_data(mixed, readout, rng):
    y = np.arange(60) % 2
    centres = np.array([[1, 1j, 0, 0], [0, 1, 1, 1j]])
    states = centres[y] + 0.1 * (rng.normal(size=(60, 4)) + 1j * rng.normal(size=(60, 4)))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    if mixed:
        states = 0.96 * states[:, :, None] * states[:, None].conj() + 0.01 * np.eye(4)
    clf = qa.QuantumClassifier(reps=2, readout=readout, steps=3, random_state=0).fit(states, y)
    threat = qa.Fidelity(0.94)
    hard = qa.harden(clf, states, y, threat, steps=60)
    assert proved(hard, states, y, threat) > max(proved(clf, states, y, threat), 0.8)
    assert hard.n_features_in_ == 4


@pytest.mark.parametrize("readout", ["z", "table"])
def test_a_noisy_model_is_hardened_under_its_noise(readout, digits):
    X, y = digits[:2]
    noise = NoiseModel()
    damping = amplitude_damping_error(0.1)
    noise.add_all_qubit_quantum_error(damping.tensor(damping), "cx")
    clf = qa.QuantumClassifier(2, reps=2, readout=readout, steps=2, random_state=0).fit(X, y)
    noisy, threat = clf.model_.with_noise(noise), qa.Fidelity(0.92)
    hard = qa.harden(noisy, X, y, threat, steps=80, seed=0)
    assert hard.is_noisy and proved(hard, X, y, threat) > 0.75 > proved(noisy, X, y, threat)
    with pytest.raises(ValueError, match="no noise"):
        qa.harden(noisy, X, y, threat, method="certificate")


def test_candidates_are_chosen_on_rows_that_they_were_not_trained_on(brittle, monkeypatch):
    model, X, y = brittle
    trained, judged, batch = set(), set(), Task.batch.func

    def spy_on_training(task):
        trained.update(map(tuple, task.rows))
        return batch(task)

    def spy_on_proofs(model, rows, labels, **options):
        judged.update(map(tuple, rows))
        return qa.certify(model, rows, labels, **options)

    monkeypatch.setattr(Task, "batch", property(spy_on_training))
    monkeypatch.setattr(selection, "certify", spy_on_proofs)
    qa.harden(model, X, y, qa.Linf(0.25), method="margin", steps=100, seed=0)
    assert (len(trained), len(judged)) == (200, 40) and not trained & judged


def test_turns_of_single_qubits(rng):
    y = np.arange(36) % 2
    states = np.eye(4)[y] + 0.1 * (rng.normal(size=(36, 4)) + 1j * rng.normal(size=(36, 4)))
    model, threat = reference.amplitude_model(2, reps=1, seed=1), qa.LocalUnitary(0.6)
    hard = qa.harden(model, states, y, threat, steps=40, seed=0)
    before, after = (qa.attack(m, states, y, threat, seed=0).robust_accuracy for m in (model, hard))
    assert after > 0.9 > before


def test_a_kernel_machine_is_fitted_again(brittle):
    (_, X, y), threat = brittle, qa.Linf(0.25)
    kernel = FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1))
    pipeline = make_pipeline(MaxAbsScaler(), QSVC(quantum_kernel=kernel)).fit(X[:60], y[:60])
    hard = qa.harden(pipeline, X[:120], y[:120], threat, steps=2, seed=0)
    assert isinstance(hard[-1], QSVC) and qa.certify(hard, X, y).correct.mean() == hard.score(X, y)
    assert proved(hard, X, y, threat) > proved(pipeline, X, y, threat) + 0.3
    with pytest.raises(ValueError, match="method for a kernel machine"):
        qa.harden(pipeline, X, y, threat, method="margin")
    with pytest.raises(ValueError, match="exact engine"):
        qa.harden(pipeline, X, y, threat, engine="aer")


@pytest.mark.parametrize("common", [0.5, 0.9])
def test_a_model_that_ignores_its_input_is_never_chosen(common, rng):
    y = (np.arange(100) >= 100 * common).astype(int)
    X = np.column_stack([np.ones(100), y + rng.normal(0.5, 0.35, 100)])
    model = qa.Model(QuantumCircuit(1), "Z")
    constant = qa.Model(QuantumCircuit(1), {"I": 1.0})
    validation = selection.Validation(X, y, qa.Fidelity(0.5), qa.load_engine("exact"))
    choice = validation.choose([constant], model)
    assert choice.best.robust > choice.original.robust and not choice.improves
