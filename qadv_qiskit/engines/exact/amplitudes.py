"""The simulator for amplitude encoding, where each output is a quadratic form uᵀAu.

With many rows, A is formed once, and the rest is a matrix product.
"""

import numpy as np

from qadv_qiskit.engines.exact.adjoint import STORE_BYTES, Pass
from qadv_qiskit.engines.exact.simulator import CHUNK_AMPLITUDES, Mixer, StateVectorSimulator
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import WORTH_SHARING, each, product
from qadv_qiskit.numerics.rows import Array, chunks, dots

_NO_ANGLES = np.empty((0, 1))


def _images(forms: Array, units: Array) -> tuple[Array, Array]:
    """The outputs, and A·u for each of them: (rows, outputs, width)."""
    images = (units @ forms.reshape(-1, units.shape[1]).T).reshape(-1, *forms.shape[:2])
    return dots(units[:, None], images).real, images


def form_parts(count: int, outputs: int, width: int) -> list[slice]:
    """Parts of the rows whose images stay in the cache."""
    return chunks(count, max(256, CHUNK_AMPLITUDES // (outputs * width)))


def outputs_by_forms(forms: Array, units: Array) -> Array:
    """`Simulator.outputs` for a model whose forms are known."""
    parts = form_parts(len(units), *forms.shape[:2])
    return np.concatenate(each(lambda rows: _images(forms, units[rows])[0], parts))


def gradients_by_forms(forms: Array, units: Array, mix: Mixer | None) -> tuple[Array, Array]:
    """`Simulator.input_gradients` for a model whose forms are known."""

    def work(rows: slice) -> tuple[Array, Array]:
        outputs, images = _images(forms, units[rows])
        if mix is None:
            return outputs, images
        weights = mix(outputs, rows)
        return outputs, weights * images if len(forms) == 1 else weights @ images

    if len(found := each(work, form_parts(len(units), *forms.shape[:2]))) == 1:
        return found[0]
    outputs, images = map(np.concatenate, zip(*found, strict=True))
    return outputs, images


class AmplitudeSimulator(StateVectorSimulator):
    """Every row is an input state of its own, and all share the gates."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._forms: Array | None = None
        self._rows_seen = 0

    @staticmethod
    def accepts(model: Model) -> bool:
        return model.encoding.is_state

    def _start(self, values: Array) -> tuple[Array, Array, Array]:
        states = np.zeros((self._size, len(values)), values.dtype)
        states[: values.shape[1]] = values.T
        return states, _NO_ANGLES, _NO_ANGLES

    def _back_to_values(
        self, run: Pass, states: Array, duals: Array, entries: Array, values: Array
    ) -> Array:
        image = run.backward(duals)[: values.shape[1]].T
        return image if values.dtype.kind == "c" else image.real

    def overlaps(self, first: Array, second: Array) -> Array:
        return np.abs(dots(first, second)) ** 2

    def apply(self, weights: Array, vectors: Array) -> Array:
        def work(rows: slice) -> Array:
            run, states, entries = self._run(vectors[rows])
            duals = self._readout.apply(states, weights[None])
            return self._back_to_values(run, states, duals, entries, vectors)

        self.expect(2 * len(vectors))
        images = np.concatenate(self._each(work, len(vectors)))
        return images + (weights @ self._readout.bias) * vectors

    def forms(self, width: int, dtype: type = float) -> Array:
        known = self._forms
        if known is not None and known.shape[1] == width and known.dtype == dtype:
            return known
        if (forms := self._diagonal_forms(width, dtype)) is None:
            basis: Array = np.eye(width, dtype=dtype)
            forms = np.array([self.apply(row, basis).T for row in np.eye(len(self._readout))])
        if forms.nbytes <= STORE_BYTES:
            self._forms = forms
        return forms

    def _diagonal_forms(self, width: int, dtype: type) -> Array | None:
        """The forms of diagonal observables, if this way is quicker.

        Each is its least value plus Σ height · U†|j⟩⟨j|U over the states j that lie above that.
        For a Pauli string those are half the states, and each passes through U only once.
        """
        diagonals = self._readout.diagonals
        if diagonals is None or width * self._size > 2 * self.bound.program.work:
            return None
        floors = diagonals.min(axis=1)
        heights = diagonals - floors[:, None]
        raised = heights > 1e-15 * heights.max(axis=1, keepdims=True)
        states = np.flatnonzero(raised.any(axis=0))
        if not 0 < len(states) <= min(2 * width, STORE_BYTES / 16 / width):
            return None

        def undone(part: slice) -> Array:
            basis = (np.arange(self._size)[:, None] == states[part]).astype(float)
            return Pass(self.bound, _NO_ANGLES).backward(basis)[:width]

        self.expect(len(states))
        # Forms are made for many rows, whose threads are set up anyway, so less work repays them.
        columns = np.hstack(self._each(undone, len(states), WORTH_SHARING / 2))
        forms: Array = np.empty((len(floors), width, width), dtype)
        for form, height, own in zip(forms, heights[:, states], raised[:, states], strict=True):
            vectors = columns.compress(own, axis=1) * np.sqrt(height[own])
            parts = vectors if forms.dtype.kind == "c" else vectors.view(float)
            product(parts, parts.conj().T, form)
        forms.reshape(len(forms), -1)[:, :: width + 1] += (floors + self._readout.bias)[:, None]
        return forms

    def prepare_forms(self, count: int, width: int, dtype: np.dtype) -> bool:
        """They pay once enough rows have come, if a matrix product beats the circuit."""
        products = len(self._readout) * width**2 * (4 if dtype.kind == "c" else 1)
        is_quicker = products < min(2 * self.bound.program.work, STORE_BYTES / 8)
        if not is_quicker or self._rows_seen + count <= width:
            return False
        self._rows_seen += count
        self.forms(width, dtype.type)
        return True

    def _worthwhile_forms(self, values: Array) -> Array | None:
        count, width = values.shape
        if self.prepare_forms(count, width, values.dtype):
            return self.forms(width, values.dtype.type)
        self._rows_seen += count
        return None

    def outputs(self, values: Array) -> Array:
        if (forms := self._worthwhile_forms(values)) is None:
            return super().outputs(values)
        return outputs_by_forms(forms, values)

    def input_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        if (forms := self._worthwhile_forms(values)) is None:
            return super().input_gradients(values, mix)
        return gradients_by_forms(forms, values, mix)
