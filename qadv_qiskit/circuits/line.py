"""Real state preparation on a line of qubits, with half the steps of the tree.

A real two-qubit state is a quaternion, and so an SU(2) matrix W applied to one half of a Bell
pair. A real state of k + 2 qubits is then a uniformly controlled W with k controls, which takes
2ᵏ − 1 CZ gates if a diagonal may be left over. On the Bell pair that diagonal is just a real
state of k + 1 qubits, so the construction repeats.

The control of a CZ may be any parity of the controls. A far control is therefore XORed along the
line to the target's neighbour, and the nearest controls are given the most frequent turns.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.circuits.tree import ruler
from qadv_qiskit.numerics.rows import Array, chunks

_EIGHTH = np.exp(0.25j * np.pi)


def _paths(controls: int, inset: int) -> list[range]:
    """The wires from each control to the target's neighbour, shortest first.

    The target has moved `inset` places in from the end, to wire `controls − inset`.
    """
    target = controls - inset
    left = [range(wire, target) for wire in range(target)]
    right = [range(wire, target, -1) for wire in range(target + 1, controls + 1)]
    return sorted(left + right, key=len)


def _level_cost(controls: int, inset: int) -> int:
    turns = enumerate(_paths(controls, inset))
    return 2 + 6 * inset + sum((2 * len(path) - 1) << (controls - 1 - r) for r, path in turns)


@cache
def _inset(controls: int) -> int:
    return min(range(controls + 1), key=lambda inset: _level_cost(controls, inset))


def line_cost(width: int) -> int:
    """Two-qubit gates in `append_line`."""
    return sum(_level_cost(controls, _inset(controls)) for controls in range(width - 1))


def line_parameters(width: int) -> int:
    """How many angles `append_line` takes."""
    return (1 << width) + width - 2


def append_line(circuit: QuantumCircuit, wires: Sequence[int], angles: Sequence[Any]) -> None:
    """Prepare a state from |0…0⟩ with gates only between neighbours in `wires`.

    The first wire is the lowest bit of an amplitude's index.
    """
    circuit.ry(angles[0], wires[0])
    extend_line(circuit, wires, iter(angles[1:]), prepared=1)


def extend_line(
    circuit: QuantumCircuit, wires: Sequence[int], angles: Iterator[Any], prepared: int
) -> None:
    """Spread a state of the first `prepared` wires over all, by the angles of `reduce_line`."""
    for controls in range(prepared - 1, len(wires) - 1):
        _append_level(circuit, wires, angles, controls)


def _append_level(
    circuit: QuantumCircuit, wires: Sequence[int], angles: Iterator[Any], controls: int
) -> None:
    """Bring in one more wire: make a Bell pair, apply the uniformly controlled W, and decode."""
    old, new = wires[controls], wires[controls + 1]
    inset, paths = _inset(controls), _paths(controls, _inset(controls))
    target = wires[controls - inset]
    swaps = list(pairwise(wires[controls - hop] for hop in range(inset + 1)))
    circuit.s(old)
    circuit.h(old)
    circuit.cx(old, new)
    for pair in swaps:
        circuit.swap(*pair)
    for step in range(1 << controls):
        for _ in range(2):
            circuit.rz(next(angles), target)
            circuit.sx(target)
        if (rank := ruler(step)) < controls:
            path = [wires[wire] for wire in paths[rank]]
            for pair in pairwise(path):
                circuit.cx(*pair)
            circuit.cz(path[-1], target)
            if rank >= controls - 2:  # the quarter turns of the others come in fours
                circuit.sdg(path[-1])
            for pair in reversed(list(pairwise(path))):
                circuit.cx(*pair)
    circuit.rz(next(angles), target)
    for pair in reversed(swaps):
        circuit.swap(*pair)
    circuit.cx(new, old)
    circuit.h(new)
    circuit.sdg([old, new])


def _phase(values: Array) -> Array:
    size = np.abs(values)
    return np.divide(values, size, out=np.ones_like(values), where=size > 1e-150)


def _demultiplex(alpha: Array, beta: Array, gates: list[tuple[Array, Array]]) -> Array:
    """Split W = [[α, −β*], [β, α*]], given for each setting of the controls (the first axis).

    Appends one-qubit gates in time order, which go between exp(¼iπ·Z·Z) gates, and returns δ:
    the circuit, applied after diag(δ, δ*), is W.
    """
    if len(alpha) == 1:
        gates.append((alpha[0], beta[0]))
        return np.ones_like(alpha)
    half = len(alpha) // 2
    a0, b0, a1, b1 = alpha[:half], beta[:half], alpha[half:], beta[half:]
    # W₀ = u·d·v·r and W₁ = u·d†·v·r†, where r makes r†·W₁†·W₀·r† = v†·(iZ)·v traceless.
    ratio_alpha, ratio_beta = a1.conj() * a0 + b1.conj() * b0, a1 * b0 - b1 * a0
    r = np.sqrt(-1j * _phase(ratio_alpha))
    v_alpha = np.sqrt((1 + np.abs(ratio_alpha)) / 2)
    v_beta = 0.5j * ratio_beta / v_alpha
    a0, b0 = a0 * r.conj(), b0 * r.conj()
    u_alpha = (a0 * v_alpha + b0.conj() * v_beta) * _EIGHTH.conj()
    u_beta = (b0 * v_alpha - a0.conj() * v_beta) * _EIGHTH.conj()
    later: list[tuple[Array, Array]] = []
    left = _demultiplex(u_alpha, u_beta, later)
    left = _demultiplex(left * v_alpha, left.conj() * v_beta, gates)
    gates += later
    return np.concatenate([left * r, left * r.conj()])


@cache
def _order(controls: int) -> Array:
    """For each setting of the parities that the circuit uses, the setting of the controls."""
    settings, target = np.arange(1 << controls), controls - _inset(controls)
    parities = np.zeros_like(settings)
    for rank, path in enumerate(_paths(controls, _inset(controls))):
        mask = sum(1 << (wire - (wire > target)) for wire in path)
        parities |= (np.bitwise_count(settings & mask).astype(int) & 1) << rank
    return np.argsort(parities)


def _reduce(states: Array, prepared: int) -> Array:
    """`reduce_line` for states that are columns, with the angles below the smaller states."""
    levels = []
    while len(states) > 1 << prepared:
        order = _order(len(states).bit_length() - 3)
        (s00, s01), (s10, s11) = states.reshape(2, 2, len(order), -1)[:, :, order]
        size = np.hypot(np.hypot(s00, s01), np.hypot(s10, s11))
        empty = size < 1e-150
        scale = 1 / np.where(empty, 1, size)
        gates: list[tuple[Array, Array]] = []
        alpha = np.where(empty, 1, (s00 + 1j * s10) * scale)
        left = size * _demultiplex(alpha, (1j * s01 - s11) * scale, gates)
        states = np.empty((2, *left.shape))
        states[:, order] = left.real, left.imag
        states = states.reshape(-1, left.shape[1])
        alpha, beta = np.array(gates).swapaxes(0, 1)
        first, second = np.angle(alpha), np.angle(beta)
        before, after = -first - second, second - first + np.pi
        before[1:] += after[:-1] - np.pi / 2
        tilt = 2 * np.arctan2(np.abs(beta), np.abs(alpha)) + np.pi
        levels += [after[-1:], np.stack([before, tilt], axis=1).reshape(-1, left.shape[1])]
    return np.concatenate([states, *levels[::-1]])


def reduce_line(states: Array, prepared: int) -> tuple[Array, Array]:
    """The state of `prepared` wires, and the angles, from which `extend_line` makes each row."""
    parts = [_reduce(states[rows].T, prepared).T for rows in chunks(len(states), 512)]
    smaller, angles = np.split(np.concatenate(parts), [1 << prepared], axis=1)
    return smaller, angles


def line_angles(states: Array) -> Array:
    """The angles that `append_line` takes, for each row of real amplitudes."""
    first, angles = reduce_line(states, prepared=1)
    return np.hstack([2 * np.arctan2(first[:, 1:], first[:, :1]), angles])
