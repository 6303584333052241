"""The exact engine: batched adjoint differentiation in NumPy."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.simulator import Mixer, simulator_for
from qadv_qiskit.engines.results import Gradient, Outputs, Usage
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import serial_blas
from qadv_qiskit.numerics.rows import Array


def _mixer(loss: Loss | None, targets: Array | None) -> Mixer | None:
    if loss is None or targets is None:
        return None
    return lambda outputs, rows: loss(outputs, targets[rows])[1][:, None]


class ExactEngine(Engine):
    """Runs no circuits, and has no noise and no cost."""

    name = "exact"

    def __repr__(self) -> str:
        return "Engine('exact')"

    def operation(self, price: Callable[[], Usage]) -> AbstractContextManager[object]:
        return serial_blas()

    def outputs(self, model: Model, batch: Batch) -> Outputs:
        return Outputs(simulator_for(model).outputs(batch.values))

    def input_gradient(
        self,
        model: Model,
        batch: Batch,
        loss: Loss | None = None,
        targets: Array | None = None,
        features: Array | None = None,
    ) -> Gradient:
        simulator = simulator_for(model)
        outputs, slopes = simulator.input_slopes(batch.values, batch.norms, _mixer(loss, targets))
        values, ones = slopes if loss is None else slopes[:, 0], np.ones(len(batch))
        stds = np.broadcast_to(0.0, values.shape)
        return Gradient(values, stds, Usage(), ones > 0, ones, ones, Outputs(outputs))

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        return simulator_for(model).weight_slopes(batch.values, None)

    def weight_gradient(
        self, model: Model, batch: Batch, loss: Loss, targets: Array
    ) -> tuple[Array, Array]:
        return simulator_for(model).weight_slopes(batch.values, _mixer(loss, targets))
