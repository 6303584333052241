import numpy as np
import pytest
from sklearn.base import clone

import qadv_qiskit as qa
from qadv_qiskit.training.objectives import on_certificate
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


def test_the_certificates_gradient_is_that_of_the_least_angle(rng):
    model, X = reference.amplitude_model(3, {"IIZ": 1, "III": 0.1}), rng.normal(size=(1, 8))
    y = model.predict(X)
    slope = on_certificate(model.encode(X).values, y, np.array([0.3]), rng)(model, np.array([0]))

    def angle(values):
        moved = model.with_weights(values[:-1], values[-1:])
        return np.arcsin(np.sqrt(qa.certify(moved, X, y).infidelity[0]))

    wanted = -reference.derivative(angle, np.r_[model.weights, 0.1])
    assert reference.cosine(np.r_[slope.weights, slope.bias], wanted) == pytest.approx(1, abs=1e-8)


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
