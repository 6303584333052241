"""The nearest state on which a quadratic form is not positive, in the form's eigenbasis.

For eigenvalues a and a unit vector c with Σ a·|c|² > 0, that state is z ∝ c/(1 + t·a), where t in
(0, −1/a_min) solves Σ a·|c|²/(1 + t·a)² = 0. For any t in that range, 1 − Σ |c|²/(1 + t·a) is a
lower bound on the infidelity, and at the root it is exact.
"""

from typing import NamedTuple

import numpy as np

from qadv_qiskit.numerics.rows import Array, dots, unit

# A row with no weight on the lowest eigenvector has its root at the end of the range, where z
# gains that eigenvector. Lending it this much makes that case the limit of the ordinary one.
_LOAN = 1e-11
_LOG_RANGE = 40.0


class Nearest(NamedTuple):
    """For each row: the least infidelity, the unit state that reaches it, and the root t."""

    infidelity: Array
    states: Array
    roots: Array


def _root(gaps: Array, values: Array, weights: Array) -> Array:
    """The λ > 0 at which Σ value·weight/(λ + gap)² = 0, a row at a time.

    Newton's method on the log ratio of the sum's positive and negative parts, in log λ, where it
    is nearly straight. A step that leaves the bracket is replaced by bisection.
    """
    sides = np.stack([np.maximum(values, 0), np.maximum(-values, 0)], axis=-1)
    point = np.zeros(len(weights))
    low, high = point - _LOG_RANGE, point + _LOG_RANGE
    active = np.arange(len(weights))
    for _ in range(100):
        here = point[active]
        shift = np.exp(here)[:, None]
        inverse = np.reciprocal(shift + gaps)
        terms = weights * inverse
        terms *= inverse
        sums = terms @ sides + 1e-300
        terms *= inverse
        slopes = -2 * shift * (terms @ sides) / sums
        residual = np.log(sums[:, 0]) - np.log(sums[:, 1])
        high[active] = np.where(residual > 0, here, high[active])
        low[active] = np.where(residual > 0, low[active], here)
        guess = here - residual / np.maximum(slopes[:, 0] - slopes[:, 1], 1e-30)
        inside = (guess >= low[active]) & (guess <= high[active])
        point[active] = np.where(inside, guess, (low[active] + high[active]) / 2)
        going = ~(inside & (np.abs(residual) < 1e-7)) & (high[active] - low[active] > 1e-13)
        if not going.any():
            break
        if not going.all():
            active, weights = active[going], weights[going]
    return np.exp(point)


def nearest(values: Array, coordinates: Array, tie: float, loses_ties: bool) -> Nearest:
    """Solve the problem for rows of `coordinates`, given rising eigenvalues.

    Args:
        tie: Values this close to zero count as zero.
        loses_ties: Whether a state on which the form is zero is already wrong.
    """
    count = len(coordinates)
    if values[0] >= -4 * tie:
        null = values <= tie
        if not (loses_ties and null[0]):
            return Nearest(np.full(count, np.inf), coordinates, np.zeros(count))
        inside = coordinates * null
        kept = dots(inside, inside).real
        inside[kept < _LOAN**2, 0] = 1
        return Nearest(np.maximum(1 - kept, 0), unit(inside), np.full(count, np.inf))
    # Aim just past the boundary, so that the example is wrong beyond rounding error.
    shifted = values + max(-1e-9 * values[0], 2 * tie)
    gaps = 1 - shifted / shifted[0]
    lent = coordinates.copy()
    lent[np.abs(lent[:, 0]) < _LOAN, 0] = _LOAN
    root = _root(gaps, shifted, np.abs(lent) ** 2)[:, None]
    states = unit(lent / (root + gaps))
    exact_gaps = 1 - values / values[0]
    bound = dots(np.abs(coordinates) ** 2, (exact_gaps - 1) / (root + exact_gaps))
    return Nearest(np.clip(bound, 0, 1), states, -1 / (values[0] * (1 + root[:, 0])))


def spectral_bound(margins: Array, span: tuple[float, float], loses_ties: bool) -> Array:
    """A bound on the infidelity that takes a margin to zero, for any form with this spectrum.

    For a Pauli observable it is (1 − √(1 − f²))/2.
    """
    low, high = span
    if low > 0 or low == high or (low == 0 and not loses_ties):
        return np.full(len(margins), np.inf)
    centre, reach = (high + low) / 2, (high - low) / 2
    here, edge = (np.arccos(np.clip((m - centre) / reach, -1, 1)) for m in (margins, 0.0))
    return np.sin(np.maximum(edge - here, 0) / 2) ** 2
