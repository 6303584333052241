"""Judging in rounds, budgets in QPU seconds, and results fit to publish."""

import json
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit

import qadv_qiskit as qa
from qadv_qiskit.attacks.intervals import right_interval
from qadv_qiskit.attacks.judging import judge_points
from qadv_qiskit.cli import main
from qadv_qiskit.errors import BudgetError, InputError
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.target import ModelTarget

THREAT = qa.Fidelity(0.85)


def judged(margins, engine):
    """The judgement of one-qubit states whose ⟨Z⟩ are these margins."""
    points = np.sqrt(np.column_stack([1 + margins, 1 - margins]) / 2)
    judge = ModelTarget(qa.Model(QuantumCircuit(1), "Z"), engine)
    return judge_points(judge, points, Goal(np.zeros(len(margins), int)))


@pytest.fixture
def sampler():
    """Shots with no device errors, drawn quickly."""
    return qa.load_engine("aer", seed=0).with_shots(4096)


def test_rounds_keep_the_error_rate_on_the_boundary(sampler):
    found = judged(np.zeros(10_000), sampler)
    assert found.usage.jobs == 3
    assert 0.005 < found.success.mean() < 0.029 and 0.005 < found.right.mean() < 0.029


def test_rounds_spend_on_the_close_calls(sampler):
    margins = np.repeat([0.8, 0.08, -0.08], [380, 10, 10])
    found = judged(margins, sampler)
    assert found.undecided.sum() <= 1 and not found.success[margins > 0].any()
    assert found.usage.shots < 400 * 330  # shared evenly, these would leave most close calls open
    assert found.margin_stds[-20:].mean() < 0.4 * found.margin_stds[:380].mean()


@pytest.mark.parametrize("spread", [(0.1, 0.15), (0.0, 0.01), (-0.02, 0.0)])
def test_the_interval_holds_the_true_share(spread, sampler, rng):
    margins = rng.normal(*spread, 300).round(2) + 1e-9
    intervals = np.array([right_interval(judged(margins, sampler).scores) for _ in range(40)])
    truth = np.mean(margins > 0)
    assert np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) >= 0.95


def test_the_interval_is_narrower_than_the_undecided_share_and_exact_without_noise(sampler, rng):
    found = judged(rng.normal(0.1, 0.1, 2000).round(2), sampler)
    low, high = right_interval(found.scores)
    assert high - low < 0.85 * found.undecided.mean()
    assert right_interval(np.array([np.inf, np.inf, -np.inf, np.inf])) == (0.75, 0.75)
    assert right_interval(np.full(5, 20.0)) == (1, 1)


@pytest.fixture(scope="module")
def device():
    return qa.load_engine("fake_boston", seed=0)


@pytest.mark.parametrize("seconds", [20, 90])
def test_an_attack_spends_its_budget_and_no_more(seconds, digits, digits_clf, device):
    call = digits_clf, *digits[2:], THREAT
    price = qa.attack(*call, engine=device, qpu_seconds=seconds, dry_run=True)
    found = qa.attack(*call, engine=device, qpu_seconds=seconds)
    assert 0.85 * seconds < price.qpu_seconds <= seconds
    assert found.usage.qpu_seconds <= price.qpu_seconds and found.usage.shots <= price.shots
    assert found.gradient == "measured" and "measured gradients" in repr(found)
    limit = digits_clf.model_.predict(found.examples, qa.load_engine("fake_boston", shots=None))
    low, high = found.robust_interval
    assert low <= np.mean(limit == digits[3]) <= high < 1


@pytest.mark.parametrize("resilience", [0, 1])
def test_the_price_bounds_rounds_that_concentrate(resilience):
    engine = qa.load_engine("fake_boston", resilience=resilience, seed=0)
    margins = np.repeat([0.9, 0.0], [7, 1])
    used, price = judged(margins, engine).usage, engine.cost(lambda c: judged(margins, c))
    assert used.jobs == price.jobs == 2
    assert used.shots <= price.shots and used.qpu_seconds <= price.qpu_seconds


def test_a_budget_that_cannot_be_kept_is_refused(digits, digits_clf):
    engine, call = qa.load_engine("fake_boston"), (digits_clf, *digits[2:], THREAT)
    for seconds in (0, 3):
        with pytest.raises(BudgetError, match="fewest shots"):
            qa.attack(*call, engine=engine, qpu_seconds=seconds)
    with pytest.raises(InputError, match="time on a device"):
        qa.audit(*call, qpu_seconds=60)
    with pytest.raises(InputError, match="qpu_seconds"):
        qa.audit(*call, engine=engine, qpu_seconds=-1)
    assert engine.spent_qpu_seconds == 0


def test_a_named_method_is_still_used(digits, digits_clf):
    engine = qa.load_engine("fake_boston", gradient="echo", shots=512, seed=0)
    call = digits_clf, digits[2][:40], digits[3][:40], THREAT
    price = qa.attack(*call, method="pgd", engine=engine, dry_run=True)
    assert price.shots >= 5 * 40 * 512
    assert qa.attack(*call, method="step", engine=engine).gradient == "echo"


def test_an_attack_is_saved_with_its_provenance(digits, digits_clf, device):
    found = qa.attack(digits_clf, digits[2][:8], digits[3][:8], THREAT, engine=device)
    data = json.loads(found.save("attack.json").read_text())
    assert data["robust_interval"] == list(found.robust_interval)
    assert data["population_interval"][0] <= data["robust_interval"][0]
    assert [s["margin_std"] for s in data["samples"]] == pytest.approx(found.margin_stds)
    assert qa.Usage.from_dict(data["usage"]).records == found.usage.records
    assert len(found.usage.records) == found.usage.jobs
    with np.load(found.save("attack.npz")) as stored:
        np.testing.assert_array_equal(stored["examples"], found.examples)
        assert json.loads(str(stored["result"]))["threat"] == repr(THREAT)
    with pytest.raises(InputError, match=r"\.json"):
        found.save("attack.txt")


def test_an_audit_from_the_command_line_keeps_to_its_budget(digits, digits_clf):
    qa.save(digits_clf, "model.qadv")
    np.savez("data.npz", X=digits[2][:30], y=digits[3][:30])
    words = "audit model.qadv data.npz --engine fake_boston --qpu-seconds 40 --out report.json"
    main.main(words.split(), standalone_mode=False)
    report = qa.load_report("report.json")
    assert 10 < report.data["usage"]["qpu_seconds"] <= 40
    assert report.data["attack"]["gradient"] == "measured"
    assert len(report.data["on_engine"]["margin_stds"]) == 30
    low, high = report.robust_interval
    assert low <= report.data["on_engine"]["not_wrong"]["value"] and low <= high
    assert "on fake_boston" in Path(report.save("report.html")).read_text("utf-8")
