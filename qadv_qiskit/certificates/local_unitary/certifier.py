"""The certifier for `LocalUnitary`."""

from functools import partial
from math import pi

import numpy as np

from qadv_qiskit.certificates.local_unitary.polynomial import (
    Observable,
    margin_polynomial,
    word_count,
)
from qadv_qiskit.certificates.local_unitary.squares import MAX_QUBITS, STEPS, squares
from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.encodings import AmplitudeEncoding
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks
from qadv_qiskit.progress import tracked
from qadv_qiskit.threats import LocalUnitary

# In multiply-adds: what one unit of effort buys, which is about one box of a branch and bound.
_WORK_AN_EFFORT, _DEFAULT_EFFORT = 1e7, 40_000
_MAX_WORDS, _ROWS_AT_ONCE = 800, 8


def _levels(qubits: int, rank: int, effort: int) -> list[int]:
    """The levels that the effort pays for, cheapest first."""
    levels = []
    for level in range(1, qubits + 1):
        short, long = (sum(word_count(qubits, j) for j in range(k + 1)) for k in (level, 2 * level))
        work = (2 * short + 400) * long * (rank << qubits) + 10 * STEPS * short**3
        if short <= _MAX_WORDS and work <= effort * _WORK_AN_EFFORT:
            levels.append(level)
    return levels


class LocalUnitaryBound:
    """Proves rows by sums of squares, for pure or mixed states, with or without noise."""

    def applies(self, problem: Problem) -> bool:
        """Whether the threat turns the qubits of states that the model takes as they are."""
        model, threat = problem.model, problem.threat
        return (
            type(threat) is LocalUnitary
            and threat.angle < pi
            and model.encoding.is_state
            and model.preprocessing.matrix is None
            and model.num_qubits <= MAX_QUBITS
        )

    def decide(self, problem: Problem) -> Findings:
        """Prove each row that it can. It finds no examples."""
        model, findings = problem.model, Findings.nothing(problem.rows)
        assert isinstance(model.encoding, AmplitudeEncoding)
        states = model.encoding.vectors(model.batch(problem.rows).values)
        padding = (1 << model.num_qubits) - states.shape[2]

        def work(place: slice) -> None:
            row = place.start
            vectors = states[row][states[row].any(axis=1)].astype(complex)
            vectors = np.pad(vectors, ((0, 0), (0, padding)))
            findings.proved[row] = all(
                _stays_positive(problem, contest.weights, vectors)
                for contest in model.decision.contests(int(problem.targets[row]))
            )

        singly = [slice(row, row + 1) for row in range(len(problem))]
        for part in tracked(chunks(len(singly), _ROWS_AT_ONCE), "Proving", problem.progress):
            each(work, singly[part])
        return findings


def _stays_positive(problem: Problem, weights: Array, vectors: Array) -> bool:
    """Whether one margin of one state is proved positive, at any level that is affordable."""
    model, qubits = problem.model, problem.model.num_qubits
    # Ties and rounding are relative to the outputs' scale, however small this margin's norm is.
    norm = max(*np.abs(model.readout.span(weights)), 0.01 * model.readout.scale)
    observable = Observable(partial(simulator_for(model).apply, weights), norm)
    effort = _DEFAULT_EFFORT if problem.effort is None else problem.effort
    return any(
        squares(qubits, level).proves(
            margin_polynomial(observable, vectors, problem.threat.level, level)
        )
        for level in _levels(qubits, len(vectors), effort)
    )
