import numpy as np
import pytest
from art.attacks.evasion import HopSkipJump, ProjectedGradientDescent

import qadv_qiskit as qa
from qadv_qiskit.interop.art import ArtClassifier
from tests import reference


@pytest.mark.parametrize("count", [1, 3])
def test_gradients_are_those_of_the_predictions(count, rng):
    adapter = ArtClassifier(
        reference.amplitude_model(2, [reference.pauli_sum(2, rng) for _ in range(count)])
    )
    X = rng.normal(size=(1, 4))
    wanted = reference.derivative(lambda x: adapter.predict(x[None])[0], X[0])
    np.testing.assert_allclose(adapter.class_gradient(X)[0], wanted, atol=1e-9)
    np.testing.assert_allclose(adapter.class_gradient(X, label=1)[0], wanted[1:2], atol=1e-9)
    np.testing.assert_allclose(
        adapter.loss_gradient(X, np.array([1]))[0], -wanted[1] / adapter.predict(X)[0, 1], atol=1e-9
    )


@pytest.mark.parametrize(("ball", "norm", "eps"), [(qa.Linf, np.inf, 0.12), (qa.L2, 2, 0.8)])
@pytest.mark.parametrize("classes", [(3, 8), (0, 1, 2, 3)])
def test_our_pgd_leaves_no_more_accuracy_than_theirs(ball, norm, eps, classes):
    X, y, _, _ = qa.load_dataset("digits", classes=classes)
    clf = qa.QuantumClassifier(5, reps=3, steps=200, random_state=0).fit(X, y)
    ours = qa.attack(
        clf, X, y, ball(eps, bounds=(0, 1)), steps=10, restarts=1, seed=0
    ).robust_accuracy
    for share in (0.1, 0.25, 0.5):
        theirs = ProjectedGradientDescent(
            ArtClassifier(clf, clip_values=(0, 1)),
            norm,
            eps,
            eps * share,
            max_iter=10,
            batch_size=600,
            verbose=False,
        ).generate(X, np.searchsorted(clf.classes_, y))
        assert ours <= clf.score(theirs, y) < clf.score(X, y)


def test_hop_skip_jump_runs_and_cannot_beat_the_certificate(digits, digits_clf):
    X, y = digits[2][:2], digits[3][:2]
    search = HopSkipJump(
        ArtClassifier(digits_clf, clip_values=(0, 1)),
        max_iter=3,
        max_eval=200,
        init_size=500,
        verbose=False,
    )
    examples = search.generate(X, x_adv_init=X[::-1].astype(np.float32))
    assert y[0] != y[1] and (digits_clf.predict(examples) != y).all()
    assert (
        np.linalg.norm(examples - X, axis=1) >= qa.certify(digits_clf, X, y).radius("L2") - 1e-6
    ).all()
