"""The one loop behind every gradient attack: projected ascent with momentum."""

from collections.abc import Callable
from math import cos, pi
from typing import NamedTuple

import numpy as np

from qadv_qiskit.numerics.rows import Array, unit
from qadv_qiskit.threats import Space, Threat

_MOMENTUM = 0.5


class Probe(NamedTuple):
    """What an objective finds at some points.

    Attributes:
        score: Higher is better.
        finished: The points that need go no further.
        gradient: The direction in which the score rises; all zero if there is none.
        free: If given, which features may change.
    """

    score: Array
    finished: Array
    gradient: Array
    free: Array | None = None


# Takes points, their row numbers, and whether a gradient is wanted.
Objective = Callable[[Array, Array, bool], Probe]


def step_share(step: int, steps: int, restart: bool) -> float:
    """The length of a step as a share of the budget. It falls to nothing, so it needs no tuning.

    The first step can cross the whole ball. That would wipe out a restart's random start, so there
    the steps only add up to as much.
    """
    first = max(0.5, 4 / (steps + 1)) if restart else 2.0
    return 1.0 if steps == 1 else first * cos(pi / 2 * step / steps) ** 2


def ascend(
    objective: Objective,
    threat: Threat,
    space: Space,
    origin: Array,
    start: Array | None,
    *,
    steps: int,
    keep_best: bool,
    random: np.random.Generator,
    undefined: Callable[[Array], Array],
) -> tuple[Array, Array]:
    """The points reached from `start`, and their scores.

    Args:
        start: For a restart. None starts from `origin`.
        keep_best: Return the best points seen. Otherwise return the last, whose scores are those
            from before the last step: noisy scores would pick badly, and cost circuits.
        undefined: Tells which points make no state. A step onto one is halved.
    """
    points, rows, heading = origin if start is None else start, np.arange(len(origin)), None
    best, scores = points.copy(), np.full(len(origin), -np.inf)
    for step in range(steps + keep_best):
        probe = objective(points, rows, step < steps)
        better = (probe.score > scores[rows]) | probe.finished | (not keep_best)
        best[rows[better]], scores[rows[better]] = points[better], probe.score[better]
        going = ~probe.finished
        if step == steps or not going.any():
            return best, scores
        gradient, free = probe.gradient, probe.free
        if not going.all():
            points, origin, rows, gradient = (
                points[going],
                origin[going],
                rows[going],
                gradient[going],
            )
            heading, free = (None if a is None else a[going] for a in (heading, free))
        gradient = threat.usable(points, gradient)
        if (flat := ~gradient.any(axis=1)).any():
            gradient[flat] = threat.usable(points[flat], random.normal(size=gradient[flat].shape))
        gradient = unit(gradient if free is None else gradient * free)
        heading = gradient if heading is None else _MOMENTUM * heading + gradient
        move = threat.ascent(points, heading, step_share(step, steps, start is not None), space)
        reached = threat.project(origin, points + (move if free is None else move * free), space)
        if (lost := undefined(reached)).any():
            reached[lost] = (reached[lost] + points[lost]) / 2
            lost = undefined(reached)
            reached[lost] = points[lost]
        points = reached
    best[rows] = points
    return best, scores
