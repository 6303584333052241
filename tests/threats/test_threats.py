from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import qadv_qiskit as qa
from qadv_qiskit.models.preprocessing import IDENTITY
from qadv_qiskit.threats import Support
from tests import reference

SIZES = np.array([0.3, 0, 0.05, 0.15])
LOW, HIGH = np.array([0, 0, 0.1, 0.2]), np.array([1, 1, 0.9, 0.85])


@dataclass(frozen=True, repr=False)
class L1(qa.Threat):
    """A user's threat that says only what attacks need."""

    eps: float

    @property
    def level(self):
        return self.eps

    def scaled(self, share):
        return replace(self, eps=self.eps * share)

    def distance(self, origin, points, space):
        return np.abs(points - origin).sum(axis=1)

    def ascent(self, points, gradient, share, space):
        strongest = np.arange(gradient.shape[1]) == np.abs(gradient).argmax(axis=1)[:, None]
        return share * self.eps * np.sign(gradient) * strongest

    def _limit(self, origin, moves, space):
        return moves / np.maximum(np.abs(moves).sum(axis=1, keepdims=True) / self.eps, 1)


class SupportedL1(L1):
    """The same, with the support function that certificates need."""

    def support(self, origin, directions):
        move = self.ascent(origin, directions, 1, None)
        return Support(self.eps * np.abs(directions).max(axis=1), move)


class WideL2(qa.L2):
    """A subclass that makes its parent's set larger."""

    def _limit(self, origin, moves, space):
        return 3 * super()._limit(origin, moves / 3, space)

    def distance(self, origin, points, space):
        return super().distance(origin, points, space) / 3

    def ascent(self, points, gradient, share, space):
        return 3 * super().ascent(points, gradient, share, space)


@pytest.fixture(params=["amplitudes", "angles"])
def case(request, rng):
    make = reference.amplitude_model(2, seed=3) if request.param == "amplitudes" else None
    model, X = make or reference.angle_model(4), rng.uniform(0.2, 0.85, (40, 4))
    model = model.with_weights(model.weights, -np.quantile(model.expectations(X), [0.3]))
    return model, X, model.predict(X)


def survives_corners(model, X, y, eps):
    moves = eps * np.vstack([np.eye(4), -np.eye(4)])
    return np.all([model.predict(X + move) == y for move in moves], axis=0)


def test_a_users_threat_is_attacked_rightly_and_not_certified(case):
    (model, X, y), threat = case, L1(0.08)
    found, proof = qa.attack(model, X, y, threat, seed=0), qa.certify(model, X, y)
    assert (np.abs(found.examples - X).sum(axis=1) <= 0.08 + 1e-12).all()
    assert 0 < found.robust_accuracy <= survives_corners(model, X, y, 0.08).mean() + 0.03
    assert not proof.robust(threat).any() and not proof.is_exact(threat)
    report = qa.audit(model, X, y, threat, min_robust_accuracy=0.01)
    assert report.outcome == "undecided" and "no certifier knows this threat" in report.verdict


def test_bounds_alone_earn_a_users_threat_no_false_proof(case):
    model, X, y = case
    proved = qa.certify(model, X, y, effort=50).robust(L1(0.08, bounds=(0, 1)))
    assert survives_corners(model, X, y, 0.08)[proved].all()


def test_a_support_function_earns_a_sound_certificate(case):
    model, X, y = case
    proved = qa.certify(model, X, y).robust(SupportedL1(0.03))
    assert proved.mean() > 0.3 and survives_corners(model, X, y, 0.03)[proved].all()


def test_a_subclass_does_not_inherit_claims_about_another_set(case):
    model, X, y = case
    assert not qa.certify(model, X, y).robust(WideL2(0.03)).any()
    wide, same = (qa.attack(model, X, y, t, seed=0) for t in (WideL2(0.03), qa.L2(0.09)))
    assert abs(wide.robust_accuracy - same.robust_accuracy) <= 0.05


def inside(threat, X, examples):
    moves = (examples - X)[:, SIZES > 0] / SIZES[SIZES > 0]
    size = np.linalg.norm(moves, np.inf if isinstance(threat, qa.Linf) else 2, axis=1)
    in_range = (examples >= LOW).all() and (examples <= HIGH).all()
    return in_range and (size <= 0.5 + 1e-9).all() and np.array_equal(examples[:, 1], X[:, 1])


THREATS = [qa.Linf(SIZES / 2, bounds=(LOW, HIGH)), qa.L2(0.5, scale=SIZES, bounds=(LOW, HIGH))]


@pytest.mark.parametrize("threat", THREATS, ids=["Linf", "L2"])
@pytest.mark.parametrize(
    "options",
    [{}, {"method": "step"}, {"method": "pgd"}, {"k": 2}, {"method": "universal"}, {"epsilon": 9}],
    ids=str,
)
def test_every_attack_keeps_each_features_budget_and_range(case, threat, options):
    model, X, y = case
    found = qa.attack(model, X, y, threat, seed=0, **options)
    assert inside(threat, X, found.examples) and (found.examples != X).any()
    assert "k" not in options or ((found.examples != X).sum(axis=1) <= 2).all()


@pytest.mark.parametrize("threat", THREATS, ids=["Linf", "L2"])
def test_certificates_keep_them_too(case, threat):
    (model, X, y), threat = case, threat.scaled(0.3)
    findings = qa.certify(model, X, y).findings(threat)
    assert inside(threat, X, findings.examples) and findings.undecided.mean() <= 0.05
    assert (model.predict(findings.examples) != y)[findings.broken].all()
    long = qa.attack(model, X, y, threat, steps=50, restarts=10, seed=1)
    assert findings.proved.any() and not (findings.proved & long.success).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_support_function_of_a_bounded_ellipsoid(seed):
    random = np.random.default_rng(seed)
    origin, direction = random.uniform(0.2, 0.85, 4), random.normal(size=4)
    threat, axes = qa.L2(2, scale=SIZES, bounds=(LOW, HIGH)), 2 * SIZES + 1e-12
    best = minimize(
        lambda t: -direction @ (axes * t),
        np.zeros(4),
        bounds=list(zip((LOW - origin) / axes, (HIGH - origin) / axes, strict=True)),
        constraints={"type": "ineq", "fun": lambda t: 1 - t @ t},
        tol=1e-12,
    )
    [gain], [move] = threat.support(origin[None], direction[None])
    assert gain == pytest.approx(-best.fun, abs=1e-5) and gain >= direction @ move - 1e-12
    assert threat.distance(origin[None], origin + move[None], IDENTITY) <= 2 + 1e-9


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: qa.Linf([0.1, 0.2]), "eps has 2 values, but X has 4"),
        (lambda: qa.L2(1, scale=[1, 2, 3]), "scale has 3 values"),
        (lambda: qa.Fidelity(0.9, bounds=([0, 0], 1)), "low has 2 values"),
        (lambda: qa.Linf([0.1, -1, 0, 0]), "at least 0"),
        (lambda: qa.Linf(0.1, bounds=([0, 0], [1, 1, 1])), "same number"),
    ],
)
def test_values_for_other_features_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        qa.audit(reference.amplitude_model(2), [[0.1, 0.2, 0.3, 0.4]], [0], make())


def test_threats_compare_by_value():
    assert len({qa.Linf(SIZES), qa.Linf(list(SIZES)), qa.Linf(0.3), qa.L2(0.3)}) == 3


def test_a_series_of_budgets_must_be_in_the_models_order(rng):
    model = reference.angle_model().with_features(2, ["a", "b"])
    X = pd.DataFrame(rng.random((9, 2)), columns=["a", "b"])
    assert qa.certify(model, X, model.predict(X)).robust(qa.Linf(1e-4 * X.std())).all()
    for threat in (qa.Linf(X.std()[::-1]), qa.L2(1, bounds=(X.min()[::-1] - 1, 2))):
        with pytest.raises(ValueError, match=r"for the features \['b', 'a'\]"):
            qa.attack(model, X, model.predict(X), threat)


def test_real_rows_of_a_complex_type_are_still_features_under_linf_and_on_circuits(rng):
    model, X, threat = reference.amplitude_model(2), rng.normal(size=(20, 4)), qa.Linf(0.1)
    y = model.predict(X)
    real, typed = qa.certify(model, X, y), qa.certify(model, X + 0j, y)
    assert np.array_equal(real.robust(threat), typed.robust(threat))
    assert np.array_equal(real.radius("Linf"), typed.radius("Linf"))
    assert qa.attack(model, X + 0j, y, qa.L2(0.2), engine="aer").examples.dtype == float
    with pytest.raises(ValueError, match="have no features"):
        qa.attack(model, [np.eye(4) / 4], [0], qa.L2(0.1))
