"""For each row, the largest budget that is proved, and the nearest example that was found.

Examples are cheap to find and proofs are dear, so the search comes from above. Budgets grow until a
row breaks, and its example is drawn back to the boundary. A proof is then tried just below that. It
succeeds, or gives a nearer example; only if it does neither is the budget bisected.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.certifiers import ATTACK, CERTIFIERS, can_prove, decide
from qadv_qiskit.certificates.nearest import nearest_for, optimal_examples
from qadv_qiskit.certificates.problem import Certifier, Findings, Problem
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.threats.balls import Ball

_GROWTH, _GROWING_ROUNDS, _PROVING_ROUNDS = 4, 14, 12
# A proof is first tried at this share of the nearest example's distance.
_JUST_BELOW = 0.98
# Bisection stops when the proved budget is this share of one that could not be proved.
_CLOSE_ENOUGH = 0.93
# After that it goes on with little effort, which sharpens the radii that are easy to prove.
_SHARPENING_ROUNDS, _SHARPENING_EFFORT = 6, 8


class Radii(NamedTuple):
    """The true radius of each row lies from `proved` to `found`.

    Attributes:
        proved: The distance within which the row cannot be made wrong.
        found: The distance of the nearest wrong example; infinite if none was found.
        examples: Those examples, or the row itself.
    """

    proved: Array
    found: Array
    examples: Array


def find_radii(problem: Problem) -> Radii:
    """The radii in the norm of the problem's threat, which is `L2` or `Linf`."""
    ball, space = problem.threat, problem.model.preprocessing
    assert isinstance(ball, Ball)
    search = _RadiusSearch(problem, ball)
    nearest = nearest_for(problem)
    if problem.model.encoding.is_state:
        search.proved = _in_closed_form(problem, ball)
        if ball.is_isotropic(space) and nearest.attained.all():
            return _exact_radii(problem, ball, search.proved)
    search.proved[np.isinf(nearest.infidelity)] = np.inf
    search.find_examples()
    if can_prove(problem):
        search.prove()
        search.sharpen()
    return Radii(search.proved, search.found, search.examples)


def _in_closed_form(problem: Problem, ball: Ball) -> Array:
    """The radius that the nearest wrong state gives. It is exact if the ball is isotropic."""
    model = problem.model
    unbounded = replace(ball, bounds=None)  # whose reach is in proportion to its budget
    reach = unbounded.reach(problem.rows, np.ones(len(problem)), model.preprocessing).infidelity
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.sqrt(nearest_for(problem).infidelity / reach)
    return np.nan_to_num(shares, posinf=np.inf) * ball.budget * model.batch(problem.rows).norms


def _exact_radii(problem: Problem, ball: Ball, radii: Array) -> Radii:
    finite = np.isfinite(radii)
    budgets = np.where(finite, radii * (1 + 1e-6), 0)
    examples = optimal_examples(replace(problem, threat=ball.with_budgets(budgets)))
    distances = ball.distance(problem.rows, examples, problem.model.preprocessing)
    return Radii(radii, np.where(finite, distances, np.inf), examples)


class _RadiusSearch:
    """What is known so far of each row's radius."""

    def __init__(self, problem: Problem, ball: Ball) -> None:
        self._problem, self._ball, self._space = problem, ball, problem.model.preprocessing
        self.proved, self.found = np.zeros(len(problem)), np.full(len(problem), np.inf)
        self._undecided = self.found.copy()  # the least budget that was neither proved nor broken
        self.examples = problem.rows.copy()
        # The first budget lets each feature change by a twentieth of the data's size.
        step = np.full(problem.rows[:1].shape, (np.abs(problem.rows).max() or 1.0) / 20)
        self._start = ball.distance(0 * step, step, self._space)[0] or ball.budget
        # A budget that reaches every corner of the bounds reaches every row there is.
        self._everything = np.full(len(problem), np.inf)
        low, high = ball.limits
        farthest = np.where(problem.rows.real - low > high - problem.rows.real, low, high)
        if np.isfinite(farthest).all():
            self._everything = ball.distance(problem.rows, farthest, self._space)

    def find_examples(self) -> None:
        """Grow each budget, with no effort on proofs, until its row breaks."""
        budgets = np.maximum(self._start, 2 * self.proved)
        rows = np.flatnonzero(np.isfinite(self.proved))
        for _ in range(_GROWING_ROUNDS):
            if not len(rows):
                break
            findings = self._try(rows, budgets[rows], effort=0)
            rows = rows[~findings.broken & (budgets[rows] < self._everything[rows])]
            budgets *= _GROWTH

    def prove(self) -> None:
        """Raise each proved budget as far towards its example as the effort allows."""
        undecided = self._undecided
        for _ in range(_PROVING_ROUNDS):
            goal = _JUST_BELOW * self.found
            rows = np.flatnonzero(self.proved < np.minimum(goal, _CLOSE_ENOUGH * undecided))
            if not len(rows):
                break
            low, high = self.proved[rows], undecided[rows]
            budgets = np.minimum(goal[rows], np.sqrt(np.maximum(low, high / 8) * high))
            # A row with no example and no failure yet has only a proof to build on.
            budgets = np.where(np.isinf(budgets), _GROWTH * low + self._start, budgets)
            findings = self._try(rows, budgets, self._problem.effort)
            undecided[rows[findings.undecided]] = budgets[findings.undecided]

    def sharpen(self) -> None:
        """Bisect the gap that is left, without the attack."""
        effort = _SHARPENING_EFFORT if self._problem.effort is None else self._problem.effort
        provers = [certifier for certifier in CERTIFIERS if certifier is not ATTACK]
        high = np.minimum(self.found, self._undecided)
        for _ in range(_SHARPENING_ROUNDS):
            if not len(rows := np.flatnonzero(np.isfinite(high) & (high > 1.001 * self.proved))):
                break
            budgets = (self.proved[rows] + high[rows]) / 2
            findings = self._try(rows, budgets, min(effort, _SHARPENING_EFFORT), provers)
            high[rows[~findings.proved]] = budgets[~findings.proved]
            high = np.minimum(high, self.found)

    def _try(
        self,
        rows: Array,
        budgets: Array,
        effort: int | None,
        certifiers: Sequence[Certifier] = CERTIFIERS,
    ) -> Findings:
        """Decide some rows at these budgets, and keep what that shows."""
        some = replace(self._problem[rows], threat=self._ball.with_budgets(budgets), effort=effort)
        findings = decide(some, certifiers)
        radii = np.where(budgets >= self._everything[rows], np.inf, budgets)
        self.proved[rows[findings.proved]] = radii[findings.proved]
        if len(broken := rows[findings.broken]):
            examples = self._drawn_back(self._problem[broken], findings.examples[findings.broken])
            self.examples[broken] = examples
            self.found[broken] = self._ball.distance(
                self._problem.rows[broken], examples, self._space
            )
        return findings

    def _drawn_back(self, problem: Problem, examples: Array) -> Array:
        """The examples, projected on nearly the smallest budgets at which they are still wrong."""
        examples = examples.copy()
        high = self._ball.distance(problem.rows, examples, self._space)

        def shorten(rows: Array, budgets: Array) -> Array:
            """Keep the projections that are wrong, and say which those are."""
            origins = problem.rows[rows]
            points = self._ball.with_budgets(budgets).project(origins, examples[rows], self._space)
            points = np.where(problem.model.undefined(points)[:, None], origins, points)
            wrong = problem[rows].is_wrong(points)
            examples[rows[wrong]], high[rows[wrong]] = points[wrong], budgets[wrong]
            return wrong

        everyone = np.arange(len(problem))
        rows = everyone
        for _ in range(60):
            if not len(rows := rows[shorten(rows, high[rows] / 2)]):
                break
        low = high / 2
        for _ in range(9):
            middle = (low + high) / 2
            low = np.where(shorten(everyone, middle), low, middle)
        return examples
