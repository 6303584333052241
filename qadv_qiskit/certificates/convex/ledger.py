"""What is known of each row of a problem, as the contests of its class are taken in turn."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.encodings import PurifiedEncoding
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.progress import tracked

MAX_AMPLITUDES = 2048
MAX_FEATURES = 16_384
MAX_FORM_BYTES = 512 << 20


def has_dense_forms(problem: Problem) -> bool:
    """Whether the outputs are quadratic forms in real rows, and small enough to hold densely."""
    model, rows = problem.model, problem.rows
    is_pure = model.encoding.is_state and not isinstance(model.encoding, PurifiedEncoding)
    if not is_pure or rows.dtype.kind == "c":
        return False
    amplitudes = model.preprocessing.apply(rows[:1]).shape[1]
    return (
        amplitudes <= MAX_AMPLITUDES
        and rows.shape[1] <= MAX_FEATURES
        and 8 * len(model.readout) * amplitudes**2 <= MAX_FORM_BYTES
    )


class Ledger:
    """The rows that have been broken so far, and their examples.

    Attributes:
        states: The amplitudes of each row, not normalised.
        broken: The rows that have an example.
        unprovable: Those, and the rows that some contest has failed to prove.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.states = problem.model.preprocessing.apply(problem.rows)
        self.broken = np.zeros(len(problem.rows), bool)
        self.unprovable = self.broken.copy()
        self._examples = problem.rows.copy()

    @cached_property
    def matrix(self) -> Array:
        """The linear part of the preprocessing, (amplitudes, features)."""
        return self.problem.model.preprocessing.pull_back(np.eye(self.states.shape[1]))

    @cached_property
    def _forms(self) -> Array:
        return simulator_for(self.problem.model).forms(self.states.shape[1])

    def contests(self, label: str) -> Iterator[tuple[Array, Array]]:
        """For each contest of each class present: its weights, and the rows not yet broken."""
        model, targets = self.problem.model, self.problem.targets
        contests = [
            contest for own in np.unique(targets) for contest in model.decision.contests(int(own))
        ]
        for contest in tracked(contests, label, self.problem.progress):
            yield contest.weights, np.flatnonzero((targets == contest.own) & ~self.broken)

    def form(self, weights: Array) -> Array:
        """The matrix of a contest's margin, in units of the largest that the margin can be."""
        form = np.tensordot(weights, self._forms, 1)
        scale = np.abs(weights).sum() * self.problem.model.readout.scale
        return (form + form.T) / (2 * scale or 1.0)

    def offer(self, owners: Array, points: Array) -> None:
        """Keep those of some candidate examples that are wrong once brought inside the threat."""
        if not len(owners):
            return
        some, model = self.problem[owners], self.problem.model
        points = np.where(np.isfinite(points), points, some.rows)
        points = some.threat.project(some.rows, points, model.preprocessing)
        points = np.where(model.undefined(points)[:, None], some.rows, points)
        wrong = some.is_wrong(points)
        self.broken[owners[wrong]] = self.unprovable[owners[wrong]] = True
        self._examples[owners[wrong]] = points[wrong]

    def findings(self) -> Findings:
        """The result, once every contest has been taken."""
        return Findings(~self.unprovable, self.broken, self._examples)
