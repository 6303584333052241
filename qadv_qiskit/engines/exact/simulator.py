"""Exact outputs and derivatives of one model, a cache-sized chunk of rows at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from qadv_qiskit.circuits.gates import Gate, GateList, light_cone
from qadv_qiskit.engines.exact.adjoint import STORE_BYTES, Bound, Pass
from qadv_qiskit.engines.exact.program import Program, frozen_programs
from qadv_qiskit.models.encodings import AmplitudeEncoding
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import WORTH_SHARING, each, keep_heap, product
from qadv_qiskit.numerics.rows import Array, chunks, dots

CHUNK_AMPLITUDES = 1 << 16
_FREEZING_A_GATE, _CALLING_A_STAGE = 1.5e6, 1e5  # Python's time for each, in multiply-adds
_NO_ANGLES = np.empty((0, 1))

Result = TypeVar("Result")
# From the outputs of some rows to the weights on them to differentiate: (rows, sums, outputs).
Mixer = Callable[[Array, slice], Array]

_programs: WeakKeyDictionary[GateList, Program] = WeakKeyDictionary()
_simulators: WeakKeyDictionary[Model, Simulator] = WeakKeyDictionary()


def simulator_for(model: Model) -> Simulator:
    """The model's simulator, which lives as long as the model does."""
    if (simulator := _simulators.get(model)) is None:
        simulator = _simulators[model] = Simulator(model)
    return simulator


def _needed(model: Model) -> list[Gate]:
    return light_cone(model.gates.gates, model.readout.basis, keep_data=True)


class Simulator:
    """Works on the `values` of a `Batch`. Get one from `simulator_for`."""

    def __init__(self, model: Model) -> None:
        keep_heap()
        if (program := _programs.get(model.gates)) is None:
            program = _programs[model.gates] = Program(_needed(model), model.num_qubits)
        self._model = copy.copy(model)  # which leaves the model itself free to be collected
        self._size = 1 << model.num_qubits
        self._bands, self._bias = model.readout.bands, model.readout.bias
        angles, self._shared_entries = model.shared_angles()
        # Only the first can be differentiated by the weights. The second may become a quicker one.
        self._trainable = self._bound = Bound(program, angles, self._size)
        self._until_frozen = _FREEZING_A_GATE * len(model.gates.gates)
        self._forms: Array | None = None
        self._rows_seen = 0

    def _each(self, work: Callable[[slice], Result], count: int) -> list[Result]:
        rows = max(CHUNK_AMPLITUDES // self._size, min(8, 4 * CHUNK_AMPLITUDES // self._size))
        if count * self._bound.program.work > WORTH_SHARING:
            rows = min(rows, -(-count // 2))
        return each(work, chunks(count, rows))

    def _expect(self, count: int) -> None:
        """Freeze the weights in, once the rows that have come would have paid for that."""

        def cost(program: Program) -> float:
            return count * program.work + _CALLING_A_STAGE * len(program.stages)

        self._until_frozen -= cost(self._bound.program)
        if self._until_frozen < 0:
            self._until_frozen, angles = np.inf, self._bound.angles
            frozen = frozen_programs(_needed(self._model), self._model.num_qubits, angles[:, 0])
            self._bound = Bound(min([self._bound.program, *frozen], key=cost), angles, self._size)

    def _run(self, values: Array, weights: bool | None = None) -> tuple[Pass, Array, Array]:
        """The pass, its final states, and the entries of the varying angles' Jacobian."""
        if self._model.inputs is None:
            angles = entries = _NO_ANGLES
            states = np.zeros((self._size, len(values)), values.dtype)
            states[: values.shape[1]] = values.T
        else:
            angles, entries = self._model.varying_angles(values)
            states = np.eye(self._size, 1)
        run = Pass(self._trainable if weights else self._bound, angles)
        states = run.forward(states, weights)
        if states.shape[1] < len(values):
            states = np.repeat(states, len(values), axis=1)
        return run, states, entries

    def _flipped(self, states: Array, mask: int) -> Array:
        return states.take(np.arange(self._size) ^ mask, axis=0) if mask else states

    def _measure(self, states: Array) -> Array:
        conjugate = states.conj()
        outputs = np.zeros((states.shape[1], len(self._bias)))
        for mask, band in self._bands.items():
            products = conjugate * self._flipped(states, mask)
            outputs += (
                band @ (products if band.dtype.kind == "c" else products.real.copy())
            ).real.T
        return outputs + self._bias

    def _duals(self, states: Array, weights: Array) -> Array:
        """Σ weight · observable · state, without the bias; `weights` has a row a state, or one."""
        parts = [
            (band.T @ weights.T) * self._flipped(states, mask) for mask, band in self._bands.items()
        ]
        return np.ascontiguousarray(sum(parts[1:], parts[0]) if parts else 0 * states)

    def _image(self, run: Pass, duals: Array, like: Array) -> Array:
        """Duals moved back to the start, as rows shaped and typed like the input."""
        image = run.backward(duals)[: like.shape[1]].T
        return image if like.dtype.kind == "c" else image.real

    def _sums(self, mix: Mixer | None, outputs: Array, rows: slice) -> Array:
        """The weights of each sum to differentiate: (sums, rows or one, outputs)."""
        return (
            np.eye(len(self._bias))[:, None] if mix is None else mix(outputs, rows).swapaxes(0, 1)
        )

    def apply(self, weights: Array, vectors: Array) -> Array:
        """A·v for each row v, where A is the form of Σ weight · observable."""

        def work(rows: slice) -> Array:
            run, states, _ = self._run(vectors[rows])
            return self._image(run, self._duals(states, weights[None]), vectors)

        self._expect(2 * len(vectors))
        return np.concatenate(self._each(work, len(vectors))) + (weights @ self._bias) * vectors

    def forms(self, width: int, dtype: type = float) -> Array:
        """U†MU for each observable on the first `width` amplitudes; its real part for floats."""
        known = self._forms
        if known is not None and known.shape[1] == width and known.dtype == dtype:
            return known
        if (forms := self._diagonal_forms(width, dtype)) is None:
            basis: Array = np.eye(width, dtype=dtype)
            forms = np.array([self.apply(weights, basis).T for weights in np.eye(len(self._bias))])
        if forms.nbytes <= STORE_BYTES:
            self._forms = forms
        return forms

    def _diagonal_forms(self, width: int, dtype: type) -> Array | None:
        """The forms of diagonal observables, if this way is quicker.

        Each is its least value plus Σ height · U†|j⟩⟨j|U over the states j that lie above that.
        For a Pauli string those are half the states, and each passes through U only once.
        """
        if set(self._bands) != {0} or width * self._size > 2 * self._bound.program.work:
            return None
        floors = self._bands[0].min(axis=1)
        heights = self._bands[0] - floors[:, None]
        raised = heights > 1e-15 * heights.max(axis=1, keepdims=True)
        states = np.flatnonzero(raised.any(axis=0))
        if not 0 < len(states) <= min(2 * width, STORE_BYTES / 16 / width):
            return None

        def undone(part: slice) -> Array:
            basis = (np.arange(self._size)[:, None] == states[part]).astype(float)
            return Pass(self._bound, _NO_ANGLES).backward(basis)[:width]

        self._expect(len(states))
        columns = np.hstack(self._each(undone, len(states)))
        forms: Array = np.empty((len(floors), width, width), dtype)
        for form, height, own in zip(forms, heights[:, states], raised[:, states], strict=True):
            vectors = columns.compress(own, axis=1) * np.sqrt(height[own])
            parts = vectors if forms.dtype.kind == "c" else vectors.view(float)
            product(parts, parts.conj().T, form)
        forms.reshape(len(forms), -1)[:, :: width + 1] += (floors + self._bias)[:, None]
        return forms

    def _worthwhile_forms(self, values: Array) -> Array | None:
        """The forms, once enough rows have come for a matrix product to beat the circuit."""
        width, count = values.shape[1], len(self._bias)
        self._rows_seen += len(values)
        if (
            self._model.inputs is None
            and values.dtype.kind != "c"
            and self._rows_seen > width
            and count * width**2 < min(2 * self._bound.program.work, STORE_BYTES / 8)
        ):
            return self.forms(width)
        self._expect(len(values))
        return None

    @staticmethod
    def _images(forms: Array, units: Array) -> tuple[Array, Array]:
        """The outputs, and A·u for each observable: (rows, observables, width)."""
        images = (units @ forms.reshape(-1, units.shape[1]).T).reshape(-1, *forms.shape[:2])
        return dots(units[:, None], images), images

    @staticmethod
    def _each_by_forms(work: Callable[[slice], Result], forms: Array, count: int) -> list[Result]:
        rows = max(256, 2 * CHUNK_AMPLITUDES // (len(forms) * forms.shape[1]))
        return each(work, chunks(count, rows))

    def outputs(self, values: Array) -> Array:
        """The expectation values, (samples, observables)."""
        if (forms := self._worthwhile_forms(values)) is None:
            parts = self._each(lambda rows: self._measure(self._run(values[rows])[1]), len(values))
        else:
            parts = self._each_by_forms(
                lambda rows: self._images(forms, values[rows])[0], forms, len(values)
            )
        return np.concatenate(parts)

    def overlaps(self, first: Array, second: Array) -> Array:
        """The fidelity between the final states of two sets of rows."""

        def work(rows: slice) -> Array:
            return dots(self._run(first[rows])[1].T, self._run(second[rows])[1].T)

        self._expect(2 * len(first))
        return np.abs(np.concatenate(self._each(work, len(first)))) ** 2

    def input_slopes(self, values: Array, norms: Array, mix: Mixer | None) -> tuple[Array, Array]:
        """The outputs, and derivatives by the features: (samples, sums, features).

        With `mix` there is one sum. Without, the sums are the outputs themselves.
        """
        model, forms = self._model, self._worthwhile_forms(values)
        width = values.shape[1] if model.reducer is None else model.reducer.shape[1]
        outputs = np.empty((len(values), len(self._bias)))
        slopes = np.empty((len(values), len(self._bias) if mix is None else 1, width), values.dtype)

        def by_circuit(rows: slice) -> Array:
            run, states, entries = self._run(values[rows], weights=False)
            outputs[rows] = self._measure(states)
            found = []
            for weights in self._sums(mix, outputs[rows], rows):
                duals = self._duals(states, weights)
                if model.inputs is None:
                    found.append(self._image(run, duals, values))
                else:
                    varying = run.slopes(states, duals, weights=False)[1]
                    found.append(model.gates.varying.pull_back(entries, varying)[:width].T)
            return np.stack(found, axis=1)

        def work(rows: slice) -> None:
            if forms is None:
                found = by_circuit(rows)
            else:
                outputs[rows], found = self._images(forms, values[rows])
                if mix is not None:
                    weights = mix(outputs[rows], rows)
                    found = weights * found if len(forms) == 1 else weights @ found
            if isinstance(model.encoding, AmplitudeEncoding):
                found = model.encoding.pull_back(values[rows, None], found)
            np.divide(found, norms[rows, None, None], out=slopes[rows])

        if forms is None:
            self._each(work, len(values))
        else:
            self._each_by_forms(work, forms, len(values))
        return outputs, slopes

    def weight_slopes(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        """The outputs, and derivatives by the weights.

        With `mix`, those of its one sum, added over the rows: (weights,). Without, the whole
        Jacobian: (samples, observables, weights).
        """
        gates = self._model.gates
        outputs = np.empty((len(values), len(self._bias)))

        def work(rows: slice) -> Array:
            run, states, entries = self._run(values[rows], weights=True)
            outputs[rows] = self._measure(states)
            result = []
            for weights in self._sums(mix, outputs[rows], rows):
                duals = self._duals(states, weights)
                shared, varying = run.slopes(states, duals, weights=True, separate=mix is None)
                found = gates.shared.pull_back(self._shared_entries, shared)
                if len(varying):
                    more = gates.varying.pull_back(entries, varying)[values.shape[1] :]
                    found += more if mix is None else more.sum(axis=1, keepdims=True)
                result.append(found.T)
            return np.stack(result, axis=1)

        parts = np.concatenate(self._each(work, len(values)))
        return outputs, parts if mix is None else parts.sum(axis=(0, 1))
