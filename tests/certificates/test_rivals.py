"""Screening rivals by cheap bounds must change no certificate."""

import numpy as np
import pytest
from qiskit import QuantumCircuit

import qadv_qiskit as qa
from qadv_qiskit.certificates.rivals import RivalBounds
from tests import reference
from tests.certificates.test_certify import assert_examples_hold, dual_value


def many_classes(seed, classes, dtype, scale=1.0):
    random = np.random.default_rng(seed)
    observables = [scale * reference.pauli_sum(3, random) for _ in range(classes)]
    model, X = reference.amplitude_model(3, observables, seed), random.normal(size=(8, 8))
    forms = reference.forms(model)
    if dtype is complex:
        X = X + 1j * random.normal(size=X.shape)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    return model, forms if dtype is complex else forms.real, units, model.predict(X)


@pytest.mark.parametrize("dtype, scale", [(float, 1.0), (complex, 1.0), (float, 1e4)])
def test_bounds_are_sound_and_the_certificate_is_the_nearest_of_all_rivals(dtype, scale):
    model, forms, units, y = many_classes(3, 9, dtype, scale)
    rivals = y[:, None] != np.arange(9)
    truth = np.full(rivals.shape, np.inf)
    for row, rival in np.argwhere(rivals):
        truth[row, rival] = dual_value((forms[y[row]] - forms[rival]) / scale, units[row])
    screen = RivalBounds(model, forms, units, y)
    for steps in (1, 2, 3, 8):
        assert (screen.after(steps, rivals)[rivals] <= truth[rivals]).all()
    proof = qa.certify(model, units, y)
    np.testing.assert_allclose(proof.infidelity, truth.min(axis=1), atol=1e-7)
    assert_examples_hold(model, units, y, proof)


def test_many_classes_take_about_one_eigendecomposition_a_row(monkeypatch):
    model, _, units, y = many_classes(0, 40, float)
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    assert qa.certify(model, units, y).exact
    assert 0 < len(calls) <= 3 * len(units)


def test_rivals_that_tie_or_never_win_are_told_apart():
    model = qa.Model(QuantumCircuit(1), [{"I": -2}, "Z", "Z", {"I": -3}, "-Z"])
    proof = qa.certify(model, [[1, 0], [0, 1]], [1, 4])
    np.testing.assert_allclose(proof.infidelity, [0.5, 0.5], atol=1e-9)
