"""Slow, plain references on Qiskit's `Statevector`. They use no logic of the product."""

import numpy as np
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector

import qadv_qiskit as qa


def bound(model, row=None):
    values = dict(zip(model.weight_parameters, model.weights, strict=True))
    if row is not None:
        values.update(zip(model.inputs, row, strict=True))
    return model.circuit.assign_parameters(values).remove_final_measurements(inplace=False)


def state(model, row):
    """The unit vector that an amplitude-encoded model loads, and the row's norm."""
    vector = np.asarray(row, complex)
    if model.reducer is not None:
        vector = model.reducer @ vector
    peak = np.abs(vector).max()
    length = np.linalg.norm(vector / peak)
    return np.pad(vector / peak / length, (0, 2**model.num_qubits - len(vector))), peak * length


def outputs(model, X):
    def final(row):
        if model.inputs is not None:
            return Statevector(bound(model, row))
        return Statevector(state(model, row)[0]).evolve(bound(model))

    states = [final(row) for row in np.asarray(X)]
    return np.array([[s.expectation_value(o).real for o in model.observables] for s in states])


def forms(model):
    """U†MU for each observable."""
    unitary = Operator(bound(model)).data
    return np.array([unitary.conj().T @ o.to_matrix() @ unitary for o in model.observables])


def derivative(function, point, step=2e-3):
    """A sixth-order central difference; the variables are on the last axis."""
    point = np.asarray(point, float)
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    columns = [
        sum(
            w * (function(point + k * move) - function(point - k * move))
            for k, w in weights.items()
        )
        for move in step * np.eye(len(point))
    ]
    return np.stack(columns, axis=-1) / step


def gradient(model, X):
    """(samples, observables, features)."""
    X = np.asarray(X, float)
    if model.inputs is not None:
        return np.array([derivative(lambda x: outputs(model, [x])[0], row) for row in X])
    result, real = [], forms(model).real
    for row in X:
        unit, norm = state(model, row)
        image = real @ unit.real
        slopes = 2 * (image - np.outer(image @ unit.real, unit.real)) / norm
        reducer = np.eye(len(row)) if model.reducer is None else model.reducer
        result.append(slopes[:, : len(reducer)] @ reducer)
    return np.array(result)


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def z0(width):
    return "I" * (width - 1) + "Z"


def amplitude_model(width=3, observables=None, seed=0, reps=2, **options):
    circuit = efficient_su2(width, reps=reps)
    weights = np.random.default_rng(seed).uniform(-np.pi, np.pi, circuit.num_parameters)
    return qa.Model(circuit, observables or z0(width), weights=weights, **options)


def angle_model(width=2, observables=None, seed=0):
    features, ansatz = zz_feature_map(width), real_amplitudes(width, reps=1)
    weights = np.random.default_rng(seed).uniform(-np.pi, np.pi, ansatz.num_parameters)
    circuit = features.compose(ansatz)
    return qa.Model(circuit, observables or z0(width), weights=weights, inputs=features.parameters)


def pauli_sum(width, rng, terms=3):
    labels = ["".join(rng.choice(list("IXYZ"), width)) for _ in range(terms)]
    return SparsePauliOp([*labels, z0(width), "I" * width], rng.normal(size=terms + 2) / 2)
