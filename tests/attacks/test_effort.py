"""Stopping early and streaming large batches must not change what is found."""

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from threadpoolctl import threadpool_limits

import qadv_qiskit as qa
from qadv_qiskit.engines.exact.engine import ExactEngine
from tests import reference


def counted_attack(monkeypatch, *data, **options):
    """The robust accuracy, and the number of rows whose gradient was taken."""
    counts, gradient = [], ExactEngine.input_gradient

    def counting(self, model, batch, *more):
        counts.append(len(batch))
        return gradient(self, model, batch, *more)

    with monkeypatch.context() as patch:
        patch.setattr(ExactEngine, "input_gradient", counting)
        return qa.attack(*data, method="pgd", seed=0, **options).robust_accuracy, sum(counts)


def test_default_pgd_on_ten_classes_leaves_no_more_than_every_start_for_far_less(monkeypatch):
    X, y, _, _ = qa.load_dataset("digits", classes=range(10))
    clf = qa.QuantumClassifier(6, reps=3, steps=150, random_state=0).fit(X, y)
    data = clf, X[:200], y[:200], qa.Linf(0.05, bounds=(0, 1))
    left, work = counted_attack(monkeypatch, *data)
    left_in_full, work_in_full = counted_attack(monkeypatch, *data, steps=30, restarts=9)
    assert 0.1 < left <= left_in_full + 0.005
    assert work < work_in_full / 5


def test_default_pgd_still_restarts_where_outputs_oscillate(monkeypatch):
    circuit, random = zz_feature_map(3), np.random.default_rng(0)
    inputs, circuit = circuit.parameters, circuit.compose(real_amplitudes(3, reps=1))
    model = qa.Model(circuit, "IIZ", inputs=inputs, weights=random.normal(size=6))
    X = random.random((200, 3))
    data = model, X, model.predict(X), qa.Linf(0.15)
    left, _ = counted_attack(monkeypatch, *data)
    assert left <= counted_attack(monkeypatch, *data, steps=15, restarts=6)[0] + 0.01
    assert left < counted_attack(monkeypatch, *data, steps=15, restarts=1)[0]


@pytest.mark.parametrize("outputs", [1, 3])
def test_large_batches_give_what_small_ones_do_on_any_number_of_threads(outputs):
    random = np.random.default_rng(0)
    observables = ["IIIIZ", "IIIXI", "ZZIII"][:outputs]
    model, X = reference.amplitude_model(5, observables), random.normal(size=(17_000, 32))
    y, some = model.predict(X), [0, 9_000, -1]
    np.testing.assert_allclose(model.expectations(X)[some], reference.outputs(model, X[some]))
    for gradient in (
        lambda i: qa.input_gradient(model, X[i]),
        lambda i: qa.loss_gradient(model, X[i], y[i]),
    ):
        np.testing.assert_allclose(
            gradient(slice(None)).values[some], gradient(some).values, atol=1e-12
        )
    examples = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found = qa.attack(model, X, y, qa.Linf(0.05), steps=2, restarts=2, seed=0)
        examples.append(found.examples)
    np.testing.assert_array_equal(*examples)
    assert 0 < found.robust_accuracy < 1
