"""No box's bound is above the margin at any point in the box."""

import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import Kraus

import qadv_qiskit as qa
from qadv_qiskit.certificates.taylor import angles, expansion, monomials, noisy
from qadv_qiskit.certificates.taylor.boxes import Boxes, Minorants
from qadv_qiskit.certificates.taylor.certifier import expansion_for
from qadv_qiskit.certificates.taylor.separable import bound_on_box
from qadv_qiskit.circuits.channels import Channel
from tests import reference
from tests.certificates.taylor.models import FORMULAS, random_model


def sampled(model, seed, half_widths=None, count=24, samples=60, outputs=None):
    """The minorants on random boxes; points t in them, many on faces; and the margins there."""
    rng, width = np.random.default_rng(seed), model.num_features
    bounder = expansion_for(model, np.arange(len(model.classes)), np.ones(width, bool))
    centres = rng.uniform(0, 1, (count, width))
    if half_widths is None:
        half_widths = np.geomspace(0.003, 0.6, count)[:, None] * rng.uniform(0.2, 1, centres.shape)
    low, high = (centres - half_widths)[:, bounder.free], (centres + half_widths)[:, bounder.free]
    contests, unused = np.sort(rng.integers(len(bounder.margins.own), size=count)), np.zeros(count)
    found = bounder.minorants(centres, Boxes(unused, contests, low, high, unused, unused, unused))
    points = rng.uniform(-1.5, 1.5, (samples, count, width)).clip(-1, 1)
    rows = (centres + half_widths * points).reshape(-1, width)
    values = (outputs or model.expectations)(rows).reshape(samples, count, -1)
    return found, points[..., bounder.free], np.vecdot(values, bounder.margins.weights[contests])


def overshoot(model, seed=0, **options):
    """The most by which a minorant is above the margin."""
    found, points, margins = sampled(model, seed, **options)
    remainder = np.vecdot(points**2, found.smooth) + found.rough.sum(axis=1) + found.rounding
    return (found.estimate(points) - remainder - margins).max()


@pytest.fixture(params=[1, 2])
def order(request, monkeypatch):
    if request.param == 1:
        monkeypatch.setattr(expansion, "MAX_SECOND_ORDER_FEATURES", 0)
    return request.param


@pytest.mark.parametrize("kind", FORMULAS)
def test_minorants_are_below_the_margin(kind, order):
    for seed in range(8):
        options = {"features": 1 + seed % 4, "gates": 4 + seed // 2, "outputs": 1 + seed % 3}
        assert overshoot(random_model(seed, FORMULAS[kind], **options), seed) < 0


@pytest.mark.parametrize("qubits", [7, 9])
def test_so_are_they_where_stages_and_observables_are_not_matrices(qubits, order):
    model = random_model(1, FORMULAS["quadratic"], features=3, qubits=qubits, gates=8, outputs=3)
    assert overshoot(model, samples=20) < 0


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("kind", FORMULAS)
def test_so_are_they_under_noise(kind, noise, order):
    for seed in range(2):
        model = random_model(seed, FORMULAS[kind], gates=2 + 3 * seed, outputs=2, noise=noise)
        assert overshoot(model, seed) < 0


def test_so_are_they_where_a_formula_is_differentiated_only_once(monkeypatch):
    monkeypatch.setattr(angles, "MAX_CURVED_FEATURES", 1)
    for seed in range(4):
        assert overshoot(random_model(seed, FORMULAS["smooth"]), seed) < 0


def test_so_are_they_by_qiskits_own_simulation():
    model = random_model(20, FORMULAS["smooth"], features=3)
    assert overshoot(model, count=8, samples=8, outputs=lambda X: reference.outputs(model, X)) < 0


@pytest.mark.parametrize("noise", [0, 0.2])
def test_the_remainder_is_of_third_order(noise):
    model = random_model(3, FORMULAS["smooth"], noise=noise)
    wide, narrow = (sampled(model, 0, half)[0].smooth.sum() for half in (0.01, 0.001))
    assert 700 < wide / narrow < 3000


def one_rotation(formula, noise=None):
    x, circuit = Parameter("x"), QuantumCircuit(1)
    if noise:
        circuit.append(Kraus([np.diag([1, (1 - noise) ** 0.5]), [[0, noise**0.5], [0, 0]]]), [0])
    circuit.ry(formula(x), 0)
    return qa.Model(circuit, "Z", inputs=[x])


def without(field):
    """`_best_fit`, with one of its remainders dropped."""
    fit = angles._best_fit
    return lambda *arguments: fit(*arguments)._replace(**{field: {}})


def nothing(first, second):
    return 0 * first


@pytest.mark.parametrize(
    ("module", "name", "fault", "formula", "noise"),
    [
        (monomials, "cubic_bound", lambda terms: 0 * terms[:, :, 0], lambda x: 3 * x, 0),
        (expansion, "product", nothing, lambda x: 3 * x, 0),
        (angles, "_best_fit", without("smooth"), lambda x: (9 * x).sin() / 9, 0),
        (angles, "_best_fit", without("rough"), lambda x: (x - 0.5).abs(), 0),
        (noisy, "product", nothing, lambda x: 3 * x, 0.5),
    ],
    ids=["cubic terms", "state", "smooth angle", "kink", "noise"],
)
def test_these_tests_fail_if_a_remainder_is_dropped(
    module, name, fault, formula, noise, monkeypatch
):
    model = one_rotation(formula, noise)
    assert overshoot(model) < 0
    monkeypatch.setattr(module, name, fault)
    assert overshoot(model) > 1e-6


@pytest.mark.parametrize("features", [1, 2, 5])
def test_trimming_keeps_every_point_that_is_not_positive(features, rng):
    count = 300
    square = rng.normal(size=(count, features, features)) * rng.uniform(0, 0.5, (count, 1, 1))
    gradient, none = rng.normal(size=(count, features)), np.zeros((count, features))
    value = np.abs(gradient).sum(axis=1) * rng.uniform(0.3, 1.5, count)
    quadratics = Minorants(value, gradient, square + square.mT, none, none, none[:, 0])
    found = bound_on_box(quadratics)
    points = rng.uniform(-1.5, 1.5, (1000, count, features)).clip(-1, 1)
    values = quadratics.estimate(points)
    inside = ((points >= found.low) & (points <= found.high)).all(axis=2)
    assert inside[values <= 0].all()
    assert (np.minimum(found.bound, 0) <= values.min(axis=0) + 1e-12).all()
    assert (values[:, found.bound > 0] > 0).all()
    assert inside[:, found.bound <= 0].mean() < 0.9  # and it does trim


@pytest.mark.parametrize("chance", [0.001, 0.4])
def test_a_flip_is_twice_its_chance_from_the_identity(chance):
    kraus = np.array([np.sqrt(1 - chance) * np.eye(2), np.sqrt(chance) * np.eye(2)[::-1]])
    assert noisy.distance_from_identity(Channel((0,), kraus)) == pytest.approx(2 * chance)
