"""The readouts that a `QuantumClassifier` can start from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError, SizeError, check_choice
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import Readout, Table, as_readout
from qadv_qiskit.models.readouts.paulis import outcome_projectors
from qadv_qiskit.numerics.walsh import z_label

MAX_TABLE_QUBITS = 12


def bits_for(count: int) -> int:
    """The fewest qubits that have `count` outcomes."""
    return max(1, (count - 1).bit_length())


@dataclass(frozen=True)
class Register:
    """What a readout is made for: the classes, the qubits, and the first qubit that is read."""

    classes: int
    num_qubits: int
    first: int
    random: np.random.Generator


def _one_z_each(register: Register) -> list[str]:
    qubits = range(register.first, register.first + _z_count(register.classes))
    return [z_label(1 << qubit, register.num_qubits) for qubit in qubits]


def _z_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def _outcomes(register: Register) -> Any:
    if register.classes == 2:  # the difference of the two chances
        return _one_z_each(register)
    qubits = range(register.first, register.first + bits_for(register.classes))
    return outcome_projectors(qubits, register.num_qubits)[: register.classes]


def _table(register: Register) -> Table:
    if register.num_qubits > MAX_TABLE_QUBITS:
        raise SizeError(
            f"A table has a score for each outcome, so it takes at most {MAX_TABLE_QUBITS} qubits, "
            f'not {register.num_qubits}. Use readout="outcomes".'
        )
    # Not zeros: the circuit would have no gradient, and on a device nothing to measure or price.
    shape = _z_count(register.classes), 1 << register.num_qubits
    return Table(register.random.normal(0, 0.01, shape))


@dataclass(frozen=True)
class ReadoutKind:
    """How many qubits a readout reads for some number of classes, and how it is made."""

    qubits: Callable[[int], int]
    observables: Callable[[Register], Any]

    def make(self, register: Register) -> Readout:
        """The untrained readout."""
        readout = as_readout(self.observables(register), register.num_qubits)
        if max(len(readout), 2) != register.classes:
            raise InputError(
                f"readout has {len(readout)} observable(s), but y has {register.classes} classes. "
                "Give one for each class, or one in all for two classes."
            )
        return readout


NAMED = {
    "table": ReadoutKind(bits_for, _table),
    "outcomes": ReadoutKind(bits_for, _outcomes),
    "z": ReadoutKind(_z_count, _one_z_each),
}


def readout_kind(readout: Any) -> ReadoutKind:
    """The kind for a name, or for the user's observables. Pauli labels are in capitals."""
    if isinstance(readout, str) and not set(readout) <= set("IXYZ+-"):
        check_choice("readout", readout, NAMED)
        return NAMED[readout]
    return ReadoutKind(lambda classes: 1, lambda register: readout)


def observed_qubits(readout: Any) -> int | None:
    """The width of the user's observables. None for a named readout, which fits any."""
    if isinstance(readout, str) and readout_kind(readout) in NAMED.values():
        return None
    first = readout[0] if isinstance(readout, list | tuple) and readout else readout
    if isinstance(first, dict):
        first = next(iter(first), None)
    if isinstance(first, str):
        return len(first.lstrip("+-"))
    if isinstance(first, np.ndarray) and first.ndim > 1:
        return bits_for(first.shape[-1])
    return getattr(first, "num_qubits", None)


def margin_reach(model: Model) -> float:
    """Half the range of a margin: 1 for a Pauli observable, or for the chances of outcomes."""
    low, high = model.readout.span(model.decision.contest(0, 1).weights)
    return (high - low) / 2 or 1.0
