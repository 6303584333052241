"""The convex bounds, against exact minima and long searches on matrices that Qiskit builds."""

from itertools import product

import numpy as np
import pytest
from qiskit.quantum_info import Operator
from scipy.optimize import minimize
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import qadv_qiskit as qa
from qadv_qiskit.certificates.convex import bound, cones, products
from qadv_qiskit.certificates.convex.boxes import ConvexBound
from qadv_qiskit.certificates.convex.cones import ConeBound
from qadv_qiskit.certificates.convex.hessian import Hessian
from qadv_qiskit.certificates.convex.regions import Regions
from qadv_qiskit.certificates.convex.relaxation import descend, with_spread
from qadv_qiskit.certificates.problem import Problem
from qadv_qiskit.models.decisions import Votes
from qadv_qiskit.models.readouts import Table
from tests import reference


def least_on_box(matrix, linear, low, high):
    """The least of 2·linear·y + yᵀ·matrix·y, from the stationary point of every face of the box."""
    least = np.inf
    for sides in product((0, 1, 2), repeat=len(low)):
        free = np.array(sides) == 2
        y = np.where(np.array(sides) == 0, low, high)
        pull = linear[free] + matrix[np.ix_(free, ~free)] @ y[~free]
        y[free] = np.linalg.lstsq(matrix[np.ix_(free, free)], -pull)[0]
        y = y.clip(low, high)
        least = min(least, 2 * linear @ y + y @ matrix @ y)
    return least


def random_regions(rng, count=12, amplitudes=3, features=4):
    form = rng.normal(size=(amplitudes, amplitudes))
    hessian = Hessian(form + form.T, rng.normal(size=(amplitudes, features)))
    low, high = -rng.uniform(size=(count, features)), rng.uniform(size=(count, features))
    linear, error = rng.normal(size=(count, features)), np.full(count, 1e-12)
    matrix = hessian.matrix.T @ hessian.form @ hessian.matrix
    least = np.array([least_on_box(matrix, *row) for row in zip(linear, low, high, strict=True)])
    # Each region's true least value is then zero.
    return hessian, Regions(np.arange(count), low, high, None, -least, linear, error)


def bound_from_relaxation(hessian, regions):
    relaxed = descend(hessian, regions, with_spread(regions, 4), 100)
    multipliers = bound.convexified(hessian, relaxed.multipliers)
    return bound.lower_bounds(hessian, regions, multipliers, relaxed.points[:, 0])


def highest_bound(seed):
    hessian, regions = random_regions(np.random.default_rng(seed), amplitudes=1 + seed % 5)
    shared = bound.shared_multipliers(hessian, regions)
    first = regions[[0]]
    points = descend(hessian, first, with_spread(first, 4), 50).points
    return max(
        bound.lower_bounds(hessian, regions, shared, regions.high).max(),
        bound_from_relaxation(hessian, regions).max(),
        bound_from_relaxation(*products.less_products(hessian, first, points)).max(),
    )


@pytest.mark.parametrize("seed", range(5))
def test_no_bound_is_above_the_true_least_value_even_when_that_is_zero(seed):
    assert -0.05 < highest_bound(seed) <= 0


def test_that_check_fails_if_the_function_is_not_made_convex(monkeypatch):
    factor = Hessian.convexifying_factor
    monkeypatch.setattr(Hessian, "convexifying_factor", lambda *given: 0.2 * factor(*given))
    assert max(highest_bound(seed) for seed in (2, 3)) > 0.01


def margin_forms(model, width):
    """For each class, its margins against the others, on the first `width` amplitudes."""
    unitary = Operator(reference.bound(model)).data[:, :width]
    scores = [(unitary.conj().T @ o.to_matrix() @ unitary).real for o in model.observables]
    scores = scores if len(scores) > 1 else [scores[0], 0 * scores[0]]
    return [[own - rival for rival in scores if rival is not own] for own in scores]


def affine_parts(transformer, width):
    if transformer is None:
        return np.eye(width), np.zeros(width)
    offset = transformer.transform(np.zeros((1, width)))[0]
    return (transformer.transform(np.eye(width)) - offset).T, offset


def random_case(seed, width=4, count=16):
    """A model with 2 to 4 classes, some readout and some preprocessing, and rows in (0, 1)."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(count, width)) * (rng.uniform(size=(count, width)) > 0.2)
    X[:, 0] = np.maximum(X[:, 0], 0.1)
    fitted = rng.normal(size=(30, width)) * rng.uniform(0.5, 2, width) - 0.5
    transformer = [None, StandardScaler().fit(fitted), PCA(3).fit(fitted)][seed % 3]
    observables = [
        reference.pauli_sum(2, rng),
        [reference.pauli_sum(2, rng) for _ in range(3)],
        Table(rng.normal(size=(4, 4))),
        "ZZ",
    ][seed % 4]
    model = reference.amplitude_model(2, observables, seed, preprocess=transformer)
    return model, X, model.predict(X), *affine_parts(transformer, width)


def check_examples(model, X, y, threat, findings):
    broken = findings.broken
    assert not (findings.proved & broken).any()
    if broken.any():
        assert (model.predict(findings.examples[broken]) != y[broken]).all()
    distances = threat.distance(X, findings.examples, model.preprocessing)
    assert distances.max() <= threat.budget + 1e-9
    assert findings.examples.min() >= 0 and findings.examples.max() <= 1


@pytest.mark.parametrize("seed", range(8))
def test_under_linf_the_rows_proved_are_those_that_are_truly_robust(seed):
    model, X, y, matrix, offset = random_case(seed)
    eps = np.array([0.25, 0.1, 0.0, 0.3]) if seed % 2 else np.full(4, 0.2)
    threat = qa.Linf(eps, bounds=(0, 1))
    findings = ConvexBound().decide(Problem(model, X, y, threat))
    forms, robust = margin_forms(model, len(matrix)), []
    for row, own in zip(X, y, strict=True):
        z, low, high = matrix @ row + offset, np.maximum(-eps, -row), np.minimum(eps, 1 - row)
        margins = [
            z @ form @ z + least_on_box(matrix.T @ form @ matrix, z @ form @ matrix, low, high)
            for form in forms[own]
        ]
        robust.append(min(margins) > 0)
    assert findings.proved.tolist() == robust and not findings.undecided.any()
    check_examples(model, X, y, threat, findings)
    assert np.array_equal(findings.examples[:, eps == 0], X[:, eps == 0])


def breakable(model, X, y, matrix, offset, inside, rng):
    """Which rows some point of a dense sample of (0, 1)⁴ and its faces breaks."""
    points = rng.uniform(-0.25, 1.25, size=(150_000, 4)).clip(0, 1)
    states = points @ matrix.T + offset
    points, states = points[states.any(axis=1)], states[states.any(axis=1)]
    wrong = [
        np.any([((states @ form) * states).sum(axis=1) <= 0 for form in own], axis=0)
        for own in margin_forms(model, len(matrix))
    ]
    return np.array([
        inside(row, points[wrong[own]], states[wrong[own]]).any()
        for row, own in zip(X, y, strict=True)
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_under_l2_with_scales_and_bounds_no_sample_breaks_a_proved_row(seed, rng):
    model, X, y, matrix, offset = random_case(seed)
    scale = np.array([1, 0.5, 2, 1])
    threat = qa.L2(0.25, scale=scale, bounds=(0, 1))
    findings = ConvexBound().decide(Problem(model, X, y, threat))

    def inside(row, points, states):
        return np.linalg.norm((points - row) / scale, axis=1) <= 0.25

    assert not (findings.proved & breakable(model, X, y, matrix, offset, inside, rng)).any()
    assert findings.undecided.sum() <= 1
    check_examples(model, X, y, threat, findings)


def cone_case(seed, rng):
    model, X, y, matrix, offset = random_case(seed, count=40)
    threat = qa.Fidelity(0.9, bounds=(0, 1))

    def inside(row, points, states):
        z = matrix @ row + offset
        return (states @ z) ** 2 >= 0.9 * (z @ z) * (states * states).sum(axis=1)

    findings = ConeBound().decide(Problem(model, X, y, threat))
    check_examples(model, X, y, threat, findings)
    unbounded = qa.certify(model, X, y).robust(qa.Fidelity(0.9))
    return findings.proved, breakable(model, X, y, matrix, offset, inside, rng), unbounded


def test_under_fidelity_bounds_prove_more_rows_and_none_that_a_sample_breaks(rng):
    proved, broken, unbounded = np.hstack([cone_case(seed, rng) for seed in (0, 1, 3, 6, 9)])
    assert not (proved & broken).any()
    assert (proved & ~unbounded).any() and (proved | broken)[80:].all()


def test_that_check_fails_if_the_multipliers_are_not_made_valid(rng, monkeypatch):
    def unchecked(self, units, duals, fidelity):
        return (np.square(0.8 * units + duals) @ self._inverses).min(axis=1) < fidelity

    monkeypatch.setattr(cones._Contest, "_excluded", unchecked)
    proved, broken, _ = cone_case(0, rng)
    assert (proved & broken).any()


def test_a_long_search_breaks_no_proved_row_of_many_features(digits, digits_clf):
    X, y, model = digits[2][:40], digits[3][:40], digits_clf.model_
    proof, threat = qa.certify(model, X, y), qa.Linf(0.2, bounds=(0, 1))
    proved, forms = proof.robust(threat), margin_forms(model, 16)
    assert 0.2 < proved.mean() < 1 and proof.undecided(threat).sum() <= 1
    for row, own in zip(X[proved], y[proved], strict=True):
        form = model.reducer.T @ forms[own][0] @ model.reducer
        box = np.column_stack([row - 0.2, row + 0.2]).clip(0, 1)
        for start in np.random.default_rng(0).uniform(*box.T, (2, 64)):
            found = minimize(lambda x, B: (x @ B @ x, 2 * B @ x), start, form, jac=True, bounds=box)
            assert found.fun > 0


@pytest.mark.parametrize("size", [1e-120, 1.0, 1e120])
def test_a_row_whose_threat_touches_the_boundary_is_not_proved(size):
    model = reference.amplitude_model(1, reps=0).with_weights([0, 0])  # the margin is x₀² − x₁²
    proof = qa.certify(model, size * np.array([[1, 0.5]]), [0])
    assert not proof.robust(qa.Linf(0.25 * size))[0]
    assert proof.robust(qa.Linf([0.3999 * size, 0.1 * size]))[0]


def test_budgets_for_each_row_give_radii_that_meet_the_examples():
    model, X, y, *_ = random_case(1, count=6)
    radii = qa.certify(model, X, y).nearest(qa.Linf(1.0, bounds=(0, 1)))
    assert (radii.proved <= radii.found).all() and (radii.proved > 0.9 * radii.found).all()


def test_size_limits_and_other_encodings_are_declined(rng):
    wide = reference.amplitude_model(12, reps=0)
    for model, width in ((wide, 4096), (reference.angle_model(), 2)):
        X = rng.uniform(size=(1, width))
        for certifier, threat in (
            (ConvexBound(), qa.Linf(0.1)),
            (ConeBound(), qa.Fidelity(0.9, bounds=(0, 1))),
        ):
            assert not certifier.applies(Problem(model, X, np.zeros(1, int), threat))


@pytest.mark.parametrize(
    "threat",
    [
        qa.Linf(1e-200),
        qa.Linf(1e100),
        qa.L2(1e100, bounds=(0, np.inf)),
        qa.L2(1e-9, scale=[0, 0, 1, 1e9]),
        qa.Linf(0.2, bounds=(0, [1, 1, 1, 1e-300])),
        qa.Fidelity(0.0, bounds=(0, 1)),
        qa.Fidelity(0.9, bounds=(0, np.inf)),
        qa.Fidelity(0.9, bounds=(-1, 1)),
        qa.Fidelity(0.9, bounds=(-np.inf, 1)),
        qa.Fidelity(0.9, bounds=(0, [1, 1, 1, 0])),
    ],
    ids=repr,
)
def test_extreme_threats_agree_with_the_attack(threat):
    model, X, *_ = random_case(0)
    X[:, 3] = 0
    y = model.predict(X)
    proved = qa.certify(model, X, y).robust(threat)
    found = qa.attack(model, X, y, threat, method="pgd", seed=0)
    assert not (proved & found.success).any() and (proved | found.success).mean() > 0.7


def test_noise_and_the_votes_of_many_classes():
    votes = Votes(3)
    clean = reference.amplitude_model(2, ["IZ", "ZI", "XX"], decision=votes)
    X, threat = random_case(0, count=30)[1], qa.Linf(0.08, bounds=(0, 1))
    for model in (clean, clean.with_noise(qa.gate_noise(0.1))):
        y = model.predict(X)
        findings = ConvexBound().decide(Problem(model, X, y, threat))
        check_examples(model, X, y, threat, findings)
        found = qa.attack(model, X, y, threat, method="pgd", seed=0)
        assert findings.proved.any() and findings.broken.any()
        assert not (findings.proved & found.success).any()
