"""A trained quantum classifier, as a chain of small parts.

raw rows → preprocessing → encoding → circuit → readout → decision
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qadv_qiskit.circuits.gates import GateList
from qadv_qiskit.errors import InputError, InputTypeError, check_count
from qadv_qiskit.models.decisions import Decision, usual_decision
from qadv_qiskit.models.encodings import AmplitudeEncoding, AngleEncoding, Batch, Encoding
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.labels import check_classes, label_positions
from qadv_qiskit.models.layout import Layout
from qadv_qiskit.models.noise import (
    BeforeNoise,
    add_noise,
    as_written,
    check_noisy_size,
    without_noise,
)
from qadv_qiskit.models.parameters import (
    input_parameters,
    weight_values,
    without_raw_feature_vector,
)
from qadv_qiskit.models.prepared import PreparedStates, input_circuits
from qadv_qiskit.models.preprocessing import IDENTITY, Affine, Preprocessing
from qadv_qiskit.models.readouts import Readout, as_readout
from qadv_qiskit.models.samples import read_samples
from qadv_qiskit.models.transformers import fitted_names, fold
from qadv_qiskit.numerics.rows import Array, ReadOnlyArrays

if TYPE_CHECKING:
    from qadv_qiskit.engines.base import Engine, EngineLike

# Scores closer than this, relative to the observables' size, are tied.
TIE = 1e-13
_COMPUTED_FROM = frozenset({"encoding", "gates", "weights", "readout"})


class Computation:
    """Stands for what a model computes from encoded values. Engines key their caches on it."""


class Model(ReadOnlyArrays):
    """An immutable trained model, with outputs ⟨ψ(x)|M|ψ(x)⟩ for each observable M.

    Args:
        circuit: Barriers and final measurements are ignored. A transpiled circuit is read as the
            logical circuit that it came from, on its active qubits. It may hold channels.
        observables: One or several Pauli sums, labels or Hermitian matrices. With one, a positive
            output means `classes[0]`; with several, the largest wins. A bias is an identity term.
        weights: The values of the Parameters that are not inputs, in the order of
            `circuit.parameters`, or as a mapping.
        inputs: The Parameters that carry data, in column order. With None, rows are
            amplitude-encoded before the circuit.
        classes: The labels. By default 0, 1, …
        preprocess: A fitted affine transformer, or a Pipeline of them. The model then takes the
            rows that it takes, and budgets, gradients and examples are in their units.
        reducer: Orthonormal rows that map long feature vectors to amplitudes.
        num_features: The width of a row. Without it, amplitude encoding pads any shorter row.
        feature_names: The columns that a DataFrame must have, in order.
        decision: Another rule from outputs to a class, such as `Votes`.

    Raises:
        InputError: If the circuit holds a reset or a mid-circuit measurement, a step of
            `preprocess` is not affine, or the parts do not fit each other.

    Example:
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> x, circuit = Parameter("x"), QuantumCircuit(1)
        >>> _ = circuit.ry(x, 0)
        >>> Model(circuit, "Z", inputs=[x], classes=["up", "down"]).predict([[0.1], [3]]).tolist()
        ['up', 'down']
    """

    features: Features
    preprocessing: Preprocessing
    encoding: Encoding
    gates: GateList
    readout: Readout
    decision: Decision
    classes: Array
    inputs: tuple[Parameter, ...] | None
    weight_parameters: tuple[Parameter, ...]
    weights: Array
    layout: Layout | None
    before_noise: BeforeNoise | None
    computation: Computation
    _circuit: QuantumCircuit

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: Any,
        *,
        weights: Any = None,
        inputs: Any = None,
        classes: Any = None,
        preprocess: Any = None,
        reducer: Any = None,
        num_features: int | None = None,
        feature_names: Any = None,
        decision: Decision | None = None,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise InputTypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        if circuit.num_qubits == 0:
            raise InputError("The circuit has no qubits.")
        if (layout := Layout.of(circuit)) is not None:
            circuit = layout.active_circuit(circuit)
            observables = layout.active_observables(observables)
        circuit, data = without_raw_feature_vector(circuit, input_parameters(circuit, inputs))
        if data is not None and reducer is not None:
            raise InputError("A reducer goes with amplitude encoding, not with inputs=.")
        taken = set(data or ())
        free = tuple(parameter for parameter in circuit.parameters if parameter not in taken)
        readout = as_readout(observables, circuit.num_qubits)
        decision = decision or usual_decision(len(readout))
        if decision.num_outputs != len(readout):
            raise InputError(
                f"{decision} reads {decision.num_outputs} outputs, not {len(readout)}."
            )
        encoding = AngleEncoding(len(data)) if data else AmplitudeEncoding(1 << circuit.num_qubits)
        features = encoding.features(None)
        if layout is not None and features.padded:  # ancillas take no data
            features = replace(features, width=1 << len(layout.final))
        vars(self).update(
            features=features,
            preprocessing=IDENTITY,
            encoding=encoding,
            weights=weight_values(weights, free),
            gates=GateList(circuit, data or (), free),
            readout=readout,
            decision=decision,
            classes=check_classes(classes, decision.num_classes),
            inputs=data,
            weight_parameters=free,
            layout=layout,
            before_noise=None,
            computation=Computation(),
            _circuit=circuit.copy(),
        )
        whole = self if reducer is None else self.behind(Affine.from_reducer(reducer))
        vars(self).update(vars(whole.behind(preprocess).with_features(num_features, feature_names)))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Model is immutable. Use with_weights(), or build another.")

    def __repr__(self) -> str:
        return (
            f"Model({self.num_qubits} {'noisy ' * self.is_noisy}qubits, {self.describe_input()}, "
            f"{len(self.weights)} weights, classes {self.classes.tolist()})"
        )

    def describe_input(self, width: int | None = None) -> str:
        """How rows of this width, by default the model's own, become a state."""
        if (matrix := self.preprocessing.matrix) is None:
            return self.encoding.describe(width or self.features.width)
        return f"{matrix.shape[1]} features preprocessed for {self.encoding.describe(len(matrix))}"

    @classmethod
    def from_qnn(cls, qnn: Any, weights: Any, *, classes: Any = None) -> Model:
        """The model whose outputs are those of an `EstimatorQNN` or a `SamplerQNN`."""
        from qadv_qiskit.interop.machine_learning import read_network

        return read_network(qnn, weights, classes)

    @classmethod
    def from_pennylane(cls, qnode: Any, weights: Any = None, **options: Any) -> Model:
        """The model whose outputs are those of a PennyLane QNode, against which it is checked.

        Args:
            qnode: Called as `qnode(x, weights)` on one row, it returns `qml.expval` or `qml.probs`.
                Its shots are ignored, and no device but PennyLane's own simulators is run.
            weights: An array, or lists, tuples and dicts of arrays. A dict whose keys name the
                QNode's arguments is passed as keywords. With None, the call is `qnode(x)`.
            options: `classes`, `preprocess` and `feature_names`, as for `Model`; and
                `num_features`, the width of `x`, by default the most that the QNode reads.

        Returns:
            A model that takes rows as the QNode does, and gives its outputs in the same order.

        Raises:
            InputError: If a gate angle is no formula in `x`, or the outputs are not the QNode's.

        Example:
            >>> import pytest
            >>> qml = pytest.importorskip("pennylane")
            >>> @qml.qnode(qml.device("default.qubit", wires=1))
            ... def circuit(x, weights):
            ...     qml.RY(weights[0] * x[0], wires=0)
            ...     return qml.expval(qml.Z(0))
            >>> Model.from_pennylane(circuit, [2.0]).predict([[0.1], [1.5]]).tolist()
            [0, 1]
        """
        from qadv_qiskit.interop.pennylane import read_qnode

        return read_qnode(qnode, weights, **options)

    @classmethod
    def from_classifier(cls, classifier: Any) -> Model:
        """The model that predicts as a fitted `VQC`, `QSVC`, `Pipeline` or the like does."""
        from qadv_qiskit.interop.readers import as_model

        return as_model(classifier)

    @property
    def circuit(self) -> QuantumCircuit:
        """A copy of the circuit, with its Parameters unbound."""
        return self._circuit.copy()

    @property
    def bound_circuit(self) -> QuantumCircuit:
        """A copy of the circuit with the weights in place."""
        return self._bound(self._circuit)

    def _bound(self, circuit: QuantumCircuit) -> QuantumCircuit:
        values = dict(zip(self.weight_parameters, self.weights, strict=True))
        return circuit.assign_parameters(values, strict=False)

    @property
    def observables(self) -> tuple[SparsePauliOp, ...]:
        """The observables, one an output."""
        return self.readout.paulis.operators()

    @property
    def num_qubits(self) -> int:
        """The width of the circuit."""
        return self.gates.num_qubits

    @property
    def num_features(self) -> int:
        """The width of a row."""
        return self.features.width

    @property
    def reducer(self) -> Array | None:
        """The matrix of the preprocessing, (values, features), if there is any."""
        return self.preprocessing.matrix

    def replace(self, **parts: Any) -> Self:
        """The same model with other parts, which are not checked against each other."""
        result = object.__new__(type(self))
        vars(result).update(vars(self), **parts)
        if not _COMPUTED_FROM.isdisjoint(parts):
            vars(result)["computation"] = Computation()
        return result

    def __copy__(self) -> Self:
        return self.replace()

    def with_weights(self, weights: Any, bias: Array | None = None) -> Self:
        """The same model with other weights and, if given, other identity terms."""
        readout = self.readout if bias is None else self.readout.with_bias(bias)
        return self.replace(weights=weight_values(weights, self.weight_parameters), readout=readout)

    def with_features(self, width: int | None, names: Any = None) -> Self:
        """The same model, taking only rows of this width and columns of these names."""
        if width is None and names is None:
            return self
        width = len(names) if width is None else check_count("num_features", width)
        self.features.check_width(width)
        return self.replace(features=Features(width, None if names is None else tuple(names)))

    def behind(self, preprocess: Any) -> Self:
        """The model that first applies a fitted affine transformer, and then does as this one."""
        first = fold(preprocess)
        if not isinstance(first, Affine):
            return self
        count, width = first.matrix.shape
        if not self.features.takes(count):
            raise InputError(
                f"The preprocessing gives {count} values, but the model takes "
                f"{self.features.width}."
            )
        whole = self.replace(
            preprocessing=self.preprocessing.after(first), features=Features(width)
        )
        return whole.with_features(width, fitted_names(preprocess))

    @property
    def unprocessed(self) -> Self:
        """The same model, taking rows that are preprocessed already."""
        if (matrix := self.preprocessing.matrix) is None:
            return self
        return self.replace(preprocessing=IDENTITY, features=self.encoding.features(len(matrix)))

    @property
    def frozen(self) -> Self:
        """The same model with its weights written into the circuit."""
        circuit = self.bound_circuit
        gates = GateList(circuit, self.inputs or (), ())
        if (before := self.before_noise) is not None:
            before = before._replace(circuit=self._bound(before.circuit))
        return self.replace(
            _circuit=circuit,
            gates=gates,
            weights=weight_values(None, ()),
            weight_parameters=(),
            before_noise=before,
        )

    @property
    def is_noisy(self) -> bool:
        """Whether the circuit holds channels, its own or those of `with_noise`."""
        return self.gates.is_noisy

    @property
    def noise_free(self) -> Self:
        """The same model, with these weights, and with no channel or readout error."""
        return without_noise(self)

    def with_noise(self, noise: Any, *, layout: Any = None) -> Self:
        """The same model under noise, which the exact engine simulates exactly.

        The input state of an amplitude-encoded model is taken as given. This noise replaces that
        of an earlier call. Channels that were written into the circuit stay.

        Args:
            noise: An Aer `NoiseModel`, with its readout errors; or a backend or the name of a fake
                device, for which the circuit is placed and routed.
            layout: For each qubit, its number in the noise model or on the device.

        Returns:
            A model whose `circuit` holds the errors as channels. Its weights are still free.

        Raises:
            InputError: If the errors would never be applied, or the circuit does not fit.
            SizeError: Past 12 qubits.

        Example:
            >>> import qadv_qiskit as qa
            >>> circuit = QuantumCircuit(2)
            >>> _ = circuit.cx(1, 0)
            >>> noisy = Model(circuit, "IZ").with_noise(qa.gate_noise(0.1))
            >>> noisy.expectations([[1, 0, 0, 0]]).round(3).tolist()
            [[0.9]]
        """
        from qadv_qiskit.engines.factory import noisy_circuit

        check_noisy_size(self)
        written = as_written(self)
        return add_noise(written, noisy_circuit(written, noise, layout))

    def variables(self, values: Array) -> Array:
        """The inputs and then the weights, a column a sample: what `gates.varying` takes."""
        return np.concatenate([values.T, self.weights[:, None].repeat(len(values), axis=1)])

    def varying_angles(self, values: Array) -> tuple[Array, Array]:
        """The angles that depend on the data, and the entries of their Jacobian."""
        return self.gates.varying(self.variables(values))

    def shared_angles(self) -> tuple[Array, Array]:
        """The angles that do not, and the entries of their Jacobian, as single columns."""
        angles, entries = self.gates.shared(self.weights[:, None])
        if not np.isfinite(angles).all():
            raise InputError("These weights make a gate angle NaN or infinite.")
        return angles, entries

    def undefined(self, rows: Array) -> Array:
        """Which of some checked rows make no state."""
        return self.encoding.undefined(self, rows)

    def batch(self, rows: Array) -> Batch:
        """Checked rows, preprocessed and ready for an engine."""
        return self.encoding.encode(self, self.preprocessing.apply(rows))

    def encode(self, X: Any) -> Batch:
        """Rows as a user gives them, checked and ready for an engine."""
        return self.batch(self.features.check(X))

    def targets(self, y: Any, count: int) -> Array:
        """The position in `classes` of each of `count` labels."""
        return label_positions(self.classes, y, count)

    def winners(self, outputs: Array) -> Array:
        """The position in `classes` that each row of outputs picks."""
        return self.decision.winners(outputs, TIE * self.readout.scale)

    def expectations(self, X: Any, engine: EngineLike = None) -> Array:
        """The outputs for rows or states, (samples, observables)."""
        from qadv_qiskit.engines.factory import as_engine

        engine = as_engine(engine)
        if engine.simulates or (circuits := input_circuits(X)) is None:
            samples = read_samples(self, X)
            return engine.outputs(samples.model, samples.model.batch(samples.rows)).values
        outputs = np.empty((len(circuits), len(self.readout)))
        unturned = np.zeros((len(circuits), 3 * self.num_qubits))
        groups = list(PreparedStates(self, circuits).groups(np.arange(len(circuits)), unturned))

        def measure(engine: Engine) -> None:
            for group in groups:
                outputs[group.places] = engine.outputs(group.model, group.batch).values

        with engine.operation(lambda: engine.cost(measure)):
            measure(engine)
        return outputs

    def predict(self, X: Any, engine: EngineLike = None) -> Array:
        """The label of each row or state."""
        return self.classes[self.winners(self.expectations(X, engine))]
