"""A trained `Model` as a scikit-learn classifier, so that it can end a Pipeline."""

from __future__ import annotations

from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin

from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


class ModelClassifier(ClassifierMixin, BaseEstimator):
    """Predicts as `model_` does. It is trained already, so `fit` changes nothing."""

    holds_model = True

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def model_(self) -> Model:
        return self.model

    @model_.setter
    def model_(self, model: Model) -> None:
        self.model = model

    @property
    def classes_(self) -> Array:
        return self.model.classes

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> Self:
        """Check the rows, and keep the model as it is."""
        self.model.features.check(X)
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        return self.model.predict(X)
