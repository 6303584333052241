import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import (
    DensityMatrix,
    Operator,
    Statevector,
    partial_trace,
    random_density_matrix,
    random_statevector,
)
from scipy.linalg import expm

import qadv_qiskit as qa
from qadv_qiskit.models.losses import weighted_sum
from qadv_qiskit.search.rotated import RotatedCircuits, RotatedStates
from tests import reference
from tests.engines.execution.conftest import server  # noqa: F401

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def turned(state, vectors):
    for qubit, vector in enumerate(np.reshape(vectors, (-1, 3))):
        state = state.evolve(Operator(expm(-0.5j * np.tensordot(vector, PAULIS, 1))), [qubit])
    return state


def chain(angles, entangle=True):
    circuit = QuantumCircuit(len(angles))
    for qubit, angle in enumerate(angles):
        circuit.u(angle, 0.3 * angle, 0.1, qubit)
    for qubit in range(0, (len(angles) - 1) * entangle, 2):
        circuit.cz(qubit, qubit + 1)
    return circuit


def bloch(state, qubit):
    others = [q for q in range(state.num_qubits) if q != qubit]
    return np.einsum("ab,pba->p", partial_trace(state, others).data, PAULIS).real


@pytest.mark.parametrize("on_circuits", [False, True])
def test_the_gradient_by_the_rotations(on_circuits, rng):
    model = reference.amplitude_model(3, [reference.pauli_sum(3, rng)])
    circuits = [chain(rng.normal(size=3), entangle) for entangle in (True, False, True)]
    states, points = [Statevector(circuit) for circuit in circuits], rng.normal(size=(3, 9)) / 2
    points[0] = 0
    if on_circuits:
        target = RotatedCircuits(model, circuits, qa.load_engine("aer"))
    else:
        target = RotatedStates(model, np.array([s.data for s in states]), qa.load_engine())
    found = target.loss_gradient(points, weighted_sum, np.ones((3, 1)))
    for state, point, gradient in zip(states, points, found.values, strict=True):
        wanted = reference.derivative(
            lambda v, state=state: reference.outputs(model, [turned(state, v).data])[0, 0], point
        )
        np.testing.assert_allclose(gradient, wanted, atol=1e-7)


@pytest.mark.parametrize("mixed", [False, True])
def test_examples_turn_each_qubit_by_at_most_the_angle(mixed):
    model, angle = reference.amplitude_model(2), 0.4
    make = random_density_matrix if mixed else random_statevector
    states = [make(4, seed=seed) for seed in range(12)]
    y = model.predict(states)
    found = qa.attack(model, states, y, qa.LocalUnitary(angle), method="pgd", seed=0)
    assert found.success.any()
    assert np.array_equal(found.success, model.predict(found.examples) != y)
    for state, example in zip(states, found.examples, strict=True):
        for qubit in range(2):
            before, after = bloch(state, qubit), bloch(DensityMatrix(example), qubit)
            assert np.linalg.norm(after) == pytest.approx(np.linalg.norm(before))
            assert reference.cosine(before, after) >= np.cos(angle) - 1e-9


def test_one_qubit_is_broken_exactly_when_the_equator_is_in_reach():
    model, polar = qa.Model(QuantumCircuit(1), "Z"), np.linspace(0.05, 1.5, 30)
    X = np.column_stack([np.cos(polar / 2), np.sin(polar / 2)])
    report = qa.audit(model, X, [0] * 30, qa.LocalUnitary(0.62))
    assert report.robust_range == (np.mean(polar + 0.62 < np.pi / 2),) * 2
    assert "turns each qubit" in report.verdict and "LocalUnitary" in report.html
    assert qa.certify(model, X, [0] * 30).is_exact(qa.LocalUnitary(0.62))


def test_circuits_of_one_shape_share_jobs_and_need_no_loader(rng):
    model, engine = reference.amplitude_model(3), qa.load_engine("aer")
    circuits = [chain(rng.normal(size=3)) for _ in range(5)]
    wanted = reference.outputs(model, [Statevector(circuit).data for circuit in circuits])
    np.testing.assert_allclose(model.expectations(circuits, engine), wanted, atol=1e-9)
    y, threat = model.predict(circuits), qa.LocalUnitary(0.3)
    found = qa.attack(model, circuits, y, threat, method="step", engine=engine)
    exact = qa.attack(model, circuits, y, threat, method="step")
    assert found.usage.jobs == 4
    np.testing.assert_allclose(
        model.expectations(found.examples), model.expectations(exact.examples)
    )
    report = qa.audit(model, circuits, y, threat, engine=engine)
    assert report.certified_accuracy == 0 and "no certificate" in report.verdict


def test_twenty_four_qubits_run_through_the_service_and_move_as_predicted(server):  # noqa: F811
    layer = QuantumCircuit(24)
    layer.cx(range(0, 24, 2), range(1, 24, 2))
    model, threat = qa.Model(layer, "I" * 22 + "ZI"), qa.LocalUnitary(0.3)  # Z₀Z₁ on the input
    circuit = QuantumCircuit(24)
    circuit.ry(0.6, range(24))
    with pytest.raises(ValueError, match="GiB"):
        model.predict([circuit])
    engine = qa.load_engine("ibm", device="ibm_heron", shots=2048, resilience=0)
    price = qa.attack(model, [circuit], [0], threat, method="step", engine=engine, dry_run=True)
    found = qa.attack(model, [circuit], [0], threat, method="step", engine=engine)
    assert found.usage.circuits == price.circuits == 2 * 3 * 2 + 2 and len(server.jobs) == 3
    assert found.examples[0].num_qubits == 24
    assert abs(found.margins[0] - np.cos(0.9) ** 2) < 4 * found.margin_stds[0] + 0.02


@pytest.mark.parametrize(
    ("model", "X", "options", "message"),
    [
        (reference.angle_model(), [[0.1, 0.2]], {}, "need amplitude encoding"),
        (reference.amplitude_model(2), [[1, 2, 3]], {}, "whole input states"),
        (reference.amplitude_model(1), [[1, 2]], {"engine": "aer", "method": "pgd"}, "as circuits"),
        (reference.amplitude_model(1), [[1, 2]], {"k": 1}, "does not change features"),
    ],
)
def test_refusals(model, X, options, message):
    with pytest.raises(ValueError, match=message):
        qa.attack(model, X, [0], qa.LocalUnitary(0.1), **options)
