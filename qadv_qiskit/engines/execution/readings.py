"""Reading an Estimator's result, with variances that hold under readout mitigation too."""

from __future__ import annotations

from typing import Any

import numpy as np

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.jobs import Part, Sampling
from qadv_qiskit.engines.execution.noise import Noise
from qadv_qiskit.numerics.rows import Array

_LEAST_CONTRAST = 1e-3


def _scale_variances(part: Part, sampling: Sampling, noise: Noise) -> Array:
    """For each label, the relative variance of the factor by which readout mitigation scales it.

    The factor is Π 1/(1 − 2p) over the label's qubits, where p is a rate of misreading that is
    learnt from S shots in T twirls. A twirl prepares 0 or 1 at random, and these are misread at
    rates that differ by a. So 2p has the variance 4p(1 − p)/S + a²/T, which more shots do not cure.
    """

    def of_qubit(qubit: int) -> float:
        chances = noise.readout(qubit)
        up, down = chances[0, 1], chances[1, 0]
        rate = (up + down) / 2
        from_shots = 4 * rate * (1 - rate) / sampling.calibration
        from_twirls = (up - down) ** 2 / sampling.calibration_twirls
        return (from_shots + from_twirls) / max(abs(1 - 2 * rate), _LEAST_CONTRAST) ** 2

    each = {qubit: of_qubit(qubit) for qubit in part.compiled.active}
    return np.array([sum(each[q] for q in part.compiled.measured(p)) for p in part.pub.labels])


def _variances(data: Any, sampling: Sampling) -> tuple[Array, Array]:
    """The variance as the pooled shots show it, and as the spread between twirls shows it."""
    reported = np.asarray(data.stds, float) ** 2
    # The Estimator divides the squared spread by the number of twirls, and not by one less.
    unbiased = sampling.twirls / max(sampling.twirls - 1, 1)
    if len(sampling.noise_factors) == 1:
        pooled = np.asarray(getattr(data, "ensemble_standard_error", data.stds), float) ** 2
        return pooled, unbiased * reported
    weights = np.linalg.pinv(np.vander(sampling.noise_factors, 2))[1]  # of a linear extrapolation
    reported[np.isinf(reported)] = 0.0  # the fit's answer when the points have no slope at all
    pooled = np.fmax(reported, data.ensemble_stds_noise_factors**2 @ weights**2)
    return pooled, unbiased * data.stds_noise_factors**2 @ weights**2


def read_result(result: Any, part: Part, sampling: Sampling, noise: Noise) -> Measured:
    """The values of one PUB and their variances, from any V2 Estimator."""
    values = np.asarray(result.data.evs, float)
    if sampling.shots is None:
        return Measured(values, np.zeros_like(values))
    # The first misses what differs between twirls. The second rests on 32 numbers at most.
    pooled, between = _variances(result.data, sampling)
    variances = np.fmax(pooled, between)
    if sampling.calibration:
        # Where the twirls differ more than the reported errors explain, so did the calibration's.
        observed = (variances - pooled) * sampling.twirls / sampling.calibration_twirls
        variances += values**2 * np.fmax(_scale_variances(part, sampling, noise), observed)
    # Shots that all agree do not show that the variance is zero.
    return Measured(values, np.maximum(variances, (2 / sampling.shots) ** 2))
