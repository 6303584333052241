"""The exact engine: batched adjoint differentiation in NumPy."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.simulator import Mixer
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import each, serial_blas
from qadv_qiskit.numerics.rows import Array, chunks

_CHUNK_VALUES = 1 << 18


def _mixer(loss: Loss | None, targets: Array | None) -> Mixer | None:
    if loss is None or targets is None:
        return None
    return lambda outputs, rows: loss(outputs, targets[rows])[1][:, None]


def _by_features(model: Model, batch: Batch, derivatives: Array) -> Array:
    """What a simulator gives, carried back through the encoding and the preprocessing."""

    def work(rows: slice) -> None:
        gradient = model.encoding.pull_back(batch.values[rows, None], derivatives[rows])
        np.divide(gradient, batch.norms[rows, None, None], out=derivatives[rows])

    each(work, chunks(len(batch), _CHUNK_VALUES // 2 // derivatives[0].size))
    return model.preprocessing.pull_back(derivatives)


class ExactEngine(Engine):
    """Runs no circuits, and has no shot noise and no cost."""

    name = "exact"
    simulates = True

    def __repr__(self) -> str:
        return "Engine('exact')"

    def operation(self, price: Callable[[], Usage]) -> AbstractContextManager[object]:
        return serial_blas()

    def cost(self, work: Callable[[Engine], object]) -> Usage:
        return Usage()

    def parts(self, rows: Array) -> list[slice]:
        return chunks(len(rows), max(64, _CHUNK_VALUES // rows.shape[1]))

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
        outputs, derivatives = simulator.input_gradients(batch.values, _mixer(loss, targets))
        values = _by_features(model, batch, derivatives)
        return Gradient.exact(values if loss is None else values[:, 0], outputs)

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        return simulator_for(model).weight_gradients(batch.values, None)

    def weight_gradient(
        self, model: Model, batch: Batch, loss: Loss, targets: Array
    ) -> tuple[Array, Array]:
        return simulator_for(model).weight_gradients(batch.values, _mixer(loss, targets))
