"""The families of models that are timed. All read Z on qubit 0."""

from itertools import pairwise

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, n_local, real_amplitudes, zz_feature_map

import qadv_qiskit as qa


def full(width: int) -> QuantumCircuit:
    """RX and RY on every qubit, and CZ between every pair."""
    return n_local(width, ["rx", "ry"], "cz", entanglement="full", reps=3)


def qcnn(width: int) -> QuantumCircuit:
    """Convolutions between neighbours, then pooling onto every second qubit, down to qubit 0."""
    circuit, angles = QuantumCircuit(width), iter(ParameterVector("w", 20 * width))
    alive = list(range(width))
    while len(alive) > 1:
        pairs = list(pairwise(alive))
        for a, b in pairs[0::2] + pairs[1::2]:
            circuit.rz(-np.pi / 2, b)
            circuit.cx(b, a)
            circuit.rz(next(angles), a)
            circuit.ry(next(angles), b)
            circuit.cx(a, b)
            circuit.ry(next(angles), b)
            circuit.cx(b, a)
            circuit.rz(np.pi / 2, a)
        for a, b in pairs[0::2]:
            angle = next(angles)  # a controlled RZ, in the gates that every peer has
            circuit.rz(angle / 2, a)
            circuit.cx(b, a)
            circuit.rz(-angle / 2, a)
            circuit.cx(b, a)
            circuit.rx(next(angles), a)
        alive = alive[0::2]
    return circuit


def reuploading(width: int) -> QuantumCircuit:
    """The data three times over, between trained rotations and rings of CX."""
    x, angles = ParameterVector("x", width), iter(ParameterVector("w", 6 * width))
    circuit = QuantumCircuit(width)
    for _ in range(3):
        for qubit in range(width):
            circuit.rx(x[qubit], qubit)
            circuit.ry(next(angles), qubit)
            circuit.rz(next(angles), qubit)
        circuit.cx(range(width), np.roll(range(width), -1).tolist())
    return circuit


FAMILIES = {
    "su2": lambda width: efficient_su2(width, reps=10),
    "zz": lambda width: zz_feature_map(width).compose(real_amplitudes(width)),
    "full": full,
    "qcnn": qcnn,
    "re-uploading": reuploading,
}


def make_model(family: str, width: int) -> qa.Model:
    circuit = FAMILIES[family](width)
    inputs = [p for p in circuit.parameters if p.name.startswith("x")]
    weights = np.random.default_rng(0).normal(0, 0.5, circuit.num_parameters - len(inputs))
    return qa.Model(circuit, "I" * (width - 1) + "Z", weights=weights, inputs=inputs or None)


def make_rows(model: qa.Model, count: int) -> np.ndarray:
    return np.random.default_rng(1).random((count, model.num_features))
