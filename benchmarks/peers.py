"""The same work in Qulacs, PennyLane and TensorCircuit-NG, in double precision.

A peer runs the circuit row by row. For amplitude encoding it can also form the matrix A of the
quadratic form once, as we do, and leave the rest to matrix products, in any of its `finishers`.
"""

from functools import cached_property, partial

import numpy as np
import qulacs
import sympy
from qiskit.circuit import ParameterExpression
from qulacs.circuit import QuantumCircuitOptimizer

from benchmarks.measure import quiet_jax, race

quiet_jax()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import pennylane as qml  # noqa: E402
import tensorcircuit as tc  # noqa: E402

tc.set_backend("jax")
tc.set_dtype("complex128")

ROTATIONS = {"rx": "RX", "ry": "RY", "rz": "RZ", "p": "RZ"}
GATES = ROTATIONS | {"h": "H", "cx": "CNOT", "cz": "CZ"}


class Circuit:
    """A model's gates as (name, qubits), and their angles as formulas in inputs and weights."""

    def __init__(self, model):
        circuit = model.circuit
        self.gates = [
            (GATES[step.name], [circuit.find_bit(qubit).index for qubit in step.qubits])
            for step in circuit.data
        ]
        self.angles = [step.params[0] if step.params else 0.0 for step in circuit.data]
        self.inputs, self.weights = list(model.inputs or ()), list(model.weight_parameters)

    def function(self, expressions, module="numpy"):
        """The list of `expressions` as a function of the inputs and the weights."""
        symbols = [[p.sympify() for p in group] for group in (self.inputs, self.weights)]
        formulas = [e.sympify() if isinstance(e, ParameterExpression) else e for e in expressions]
        return sympy.lambdify(symbols, formulas, module, dummify=True)

    @cached_property
    def period(self):
        """The number of gates after which the circuit repeats, or all of them."""
        count = len(self.gates)
        repeating = (n for n in range(1, count // 2 + 1) if self.gates[n:] == self.gates[:-n])
        return next(repeating, count)


def _table(values, count):
    """Numbers, or arrays with one for each of `count` rows, as (rows, values)."""
    return np.array([np.broadcast_to(np.real(value), count) for value in values]).T


def form_outputs(A, X):
    return ((X @ A) * X).sum(1) / (X * X).sum(1)


def form_gradient(A, X):
    images, squares = X @ A, (X * X).sum(1, keepdims=True)
    return (images - (images * X).sum(1, keepdims=True) / squares * X) * (2 / squares)


def numpy_outputs(A, X):
    return np.vecdot(X @ A, X) / np.vecdot(X, X)


def numpy_gradient(A, X):
    """`form_gradient` with no more temporary arrays than it needs."""
    images, squares = X @ A, np.vecdot(X, X)[:, None]
    images -= np.vecdot(images, X)[:, None] / squares * X
    images *= 2 / squares
    return images


def projected_ascent(gradient, outputs, X, signs, eps, steps):
    """The plainest PGD under Linf, and its verdict. One step is FGSM."""
    points, length = X, eps * min(1, 2.5 / steps)
    for _ in range(steps):
        slopes = gradient(points)
        move = -length * signs[:, None] * slopes.__array_namespace__().sign(slopes)
        points = X + (points + move - X).clip(-eps, eps)
    return points, signs * outputs(points) <= 0


class RowByRow:
    """A peer's jobs, with the circuit run on each row."""

    def __init__(self, peer):
        self.outputs, self.gradient = peer.outputs, peer.gradient

    def attack(self, X, signs, eps, steps):
        return projected_ascent(self.gradient, self.outputs, X, signs, eps, steps)


class FormInNumpy:
    """A peer's jobs, each of which forms A once and goes on in NumPy."""

    def __init__(self, peer):
        self._form = peer.form

    def outputs(self, X):
        return numpy_outputs(self._form(), X)

    def gradient(self, X):
        return numpy_gradient(self._form(), X)

    def attack(self, X, signs, eps, steps):
        A = self._form()
        gradient, outputs = partial(numpy_gradient, A), partial(numpy_outputs, A)
        return projected_ascent(gradient, outputs, X, signs, eps, steps)


def _form_attack(A, X, signs, eps, steps):
    gradient, outputs = partial(form_gradient, A), partial(form_outputs, A)
    return projected_ascent(gradient, outputs, X, signs, eps, steps)


class FormInJax(FormInNumpy):
    """The same, with all that follows A compiled as one function."""

    _outputs, _gradient = staticmethod(jax.jit(form_outputs)), staticmethod(jax.jit(form_gradient))
    _attack = staticmethod(jax.jit(_form_attack, static_argnums=(3, 4)))

    def outputs(self, X):
        return np.asarray(self._outputs(self._form(), X))

    def gradient(self, X):
        return np.asarray(self._gradient(self._form(), X))

    def attack(self, X, signs, eps, steps):
        return jax.block_until_ready(self._attack(self._form(), X, signs, eps, steps))


class Qulacs:
    """One state at a time, in C++. Fixed circuits get the best of its optimiser's settings."""

    name, finishers = "Qulacs", (FormInNumpy,)

    def __init__(self, model):
        self.model, self.width, source = model, model.num_qubits, Circuit(model)
        self.circuit, self.state = (
            qulacs.ParametricQuantumCircuit(self.width),
            qulacs.QuantumState(self.width),
        )
        self.observable = qulacs.Observable(self.width)
        self.observable.add_operator(1.0, "Z 0")
        free = []
        for (name, qubits), angle in zip(source.gates, source.angles, strict=True):
            if isinstance(angle, ParameterExpression):
                getattr(self.circuit, f"add_parametric_{name}_gate")(*qubits, 0)
                free.append(-angle)  # its rotations go the other way
            else:
                angles = [-angle] if name in ROTATIONS.values() else []
                getattr(self.circuit, f"add_{name}_gate")(*qubits, *angles)
        variables = {p: i for i, p in enumerate(source.inputs + source.weights)}
        uses = [(slot, p) for slot, angle in enumerate(free) for p in angle.parameters]
        self._angles = source.function(free)
        self._slopes = source.function([free[slot].gradient(p) for slot, p in uses])
        self._slots = [slot for slot, _ in uses]
        self._totals = np.eye(len(variables))[[variables[p] for _, p in uses]]
        self._features = len(source.inputs)
        self._moving = sorted({slot for slot, p in uses if variables[p] < self._features})
        for slot, angle in enumerate(self._angles(np.zeros(self._features), model.weights)):
            self.circuit.set_parameter(slot, angle)
        if not self._features:
            self.forward = self._fused()
            self.backward = self.forward.get_inverse()

    def _fused(self):
        plain = qulacs.QuantumCircuit(self.width)
        for index in range(self.circuit.get_gate_count()):
            gate = self.circuit.get_gate(index)
            if gate.is_parametric():
                gate = qulacs.gate.DenseMatrix(gate.get_target_index_list(), gate.get_matrix())
            plain.add_gate(gate)
        circuits = {block: plain.copy() for block in ("light", 1, 2, 3, 4)}
        QuantumCircuitOptimizer().optimize_light(circuits["light"])
        for block in (1, 2, 3, 4):
            QuantumCircuitOptimizer().optimize(circuits[block], block)
        runs = {k: lambda c=c: c.update_quantum_state(self.state) for k, c in circuits.items()}
        times = race(runs, seconds=0.02)
        return circuits[min(times, key=times.get)]

    def _evaluate(self, function, X):
        return _table(function(X.T[: self._features], self.model.weights), len(X))

    def _each_setting(self, X):
        """Sets the gates for each row in turn."""
        for angles in self._evaluate(self._angles, X).tolist():
            for slot in self._moving:
                self.circuit.set_parameter(slot, angles[slot])
            yield

    def _each_state(self, X):
        """Leaves each row's final state in `self.state`."""
        if self._features:
            for _ in self._each_setting(X):
                self.state.set_zero_state()
                yield self.circuit.update_quantum_state(self.state)
        else:
            for row in X / np.linalg.norm(X, axis=1, keepdims=True):
                self.state.load(row)
                yield self.forward.update_quantum_state(self.state)

    def _by_variables(self, X, by_angles):
        slopes = self._evaluate(self._slopes, X)
        return (np.array(by_angles)[:, self._slots] * slopes) @ self._totals

    def outputs(self, X):
        return np.array([2 * self.state.get_zero_probability(0) - 1 for _ in self._each_state(X)])

    def gradient(self, X):
        if self._features:
            by_angles = [self.circuit.backprop(self.observable) for _ in self._each_setting(X)]
            return self._by_variables(X, by_angles)[:, : self._features]
        images, flip = [], qulacs.gate.Z(0)
        for _ in self._each_state(X):
            flip.update_quantum_state(self.state)
            self.backward.update_quantum_state(self.state)
            images.append(self.state.get_vector().real)
        norms, images = np.linalg.norm(X, axis=1, keepdims=True), np.array(images)
        return 2 * (images - np.vecdot(images, X)[:, None] * X / norms**2) / norms

    def weight_gradient(self, X, signs):
        """Its backprop starts only from |0⟩, so with amplitude encoding this is the right amount
        of work, less the loading, but not the right answer."""
        by_angles, values = [], []
        for _ in self._each_state(X):
            values.append(2 * self.state.get_zero_probability(0) - 1)
            by_angles.append(self.circuit.backprop(self.observable))
        jacobian = self._by_variables(X, by_angles)[:, self._features :]
        return (np.array(values) - signs) @ jacobian / len(X)

    def form(self):
        """A = 2·U†PU − 1, where P keeps the even states. So only those go through the circuit."""
        columns = []
        for index in range(0, 1 << self.width, 2):
            self.state.set_computational_basis(index)
            self.backward.update_quantum_state(self.state)
            columns.append(self.state.get_vector())
        parts = np.concatenate([np.real(columns), np.imag(columns)])
        return 2 * (parts.T @ parts) - np.eye(1 << self.width)


class Compiled:
    """A simulator under jax.jit and jax.vmap. Layers that repeat are scanned, to compile sooner."""

    finishers = (FormInNumpy, FormInJax)

    def __init__(self, model):
        self.model, self.width, self._source = model, model.num_qubits, Circuit(model)
        self._angles = self._source.function(self._source.angles, "jax")
        weights, batch = model.weights, jax.vmap(self._output, (0, None))
        # With the weights as constants, the compiler can fold the gates that they fix.
        self._outputs = jax.jit(lambda X: batch(X, weights))
        self._by_input = jax.jit(jax.grad(lambda X: batch(X, weights).sum()))
        self._by_weight = jax.jit(jax.grad(lambda w, X, y: ((batch(X, w) - y) ** 2).mean() / 2))
        self._form = jax.jit(self._half_form)

    def apply(self, state, gates, angles):
        """The state after some gates. Wire 0 is the highest bit of an index."""
        raise NotImplementedError

    def _run(self, state, gates, angles):
        gates = [(name, [self.width - 1 - q for q in qubits]) for name, qubits in gates]
        period = self._source.period
        whole = len(gates) // period * period
        state, _ = jax.lax.scan(
            lambda state, some: (self.apply(state, gates[:period], some), None),
            state.astype(complex),
            angles[:whole].reshape(-1, period),
        )
        return self.apply(state, gates[whole:], angles[whole:]) if gates[whole:] else state

    def _output(self, row, weights):
        takes_angles = bool(self._source.inputs)
        state = jnp.eye(1, 1 << self.width)[0] if takes_angles else row / jnp.linalg.norm(row)
        angles = jnp.array(self._angles(row if takes_angles else (), weights))
        even = self._run(state, self._source.gates, angles)[::2]
        return 2 * jnp.vdot(even, even).real - 1

    def _half_form(self, weights):
        """As `Qulacs.form`."""
        angles, identity = jnp.array(self._angles((), weights)), jnp.eye(1 << self.width)
        undo = jax.vmap(lambda state: self._run(state, self._source.gates[::-1], -angles[::-1]))
        columns = undo(identity[::2])
        parts = jnp.concatenate([columns.real, columns.imag])
        return 2 * (parts.T @ parts) - identity

    def outputs(self, X):
        return np.asarray(self._outputs(X))

    def gradient(self, X):
        return np.asarray(self._by_input(X))

    def weight_gradient(self, X, signs):
        return np.asarray(self._by_weight(self.model.weights, X, signs))

    def form(self):
        return np.asarray(self._form(self.model.weights))


class PennyLane(Compiled):
    """PennyLane's default.qubit."""

    name = "PennyLane + JAX"

    def apply(self, state, gates, angles):
        @qml.qnode(qml.device("default.qubit", wires=self.width), interface="jax")
        def circuit():
            qml.StatePrep(state, wires=range(self.width), validate_norm=False)
            for index, (name, wires) in enumerate(gates):
                angle = [angles[index]] if name in ROTATIONS.values() else []
                getattr(qml, name)(*angle, wires=wires)
            return qml.state()

        return circuit()


class TensorCircuit(Compiled):
    """TensorCircuit-NG on its JAX backend."""

    name = "TensorCircuit-NG"

    def apply(self, state, gates, angles):
        circuit = tc.Circuit(self.width, inputs=state)
        for index, (name, wires) in enumerate(gates):
            angle = {"theta": angles[index]} if name in ROTATIONS.values() else {}
            getattr(circuit, name.lower())(*wires, **angle)
        return circuit.state()


PEERS = (Qulacs, PennyLane, TensorCircuit)
