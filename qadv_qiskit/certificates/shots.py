"""Predictions from a finite number of shots.

Such a prediction can be wrong by chance. That chance is below a stated level wherever the exact
margin is above some τ. So it is enough to certify the model whose margins are all τ smaller.
"""

from math import ceil, floor, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from qadv_qiskit.models.decisions import Contest
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.noise import measured_readout
from qadv_qiskit.models.readouts import Readout


class Handicapped(NamedTuple):
    """A model that picks one class only where the shots surely would.

    Attributes:
        is_tight: Whether the shots are not sure enough anywhere else.
    """

    model: Model
    is_tight: bool


def _binomial_margin(low: float, high: float, shots: int, risk: float, loses_ties: bool) -> float:
    """The least margin at which shots that are each `low` or `high` lose with chance `risk`."""
    even = shots * -low / (high - low)  # the count of `high` at which the estimate is zero
    losing = floor(even + 1e-9) if loses_ties else ceil(even - 1e-9) - 1
    if losing < 0:
        return 0.0
    if losing >= shots:
        return high - low
    return low + (high - low) * float(betaincinv(losing + 1, shots - losing, 1 - risk))


def _needed_margin(
    readout: Readout, contest: Contest, shots: int, risk: float
) -> tuple[float, bool]:
    """τ for one contest, and whether it is the least that will do."""
    bias = float(contest.weights @ readout.bias)
    if (diagonals := readout.diagonals) is not None:  # one circuit, whose shots take these values
        values = np.unique((contest.weights @ diagonals + bias).round(12))
    else:
        terms = contest.weights @ readout.paulis.coefficients
        centre, reach = float(contest.weights @ readout.paulis.bias), float(np.abs(terms).sum())
        values = centre + reach * np.linspace(-1, 1, 1 + np.count_nonzero(terms))
    if len(values) == 2:
        return _binomial_margin(values[0], values[1], shots, risk, contest.loses_ties), True
    return float(np.ptp(values)) * sqrt(log(1 / risk) / (2 * shots)), False  # Hoeffding


def handicapped(model: Model, own: int, shots: int, confidence: float) -> Handicapped:
    """The model that picks class `own` only where `shots` would, with that probability."""
    contests = model.decision.contests(own)
    risk = (1 - confidence) / len(contests)
    measured = measured_readout(model)
    needed = [_needed_margin(measured, contest, shots, risk) for contest in contests]
    weights = np.array([contest.weights for contest in contests])
    shift = np.linalg.lstsq(weights, np.array([margin for margin, _ in needed]))[0]
    lowered = model.replace(readout=model.readout.with_bias(model.readout.bias - shift))
    return Handicapped(lowered, len(contests) == 1 and needed[0][1])
