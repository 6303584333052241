"""The engine that measures: it turns questions into plans, and runs them through an executor."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from qadv_qiskit.engines.base import Engine, Work
from qadv_qiskit.engines.execution.executor import Executor
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.measured import design
from qadv_qiskit.engines.measured.methods import MANY_TERMS, row_method, runnable
from qadv_qiskit.engines.measured.model import METHOD, MeasuredModel
from qadv_qiskit.engines.measured.observables import term_count
from qadv_qiskit.engines.measured.plans.columns import TermMatrices
from qadv_qiskit.engines.measured.plans.plan import Plan, Request
from qadv_qiskit.engines.measured.rows import RowCircuits
from qadv_qiskit.engines.results import Gradient, Measurement, Outputs, Usage
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array

_TESTED_ROWS = 256  # on which a measured model's gradients are tested against noise


def _expense(usage: Usage) -> tuple[float, int, int]:
    """What prices are compared by: time on a device, or else shots, or else circuits."""
    return usage.qpu_seconds, usage.shots, usage.circuits


class EstimatorEngine(Engine):
    """Aer, fake devices and IBM devices: they differ only in their executor.

    Attributes:
        gradient: The method asked for. Where it does not suit a model's encoding, the default
            for that encoding is used. "auto" measures the model once where that costs less.
    """

    def __init__(self, name: str, profile: Profile, executor: Executor) -> None:
        self.name, self.profile, self.executor = name, profile, executor
        self._dropped: int | None = None
        self.shots, self.gradient = profile.shots, profile.gradient
        self.faithful = not executor.device.noisy
        self.noisy = self.shots is not None or not self.faithful
        self.real = executor.device.real
        self.shot_step = (self.shots and executor.runner.sampling(1).shots) or 1

    def __repr__(self) -> str:
        return (
            f"Engine({self.name!r}, device={self.executor.device.name!r}, "
            f"gradient={self.gradient!r}, shots={self.shots})"
        )

    def __getstate__(self) -> dict[str, Any]:
        if self.real:
            raise InputError(
                "An engine for a real device cannot be pickled: it holds the account, and a copy "
                "would escape the cap. Keep it in one process, and use save() for models."
            )
        return vars(self)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @property
    def spent_qpu_seconds(self) -> float:
        """What has been counted against `max_qpu_seconds` so far."""
        return self.executor.budget.spent

    def operation(self, price: Callable[[], Usage]) -> AbstractContextManager[None]:
        return self.executor.operation(price)

    def generator(self, seed: Any) -> np.random.Generator:
        # A rerun finds its jobs in the journal only if it makes the same choices.
        return super().generator(0 if seed is None and self.executor.journal else seed)

    def pin(self, choice: int, *question: Array | str) -> int:
        return self.executor.pin(choice, *question)

    @property
    def _rows(self) -> RowCircuits:
        return RowCircuits(self.executor, self.profile, self.shots, self._dropped)

    def loading_as_for(self, model: Model, batch: Batch) -> Self:
        other = copy.copy(self)
        other._dropped = self._rows.request(model, batch, "outputs", None).dropped
        return other

    def gradient_method(self, model: Model) -> str:
        return row_method(self.gradient, model)

    def pays_by_feature(self, model: Model) -> bool:
        return self._rows.pays_by_feature(model)

    def outputs(self, model: Model, batch: Batch) -> Outputs:
        return self._rows.outputs(model, batch)

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        return self._rows.weight_jacobian(model, batch)

    def _measurement(
        self, model: Model, batch: Batch, shots: int | None, worst: bool = False
    ) -> tuple[Plan[TermMatrices], int | None]:
        if (obstacle := design.obstacle(model)) is not None:
            raise obstacle
        if shots is not None and self.shots is None and self.profile.kind == "other":
            raise InputError(f"{self.name} gives exact values, so it cannot take shots={shots}.")
        request = Request.for_outputs(runnable(model, batch, "jacobian"), batch.values, None)
        if shots is None and self.shots is not None:
            shots = design.matching_shots(request, self.shots, worst)
        return design.plan_measurement(request, shots)

    def measuring_price(
        self, model: Model, batch: Batch, shots: int | None = None, worst: bool = False
    ) -> Usage:
        plan, each = self._measurement(model, batch, shots, worst)
        return self.executor.price(plan.pubs, each)

    def _measured(self, model: Model, batch: Batch, shots: int | None = None) -> MeasuredModel:
        plan, each = self._measurement(model, batch, shots)
        results, usage = self.executor.run(plan.pubs, each)
        return MeasuredModel.of(model, batch.values.shape[1], plan.finish(results), usage)

    def measure(self, model: Model, batch: Batch, shots: int | None = None) -> Measurement:
        measured = self._measured(model, batch, shots)
        some = batch[:: -(-len(batch) // _TESTED_ROWS)]
        significant = measured.batch_gradient(some).significant.all()
        return Measurement(measured, measured.usage, bool(significant))

    def should_measure(
        self, model: Model, batch: Batch, instead: Callable[[], Usage], worst: bool = False
    ) -> bool:
        if self.gradient != "auto":
            return self.gradient == METHOD and model.encoding.is_state
        if self.profile.quality is not None or design.obstacle(model) is not None:
            return False
        if not 0 < term_count(model.readout) <= MANY_TERMS:
            return False
        plan, each = self._measurement(model, batch, None, worst)
        by_rows, circuits = instead(), sum(pub.count for pub in plan.pubs)
        more = circuits * each > by_rows.shots if each else circuits > by_rows.circuits
        if more and by_rows.jobs <= 1:  # which spares transpiling the columns
            return False
        cheaper = _expense(self.executor.price(plan.pubs, each)) <= _expense(by_rows)
        if worst:
            return cheaper
        question = f"measure {model.gates.digest} {by_rows.circuits} {by_rows.shots}"
        return bool(self.pin(cheaper, question, batch.values))

    def price(
        self,
        model: Model,
        batch: Batch,
        work: Work,
        features: Array | None = None,
        worst: bool = False,
    ) -> Usage:
        def by_rows() -> Usage:
            return self._rows.price(model, batch, work, features, worst)

        if work in ("jacobian", "loss") and self.should_measure(model, batch, by_rows, worst):
            return self.measuring_price(model, batch, worst=worst)
        return by_rows()

    def input_gradient(
        self,
        model: Model,
        batch: Batch,
        loss: Loss | None = None,
        targets: Array | None = None,
        features: Array | None = None,
    ) -> Gradient:
        def by_rows() -> Usage:
            return self._rows.price(model, batch, "jacobian" if loss is None else "loss", features)

        if self.should_measure(model, batch, by_rows):
            return self._measured(model, batch).batch_gradient(batch, loss, targets)
        with self.operation(by_rows):
            return self._rows.input_gradient(model, batch, loss, targets, features)
