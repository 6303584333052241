"""Reading whatever a user passes as `model`."""

from __future__ import annotations

import copy
from typing import Any, Protocol

from qadv_qiskit.errors import InputError, InputTypeError, not_fitted
from qadv_qiskit.interop.kernels import KernelReader
from qadv_qiskit.interop.machine_learning import NetworkClassifierReader
from qadv_qiskit.interop.pytorch import ModuleReader
from qadv_qiskit.models.model import Model


class Reader(Protocol):
    """Knows one kind of fitted classifier."""

    def accepts(self, thing: Any) -> bool:
        """Whether `thing` is of this kind."""

    def read(self, thing: Any) -> Model:
        """The model that takes the same rows as `thing`, and predicts as it does."""

    def rebuild(self, thing: Any, model: Model) -> Any:
        """A classifier like `thing` for a retrained model, which takes the same rows."""


class ModelReader:
    """A `Model` itself."""

    def accepts(self, thing: Any) -> bool:
        return isinstance(thing, Model)

    def read(self, thing: Any) -> Model:
        return thing

    def rebuild(self, thing: Any, model: Model) -> Model:
        return model


class HolderReader:
    """A classifier of this package, which holds its `model_`."""

    def accepts(self, thing: Any) -> bool:
        return getattr(thing, "holds_model", False) is True

    def read(self, thing: Any) -> Model:
        if not hasattr(thing, "model_"):
            raise not_fitted(thing)
        return thing.model_

    def rebuild(self, thing: Any, model: Model) -> Any:
        result = copy.copy(thing)
        result.model_ = model
        return result


class PipelineReader:
    """A scikit-learn `Pipeline` of affine steps that ends in a quantum classifier."""

    def accepts(self, thing: Any) -> bool:
        return hasattr(thing, "named_steps") and is_readable(thing.steps[-1][1])

    def read(self, thing: Any) -> Model:
        return as_model(thing.steps[-1][1]).behind(thing[:-1])

    def rebuild(self, thing: Any, model: Model) -> Any:
        _, last = thing.steps[-1]
        inner = as_model(last)
        stripped = model.replace(preprocessing=inner.preprocessing, features=inner.features)
        return with_last_step(thing, as_estimator(rebuild(last, stripped)))


class SearchReader:
    """A `GridSearchCV` or the like, which predicts by its best estimator."""

    def accepts(self, thing: Any) -> bool:
        searches = hasattr(thing, "refit") and hasattr(thing, "estimator")
        return searches and is_readable(getattr(thing, "best_estimator_", thing.estimator))

    def read(self, thing: Any) -> Model:
        if not hasattr(thing, "best_estimator_"):
            raise InputError(
                f"This {type(thing).__name__} is not fitted yet. Call fit first, with refit=True."
            )
        return as_model(thing.best_estimator_)

    def rebuild(self, thing: Any, model: Model) -> Any:
        result = copy.copy(thing)
        result.best_estimator_ = as_estimator(rebuild(thing.best_estimator_, model))
        return result


def with_last_step(pipeline: Any, last: Any) -> Any:
    """A copy of a fitted Pipeline that ends in another classifier."""
    result = copy.copy(pipeline)
    result.steps = [*copy.deepcopy(pipeline.steps[:-1]), (pipeline.steps[-1][0], last)]
    return result


def innermost(thing: Any) -> Any:
    """The classifier in which Pipelines and searches end."""
    if hasattr(thing, "named_steps"):
        return innermost(thing.steps[-1][1])
    return innermost(thing.best_estimator_) if hasattr(thing, "best_estimator_") else thing


def with_innermost(thing: Any, classifier: Any) -> Any:
    """A copy of `thing` that ends in another classifier."""
    if hasattr(thing, "named_steps"):
        return with_last_step(thing, with_innermost(thing.steps[-1][1], classifier))
    if not hasattr(thing, "best_estimator_"):
        return classifier
    result = copy.copy(thing)
    result.best_estimator_ = with_innermost(thing.best_estimator_, classifier)
    return result


def as_estimator(classifier: Any) -> Any:
    """The classifier in a form that can stand in a Pipeline."""
    from qadv_qiskit.interop.estimator import ModelClassifier

    return ModelClassifier(classifier) if isinstance(classifier, Model) else classifier


READERS: list[Reader] = [
    ModelReader(),
    HolderReader(),
    PipelineReader(),
    SearchReader(),
    KernelReader(),
    NetworkClassifierReader(),
    ModuleReader(),
]


def is_readable(thing: Any) -> bool:
    """Whether `thing` is of a kind that `as_model` reads."""
    return any(reader.accepts(thing) for reader in READERS)


def _reader(thing: Any) -> Reader:
    for reader in READERS:
        if reader.accepts(thing):
            return reader
    raise InputTypeError(
        "Expected a Model, or a fitted QuantumClassifier, VQC, NeuralNetworkClassifier, QSVC, "
        f"PegasosQSVC or Pipeline that ends in one, got {type(thing).__name__}. "
        "For a neural network use Model.from_qnn(qnn, weights)."
    )


def as_model(thing: Any) -> Model:
    """The `Model` that takes the same rows as a fitted classifier, and predicts as it does."""
    return _reader(thing).read(thing)


def rebuild(thing: Any, model: Model) -> Any:
    """A classifier of the same kind as `thing` for `model`, a retrained `as_model(thing)`."""
    return _reader(thing).rebuild(thing, model)
