"""A classical scikit-learn classifier as a target, so that its examples can be tried on others."""

from __future__ import annotations

from typing import Any

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.errors import InputError, not_fitted
from qadv_qiskit.models.decisions import Largest, Votes
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.labels import find_labels
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.transformers import with_column_names
from qadv_qiskit.numerics.rows import Array, as_rows, chunks, refuse_complex
from qadv_qiskit.search.target import Target

# As fractions of the data's spread. The longer ones find the steps of trees and of neighbours.
_STEPS = (1e-4, 0.1, 1.0)
_VALUES_AT_ONCE = 1 << 22


def has_scores(thing: Any) -> bool:
    """Whether `thing` is a classifier with a score for each class."""
    scores = hasattr(thing, "decision_function") or hasattr(thing, "predict_proba")
    return scores and hasattr(thing, "predict")


class ClassicalTarget(Target):
    """Scores come from `decision_function` or `predict_proba`, and gradients from differences."""

    why_no_model = "only its scores are known, and not a circuit that computes them"

    def __init__(self, classifier: Any, X: Any) -> None:
        if not hasattr(classifier, "classes_"):
            raise not_fitted(classifier)
        if getattr(classifier, "kernel", None) == "precomputed":
            raise InputError(
                "An SVC on a precomputed kernel takes no features. Fit it with kernel="
                "quantum_kernel.evaluate, or use QSVC."
            )
        self._classifier, self.engine = classifier, EXACT
        self.classes = np.asarray(classifier.classes_)
        self.decision = Largest(len(self.classes))
        width = getattr(classifier, "n_features_in_", None) or as_rows(X).shape[1]
        self.features = Features(width, getattr(classifier, "feature_names_in_", None))
        options = classifier.get_params() if hasattr(classifier, "get_params") else {}
        self._scores_pairs = any(
            name.endswith("decision_function_shape") and value == "ovo"
            for name, value in options.items()
        )
        rows = self.features.check(X)
        refuse_complex(rows, "a classical model")
        spread = rows.std(axis=0)
        self._spread = np.where(spread > 0, spread, spread.max() or np.abs(rows).max() or 1.0)
        self._jacobian = self._linear_jacobian(rows)

    def _linear_jacobian(self, rows: Array) -> Array | None:
        """The coefficients of the scores, (classes, features), if the classifier is linear."""
        coefficients = getattr(self._classifier, "coef_", None)
        if not isinstance(coefficients, np.ndarray) or coefficients.ndim != 2:
            return None
        if len(coefficients) == 1:
            coefficients = np.outer([-0.5, 0.5], coefficients)
        if coefficients.shape != (len(self.classes), rows.shape[1]):
            return None
        moves = self._spread * np.random.default_rng(0).normal(size=(8, rows.shape[1]))
        changes = self._scores(rows[0] + moves) - self._scores(rows[:1])
        return coefficients if np.allclose(changes, moves @ coefficients.T) else None

    def on(self, engine: Engine) -> ClassicalTarget:
        return self

    def describe(self, width: int) -> str:
        name = type(self._classifier).__name__
        return f"{name}({width} features, classes {self.classes.tolist()})"

    def _scores(self, rows: Array) -> Array:
        given = with_column_names(self._classifier, rows)
        if not hasattr(self._classifier, "decision_function"):
            # Logarithms keep a confident prediction from flattening the gradient.
            return np.log(np.asarray(self._classifier.predict_proba(given), float) + 1e-300)
        values = np.asarray(self._classifier.decision_function(given), float)
        if values.ndim == 1:  # positive for the second class
            return np.outer(values, [-0.5, 0.5])
        return Votes(len(self.classes)).scores(values) if self._scores_pairs else values

    def outputs(self, rows: Array) -> Outputs:
        """The scores. `predict` has the last word, since it may break ties in its own way."""
        scores = self._scores(rows)
        answers = self._classifier.predict(with_column_names(self._classifier, rows))
        predicted = find_labels(self.classes, np.ravel(answers).tolist())
        differ = np.flatnonzero(self.winners(scores) != predicted)
        scores[differ, predicted[differ]] = scores[differ].max(axis=1) + 1e-9
        return Outputs(scores)

    def _differences(self, rows: Array, weights: Array, step: float) -> Array:
        """Central differences of the weighted sum of each row's scores."""
        count, width = rows.shape
        lengths = step * self._spread
        gradient = np.empty(count * width)
        for part in chunks(count * width, max(1, _VALUES_AT_ONCE // width)):
            row, feature = np.divmod(np.arange(count * width)[part], width)
            moves = lengths[feature, None] * (feature[:, None] == np.arange(width))
            change = self._scores(rows[row] + moves) - self._scores(rows[row] - moves)
            gradient[part] = np.vecdot(change, weights[row]) / (2 * lengths[feature])
        return gradient.reshape(count, width)

    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        scores = self.outputs(rows).values
        _, weights = loss(scores, targets)
        if self._jacobian is not None:
            return Gradient.exact(weights @ self._jacobian, scores)
        gradient = np.zeros_like(rows)
        for step in _STEPS:
            if (flat := ~gradient.any(axis=1)).any():
                gradient[flat] = self._differences(rows[flat], weights[flat], step)
        return Gradient.exact(gradient, scores)
