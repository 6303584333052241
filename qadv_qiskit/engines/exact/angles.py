"""The simulator for models whose data are gate parameters."""

import numpy as np

from qadv_qiskit.engines.exact.adjoint import Pass
from qadv_qiskit.engines.exact.simulator import StateVectorSimulator
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


class AngleSimulator(StateVectorSimulator):
    """Every row starts in |0…0⟩, and has gate angles of its own."""

    @staticmethod
    def accepts(model: Model) -> bool:
        return not model.encoding.is_state

    def _start(self, values: Array) -> tuple[Array, Array, Array]:
        return np.eye(self._size, 1), *self._model.varying_angles(values)

    def _back_to_values(
        self, run: Pass, states: Array, duals: Array, entries: Array, values: Array
    ) -> Array:
        _, by_angle = run.derivatives(states, duals, weights=False)
        return self._model.gates.varying.pull_back(entries, by_angle)[: values.shape[1]].T
