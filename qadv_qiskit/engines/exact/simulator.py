"""What the exact engine asks of a simulator, and the part that state-vector simulators share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from qadv_qiskit.circuits.gates import Gate, GateList, light_cone
from qadv_qiskit.engines.exact.adjoint import Bound, Pass
from qadv_qiskit.engines.exact.program import Program, frozen_programs
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.encodings import check_qubits
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import WORTH_SHARING, each
from qadv_qiskit.numerics.rows import Array, chunks, dots

CHUNK_AMPLITUDES = 1 << 16
# Past this, undoing the gates on the way back is quicker than finding memory to keep the states.
_KEPT_AMPLITUDES = 1 << 21
_FREEZING_A_GATE, _CALLING_A_STAGE = 1.5e6, 1e5  # Python's time for each, in multiply-adds

Result = TypeVar("Result")
# From the outputs of some rows to the weights on them to differentiate: (rows, sums, outputs).
Mixer = Callable[[Array, slice], Array]

_programs: WeakKeyDictionary[GateList, dict[str, Program]] = WeakKeyDictionary()


class Simulator(ABC):
    """Exact outputs and derivatives of one model, at the `values` of a `Batch`.

    With a `mix`, a derivative is that of one weighted sum of the outputs. Without, the sums are the
    outputs themselves.
    """

    @abstractmethod
    def outputs(self, values: Array) -> Array:
        """The expectation values, (samples, outputs)."""

    @abstractmethod
    def input_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        """The outputs, and what the encoding's `pull_back` takes: (samples, sums, width).

        For gate angles that is the derivative by the values. For amplitudes u it is A·u.
        """

    @abstractmethod
    def weight_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        """The outputs, and derivatives by the weights.

        With `mix`, those of its sum, added over the rows: (weights,). Without, the whole Jacobian:
        (samples, outputs, weights).
        """

    @abstractmethod
    def overlaps(self, first: Array, second: Array) -> Array:
        """The fidelity between the states that two sets of rows make."""

    def prepare_forms(self, count: int, width: int, dtype: np.dtype) -> bool:
        """Make the forms now, if so many rows repay that, and say whether they will be used.

        Outputs and input gradients are then matrix products, which several threads may ask for.
        """
        return False

    def final_states(self, values: Array) -> Array:
        """The state at the end of the circuit for each row, up to a global phase."""
        raise InputError("Only a circuit with no noise ends in a pure state.")

    def weighted_chances(self, values: Array, weights: Array) -> Array:
        """Each outcome's chance, added over the rows by each column of `weights`: (sums, N)."""
        return weights.T @ np.abs(self.final_states(values)) ** 2

    def apply(self, weights: Array, vectors: Array) -> Array:
        """A·v for each row v, where uᵀAu is Σ weight · output at the input state u."""
        raise InputError("Only an amplitude-encoded model is a quadratic form.")

    def forms(self, width: int, dtype: type = float) -> Array:
        """A for each output, on the first `width` amplitudes. For floats, its real part."""
        raise InputError("Only an amplitude-encoded model is a quadratic form.")

    def tail_forms(self) -> Array:
        """The observables just after the last gate that takes data: (outputs, N, N), with bias."""
        raise InputError("Only a noisy model has its observables taken back through its circuit.")


def needed_gates(model: Model) -> list[Gate]:
    """The gates on which the outputs, or the fidelity between two rows' states, depend."""
    return light_cone(model.gates.gates, model.readout.basis, keep_data=True)


class StateVectorSimulator(Simulator):
    """Runs a unitary circuit on a cache-sized chunk of rows at a time.

    Attributes:
        bound: The quickest program so far for the model's weights.
    """

    def __init__(self, model: Model) -> None:
        check_qubits(model.num_qubits)
        programs, basis = _programs.setdefault(model.gates, {}), model.readout.basis
        if basis not in programs:
            programs[basis] = Program(needed_gates(model), model.num_qubits)
        # A copy that does not hold `model.computation`, on which the cache of simulators is keyed.
        self._model = model.replace(computation=None)
        self._readout, self._size = model.readout, 1 << model.num_qubits
        angles, self._shared_entries = model.shared_angles()
        # Only this first one can be differentiated by the weights.
        self._trainable = self.bound = Bound(programs[basis], angles, self._size)
        self._until_frozen = _FREEZING_A_GATE * len(model.gates.gates)

    @abstractmethod
    def _start(self, values: Array) -> tuple[Array, Array, Array]:
        """The input states, the angles that depend on the data, and their Jacobian's entries."""

    def _each(
        self, work: Callable[[slice], Result], count: int, worth_sharing: float = WORTH_SHARING
    ) -> list[Result]:
        rows = max(CHUNK_AMPLITUDES // self._size, min(8, 4 * CHUNK_AMPLITUDES // self._size))
        if count * self.bound.program.work > worth_sharing:
            rows = min(rows, -(-count // 2))
        return each(work, chunks(count, rows))

    def expect(self, count: int) -> None:
        """Announce `count` states. The weights are frozen in once enough come to repay it."""

        def cost(program: Program) -> float:
            return count * program.work + _CALLING_A_STAGE * len(program.stages)

        self._until_frozen -= cost(self.bound.program)
        if self._until_frozen < 0:
            self._until_frozen, angles = np.inf, self.bound.angles
            gates, num_qubits = needed_gates(self._model), self._model.num_qubits
            frozen = frozen_programs(gates, num_qubits, angles[:, 0])
            self.bound = Bound(min([self.bound.program, *frozen], key=cost), angles, self._size)

    def _run(self, values: Array, weights: bool | None = None) -> tuple[Pass, Array, Array]:
        """The pass, its final states, and the entries of the varying angles' Jacobian."""
        states, angles, entries = self._start(values)
        bound = self._trainable if weights else self.bound
        run, kept = Pass(bound, angles), len(bound.program.differentiated[bool(weights)])
        keeps_states = kept * len(values) * self._size <= _KEPT_AMPLITUDES
        states = run.forward(states, weights if keeps_states else None)
        if states.shape[1] < len(values):
            states = np.repeat(states, len(values), axis=1)
        return run, states, entries

    def _sums(self, mix: Mixer | None, outputs: Array, rows: slice) -> Array:
        """The weights of each sum to differentiate: (sums, rows or one, outputs)."""
        if mix is None:
            return np.eye(len(self._readout))[:, None]
        return mix(outputs, rows).swapaxes(0, 1)

    def outputs(self, values: Array) -> Array:
        def work(rows: slice) -> Array:
            return self._readout.expectations(self._run(values[rows])[1])

        self.expect(len(values))
        return np.concatenate(self._each(work, len(values)))

    def final_states(self, values: Array) -> Array:
        self.expect(len(values))
        return np.vstack(self._each(lambda rows: self._run(values[rows])[1].T, len(values)))

    def overlaps(self, first: Array, second: Array) -> Array:
        def work(rows: slice) -> Array:
            return dots(self._run(first[rows])[1].T, self._run(second[rows])[1].T)

        self.expect(2 * len(first))
        return np.abs(np.concatenate(self._each(work, len(first)))) ** 2

    @abstractmethod
    def _back_to_values(
        self, run: Pass, states: Array, duals: Array, entries: Array, values: Array
    ) -> Array:
        """One sum's part of `input_gradients`, from M·ψ at the end of the circuit."""

    def _empty_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        (count, width), outputs = values.shape, len(self._readout)
        sums = outputs if mix is None else 1
        return np.empty((count, outputs)), np.empty((count, sums, width), values.dtype)

    def input_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        outputs, gradients = self._empty_gradients(values, mix)

        def work(rows: slice) -> None:
            run, states, entries = self._run(values[rows], weights=False)
            outputs[rows] = self._readout.expectations(states)
            for number, weights in enumerate(self._sums(mix, outputs[rows], rows)):
                duals = self._readout.apply(states, weights)
                gradients[rows, number] = self._back_to_values(run, states, duals, entries, values)

        self.expect(len(values))
        self._each(work, len(values))
        return outputs, gradients

    def weight_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        gates, separate = self._model.gates, mix is None
        outputs = np.empty((len(values), len(self._readout)))

        def work(rows: slice) -> Array:
            run, states, entries = self._run(values[rows], weights=True)
            outputs[rows] = self._readout.expectations(states)
            result = []
            for weights in self._sums(mix, outputs[rows], rows):
                duals = self._readout.apply(states, weights)
                shared, varying = run.derivatives(states, duals, weights=True, separate=separate)
                gradient = gates.shared.pull_back(self._shared_entries, shared)
                if len(varying):
                    more = gates.varying.pull_back(entries, varying)[values.shape[1] :]
                    gradient += more if separate else more.sum(axis=1, keepdims=True)
                result.append(gradient.T)
            return np.stack(result, axis=1)

        parts = np.concatenate(self._each(work, len(values)))
        return outputs, parts if separate else parts.sum(axis=(0, 1))
