"""The forms A of an amplitude-encoded model, with gradients of linear functions of them.

A loss on any number of input states z depends on the weights through Σ tr(Gₖ·Aₖ), where Gₖ is the
weighted sum of their zzᵀ. So its gradient costs one pass of the basis states through the circuit,
however many states there are.
"""

import numpy as np

from qadv_qiskit.engines.exact.amplitudes import AmplitudeSimulator
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


def _stacked(states: Array) -> Array:
    """Real parts above imaginary parts, so that Re(V†W) is a real product."""
    return np.concatenate([states.real, states.imag], dtype=np.float32)


class TrainableForms(AmplitudeSimulator):
    """For real input states on the first `width` amplitudes, in single precision.

    Attributes:
        matrices: The real part of A for each output, with its bias: (outputs, width, width).
    """

    def __init__(self, model: Model, width: int) -> None:
        super().__init__(model)
        self._pass, self._states, _ = self._run(np.eye(width), weights=True)
        self._columns = _stacked(self._states)
        selectors = np.eye(len(model.readout))[:, None]
        self._images = np.array(
            [_stacked(model.readout.apply(self._states, weights)) for weights in selectors]
        )
        self.matrices = self._columns.T @ self._images
        self.matrices[:, np.arange(width), np.arange(width)] += model.readout.bias[:, None]

    def by_weights(self, moments: Array) -> Array:
        """The gradient of Σ tr(Gₖ·Aₖ) by the weights, where `moments` holds each symmetric Gₖ."""
        stacked = (self._images @ moments).sum(axis=0).astype(float)
        duals = stacked[: self._size] + 1j * stacked[self._size :]
        shared, _ = self._pass.derivatives(self._states, duals, weights=True)
        return self._model.gates.shared.pull_back(self._shared_entries, shared)[:, 0]

    def by_diagonals(self, moments: Array) -> Array:
        """Its gradient by the diagonal of each observable, (outputs, outcomes)."""
        halves = np.vecdot(self._columns @ moments, self._columns)
        return halves[:, : self._size] + halves[:, self._size :]
