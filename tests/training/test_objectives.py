"""The gradients that training follows, against finite differences of plain references."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

import qadv_qiskit as qa
from qadv_qiskit.engines.exact.form_gradients import TrainableForms
from qadv_qiskit.models.losses import CrossEntropy
from qadv_qiskit.models.readouts import Table
from qadv_qiskit.training.objectives import on_rows
from qadv_qiskit.training.robust_loss import RobustLoss
from qadv_qiskit.training.worst_states import on_worst_states, worst_states
from tests import reference


def table_model(rng, classes=3):
    table = Table(rng.normal(size=(classes, 4)), rng.normal(size=classes) / 4)
    return reference.amplitude_model(2, table, reps=1)


def packed(model):
    return np.r_[model.weights, model.readout.bias, model.readout.scores.ravel()]


def unpacked(model, values):
    weights, bias, scores = np.split(values, [8, 8 + len(model.readout)])
    return model.with_weights(weights).replace(readout=Table(scores.reshape(-1, 4), bias))


def flat(found):
    return np.r_[found.weights, found.bias, found.table.ravel()]


@pytest.mark.parametrize("engine", ["exact", "aer"])
def test_the_gradient_by_weights_bias_and_table(engine, rng):
    model, X, y = table_model(rng), rng.normal(size=(3, 4)), np.arange(3)
    loss, engine = CrossEntropy(model.decision, 2.0), qa.load_engine(engine)
    found = on_rows(engine, model.encode(X), y, loss, iter([y]))(model, 1.0)

    def plain(values):
        outputs = reference.outputs(unpacked(model, values), X)
        return -log_softmax(2 * outputs, axis=1).diagonal().mean()

    np.testing.assert_allclose(flat(found), reference.derivative(plain, packed(model)), atol=1e-7)


def test_forms_and_their_gradient_for_any_observables(rng):
    model = reference.amplitude_model(2, [reference.pauli_sum(2, rng) for _ in range(2)], reps=1)
    moments = rng.normal(size=(2, 3, 3)).astype(np.float32)
    moments += moments.mT
    forms = TrainableForms(model, 3)

    def plain(weights):
        return reference.forms(model.with_weights(weights)).real[:, :3, :3]

    wanted = reference.derivative(lambda w: (plain(w) * moments).sum(), model.weights)
    np.testing.assert_allclose(forms.matrices, plain(model.weights), atol=1e-5)
    np.testing.assert_allclose(forms.by_weights(moments), wanted, atol=1e-4)


def least_within_angle(form, unit, sine):
    def margin(heading):
        across = heading - (heading @ unit) * unit
        state = np.sqrt(1 - sine**2) * unit + sine * across / np.linalg.norm(across)
        return state @ form @ state

    return minimize(margin, -form @ unit).fun


def test_worst_states_are_near_the_true_worst(rng):
    form, units = rng.normal(size=(12, 12)) / 7, rng.normal(size=(8, 12))
    form, units = form + form.T, units / np.linalg.norm(units, axis=1, keepdims=True)
    states = worst_states(form, units, np.full((8, 1), 0.3))
    np.testing.assert_allclose((states * units).sum(axis=1) ** 2, 0.91)
    wanted = [least_within_angle(form, unit, 0.3) for unit in units]
    np.testing.assert_allclose(((states @ form) * states).sum(axis=1), wanted, atol=2e-3)


def test_the_gradient_on_worst_states_is_that_of_the_robust_loss(rng):
    model, y = table_model(rng), np.arange(3)
    units = model.encode(rng.normal(size=(3, 4))).values
    found = on_worst_states(units, y, np.full(3, 0.2), RobustLoss(2.0, 0.1, 1), 3, rng)(model, 1.0)

    def plain(values):
        forms, total = reference.forms(unpacked(model, values)).real, 0
        for own, unit in enumerate(units):
            worst = [
                0 if rival == own else least_within_angle(forms[own] - forms[rival], unit, 0.2)
                for rival in y
            ]
            total += 2 * (1 - np.exp(log_softmax(-2 * np.array(worst))[own] / 2))
            total -= 0.1 * log_softmax(2 * forms @ unit @ unit)[own]
        return total / 3

    start, directions = packed(model), rng.normal(size=(4, len(packed(model))))
    wanted = [(plain(start + 1e-3 * d) - plain(start - 1e-3 * d)) / 2e-3 for d in directions]
    np.testing.assert_allclose(directions @ flat(found), wanted, rtol=0.03, atol=3e-3)
