"""Bounding a quadratic on a box, by a sum of one parabola for each coordinate.

The parabolas also show which ends of each coordinate are safe. Where the margin falls steeply
towards a corner, cutting those off shrinks every side of the box at once, which halving cannot do.
"""

import numpy as np

from qadv_qiskit.certificates.taylor.boxes import Bounds, Minorants
from qadv_qiskit.numerics.rows import Array


def bound_on_box(minorants: Minorants) -> Bounds:
    """The better of two bounds: one exact at the centre, and one at the seeming minimum."""
    constant, linear, square = minorants.terms()
    diagonal = np.einsum("bii->bi", square).copy()
    cross = square - diagonal[:, :, None] * np.eye(diagonal.shape[1])
    sizes = np.abs(cross)
    bounds = _of_parabolas(constant, linear, diagonal - sizes.sum(axis=2))

    anchor = bounds.point
    for _ in range(2):
        anchor = _lowest(linear + 2 * np.matvec(cross, anchor), diagonal)
    pull = np.matvec(cross, anchor)
    # With δ = t − anchor, a cross term cannot be negative if both its δs have the right fixed sign.
    ends = np.where(np.abs(anchor) == 1, anchor, 0.0)
    harmful = np.where(cross * ends[:, :, None] * ends[:, None] > 0, 0.0, sizes)
    # Otherwise 2|δₐδ_b| ≤ wδₐ² + δ_b²/w, where the steeper coordinate takes more of the loss.
    steepness = np.sqrt(np.abs(linear + 2 * pull) + sizes.sum(axis=2)) + 1e-100
    loss = steepness * np.matvec(harmful, 1 / steepness)
    anchored = _of_parabolas(
        constant - np.vecdot(anchor, pull + loss * anchor),
        linear + 2 * (pull + loss * anchor),
        diagonal - loss,
    )
    bounds.tighten(np.arange(len(bounds)), anchored)
    bounds.point = anchor
    return bounds


def _lowest(linear: Array, square: Array) -> Array:
    """Where linear·t + square·t² is least on [−1, 1]."""
    inside = np.abs(linear) < 2 * square
    end = np.where(linear > 0, -1.0, 1.0)
    return np.divide(linear, -2 * square, out=end, where=inside)


def _of_parabolas(constant: Array, linear: Array, square: Array) -> Bounds:
    point = _lowest(linear, square)
    least = (linear + square * point) * point
    bound = constant + least.sum(axis=1)
    # With every other coordinate at its worst, the sum is positive where a parabola is above this.
    level = least + np.maximum(-bound, 0)[:, None]
    low = _safe_length(square - linear - level, linear - 2 * square, square) - 1
    high = 1 - _safe_length(square + linear - level, -linear - 2 * square, square)
    return Bounds(bound, point, low, high)


def _safe_length(height: Array, slope: Array, square: Array) -> Array:
    """For how long height + slope·y + square·y² stays positive from y = 0, rounded down."""
    root = np.sqrt(np.maximum(slope**2 - 4 * square * height, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        length = np.where(slope < 0, 2 * height / (root - slope), (slope + root) / (-2 * square))
    return np.where((height > 0) & np.isfinite(length), np.maximum(length - 1e-6, 0), 0.0)
