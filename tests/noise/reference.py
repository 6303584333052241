"""Slow, plain references on Qiskit's `DensityMatrix` and on Aer, with no logic of the product."""

from functools import reduce

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import DensityMatrix, Kraus, Pauli, random_quantum_channel
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer


def start(circuit, row, inputs):
    """The circuit with its data in place, and the state that enters it."""
    size = 2**circuit.num_qubits
    if inputs is not None:
        values = dict(zip(inputs, row, strict=True))
        return circuit.assign_parameters(values, strict=False), DensityMatrix.from_int(0, size)
    return circuit, DensityMatrix(np.pad(row / np.linalg.norm(row), (0, size - len(row))))


def final_state(model, row, weights=None):
    """By `DensityMatrix`, through the channels that stand in the model's circuit."""
    weights = model.weights if weights is None else weights
    values = dict(zip(model.weight_parameters, weights, strict=True))
    circuit, state = start(model.circuit.assign_parameters(values), row, model.inputs)
    for step in circuit.data:
        operation = step.operation
        if step.name == "quantum_channel":
            operation = operation._quantum_error.to_quantumchannel()
        elif step.name == "PauliEvolution":
            operation = Kraus(operation.to_matrix())
        state = state.evolve(operation, [circuit.find_bit(qubit).index for qubit in step.qubits])
    return state


def outputs(model, row, weights=None):
    state = final_state(model, row, weights)
    return np.array([state.expectation_value(operator).real for operator in model.observables])


def on_aer(model, row, noise, confusion=None):
    """The outputs of a noise-free model when Aer applies the noise, and each term is misread."""
    bound, state = start(model.bound_circuit, row, model.inputs)
    circuit = QuantumCircuit(model.num_qubits)
    circuit.set_density_matrix(state)
    circuit.compose(bound, inplace=True)
    circuit.save_density_matrix()
    simulator = AerSimulator(method="density_matrix", noise_model=noise, max_parallel_threads=1)
    state = simulator.run(circuit, shots=1).result().data()["density_matrix"].data

    def read(letter, qubit):
        pauli = Pauli(letter).to_matrix()
        if letter == "I" or confusion is None:
            return pauli
        plus, minus = np.array(confusion[qubit]) @ [1, -1]
        return plus * (np.eye(2) + pauli) / 2 + minus * (np.eye(2) - pauli) / 2

    def term(label):
        qubits = reversed(range(len(label)))
        return np.trace(state @ reduce(np.kron, map(read, label, qubits))).real

    return [sum(c.real * term(t) for t, c in sums.to_list()) for sums in model.observables]


def random_channel(width, seed, strength=0.15):
    kraus = Kraus(random_quantum_channel(2**width, rank=2, seed=seed)).data
    mixed = [np.sqrt(1 - strength) * np.eye(2**width), *(np.sqrt(strength) * k for k in kraus)]
    return Kraus(mixed)


def layered(width=3, data=False):
    """RY, RZ and CX only. With data, those enter twice, and a weight shares an angle with them."""
    x, w = ParameterVector("x", width), iter(ParameterVector("w", 5 * width))
    circuit = QuantumCircuit(width)
    for layer in range(2):
        for qubit in range(width):
            angle = next(w)
            circuit.ry(angle * x[qubit] if data and layer else angle, qubit)
            circuit.rz(next(w) + x[qubit] if data else next(w), qubit)
        circuit.cx(range(width), np.roll(range(width), -1).tolist())
    for qubit in range(width):
        circuit.ry(next(w), qubit)
    return circuit, list(x) if data else None


def mixed_noise():
    """Errors of several kinds, one of them local and not symmetric in its qubits."""
    noise = aer.NoiseModel()
    noise.add_all_qubit_quantum_error(aer.thermal_relaxation_error(50, 70, 2, 0.1), "ry")
    noise.add_all_qubit_quantum_error(aer.depolarizing_error(0.05, 2), "cx")
    lopsided = aer.amplitude_damping_error(0.2).tensor(aer.pauli_error([("Y", 0.1), ("I", 0.9)]))
    noise.add_quantum_error(lopsided, "cx", [2, 0], warnings=False)
    return noise
