"""Real state preparation by a binary tree of uniformly controlled Y rotations.

It is exact for every real vector, signs and tiny amplitudes included.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.numerics.walsh import walsh


def ruler(step: int) -> int:
    """The bit in which the Gray codes of `step` and `step + 1` differ."""
    return ((step + 1) & ~step).bit_length() - 1


def tree_angles(states: Array) -> Array:
    """The 2ⁿ − 1 angles that `append_tree` takes, for each row of real amplitudes."""
    levels = []
    while states.shape[1] > 1:
        zero, one = states[:, 0::2], states[:, 1::2]
        steps = np.arange(zero.shape[1])
        turns = 2 * np.arctan2(one, zero)
        levels.append(walsh(turns)[:, steps ^ steps >> 1] / len(steps))
        states = np.hypot(zero, one)
    return np.hstack(levels[::-1])


def append_level(circuit: QuantumCircuit, angles: Sequence[Any], level: int, width: int) -> None:
    """Turn one of the first `width` qubits, under the control of the `level` above it."""
    wires = circuit.qubits[width - 1 - level : width]
    for step in range(1 << level):
        circuit.ry(angles[(1 << level) - 1 + step], wires[0])
        if level:
            circuit.cx(wires[1 + min(ruler(step), level - 1)], wires[0])


def append_tree(circuit: QuantumCircuit, angles: Sequence[Any], first_level: int = 0) -> None:
    """Prepare a state on all the circuit's qubits from |0…0⟩, the last qubit first."""
    for level in range(first_level, circuit.num_qubits):
        append_level(circuit, angles, level, circuit.num_qubits)


def detours(states: Array, indices: Array) -> Array:
    """For each level, the further turn that would take a row's tree to a basis state instead."""
    turns, rows = [], np.arange(len(states))
    while states.shape[1] > 1:
        zero, one = states[:, 0::2], states[:, 1::2]
        indices, bits = np.divmod(indices, 2)
        turns.append(np.pi * bits - 2 * np.arctan2(one[rows, indices], zero[rows, indices]))
        states = np.hypot(zero, one)
    return np.column_stack(turns[::-1])
