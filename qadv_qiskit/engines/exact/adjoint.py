"""Running a program forwards on states, and backwards on their duals, M·ψ, for derivatives."""

from __future__ import annotations

import numpy as np

from qadv_qiskit.circuits.gates import Angle, Fixed, Opaque
from qadv_qiskit.engines.exact.blocks import apply_matrices
from qadv_qiskit.engines.exact.layers import apply_factor, environment
from qadv_qiskit.engines.exact.phases import DataPhase, Permutation, Phase
from qadv_qiskit.engines.exact.program import Layer, Program, Stage
from qadv_qiskit.numerics.rows import Array

# The most that is stored of states or of tables. Past it, each is recomputed when needed.
STORE_BYTES = 128 << 20


class Bound:
    """A program with its weights in place."""

    def __init__(self, program: Program, angles: Array, size: int) -> None:
        self.program, self.angles = program, angles
        self.factors = program.layers.factors(angles[:, 0])
        count = program.phases.count
        small = 0 < 16 * size * count <= STORE_BYTES
        self._tables = program.phases.tables(angles[:, 0], 0, count) if small else None

    def table(self, number: int, undo: bool) -> Array:
        """One of the shared diagonals, or its inverse."""
        if self._tables is None:
            table = self.program.phases.tables(self.angles[:, 0], number, number + 1)[0]
        else:
            table = self._tables[number]
        return table.conj() if undo else table


class Pass:
    """One batch on its way through a bound program. States are columns, in C order.

    Args:
        varying: The angles that differ between samples, (angles, batch).
    """

    def __init__(self, bound: Bound, varying: Array) -> None:
        self._bound, self._layers = bound, bound.program.layers
        self._stages = bound.program.stages
        self._varying = varying
        self._tables: dict[int, Array] = {}
        self._stored_states: dict[int, Array] = {}

    def _table(self, stage: DataPhase | Opaque) -> Array:
        if (table := self._tables.get(id(stage))) is None:
            if isinstance(stage, DataPhase):
                table = stage.table(self._varying)
            else:
                table = np.array([stage.matrix(point) for point in self._points(stage)])
            if table.nbytes * len(self._tables) < STORE_BYTES:
                self._tables[id(stage)] = table
        return table

    def _points(self, gate: Opaque) -> Array:
        """The gate's free parameters, a row for each sample or one for all."""
        columns = [
            (self._varying if angle.varying else self._bound.angles)[angle.position]
            for angle in gate.angles.values()
        ]
        return np.column_stack(np.broadcast_arrays(*columns))

    def _apply(self, stage: Stage, states: Array, undo: bool = False) -> Array:
        if isinstance(stage, Layer):
            for index in self._layers.active[stage.number]:
                factor = self._bound.factors[index][stage.number]
                states = apply_factor(
                    factor.T if undo else factor, self._layers.groups[index], states
                )
            return states
        if isinstance(stage, Permutation):
            return states.take(stage.target if undo else stage.source, axis=0)
        if isinstance(stage, Phase):
            return states * self._bound.table(stage.number, undo)
        if isinstance(stage, DataPhase):
            return states * (self._table(stage).conj() if undo else self._table(stage))
        matrices = stage.matrix[None] if isinstance(stage, Fixed) else self._table(stage)
        return apply_matrices(matrices.conj().mT if undo else matrices, stage.qubits, states)

    def forward(self, states: Array, weights: bool | None = None) -> Array:
        """U·states. Before `derivatives`, pass the same `weights`, to keep the states it needs."""
        kept = () if weights is None else self._bound.program.differentiated[weights]
        size = 16 * len(states) * max(states.shape[1], self._varying.shape[1])
        fits = size * len(kept) <= STORE_BYTES
        for index, stage in enumerate(self._stages):
            states = self._apply(stage, states)
            if fits and index in kept:
                self._stored_states[index] = states
        return states

    def backward(self, duals: Array) -> Array:
        """U†·duals."""
        return self.through(slice(None), duals, undo=True)

    def through(self, part: slice, states: Array, undo: bool = False) -> Array:
        """Apply only a part of the program's stages, or the inverse of that part."""
        stages = self._stages[part]
        for stage in reversed(stages) if undo else stages:
            states = self._apply(stage, states, undo)
        return states

    def derivatives(
        self, states: Array, duals: Array, *, weights: bool, separate: bool = False
    ) -> tuple[Array, Array]:
        """The derivatives of ⟨ψ|M|ψ⟩ by the shared angles and by the varying ones.

        Args:
            states: What `forward` returned.
            weights: Whether the shared angles are wanted.
            separate: Give those a column a sample, in place of their sum.
        """
        program = self._bound.program
        found = _Derivatives(self._bound, len(self._varying), duals.shape, weights, separate)
        first = 0 if weights else program.first_varying
        for index in reversed(range(first, len(self._stages))):
            stage = self._stages[index]
            if index in program.differentiated[weights]:
                states = self._stored_states.get(index, states)
                if states.dtype != duals.dtype:
                    states, duals = states.astype(complex), duals.astype(complex, copy=False)
                self._differentiate(stage, states, duals, found)
            if index > first:
                duals = self._apply(stage, duals, undo=True)
                if not self._stored_states:
                    states = self._apply(stage, states, undo=True)
        return found.totals()

    def _differentiate(
        self, stage: Stage, states: Array, duals: Array, found: _Derivatives
    ) -> None:
        """Add one stage's derivatives, from the states and duals just after it."""
        if isinstance(stage, Layer):
            found.add_layer(stage, states, duals)
        elif isinstance(stage, Phase):
            found.add_phase(stage, states, duals)
        elif isinstance(stage, DataPhase):
            sensitivity = (duals.conj() * states).imag.copy()
            found.varying[stage.positions] += stage.derivatives(sensitivity)
        elif isinstance(stage, Opaque):
            for column, angle in enumerate(stage.angles.values()):
                found.add_angle(angle, self._opaque_derivative(stage, column, states, duals))

    def _opaque_derivative(self, gate: Opaque, column: int, states: Array, duals: Array) -> Array:
        derivatives = np.array([gate.derivative(point, column) for point in self._points(gate)])
        moved = apply_matrices(derivatives @ self._table(gate).conj().mT, gate.qubits, states)
        return 2 * (duals.conj() * moved).real.sum(axis=0)


class _Derivatives:
    """The derivatives that a backward pass has gathered, a row an angle.

    Layers and shared diagonals leave only raw sums, which are transformed together at the end.
    """

    def __init__(
        self, bound: Bound, varying: int, shape: tuple[int, ...], weights: bool, separate: bool
    ) -> None:
        self._layers, self._phases = bound.program.layers, bound.program.phases
        self._weights, self._separate = weights, separate
        size, count = shape
        columns = count if separate else 1
        self.shared = np.zeros((len(bound.angles), columns))
        self.varying = np.zeros((varying, count))
        fits = 8 * self._phases.count * columns * size <= STORE_BYTES
        stored = self._phases.count if weights and fits else 0
        self._sensitivities = np.zeros((stored, columns, size))
        self._environments = [
            np.zeros((len(factors), columns, factors.shape[1] ** 2))
            for factors in (bound.factors if weights else [])
        ]

    def add_angle(self, angle: Angle, by_sample: Array) -> None:
        if angle.varying:
            self.varying[angle.position] += by_sample
        else:
            self.shared[angle.position] += by_sample if self._separate else by_sample.sum()

    def add_layer(self, layer: Layer, states: Array, duals: Array) -> None:
        if states.shape != duals.shape:  # before the data, all samples share one state
            states = np.repeat(states, duals.shape[1], axis=1)
        for group in self._layers.trained[layer.number]:
            found = environment(self._layers.groups[group], states, duals, self._separate)
            self._environments[group][layer.number] = found

    def add_phase(self, phase: Phase, states: Array, duals: Array) -> None:
        if self._separate:
            sensitivity = (duals.conj() * states).imag.T
        elif states.shape == duals.shape:
            sensitivity = np.vecdot(duals, states).imag[None]
        else:
            sensitivity = (duals.conj() * states).imag.sum(axis=1)[None]
        if len(self._sensitivities):
            self._sensitivities[phase.number] = sensitivity
        else:
            self._phases.add_derivatives(sensitivity[None].copy(), phase.number, self.shared)

    def totals(self) -> tuple[Array, Array]:
        """By the shared angles, and by the varying ones."""
        if self._weights:
            self._layers.add_derivatives(self._environments, self.shared)
        if len(self._sensitivities):
            self._phases.add_derivatives(self._sensitivities, 0, self.shared)
        return self.shared, self.varying
