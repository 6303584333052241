"""The gradient of a loss from measured outputs, whose noise enters its error bars too."""

import numpy as np

from qadv_qiskit.engines.measured.plans.plan import Reading
from qadv_qiskit.engines.results import Outputs
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.numerics.rows import Array


def _gradient_changes(loss: Loss, outputs: Outputs, targets: Array) -> Array:
    """How the loss's gradients move with one standard error along each principal direction of the
    outputs' noise: (samples, directions, observables)."""
    assert outputs.covariance is not None
    variances, directions = np.linalg.eigh(outputs.covariance)
    moves = directions.mT * np.sqrt(np.maximum(variances, 0))[..., None]
    base, step = loss(outputs.values, targets)[1], 1e-6
    changes = [
        loss(outputs.values + step * move, targets)[1] - base for move in moves.swapaxes(0, 1)
    ]
    # A jump is a change of rival in a piecewise linear loss, not a derivative.
    return np.stack([np.where(np.abs(c) < 0.1, c / step, 0.0) for c in changes], axis=1)


def loss_mix(loss: Loss, outputs: Outputs, targets: Array) -> Array:
    """The loss's gradients and, after them, how the outputs' noise would change those."""
    mix = loss(outputs.values, targets)[1][:, None]
    if (
        outputs.covariance is not None
        and (changes := _gradient_changes(loss, outputs, targets)).any()
    ):
        return np.concatenate([mix, changes], axis=1)
    return mix


def loss_reading(
    reading: Reading, loss: Loss, outputs: Outputs, targets: Array
) -> tuple[Array, Array]:
    """The loss's gradient and its variance, to which the noise in the outputs adds."""
    gradients, variances = reading.gradients[:, :1], reading.variances[:, :1]
    if outputs.values.shape[1] > 1:
        return gradients, variances + (reading.gradients[:, 1:] ** 2).sum(axis=1, keepdims=True)
    weight = loss(outputs.values, targets)[1][..., None]
    variances = weight**2 * variances
    if outputs.covariance is not None:
        change = _gradient_changes(loss, outputs, targets)
        variances += (change * gradients) ** 2
        if reading.covariances is not None:
            curvature = change / np.sqrt(np.maximum(outputs.covariance, 1e-300))
            variances += 2 * weight * curvature * gradients * reading.covariances
    return weight * gradients, np.maximum(variances, 0)
