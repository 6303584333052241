"""A tighter bound for one region, from the products of distances to the faces of its box.

Let aᵢ be the distance from y to one face of the box along feature i. No aᵢ is negative in the box,
so for any matrix N with no negative entry, the margin is at least the margin less aᵀNa. That is
again a quadratic, which is bounded in the usual way. The best N holds the multipliers of the
constraints aᵢaⱼ ≥ 0 in the relaxation. On images this closes about half of the relaxation's gap.
"""

from dataclasses import replace

import numpy as np

from qadv_qiskit.certificates.convex.hessian import ROUNDING, Hessian
from qadv_qiskit.certificates.convex.regions import Regions
from qadv_qiskit.certificates.convex.relaxation import descend
from qadv_qiskit.numerics.rows import Array

MAX_FEATURES = 1024  # N is dense
_STEPS = 300


class _ProductPenalty:
    """The augmented Lagrangian of aᵢaⱼ ≥ 0. Each call also takes a step of ascent on N.

    N oscillates round the best one, so `mean` is its average over the second half of the calls.
    """

    def __init__(self, faces: Array, signs: Array, rate: float) -> None:
        self._faces, self._signs = faces.astype(np.float32), signs.astype(np.float32)
        self._rate, self._calls = rate, 0
        self._multipliers, self.mean = np.zeros((2, len(faces), len(faces)), np.float32)

    def __call__(self, points: Array) -> Array:
        distances = points[0].copy()
        distances[0] -= self._faces
        distances *= self._signs
        self._multipliers -= (self._rate * distances.T) @ distances
        np.maximum(self._multipliers, 0, out=self._multipliers)
        self._calls += 1
        if self._calls > _STEPS // 2 and self._calls % 5 == 0:
            self.mean += self._multipliers / (_STEPS // 10)
        return -(distances @ self._multipliers * self._signs)[None]


def less_products(hessian: Hessian, region: Regions, points: Array) -> tuple[Hessian, Regions]:
    """A quadratic that is never above the margin in one region, and has a tighter relaxation.

    Args:
        points: Where the relaxation of the margin ended, (1, rank, features). The faces are those
            nearest to it.
    """
    signs = np.where(points[0, 0] < region.middle[0], 1.0, -1.0)
    faces = np.where(signs > 0, region.low[0], region.high[0])
    rate = 1.5 * hessian.norm / (np.square(region.half_width).sum() + 1e-12)
    penalty = _ProductPenalty(faces, signs, float(rate))
    descend(hessian, region, points, _STEPS, penalty)

    multipliers = (penalty.mean + penalty.mean.T).astype(float) / 2
    products = multipliers * np.outer(signs, signs)
    reach = 2 * np.maximum(np.abs(region.low[0]), np.abs(region.high[0]))
    lowered = replace(
        region,
        constant=region.constant - faces @ products @ faces,
        linear=region.linear + products @ faces,
        error=region.error + ROUNDING * (reach @ multipliers @ reach),
    )
    return Hessian(hessian.matrix.T @ hessian.image - products, np.eye(len(faces))), lowered
