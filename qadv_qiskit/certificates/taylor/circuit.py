"""The simulator's stages, grouped into layers that take data and fixed segments between them.

Vectors here are stacks shaped (vectors, boxes, amplitudes), so that each one is contiguous.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qadv_qiskit.circuits.gates import Gate, light_cone
from qadv_qiskit.engines.exact.adjoint import STORE_BYTES, Bound, Pass
from qadv_qiskit.engines.exact.phases import DataPhase
from qadv_qiskit.engines.exact.program import frozen_program
from qadv_qiskit.models.readouts import Readout
from qadv_qiskit.numerics.rows import Array

# Up to these many amplitudes, one product with a matrix beats running the stages.
DENSE_SEGMENT, DENSE_OBSERVABLE = 64, 256


def _as_columns(vectors: Array) -> Array:
    return np.ascontiguousarray(vectors.reshape(-1, vectors.shape[-1]).T)


def _as_stack(columns: Array, like: Array) -> Array:
    return np.ascontiguousarray(columns.T, complex).reshape(like.shape)


def _times(vectors: Array, matrix: Array) -> Array:
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(vectors.shape)


class Segment:
    """Neighbouring stages that take no data."""

    def __init__(self, run: Pass, stages: slice, size: int, dense: bool) -> None:
        self._run, self._stages = run, stages
        self._matrix = self.on_columns(np.eye(size, dtype=complex)) if dense else None

    def on_columns(self, states: Array, undo: bool = False) -> Array:
        """The segment, or its inverse, on states laid out as the simulator has them."""
        return self._run.through(self._stages, states, undo)

    def apply(self, vectors: Array, undo: bool = False) -> Array:
        """The segment, or its inverse, on a stack."""
        if self._matrix is not None:
            return _times(vectors, self._matrix.conj() if undo else self._matrix.T)
        if not vectors.size:
            return vectors
        return _as_stack(self.on_columns(_as_columns(vectors), undo), vectors)


class DataLayer(NamedTuple):
    """A fixed segment, and then the diagonal exp(−i·Σ angle·generator).

    Attributes:
        generators: One for each of `stage.positions`, (angles, amplitudes).
    """

    before: Segment
    stage: DataPhase
    generators: Array


class LayeredCircuit:
    """A circuit with its weights in place, and the observables that read it.

    Args:
        shared: The values of the angles that take no data, as one column.

    Attributes:
        size: The number of amplitudes.
        work: The time for one state to pass through, in multiply-adds.
    """

    def __init__(self, gates: Sequence[Gate], shared: Array, readout: Readout) -> None:
        self.readout, self.size = readout, 1 << readout.num_qubits
        needed = light_cone(gates, readout.basis)
        program = frozen_program(needed, readout.num_qubits, shared[:, 0])
        self.work = program.work
        self._run = Pass(Bound(program, shared, self.size), np.empty((0, 1)))
        stages = program.stages
        self.stages = {i: stage for i, stage in enumerate(stages) if isinstance(stage, DataPhase)}
        after_data = slice(max(self.stages, default=-1) + 1, None)
        self._tail = Segment(self._run, after_data, self.size, dense=False)
        self._observables: dict[bytes, Array] = {}

    @cached_property
    def layers(self) -> list[DataLayer]:
        """In time order."""
        dense = self.size <= DENSE_SEGMENT and 16 * self.size**2 * len(self.stages) < STORE_BYTES
        generators = {id(stage): stage.generators() for stage in set(self.stages.values())}
        layers, start = [], 0
        for place, stage in self.stages.items():
            before = Segment(self._run, slice(start, place), self.size, dense)
            layers.append(DataLayer(before, stage, generators[id(stage)]))
            start = place + 1
        return layers

    def _observe_columns(self, states: Array, weights: Array) -> Array:
        images = self.readout.apply(self._tail.on_columns(states), weights)
        return self._tail.on_columns(np.ascontiguousarray(images), undo=True)

    def _observable(self, weights: Array) -> Array:
        if (matrix := self._observables.get(weights.tobytes())) is None:
            matrix = self._observe_columns(np.eye(self.size, dtype=complex), weights[None])
            if matrix.nbytes * len(self._observables) < STORE_BYTES:
                self._observables[weights.tobytes()] = matrix
        return matrix

    def observe(self, vectors: Array, weights: Array) -> Array:
        """Σ weight·observable, without the bias, on vectors just after the last data layer.

        `weights` has a row for each box. Equal rows should stand together.
        """
        if self.size > DENSE_OBSERVABLE:
            by_column = np.tile(weights, (len(vectors), 1))
            return _as_stack(self._observe_columns(_as_columns(vectors), by_column), vectors)
        changes = np.flatnonzero((weights[1:] != weights[:-1]).any(axis=1)) + 1
        images = np.empty_like(vectors)
        for start, stop in zip([0, *changes], [*changes, len(weights)], strict=True):
            matrix = self._observable(weights[start])
            images[:, start:stop] = _times(vectors[:, start:stop], matrix.T)
        return images
