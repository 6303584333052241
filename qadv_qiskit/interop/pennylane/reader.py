"""From a QNode to a `Model`.

The QNode's function is run once on Qiskit Parameters in place of numbers, so each gate angle comes
out as an expression in the features and the weights. The model is then checked against the QNode.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.tape import QuantumScript
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit

from qadv_qiskit.errors import InputError, InputTypeError, QadvError, check_count
from qadv_qiskit.interop.pennylane.operations import append, read_measurements
from qadv_qiskit.interop.pennylane.recording import Recorder, as_numpy, infer_width, probe_row
from qadv_qiskit.interop.symbols import Symbols
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.preprocessing import Affine
from qadv_qiskit.numerics.rows import Array

_TOLERANCE = 1e-5  # of the outputs' size: PennyLane computes in single precision if weights are


class _Embedding(NamedTuple):
    """The operation that loads a row as amplitudes: its position, and what it pads the row with."""

    position: int
    padding: Array


def _find_embedding(recorder: Recorder, width: int) -> _Embedding | None:
    row = probe_row(width)
    first, second = recorder.record(row), recorder.record(probe_row(width, seed=1))
    for position, (one, other) in enumerate(zip(first.operations, second.operations, strict=False)):
        if not isinstance(one, qml.StatePrep | qml.MottonenStatePreparation):
            continue
        state = as_numpy(one.data[0]).real.ravel()
        if np.array_equal(state, as_numpy(other.data[0]).real.ravel()):
            continue
        if any(one.wires.toset() & op.wires.toset() for op in first.operations[:position]):
            raise InputError("An amplitude embedding must come first on its wires.")
        if len(state) < width or not np.allclose(state[:width] * row[0], state[0] * row):
            raise InputError("The amplitudes must be x itself, padded or normalised if need be.")
        return _Embedding(position, state[width:] * row[0] / state[0])
    return None


def _all_wires(recorder: Recorder, tape: QuantumScript) -> list[Hashable]:
    """The wires in the order in which PennyLane indexes a whole state."""
    if recorder.qnode.device.wires is not None:
        return list(recorder.qnode.device.wires)
    numbered = set(tape.wires) == set(range(len(tape.wires)))
    return sorted(tape.wires) if numbered else list(tape.wires)


def _translate(
    recorder: Recorder,
    width: int,
    embedding: _Embedding | None,
    weights: tuple[Any, dict[Parameter, float]],
    classes: Any,
) -> Model:
    """The model for one recording. Qubits follow the wires, but an embedding takes the first."""
    features = ParameterVector("x", width)
    symbolic_weights, values = weights
    row = probe_row(width) if embedding else Symbols.of(features.params)
    tape = recorder.record(row, symbolic_weights)
    operations, wires = list(tape.operations), _all_wires(recorder, tape)
    loaded = list(operations.pop(embedding.position).wires)[::-1] if embedding else []
    reads_all = any(not measurement.wires for measurement in tape.measurements)
    others = [wire for wire in wires if wire not in loaded and (reads_all or wire in tape.wires)]
    qubit_of = {wire: qubit for qubit, wire in enumerate(loaded + others)}

    circuit = QuantumCircuit(len(qubit_of))
    with qml.QueuingManager.stop_recording():
        for operation in operations:
            append(circuit, operation, qubit_of)
    observables = read_measurements(tape.measurements, qubit_of, wires)
    present = set(circuit.parameters)
    used = {parameter: value for parameter, value in values.items() if parameter in present}
    if embedding:
        model = Model(circuit, observables, weights=used, classes=classes)
        if not embedding.padding.any():
            return model.with_features(width)
        size = width + len(embedding.padding)
        return model.behind(Affine(np.eye(size, width), np.r_[np.zeros(width), embedding.padding]))

    read = [feature for feature in features if feature in present]
    if not read:
        raise InputError("No gate angle depends on x, the QNode's first argument.")
    model = Model(circuit, observables, weights=used, inputs=read, classes=classes)
    if len(read) == width:
        return model
    return model.behind(Affine([np.arange(width) == feature.index for feature in read]))


def _agrees(model: Model, recorder: Recorder, width: int) -> bool:
    """Whether the outputs are the QNode's, on rows of both signs and of several sizes."""
    signed = np.random.default_rng(0).uniform(-1, 1, (2, width))
    rows = [probe_row(width, seed=2), signed[0] / np.linalg.norm(signed[0]), 4 * signed[1]]
    for index, row in enumerate(rows):
        # Past the first, a row may be out of range: not of unit norm, or too large for arcsin.
        numbers = recorder.numbers_in_circuit(row)
        if index and (numbers is None or not np.isfinite(numbers).all()):
            continue
        theirs = recorder.simulate(row)
        ours = model.expectations(row[None])[0]
        tolerance = _TOLERANCE * model.readout.scale
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=0, atol=tolerance):
            return False
    return True


def _pads_with_zeros(recorder: Recorder, width: int) -> bool:
    """Whether a shorter row gives the circuit of the same row with a zero at its end."""
    row = probe_row(width - 1)
    short, full = recorder.numbers_in_circuit(row), recorder.numbers_in_circuit(np.r_[row, 0])
    if short is None or full is None:
        return False
    return short.shape == full.shape and np.allclose(short, full)


def _read(recorder: Recorder, width: int, embedding: _Embedding | None, classes: Any) -> Model:
    """The model with its weights as Parameters or, if the QNode needs their values, as numbers."""
    try:
        return _translate(recorder, width, embedding, recorder.symbolic_weights(), classes)
    except Exception:  # the user's function may raise anything
        return _translate(recorder, width, embedding, (recorder.weights, {}), classes)


def _checked_model(recorder: Recorder, width: int, classes: Any) -> Model:
    try:
        embedding = _find_embedding(recorder, width)
        model = _read(recorder, width, embedding, classes)
        agrees = _agrees(model, recorder, width)
    except QadvError:
        raise
    except Exception as error:  # the user's function may raise anything
        raise InputError(
            f"Cannot follow a row of {width} features through the QNode: {error!r}. Gate angles "
            "must be formulas in x, written with NumPy, qml.math or PyTorch, with no branch on x."
        ) from error
    if not agrees:
        raise InputError(
            "The circuit that the QNode records does not give the QNode's outputs. It may use x "
            "both as amplitudes and in gates, process its results, or have noise in its device."
        )
    return model


def read_qnode(
    qnode: qml.QNode,
    weights: Any = None,
    *,
    classes: Any = None,
    num_features: int | None = None,
    preprocess: Any = None,
    feature_names: Any = None,
) -> Model:
    """The model whose outputs are those of `qnode(x, weights)`. See `Model.from_pennylane`."""
    if not isinstance(qnode, qml.QNode):
        raise InputTypeError(f"Expected a PennyLane QNode, got {type(qnode).__name__}.")
    recorder = Recorder(qnode, weights)
    if num_features is None:
        width = infer_width(recorder)
    else:
        width = check_count("num_features", num_features)
    model = _checked_model(recorder, width, classes)
    if num_features is None and model.inputs is None and _pads_with_zeros(recorder, width):
        model = model.replace(features=replace(model.features, padded=True))
    return model.behind(preprocess).with_features(None, feature_names)


def read_torch_layer(layer: qml.qnn.TorchLayer, width: int) -> tuple[Model, tuple[int, ...]]:
    """The model for a `TorchLayer`, and the shape of the layer's output for one row."""
    recorder = Recorder(layer.qnode, dict(layer.qnode_weights))
    if recorder.numbers_in_circuit(probe_row(width)) is None:  # such as one that reads inputs[:, 0]
        recorder = Recorder(layer.qnode, dict(layer.qnode_weights), as_batch=True)
    model = _checked_model(recorder, width, None)
    returned = recorder.returned(probe_row(width))
    if isinstance(returned, tuple) and len(returned) > 1:  # which it would stack before the batch
        raise InputError(
            "A TorchLayer's QNode must return its measurements in a list, not a tuple."
        )
    is_scalar = len(model.readout) == 1 and not isinstance(returned, list | tuple)
    return model, () if is_scalar else (len(model.readout),)
