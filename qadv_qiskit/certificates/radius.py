"""For each row, the largest budget that is proved, and the nearest example that was found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.certifiers import decide
from qadv_qiskit.certificates.nearest import nearest_for, optimal_examples
from qadv_qiskit.certificates.problem import Problem
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.threats.balls import Ball

_ROUNDS = 16
_CLOSE_ENOUGH = 1.001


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


def _in_closed_form(problem: Problem, ball: Ball) -> Array:
    """The radius that the nearest wrong state gives. It is exact if the ball is isotropic."""
    model = problem.model
    reach = ball.reach(problem.rows, np.ones(len(problem)), model.preprocessing).infidelity
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.sqrt(nearest_for(problem).infidelity / reach)
    return np.nan_to_num(shares, posinf=np.inf) * ball.budget * model.batch(problem.rows).norms


def find_radii(problem: Problem) -> Radii:
    """The radii in the norm of the problem's threat, by bisection on a budget for each row."""
    ball, model, space = problem.threat, problem.model, problem.model.preprocessing
    assert isinstance(ball, Ball)
    proved, found = np.zeros(len(problem)), np.full(len(problem), np.inf)
    examples = problem.rows.copy()
    if model.encoding.is_state:
        proved = _in_closed_form(problem, ball)
        if ball.is_isotropic(space) and nearest_for(problem).attained.all():
            finite = np.isfinite(proved)
            budgets = np.where(finite, proved * (1 + 1e-6), 0)
            examples = optimal_examples(replace(problem, threat=ball.with_budgets(budgets)))
            return Radii(
                proved,
                np.where(finite, ball.distance(problem.rows, examples, space), np.inf),
                examples,
            )
    proved[np.isinf(nearest_for(problem).infidelity)] = np.inf
    failed = found.copy()
    for _ in range(_ROUNDS):
        if not len(rows := np.flatnonzero(failed > _CLOSE_ENOUGH * proved)):
            break
        low, high = proved[rows], failed[rows]
        budgets = np.where(
            low > 0,
            np.minimum(4 * low, np.sqrt(low * np.minimum(high, 1e300))),
            np.minimum(high / 4, ball.budget / 10),
        )
        some = problem[rows]
        findings = decide(replace(some, threat=ball.with_budgets(budgets)))
        proved[rows[findings.proved]] = budgets[findings.proved]
        failed[rows[~findings.proved]] = budgets[~findings.proved]
        broken = rows[findings.broken]
        examples[broken] = findings.examples[findings.broken]
        found[broken] = ball.distance(problem.rows[broken], examples[broken], space)
        failed = np.minimum(failed, found)
    return Radii(proved, found, examples)
