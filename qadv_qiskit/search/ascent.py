"""The one loop behind every gradient attack: projected ascent with momentum."""

from collections.abc import Callable
from dataclasses import dataclass
from math import cos, pi
from typing import NamedTuple

import numpy as np

from qadv_qiskit.numerics.rows import Array, unit
from qadv_qiskit.threats import Space, Threat

_MOMENTUM = 0.5
# A point has stalled if this many times its recent gain would not take its score to zero.
_STALL_STEPS, _STALL_FACTOR = 4, 30.0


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


class Reached(NamedTuple):
    """Where an ascent ended, its scores there, and its best scores before each step."""

    points: Array
    scores: Array
    history: list[Array]


def step_share(step: int, steps: int, restart: bool) -> float:
    """The length of a step as a share of the budget. It falls to nothing, so it needs no tuning.

    The first step can cross the whole ball. That would wipe out a restart's random start, so there
    the steps only add up to as much.
    """
    first = max(0.5, 4 / (steps + 1)) if restart else 2.0
    return 1.0 if steps == 1 else first * cos(pi / 2 * step / steps) ** 2


@dataclass(frozen=True)
class Ascent:
    """How to climb.

    Attributes:
        keep_best: Return the best points seen. Otherwise return the last, whose scores are those
            from before the last step: noisy scores would pick badly, and cost circuits.
        give_up: Leave a point whose score has stalled far below zero.
        undefined: Tells which points make no state. A step onto one is halved.
    """

    threat: Threat
    space: Space
    steps: int
    keep_best: bool
    give_up: bool
    random: np.random.Generator
    undefined: Callable[[Array], Array]

    def run(self, objective: Objective, origin: Array, start: Array | None = None) -> Reached:
        """Climb from `origin` or, for a restart, from `start`."""
        points = origin if start is None else start
        rows, heading = np.arange(len(origin)), None
        best, scores = points.copy(), np.full(len(origin), -np.inf)
        history: list[Array] = []
        for step in range(self.steps + self.keep_best):
            probe = objective(points, rows, step < self.steps)
            better = (probe.score > scores[rows]) | probe.finished | (not self.keep_best)
            if step:
                best[rows[better]] = points if better.all() else points[better]
            scores[rows[better]] = probe.score[better]
            history.append(scores.copy())
            going = ~(probe.finished | self._stalled(history)[rows])
            if step == self.steps or not going.any():
                return Reached(best, scores, history)
            gradient, free = probe.gradient, probe.free
            if not going.all():
                points, origin, rows = points[going], origin[going], rows[going]
                gradient = gradient[going]
                heading = None if heading is None else heading[going]
                free = None if free is None else free[going]
            threat = self.threat.for_rows(rows)
            direction = self._direction(threat, points, gradient, free)
            heading = direction if heading is None else _MOMENTUM * heading + direction
            share = step_share(step, self.steps, restart=start is not None)
            move = threat.ascent(points, heading, share, self.space)
            if free is not None:
                move *= free
            move += points
            points = self._defined(points, threat.project(origin, move, self.space))
        best[rows] = points
        return Reached(best, scores, history)

    def _stalled(self, history: list[Array]) -> Array:
        if not self.give_up or len(history) <= _STALL_STEPS + 1:
            return np.zeros(len(history[-1]), bool)
        recent_gain = history[-1] - history[-1 - _STALL_STEPS]
        whole_gain = history[-1] - history[0]
        # Long early steps overshoot, so a point that is nearly there goes on to the short ones.
        return history[-1] + _STALL_FACTOR * recent_gain + 0.1 * whole_gain < 0

    def _direction(
        self, threat: Threat, points: Array, gradient: Array, free: Array | None
    ) -> Array:
        """The usable part of the gradient at unit length. Where that is zero, a random one."""
        gradient = threat.usable(points, gradient)
        if (flat := ~gradient.any(axis=1)).any():
            noise = self.random.normal(size=gradient[flat].shape)
            gradient[flat] = threat.usable(points[flat], noise)
        return unit(gradient if free is None else gradient * free)

    def _defined(self, points: Array, reached: Array) -> Array:
        if (lost := self.undefined(reached)).any():
            reached[lost] = (reached[lost] + points[lost]) / 2
            lost = self.undefined(reached)
            reached[lost] = points[lost]
        return reached
