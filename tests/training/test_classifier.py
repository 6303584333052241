import numpy as np
import pandas as pd
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.circuit.library import raw_feature_vector
from sklearn.decomposition import TruncatedSVD
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import qadv_qiskit as qa
from tests import reference

CANNOT_HOLD = {
    "check_estimators_dtypes": "Its integer data hold an all-zero row, which is no state."
}


@parametrize_with_checks(
    [qa.QuantumClassifier(reps=2, steps=60)], expected_failed_checks=lambda _: CANNOT_HOLD
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_mnist_by_default_and_by_the_papers_recipe(mnist, mnist_clf):
    X, y, X_test, y_test = mnist
    assert (len(X), len(X_test)) == (12_665, 2_115)
    assert mnist_clf.score(X_test, y_test) >= 0.997
    assert (
        qa.QuantumClassifier.paper(num_qubits=8, random_state=0).fit(X, y).score(X_test, y_test)
        >= 0.995
    )


def test_four_mnist_digits(data_folder):
    X, y, X_test, y_test = qa.load_dataset(
        "mnist", classes=range(4), data_dir=data_folder("mnist").parent
    )
    assert qa.QuantumClassifier(random_state=0).fit(X, y).score(X_test, y_test) >= 0.97


@pytest.mark.parametrize("labels", [["cat", "dog"], [7, 3], [-1, 1], [False, True]], ids=str)
def test_labels_are_kept_even_when_sorted_and_taken_one_at_a_time(labels, digits):
    order = np.argsort(digits[1])
    X, y = digits[0][order], np.array(labels)[digits[1][order]]
    clf = qa.QuantumClassifier(3, reps=2, batch_size=1, random_state=0).fit(X, y)
    assert clf.predict(X).dtype == y.dtype and clf.score(X, y) > 0.97
    assert np.array_equal(clf.model_.predict(X), clf.predict(X))
    assert qa.certify(clf, X, y).correct.mean() == clf.score(X, y)
    with pytest.raises(ValueError, match="not one of the model's classes"):
        qa.loss_gradient(clf, X[:1], ["fish"])


def test_the_reducer_is_uncentred_pca_and_never_sees_labels(digits, digits_clf, rng):
    X, reducer = digits[0], digits_clf.model_.reducer
    wanted = TruncatedSVD(16, algorithm="arpack").fit(normalize(X)).components_
    np.testing.assert_allclose(np.abs((reducer * wanted).sum(axis=1)), 1, atol=1e-8)
    shuffled = qa.QuantumClassifier(4, steps=0).fit(X, rng.permutation(digits[1]))
    assert np.array_equal(shuffled.model_.reducer, reducer)
    assert qa.QuantumClassifier(4, steps=1).fit(X[:3], digits[1][:3]).model_.reducer.shape == (
        16,
        64,
    )


def test_the_papers_recipe_is_nesterov_on_the_squared_loss(rng):
    X, y = rng.normal(size=(4, 4)), np.array([0, 1, 1, 0])
    start, end = (
        qa.QuantumClassifier.paper(reps=1, steps=n, random_state=0).fit(X, y).model_ for n in (0, 3)
    )
    weights, velocity = start.weights, 0

    def loss(w):
        return np.mean((reference.outputs(start.with_weights(w), X)[:, 0] - (1 - 2 * y)) ** 2) / 2

    for _ in range(3):
        velocity = 0.9 * velocity + 0.05 * reference.derivative(loss, weights - 0.9 * velocity)
        weights = weights - velocity
    np.testing.assert_allclose(end.weights, weights, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_training_on_circuits_follows_training_on_the_exact_engine(classes, rng):
    X, y = rng.normal(size=(6, 4)), np.arange(6) % classes
    options = {
        "reps": 1,
        "steps": 4,
        "batch_size": 3,
        "learning_rate": 0.01,
        "optimizer": "nesterov",
        "random_state": 0,
    }
    exact, measured = (qa.QuantumClassifier(engine=e, **options).fit(X, y) for e in (None, "aer"))
    np.testing.assert_allclose(measured.model_.weights, exact.model_.weights, atol=1e-9)


def test_callback_history_and_progress(digits, capsys):
    seen = []

    def watch(step, model, loss, accuracy):
        seen.append((step, loss, model.predict(digits[0][:1]).shape))
        if step == 3:
            raise StopIteration

    clf = qa.QuantumClassifier(2, callback=watch, progress=True).fit(*digits[:2])
    assert seen == [(i + 1, clf.history_["loss"][i], (1,)) for i in range(3)]
    assert "training" in capsys.readouterr().err


def test_a_users_feature_map_and_ansatz(rng):
    X = rng.uniform(0, 1.5, (80, 2))
    y = X[:, 0] > 0.75
    clf = qa.QuantumClassifier(feature_map=z_feature_map(2, reps=1), random_state=0, reps=1).fit(
        X, y
    )
    assert clf.score(X, y) > 0.9 and len(clf.model_.inputs) == 2
    raw = qa.QuantumClassifier(
        feature_map=raw_feature_vector(4), ansatz=real_amplitudes(2), steps=2
    ).fit(X, y)
    assert raw.model_.inputs is None and len(raw.model_.weights) == 8
    with pytest.raises(ValueError, match="disagree"):
        qa.QuantumClassifier(3, feature_map=z_feature_map(2)).fit(X, y)


def test_frames_and_grid_search(digits):
    frame = pd.DataFrame(digits[0]).add_prefix("p")
    search = GridSearchCV(qa.QuantumClassifier(3, steps=40, random_state=0), {"reps": [0, 2]}, cv=2)
    assert search.fit(frame, digits[1]).best_score_ > 0.9
    clf = search.best_estimator_
    mixed = frame[frame.columns[::-1]]
    for call in (
        clf.predict,
        lambda X: qa.certify(clf, X, digits[1]),
        lambda X: qa.input_gradient(clf, X),
    ):
        with pytest.raises(ValueError, match="same order"):
            call(mixed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_qubits": 1}, "needs 2 qubits"),
        ({"reps": -1}, "reps"),
        ({"loss": "hinge"}, "Unknown loss"),
        ({"entanglement": "tangled"}, "Cannot build"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        qa.QuantumClassifier(**options).fit(np.eye(3), [0, 1, 2])
