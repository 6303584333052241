"""What every engine offers to attacks, training and users."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from qadv_qiskit.engines.results import Gradient, Outputs, Usage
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
        noisy: Whether results carry shot noise or device errors.
        real: Whether work goes to a real device.
    """

    name: str
    shots: int | None = None
    noisy: bool = False
    real: bool = False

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

    def operation(self, price: Callable[[], Usage]) -> AbstractContextManager[object]:
        """A context for work of many steps, refused as a whole if it would pass the cap."""
        return nullcontext()

    def generator(self, seed: Any) -> np.random.Generator:
        """The source of random choices for work on this engine."""
        return np.random.default_rng(seed)
