"""From what a plan has read to the `Gradient` that a user gets."""

import numpy as np

from qadv_qiskit.circuits.loading import Loader
from qadv_qiskit.engines.measured import precision
from qadv_qiskit.engines.measured.loss_errors import loss_reading
from qadv_qiskit.engines.measured.plans.plan import Reading, Request
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.numerics.rows import Array

# With less signal than this, what is measured is mostly the bias of the device's errors.
LEAST_SIGNAL = 0.02


def _as_given(values: Array, request: Request, batch: Batch) -> Array:
    """Derivatives at unit rows, at the scale and the full width of the user's rows."""
    if request.features is not None:
        matrix = request.model.preprocessing.matrix
        width = batch.values.shape[1] if matrix is None else matrix.shape[1]
        full = np.zeros((*values.shape[:2], width))
        np.put_along_axis(full, request.features[:, None], values, axis=2)
        values = full
    return values / batch.norms[:, None, None]


def _loading_fidelity(request: Request) -> Array:
    if not request.dropped:
        return np.ones(len(request.values))
    loader = Loader(request.model.num_qubits, ancilla=True, line=True, dropped=request.dropped)
    return loader.fidelity(request.encoding.pad(request.values))


def assemble_gradient(
    request: Request,
    batch: Batch,
    reading: Reading,
    outputs: Outputs | None,
    loss: Loss | None,
    targets: Array | None,
    usage: Usage,
    method: str,
) -> Gradient:
    """The gradient of every output or, given one, of a loss on `outputs`."""
    best = reading if reading.shrunk is None else reading._replace(gradients=reading.shrunk)
    values, variances = best.gradients, best.variances
    if loss is not None and targets is not None and outputs is not None:
        values, variances = loss_reading(best, loss, outputs, targets)
        reading = Reading(reading.gradients[:, :1], reading.variances[:, :1])
    values, stds = (_as_given(part, request, batch) for part in (values, np.sqrt(variances)))
    if loss is not None:
        values, stds = values[:, 0], stds[:, 0]
    above_noise = precision.significant(reading, batch.values.shape[1])
    return Gradient(
        values,
        stds,
        usage,
        significant=above_noise & (usage.signal >= LEAST_SIGNAL),
        quality=precision.quality(reading),
        loading_fidelity=_loading_fidelity(request),
        outputs=outputs,
        method=method,
    )
