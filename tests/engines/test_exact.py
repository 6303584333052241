import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import (
    HamiltonianGate,
    MCXGate,
    PauliEvolutionGate,
    QFTGate,
    RYGate,
    UnitaryGate,
    get_standard_gate_name_mapping,
)
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_hermitian,
    random_unitary,
    state_fidelity,
)

import qadv_qiskit as qa
from qadv_qiskit.engines.exact import adjoint, amplitudes, simulator
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.losses import Squared
from tests import reference

EXACT = qa.load_engine("exact")
GATES = [
    gate
    for gate in get_standard_gate_name_mapping().values()
    if isinstance(gate, Gate) and gate.num_qubits
]


def random_model(seed, with_inputs, width=4, length=14):
    """Standard gates whose angles are numbers, weights, inputs or formulas of them."""
    random, circuit = np.random.default_rng(seed), QuantumCircuit(width)
    w, x = ParameterVector("w", 3), ParameterVector("x", 2)
    pool = [0.4, np.pi, *w, 2 * w[0] - w[1], *([*x, x[0] * x[1], x[1] * w[2]] * with_inputs)]
    for qubit, angle in enumerate([*w, *list(x) * with_inputs]):
        circuit.ry(angle, qubit % 4)
    for index in random.integers(len(GATES), size=length):
        gate = GATES[index]
        angles = [pool[i] for i in random.integers(len(pool), size=len(gate.params))]
        circuit.append(
            gate.base_class(*angles), random.permutation(width)[: gate.num_qubits].tolist()
        )
    observables = [reference.pauli_sum(width, random) for _ in range(2)]
    model = qa.Model(
        circuit, observables, weights=random.normal(size=3), inputs=x if with_inputs else None
    )
    return model, random.normal(size=(2, model.num_features))


def check(model, X, atol=1e-9):
    outputs, batch = reference.outputs(model, X), model.encode(X)
    np.testing.assert_allclose(model.expectations(X), outputs, atol=atol)
    np.testing.assert_allclose(
        qa.input_gradient(model, X).values, reference.gradient(model, X), atol=atol
    )
    numeric = reference.derivative(
        lambda w: reference.outputs(model.with_weights(w), X), model.weights
    )
    np.testing.assert_allclose(EXACT.weight_jacobian(model, batch)[1], numeric, atol=atol)
    targets = np.arange(len(X)) % 2
    summed = np.einsum("sk,skw->w", Squared(model.decision)(outputs, targets)[1], numeric)
    np.testing.assert_allclose(
        EXACT.weight_gradient(model, batch, Squared(model.decision), targets)[1],
        summed,
        atol=10 * atol,
    )


@given(st.integers(0, 10**6), st.booleans())
def test_random_circuits_of_standard_gates(seed, with_inputs):
    check(*random_model(seed, with_inputs))


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["IIIIZ", "IZIIZ", "IIYIZ", "IIIII"]))
def test_gates_outside_the_light_cone_change_no_answer(seed, with_inputs, label):
    whole, X = random_model(seed, with_inputs, width=5, length=6)
    model = qa.Model(whole.circuit, [label, "IIIZI"], weights=whole.weights, inputs=whole.inputs)
    check(model, X)
    if with_inputs:
        circuits = (model.bound_circuit.assign_parameters(row) for row in X)
        wanted = state_fidelity(*map(Statevector, circuits))
        assert simulator_for(model).overlaps(X[:1], X[1:]) == pytest.approx(wanted)


@pytest.mark.parametrize("with_inputs", [False, True])
@pytest.mark.parametrize("way", [0, 1], ids=["by qubit", "in blocks"])
def test_programs_with_the_weights_frozen_in(way, with_inputs, monkeypatch):
    chosen, programs = [], simulator.frozen_programs

    def forced(*arguments):
        chosen.append(programs(*arguments)[way])
        chosen[-1].work = -1e12
        return chosen[-1:]

    monkeypatch.setattr(simulator, "_FREEZING_A_GATE", 0)
    monkeypatch.setattr(simulator, "frozen_programs", forced)
    for seed in range(4):
        model, X = random_model(seed, with_inputs, width=7, length=30)
        check(model, X[: 1 + seed % 2])
        assert simulator_for(model).bound.program is chosen[-1]


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("width", [5, 32])
def test_the_forms_of_diagonal_observables(dtype, width):
    observables = ["IIZIZ", {"IIIIZ": 0.5, "ZIIII": -2, "IZZII": 0.3, "IIIII": 0.2}, "IIIII"]
    for some in (observables[:1], observables):
        model = reference.amplitude_model(5, some)
        wanted = reference.forms(model)[:, :width, :width]
        found = simulator_for(model).forms(width, dtype)
        np.testing.assert_allclose(found, wanted if dtype is complex else wanted.real, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_light_cones_of_random_circuits_on_aer(seed):
    model, X = random_model(seed, seed % 2 == 1)
    np.testing.assert_allclose(
        qa.input_gradient(model, X, "aer").values, reference.gradient(model, X), atol=1e-9
    )


@pytest.mark.parametrize("with_inputs", [False, True])
def test_the_paths_for_little_memory(with_inputs, monkeypatch):
    for module in (adjoint, amplitudes):
        monkeypatch.setattr(module, "STORE_BYTES", 0)
    monkeypatch.setattr(simulator, "CHUNK_AMPLITUDES", 1)
    model, X = random_model(1, with_inputs)
    check(model, np.concatenate([X, X + 1, X - 1]))


class MatrixOnly(Gate):
    def __init__(self, angle):
        super().__init__("matrix_only", 1, [angle])

    def __array__(self, dtype=None, copy=None):
        turn = float(self.params[0]) ** 2
        return np.array([[np.cos(turn), 1j * np.sin(turn)], [1j * np.sin(turn), np.cos(turn)]])


@pytest.mark.parametrize("with_inputs", [False, True])
@pytest.mark.parametrize("freezing", [0, np.inf])
def test_any_gate_that_has_a_matrix(freezing, with_inputs, rng, monkeypatch):
    monkeypatch.setattr(simulator, "_FREEZING_A_GATE", freezing)
    w, x, circuit = Parameter("w"), Parameter("x"), QuantumCircuit(4)
    angle = x if with_inputs else w / 2
    circuit.append(UnitaryGate(random_unitary(8, seed=1)), [3, 0, 2])
    circuit.append(HamiltonianGate(random_hermitian(4, seed=2), angle), [1, 3])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XZ", "ZI"], [0.5, 1]), w), [0, 1])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XX", "YY"]), angle), [2, 1])
    circuit.append(MatrixOnly(w), [2])
    circuit.append(RYGate(w).control(2, annotated=True), [0, 1, 2])
    circuit.append(MCXGate(3, ctrl_state=5), [3, 2, 1, 0])
    circuit.append(QFTGate(3), [0, 1, 3])
    circuit.append(random_clifford(2, seed=3), [2, 0])
    model = qa.Model(circuit, "ZXIY", weights=[0.7], inputs=[x] if with_inputs else None)
    X = rng.normal(size=(2, model.num_features))
    check(model, X)
    if with_inputs:
        with pytest.raises(ValueError, match="only the exact engine"):
            model.expectations(X, "aer")
    else:
        np.testing.assert_allclose(
            qa.input_gradient(model, X, "aer").values, reference.gradient(model, X), atol=1e-9
        )


@pytest.mark.parametrize(("width", "count"), [(3, 3000), (7, 600), (11, 40)])
def test_many_rows_give_what_single_rows_do(width, count, rng):
    observables = [reference.pauli_sum(width, rng) for _ in range(2)]
    for model in (
        reference.amplitude_model(width, observables),
        reference.angle_model(width, observables),
    ):
        X, y = rng.normal(size=(count, model.num_features)), rng.integers(2, size=count)
        some = [0, count // 2, count - 1]
        alone = [
            qa.loss_gradient(model.with_weights(model.weights), X[[i]], y[[i]]).values[0]
            for i in some
        ]
        np.testing.assert_allclose(qa.loss_gradient(model, X, y).values[some], alone, atol=1e-10)
        np.testing.assert_allclose(
            model.expectations(X)[some], reference.outputs(model, X[some]), atol=1e-9
        )


def test_past_the_qubit_limit_the_refusal_says_how_much_memory():
    with pytest.raises(ValueError, match=r"30 qubits would need about 512 GiB"):
        qa.Model(QuantumCircuit(30), reference.z0(30)).predict([[1, 0]])
    with pytest.raises(ValueError, match="GiB"):
        qa.QuantumClassifier(num_qubits=40).fit([[1, 0], [0, 1]], [0, 1])
    wide = reference.angle_model(21)
    with pytest.raises(ValueError, match="GiB"):
        wide.predict(np.ones((1, 21)))


def test_a_model_is_immutable_and_owns_its_data():
    circuit, weights = QuantumCircuit(1), np.array([0.5])
    circuit.ry(Parameter("t"), 0)
    model = qa.Model(circuit, "Z", weights=weights)
    weights[0] = 3
    circuit.x(0)
    model.circuit.x(0)
    for same in (model, pickle.loads(pickle.dumps(model))):
        assert same.expectations([[1, 0]]) == pytest.approx(np.cos(0.5))
        assert len(same.circuit) == 1
    with pytest.raises(AttributeError):
        model.weights = weights
    with pytest.raises(ValueError, match="read-only"):
        model.weights[0] = 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "1 weight Parameter"),
        ({"weights": [np.nan]}, "finite"),
        ({"weights": {"s": 1}}, "no value for t"),
        ({"observables": "ZZ"}, "acts on 2 qubit"),
        ({"observables": "Q"}, "Cannot read the observable"),
        ({"observables": SparsePauliOp("Z", 1j)}, "Hermitian"),
        ({"classes": [1, 1]}, "2 distinct classes"),
        ({"inputs": [Parameter("other")]}, "not a Parameter of the circuit"),
        ({"reducer": [[1, 1, 0]]}, "orthonormal"),
    ],
)
def test_bad_models(options, message):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("t"), 0)
    with pytest.raises(ValueError, match=message):
        qa.Model(circuit, **{"observables": "Z", "weights": [1]} | options)


def test_decisions_and_ties():
    rows = [[1, 0], [0, 1], [1, 1]]
    assert qa.Model(QuantumCircuit(1), "Z", classes=["up", "down"]).predict(rows).tolist() == [
        "up",
        "down",
        "down",
    ]
    assert qa.Model(QuantumCircuit(1), ["Z", "-Z"]).predict(rows).tolist() == [0, 1, 0]
    assert qa.Model(QuantumCircuit(1), {"Z": 1, "I": 1.5}).predict(rows).tolist() == [0, 0, 0]
