"""An interval for the share of samples that are truly classified right, from noisy margins.

Counting only clear calls would leave every undecided sample in the interval. But a sample that is
truly wrong scores above t with a known small chance, so of all that score above t, only a binomial
number can be wrong. A few values of t are tried, and share the interval's error rate.
"""

import numpy as np
from scipy.special import bdtrc, ndtr

from qadv_qiskit.attacks.rounds import ERROR_RATE, MOST_ROUNDS
from qadv_qiskit.numerics.rows import Array

_THRESHOLDS = (1.0, 1.5, 1.95, 4.0)
_LEVEL = 0.025 / len(_THRESHOLDS)  # for each end and threshold


def _false_call_rate(threshold: float) -> float:
    """The most chance that a point on the other side ends past `threshold`, whenever it stops."""
    tail = float(ndtr(-threshold))
    return min(MOST_ROUNDS * tail, ERROR_RATE + tail)


def _least_count(scores: Array, points: int) -> int:
    """How many samples at least are truly positive, if each has `points` chances to seem so."""
    least = int(np.isposinf(scores).sum())
    noisy = scores[np.isfinite(scores)]
    found = [0]
    for threshold in _THRESHOLDS:
        calls, rate = int((noisy > threshold).sum()), points * _false_call_rate(threshold)
        true = np.arange(calls + 1)
        # The chance that the other samples alone would make the rest of the calls.
        chance = bdtrc(calls - true - 1, len(noisy) - true, min(rate, 1.0))
        found.append(int(np.argmax(chance > _LEVEL)))
    return least + max(found)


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
