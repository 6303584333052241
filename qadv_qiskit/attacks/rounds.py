"""Measuring points in rounds: few shots for all, and more for those still too close to call."""

from __future__ import annotations

from math import log

import numpy as np
from scipy.special import ndtri

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.results import Outputs
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.target import Target

ERROR_RATE = 0.025  # the most chance that a point is called for the wrong side, over all rounds
MOST_ROUNDS = 4
LEAST_SHOTS = 32  # with fewer, the normal approximation would not keep that rate
_LEAST_ROUND = 48
# The pool is this many shots for each point, and the engine's shots for this many close calls.
_SHOTS_A_POINT, _CLOSE_CALLS = 160, 16
# A job's 2 s are worth about this many shots. Each further round needs a pool three times larger.
_JOB_SHOTS, _GROWTH = 6000, 3
_MOST_SHOTS_FACTOR, _MOST_SHOTS = 4, 2_000_000


def round_shots(engine: Engine, count: int) -> list[int]:
    """Each round's shots for one of `count` points, if all were still to be measured."""
    assert engine.shots is not None
    pooled = _SHOTS_A_POINT * engine.allowance + _CLOSE_CALLS * engine.shots / count
    average = min(engine.shots, max(round(pooled), LEAST_SHOTS))
    step = engine.shot_step
    left, least = round(average / step), -(-_LEAST_ROUND // step)
    worthwhile = 1 + int(log(max(average * count / _JOB_SHOTS, 1), _GROWTH))
    rounds = min(worthwhile, left // least, MOST_ROUNDS)
    if rounds <= 1:
        return [average]
    shots = []
    for remaining in range(rounds, 0, -1):
        steps = max(left // sum(_GROWTH**later for later in range(remaining)), least)
        shots.append(steps * step)
        left -= steps
    return shots


def _concentrated(shots: int, count: int, open_count: int, engine: Engine) -> int:
    """A round's shots for `count` points, spread over the open ones, at no greater price.

    Readout mitigation calibrates with as many shots as a circuit has, so it counts as one more.
    """
    assert engine.shots is not None
    even = shots * (count + 1) // (open_count + 1)
    most = min(even, _MOST_SHOTS_FACTOR * engine.shots, _MOST_SHOTS)
    return max(most - most % engine.shot_step, shots)


def measure_in_rounds(judge: Target, points: Array, goal: Goal) -> tuple[Outputs, float]:
    """The outputs, pooled over the rounds, and the standard score past which a point is decided.

    The error rate is split evenly between the rounds, so looking several times does not raise it.
    """
    engine, count = judge.engine, len(points)
    if engine.shots is None or judge.model is None:
        return judge.outputs(points), float(ndtri(1 - ERROR_RATE))
    engine = engine.loading_as_for(judge.model, judge.model.batch(points))  # in every round
    first, *later = round_shots(engine, count)
    threshold = float(ndtri(1 - ERROR_RATE / (1 + len(later))))
    outputs = judge.on(engine.with_shots(first)).outputs(points)
    assert outputs.covariance is not None
    values, covariance, usage = outputs.values.copy(), outputs.covariance.copy(), outputs.usage
    taken = first
    for planned in later:
        lead, error = goal.progress(judge.decision, Outputs(values, covariance))
        if not len(close := np.flatnonzero(np.abs(lead) < threshold * error)):
            break
        shots = _concentrated(planned, count, len(close), engine)
        more = judge.for_rows(close).on(engine.with_shots(shots)).outputs(points[close])
        assert more.covariance is not None
        taken += shots
        weight = shots / taken
        values[close] = (1 - weight) * values[close] + weight * more.values
        covariance[close] = (1 - weight) ** 2 * covariance[close] + weight**2 * more.covariance
        usage += more.usage
    return Outputs(values, covariance, usage), threshold
