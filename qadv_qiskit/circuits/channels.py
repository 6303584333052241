"""Quantum channels, ρ → Σ K·ρ·K†, and the instructions of Qiskit and Aer that hold them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Instruction
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Choi, SuperOp

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array

# How far a channel may be from keeping the trace, or from being positive. Qiskit drops the Kraus
# operators whose weight is under 1e-8, and published channels come in single precision.
_TOLERANCE = 1e-5
_ROUNDING = 1e-13


class Channel(NamedTuple):
    """A step that is not unitary. `kraus` is (operators, size, size), and keeps the trace."""

    qubits: tuple[int, ...]
    kraus: Array

    @property
    def operation(self) -> Instruction:
        """The channel as an instruction that Qiskit, Aer and QPY all take."""
        return Instruction("kraus", len(self.qubits), 0, list(self.kraus))


def is_channel(operation: Any) -> bool:
    """Whether an instruction holds a channel.

    Qiskit appends a `SuperOp`, `Choi`, `PTM` or the like to a circuit as "kraus".
    """
    return operation.name in ("kraus", "superop") or hasattr(operation, "_quantum_error")


def kraus_operators(operation: Any) -> Array:
    """The Kraus operators of an instruction for which `is_channel` holds.

    Raises:
        InputError: If they are no quantum channel on the instruction's qubits.
    """
    size = 1 << operation.num_qubits
    try:
        if operation.name == "kraus":
            kraus = np.array(operation.params, complex)
        elif operation.name == "superop":
            kraus = kraus_of(SuperOp(operation.params[0]))
        else:  # Aer's errors have no public name inside their instruction
            kraus = kraus_of(operation._quantum_error.to_quantumchannel())
    except (QiskitError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the channel {operation.name!r}: {error}") from None
    if kraus.shape[1:] != (size, size) or not np.isfinite(kraus).all():
        raise InputError(
            f"A channel on {operation.num_qubits} qubit(s) needs finite Kraus operators of shape "
            f"({size}, {size}), got shape {kraus.shape[1:]}."
        )
    return _trace_preserving(kraus)


def kraus_of(channel: SuperOp) -> Array:
    """Kraus operators that are right to rounding. Qiskit's own are right only to 1e-8."""
    weights, vectors = np.linalg.eigh(Choi(channel).data)
    if weights[0] < -_TOLERANCE:
        raise InputError("A channel must be completely positive, but this one is not.")
    kept = weights > 1e-15
    size = channel.dim[0]
    return (vectors[:, kept] * np.sqrt(weights[kept])).T.reshape(-1, size, size).mT.copy()


def _trace_preserving(kraus: Array) -> Array:
    """The operators, scaled so that Σ K†K is the identity. Certificates rely on that."""
    stacked = kraus.reshape(-1, kraus.shape[2])
    total = stacked.conj().T @ stacked
    deviation = np.abs(total - np.eye(len(total))).max()
    if deviation > _TOLERANCE:
        raise InputError(
            f"A channel must keep the trace, but Σ K†K is {deviation:.2g} away from the identity."
        )
    if deviation < _ROUNDING:
        return kraus
    values, vectors = np.linalg.eigh(total)
    return kraus @ (vectors / np.sqrt(values)) @ vectors.conj().T
