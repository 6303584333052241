"""Calling a QNode with numbers or with symbols, to record its circuit or to simulate it."""

from __future__ import annotations

import inspect
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.tape import QuantumScript
from qiskit.circuit import Parameter, ParameterVector

from qadv_qiskit.errors import InputError
from qadv_qiskit.interop.symbols import Symbols
from qadv_qiskit.numerics.rows import Array

# Every small width, and those of images and of states. Any other is found below one of these.
_TRIED_WIDTHS = (*range(1, 65), 100, 128, 144, 196, 256, 400, 512, 784, 1024, 2048, 4096)


def _map_arrays(function: Callable[[Any], Any], weights: Any) -> Any:
    """Weights in the same lists, tuples and dicts, with `function` applied to each array."""
    if isinstance(weights, Mapping):
        return {name: _map_arrays(function, value) for name, value in weights.items()}
    if isinstance(weights, list | tuple):
        items = [_map_arrays(function, value) for value in weights]
        return weights._make(items) if hasattr(weights, "_make") else type(weights)(items)
    return function(weights)


def as_numpy(value: Any) -> Array:
    """A tensor of any library as a plain array."""
    return np.asarray(qml.math.toarray(qml.math.detach(value)))


class Recorder:
    """Calls `qnode(x, weights)` on one row. No call reaches a device that could be remote.

    Args:
        as_batch: Pass the row as a batch of one.
    """

    def __init__(self, qnode: qml.QNode, weights: Any, as_batch: bool = False) -> None:
        self.qnode, self.weights, self._as_batch = qnode, weights, as_batch
        interfaces = {str(getattr(qnode.interface, "value", qnode.interface))}
        _map_arrays(lambda array: interfaces.add(qml.math.get_interface(array)), weights)
        self._takes_tensors = "torch" in interfaces

    def _call(self, function: Callable[..., Any], row: Any, weights: Any) -> Any:
        if self._as_batch:
            row = row[None]
        if self._takes_tensors and not isinstance(row, Symbols):
            import torch

            row = torch.tensor(row)
        elif not isinstance(row, Symbols):
            row = row.copy()
        if weights is None:
            return function(row)
        names = inspect.signature(self.qnode.func).parameters
        if isinstance(weights, Mapping) and all(name in names for name in weights):
            return function(row, **weights)  # as TorchLayer passes them
        return function(row, weights)

    def record(self, row: Any, weights: Any = None) -> QuantumScript:
        """The circuit for a row, with the QNode's own weights unless others are given."""
        weights = self.weights if weights is None else weights
        return self._call(qml.workflow.construct_tape(self.qnode, level="user"), row, weights)

    def symbolic_weights(self) -> tuple[Any, dict[Parameter, float]]:
        """The weights with a Parameter in place of each real number, and the Parameters' values."""
        vector = ParameterVector("w", 0)
        values: dict[Parameter, float] = {}

        def replace(array: Any) -> Any:
            if array is None or isinstance(array, str) or as_numpy(array).dtype.kind != "f":
                return array
            numbers = as_numpy(array)
            vector.resize(len(values) + numbers.size)
            parameters = vector[len(values) :]
            values.update(zip(parameters, numbers.ravel().tolist(), strict=True))
            return Symbols.of(parameters).reshape(numbers.shape)

        return _map_arrays(replace, self.weights), values

    def simulate(self, row: Array) -> Array:
        """The QNode's outputs for a row, flat and without shot noise."""
        device = self.qnode.device
        if not device.name.startswith(("default.", "lightning.")):
            device = qml.device("default.qubit", wires=device.wires)
        exact = qml.set_shots(self.qnode.update(device=device, diff_method=None), shots=None)
        parts: list[Array] = []
        result = self._call(exact, row, self.weights)
        _map_arrays(lambda array: parts.append(as_numpy(array).ravel()), result)
        return np.concatenate(parts)

    def returned(self, row: Array) -> Any:
        """The measurements, in the list or tuple in which the function returns them, if any."""
        with qml.queuing.AnnotatedQueue():
            return self._call(self.qnode.func, row, self.weights)

    def numbers_in_circuit(self, row: Array) -> Array | None:
        """All the parameters of the circuit for a row; None if the QNode does not take the row."""
        try:
            with np.errstate(all="ignore"):
                tape = self.record(row)
        except Exception:  # the user's function may raise anything
            return None
        wires = self.qnode.device.wires
        if wires is not None and not wires.contains_wires(tape.wires):
            return None
        numbers = [as_numpy(value).ravel() for op in tape.operations for value in op.data]
        return np.concatenate([[], *numbers])


def probe_row(width: int, seed: int = 0) -> Array:
    """A row that any embedding takes: of unit norm, with every feature between 0 and 1."""
    row = np.random.default_rng(seed).uniform(0.2, 0.9, width)
    return row / np.linalg.norm(row) if width > 1 else row


def _features_read(recorder: Recorder, width: int) -> int | None:
    """How many leading features of a row hold all that the circuit reads; None if it is refused."""
    row = probe_row(width)
    if (numbers := recorder.numbers_in_circuit(row)) is None:
        return None

    def ignores_from(start: int) -> bool:
        changed = recorder.numbers_in_circuit(np.r_[row[:start], 0.9 * row[start:]])
        return changed is not None and np.array_equal(numbers, changed, equal_nan=True)

    if not ignores_from(width - 1):
        return width
    return bisect_left(range(width), True, key=ignores_from)


def infer_width(recorder: Recorder) -> int:
    """The most features that the QNode reads from a row.

    Raises:
        InputError: If it takes no row, reads none of it, or reads rows of any width.
    """
    most = None
    for width in _TRIED_WIDTHS:
        if (read := _features_read(recorder, width)) is None:
            continue
        most = max(read, most or 0)
        if 0 < read < width:
            break
    if most is None:
        width = len(recorder.qnode.device.wires or [0])
        try:
            recorder.record(probe_row(width))
            cause = "it uses wires that its device lacks"
        except Exception as error:  # the user's function may raise anything
            cause = repr(error)
        raise InputError(
            f"qnode(x, weights) fails on one row x of {width} features, and of the other widths "
            f"tried: {cause}. If only the width is at fault, give num_features=."
        )
    if most == 0:
        raise InputError("The QNode's circuit does not depend on x, its first argument.")
    if (_features_read(recorder, 2 * most) or 0) > most:
        raise InputError("The QNode takes rows of many widths. Give num_features=.")
    return most
