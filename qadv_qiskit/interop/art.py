"""A model as a classifier of the Adversarial Robustness Toolbox. Needs the `art` extra."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NoReturn

import numpy as np
from scipy.special import log_softmax, softmax

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, QadvError, check_choice
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import CrossEntropy
from qadv_qiskit.numerics.rows import Array, refuse_complex

try:
    from art.estimators.classification.classifier import ClassGradientsMixin, ClassifierMixin
    from art.estimators.estimator import BaseEstimator, LossGradientsMixin, NeuralNetworkMixin
except ImportError as error:
    raise QadvError(
        "The adapter needs the Adversarial Robustness Toolbox: install the `art` extra, or "
        "adversarial-robustness-toolbox."
    ) from error

_REDUCTIONS: dict[str, Any] = {"none": np.asarray, "sum": np.sum, "mean": np.mean}


def _positions(y: Array) -> Array:
    """Class numbers, from the same or from one-hot rows."""
    labels = np.asarray(y)
    is_one_hot = labels.ndim == 2 and labels.shape[1] > 1
    return labels.argmax(axis=1) if is_one_hot else labels.ravel().astype(int)


def _float_like(x: Array, values: Array) -> Array:
    """Gradients in the precision of the samples, but never as integers."""
    return values.astype(x.dtype if x.dtype.kind == "f" else float)


class ArtClassifier(
    ClassGradientsMixin, ClassifierMixin, LossGradientsMixin, NeuralNetworkMixin, BaseEstimator
):
    """A quantum classifier that the Toolbox's attacks take.

    Its class numbers are positions in `model.classes`. Samples may be flat rows or images. Those
    that make no state, such as all zeros, score every class alike.

    Args:
        model: Anything that `Model.from_classifier` takes.
        engine: Gives the outputs and the gradients. By default the exact one.
        clip_values: The least and the greatest value of a feature.
        input_shape: Of one sample. By default that of the latest samples given.
        num_features: Short for `input_shape=(num_features,)`.
        logits: Predict logits, as `AutoProjectedGradientDescent` needs. By default their softmax,
            as `SimBA` needs.

    Raises:
        InputError: If the model does not take samples of that size.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> from qadv_qiskit import Model
        >>> adapter = ArtClassifier(Model(QuantumCircuit(1), "Z"), logits=True)
        >>> adapter.predict(np.array([[1, 0]])).tolist()
        [[0.5, -0.5]]
    """

    def __init__(
        self,
        model: Any,
        *,
        engine: EngineLike = None,
        clip_values: tuple[float, float] | None = None,
        input_shape: Sequence[int] | None = None,
        num_features: int | None = None,
        logits: bool = False,
    ) -> None:
        core = as_model(model)
        super().__init__(
            model=core, clip_values=clip_values, preprocessing=None, channels_first=True
        )
        self._engine, self._gives_logits = as_engine(engine), logits
        self._shape_is_given = bool(input_shape or num_features)
        self._shape = tuple(input_shape or [num_features or core.num_features])
        core.features.check_width(prod(self._shape))
        self._loss = CrossEntropy(core.decision, 1 / (core.readout.scale or 1))
        self.nb_classes = len(core.classes)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return self._shape

    @property
    def channels_first(self) -> bool:
        """Whether an image's channels are on its first axis, taken to be its shorter end."""
        return self._shape[0] <= self._shape[-1]

    def _encode(self, x: Array) -> tuple[Batch | None, Array]:
        """The samples that make a state, as a batch if there are any, and which they are."""
        refuse_complex(x, "the Toolbox")
        rows = x.reshape(len(x), prod(x.shape[1:])).astype(float)
        self.model.features.check_width(rows.shape[1])
        if not self._shape_is_given:
            self._shape = x.shape[1:]
        valid = np.isfinite(rows).all(axis=1)
        if valid.any():
            valid[valid] = ~self.model.undefined(rows[valid])
        return self.model.encode(rows[valid]) if valid.any() else None, valid

    def _logits(self, outputs: Array) -> Array:
        return self._loss.scale * self.model.decision.scores(outputs)

    def _all_logits(self, x: Array) -> Array:
        batch, valid = self._encode(np.asarray(x))
        logits = np.zeros((len(x), self.nb_classes))
        if batch is not None:
            logits[valid] = self._logits(self._engine.outputs(self.model, batch).values)
        return logits

    def predict(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        """The logits or the probabilities, (samples, classes)."""
        logits = self._all_logits(x)
        return logits if self._gives_logits else softmax(logits, axis=1)

    def compute_loss(self, x: Array, y: Array, reduction: str = "none", **kwargs: Any) -> Array:
        """The cross-entropy of each sample, or its "sum" or "mean"."""
        check_choice("reduction", reduction, _REDUCTIONS)
        losses = -log_softmax(self._all_logits(x), axis=1)[np.arange(len(x)), _positions(y)]
        return _REDUCTIONS[reduction](losses)

    def loss_gradient(self, x: Array, y: Array, **kwargs: Any) -> Array:
        """The gradient of each sample's cross-entropy, shaped like `x`."""
        x = np.asarray(x)
        batch, valid = self._encode(x)
        gradient = np.zeros(x.shape)
        if batch is not None:
            found = self._engine.input_gradient(self.model, batch, self._loss, _positions(y)[valid])
            gradient[valid] = found.values.reshape(-1, *x.shape[1:])
        return _float_like(x, gradient)

    def _jacobian(self, batch: Batch) -> Array:
        """The derivatives of `predict`: (samples, classes, features)."""
        outputs = self._engine.outputs(self.model, batch).values
        by_outputs = [
            self.model.decision.pull_back(outputs, np.tile(one_hot, (len(outputs), 1)))
            for one_hot in self._loss.scale * np.eye(self.nb_classes)
        ]
        of_outputs = self._engine.input_gradient(self.model, batch).values
        of_logits = np.stack(by_outputs, axis=1) @ of_outputs
        if self._gives_logits:
            return of_logits
        probabilities = softmax(self._logits(outputs), axis=1)[..., None]
        mean = (probabilities * of_logits).sum(axis=1, keepdims=True)
        return probabilities * (of_logits - mean)

    def class_gradient(self, x: Array, label: Any = None, **kwargs: Any) -> Array:
        """The gradient of `predict` for every class, or for one `label` a sample."""
        x = np.asarray(x)
        batch, valid = self._encode(x)
        gradient = np.zeros((len(x), self.nb_classes, *x.shape[1:]))
        if batch is not None:
            gradient[valid] = self._jacobian(batch).reshape(-1, *gradient.shape[1:])
        if label is not None:
            gradient = gradient[np.arange(len(x)), np.broadcast_to(label, len(x))][:, None]
        return _float_like(x, gradient)

    def fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: the adapter does not train."""
        raise InputError("The adapter does not train. Use QuantumClassifier or harden.")

    def get_activations(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: a circuit has no hidden layers to read."""
        raise InputError("A quantum model has no activations, which this attack needs.")
