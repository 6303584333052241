"""The simulator for noisy models whose data are gate parameters."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from qadv_qiskit.engines.exact.density import Adjoint, forward
from qadv_qiskit.engines.exact.noisy import NoisySimulator
from qadv_qiskit.engines.exact.paulis import ground_state, to_matrices
from qadv_qiskit.engines.exact.simulator import Mixer
from qadv_qiskit.engines.exact.superoperators import Angles, Stage, fuse
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array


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

    def _after(self, stages: list[Stage], values: Array) -> Array:
        """Each row's state after some stages."""
        states = forward(stages, self._angles_at(values)[0], self._start)
        return np.broadcast_to(states, (len(states), len(values)))

    def _mixtures(self, values: Array, weights: Array) -> Array:
        total = np.zeros((len(self._start), weights.shape[1]))
        for rows in self._chunks(len(values)):
            total += self._after(self._program.head, values[rows]) @ weights[rows]
        return total

    def outputs(self, values: Array) -> Array:
        outputs, observables = np.empty((len(values), len(self._readout))), self._observables

        def work(rows: slice) -> None:
            states = self._after(self._program.head, values[rows])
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
        mixtures = np.zeros_like(self._observables)  # as from `_mixtures`, gathered on the way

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
            weights, vectors = np.linalg.eigh(to_matrices(self._after(stages, values)))
            return vectors * np.sqrt(np.maximum(weights, 0))[:, None]

        def work(rows: slice) -> Array:
            products = factors(first[rows]).conj().mT @ factors(second[rows])
            return np.linalg.norm(products, "nuc", axis=(1, 2)) ** 2

        return np.concatenate(each(work, self._chunks(len(first))))
