"""Running a noisy circuit forwards on states, and backwards on observables, for derivatives.

Both are columns of Pauli coefficients: see `paulis`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from qadv_qiskit.circuits.gates import Gate, takes_data
from qadv_qiskit.engines.exact.superoperators import Angles, Stage, fuse
from qadv_qiskit.numerics.rows import Array

# The most that one pass stores of states. Past it, some are computed twice.
STORE_BYTES = 256 << 20


def split_after_data(gates: Sequence[Gate]) -> tuple[list[Gate], list[Gate]]:
    """The gates that take data, with those that must come before them; and all the others."""
    head: list[Gate] = []
    tail: list[Gate] = []
    blocked: set[int] = set()
    for gate in reversed(gates):
        if takes_data(gate) or not blocked.isdisjoint(gate.qubits):
            blocked.update(gate.qubits)
            head.append(gate)
        else:
            tail.append(gate)
    return head[::-1], tail[::-1]


def forward(stages: Sequence[Stage], angles: Angles, states: Array) -> Array:
    """The states after the stages."""
    for stage in stages:
        states = stage.apply(angles, states)
    return states


def backward(stages: Sequence[Stage], angles: Angles, observables: Array) -> Array:
    """The observables before the stages that have the same expectation values."""
    for stage in reversed(stages):
        observables = stage.apply(angles, observables, backwards=True)
    return observables


class Adjoint:
    """The derivatives of some expectation values by the angles, a column each.

    A channel cannot be undone, so the states on the way are stored. If they do not fit, the
    second half of the stages is differentiated first, and then the first half is run again.

    Args:
        observe: From the final states to the observables to differentiate. Each entry of its
            list has a column for each state, or one for all.
        weights: Whether the angles that depend on the weights alone are wanted too.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        angles: Angles,
        states: Array,
        observe: Callable[[Array], list[Array]],
        weights: bool,
    ) -> None:
        self._angles, self._observe, self._weights = angles, observe, weights
        self._stages, self._start = stages, states
        self._columns = max(states.shape[1], angles.varying.shape[1])
        self._observables: list[Array] = []
        self._found: list[Angles] = []

    @cached_property
    def derivatives(self) -> list[Angles]:
        """One for each entry of the list of observables."""
        self._differentiate(self._stages, self._start)
        return self._found

    def _differentiate(self, stages: Sequence[Stage], states: Array) -> None:
        if len(stages) > 2 and 8 * len(states) * self._columns * len(stages) > STORE_BYTES:
            first, second = stages[: len(stages) // 2], stages[len(stages) // 2 :]
            self._differentiate(second, forward(first, self._angles, states))
            self._differentiate(first, states)
            return
        trail = [states]
        for stage in stages:
            trail.append(stage.apply(self._angles, trail[-1]))
        final = trail.pop()
        if not self._observables:
            self._begin(final)
        for stage in reversed(stages):
            self._step_back(stage, trail.pop())

    def _begin(self, final: Array) -> None:
        self._observables = list(self._observe(final))
        self._found = [
            Angles(*(np.zeros((len(values), self._columns)) for values in self._angles))
            for _ in self._observables
        ]

    def _step_back(self, stage: Stage, states: Array) -> None:
        wanted = any(self._weights or angle.varying for angle in stage.angles)
        for index, (observables, found) in enumerate(
            zip(self._observables, self._found, strict=True)
        ):
            if wanted:
                derivatives = stage.derivatives(self._angles, states, observables)
                for angle, derivative in zip(stage.angles, derivatives, strict=True):
                    found.of(angle)[:] += derivative
            self._observables[index] = stage.apply(self._angles, observables, backwards=True)


class NoisyProgram:
    """The stages of a noisy circuit, for any weights and inputs.

    Attributes:
        head: Those that each row must pass through. An amplitude model has none.
        tail: Those after the last gate that takes data. They only change the observables.
    """

    def __init__(self, gates: Sequence[Gate]) -> None:
        self.head, self.tail = map(fuse, split_after_data(gates))
