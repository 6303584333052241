"""The simulator for noisy amplitude-encoded models, whose outputs are still quadratic forms."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from qadv_qiskit.engines.exact.amplitudes import gradients_by_forms, outputs_by_forms
from qadv_qiskit.engines.exact.noisy import NoisySimulator
from qadv_qiskit.engines.exact.paulis import from_matrices
from qadv_qiskit.engines.exact.simulator import Mixer
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, dots


class NoisyAmplitudeSimulator(NoisySimulator):
    """Every row is an input state, which is taken as given."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._last_forms = np.empty((0, 0, 0))

    @staticmethod
    def accepts(model: Model) -> bool:
        return model.is_noisy and model.encoding.is_state

    @cached_property
    def _whole_forms(self) -> Array:
        return self.tail_forms()

    def forms(self, width: int, dtype: type = float) -> Array:
        forms = self._last_forms
        if forms.shape[1] != width or forms.dtype != dtype:
            forms = self._whole_forms[:, :width, :width]
            forms = np.ascontiguousarray(forms if np.dtype(dtype).kind == "c" else forms.real)
            self._last_forms = forms
        return forms

    def prepare_forms(self, count: int, width: int, dtype: np.dtype) -> bool:
        self.forms(width, dtype.type)
        return True

    def _forms_for(self, values: Array) -> Array:
        return self.forms(values.shape[1], complex if values.dtype.kind == "c" else float)

    def apply(self, weights: Array, vectors: Array) -> Array:
        terms = zip(weights, self._forms_for(vectors), strict=True)
        return sum((weight * (vectors @ form.T) for weight, form in terms if weight), 0 * vectors)

    def outputs(self, values: Array) -> Array:
        return outputs_by_forms(self._forms_for(values), values)

    def input_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        return gradients_by_forms(self._forms_for(values), values, mix)

    def overlaps(self, first: Array, second: Array) -> Array:
        return np.abs(dots(first, second)) ** 2

    def _as_states(self, matrices: Array) -> Array:
        """Matrices on the first amplitudes, as columns."""
        padding = self._size - matrices.shape[1]
        return from_matrices(np.pad(matrices, ((0, 0), (0, padding), (0, padding))))

    def _mixtures(self, values: Array, weights: Array) -> Array:
        return self._as_states((weights.T[:, None] * values.T) @ values.conj())

    def _jacobian(self, values: Array) -> Array:
        states = self._as_states(values[:, :, None] * values[:, None].conj())
        found = self._separately(self._program.tail, self._angles, states)
        return np.stack([self._by_weights(derivatives).T for derivatives in found], axis=1)

    def weight_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        outputs = self.outputs(values)
        if mix is None:
            parts = each(lambda rows: self._jacobian(values[rows]), self._chunks(len(values)))
            return outputs, np.concatenate(parts)
        weights = mix(outputs, slice(None))[:, 0]

        def work(some: slice) -> Array:
            return self._tail_gradient(self._mixtures(values, weights[:, some]), some)

        return outputs, np.sum(each(work, self._chunks(len(self._readout))), axis=0)
