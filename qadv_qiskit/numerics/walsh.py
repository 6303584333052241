"""The Walsh-Hadamard transform, which links diagonal operators to sums of Z strings."""

from functools import cache

import numpy as np

from qadv_qiskit.numerics.rows import Array


def signs(masks: Array, count: int) -> Array:
    """The diagonals of Z strings: (−1)^popcount(mask & i) for i below `count`, a row a mask."""
    return 1.0 - 2 * (np.bitwise_count(masks[:, None] & np.arange(count)) & 1)


@cache
def _table(size: int) -> Array:
    return signs(np.arange(size), size)


def walsh(values: Array) -> Array:
    """The unnormalised transform along the last axis, whose length is a power of two."""
    size = values.shape[-1]
    low = min(size, 32)
    result, done = values.reshape(-1, low) @ _table(low), low
    while done < size:
        step = min(size // done, 32)
        result = _table(step) @ result.reshape(-1, step, done)
        done *= step
    return result.reshape(values.shape)


def z_label(mask: int, num_qubits: int) -> str:
    """The Pauli label with Z on the set bits of `mask`."""
    return format(mask, f"0{num_qubits}b").replace("0", "I").replace("1", "Z")
