"""Angles that still name a Parameter, though their value no longer depends on it."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import HamiltonianGate

import qadv_qiskit as qa

x, w, b, t = map(Parameter, "xwbt")
WEIGHTS = {w: 0.0, b: -0.3, t: 0.5}


@pytest.mark.parametrize("engine", ["exact", "aer"])
@pytest.mark.parametrize(
    ("angle", "value"),
    [(w * x + b, -0.3), (0 * x - 0.1, -0.1), (x - x - 2, -2), (0 * w - 1, -1), (0 * x + 0.1, 0.1)],
    ids=str,
)
def test_an_angle_that_folds_to_a_constant(angle, value, engine):
    circuit = QuantumCircuit(2)
    circuit.ry(angle, 0)
    circuit.ry(x, 0)
    circuit.ry(angle, 0)
    # A gate with only a matrix makes a circuit engine write the weights into the circuit.
    circuit.append(HamiltonianGate(np.diag([1.0, -1.0]), t), [1])
    weights = [WEIGHTS[parameter] for parameter in circuit.parameters if parameter != x]
    model, rows = qa.Model(circuit, "IZ", inputs=[x], weights=weights), np.array([[0.4], [1.5]])
    np.testing.assert_allclose(model.expectations(rows, engine), np.cos(rows + 2 * value))
    found = qa.input_gradient(model, rows, engine)
    np.testing.assert_allclose(found.values[:, 0], -np.sin(rows + 2 * value))
