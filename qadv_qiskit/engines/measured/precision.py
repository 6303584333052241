"""Judging a measured gradient by its own error bars, and spending shots to reach a quality."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from qadv_qiskit.engines.measured.plans.plan import Reading
from qadv_qiskit.numerics.rows import Array

_FALSE_ALARM = 1e-3
_MOST_GROWTH = 3.0
_OVERSHOOT = 1.15


def _powers(reading: Reading) -> tuple[Array, Array]:
    """For each sample, the summed squares of the first sum's gradient, and of its errors."""
    return (reading.gradients**2).sum(axis=(1, 2)), reading.variances.sum(axis=(1, 2))


def quality(reading: Reading) -> Array:
    """The expected cosine to the gradient at infinite shots: √(1 − noise/total)."""
    total, noise = _powers(reading)
    return np.sqrt(np.clip(1 - noise / np.maximum(total, 1e-300), 0, 1))


def significant(reading: Reading, dimensions: int) -> Array:
    """Whether noise alone would rarely give a gradient this large, by a chi-squared test."""
    total, noise = _powers(reading)
    spread = np.maximum((reading.variances**2).sum(axis=(1, 2)), 1e-300)
    freedom = np.clip(noise**2 / spread, 1, max(dimensions - 1, 1))
    return total >= noise * chdtri(freedom, _FALSE_ALARM) / freedom


def _merge(reading: Reading, samples: Array, more: Reading, weight: float) -> None:
    """Average a new round into some samples, where it gets this weight."""
    for name, old, new in zip(Reading._fields, reading, more, strict=True):
        if old is not None and new is not None:
            power = 2 if "variances" in name else 1
            old[samples] = (1 - weight) ** power * old[samples] + weight**power * new


def refine(
    reading: Reading,
    measure: Callable[[Array, int], Reading | None],
    *,
    goal: float,
    shots: int,
    most: int,
    round_limit: int,
) -> None:
    """Add rounds to `reading` until every sample has the quality `goal`, or the budget ends.

    Args:
        measure: Measures some samples with some shots; returns None if that is not affordable.
        shots: What each circuit has had so far.
        most: The most that a circuit may have in all.
        round_limit: The most that it may have in one round.
    """
    first, samples = shots, np.arange(len(reading.gradients))
    while len(samples := samples[quality(reading)[samples] < goal]) and shots < most:
        total, noise = (power[samples] for power in _powers(reading))
        signal = np.maximum(total - noise, noise * 1e-6)
        needed = shots * np.median(noise / signal) * goal**2 / (1 - goal**2) * _OVERSHOOT
        more = int(np.clip(needed - shots, shots / 4, _MOST_GROWTH * shots)) + 1
        more = min(more, most - shots, round_limit)
        while (extra := measure(samples, more)) is None:
            if (more := more // 2) < first / 2:
                return
        shots += more
        _merge(reading, samples, extra, more / shots)
