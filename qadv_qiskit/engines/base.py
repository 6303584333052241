"""What every engine offers to attacks, training and users."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from qadv_qiskit.engines.results import Gradient, Measurement, Outputs, Usage
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array

# An engine, or anything that `load_engine` takes. None is the exact engine.
EngineLike: TypeAlias = Any
Work = Literal["outputs", "jacobian", "loss", "weights"]


class Engine(ABC):
    """How numbers are obtained. Make one with `load_engine`.

    Attributes:
        shots: For each circuit; None where values are exact.
        simulates: Whether it is the exact engine, where work is free and runs no circuit.
        noisy: Whether results carry shot noise or device errors.
        faithful: Whether, with enough shots, its outputs are the exact model's.
        real: Whether work goes to a real device.
        shot_step: What the Estimator rounds a circuit's shots up to a multiple of.
        allowance: How a budget in QPU seconds has scaled the shots of the work in hand.
    """

    name: str
    shots: int | None = None
    simulates: bool = False
    noisy: bool = False
    faithful: bool = True
    real: bool = False
    shot_step: int = 1
    allowance: float = 1.0

    def __deepcopy__(self, memo: Any) -> Self:
        """Clones of a classifier share its engine, and so its cap."""
        return self

    @abstractmethod
    def outputs(self, model: Model, batch: Batch) -> Outputs:
        """The expectation values."""

    @abstractmethod
    def input_gradient(
        self,
        model: Model,
        batch: Batch,
        loss: Loss | None = None,
        targets: Array | None = None,
        features: Array | None = None,
    ) -> Gradient:
        """The gradient of every output or, given one, of a loss, which also gives the outputs.

        Args:
            features: The only ones wanted for each sample. Others may be left at zero.
        """

    @abstractmethod
    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        """The outputs, and their derivatives: (samples, observables, weights)."""

    def weight_gradient(
        self, model: Model, batch: Batch, loss: Loss, targets: Array
    ) -> tuple[Array, Array]:
        """The outputs, and the gradient of the summed loss by the weights."""
        outputs, jacobian = self.weight_jacobian(model, batch)
        return outputs, np.einsum("sk,skw->w", loss(outputs, targets)[1], jacobian)

    def gradient_method(self, model: Model) -> str:
        """The name of the method that finds a gradient for each row by itself."""
        return "exact"

    def should_measure(self, model: Model, batch: Batch, instead: Callable[[], Usage]) -> bool:
        """Whether to measure the model once for these rows, in place of work of that price."""
        return False

    def measure(self, model: Model, batch: Batch, shots: int | None = None) -> Measurement:
        """The model with its observables measured on `shots` in all, or on the default."""
        raise InputError(
            'The exact engine runs no circuits, so it has nothing to measure. Pass "aer", a fake '
            'device such as "fake_boston", or "ibm".'
        )

    def measuring_price(self, model: Model, batch: Batch, shots: int | None = None) -> Usage:
        """What `measure` would use."""
        return Usage()

    def with_shots(self, shots: int) -> Self:
        """The engine with other shots a circuit. Its circuits, cap and journal are this one's."""
        other = copy.copy(self)
        other.shots = shots
        return other

    def loading_as_for(self, model: Model, batch: Batch) -> Self:
        """The engine that loads any of these rows for their outputs as it would load them all."""
        return self

    def scaled(self, factor: float) -> Self:
        """The engine on which work takes about `factor` times its usual shots."""
        assert self.shots is not None
        other = self.with_shots(max(round(factor * self.shots), 1))
        other.allowance = factor * self.allowance
        return other

    def pin(self, choice: int, *question: Array | str) -> int:
        """A choice that rests on today's calibration, as a journal says it was first made."""
        return choice

    def pays_by_feature(self, model: Model) -> bool:
        """Whether a gradient costs less when fewer features are wanted."""
        return False

    def price(
        self,
        model: Model,
        batch: Batch,
        work: Work,
        features: Array | None = None,
        worst: bool = False,
    ) -> Usage:
        """What a call would use; with `worst`, the most for any rows of this shape."""
        return Usage()

    def counting(self) -> CountingEngine:
        """An engine that runs nothing, and adds up the most that each call would use here."""
        return CountingEngine(self)

    def cost(self, work: Callable[[Engine], object]) -> Usage:
        """The most that `work` would use, found by running it on an engine that only counts."""
        counter = self.counting()
        work(counter)
        return counter.usage

    def parts(self, rows: Array) -> list[slice]:
        """The rows to work on together. Circuits all go at once, in few jobs."""
        return [slice(0, len(rows))]

    def operation(self, price: Callable[[], Usage]) -> AbstractContextManager[object]:
        """A context for work of many steps, refused as a whole if it would pass the cap."""
        return nullcontext()

    def generator(self, seed: Any) -> np.random.Generator:
        """The source of random choices for work on this engine."""
        return np.random.default_rng(seed)


class CountingEngine(Engine):
    """Stands in for an engine while an algorithm is priced.

    Its outputs are zeros, with wide error bars, so no algorithm stops early.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._prices: list[Usage] = []  # shared with the copies that `with_shots` makes
        self.name, self.shots, self.simulates = engine.name, engine.shots, engine.simulates
        self.noisy, self.faithful = engine.noisy, engine.faithful
        self.shot_step, self.allowance = engine.shot_step, engine.allowance

    @property
    def usage(self) -> Usage:
        """The most that the calls so far would have used."""
        return sum(self._prices, Usage())

    def with_shots(self, shots: int) -> Self:
        other = super().with_shots(shots)
        other._engine = self._engine.with_shots(shots)
        return other

    def counting(self) -> CountingEngine:
        return self._engine.counting()

    def gradient_method(self, model: Model) -> str:
        return self._engine.gradient_method(model)

    def should_measure(self, model: Model, batch: Batch, instead: Callable[[], Usage]) -> bool:
        return self._engine.should_measure(model, batch, instead)

    def measure(self, model: Model, batch: Batch, shots: int | None = None) -> Measurement:
        """Counts the measurement, and lets the model stand in for its result."""
        self._prices.append(self._engine.measuring_price(model, batch, shots))
        return Measurement(model)

    def _count(
        self, model: Model, batch: Batch, work: Work, features: Array | None = None
    ) -> Array:
        self._prices.append(self._engine.price(model, batch, work, features, worst=True))
        return np.zeros((len(batch), len(model.readout)))

    def pays_by_feature(self, model: Model) -> bool:
        return self._engine.pays_by_feature(model)

    def outputs(self, model: Model, batch: Batch) -> Outputs:
        values = self._count(model, batch, "outputs")
        count, width = values.shape
        return Outputs(values, np.broadcast_to(np.eye(width), (count, width, width)))

    def input_gradient(
        self,
        model: Model,
        batch: Batch,
        loss: Loss | None = None,
        targets: Array | None = None,
        features: Array | None = None,
    ) -> Gradient:
        outputs = self._count(model, batch, "jacobian" if loss is None else "loss", features)
        values = model.preprocessing.pull_back(np.zeros_like(batch.values))
        if loss is None:
            values = values[:, None].repeat(outputs.shape[1], axis=1)
        return Gradient.exact(values, outputs)

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        outputs = self._count(model, batch, "weights")
        return outputs, np.zeros((*outputs.shape, len(model.weights)))
