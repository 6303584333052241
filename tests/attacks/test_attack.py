import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import Statevector, state_fidelity
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import qadv_qiskit as qa
from tests import reference

METHODS = [
    {"method": "step"},
    {"method": "pgd", "steps": 8},
    {"k": 2, "steps": 4},
    {"method": "universal", "steps": 4},
    {},
]


def fidelities(model, X, examples):
    pairs = zip(X, examples, strict=True)
    return np.array(
        [
            abs(np.vdot(reference.state(model, a)[0], reference.state(model, b)[0])) ** 2
            for a, b in pairs
        ]
    )


@settings(max_examples=120)
@given(
    st.integers(0, 10**6),
    st.sampled_from(METHODS),
    st.sampled_from([qa.Fidelity, qa.L2, qa.Linf]),
    st.sampled_from([0, 0.02, 0.2, 0.6, 1]),
    st.sampled_from([None, (0, 1)]),
)
def test_examples_stay_inside_the_threat_and_never_beat_the_certificate(
    seed, method, kind, budget, bounds
):
    random = np.random.default_rng(seed)
    reducer = np.linalg.qr(random.normal(size=(9, 4)))[0].T if seed % 2 else None
    observables = [reference.pauli_sum(2, random) for _ in range(1 + seed % 3)]
    model = reference.amplitude_model(2, observables, seed, reducer=reducer)
    X = random.random((8, 9 if seed % 2 else 3)).round(1)
    X[:, 0] += X[:, 0] == 0
    y = model.predict(X)
    y[0] = 1 - min(y[0], 1)
    threat = kind(1 - budget if kind is qa.Fidelity else budget, bounds=bounds)
    before = X.copy()
    found = qa.attack(model, X, y, threat, seed=seed, **method)
    assert np.array_equal(X, before) and found.examples.shape == X.shape
    reached = fidelities(model, X, found.examples)
    np.testing.assert_allclose(found.fidelity, reached, atol=1e-9)
    distance = np.linalg.norm(found.examples - X, 2 if kind is qa.L2 else np.inf, axis=1)
    assert ((1 - reached if kind is qa.Fidelity else distance) <= budget + 1e-9).all()
    assert bounds is None or (found.examples.min() >= 0 and found.examples.max() <= 1)
    assert np.array_equal(found.success, model.predict(found.examples) != y)
    assert not found.robust[0]
    assert not (found.success & qa.certify(model, X, y).robust(threat)).any()
    if "k" in method:
        assert ((found.examples != X).sum(axis=1) <= 2).all()


@pytest.mark.parametrize("threat", [qa.Fidelity(0.95), qa.Fidelity(0.85), qa.L2(0.9)], ids=repr)
@pytest.mark.parametrize("classes", [(3, 8), (0, 1, 2, 3)])
def test_pgd_and_the_optimal_attack_reach_the_certificate(threat, classes):
    X, y, _, _ = qa.load_dataset("digits", classes=classes)
    clf = qa.QuantumClassifier(5, reps=4, steps=200, random_state=0).fit(X, y)
    certified = qa.certify(clf, X, y).robust_accuracy(threat)
    default = qa.attack(clf, X, y, threat)
    assert (default.method, default.robust_accuracy) == ("optimal", certified)
    assert (
        0 <= qa.attack(clf, X, y, threat, method="pgd", seed=0).robust_accuracy - certified <= 0.005
    )


def test_the_papers_step_by_factor_and_by_fidelity(digits, digits_clf):
    X, y = digits[2][:9], digits[3][:9]
    slopes = qa.loss_gradient(digits_clf, X, y).values
    np.testing.assert_allclose(
        qa.attack(digits_clf, X, y, method="step", epsilon=2.5).examples, X + 2.5 * slopes
    )
    found = qa.attack(digits_clf, X, y, qa.Fidelity(0.9), method="step")
    np.testing.assert_allclose(fidelities(digits_clf.model_, X, found.examples), 0.9, atol=1e-12)
    reduced = X @ digits_clf.model_.reducer.T @ digits_clf.model_.reducer
    across = found.examples - X + (1 - 0.9**0.5) * reduced
    np.testing.assert_allclose(reference.cosine(across, slopes), 1, atol=1e-9)
    fgsm = qa.attack(digits_clf, X, y, qa.Linf(0.1), method="step")
    np.testing.assert_allclose(fgsm.examples, X + 0.1 * np.sign(slopes), atol=1e-12)


@pytest.mark.parametrize("threat", [qa.Fidelity(0.4), qa.L2(1.5), qa.Linf(0.9)], ids=repr)
@pytest.mark.parametrize("method", ["step", "pgd"])
@pytest.mark.parametrize("engine", [None, "aer"])
def test_a_zero_gradient_still_moves(threat, method, engine):
    model, X = qa.Model(QuantumCircuit(1), "Z"), np.array([[1.0, 0]])
    found = qa.attack(model, X, [0], threat, method=method, engine=engine, seed=0)
    assert np.isfinite(found.examples).all() and found.fidelity < 0.99
    assert found.success.all() or method == "step"


@pytest.mark.parametrize("threat", [qa.Fidelity(1), qa.L2(0), qa.Linf(0)], ids=repr)
@pytest.mark.parametrize("method", METHODS, ids=str)
def test_a_zero_budget_returns_the_input(threat, method):
    X = np.array([[-1, 0.3, -2, 0], [0.1, -0.7, 0, 3]])
    assert np.array_equal(
        qa.attack(reference.amplitude_model(2), X, [0, 1], threat, **method).examples, X
    )


@pytest.mark.parametrize("scale", [1e-170, 1e170])
@pytest.mark.parametrize("method", ["step", "pgd", "optimal"])
def test_the_scale_of_a_row_does_not_matter(scale, method, rng):
    model, X = reference.amplitude_model(3), rng.normal(size=(5, 8))
    plain, scaled = (
        qa.attack(model, X * s, model.predict(X), qa.Fidelity(0.97), method=method, seed=0)
        for s in (1, scale)
    )
    assert np.array_equal(plain.success, scaled.success)
    np.testing.assert_allclose(scaled.fidelity, plain.fidelity, atol=1e-7)


def test_complex_rows_are_attacked_among_complex_states(rng):
    model, X = (
        reference.amplitude_model(3),
        rng.normal(size=(60, 8)) + 1j * rng.normal(size=(60, 8)),
    )
    y, threat = model.predict(X), qa.Fidelity(0.98)
    robust = qa.certify(model, X, y, states="complex").robust(threat)
    for method in ("optimal", "pgd"):
        assert np.array_equal(qa.attack(model, X, y, threat, method=method, seed=0).robust, robust)


def test_targeted_attacks():
    X, y, X_test, y_test = qa.load_dataset("digits", classes=(0, 1, 2))
    names = np.array(["zero", "one", "two"])
    clf = qa.QuantumClassifier(4, reps=3, steps=150, random_state=0).fit(X, names[y])
    found = qa.attack(clf, X_test, names[y_test], qa.Fidelity(0.5), target="two", seed=0)
    assert np.array_equal(found.success, clf.predict(found.examples) == "two")
    assert found.success.mean() > 0.95


def test_a_universal_perturbation_is_one_and_beats_chance(digits, digits_clf, rng):
    X, y = digits[2:]
    found = qa.attack(digits_clf, X, y, qa.L2(2.5), method="universal", seed=0)
    np.testing.assert_allclose(found.examples, X + found.perturbation, atol=1e-12)
    assert (
        found.robust_accuracy
        < 0.6
        < 0.9
        < digits_clf.score(X + rng.permutation(found.perturbation), y)
    )


@pytest.mark.parametrize(
    ("method", "circuits"), [("hadamard", 3 + 1), ("finite-difference", 6 + 1), ("echo", 1)]
)
def test_the_sparse_attack_measures_only_its_features(method, circuits, digits, digits_clf):
    X, y, engine = digits[2][:2], digits[3][:2], qa.load_engine("aer", gradient=method)
    found = qa.attack(digits_clf, X, y, qa.L2(0.5), k=3, engine=engine)
    assert found.usage.circuits == len(X) * (circuits + 2)
    changed = found.examples != X
    assert (changed.sum(axis=1) == 3).all()
    wanted = qa.loss_gradient(digits_clf, X, y, loss="margin").values * changed
    np.testing.assert_allclose(reference.cosine(found.examples - X, wanted), 1, atol=1e-9)


def test_named_features_of_an_angle_model(rng):
    model, X = reference.angle_model(3), rng.normal(size=(2, 3))
    exact, measured = (
        qa.attack(
            model, X, model.predict(X), qa.L2(0.01), features=[2, 0], steps=1, restarts=1, engine=e
        )
        for e in (None, "aer")
    )
    np.testing.assert_allclose(measured.examples, exact.examples, atol=1e-10)
    assert np.array_equal(exact.examples[:, 1], X[:, 1])
    pairs = zip(X, exact.examples, strict=True)
    states = [[Statevector(reference.bound(model, row)) for row in pair] for pair in pairs]
    np.testing.assert_allclose(exact.fidelity, [state_fidelity(*pair) for pair in states])


def test_an_attack_stays_where_the_angles_are_defined():
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.ry(x.arccos(), 0)
    model = qa.Model(circuit, "Z", inputs=[x])
    assert qa.attack(model, [[0.9], [1.0]], [0, 0], qa.Linf(1.5), seed=0).success.all()
    with pytest.raises(ValueError, match="row 0 makes a gate angle NaN"):
        model.predict([[1.1]])


def test_transfer_is_judged_by_the_other_model(digits, digits_clf):
    other = qa.QuantumClassifier(5, reps=2, random_state=1).fit(*digits[:2])
    found = qa.attack(digits_clf, *digits[2:], qa.L2(2), judge=other, seed=0)
    assert np.array_equal(found.success, other.predict(found.examples) != digits[3])
    assert qa.attack(other, *digits[2:], qa.L2(2)).robust_accuracy <= found.robust_accuracy < 0.9
    engine = qa.load_engine("aer", shots=256, seed=0)
    judged = qa.attack(
        digits_clf,
        digits[2][:3],
        digits[3][:3],
        qa.L2(2),
        method="step",
        engine=engine,
        judge_engine=None,
    )
    assert judged.usage.circuits == 3 and not judged.undecided.any()


def test_close_calls_are_undecided_with_shots():
    model, X = qa.Model(QuantumCircuit(1), "Z"), [[1, 0.999]] * 40 + [[1, 0.1], [0.1, 1]]
    engine = qa.load_engine("aer", shots=400, seed=0)
    found = qa.attack(model, X, [0] * 42, qa.Fidelity(1), method="step", engine=engine)
    assert found.undecided[:40].mean() > 0.85
    assert not (found.undecided & (found.success | found.robust)).any()
    assert (found.robust[40], found.success[41]) == (True, True)
    assert found.usage == qa.attack(
        model, X, [0] * 42, qa.Fidelity(1), method="step", engine=engine, dry_run=True
    )


def test_pgd_with_shots_is_inside_its_price(digits, digits_clf):
    X, y, engine = digits[2][:4], digits[3][:4], qa.load_engine("aer", shots=4096, seed=0)
    price = qa.attack(digits_clf, X, y, qa.Fidelity(0.6), engine=engine, dry_run=True)
    found = qa.attack(digits_clf, X, y, qa.Fidelity(0.6), engine=engine)
    assert found.method == "pgd" and found.success.all() and found.usage.shots <= price.shots


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pdg"}, "Did you mean 'pgd'"),
        ({"y": [0, 5]}, "label 5 in row 1"),
        ({"y": [0]}, "Expected 2 label"),
        ({"threat": 0.9}, "must be Fidelity"),
        ({"threat": qa.L2(1, bounds=(0, 1))}, "row 1 is outside"),
        ({"threat": qa.Linf(1), "method": "optimal"}, "does not apply"),
        ({"method": "sparse"}, "either k or features"),
        ({"features": [7]}, "column numbers"),
        ({"method": "step", "steps": 3}, "do not apply"),
        ({"model": reference.angle_model()}, "need amplitude encoding"),
        ({"model": qa.QuantumClassifier()}, "not fitted"),
    ],
)
def test_bad_arguments(options, message):
    arguments = {
        "model": reference.amplitude_model(1),
        "X": [[1, 0], [2, 1]],
        "y": [0, 1],
        "threat": qa.Fidelity(0.9),
    }
    with pytest.raises(qa.QadvError, match=message):
        qa.attack(**arguments | options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: qa.Fidelity(90),
        lambda: qa.L2(-1),
        lambda: qa.Linf(np.nan),
        lambda: qa.L2(1, bounds=(1, 0)),
    ],
)
def test_bad_threats(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_pgd_finds_what_a_grid_search_does_where_outputs_oscillate(rng):
    feature_map = zz_feature_map(2)
    circuit = feature_map.compose(real_amplitudes(2))
    model = qa.Model(circuit, "IZ", weights=rng.normal(size=8), inputs=feature_map.parameters)
    X = rng.random((150, 2))
    model = model.with_weights(model.weights, -np.quantile(model.expectations(X), [0.1]))
    y, line = model.predict(X), np.linspace(-0.2, 0.2, 41)
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    truth = np.mean(
        [(model.predict(x + grid) == label).all() for x, label in zip(X, y, strict=True)]
    )
    assert 0.2 < truth < 0.8
    assert qa.attack(model, X, y, qa.Linf(0.2), seed=0).robust_accuracy <= truth + 0.02


@pytest.mark.parametrize("threat", [qa.Fidelity(0.85), qa.L2(1.5), qa.Linf(0.25)], ids=repr)
def test_examples_survive_being_rounded(threat, digits, digits_clf):
    X, y = digits[2:]
    found = qa.attack(digits_clf, X, y, threat, seed=0)
    assert found.success.sum() > 10
    for stored in (found.examples.astype(np.float32), found.examples.round(6)):
        assert (digits_clf.predict(stored) != y)[found.success].all()


def test_the_result_says_which_engine_ran(digits):
    clf = qa.QuantumClassifier(2, reps=1, steps=20).fit(*digits[:2]).set_params(engine="aer")
    X, y, threat = digits[2][:3], digits[3][:3], qa.Fidelity(0.9)
    default, named = qa.attack(clf, X, y, threat), qa.attack(clf, X, y, threat, judge_engine="aer")
    assert (default.engine, default.usage.circuits) == ("exact", 0) and "on exact" in repr(default)
    assert "judged on aer" in repr(named) and named.usage.circuits > 0


def test_nothing_is_spent_on_rows_that_are_proved(digits, digits_clf):
    X, y, threat = digits[2][:12], digits[3][:12], qa.Fidelity(0.9)
    proved = qa.certify(digits_clf, X, y).robust(threat)
    assert proved.any() and not proved.all()
    found = qa.attack(digits_clf, X[proved], y[proved], threat, engine="aer")
    assert found.robust.all() and found.usage.circuits == 2 * proved.sum()
    report = qa.audit(digits_clf, X[proved], y[proved], threat, engine="aer")
    assert report.data["usage"]["circuits"] == proved.sum()


class OnlyPredicts:
    def predict(self, X):
        return (X[:, 36] > 0.4).astype(int)


def test_any_classifier_can_judge(digits, digits_clf):
    X, y = digits[2:]
    names = [f"pixel{i}" for i in range(64)]
    forest = RandomForestClassifier(5, random_state=0).fit(pd.DataFrame(X, columns=names), y)
    bent = make_pipeline(Normalizer(), qa.QuantumClassifier(3, reps=1, steps=30)).fit(X, y)
    for judge in (forest, bent, OnlyPredicts()):
        found = qa.attack(digits_clf, X, y, qa.Linf(0.5), judge=judge, seed=0)
        examples = (
            pd.DataFrame(found.examples, columns=names) if judge is forest else found.examples
        )
        assert np.array_equal(found.predictions, judge.predict(examples)) and found.success.any()
    with pytest.raises(ValueError, match="64 features, but the model takes 9"):
        qa.attack(digits_clf, X, y, qa.L2(1), judge=RandomForestClassifier(1).fit(X[:, :9], y))


def test_results_give_a_table_and_a_figure(digits, digits_clf):
    (X, y), threat = digits[2:], qa.Fidelity(0.85)
    found, proof = qa.attack(digits_clf, X, y, threat), qa.certify(digits_clf, X, y)
    frame = found.to_frame()
    assert ((frame["margin"] < 0) == frame["success"]).all()
    assert ((proof.to_frame(threat)["status"] == "proved") == frame["robust"]).all()
    row = int(found.success.argmax())
    drawn = found.plot().axes[4].images[0]
    assert np.array_equal(drawn.get_array().ravel(), found.examples[row])
    assert drawn.get_clim()[0] <= found.examples[row].min() < 0
    assert proof.plot("L2").axes[0].lines[1].get_ydata()[0] == proof.correct.mean()
