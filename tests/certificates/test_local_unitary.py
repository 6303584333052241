"""Proofs against rotations of each qubit, checked against closed forms and long searches."""

from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import random_density_matrix, random_hermitian, random_statevector
from qiskit_aer.noise import depolarizing_error

import qadv_qiskit as qa
from qadv_qiskit.certificates.local_unitary import polynomial
from qadv_qiskit.certificates.local_unitary.certifier import LocalUnitaryBound
from qadv_qiskit.certificates.local_unitary.squares import squares
from qadv_qiskit.certificates.problem import Problem
from tests import reference

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
LETTERS = [(0, 0), (0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3), (2, 2), (2, 3), (3, 3)]


def value_at(coefficients, monomials, point):
    """A polynomial whose monomials have a decimal digit for each qubit."""
    terms = coefficients.copy()
    for qubit, vector in enumerate(point):
        lifted = np.append(1, vector)
        terms *= np.array([lifted[a] * lifted[b] for a, b in LETTERS])[monomials // 10**qubit % 10]
    return terms.sum()


def shortfalls(qubits, level, rank, angle, rng, polarised=False):
    """The margin less its polynomial, at random rotations on the edge of the threat."""
    matrix = random_hermitian(2**qubits, seed=rng).data
    vectors = np.array([random_statevector(2**qubits, seed=rng).data for _ in range(rank)])
    if polarised:
        vectors, matrix = np.eye(1, 2**qubits, dtype=complex), np.eye(2**qubits)[::-1]
    observable = polynomial.Observable(lambda rows: rows @ matrix.T, np.linalg.norm(matrix, 2))
    coefficients = polynomial.margin_polynomial(observable, vectors, angle, level)
    found = []
    for point in rng.normal(size=(40, qubits, 3)):
        point /= np.linalg.norm(point, axis=1, keepdims=True)
        parts = np.eye(2) - 1j * np.tan(angle / 2) * np.tensordot(point, PAULIS, 1)
        moved = vectors @ reduce(np.kron, parts[::-1]).T
        margin = np.vdot(moved, moved @ matrix.T).real
        found.append(margin - value_at(coefficients, squares(qubits, level).monomials, point))
    return np.array(found)


@pytest.mark.parametrize(("qubits", "level"), [(2, 1), (3, 1), (3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize("rank", [1, 3])
def test_the_polynomial_is_below_the_margin(qubits, level, rank, rng):
    for angle in (0.02, 0.3, 1.5):
        assert shortfalls(qubits, level, rank, angle, rng).min() > 0
    assert shortfalls(qubits, level, 1, 0.5, rng, polarised=True).min() > 0


def test_that_fails_if_a_remainder_is_dropped(rng, monkeypatch):
    monkeypatch.setattr(polynomial, "_norm", lambda matrix: 0.0)
    assert shortfalls(2, 1, 1, 0.3, rng).min() < -1e-4


@pytest.mark.parametrize("qubits", [1, 3])
def test_at_the_highest_level_it_is_the_margin(qubits, rng):
    np.testing.assert_allclose(shortfalls(qubits, qubits, 2, 0.9, rng), 0, atol=1e-6)


@pytest.mark.parametrize("qubits", [1, 2, 4])
def test_the_proof_meets_a_closed_form_and_stops_at_the_boundary(qubits):
    # The sum of the Zs, less half its largest value, is zero when every qubit has turned by π/3.
    observable = np.diag([qubits / 2 - 2 * i.bit_count() for i in range(2**qubits)])
    model = qa.Model(QuantumCircuit(qubits), observable)
    ground = np.eye(1, 2**qubits, dtype=complex)

    def is_proved(angle):
        problem = Problem(model, ground, np.array([0]), qa.LocalUnitary(angle))
        return LocalUnitaryBound().decide(problem).proved[0]

    assert is_proved(0.99 * np.pi / 3)
    assert not is_proved(np.pi / 3)


@pytest.mark.parametrize("kind", ["pure", "mixed", "noisy", "three classes"])
def test_the_proof_meets_a_long_attack(kind, rng):
    model = reference.amplitude_model(3, ["IIZ", "IXI", "ZII"] if kind == "three classes" else None)
    if kind == "noisy":
        circuit = model.bound_circuit
        circuit.append(depolarizing_error(0.2, 2).to_instruction(), [0, 1])
        model = qa.Model(circuit, "IIZ")
    if kind == "mixed":
        states = [random_density_matrix(8, rank=1 + row % 8, seed=rng) for row in range(24)]
    else:
        states = [random_statevector(8, seed=rng) for _ in range(24)]
    labels, threat = model.predict(states), qa.LocalUnitary(0.25)
    robust = qa.certify(model, states, labels).robust(threat)
    broken = qa.attack(model, states, labels, threat, method="pgd", steps=40, restarts=4).success
    assert not (robust & broken).any()
    assert (robust | broken).all() and robust.any() and broken.any()
