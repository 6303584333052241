import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import StatePreparation
from qiskit.quantum_info import Statevector

import qadv_qiskit as qa
from qadv_qiskit.circuits.loading import Loader, PointerLoader
from tests import reference

amplitude = st.sampled_from([0.0, 1.0, -1.0, 1e-9, -3e-8, 1e-200]) | st.floats(-1, 1)


def prepared(loader, branches):
    circuit = QuantumCircuit(loader.num_qubits + loader.ancilla)
    angles = loader.angles(branches[None])[0]
    assert len(angles) == loader.size
    loader.append(circuit, angles)
    return circuit


@given(st.integers(1, 5), st.booleans(), st.booleans(), st.data())
def test_every_real_state_is_loaded_exactly(width, ancilla, line, data):
    count = (1 + ancilla) * 2**width
    branches = np.reshape(
        data.draw(st.lists(amplitude, min_size=count, max_size=count)), (-1, 2**width)
    )
    branches[np.abs(branches).max(axis=1) < 1e-3, -1] = -1
    branches /= np.linalg.norm(branches, axis=1, keepdims=True)
    state = Statevector(prepared(Loader(width, ancilla, line), branches)).data
    wanted = branches.ravel() / np.sqrt(len(branches))
    np.testing.assert_allclose(state, wanted * np.vdot(wanted, state), atol=1e-12)


@given(st.integers(1, 5), st.data())
def test_a_basis_state_beside_any_other_takes_half_the_gates(width, data):
    unit = np.array(data.draw(st.lists(amplitude, min_size=2**width, max_size=2**width)))
    unit[-1] -= np.abs(unit).max() < 1e-3
    pointer = np.eye(2**width)[data.draw(st.integers(0, 2**width - 1))]
    branches = np.array([pointer, unit / np.linalg.norm(unit)])
    circuit = prepared(PointerLoader(width), branches)
    np.testing.assert_allclose(Statevector(circuit).data, branches.ravel() / 2**0.5, atol=1e-12)
    assert circuit.num_nonlocal_gates() == 2**width - 2 + 2 * width


@pytest.mark.parametrize("dropped", [0, 1, 3, 7])
def test_line_circuits_use_neighbours_only_and_cost_what_they_say(dropped, rng):
    loader = Loader(8, True, True, dropped)
    unit = rng.normal(size=256) * 0.97 ** np.arange(256)
    unit /= np.linalg.norm(unit)
    circuit = prepared(loader, np.array([np.full(256, 1 / 16), unit]))
    pairs = [s for s in circuit.data if len(s.qubits) == 2]
    places = [[loader.wires.index(circuit.find_bit(q).index) for q in s.qubits] for s in pairs]
    assert {abs(a - b) for a, b in places} == {1}
    assert sum(3 if s.name == "swap" else 1 for s in pairs) == loader.cost <= 461
    first, second = np.sqrt(2) * Statevector(circuit).data.reshape(2, -1)
    np.testing.assert_allclose(first / first[0], 1, atol=1e-10)
    overlap = unit @ second / (16 * first[0])
    assert overlap == pytest.approx(np.sqrt(loader.fidelity(unit[None])[0]))


@pytest.mark.parametrize("ancilla", [False, True])
@pytest.mark.parametrize(("width", "dropped"), [(2, 1), (3, 1), (3, 2), (5, 2), (5, 4)])
def test_a_loader_knows_the_state_that_it_prepares(width, dropped, ancilla, rng):
    loader, count = Loader(width, ancilla, True, dropped), 1 + ancilla
    branches = rng.normal(size=(count, 2**width))
    branches /= np.linalg.norm(branches, axis=1, keepdims=True)
    state = Statevector(prepared(loader, branches)).data
    assert abs(loader.loaded(branches).ravel() @ state) == pytest.approx(count**0.5)
    overlaps = (loader.loaded(branches) * branches).sum(axis=1)
    np.testing.assert_allclose(overlaps**2, loader.fidelity(branches))


def test_basis_states_take_two_gates_a_qubit():
    loader, uniform = Loader(3, True, True, 2), np.full(8, 8**-0.5)
    for column in np.eye(8):
        circuit = prepared(loader, np.array([uniform, column]))
        assert Statevector(circuit).equiv(np.hstack([uniform, column]) / 2**0.5)
        assert circuit.num_nonlocal_gates() == 6


def test_kappa_circuit_is_the_papers_figure():
    circuit = qa.kappa_circuit(reference.amplitude_model(2), [1, 2, 3, 4], 2)
    steps = [step.operation for step in circuit.data]
    assert [s.name for s in steps[:1] + steps[2:5:2] + steps[-2:]] == ["h", "x", "x", "cz", "h"]
    for step, label in ((steps[1], "C"), (steps[3], "F")):
        assert isinstance(step.base_gate, StatePreparation)
        assert step.base_gate.label == label
    assert circuit.find_bit(circuit.data[0].qubits[0]).index == 2
    assert all(name in str(circuit.draw(fold=-1)) for name in ("C", "F", "U(θ)"))


@pytest.mark.parametrize("term", ["IZ", "XY", "-YI"])
def test_kappa_circuit_survives_transpiling_and_inverting(term):
    model, row = reference.amplitude_model(2, term), np.array([-1, 1e-8, 0.5, 0])
    wanted = reference.forms(model)[0].real @ row / np.linalg.norm(row)
    for i in range(4):
        circuit = qa.kappa_circuit(model, row, i)
        flat = transpile(circuit, basis_gates=["u", "cx"], optimization_level=0)
        assert Statevector(flat).probabilities([2]) @ [1, -1] == pytest.approx(wanted[i], abs=1e-9)
        assert Statevector(circuit.compose(circuit.inverse())).probabilities()[0] == pytest.approx(
            1
        )


def test_kappa_circuit_refusals():
    model = reference.amplitude_model(2)
    with pytest.raises(ValueError, match="below 4"):
        qa.kappa_circuit(model, [1, 0], 4)
    with pytest.raises(ValueError, match="one Pauli term"):
        qa.kappa_circuit(reference.amplitude_model(2, {"IZ": 1, "XX": 1}), [1, 0], 0)
    with pytest.raises(ValueError, match="amplitude-encoded"):
        qa.kappa_circuit(reference.angle_model(), [1, 0], 0)
