"""Running a program forwards on states, and backwards on their duals, M·ψ, for derivatives."""

import numpy as np

from qadv_qiskit.circuits.gates import Fixed, Opaque
from qadv_qiskit.engines.exact.blocks import apply_matrices
from qadv_qiskit.engines.exact.layers import apply_factor, environment
from qadv_qiskit.engines.exact.phases import DataPhase, Phase, Shuffle
from qadv_qiskit.engines.exact.program import Layer, Program, Stage
from qadv_qiskit.numerics.rows import Array

# The most that is stored of states or of tables. Past it, each is recomputed when needed.
STORE_BYTES = 128 << 20
# An eighth-order central difference, for the matrix of a gate that has no circuit.
_STENCIL = ((1, 4 / 5), (2, -1 / 5), (3, 4 / 105), (4, -1 / 280))
_STEP = 1e-3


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
        self._angles = (bound.angles, varying)
        self._tables: dict[int, Array] = {}
        self._trail: dict[int, Array] = {}

    def _table(self, stage: DataPhase | Opaque) -> Array:
        if (table := self._tables.get(id(stage))) is None:
            if isinstance(stage, DataPhase):
                table = stage.table(self._angles[True])
            else:
                table = np.array([stage.matrix(point) for point in self._points(stage)])
            if table.nbytes * len(self._tables) < STORE_BYTES:
                self._tables[id(stage)] = table
        return table

    def _points(self, gate: Opaque) -> Array:
        columns = [self._angles[angle.varying][angle.position] for angle in gate.angles.values()]
        return np.column_stack(np.broadcast_arrays(*columns))

    def _apply(self, stage: Stage, states: Array, undo: bool = False) -> Array:
        if isinstance(stage, Layer):
            for index in self._layers.active[stage.number]:
                factor = self._bound.factors[index][stage.number]
                states = apply_factor(
                    factor.T if undo else factor, self._layers.groups[index], states
                )
            return states
        if isinstance(stage, Shuffle):
            return states.take(stage.target if undo else stage.source, axis=0)
        if isinstance(stage, Phase):
            return states * self._bound.table(stage.number, undo)
        if isinstance(stage, DataPhase):
            return states * (self._table(stage).conj() if undo else self._table(stage))
        matrices = stage.matrix[None] if isinstance(stage, Fixed) else self._table(stage)
        return apply_matrices(matrices.conj().mT if undo else matrices, stage.qubits, states)

    def forward(self, states: Array, weights: bool | None = None) -> Array:
        """U·states. Before `slopes`, pass the same `weights`, to keep the states that it needs."""
        kept = () if weights is None else self._bound.program.turning[weights]
        size = 16 * len(states) * max(states.shape[1], self._angles[True].shape[1])
        fits = size * len(kept) <= STORE_BYTES
        for index, stage in enumerate(self._stages):
            states = self._apply(stage, states)
            if fits and index in kept:
                self._trail[index] = states
        return states

    def backward(self, duals: Array) -> Array:
        """U†·duals."""
        for stage in reversed(self._stages):
            duals = self._apply(stage, duals, undo=True)
        return duals

    def slopes(
        self, states: Array, duals: Array, *, weights: bool, separate: bool = False
    ) -> tuple[Array, Array]:
        """The derivatives of ⟨ψ|M|ψ⟩ by the shared angles and by the varying ones.

        Args:
            states: What `forward` returned.
            weights: Whether the shared angles are wanted.
            separate: Give those a column a sample, in place of their sum.
        """
        phases, (size, count) = self._bound.program.phases, duals.shape
        columns = count if separate else 1
        shared = np.zeros((len(self._angles[False]), columns))
        varying = np.zeros((len(self._angles[True]), count))
        together = weights and 8 * phases.count * columns * size <= STORE_BYTES
        flows = np.zeros((phases.count * together, columns, size))
        environments = [
            np.zeros((len(f) * weights, columns, f.shape[1] ** 2)) for f in self._bound.factors
        ]
        first = 0 if weights else self._bound.program.first_varying
        for index in reversed(range(first, len(self._stages))):
            stage = self._stages[index]
            if index in self._bound.program.turning[weights]:
                states = self._trail.get(index, states)
                if states.dtype != duals.dtype:
                    states, duals = states.astype(complex), duals.astype(complex, copy=False)
                if isinstance(stage, Layer):
                    wide = states if states.shape[1] == count else np.repeat(states, count, axis=1)
                    for group in self._layers.trained[stage.number]:
                        environments[group][stage.number] = environment(
                            self._layers.groups[group], wide, duals, separate
                        )
                elif isinstance(stage, Phase):
                    if separate or states.shape[1] < count:
                        flow = (duals.conj() * states).imag.T
                        flow = flow if separate else flow.sum(axis=0, keepdims=True)
                    else:
                        flow = np.vecdot(duals, states).imag[None]
                    if together:
                        flows[stage.number] = flow
                    else:
                        phases.add_slopes(flow[None].copy(), stage.number, shared)
                elif isinstance(stage, DataPhase):
                    varying[stage.positions] += stage.slopes((duals.conj() * states).imag.copy())
                elif isinstance(stage, Opaque):
                    for column, angle in enumerate(stage.angles.values()):
                        found = self._opaque_slope(stage, column, states, duals)
                        whole = angle.varying or separate
                        (shared, varying)[angle.varying][angle.position] += (
                            found if whole else found.sum()
                        )
            if index > first:
                duals = self._apply(stage, duals, undo=True)
                if not self._trail:
                    states = self._apply(stage, states, undo=True)
        if weights:
            self._layers.add_slopes(environments, shared)
        if len(flows):
            phases.add_slopes(flows, 0, shared)
        return shared, varying

    def _opaque_slope(self, gate: Opaque, column: int, states: Array, duals: Array) -> Array:
        step = _STEP * np.eye(len(gate.angles))[column]
        derivatives = np.array([
            sum(w * (gate.matrix(p + k * step) - gate.matrix(p - k * step)) for k, w in _STENCIL)
            for p in self._points(gate)
        ])  # fmt: skip
        moved = apply_matrices(derivatives @ self._table(gate).conj().mT, gate.qubits, states)
        return 2 / _STEP * (duals.conj() * moved).real.sum(axis=0)
