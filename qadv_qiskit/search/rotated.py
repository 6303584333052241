"""Targets whose rows are the rotation vectors of a `LocalUnitary` attack, one state a row."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.prepared import PreparedStates, append_rotations
from qadv_qiskit.numerics import rotations
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat
from qadv_qiskit.threats.local_unitary import by_qubit


class _Rotated(Target):
    """`_inputs` has an entry for each row: its state, or the number of its circuit."""

    def __init__(self, model: Model, inputs: Array, engine: Engine) -> None:
        self._model, self._inputs, self.engine = model, inputs, engine
        self.classes, self.decision, self.scale = model.classes, model.decision, model.readout.scale
        self.features = Features(3 * model.num_qubits)

    @property
    def origin(self) -> Array:
        """The rows that turn nothing."""
        return np.zeros((len(self._inputs), self.features.width))

    def on(self, engine: Engine) -> Self:
        result = copy.copy(self)
        result.engine = engine
        return result

    def for_rows(self, index: Any) -> Self:
        result = copy.copy(self)
        result._inputs = self._inputs[index]
        return result

    def describe(self, width: int) -> str:
        return repr(self._model)

    def check_threat(self, threat: Any, rows: Array) -> Threat:
        return threat.rotation_vectors


class RotatedStates(_Rotated):
    """States given by their amplitudes, on the exact engine."""

    def __init__(self, model: Model, states: Array, engine: Engine) -> None:
        if not engine.simulates:
            raise InputError("On circuits, LocalUnitary needs the input states as circuits.")
        super().__init__(model, states, engine)

    def states(self, rows: Array) -> Array:
        """The input states, once turned."""
        return rotations.rotate(self._inputs, by_qubit(rows))

    def outputs(self, rows: Array) -> Outputs:
        return self.engine.outputs(self._model, self._model.batch(self.states(rows)))

    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        states = self.states(rows)
        found = self.engine.input_gradient(self._model, self._model.batch(states), loss, targets)
        torque = rotations.torques(states, found.values, self._model.num_qubits)
        values = rotations.by_vectors(by_qubit(rows), torque).reshape(rows.shape)
        return replace(found, values=values, stds=np.broadcast_to(0.0, values.shape))


def _in_order(places: Sequence[Array], parts: Sequence[Array]) -> Array:
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def _joined(places: Sequence[Array], parts: Sequence[Outputs]) -> Outputs:
    known = [part.covariance for part in parts if part.covariance is not None]
    return Outputs(
        _in_order(places, [part.values for part in parts]),
        _in_order(places, known) if known else None,
        sum((part.usage for part in parts), Usage()),
    )


class RotatedCircuits(_Rotated):
    """States given as circuits. Gradients come from parameter shifts of the rotations."""

    why_no_model = "circuits as inputs are certified only on the exact engine"

    def __init__(self, model: Model, circuits: Sequence[QuantumCircuit], engine: Engine) -> None:
        super().__init__(model, np.arange(len(circuits)), engine)
        self._prepared = PreparedStates(model, circuits)

    @staticmethod
    def _angles(rows: Array) -> Array:
        return rotations.gate_angles(by_qubit(rows)).reshape(rows.shape)

    def circuits(self, rows: Array) -> list[QuantumCircuit]:
        """The input circuits, each followed by its rotations."""
        result = [self._prepared.circuits[number].copy() for number in self._inputs]
        for circuit, angles in zip(result, self._angles(rows), strict=True):
            append_rotations(circuit, angles)
        return result

    def outputs(self, rows: Array) -> Outputs:
        groups = list(self._prepared.groups(self._inputs, self._angles(rows)))
        found = [self.engine.outputs(group.model, group.batch) for group in groups]
        return _joined([group.places for group in groups], found)

    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        angles, width = self._angles(rows), rows.shape[1]
        places, found = [], []
        for model, some, batch in self._prepared.groups(self._inputs, angles):
            last = np.arange(model.num_features - width, model.num_features)
            wanted = np.broadcast_to(last, (len(some), width))
            found.append(self.engine.input_gradient(model, batch, loss, targets[some], wanted))
            places.append(some)
        by_gates = _in_order(places, [part.values[:, -width:] for part in found])
        torque = rotations.torques_from_gates(by_qubit(angles), by_qubit(by_gates))
        return Gradient(
            values=rotations.by_vectors(by_qubit(rows), torque).reshape(rows.shape),
            stds=_in_order(places, [part.stds[:, -width:] for part in found]),  # of the gates' own
            usage=sum((part.usage for part in found), Usage()),
            significant=_in_order(places, [part.significant for part in found]),
            quality=_in_order(places, [part.quality for part in found]),
            loading_fidelity=np.ones(len(rows)),
            outputs=_joined(places, [part.outputs for part in found if part.outputs]),
        )
