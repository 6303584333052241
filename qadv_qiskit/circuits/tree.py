"""Real state preparation by a binary tree of uniformly controlled Y rotations.

It is exact for every real vector, signs and tiny amplitudes included.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.circuits.walsh import walsh
from qadv_qiskit.rows import Array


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


def append_tree(circuit: QuantumCircuit, angles: Sequence[Any], first_level: int = 0) -> None:
    """Prepare a state on all the circuit's qubits from |0…0⟩, the last qubit first."""
    for level in range(first_level, circuit.num_qubits):
        target = circuit.num_qubits - 1 - level
        for step in range(1 << level):
            circuit.ry(angles[(1 << level) - 1 + step], target)
            if level:
                circuit.cx(target + 1 + min(ruler(step), level - 1), target)
