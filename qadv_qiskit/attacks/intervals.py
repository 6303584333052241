"""An interval for the share of samples that are truly classified right, from noisy margins.

Counting only clear calls would leave every undecided sample in the interval. But a sample that is
truly wrong scores above t with a known small chance, so of all that score above t, only a binomial
number can be wrong. A few values of t are tried, and share the interval's error rate.
"""

import numpy as np
from scipy.special import bdtrc, ndtr

from qadv_qiskit.attacks.rounds import ERROR_RATE, MOST_ROUNDS
from qadv_qiskit.numerics.rows import Array

_THRESHOLDS = (0.3, 1.0, 1.95, 4.0)
_LEVEL = 0.025 / len(_THRESHOLDS)  # for each end and threshold
_HOPELESS = -1.0  # samples that score less are set aside, and the chances made conditional on that


def _tail(threshold: float) -> float:
    """The most chance that a point on the boundary ends above `threshold`, whenever it stops."""
    rounds = np.arange(1, MOST_ROUNDS + 1)
    last = ndtr(-threshold)
    return float(np.max(last + (rounds - 1) * np.minimum(last, ERROR_RATE / rounds)))


def _false_call_rate(threshold: float, points: int) -> float:
    """The most chance that a sample on the other side is called, given that it is not hopeless."""
    called = 1 - (1 - _tail(threshold)) ** points
    return called / (1 - _tail(-_HOPELESS) ** points)


def _least_count(scores: Array, points: int) -> int:
    """How many samples at least are truly positive, if each has `points` chances to seem so."""
    candidates = scores[np.isfinite(scores) & (scores > _HOPELESS)]
    found = []
    for threshold in _THRESHOLDS:
        calls = int((candidates > threshold).sum())
        true = np.arange(calls + 1)
        # The chance that the other samples alone would make the rest of the calls.
        chance = bdtrc(
            calls - true - 1, len(candidates) - true, _false_call_rate(threshold, points)
        )
        found.append(int(np.argmax(chance > _LEVEL)))
    return int(np.isposinf(scores).sum()) + max(found)


def right_interval(scores: Array, points: int = 1) -> tuple[float, float]:
    """A 95% interval for the share of these samples that infinite shots would find right.

    Args:
        scores: For each sample, its margin over its standard error; infinite where it is exact.
            Where several points were tried for a sample, the least.
        points: The most points that were tried for one sample.
    """
    count = len(scores)
    low, high = _least_count(scores, 1), count - _least_count(-scores, points)
    return min(low, high) / count, max(low, high) / count
