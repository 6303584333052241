"""Seeded random models whose data are gate angles."""

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import random_unitary
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

import qadv_qiskit as qa
from tests import reference

LINEAR = [lambda a, b, w: a, lambda a, b, w: w * a - 2 * b]
QUADRATIC = [*LINEAR, lambda a, b, w: 2 * (np.pi - a) * (w - b), lambda a, b, w: 3 * a * a - b]
SMOOTH = [
    lambda a, b, w: 3 - 6 / ((4 * a - w).exp() + 1),
    lambda a, b, w: (3 * a * b).sin() + b**3,
    lambda a, b, w: (2 * a).arctan() / (2 + b.cos()),
    lambda a, b, w: (a + 2) ** b + (b / 3).arccos() * (a / 2).tan(),
    lambda a, b, w: (a + 2).log() * (b / 3).arcsin(),
]
ROUGH = [
    lambda a, b, w: 2 * (a - 0.4).abs() + b,
    lambda a, b, w: (a - b).sign() / 4 + a,
    lambda a, b, w: (a - 0.3).abs() ** 0.5 * w,
]
FORMULAS = {"linear": LINEAR, "quadratic": QUADRATIC, "smooth": SMOOTH, "rough": ROUGH}


def random_model(seed, formulas, features=2, qubits=3, gates=6, outputs=1, noise=0.0, **options):
    """Rotations of many kinds between random unitaries, with a channel after each if `noise`."""
    rng = np.random.default_rng(seed)
    x, w = ParameterVector("x", features), ParameterVector("w", gates)
    circuit = QuantumCircuit(qubits)
    for step in range(gates):
        first, second = rng.permutation(qubits)[:2].tolist()
        if step % 2 == 0:
            circuit.unitary(random_unitary(4, seed=rng), [first, second])
        circuit.ry(w[step], first)
        formula = formulas[rng.integers(len(formulas))]
        angle = formula(x[step % features], x[(step + 1) % features], w[step])
        name = rng.choice(["rx", "ry", "p", "rzz", "cry", "rxx"])
        getattr(circuit, name)(angle, *([first] if len(name) < 3 else [first, second]))
        if noise:
            error = amplitude_damping_error(noise) if step % 2 else depolarizing_error(noise, 1)
            circuit.append(error.to_instruction(), [first])
    circuit.unitary(random_unitary(2 ** min(qubits, 4), seed=rng), range(min(qubits, 4)))
    observables = options.pop("observables", None)
    if observables is None:
        observables = [reference.pauli_sum(qubits, rng) for _ in range(outputs)]
    weights = rng.uniform(0.5, 1.5, gates)
    return qa.Model(circuit, observables, weights=weights, inputs=list(x), **options)


def balanced(model, rows):
    """The model with each output's median on these rows moved to zero, so that classes are near."""
    medians = np.quantile(model.expectations(rows), 0.49, axis=0)
    return model.with_weights(model.weights, model.readout.bias - medians)
