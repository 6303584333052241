"""Dense matrices on a few qubits: applying them, and fusing neighbouring gates into them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qadv_qiskit.circuits.gates import Fixed, Gate
from qadv_qiskit.numerics.rows import Array

BLOCK_QUBITS = 4


def in_a_row(qubits: Sequence[int]) -> bool:
    """Whether a matrix on these qubits can be applied without reordering the amplitudes."""
    return tuple(qubits) == tuple(range(qubits[0], qubits[0] + len(qubits)))


def apply_matrices(matrices: Array, qubits: Sequence[int], states: Array) -> Array:
    """One matrix, or one a column, on any qubits."""
    inner = states.shape[1] << qubits[0]
    if len(matrices) == 1 and in_a_row(qubits) and (inner >= 4 or len(states) <= 64):
        return (matrices @ states.reshape(-1, matrices.shape[1], inner)).reshape(states.shape)
    width = len(states).bit_length() - 1
    count = max(len(matrices), states.shape[1])
    grid = np.broadcast_to(states, (len(states), count)).reshape((2,) * width + (count,))
    axes = [width] * (len(matrices) > 1) + [width - 1 - qubit for qubit in reversed(qubits)]
    order = axes + [axis for axis in range(width + 1) if axis not in axes]
    moved = grid.transpose(order)
    result = (matrices @ moved.reshape(*matrices.shape[:2], -1)).reshape(moved.shape)
    return np.ascontiguousarray(result.transpose(np.argsort(order))).reshape(-1, count)


def _product(gates: Sequence[Fixed], qubits: list[int]) -> Fixed:
    matrix = np.eye(1 << len(qubits), dtype=complex)
    for gate in gates:
        matrix = apply_matrices(gate.matrix[None], [qubits.index(q) for q in gate.qubits], matrix)
    return Fixed(tuple(qubits), None, matrix)


def fused(gates: Iterable[Gate], num_qubits: int) -> Iterator[Gate]:
    """The same circuit, with its fixed gates gathered greedily into blocks."""
    waiting = list(gates)[::-1]
    while waiting:
        members: list[Fixed] = []
        skipped: list[Gate] = []
        inside: set[int] = set()
        blocked: set[int] = set()  # qubits on which a gate was passed over
        while waiting and len(blocked) < num_qubits:
            if len(inside) == BLOCK_QUBITS and inside <= blocked:
                break
            gate = waiting.pop()
            fusible = isinstance(gate, Fixed) and len(gate.qubits) <= BLOCK_QUBITS
            free = blocked.isdisjoint(gate.qubits)
            if free and isinstance(gate, Fixed) and len(inside | {*gate.qubits}) <= BLOCK_QUBITS:
                members.append(gate)
                inside.update(gate.qubits)
            elif free and not fusible and inside.isdisjoint(gate.qubits):
                yield gate
            else:
                skipped.append(gate)
                blocked.update(gate.qubits)
        if members:
            yield _product(members, sorted(inside))
        waiting += skipped[::-1]
