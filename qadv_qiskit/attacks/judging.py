"""Judging examples by new measurements."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qadv_qiskit.attacks.rounds import measure_in_rounds
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.target import Target


@dataclass(frozen=True, eq=False)
class Judgement:
    """What a judge makes of some points.

    Attributes:
        winners: The class that each is given, at face value.
        success: Where the goal is clearly met.
        undecided: Where shot noise leaves that too close to call.
        right: Where the point is clearly given its own class.
        margins: The score of its own class less that of the best rival.
        margin_stds: Their standard errors.
    """

    winners: Array
    success: Array
    undecided: Array
    right: Array
    margins: Array
    margin_stds: Array
    usage: Usage

    @property
    def scores(self) -> Array:
        """Each margin over its standard error. Infinite, by `right`, where there is no error."""
        certain = np.where(self.right, np.inf, -np.inf)
        return np.divide(self.margins, self.margin_stds, out=certain, where=self.margin_stds > 0)


def judge_points(judge: Target, points: Array, goal: Goal) -> Judgement:
    """Measure each point, in rounds if it has shot noise, and hold the result against the goal."""
    outputs, threshold = measure_in_rounds(judge, points, goal)
    winners = judge.winners(outputs.values)
    deficit, deficit_error = Goal(goal.own).progress(judge.decision, outputs)
    lead, lead_error = deficit, deficit_error
    if goal.aims is not None:
        lead, lead_error = goal.progress(judge.decision, outputs)
    undecided = np.abs(lead) < threshold * lead_error
    return Judgement(
        winners=winners,
        success=goal.met(winners) & ~undecided,
        undecided=undecided,
        right=(winners == goal.own) & (np.abs(deficit) >= threshold * deficit_error),
        margins=-deficit,
        margin_stds=deficit_error,
        usage=outputs.usage,
    )


def judge_examples(
    judge: Target, rows: Array, examples: Array, goal: Goal, revert: bool = True
) -> Judgement:
    """`judge_points` for an attack. Where outputs are exact, the rows themselves are judged too.

    Args:
        revert: Put back, in `examples`, a row that met the goal until the attack moved it.
    """
    after = judge_points(judge, examples, goal)
    if judge.engine.noisy:
        return after
    before = judge_points(judge, rows, goal)
    spoiled = before.success & ~after.success & revert
    examples[spoiled] = rows[spoiled]
    return Judgement(
        winners=np.where(spoiled, before.winners, after.winners),
        success=after.success | spoiled,
        undecided=after.undecided,
        right=after.right & before.right & ~spoiled,
        margins=np.where(spoiled, before.margins, after.margins),
        margin_stds=after.margin_stds,
        usage=after.usage + before.usage,
    )
