import numpy as np
import pytest
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

import qadv_qiskit as qa
from tests import reference

PROJECTORS = [
    {"II": 0.25, "IZ": a / 4, "ZI": b / 4, "ZZ": a * b / 4} for a, b in ((1, 1), (-1, 1), (1, -1))
]


def assert_covers(values, stds, wanted):
    """Repeats are on the first axis. The bars are right overall, and for each component."""
    scores = (values - wanted) / stds
    assert 0.92 < np.mean(np.abs(scores) < 1.96) < 0.975
    assert np.abs(scores.std(axis=0) - 1).max() < 0.22


@pytest.mark.parametrize("method", ["echo", "hadamard", "finite-difference"])
@pytest.mark.parametrize(
    "observables", ["IZ", [{"IZ": 1, "ZZ": 0.7, "XI": -0.5, "II": 0.2}], PROJECTORS]
)
def test_error_bars_cover_at_their_rate(method, observables):
    reducer = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 4)))[0].T
    model = reference.amplitude_model(2, observables, reducer=reducer)
    X, y = np.tile([3.0, -1, 0.5, 0.2, 1], (200, 1)), np.zeros(200, int)
    engine = qa.load_engine("aer", gradient=method, shots=400, seed=1)
    found = qa.loss_gradient(model, X, y, engine)
    assert_covers(found.values, found.stds, qa.loss_gradient(model, X[:1], y[:1]).values)
    if method == "echo":
        found = qa.input_gradient(model, X, engine)
        assert_covers(found.values, found.stds, reference.gradient(model, X[:1]))


def test_error_bars_of_parameter_shifts():
    model, X = reference.angle_model(2, PROJECTORS), np.tile([2.5, 2.9], (150, 1))
    found = qa.input_gradient(model, X, qa.load_engine("aer", shots=400, seed=1))
    assert_covers(found.values, found.stds, reference.gradient(model, X[:1]))


def test_error_bars_under_readout_mitigation():
    noise = NoiseModel()
    noise.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.1, 0.9]]))
    model, X = reference.amplitude_model(2), np.tile([3.0, -1, 0.5, 0.2], (150, 1))
    engine = qa.load_engine(
        AerSimulator(noise_model=noise), gradient="echo", shots=512, resilience=1, seed=0
    )
    found = qa.input_gradient(model, X, engine)
    np.testing.assert_allclose(found.values.std(axis=0), found.stds.mean(axis=0), rtol=0.25)
    assert reference.cosine(found.values.mean(axis=0), reference.gradient(model, X[:1])[0]) > 0.99


def test_one_engine_gives_new_noise_and_one_seed_the_same():
    model, X = reference.amplitude_model(2), [[1, 2, 3, 4]] * 2
    first, second = (qa.load_engine("aer", shots=500, seed=5) for _ in range(2))
    a, b, c = (qa.input_gradient(model, X, engine).values for engine in (first, first, second))
    assert np.array_equal(a, c)
    assert not np.array_equal(a, b)
    assert not np.array_equal(a[0], a[1])


def test_half_readout_error_leaves_outputs_near_zero():
    noise = NoiseModel()
    noise.add_all_qubit_readout_error(ReadoutError([[0.5, 0.5], [0.5, 0.5]]))
    model = qa.Model(reference.amplitude_model(1).circuit, "Z", weights=np.zeros(6))
    engine = qa.load_engine(AerSimulator(noise_model=noise), seed=0)
    assert abs(model.expectations([[1, 0]], engine)) < 0.06
    assert not qa.input_gradient(model, [[1, 1]], engine).significant.any()
    limit = qa.load_engine(AerSimulator(noise_model=noise), shots=None)
    assert model.expectations([[1, 0]], limit) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("gate", ["cx", "cz"])
def test_a_users_gate_noise_is_applied(gate):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.9, 2), gate)
    model, X = reference.amplitude_model(2, "ZZ", reps=3).with_weights(np.zeros(16)), [[1, 0, 0, 0]]
    assert model.expectations(X) == pytest.approx(1)
    assert abs(model.expectations(X, qa.load_engine(AerSimulator(noise_model=noise), seed=0))) < 0.1


def test_echo_needs_n_times_fewer_shots_than_the_papers_test(rng):
    model, X = reference.amplitude_model(5, reps=4), rng.normal(size=(6, 32))
    exact, costs = reference.gradient(model, X), {}
    for method in ("hadamard", "echo"):
        found = qa.input_gradient(
            model, X, qa.load_engine("aer", gradient=method, shots=1024, seed=0)
        )
        costs[method] = ((found.values - exact) ** 2).sum() * found.usage.shots
    assert 22 < costs["hadamard"] / costs["echo"] < 48


def test_shots_by_goal_reach_the_quality_or_stop_at_the_budget(rng):
    model, X = reference.amplitude_model(5, reps=4), rng.normal(size=(4, 32))
    found = qa.input_gradient(model, X, qa.load_engine("aer", shots=64, quality=0.99, seed=0))
    assert (found.quality >= 0.99).all()
    assert reference.cosine(found.values, reference.gradient(model, X)).mean() > 0.985
    assert found.usage.jobs > 1 and found.usage.shots < 4 * 8000
    short = qa.input_gradient(
        model, X, qa.load_engine("aer", shots=64, quality=0.99, max_shots=500, seed=0)
    )
    assert short.usage.shots <= 4 * 500 and (short.quality < 0.99).all()


def test_shots_by_goal_stop_at_the_cap(rng):
    engine = qa.load_engine("fake_boston", shots=256, quality=0.99999, max_qpu_seconds=9, seed=0)
    found = qa.input_gradient(reference.amplitude_model(2), rng.normal(size=(1, 4)), engine)
    assert found.usage.jobs > 1
    assert found.usage.qpu_seconds == pytest.approx(engine.spent_qpu_seconds)
    assert engine.spent_qpu_seconds <= 9
