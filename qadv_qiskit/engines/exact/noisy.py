"""What the simulators for circuits that hold channels share.

Whatever follows the last gate that takes data only changes the observables: O = 𝓔†(M). They are
taken backwards through it once. For amplitude encoding that is the whole circuit, so the model is
again a quadratic form.
"""

from __future__ import annotations

from abc import abstractmethod
from weakref import WeakKeyDictionary

import numpy as np

from qadv_qiskit.circuits.gates import GateList, light_cone
from qadv_qiskit.engines.exact.density import Adjoint, NoisyProgram, backward, forward
from qadv_qiskit.engines.exact.paulis import from_matrices, to_matrices
from qadv_qiskit.engines.exact.simulator import CHUNK_AMPLITUDES, Simulator
from qadv_qiskit.engines.exact.superoperators import Angles, Stage
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.noise import check_noisy_size
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks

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

    @abstractmethod
    def _mixtures(self, values: Array, weights: Array) -> Array:
        """The rows' states before the tail, added up by each column of `weights`.

        Outputs are linear in the state, so in the tail these can stand for all the rows.
        """

    def weighted_chances(self, values: Array, weights: Array) -> Array:
        """For a readout that measures every qubit, whose light cone leaves no channel out."""
        mixtures = self._mixtures(values, weights)

        def work(sums: slice) -> Array:
            final = forward(self._program.tail, self._angles, mixtures[:, sums].copy())
            return to_matrices(final).diagonal(axis1=1, axis2=2).real

        return np.concatenate(each(work, self._chunks(weights.shape[1])))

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
