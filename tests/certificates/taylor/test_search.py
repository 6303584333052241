"""Verdicts of branch and bound, against dense grids, long attacks and closed forms."""

import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import HamiltonianGate
from qiskit.quantum_info import random_hermitian, random_statevector
from qiskit_aer.noise import amplitude_damping_error
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import qadv_qiskit as qa
from qadv_qiskit.certificates.problem import Problem
from qadv_qiskit.certificates.taylor import expansion, search
from qadv_qiskit.certificates.taylor.certifier import TaylorCertifier
from qadv_qiskit.models.decisions import Votes
from qadv_qiskit.models.readouts import Projectors, Table
from tests import reference
from tests.certificates.taylor.models import FORMULAS, LINEAR, QUADRATIC, balanced, random_model
from tests.threats.test_threats import SupportedL1

GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), axis=-1).reshape(-1, 2)


def problem_for(model, rows, threat, **options):
    return Problem(model, rows, model.winners(model.expectations(rows)), threat, **options)


def decide(problem):
    """The certifier's findings alone, once its examples are checked."""
    found, model = TaylorCertifier().decide(problem), problem.model
    inside = problem.threat.project(problem.rows, found.examples, model.preprocessing)
    np.testing.assert_allclose(inside, found.examples, atol=1e-9)
    np.testing.assert_array_equal(problem.is_wrong(found.examples), found.broken)
    assert not (found.proved & found.broken).any()
    return found


def broken_by_grid(problem):
    threat, model = problem.threat, problem.model
    low, high = threat.box(problem.rows)
    broken = []
    for row, target, a, b in zip(problem.rows, problem.targets, low, high, strict=True):
        points = (a + b) / 2 + GRID * (b - a) / 2
        points = threat.project(np.tile(row, (len(GRID), 1)), points, model.preprocessing)
        broken.append((model.winners(model.expectations(points)) != target).any())
    return np.array(broken)


def check_against_grid(model, threat, rng, most_undecided=0):
    rows = rng.uniform(0, 1, (24, 2))
    problem = problem_for(balanced(model, rows), rows, threat, effort=2000)
    found = decide(problem)
    assert not (found.proved & broken_by_grid(problem)).any()
    assert found.undecided.sum() <= most_undecided
    assert found.proved.any() and found.broken.any()


@pytest.mark.parametrize("kind", FORMULAS)
@pytest.mark.parametrize(
    "threat",
    [
        qa.Linf(0.06),
        qa.Linf([0.1, 0], bounds=(0, 1)),
        qa.L2(0.08),
        qa.L2(0.1, scale=[0.3, 1.2], bounds=(0, 1)),
        SupportedL1(0.1),
    ],
    ids=str,
)
def test_rows_are_decided_and_a_grid_breaks_none_that_is_proved(kind, threat, rng):
    model = random_model(len(kind) + len(str(threat)), FORMULAS[kind], outputs=len(kind) % 3 + 1)
    check_against_grid(model, threat, rng, most_undecided=2 * (kind == "rough"))


def test_so_it_is_to_first_order(rng, monkeypatch):
    monkeypatch.setattr(expansion, "MAX_SECOND_ORDER_FEATURES", 0)
    check_against_grid(random_model(0, QUADRATIC), qa.Linf(0.06), rng)


@pytest.mark.parametrize("kind", ["matrices", "table", "votes"])
def test_so_it_is_for_every_readout(kind, rng):
    vectors = [random_statevector(8, seed=rng).data for _ in range(5)]
    options = {
        "matrices": {"observables": [random_hermitian(8, seed=rng).data for _ in range(4)]},
        "table": {"observables": Table(rng.normal(size=(3, 8)))},
        "votes": {
            "observables": Projectors(vectors, rng.normal(size=(3, 5))),
            "decision": Votes(3),
        },
    }[kind]
    # A row that loses a contest may still win the vote, which is then left undecided.
    check_against_grid(
        random_model(5, LINEAR, **options), qa.Linf(0.04), rng, 12 * (kind == "votes")
    )


@pytest.mark.parametrize(
    "threat",
    [
        qa.Linf(0.03, bounds=(0, 1)),
        qa.L2(0.15),
        qa.L2(0.15, scale=np.arange(30) % 3, bounds=(0, 1)),
        SupportedL1(0.4),
    ],
    ids=["Linf", "L2", "scaled L2", "L1"],
)
def test_behind_pca_a_long_attack_breaks_no_row_that_is_proved(threat, rng):
    rows = rng.uniform(-0.3, 1.3, (40, 30)).clip(0, 1)
    model = random_model(2, LINEAR, features=4, preprocess=PCA(4).fit(rows))
    problem = problem_for(balanced(model, rows), rows, threat, effort=2000)
    found = decide(problem)
    attacked = qa.attack(
        problem.model, rows, problem.targets, threat, method="pgd", steps=60, restarts=4
    )
    assert not (found.proved & attacked.success).any()
    assert found.undecided.sum() <= 1 and found.proved.any() and found.broken.any()


def cosine_model(formula=lambda x: x, **options):
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.ry(formula(x), 0)
    return qa.Model(circuit, "Z", inputs=[x], **options)


@pytest.mark.parametrize("ball", [qa.Linf, qa.L2])
@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e6])
def test_a_row_on_the_boundary_is_never_proved(ball, unit):
    scaler = StandardScaler().fit([[-unit], [unit]])
    model, row = cosine_model(preprocess=scaler), np.array([[0.5 * unit]])
    radius = (np.pi / 2 - 0.5) * unit
    for share, verdict in [(1 - 1e-7, "proved"), (1 + 1e-7, "broken")]:
        assert getattr(decide(problem_for(model, row, ball(share * radius))), verdict).all()
    for share in (1 - 1e-15, 1, 1 + 1e-15):
        assert not decide(problem_for(model, row, ball(share * radius))).proved.any()


def test_a_formula_is_proved_up_to_the_edge_of_its_domain_and_not_past_it():
    model, rows = cosine_model(lambda x: x.arccos()), np.array([[1.0], [0.9], [0.1]])
    bounded = decide(problem_for(model, rows, qa.Linf(0.2, bounds=(-1, 1))))
    assert bounded.proved.tolist() == [True, True, False] and bounded.broken[2]
    assert decide(problem_for(model, rows, qa.Linf(0.2))).undecided.tolist() == [True, True, False]


def test_a_narrow_dip_that_gradients_miss_is_found():
    model = cosine_model(lambda x: 3 * (-((300 * (x - 0.37)) ** 2)).exp())
    found = qa.certify(model, [[0.0]], [0]).findings(qa.Linf(1.0))
    assert found.broken[0] and reference.outputs(model, found.examples)[0, 0] < 0


def test_a_feature_that_cannot_reach_the_output_changes_nothing():
    x, circuit = Parameter("x"), QuantumCircuit(2)
    circuit.ry(x, 1)
    assert decide(
        problem_for(qa.Model(circuit, "IZ", inputs=[x]), np.ones((2, 1)), qa.L2(9))
    ).proved.all()


def test_it_does_not_apply_to_gates_that_have_only_a_matrix_or_to_an_unknown_threat():
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.append(HamiltonianGate(np.array([[0, 1], [1, 0]]), x), [0])
    rows = np.full((1, 1), 0.2)
    assert not TaylorCertifier().applies(
        problem_for(qa.Model(circuit, "Z", inputs=[x]), rows, qa.Linf(0.1))
    )

    class Unknown(SupportedL1):
        distance = SupportedL1.distance

    assert TaylorCertifier().applies(problem_for(cosine_model(), rows, SupportedL1(0.1)))
    assert not TaylorCertifier().applies(problem_for(cosine_model(), rows, Unknown(0.1)))


@pytest.fixture
def boxes_spent(monkeypatch):
    """Filled with each search's count of boxes for each row."""
    counts, run = [], search.Search.run
    monkeypatch.setattr(search.Search, "run", lambda s: counts.append(s.spent) or run(s))
    return counts


def test_effort_is_kept_to_and_results_repeat(rng, boxes_spent):
    rows = rng.uniform(0, 1, (30, 4))
    model = balanced(random_model(4, QUADRATIC, features=4), rows)
    little, much, again = (
        decide(problem_for(model, rows, qa.Linf(0.08), effort=effort)) for effort in (3, 500, 500)
    )
    assert boxes_spent[0].max() <= 3 < boxes_spent[1].max() <= 500
    assert little.undecided.sum() > much.undecided.sum()
    assert (much.proved >= little.proved).all()
    np.testing.assert_array_equal(boxes_spent[1], boxes_spent[2])
    np.testing.assert_array_equal(much.examples, again.examples)


def test_a_hopeless_row_is_given_up_at_once(rng, boxes_spent):
    model = random_model(0, LINEAR, features=40, gates=40, observables="IIZ")
    always_right = model.with_weights(model.weights, np.array([1.0]))
    found = decide(problem_for(always_right, rng.uniform(0, 1, (3, 40)), qa.Linf(0.5)))
    assert found.undecided.all() and boxes_spent[0].max() < 10


@pytest.mark.parametrize(
    ("name", "eps", "robust"),
    [
        ("zz4", 0.02, 20),
        ("zz6", 0.05, 99),
        ("ry8", 0.05, 134),
        ("ry8", 0.1, 47),
        ("upload4", 0.1, 43),
        ("upload8", 0.1, 61),
    ],
)
def test_the_reference_models_are_decided_wholly(name, eps, robust, data_folder):
    data = np.load(data_folder("angle") / f"{name}.npz")
    proof = qa.certify(qa.load(data_folder("angle") / f"{name}.qadv"), data["X"], data["y"])
    assert proof.robust(qa.Linf(eps)).sum() == robust
    assert proof.is_exact(qa.Linf(eps))


@pytest.mark.parametrize("noise", [0.003, 0.1])
def test_noisy_rows_are_decided_and_a_grid_breaks_none_that_is_proved(noise, rng):
    check_against_grid(random_model(1, QUADRATIC, qubits=2, noise=noise), qa.L2(0.06), rng)


def test_so_are_they_where_noise_only_follows_the_data(rng):
    clean = random_model(1, QUADRATIC, outputs=3)
    circuit = clean.circuit
    circuit.append(amplitude_damping_error(0.3).to_instruction(), [1])
    model = qa.Model(circuit, clean.observables, weights=clean.weights, inputs=clean.inputs)
    check_against_grid(model, qa.Linf(0.05), rng)
