"""A network attacked end to end: PyTorch differentiates its layers, and an engine its circuits."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qadv_qiskit.engines.base import CountingEngine, Engine
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import InputError
from qadv_qiskit.interop.pytorch.network import Network, as_array
from qadv_qiskit.models.decisions import usual_decision
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.losses import Loss, weighted_sum
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, chunks, refuse_complex, refuse_rows
from qadv_qiskit.search.target import Target

_ROWS_AT_ONCE = 1024  # bounds the memory of the classical layers


def _unusable(model: Model, rows: Array) -> Array:
    """Which of a quantum layer's inputs make no state."""
    model.features.check_width(rows.shape[1])
    finite = np.asarray(np.isfinite(rows).all(axis=1))
    return ~finite | model.undefined(np.where(finite[:, None], rows, 1.0))


def without_circuits(model: Model, inputs: Tensor) -> Tensor:
    """A `LayerRunner` that runs nothing. It gives a constant, or NaN for an input with no state."""
    values = np.where(_unusable(model, as_array(inputs)), np.nan, 0.25)
    outputs = torch.tensor(values, dtype=inputs.dtype)[:, None].repeat(1, len(model.readout))
    return outputs + 0 * inputs[:, :1]  # so that it depends on the inputs, as a real layer does


class _QuantumLayer(torch.autograd.Function):
    """A model's outputs. The backward pass is one vector-Jacobian product on the engine."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, model: Model, run: EngineRun) -> Tensor:
        ctx.model, ctx.run, ctx.batch = model, run, model.encode(as_array(inputs))
        found = run.engine.outputs(model, ctx.batch)
        run.usage += found.usage
        run.covariances.append(found.covariance)
        return torch.tensor(found.values, dtype=inputs.dtype).contiguous()

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None, None]:
        finite = np.nan_to_num(as_array(weights), posinf=0, neginf=0)
        found = ctx.run.engine.input_gradient(ctx.model, ctx.batch, weighted_sum, finite)
        ctx.run.usage += found.usage
        ctx.run.significant &= bool(found.significant.all())
        return torch.tensor(found.values, dtype=weights.dtype), None, None


class EngineRun:
    """A `LayerRunner` for one pass through a network, which keeps what the engine reports."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.usage, self.significant = engine, Usage(), True
        self.results: list[Tensor] = []
        self.covariances: list[Array | None] = []

    def __call__(self, model: Model, inputs: Tensor) -> Tensor:
        self.results.append(_QuantumLayer.apply(inputs, model, self))
        return self.results[-1].clone()  # which the module may change in place

    def covariance(self, scores: Tensor) -> Array:
        """The shot noise of the quantum layers, carried to the scores to first order."""
        count, width = scores.shape
        total = np.zeros((count, width, width))
        derivatives = [
            torch.autograd.grad(
                score.sum(), self.results, retain_graph=True, materialize_grads=True
            )
            for score in scores.T
        ]
        for layer, covariance in enumerate(self.covariances):
            if covariance is not None:
                jacobian = np.stack([as_array(by_layer[layer]) for by_layer in derivatives], axis=1)
                # A layer may take several rows from each sample, such as the patches of an image.
                parts = jacobian @ covariance @ jacobian.mT
                total += parts.reshape(count, -1, width, width).sum(axis=1)
        return total


class NetworkTarget(Target):
    """A network that is no `Model`. It is attacked like any other, and has no certificates."""

    def __init__(
        self, network: Network, features: Features, classes: Array, num_outputs: int
    ) -> None:
        self._network, self.engine = network, EXACT
        self.features, self.classes = features, classes
        self.decision = usual_decision(num_outputs)

    def on(self, engine: Engine) -> NetworkTarget:
        result = copy.copy(self)
        if self._network.is_quantum:
            result.engine = engine
        return result

    def describe(self, width: int) -> str:
        return f"{self._network.name}({width} features, classes {self.classes.tolist()})"

    def undefined(self, rows: Array) -> Array:
        scores = [
            self._network.scores(self._network.tensor(rows[part]), without_circuits)
            for part in chunks(len(rows), _ROWS_AT_ONCE)
        ]
        return torch.cat(scores).isnan().any(dim=1).numpy()

    def check_defined(self, rows: Array) -> None:
        refuse_complex(rows, "a PyTorch module")
        refuse_rows(self.undefined(rows), "makes the network's outputs NaN")

    def _outputs(self, scores: Tensor, run: EngineRun) -> Outputs:
        has_noise = self.engine.shots is not None and bool(run.results)
        covariance = run.covariance(scores) if has_noise else None
        values = np.nan_to_num(as_array(scores), nan=np.nan, posinf=1e30, neginf=-1e30)
        if isinstance(self.engine, CountingEngine):  # in doubt, so that no search stops early
            values = np.zeros_like(values)
            covariance = np.tile(np.eye(values.shape[1]), (len(values), 1, 1))
        return Outputs(values, covariance, run.usage)

    def outputs(self, rows: Array) -> Outputs:
        if self.engine.simulates and len(rows) > _ROWS_AT_ONCE:
            parts = chunks(len(rows), _ROWS_AT_ONCE)
            return Outputs(np.concatenate([self.outputs(rows[part]).values for part in parts]))
        run = EngineRun(self.engine)
        inputs = self._network.tensor(rows).requires_grad_(self.engine.shots is not None)
        with torch.enable_grad():
            return self._outputs(self._network.scores(inputs, run), run)

    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        run, inputs = EngineRun(self.engine), self._network.tensor(rows).requires_grad_()
        with torch.enable_grad():
            try:
                scores = self._network.scores(inputs, run)
                outputs = self._outputs(scores, run)
                weights = torch.tensor(loss(outputs.values, targets)[1], dtype=scores.dtype)
                [gradient] = torch.autograd.grad(scores, inputs, weights)
            except RuntimeError as error:
                raise InputError(
                    f"PyTorch cannot differentiate {self._network.name} by its input: {error}"
                ) from error
        found = Gradient.exact(as_array(gradient), outputs.values, run.usage)
        return replace(found, outputs=outputs, significant=np.full(len(rows), run.significant))
