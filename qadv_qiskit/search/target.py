"""What can be attacked: something with scores, a vector-Jacobian product and known features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.simulators import can_simulate, simulator_for
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.errors import InputError
from qadv_qiskit.models.decisions import Decision
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.labels import label_positions
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import TIE, Model
from qadv_qiskit.models.preprocessing import IDENTITY, Preprocessing
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.threats import Threat, check_threat


class Target(ABC):
    """A classifier on an engine, as attacks and audits see it. Methods take checked raw rows.

    Attributes:
        classes: The labels. Everywhere else a class is its position here.
        scale: The size of a typical output.
        space: The preprocessing in which a threat on states is measured.
        takes_states: Whether the preprocessed rows are input states.
        model: The same classifier as a `Model`, which certificates need; None if it is not one.
        why_no_model: The reason, in that case.
    """

    engine: Engine
    classes: Array
    features: Features
    decision: Decision
    scale: float = 1.0
    space: Preprocessing = IDENTITY
    takes_states: bool = False
    model: Model | None = None
    why_no_model: str = "it is not a quantum model with affine preprocessing"

    @abstractmethod
    def on(self, engine: Engine) -> Target:
        """The same classifier, with its circuits on another engine."""

    @abstractmethod
    def outputs(self, rows: Array) -> Outputs:
        """The values from which `decision` picks a class."""

    @abstractmethod
    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        """The gradient of a loss on the outputs, with the outputs.

        Args:
            features: The only ones wanted for each row. Others may be left at zero.
        """

    def loss_direction(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        """As `loss_gradient`, up to a positive factor for each row that keeps it near `scale`."""
        return self.loss_gradient(rows, loss, targets, features)

    def for_rows(self, index: Any) -> Self:
        """The target for some of the rows. It differs only if each has its own input state."""
        return self

    @property
    def pays_by_feature(self) -> bool:
        """Whether a gradient costs less when fewer features are wanted."""
        return False

    def describe(self, width: int) -> str:
        """The classifier in a few words, given the width of its rows."""
        return f"{type(self).__name__}({width} features, classes {self.classes.tolist()})"

    def targets(self, y: Any, count: int) -> Array:
        """The position in `classes` of each of `count` labels."""
        return label_positions(self.classes, y, count)

    def winners(self, outputs: Array) -> Array:
        """The class that each row of outputs picks."""
        return self.decision.winners(outputs, TIE * self.scale)

    def undefined(self, rows: Array) -> Array:
        """Which rows have no outputs."""
        return np.zeros(len(rows), bool)

    def check_defined(self, rows: Array) -> None:  # noqa: B027
        """Refuse rows that have no outputs."""

    def fidelity(self, rows: Array, examples: Array) -> Array:
        """Between the states of each row and its example. NaN if that is not known."""
        return np.full(len(rows), np.nan)

    def check_threat(self, threat: Any, rows: Array) -> Threat:
        """Refuse a threat that does not suit the classifier or the rows."""
        if check_threat(threat).needs_states and not self.takes_states:
            raise InputError(
                f"{threat.name} budgets need amplitude encoding. This model's data are "
                "gate parameters, so use L2 or Linf; the result reports the fidelity reached."
            )
        threat.check(rows)
        threat.check_names(self.features.names)
        return threat


class ModelTarget(Target):
    """A `Model` on an engine."""

    model: Model

    def __init__(self, model: Model, engine: Engine) -> None:
        self.model, self.engine = model, engine
        self.classes, self.features, self.decision = model.classes, model.features, model.decision
        self.scale, self.space = model.readout.scale, model.preprocessing
        self.takes_states = model.encoding.is_state

    def on(self, engine: Engine) -> ModelTarget:
        return ModelTarget(self.model, engine)

    def outputs(self, rows: Array) -> Outputs:
        return self.engine.outputs(self.model, self.model.batch(rows))

    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        batch = self.model.batch(rows)
        return self.engine.input_gradient(self.model, batch, loss, targets, features)

    def loss_direction(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        batch = Batch(self.model.batch(rows).values, np.full(len(rows), self.space.norm or 1.0))
        return self.engine.input_gradient(self.model, batch, loss, targets, features)

    @property
    def pays_by_feature(self) -> bool:
        return self.engine.pays_by_feature(self.model)

    def describe(self, width: int) -> str:
        return repr(self.model.replace(features=Features(width)))

    def undefined(self, rows: Array) -> Array:
        return self.model.undefined(rows)

    def check_defined(self, rows: Array) -> None:
        if rows.dtype.kind == "c" or self.model.undefined(rows).any():
            self.model.batch(rows)  # which names the row and the cause

    def check_threat(self, threat: Any, rows: Array) -> Threat:
        if self.model.encoding.is_mixed and not check_threat(threat).needs_states:
            raise InputError("Density matrices have no features. Use Fidelity or LocalUnitary.")
        threat = super().check_threat(threat, rows)
        is_whole = self.space.matrix is None and rows.shape[1] % (1 << self.model.num_qubits) == 0
        if threat.acts_on_qubits and not is_whole:
            raise InputError(
                f"{threat.name} needs whole input states, with all {1 << self.model.num_qubits} "
                "amplitudes and no preprocessing."
            )
        return threat

    def fidelity(self, rows: Array, examples: Array) -> Array:
        if not can_simulate(self.model):
            return super().fidelity(rows, examples)
        simulator = simulator_for(self.model)
        before, after = self.model.batch(rows), self.model.batch(examples)
        overlaps = [
            simulator.overlaps(before[part].values, after[part].values)
            for part in self.engine.parts(rows)
        ]
        return np.minimum(np.concatenate(overlaps), 1)
