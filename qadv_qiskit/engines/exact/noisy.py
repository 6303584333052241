"""The simulators for circuits that hold channels.

Whatever follows the last gate that takes data only changes the observables: O = 𝓔†(M). They are
taken backwards through it once. For amplitude encoding that is the whole circuit, so the model is
again a quadratic form.
"""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from qadv_qiskit.circuits.gates import GateList, light_cone
from qadv_qiskit.engines.exact.amplitudes import gradients_by_forms, outputs_by_forms
from qadv_qiskit.engines.exact.density import Adjoint, NoisyProgram, backward, forward
from qadv_qiskit.engines.exact.paulis import from_matrices, ground_state, to_matrices
from qadv_qiskit.engines.exact.simulator import CHUNK_AMPLITUDES, Mixer, Simulator
from qadv_qiskit.engines.exact.superoperators import Angles, Stage, fuse
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.noise import check_noisy_size
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks, dots

_programs: WeakKeyDictionary[GateList, dict[str, NoisyProgram]] = WeakKeyDictionary()


class NoisySimulator(Simulator):
    """What the two encodings share: the observables, and the gates after the data."""

    def __init__(self, model: Model) -> None:
        check_noisy_size(model)
        programs, basis = _programs.setdefault(model.gates, {}), model.readout.basis
        if basis not in programs:
            programs[basis] = NoisyProgram(light_cone(model.gates.gates, basis))
        self._program = programs[basis]
        # A copy that does not hold `model.computation`, on which the cache of simulators is keyed.
        self._model = model.replace(computation=None)
        self._readout, self._size = model.readout, 1 << model.num_qubits
        shared, self._shared_entries = model.shared_angles()
        self._angles = Angles(shared, np.empty((0, 1)))

    def _chunks(self, count: int) -> list[slice]:
        return chunks(count, CHUNK_AMPLITUDES // self._size**2)

    def _at_the_end(self, outputs: slice) -> Array:
        """Some of the observables as they are measured, without the bias, as columns."""
        identity, choices = np.eye(self._size), np.eye(len(self._readout))[outputs]
        return from_matrices(
            np.array([self._readout.apply(identity, row[None]) for row in choices])
        )

    def _before_the_tail(self, outputs: slice) -> Array:
        return backward(self._program.tail, self._angles, self._at_the_end(outputs))

    def tail_forms(self) -> Array:
        forms = np.empty((len(self._readout), self._size, self._size), complex)

        def work(outputs: slice) -> None:
            forms[outputs] = to_matrices(self._before_the_tail(outputs))

        each(work, self._chunks(len(forms)))
        forms.reshape(len(forms), -1)[:, :: self._size + 1] += self._readout.bias[:, None]
        return forms

    def _by_weights(self, derivatives: Angles) -> Array:
        """Derivatives by the shared angles, as derivatives by the weights: (weights, columns)."""
        return self._model.gates.shared.pull_back(self._shared_entries, derivatives.shared)

    def _tail_gradient(self, states: Array, outputs: slice) -> Array:
        """The derivative by the weights of Σₖ tr(Mₖ·tail(stateₖ)), over some outputs k."""
        observables = self._at_the_end(outputs)
        adjoint = Adjoint(self._program.tail, self._angles, states, lambda _: [observables], True)
        return self._by_weights(adjoint.derivatives[0]).sum(axis=1)

    def _separately(self, stages: list[Stage], angles: Angles, states: Array) -> list[Angles]:
        """For each output, its derivative by every angle, in each of the states."""
        observables = [self._at_the_end(slice(k, k + 1)) for k in range(len(self._readout))]
        return Adjoint(stages, angles, states, lambda _: observables, True).derivatives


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

    def _jacobian(self, values: Array) -> Array:
        states = self._as_states(values[:, :, None] * values[:, None].conj())
        found = self._separately(self._program.tail, self._angles, states)
        return np.stack([self._by_weights(derivatives).T for derivatives in found], axis=1)

    def weight_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        outputs = self.outputs(values)
        if mix is None:
            parts = each(lambda rows: self._jacobian(values[rows]), self._chunks(len(values)))
            return outputs, np.concatenate(parts)
        # Outputs are linear in the state, so one mixture for each output stands for all the rows.
        weights = mix(outputs, slice(None))[:, 0]

        def work(some: slice) -> Array:
            mixtures = (weights.T[some, None] * values.T) @ values.conj()
            return self._tail_gradient(self._as_states(mixtures), some)

        return outputs, np.sum(each(work, self._chunks(len(self._readout))), axis=0)


class NoisyAngleSimulator(NoisySimulator):
    """Every row is a density matrix of its own, as far as the last gate that takes data."""

    @staticmethod
    def accepts(model: Model) -> bool:
        return model.is_noisy and not model.encoding.is_state

    @cached_property
    def _start(self) -> Array:
        return ground_state(self._model.num_qubits)

    @cached_property
    def _observables(self) -> Array:
        """What the state after the head is read by, without the bias."""
        return np.hstack(each(self._before_the_tail, self._chunks(len(self._readout))))

    def _angles_at(self, values: Array) -> tuple[Angles, Array]:
        """Every angle, and the entries of the varying ones' Jacobian."""
        varying, entries = self._model.varying_angles(values)
        return self._angles._replace(varying=varying), entries

    def outputs(self, values: Array) -> Array:
        outputs, observables = np.empty((len(values), len(self._readout))), self._observables

        def work(rows: slice) -> None:
            states = forward(self._program.head, self._angles_at(values[rows])[0], self._start)
            outputs[rows] = states.T @ observables + self._readout.bias

        each(work, self._chunks(len(values)))
        return outputs

    def input_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        (count, width), observables = values.shape, self._observables
        outputs = np.empty((count, len(self._readout)))

        def work(rows: slice) -> Array:
            def observe(states: Array) -> list[Array]:
                outputs[rows] = states.T @ observables + self._readout.bias
                if mix is None:
                    return [column[:, None] for column in observables.T]
                return [observables @ mix(outputs[rows], rows)[:, 0].T]

            angles, entries = self._angles_at(values[rows])
            found = Adjoint(self._program.head, angles, self._start, observe, False).derivatives
            pull_back = self._model.gates.varying.pull_back
            return np.stack([pull_back(entries, one.varying)[:width].T for one in found], axis=1)

        return outputs, np.concatenate(each(work, self._chunks(count)))

    def _through_all_angles(self, derivatives: Angles, entries: Array, width: int) -> Array:
        """As `_by_weights`, with the weights that share an angle with the data."""
        varying = self._model.gates.varying.pull_back(entries, derivatives.varying)
        return self._by_weights(derivatives) + varying[width:]

    def _jacobian(self, values: Array) -> Array:
        angles, entries = self._angles_at(values)
        found = self._separately(self._program.head + self._program.tail, angles, self._start)
        parts = [self._through_all_angles(one, entries, values.shape[1]).T for one in found]
        return np.stack(parts, axis=1)

    def weight_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        if mix is None:
            parts = each(lambda rows: self._jacobian(values[rows]), self._chunks(len(values)))
            return self.outputs(values), np.concatenate(parts)
        outputs = np.empty((len(values), len(self._readout)))
        # One mixture of the rows for each output stands for them all in the tail.
        mixtures = np.zeros_like(self._observables)

        def through_head(rows: slice) -> Array:
            def observe(states: Array) -> list[Array]:
                outputs[rows] = states.T @ self._observables + self._readout.bias
                weights = mix(outputs[rows], rows)[:, 0]
                mixtures[:] += np.broadcast_to(states, (len(states), len(weights))) @ weights
                return [self._observables @ weights.T]

            angles, entries = self._angles_at(values[rows])
            [found] = Adjoint(self._program.head, angles, self._start, observe, True).derivatives
            return self._through_all_angles(found, entries, values.shape[1]).sum(axis=1)

        parts = [through_head(rows) for rows in self._chunks(len(values))]
        for some in self._chunks(len(self._readout)):
            parts.append(self._tail_gradient(mixtures[:, some], some))
        return outputs, np.sum(parts, axis=0)

    def overlaps(self, first: Array, second: Array) -> Array:
        """Uhlmann's fidelity between the noisy final states, which the certificates bound."""
        stages = fuse(self._model.gates.gates)

        def factors(values: Array) -> Array:
            states = forward(stages, self._angles_at(values)[0], self._start)
            weights, vectors = np.linalg.eigh(to_matrices(states))
            return vectors * np.sqrt(np.maximum(weights, 0))[:, None]

        def work(rows: slice) -> Array:
            products = factors(first[rows]).conj().mT @ factors(second[rows])
            return np.linalg.norm(products, "nuc", axis=(1, 2)) ** 2

        return np.concatenate(each(work, self._chunks(len(first))))
