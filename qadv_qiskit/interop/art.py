"""A model as a classifier of the Adversarial Robustness Toolbox. Needs the `art` extra."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import softmax

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, QadvError
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import CrossEntropy
from qadv_qiskit.numerics.rows import Array, as_rows

try:
    from art.estimators.classification.classifier import ClassGradientsMixin, ClassifierMixin
    from art.estimators.estimator import BaseEstimator, LossGradientsMixin
except ImportError as error:
    raise QadvError(
        "The adapter needs the Adversarial Robustness Toolbox: install the `art` extra, or "
        "adversarial-robustness-toolbox."
    ) from error


class ArtClassifier(ClassGradientsMixin, ClassifierMixin, LossGradientsMixin, BaseEstimator):
    """Its class numbers are positions in `model.classes`, and its probabilities a softmax of the
    model's scores. Rows that make no state, such as all zeros, score every class alike.

    Args:
        clip_values: The least and the greatest value of a feature.
        num_features: The width of the rows, for an amplitude-encoded model that pads them.
    """

    def __init__(
        self,
        model: Any,
        *,
        engine: EngineLike = None,
        clip_values: tuple[float, float] | None = None,
        num_features: int | None = None,
    ) -> None:
        core = as_model(model)
        super().__init__(model=core, clip_values=clip_values, preprocessing=None)
        self._engine, self._width = as_engine(engine), num_features or core.num_features
        self._loss = CrossEntropy(core.decision, 1 / core.readout.scale)
        self.nb_classes = len(core.classes)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self._width,)

    def _encode(self, x: Array) -> tuple[Batch, Array]:
        """The rows as a batch, and which of them make a state. The others get a stand-in."""
        rows = as_rows(np.reshape(x, (len(x), -1)))
        valid = ~self.model.undefined(rows)
        return self.model.encode(np.where(valid[:, None], rows, 1.0)), valid

    def _targets(self, y: Array) -> Array:
        return y.argmax(axis=1) if np.ndim(y) == 2 and y.shape[1] > 1 else np.ravel(y).astype(int)

    def predict(self, x: Array, **kwargs: Any) -> Array:
        batch, valid = self._encode(x)
        logits = self._loss.scale * self.model.decision.scores(
            self._engine.outputs(self.model, batch).values
        )
        return softmax(logits * valid[:, None], axis=1)

    def fit(self, x: Array, y: Array, **kwargs: Any) -> None:
        raise InputError("The adapter does not train. Use QuantumClassifier or harden.")

    def compute_loss(self, x: Array, y: Array, **kwargs: Any) -> Array:
        return -np.log(self.predict(x)[np.arange(len(x)), self._targets(y)])

    def loss_gradient(self, x: Array, y: Array, **kwargs: Any) -> Array:
        batch, valid = self._encode(x)
        found = self._engine.input_gradient(self.model, batch, self._loss, self._targets(y))
        return (found.values * valid[:, None]).reshape(x.shape).astype(x.dtype)

    def class_gradient(self, x: Array, label: Any = None, **kwargs: Any) -> Array:
        batch, valid = self._encode(x)
        slopes = self._engine.input_gradient(self.model, batch).values * valid[:, None, None]
        slopes = self._loss.scale * self.model.decision.scores(
            slopes.mT.reshape(-1, slopes.shape[1])
        )
        slopes = slopes.reshape(len(x), -1, self.nb_classes).mT
        chances = self.predict(x)[..., None]
        slopes = chances * (slopes - (chances * slopes).sum(axis=1, keepdims=True))
        if label is not None:
            slopes = slopes[np.arange(len(x)), np.broadcast_to(label, len(x))][:, None]
        return slopes.reshape(len(x), -1, *x.shape[1:]).astype(x.dtype)
