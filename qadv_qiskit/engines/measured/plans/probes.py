"""From measured parts of h = A·u to the gradient, 2(h − (u·h)u), with its error bars."""

import numpy as np

from qadv_qiskit.engines.measured.plans.plan import Reading, Request
from qadv_qiskit.numerics.rows import Array, dots, norms, unit


def reading_from_images(request: Request, images: Array, variances: Array) -> Reading:
    """The reading for h with independent errors; both are (samples, sums, amplitudes)."""
    units = request.values[:, None]
    return Reading(
        gradients=request.pull_back(units, images),
        variances=np.maximum(request.pull_back_variance(units, variances), 0),
        sums=dots(units, images),
        sum_variances=dots(units**2, variances),
        covariances=request.pull_back(units, variances * units),
    )


class Probes:
    """Unit vectors e along which to measure e·h, one circuit or two for each.

    They are the basis states or, where only some features are wanted, the directions in which
    those features move the state.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._tangents = None
        self.count: int = request.values.shape[1]
        if request.features is not None:
            self._tangents = request.tangents()
            self.count = request.features.shape[1]

    def vectors(self, samples: Array, numbers: Array) -> Array:
        """Probe `numbers[j]` of sample `samples[j]`, for each j."""
        if self._tangents is None:
            return (numbers[:, None] == np.arange(self.count)).astype(float)
        vectors = unit(self._tangents[samples, numbers])
        vectors[~vectors.any(axis=1), 0] = 1  # a feature that cannot move the state has weight 0
        return vectors

    def reading(self, values: Array, variances: Array) -> Reading:
        """The reading for e·h and its variance, (samples, sums, probes)."""
        if self._tangents is None:
            return reading_from_images(self._request, values, variances)
        lengths = 2 * norms(self._tangents)[:, None]
        return Reading(lengths * values, lengths**2 * variances)
