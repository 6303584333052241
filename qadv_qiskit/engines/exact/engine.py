"""The exact engine: batched adjoint differentiation in NumPy."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.amplitudes import form_parts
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


def _mixer(loss: Loss | None, targets: Array | None, part: slice = slice(None)) -> Mixer | None:
    if loss is None or targets is None:
        return None
    return lambda outputs, rows: loss(outputs, targets[part][rows])[1][:, None]


def _streamed_parts(model: Model, batch: Batch) -> list[slice]:
    """The parts of a large batch that go from rows to results each on its own. Usually none.

    A product with the forms is so quick that passes over whole arrays would cost as much again.
    """
    parts = form_parts(len(batch), len(model.readout), batch.width)
    if len(parts) <= 1:
        return []
    with serial_blas():  # or its idle threads would spin on the cores that the parts need
        has_forms = simulator_for(model).prepare_forms(len(batch), batch.width, batch.dtype)
    return parts if has_forms else []


def _through_encoding(model: Model, batch: Batch, derivatives: Array, out: Array) -> None:
    """Write what a simulator gives into `out`, as the gradient by the preprocessed rows."""

    def work(rows: slice) -> None:
        gradient = model.encoding.pull_back(batch.values[rows, None], derivatives[rows])
        np.divide(gradient, batch.norms[rows, None, None], out=out[rows])

    each(work, chunks(len(batch), _CHUNK_VALUES // 2 // derivatives[0].size))


def _input_gradients(
    model: Model, batch: Batch, loss: Loss | None, targets: Array | None
) -> tuple[Array, Array]:
    """The outputs, and gradients by the preprocessed rows: (samples, sums, width)."""
    simulator = simulator_for(model)
    if not (parts := _streamed_parts(model, batch)):
        outputs, gradients = simulator.input_gradients(batch.values, _mixer(loss, targets))
        _through_encoding(model, batch, gradients, out=gradients)
        return outputs, gradients
    sums = len(model.readout) if loss is None else 1
    gradients = np.empty((len(batch), sums, batch.width), batch.dtype)

    def work(rows: slice) -> Array:
        part = batch[rows]
        outputs, images = simulator.input_gradients(part.values, _mixer(loss, targets, rows))
        _through_encoding(model, part, images, out=gradients[rows])
        return outputs

    return np.concatenate(each(work, parts)), gradients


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
        simulator = simulator_for(model)
        if not (parts := _streamed_parts(model, batch)):
            return Outputs(simulator.outputs(batch.values))
        found = each(lambda rows: simulator.outputs(batch[rows].values), parts)
        return Outputs(np.concatenate(found))

    def input_gradient(
        self,
        model: Model,
        batch: Batch,
        loss: Loss | None = None,
        targets: Array | None = None,
        features: Array | None = None,
    ) -> Gradient:
        outputs, gradients = _input_gradients(model, batch, loss, targets)
        values = model.preprocessing.pull_back(gradients)
        return Gradient.exact(values if loss is None else values[:, 0], outputs)

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        return simulator_for(model).weight_gradients(batch.values, None)

    def weight_gradient(
        self, model: Model, batch: Batch, loss: Loss, targets: Array
    ) -> tuple[Array, Array]:
        return simulator_for(model).weight_gradients(batch.values, _mixer(loss, targets))
