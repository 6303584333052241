"""A verdict never claims more than was proved or measured."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import BaseEstimatorV2, StatevectorEstimator
from qiskit.quantum_info import Operator, SuperOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error
from sklearn.datasets import make_moons
from sklearn.preprocessing import MinMaxScaler

import qadv_qiskit as qa
from qadv_qiskit.reports.report import Report
from tests import reference

STORED = Path(__file__).parents[1] / "stored"


def noisy_aer(error, **settings):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(error, "cx")
    return qa.load_engine(AerSimulator(noise_model=noise), seed=0, **settings)


def damping(strength):
    return amplitude_damping_error(strength).tensor(amplitude_damping_error(strength))


def assert_consistent(report):
    data, (low, high) = report.data, report.robust_range
    required = data["min_robust_accuracy"]
    assert low <= high <= report.clean_accuracy
    assert data["undecided"] == round((high - low) * data["samples"])
    assert (report.outcome == "failed") == (high < required)
    assert report.outcome != "passed" or low >= required
    assert report.passed == (report.outcome == "passed")
    assert report.verdict.lower().startswith(report.outcome) and "attacker" in report.verdict
    shown = [float(text) / 100 for text in re.findall(r"([\d.]+)%", report.verdict)]
    wanted = [required, low] if data["exact"] else [required, low, high]
    assert shown == pytest.approx(wanted, abs=6e-4)
    assert ("To settle it" in report.verdict) == (report.outcome == "undecided")


@pytest.mark.parametrize(
    "error", [damping(0.1), depolarizing_error(0.5, 2)], ids=["damped", "mixed"]
)
def test_a_noise_free_proof_does_not_pass_a_coin_flip(error):
    X, y, X_test, y_test = qa.load_dataset("digits", classes=(3, 5))
    clf = qa.QuantumClassifier(4, reps=4, random_state=0).fit(X, y)
    arguments = clf, X_test[:16], y_test[:16], qa.Fidelity(0.995)
    assert qa.audit(*arguments, min_robust_accuracy=0.8).outcome == "passed"
    report = qa.audit(*arguments, min_robust_accuracy=0.8, engine=noisy_aer(error, shots=256))
    assert_consistent(report)
    assert report.outcome == "failed" and report.data["on_engine"]["exact_proof"]["value"] >= 0.8


def test_a_weak_attack_on_circuits_makes_no_pass():
    X, y = make_moons(30, noise=0.1, random_state=0)
    X = MinMaxScaler((0, 2 * np.pi)).fit_transform(X)
    clf = qa.QuantumClassifier(reps=2, feature_map=zz_feature_map(2), random_state=0).fit(X, y)
    exact = qa.audit(clf, X, y, min_robust_accuracy=0.1)
    weak = qa.audit(clf, X, y, min_robust_accuracy=0.1, engine="aer", steps=1, accept_attack=True)
    assert exact.outcome == weak.outcome == "failed"
    assert weak.attacked_accuracy <= exact.attacked_accuracy


def test_close_calls_are_undecided_and_not_broken(digits, digits_clf):
    X, y, threat = digits[2][:20], digits[3][:20], qa.Fidelity(0.9)
    truth = qa.certify(digits_clf, X, y).robust_accuracy(threat)
    few = qa.audit(digits_clf, X, y, threat, engine=qa.load_engine("aer", shots=32, seed=0))
    assert few.attacked_accuracy >= truth == few.certified_accuracy
    engine = noisy_aer(depolarizing_error(1e-4, 2), shots=64)
    report = qa.audit(digits_clf, X, y, threat, engine=engine, min_robust_accuracy=truth - 0.05)
    assert_consistent(report)
    assert report.outcome == "undecided" and "more shots" in report.verdict
    assert f"{report.data['undecided']} undecided" in report.verdict


def test_passing_on_an_attack_alone_must_be_asked_for(rng):
    model, X = reference.angle_model(3), rng.random((30, 3))
    arguments = model, X, model.predict(X), qa.Linf(0.04)
    low, high = qa.audit(*arguments, effort=0).robust_range
    assert low < high
    settings = {"effort": 0, "min_robust_accuracy": high}
    undecided, accepted = (qa.audit(*arguments, **settings, accept_attack=a) for a in (False, True))
    assert (undecided.outcome, undecided.passed) == ("undecided", False)
    assert "raise effort" in undecided.verdict
    assert accepted.passed and "on the attack alone" in accepted.verdict


def brute_force_accuracy(model, X, y, threat, random):
    """What many random points of the threat and a long attack leave, by the model's own predict."""
    long = qa.attack(model, X, y, threat, method="pgd", steps=60, restarts=12, seed=1)
    robust = long.robust.copy()
    for _ in range(60):
        trial = X + threat.budget**0.5 * random.normal(size=X.shape)
        robust &= model.predict(threat.project(X, trial, model.preprocessing)) == y
    return robust.mean()


@pytest.mark.parametrize("seed", range(18))
def test_no_pass_is_overturned_and_no_verdict_contradicts_itself(seed):
    random = np.random.default_rng(seed)
    observables = [reference.pauli_sum(2, random) for _ in range(1 + 2 * (seed % 4 == 3))]
    if seed % 2:
        model, X = reference.angle_model(2, observables, seed), random.random((10, 2))
        threat = [qa.Linf(0.04), qa.L2(0.05), qa.Linf([0.08, 0], bounds=(0, 1))][seed // 6]
    else:
        model, X = reference.amplitude_model(2, observables, seed), random.random((10, 4))
        threat = [qa.Fidelity(0.98), qa.L2(0.15, bounds=(0, 1)), qa.Linf(0.08)][seed // 6]
    shots = int(random.choice([4, 64, 2048]))
    engine = [
        lambda: None,
        lambda: qa.load_engine("aer", shots=shots, seed=seed),
        lambda: noisy_aer(depolarizing_error(0.02, 2), shots=shots),
    ][seed % 3]()
    y = model.predict(X)
    data = qa.audit(model, X, y, threat, engine=engine, min_robust_accuracy=0, steps=2).data
    truth = brute_force_accuracy(model, X, y, threat, random)
    for required in np.linspace(0, 1, 21).tolist():
        report = Report(data | {"min_robust_accuracy": required})
        assert_consistent(report)
        assert not report.passed or truth >= required
        assert not report.passed or data["clean"]["value"] >= required


def test_figures_that_round_alike_are_shown_apart():
    model = qa.Model(real_amplitudes(1, reps=0), "Z", weights=[0])
    X = np.array([[1, 0.1]] * 2699 + [[0.1, 1]] * 301)
    verdict = qa.audit(model, X, [0] * 3000, min_robust_accuracy=0.9).verdict
    assert "Failed the required 90.00%" in verdict and "89.97%" in verdict


def test_the_same_states_get_the_same_figure(rng):
    model, X = reference.amplitude_model(3), rng.normal(size=(60, 8))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    y, threat = model.predict(X), qa.Fidelity(0.99)
    phases = np.exp(1j * rng.normal(size=(60, 1)))
    reports = [qa.audit(model, rows, y, threat) for rows in (X, 1j * X, X + 0j, phases * X)]
    assert len({report.robust_range for report in reports}) == 1
    assert all("any complex state" in report.verdict for report in reports)
    real = qa.audit(model, X, y, threat, states="real")
    assert real.certified_accuracy > reports[0].certified_accuracy
    assert "real numbers" in real.verdict


@pytest.mark.parametrize("width", [3, 10, 13])
def test_a_model_that_ignores_its_input_is_called_so(width, rng):
    circuit = real_amplitudes(width, reps=1)
    model = qa.Model(circuit, "I" * (width - 1) + "Y", weights=rng.normal(size=2 * width))
    report = qa.audit(model, rng.random((3, 2**width)), [1, 1, 1])
    assert report.robust_range == (1, 1) and "ignores its input" in report.html


def test_the_verdict_names_reduced_states_padding_and_chance(digits, digits_clf, rng):
    report = qa.audit(digits_clf, *digits[2:])
    assert "reduced states" in report.verdict and not report.data["notices"]
    padded = qa.audit(reference.amplitude_model(4), rng.random((200, 4)), rng.integers(0, 2, 200))
    assert "amplitude encoding of 4 features, padded with zeros to 16" in padded.verdict
    [notice] = padded.data["notices"]
    assert all(cause in notice for cause in ("bit order", "observable", "class order"))


def test_examples_outside_the_datas_range_get_a_figure_within_it(digits, digits_clf):
    report = qa.audit(digits_clf, *digits[2:], qa.L2(1.2))
    within, bounded = report.data["within_range"], qa.L2(1.2, bounds=(0, 1))
    proof = qa.certify(digits_clf, *digits[2:])
    assert within["certified"]["value"] <= 1 - proof.findings(bounded).broken.mean()
    assert within["attacked"]["value"] >= proof.robust_accuracy(bounded) > report.attacked_accuracy
    assert f"Example, {report.samples[0].example.min():.2g} to" in report.html
    assert qa.audit(digits_clf, *digits[2:], bounded).data["within_range"] is None


def test_budgets_options_a_table_and_a_figure(digits, digits_clf):
    levels, box = [0.02, 0.1, 0.3], qa.Linf(0.1, bounds=(0, 1))
    report = qa.audit(digits_clf, *digits[2:], box, budgets=levels, method="step")
    frame, proof = report.to_frame(), qa.certify(digits_clf, *digits[2:])
    assert report.data["attack"]["method"] == "step"
    assert frame["level"].tolist() == pytest.approx(levels)
    wanted = [proof.robust_accuracy(qa.Linf(level, bounds=(0, 1))) for level in levels]
    assert frame["certified"].tolist() == wanted
    assert report.plot().axes[0].get_xlabel() == "Linf budget"
    for name, start in (("a.pdf", b"%PDF"), ("a.PNG", b"\x89PNG"), ("a.csv", b"level,")):
        assert report.save(name).read_bytes().startswith(start)
    with pytest.raises(ValueError, match=r"cannot be saved as \.docx"):
        report.save("a.docx")


def test_a_noisy_model_is_shown_beside_the_noise_free_one(rng):
    model, X = reference.amplitude_model(2), rng.normal(size=(40, 4))
    noisy, y = model.with_noise(qa.gate_noise(0.05)), model.predict(X)
    report, ideal = qa.audit(noisy, X, y), qa.audit(model, X, y)
    assert report.data["noise_free"]["certified"] == ideal.data["certified"]
    assert "Without the model's noise" in report.verdict and "Noise-free" in report.html
    channel = SuperOp(noisy.bound_circuit).adjoint()
    pushed = (channel.data @ Operator(noisy.observables[0]).data.ravel("F")).reshape(4, 4)
    assert report.data["lipschitz_constant"] == pytest.approx(np.ptp(np.linalg.eigvalsh(pushed)))
    assert report.data["lipschitz_constant"] < ideal.data["lipschitz_constant"] == 2


@pytest.mark.parametrize("version", [1, 2])
def test_stored_reports_open(version):
    path = STORED / f"report-{version}.json"
    stored, report = json.loads(path.read_text("utf-8")), qa.load_report(path)
    for key in ("clean", "attacked", "certified", "classes", "weakest", "curves", "usage"):
        assert report.data[key] == stored[key]
    assert report.passed == stored["passed"] and stored["title"] in report.html
    assert qa.load_report(report.save("again.json")).verdict == report.verdict


def test_a_proof_is_not_taken_to_hold_on_an_estimator_of_unknown_noise(digits, digits_clf):
    class Secret(BaseEstimatorV2):
        def run(self, pubs, *, precision=None):
            return StatevectorEstimator().run(pubs, precision=0)

    X, y, threat = digits[2][:2], digits[3][:2], qa.Fidelity(0.999)
    known, secret = (
        qa.audit(digits_clf, X, y, threat, engine=estimator, steps=1).data
        for estimator in (StatevectorEstimator(), Secret())
    )
    assert (known["faithful"], secret["faithful"]) == (True, False)
    assert secret["usage"]["circuits"] > known["usage"]["circuits"] == 2
