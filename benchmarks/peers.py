"""The same work in Qulacs and PennyLane, each set up and compiled before it is timed.

A peer has `outputs(X)`, `input_gradient(X)` and `weight_gradient(X, signs)`, the last of the mean
squared loss. Every benchmark checks that its answers agree with ours.
"""

import numpy as np
import qulacs
from qiskit import transpile
from qiskit.circuit import ParameterExpression
from qulacs.circuit import QuantumCircuitOptimizer

from benchmarks.measure import quiet_jax


def _steps(model):
    """(name, qubits, angle) for each gate, and the Parameters in the order of the variables."""
    basis = ["rx", "ry", "rz", "h", "cx", "cz"]
    flat = transpile(model.circuit, basis_gates=basis, optimization_level=0)
    steps = [(s.name, [flat.find_bit(q).index for q in s.qubits], *s.params) for s in flat.data]
    return steps, [*(model.inputs or ()), *model.weight_parameters]


def _formula(angle, variables, module):
    """An angle as a function of the vector of variables."""
    if not isinstance(angle, ParameterExpression):
        return lambda v: angle
    import sympy

    used = sorted(angle.parameters, key=variables.index)
    compiled = sympy.lambdify([p.sympify() for p in used], angle.sympify(), module)
    places = [variables.index(p) for p in used]
    return lambda v: compiled(*[v[place] for place in places])


class Qulacs:
    """One state at a time, in C++. Fixed circuits are fused by its own optimiser."""

    name = "Qulacs"

    def __init__(self, model):
        self.model, self.width = model, model.num_qubits
        steps, variables = _steps(model)
        self.circuit, self.formulas, self.uses = qulacs.ParametricQuantumCircuit(self.width), [], []
        for name, qubits, *angle in steps:
            if not angle:
                getattr(self.circuit, f"add_{name.upper().replace('CX', 'CNOT')}_gate")(*qubits)
            elif isinstance(angle[0], ParameterExpression):
                getattr(self.circuit, f"add_parametric_{name.upper()}_gate")(*qubits, 0)
                for parameter in angle[0].parameters:
                    slope = _formula(angle[0].gradient(parameter), variables, "numpy")
                    self.uses.append((len(self.formulas), variables.index(parameter), slope))
                self.formulas.append(_formula(angle[0], variables, "numpy"))
            else:
                getattr(self.circuit, f"add_{name.upper()}_gate")(*qubits, -angle[0])
        self.observable, self.state = qulacs.Observable(self.width), qulacs.QuantumState(self.width)
        self.observable.add_operator(1.0, "Z 0")
        self.features = len(model.inputs or ())
        self._set(
            range(len(self.formulas)),
            self._angles(self._variables(np.zeros((1, self.features))))[0],
        )
        self.moving = sorted({slot for slot, variable, _ in self.uses if variable < self.features})
        if model.inputs is None:
            self.forward = qulacs.QuantumCircuit(self.width)
            for index in range(self.circuit.get_gate_count()):
                gate = self.circuit.get_gate(index)
                turning = gate.is_parametric()
                self.forward.add_gate(
                    qulacs.gate.DenseMatrix(gate.get_target_index_list(), gate.get_matrix())
                    if turning
                    else gate
                )
            QuantumCircuitOptimizer().optimize_light(self.forward)
            self.backward = self.forward.get_inverse()

    def _variables(self, X):
        return np.hstack([X[:, : self.features], np.tile(self.model.weights, (len(X), 1))]).T

    def _angles(self, variables):
        return -np.array([formula(variables) for formula in self.formulas]).real.T

    def _set(self, slots, angles):
        for slot in slots:
            self.circuit.set_parameter(slot, angles[slot])

    def _states(self, X):
        """Leaves each row's final state in `self.state`."""
        if self.model.inputs is None:
            for row in X / np.linalg.norm(X, axis=1, keepdims=True):
                self.state.load(row)
                self.forward.update_quantum_state(self.state)
                yield row
        else:
            for angles in self._angles(self._variables(X)).tolist():
                self._set(self.moving, angles)
                self.state.set_zero_state()
                self.circuit.update_quantum_state(self.state)
                yield None

    def outputs(self, X):
        return np.array([2 * self.state.get_zero_probability(0) - 1 for _ in self._states(X)])

    def _chain(self, X, slopes, wanted):
        variables = self._variables(X)
        result = np.zeros_like(variables)
        for slot, variable, formula in self.uses:
            if wanted(variable):
                result[variable] -= np.real(formula(variables)) * slopes[:, slot]
        return result.T

    def input_gradient(self, X):
        if self.model.inputs is not None:
            slopes = []
            for angles in self._angles(self._variables(X)).tolist():
                self._set(self.moving, angles)
                slopes.append(self.circuit.backprop(self.observable))
            return self._chain(X, np.array(slopes), lambda v: v < self.features)[:, : self.features]
        images, flip = [], qulacs.gate.Z(0)
        for _ in self._states(X):
            flip.update_quantum_state(self.state)
            self.backward.update_quantum_state(self.state)
            images.append(self.state.get_vector().real)
        norms, images = np.linalg.norm(X, axis=1, keepdims=True), np.array(images)
        return 2 * (images - (images * X).sum(1, keepdims=True) * X / norms**2) / norms

    def weight_gradient(self, X, signs):
        """Its backprop starts only from |0⟩, so with amplitude encoding this is the right amount
        of work, less the loading, but not the right answer."""
        slopes, values = [], []
        for _ in self._states(X):
            values.append(2 * self.state.get_zero_probability(0) - 1)
            slopes.append(self.circuit.backprop(self.observable))
        jacobian = self._chain(X, np.array(slopes), lambda v: v >= self.features)
        return (np.array(values) - signs) @ jacobian[:, self.features :] / len(X)


def _qnode(model, device, module, **options):
    import pennylane as qml

    steps, variables = _steps(model)
    kinds = {
        "rx": qml.RX,
        "ry": qml.RY,
        "rz": qml.RZ,
        "h": qml.Hadamard,
        "cx": qml.CNOT,
        "cz": qml.CZ,
    }
    gates = [
        (kinds[n], q, [_formula(a, variables, module) for a in angle]) for n, q, *angle in steps
    ]
    width = model.num_qubits

    @qml.qnode(qml.device(device, wires=range(width)), **options)
    def circuit(x, weights):
        if model.inputs is None:
            qml.StatePrep(
                x / qml.math.linalg.norm(x), wires=range(width)[::-1], validate_norm=False
            )
        values = [*(x if model.inputs else ()), *weights]
        for kind, qubits, formulas in gates:
            kind(*(formula(values) for formula in formulas), wires=qubits)
        return qml.expval(qml.Z(0))

    return circuit


class Jax:
    """PennyLane's default.qubit under jax.jit and jax.vmap, in double precision."""

    name = "PennyLane + JAX"

    def __init__(self, model):
        quiet_jax()
        import jax

        circuit, self.weights = (
            _qnode(model, "default.qubit", "jax", interface="jax"),
            model.weights,
        )
        batch = jax.vmap(circuit, (0, None))
        # With the weights as constants, the compiler can fold the gates that they fix.
        self._outputs = jax.jit(lambda X: batch(X, model.weights))
        self._by_input = jax.jit(jax.grad(lambda X: batch(X, model.weights).sum()))
        self._by_weight = jax.jit(jax.grad(lambda w, X, y: ((batch(X, w) - y) ** 2).mean() / 2))

    def outputs(self, X):
        return np.asarray(self._outputs(X))

    def input_gradient(self, X):
        return np.asarray(self._by_input(X))

    def weight_gradient(self, X, signs):
        return np.asarray(self._by_weight(self.weights, X, signs))


class Lightning:
    """PennyLane Lightning's adjoint method, for models whose data are gate parameters."""

    name = "Lightning"

    def __init__(self, model):
        self.model = model
        self.circuit = _qnode(model, "lightning.qubit", "numpy", diff_method="adjoint")

    def input_gradient(self, X):
        import pennylane as qml

        slope = qml.grad(lambda x: self.circuit(x, self.model.weights))
        return np.array([slope(qml.numpy.array(row, requires_grad=True)) for row in X])
