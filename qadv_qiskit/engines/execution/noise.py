"""The errors of a device or a noisy simulator, as prices, error bars and exact values need them."""

from __future__ import annotations

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.transpiler import Target

from qadv_qiskit.numerics.rows import Array


class Noise:
    """No errors at all.

    Attributes:
        present: Whether there is any error.
    """

    present: bool = False

    def gate_error(self, name: str, qubits: tuple[int, ...]) -> float:
        """One less the average fidelity of an operation."""
        return 0.0

    def before_readout(self, qubit: int) -> Any:
        """The `QuantumError` that a measurement of the qubit brings with it, or None."""
        return None

    def readout(self, qubit: int) -> Array:
        """The chance of each reading (column) given each state (row)."""
        return np.eye(2)

    def digest(self) -> str:
        """Equal for equal errors, in any process."""
        return ""


class UnknownNoise(Noise):
    """That of an Estimator which tells nothing of itself, so no proof is taken to hold there."""

    present = True


class CalibratedNoise(Noise):
    """The errors that a backend reports."""

    def __init__(self, backend: Any) -> None:
        self._target: Target = backend.target
        self._errors = {
            (name, qubits): getattr(properties, "error", None) or 0.0
            for name in sorted(self._target.operation_names)
            for qubits, properties in self._target[name].items()
        }
        self.present = any(self._errors.values())
        # A Target holds only the mean of a qubit's two readout errors.
        reported = backend.properties() if hasattr(backend, "properties") else None
        self._misread_as_one: dict[int, float] = {}
        for qubit, values in enumerate(getattr(reported, "qubits", ())):
            named = {value.name: value.value for value in values}
            up, down = named.get("prob_meas1_prep0"), named.get("prob_meas0_prep1")
            if up is not None and down is not None and up + down > 0:
                self._misread_as_one[qubit] = up / (up + down)

    def gate_error(self, name: str, qubits: tuple[int, ...]) -> float:
        return self._errors.get((name, qubits), 0.0)

    def readout(self, qubit: int) -> Array:
        both = 2 * self.gate_error("measure", (qubit,))
        up = np.clip(both * self._misread_as_one.get(qubit, 0.5), both - 1, 1)
        down = both - up
        return np.array([[1 - up, up], [down, 1 - down]])

    def digest(self) -> str:
        return hashlib.sha256(repr((self._errors, self._misread_as_one)).encode()).hexdigest()


class ModelNoise(Noise):
    """The errors of an Aer `NoiseModel`. A local one outranks the general one, as in Aer.

    Attributes:
        gates: The names of the operations that have errors.
    """

    present = True

    def __init__(self, model: Any) -> None:
        self._model = model
        self.gates = set(model.noise_instructions)
        self._infidelities: dict[str, float] = {}

    @cached_property
    def _errors(self) -> dict[tuple[str, tuple[int, ...]], Any]:
        """By name and qubits; general errors have no qubits. Aer's tables have no public names."""
        general = {(name, ()): error for name, error in self._model._default_quantum_errors.items()}
        return general | {
            (name, qubits): error
            for name, table in self._model._local_quantum_errors.items()
            for qubits, error in table.items()
        }

    def _error(self, name: str, qubits: tuple[int, ...]) -> Any:
        """The `QuantumError` of an operation, or None."""
        return self._errors.get((name, qubits), self._errors.get((name, ())))

    def gate_error(self, name: str, qubits: tuple[int, ...]) -> float:
        from qiskit.quantum_info import average_gate_fidelity

        if (error := self._error(name, qubits)) is None:
            return 0.0
        if error.id not in self._infidelities:
            self._infidelities[error.id] = 1 - average_gate_fidelity(error.to_quantumchannel())
        return self._infidelities[error.id]

    def before_readout(self, qubit: int) -> Any:
        return self._error("measure", (qubit,))

    def readout(self, qubit: int) -> Array:
        error = self._model._local_readout_errors.get((qubit,), self._model._default_readout_error)
        return np.eye(2) if error is None else error.probabilities

    def digest(self) -> str:
        readouts = {(): self._model._default_readout_error, **self._model._local_readout_errors}
        parts = {key: error.to_quantumchannel().data for key, error in self._errors.items()}
        parts |= {("readout", q): e.probabilities for q, e in readouts.items() if e is not None}
        state = hashlib.sha256()
        for key in sorted(parts):
            state.update(repr(key).encode() + (parts[key].round(12) + 0.0).tobytes())
        return state.hexdigest()


def noise_model_of(simulator: Any) -> ModelNoise | None:
    """The errors of a backend's Aer `NoiseModel`; None if it has none."""
    model = getattr(simulator.options, "noise_model", None)
    return None if model is None or model.is_ideal() else ModelNoise(model)
