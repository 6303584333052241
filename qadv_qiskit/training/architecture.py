"""From a `QuantumClassifier`'s options and its data to the untrained `Model`."""

from __future__ import annotations

from dataclasses import dataclass, fields
from math import ceil, sqrt
from typing import Any

import numpy as np
from qiskit.circuit import CircuitError, Parameter, QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.exceptions import QiskitError

from qadv_qiskit.errors import InputError, InputTypeError, check_count, check_number
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.parameters import without_raw_feature_vector
from qadv_qiskit.models.readouts import Readout, Table
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.training.readouts import (
    MAX_TABLE_QUBITS,
    NAMED,
    ReadoutKind,
    Register,
    bits_for,
    observed_qubits,
    readout_kind,
)
from qadv_qiskit.training.reduction import uncentred_components

_DEFAULT_QUBITS = 8


@dataclass(frozen=True)
class Architecture:
    """The options of a `QuantumClassifier` that say what is trained, under the same names.

    Attributes:
        takes_states: Whether the data are quantum states, which are never reduced.
    """

    num_qubits: int | None
    reps: int
    entanglement: Any
    readout: Any
    readout_qubit: int
    n_components: int | None
    feature_map: QuantumCircuit | None
    ansatz: QuantumCircuit | None
    init_scale: float
    takes_states: bool

    @classmethod
    def of(cls, classifier: Any, takes_states: bool) -> Architecture:
        """The options that a classifier holds."""
        options = vars(classifier) | {"takes_states": takes_states}
        return cls(**{field.name: options[field.name] for field in fields(cls)})

    def _given_width(self) -> int | None:
        widths = {}
        if self.num_qubits is not None:
            widths["num_qubits"] = check_count("num_qubits", self.num_qubits)
        for name in ("feature_map", "ansatz"):
            if (circuit := getattr(self, name)) is not None:
                if not isinstance(circuit, QuantumCircuit):
                    raise InputTypeError(f"{name} must be a QuantumCircuit, got {circuit!r}.")
                widths[name] = circuit.num_qubits
        if (observed := observed_qubits(self.readout)) is not None:
            widths["readout"] = observed
        if len(set(widths.values())) > 1:
            raise InputError(f"These disagree on the number of qubits: {widths}.")
        return next(iter(widths.values()), None)

    def _readout_kind(self, classes: int) -> ReadoutKind:
        if self.readout is not None:
            return readout_kind(self.readout)
        fits = (self._given_width() or bits_for(classes)) <= MAX_TABLE_QUBITS
        return NAMED["table" if classes > 2 and fits and not self.readout_qubit else "outcomes"]

    def width(self, features: int, classes: int) -> int:
        """The number of qubits."""
        first = check_count("readout_qubit", self.readout_qubit, 0)
        needed = first + self._readout_kind(classes).qubits(classes)
        if self.n_components is not None:
            needed_by_data = bits_for(check_count("n_components", self.n_components))
        elif self.takes_states:
            needed_by_data = bits_for(features)
        else:
            needed_by_data = min(bits_for(features), _DEFAULT_QUBITS)
        width = self._given_width() or max(needed_by_data, needed)
        if width < needed:
            raise InputError(
                f"Reading {classes} classes from qubit {first} on needs {needed} qubits, "
                f"but there are {width}."
            )
        return width

    def _circuit(self, width: int) -> tuple[QuantumCircuit, tuple[Parameter, ...] | None]:
        """The circuit, and the Parameters that take the features, if any do."""
        try:
            circuit = self.ansatz
            if circuit is None:
                reps = check_count("reps", self.reps, 0)
                circuit = efficient_su2(width, reps=reps, entanglement=self.entanglement)
            if self.feature_map is None:
                return circuit, None
            whole = self.feature_map.compose(circuit)
            return without_raw_feature_vector(whole, tuple(self.feature_map.parameters))
        except (CircuitError, QiskitError) as error:
            raise InputError(f"Cannot build the circuit: {error.message}") from None

    def _components(self, features: int, readout: Readout, weights: int) -> int | None:
        """How many principal components are encoded; None if the features themselves are."""
        amplitudes = 1 << readout.num_qubits
        if self.n_components is not None:
            if self.n_components > min(features, amplitudes):
                raise InputError(
                    f"n_components={self.n_components} is more than the {features} features or "
                    f"the {amplitudes} amplitudes."
                )
            return self.n_components
        if self.takes_states or features <= min(amplitudes, 1 << _DEFAULT_QUBITS):
            return None
        count = amplitudes
        if isinstance(readout, Table) and len(readout) > 1:
            # A class's score is a quadratic form, with k²/2 entries for k components. The table and
            # the circuit set about as many as they have numbers. The rest only help an attacker.
            count = min(count, ceil(sqrt(2 * (amplitudes + weights))) + 2)
        return count if count < features else None

    def untrained(self, rows: Array, classes: Array, random: np.random.Generator) -> Model:
        """The model with its first weights. It takes only rows as wide as these."""
        features = rows.shape[1]
        width = self.width(features, len(classes))
        circuit, inputs = self._circuit(width)
        count = circuit.num_parameters - len(inputs or ())
        weights = random.normal(0, check_number("init_scale", self.init_scale), count)
        register = Register(len(classes), width, self.readout_qubit, random)
        readout = self._readout_kind(len(classes)).make(register)
        if self.n_components is not None and (inputs or self.takes_states):
            raise InputError(
                "n_components goes with amplitude-encoded rows, not with states or a feature_map. "
                "Before a feature_map, put PCA in a Pipeline."
            )
        components = None if inputs else self._components(features, readout, count)
        return Model(
            circuit,
            readout,
            weights=weights,
            inputs=inputs,
            classes=classes,
            reducer=None if components is None else uncentred_components(rows, components),
            num_features=features,
        )
