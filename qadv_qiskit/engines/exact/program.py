"""Scheduling a gate list into a short list of stages that each act on a whole batch.

Every one-qubit gate becomes Y and Z rotations. A rotation whose angle differs between samples
becomes a Z rotation between fixed gates, so all that differs between samples is a table of phases.
"""

from cmath import phase
from collections.abc import Iterable, Iterator
from math import atan2, cos, pi, remainder, sin
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import Pauli

from qadv_qiskit.circuits.channels import Channel
from qadv_qiskit.circuits.gates import Fixed, Gate, Opaque, Rotation, takes_data
from qadv_qiskit.engines.exact.blocks import fused, in_a_row
from qadv_qiskit.engines.exact.layers import Layers, YRotation
from qadv_qiskit.engines.exact.phases import (
    DataPhase,
    Permutation,
    PermutationGate,
    Phase,
    Phases,
    ZRotation,
)
from qadv_qiskit.models.encodings import check_qubits
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.numerics.walsh import walsh

_H = np.array([[1, 1], [1, -1]], complex) / np.sqrt(2)
_S = np.diag([1, 1j])
_PAULIS = {axis: Pauli(axis.upper()).to_matrix() for axis in "xyz"}
# V such that the rotation about the first axis is V · (that about the second) · V†.
_FRAMES = {("x", "z"): _H, ("y", "z"): _S @ _H, ("x", "y"): _S.conj()}
_NEGLIGIBLE = 1e-15


class Layer(NamedTuple):
    """One of the program's `Layers`."""

    number: int


Piece = YRotation | ZRotation | PermutationGate | Rotation | Fixed | Opaque
Stage = Layer | Phase | DataPhase | Permutation | Fixed | Opaque


def _reframed(gates: Iterable[Gate]) -> Iterator[Gate]:
    """The gates, with data rotations about Z and the other rotations about Y or Z."""
    for gate in gates:
        if isinstance(gate, Rotation):
            axis = "z" if gate.angle.varying else "y"
            if (frame := _FRAMES.get((gate.axis, axis))) is not None:
                yield Fixed(gate.qubits, None, frame.conj().T)
                yield gate._replace(axis=axis)
                yield Fixed(gate.qubits, None, frame)
                continue
        yield gate


def _euler(qubit: int, matrix: Array) -> Iterator[Piece]:
    """A one-qubit matrix as Z, Y and Z rotations, leaving out those that do nothing."""
    a, b, c, d = matrix.ravel().tolist()
    if abs(a) < _NEGLIGIBLE:
        yield PermutationGate((qubit,), "x")
        a, b, c, d = b, a, d, c
    middle, after = 2 * atan2(abs(c), abs(a)), phase(c) - phase(a)
    if middle < _NEGLIGIBLE:
        middle, before, after = 0.0, phase(d) - phase(a), 0.0
    else:
        before = phase(d) - phase(c) if abs(a) > abs(c) else phase(-b) - phase(a)
    if abs(remainder(after, 2 * pi)) > pi / 2:
        before, middle, after = before + pi, -middle, after + pi
    for kind, angle in ((ZRotation, before), (YRotation, middle), (ZRotation, after)):
        if abs(angle := remainder(angle, 2 * pi)) > _NEGLIGIBLE:
            yield kind((qubit,), angle)


def _wide_pieces(gate: Fixed) -> Iterator[Piece]:
    if getattr(gate.operation, "name", "") in ("cx", "swap"):
        yield PermutationGate(gate.qubits, gate.operation.name)
    elif np.count_nonzero(gate.matrix) == np.count_nonzero(diagonal := gate.matrix.diagonal()):
        for mask, angle in enumerate(-2 * walsh(np.angle(diagonal)) / len(diagonal)):
            if mask and abs(angle) > _NEGLIGIBLE:
                yield ZRotation(tuple(q for i, q in enumerate(gate.qubits) if mask >> i & 1), angle)
    else:
        yield gate


def _pieces(gates: Iterable[Gate]) -> Iterator[Piece]:
    """The circuit in the pieces that stages hold. Neighbouring fixed gates on a qubit merge."""
    waiting: dict[int, Array] = {}
    for gate in _reframed(gates):
        assert not isinstance(gate, Channel)  # those go to the noisy simulators
        if isinstance(gate, Fixed) and len(gate.qubits) == 1:
            earlier = waiting.get(gate.qubits[0])
            waiting[gate.qubits[0]] = gate.matrix if earlier is None else gate.matrix @ earlier
            continue
        assert not isinstance(gate, Channel), "noisy circuits have a simulator of their own"
        for qubit in gate.qubits:
            if qubit in waiting:
                yield from _euler(qubit, waiting.pop(qubit))
        yield from _wide_pieces(gate) if isinstance(gate, Fixed) else (gate,)
    for qubit, matrix in waiting.items():
        yield from _euler(qubit, matrix)


def _kind(piece: Piece) -> str:
    if isinstance(piece, Rotation):
        return "layer" if piece.axis == "y" else "run"
    if isinstance(piece, YRotation):
        return "layer"
    return "run" if isinstance(piece, ZRotation | PermutationGate) else "alone"


def _schedule(gates: Iterable[Gate], num_qubits: int) -> list[tuple[str, list[Any]]]:
    """Put each piece in the earliest stage that can hold it.

    A "layer" holds Y rotations, and a "run" diagonal and permutation gates. The rest stand "alone".
    """
    stages: list[tuple[str, list[Any]]] = []
    last = [0] * num_qubits
    for piece in _pieces(gates):
        kind, place = _kind(piece), max([last[qubit] for qubit in piece.qubits])
        while place < len(stages) and (kind == "alone" or stages[place][0] != kind):
            place += 1
        if place == len(stages):
            stages.append((kind, []))
        stages[place][1].append(piece)
        for qubit in piece.qubits:
            last[qubit] = place
    return stages


def _takes_data(stage: Stage) -> bool:
    return isinstance(stage, DataPhase) or takes_data(stage)


class Program:
    """The stages of a circuit, for any weights and inputs.

    Attributes:
        first_varying: The first stage that depends on the data.
        differentiated: The stages that give a derivative, by whether the weights' are wanted.
        work: The time for one state to pass through, in the multiply-adds of a matrix product.
    """

    def __init__(self, gates: Iterable[Gate], num_qubits: int) -> None:
        check_qubits(num_qubits)
        schedule = _schedule(gates, num_qubits)
        self.layers = Layers([p for kind, p in schedule if kind == "layer"], num_qubits)
        self.phases = Phases([p for kind, p in schedule if kind == "run"], num_qubits)
        runs, numbers = iter(self.phases.stages), iter(range(len(schedule)))
        self.stages: list[Stage] = []
        for kind, pieces in schedule:
            if kind == "layer":
                self.stages.append(Layer(next(numbers)))
            else:
                self.stages += next(runs) if kind == "run" else pieces
        varying = [i for i, stage in enumerate(self.stages) if _takes_data(stage)]
        self.first_varying = min(varying, default=len(self.stages))
        data = {i for i, stage in enumerate(self.stages) if isinstance(stage, DataPhase | Opaque)}
        trained = {i for i, stage in enumerate(self.stages) if self._is_trained(stage)}
        self.differentiated = {False: data, True: data | trained}
        self.work = (4 + sum(map(self._relative_time, self.stages))) * (32 << num_qubits)

    def _relative_time(self, stage: Stage) -> float:
        """Its time, in that of one factor of a layer."""
        if isinstance(stage, Layer):
            return 0.5 + len(self.layers.active[stage.number])
        if isinstance(stage, Fixed | Opaque):
            return max(2, 2 ** (len(stage.qubits) - 3)) + 2 * (not in_a_row(stage.qubits))
        return 0.5

    def _is_trained(self, stage: Stage) -> bool:
        if isinstance(stage, Layer):
            return bool(self.layers.trained[stage.number])
        return isinstance(stage, Phase) and stage.trained


def _frozen(gate: Gate, angles: Array) -> Gate:
    """The gate as a fixed one, unless it depends on the data."""
    if isinstance(gate, Rotation) and not gate.angle.varying:
        half = angles[gate.angle.position] / 2
        return Fixed(gate.qubits, None, cos(half) * np.eye(2) - 1j * sin(half) * _PAULIS[gate.axis])
    if isinstance(gate, Opaque) and not takes_data(gate):
        values = [angles[angle.position] for angle in gate.angles.values()]
        return Fixed(gate.qubits, None, gate.matrix(values))
    return gate


def frozen_program(gates: Iterable[Gate], num_qubits: int, angles: Array) -> Program:
    """A program for one set of weights, in which more gates merge on each qubit."""
    return Program([_frozen(gate, angles) for gate in gates], num_qubits)


def frozen_programs(gates: Iterable[Gate], num_qubits: int, angles: Array) -> list[Program]:
    """Programs for one set of weights, whose gates can merge further: by qubit, and in blocks."""
    frozen = list(_reframed(_frozen(gate, angles) for gate in gates))
    return [Program(some, num_qubits) for some in (frozen, fused(frozen, num_qubits))]
