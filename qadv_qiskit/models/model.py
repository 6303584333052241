"""A trained quantum classifier: a circuit, its weights, its observables and its labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qadv_qiskit.circuits.gates import GateList
from qadv_qiskit.errors import InputError, InputTypeError
from qadv_qiskit.models import networks
from qadv_qiskit.models.encodings import AmplitudeEncoding, AngleEncoding, Batch
from qadv_qiskit.models.labels import check_classes, label_positions
from qadv_qiskit.models.observables import Observables
from qadv_qiskit.numerics.rows import Array, as_rows, refuse_rows

if TYPE_CHECKING:
    from qadv_qiskit.engines.base import EngineLike

# Scores closer than this, relative to the observables' size, are tied.
TIE = 1e-13


def _weight_values(weights: Any, parameters: Sequence[Parameter]) -> Array:
    if isinstance(weights, Mapping):
        named: dict[str, Any] = {}
        for key, value in weights.items():
            if isinstance(key, ParameterVector):
                named.update(zip((p.name for p in key), value, strict=True))
            else:
                named[str(getattr(key, "name", key))] = value
        names = [parameter.name for parameter in parameters]
        if missing := [name for name in names if name not in named]:
            raise InputError(f"weights has no value for {', '.join(missing[:5])}.")
        if extra := sorted(map(str, set(named) - set(names))):
            raise InputError(f"weights names {', '.join(extra[:5])}, not a weight of the circuit.")
        weights = [named[name] for name in names]
    values = np.array([] if weights is None else weights).ravel()
    if len(values) != len(parameters):
        raise InputError(
            f"The circuit has {len(parameters)} weight Parameter(s), but got {len(values)} "
            "weights. Parameters that carry data go in inputs=."
        )
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError("weights must be finite real numbers.")
    values = values.astype(float)
    values.flags.writeable = False
    return values


def _check_inputs(circuit: QuantumCircuit, inputs: Any) -> tuple[Parameter, ...]:
    known = {parameter.name: parameter for parameter in circuit.parameters}
    listed = [inputs] if isinstance(inputs, Parameter | str) else list(inputs)
    for item in listed:
        if (item not in known) if isinstance(item, str) else (known.get(item.name) != item):
            raise InputError(f"inputs holds {item}, which is not a Parameter of the circuit.")
    result = tuple(known[item] if isinstance(item, str) else item for item in listed)
    if not result or len(set(result)) < len(result):
        raise InputError("inputs must list at least one Parameter, and each only once.")
    return result


class Model:
    """An immutable trained model, with outputs ⟨ψ(x)|M|ψ(x)⟩ for each observable M.

    Args:
        circuit: Any unitary circuit. Barriers and final measurements are ignored.
        observables: One or several Pauli sums or labels. With one, a positive output means
            `classes[0]`; with several, the largest wins. A bias is an identity term.
        weights: The values of the Parameters that are not inputs, in the order of
            `circuit.parameters`, or as a mapping.
        inputs: The Parameters that carry data, in column order. With None, rows are
            amplitude-encoded before the circuit.
        classes: The labels. By default 0, 1, …
        reducer: Orthonormal rows that map long feature vectors to amplitudes.
    """

    gates: GateList
    readout: Observables
    encoding: AmplitudeEncoding | AngleEncoding
    inputs: tuple[Parameter, ...] | None
    weight_parameters: tuple[Parameter, ...]
    weights: Array
    classes: Array
    _circuit: QuantumCircuit

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: Any,
        *,
        weights: Any = None,
        inputs: Any = None,
        classes: Any = None,
        reducer: Any = None,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise InputTypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        if circuit.num_qubits == 0:
            raise InputError("The circuit has no qubits.")
        data = None if inputs is None else _check_inputs(circuit, inputs)
        circuit, data = networks.without_raw_feature_vector(circuit, data)
        if data is not None and reducer is not None:
            raise InputError("A reducer goes with amplitude encoding, not with inputs=.")
        taken = set(data or ())
        free = tuple(p for p in circuit.parameters if p not in taken)
        readout = Observables(observables, circuit.num_qubits)
        vars(self).update(
            encoding=AngleEncoding(len(data))
            if data
            else AmplitudeEncoding(circuit.num_qubits, reducer),
            weights=_weight_values(weights, free),
            classes=check_classes(classes, max(2, len(readout))),
            gates=GateList(circuit, data or (), free),
            readout=readout,
            inputs=data,
            weight_parameters=free,
            _circuit=circuit.copy(),
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Model is immutable. Use with_weights(), or build another.")

    def __repr__(self) -> str:
        kind = "amplitude encoding" if self.inputs is None else f"{len(self.inputs)} inputs"
        return (
            f"Model({self.num_qubits} qubits, {kind}, {len(self.weights)} weights, "
            f"classes {self.classes.tolist()})"
        )

    @classmethod
    def from_qnn(cls, qnn: Any, weights: Any, *, classes: Any = None) -> Model:
        """The model whose outputs are those of an `EstimatorQNN` or a `SamplerQNN`."""
        return cls(**networks.read_network(qnn, weights), classes=classes)

    @classmethod
    def from_classifier(cls, classifier: Any) -> Model:
        """The model that predicts as a fitted `VQC` or `NeuralNetworkClassifier` does."""
        labels = networks.read_labels(classifier)
        return cls.from_qnn(classifier.neural_network, classifier.weights, classes=labels)

    @property
    def circuit(self) -> QuantumCircuit:
        """A copy of the circuit, with its Parameters unbound."""
        return self._circuit.copy()

    @property
    def bound_circuit(self) -> QuantumCircuit:
        """A copy of the circuit with the weights in place."""
        values = dict(zip(self.weight_parameters, self.weights, strict=True))
        return self._circuit.assign_parameters(values)

    @property
    def observables(self) -> tuple[SparsePauliOp, ...]:
        """The observables, one an output."""
        return self.readout.operators()

    @property
    def num_qubits(self) -> int:
        """The width of the circuit."""
        return self.gates.num_qubits

    @property
    def num_features(self) -> int:
        """The width of a row. An amplitude-encoded model with no reducer also takes fewer."""
        if self.inputs is not None:
            return len(self.inputs)
        return 1 << self.num_qubits if self.reducer is None else self.reducer.shape[1]

    @property
    def reducer(self) -> Array | None:
        """The components that map features to amplitudes, if there are any."""
        return getattr(self.encoding, "reducer", None)

    @property
    def frozen(self) -> Model:
        """The same model with its weights written into the circuit."""
        return Model(
            self.bound_circuit,
            self.observables,
            inputs=self.inputs,
            classes=self.classes,
            reducer=self.reducer,
        )

    def _replace(self, **changes: Any) -> Model:
        result = object.__new__(Model)
        vars(result).update(vars(self), **changes)
        return result

    def __copy__(self) -> Model:
        return self._replace()

    def with_weights(self, weights: Any, bias: Array | None = None) -> Model:
        """The same model with other weights and, if given, other identity terms."""
        readout = self.readout if bias is None else self.readout.with_bias(bias)
        values = _weight_values(weights, self.weight_parameters)
        return self._replace(weights=values, readout=readout)

    @property
    def unreduced(self) -> Model:
        """The same amplitude-encoded model, taking amplitudes in place of features."""
        return self._replace(encoding=AmplitudeEncoding(self.num_qubits))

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
        """Which of some finite rows of the right width make no state."""
        if self.inputs is None:
            return np.logical_not(rows.any(axis=1))
        if not self.gates.varying.partial:
            return np.zeros(len(rows), bool)
        return np.logical_not(np.isfinite(self.varying_angles(rows)[0]).all(axis=0))

    def encode(self, X: Any) -> Batch:
        """Rows, checked and ready for an engine."""
        batch = self.encoding.encode(as_rows(X))
        if self.inputs is not None:
            refuse_rows(self.undefined(batch.values), "makes a gate angle NaN or infinite")
        return batch

    def targets(self, y: Any, count: int) -> Array:
        """The position in `classes` of each of `count` labels."""
        return label_positions(self.classes, y, count)

    def winners(self, outputs: Array) -> Array:
        """The position in `classes` that each row of outputs picks."""
        tie = TIE * self.readout.scale
        if outputs.shape[1] == 1:
            return (outputs[:, 0] <= tie).astype(int)
        return (outputs >= outputs.max(axis=1, keepdims=True) - tie).argmax(axis=1)

    def expectations(self, X: Any, engine: EngineLike = None) -> Array:
        """The outputs, (samples, observables)."""
        from qadv_qiskit.engines.factory import as_engine

        batch = self.encode(X)
        return as_engine(engine).outputs(self, batch).values

    def predict(self, X: Any, engine: EngineLike = None) -> Array:
        """The label of each row."""
        return self.classes[self.winners(self.expectations(X, engine))]


def as_model(model: Any, X: Any = None) -> Model:
    """The `Model` in a model, a fitted `QuantumClassifier`, or a fitted Qiskit classifier.

    If the classifier was fitted on named columns and `X` has names too, they must agree.
    """
    fitted, given = getattr(model, "feature_names_in_", None), getattr(X, "columns", None)
    if fitted is not None and given is not None and list(fitted) != list(given):
        raise InputError("The columns of X must be those seen in fit, in the same order.")
    if isinstance(model, Model):
        return model
    if hasattr(model, "model_"):
        return model.model_
    if hasattr(model, "neural_network"):
        return Model.from_classifier(model)
    if hasattr(model, "fit") and hasattr(model, "ansatz"):
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call fit first.")
    raise InputTypeError(
        "Expected a Model, a fitted QuantumClassifier, VQC or NeuralNetworkClassifier, got "
        f"{type(model).__name__}. For a neural network use Model.from_qnn(qnn, weights)."
    )
