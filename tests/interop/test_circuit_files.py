from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm2, qasm3, qpy, transpile
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap

import qadv_qiskit as qa


def write_qpy(circuit, path):
    with open(path, "wb") as file:
        qpy.dump(circuit, file)


WRITERS = [qasm2.dump, lambda circuit, path: Path(path).write_text(qasm3.dumps(circuit)), write_qpy]


def measuring(qubits):
    body = real_amplitudes(3, reps=1).assign_parameters(np.arange(6) / 3)
    circuit = QuantumCircuit(3, 3).compose(body)
    for bit, qubit in enumerate(qubits):
        circuit.measure(qubit, bit)
    return body, circuit


def z_on(qubit, body, row):
    state = Statevector(row / np.linalg.norm(row)).evolve(body)
    return state.probabilities([qubit]) @ [1, -1]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(("measured", "read"), [([2], 2), ([1], 1), ([], 0), ([0, 1, 2], 0)])
def test_the_default_observable_is_what_the_file_measures(write, measured, read, rng, caplog):
    body, circuit = measuring(measured)
    write(circuit, "circuit")
    row = rng.normal(size=8)
    assert qa.load("circuit").expectations([row])[0, 0] == pytest.approx(z_on(read, body, row))
    assert ("Z on qubit 0" in caplog.text) == (len(measured) != 1)


@pytest.mark.parametrize(("measured", "read"), [([2], 2), ([], 0), ([0, 1, 2], 0)])
@pytest.mark.parametrize(("device", "layout"), [(3, [2, 0, 1]), (6, [4, 2, 3])])
def test_the_default_observable_follows_a_layout(measured, read, device, layout, rng):
    body, circuit = measuring(measured)
    options = {"coupling_map": CouplingMap.from_line(device), "seed_transpiler": 0}
    write_qpy(transpile(circuit, initial_layout=layout, optimization_level=1, **options), "a.qpy")
    row = rng.normal(size=8)
    assert qa.load("a.qpy").expectations([row])[0, 0] == pytest.approx(z_on(read, body, row))


@pytest.mark.parametrize("write", WRITERS)
def test_a_file_that_measures_some_qubits_is_asked_about(write):
    write(measuring([0, 2])[1], "circuit")
    with pytest.raises(qa.QadvError, match=r"measures qubits \[0, 2\].*ZIZ"):
        qa.load("circuit")
    assert qa.load("circuit", observables="ZIZ").num_qubits == 3


@pytest.mark.parametrize("angle", [lambda x: x**2, lambda x: x.arcsin(), lambda x: x.exp()])
def test_openqasm_that_qiskit_writes_and_cannot_read_points_to_qpy(angle):
    circuit = QuantumCircuit(1)
    circuit.ry(angle(Parameter("x")), 0)
    Path("a.qasm").write_text(qasm3.dumps(circuit))
    with pytest.raises(qa.QadvError, match="as QPY"):
        qa.load("a.qasm", inputs="x")
    write_qpy(circuit, "a.qpy")
    expected = np.cos(float(circuit.assign_parameters([0.5]).data[0].params[0]))
    assert qa.load("a.qpy", inputs="x").expectations([[0.5]])[0, 0] == pytest.approx(expected)


def test_a_newer_qpy_is_told_from_a_damaged_one():
    write_qpy(measuring([0])[1], "a.qpy")
    content = Path("a.qpy").read_bytes()
    Path("newer.qpy").write_bytes(content[:6] + bytes([qpy.QPY_VERSION + 1]) + content[7:])
    Path("cut.qpy").write_bytes(content[:15])
    with pytest.raises(qa.QadvError, match="Upgrade Qiskit"):
        qa.load("newer.qpy")
    with pytest.raises(qa.QadvError, match="damaged"):
        qa.load("cut.qpy")
