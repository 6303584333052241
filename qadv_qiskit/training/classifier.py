"""A scikit-learn classifier on a quantum circuit."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.random import Generator
from qiskit.circuit import QuantumCircuit
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_X_y,
    column_or_1d,
    validate_data,
)

from qadv_qiskit.attacks.spending import within_caps
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, check_choice, check_count, check_number
from qadv_qiskit.models.encodings import check_qubits
from qadv_qiskit.models.features import column_names
from qadv_qiskit.models.labels import plain_labels
from qadv_qiskit.models.losses import CrossEntropy, Loss, Squared
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.samples import read_samples
from qadv_qiskit.models.states import given_states
from qadv_qiskit.numerics.rows import Array, as_rows, detached
from qadv_qiskit.training.architecture import Architecture
from qadv_qiskit.training.loop import (
    PAPER_SCHEDULE,
    Callback,
    Schedule,
    Trained,
    table_scores,
    train,
)
from qadv_qiskit.training.objectives import batches, on_rows
from qadv_qiskit.training.optimizers import OPTIMIZERS
from qadv_qiskit.training.readouts import margin_reach, observed_qubits


class QuantumClassifier(ClassifierMixin, BaseEstimator):
    """Amplitude encoding, then `efficient_su2`, then a measurement.

    Short rows are padded with zeros, and long ones reduced by uncentred PCA, which sees no labels.

    Args:
        num_qubits: By default the fewest that hold the features, up to 8.
        reps, entanglement: As in `efficient_su2`.
        readout: How classes are scored. "table" trains a score for each class and each outcome of
            measuring every qubit, on up to 12 qubits. "outcomes" takes the chance of one outcome
            for each class, and "z" takes Z on one qubit for each class; for two classes both read
            Z on one qubit. Each of these is one circuit on a device. It may also be observables,
            as `Model` takes them. By default "table" for more than two classes, unless
            `readout_qubit` is set, and otherwise "outcomes".
        readout_qubit: The first of the qubits that "outcomes" and "z" measure.
        n_components: How many principal components are encoded. By default rows that do not
            fit fill the amplitudes. But where they do not fit, or have over 256 features, a table
            for many classes takes as many as it can make use of: 32 on 8 qubits with `reps=10`.
        feature_map: A circuit whose Parameters take the features, in place of amplitude encoding.
        ansatz: A circuit whose Parameters are trained, in place of `efficient_su2`.
        loss: "cross-entropy" or "squared".
        optimizer: "adam", whose rate falls to zero, or "nesterov".
        learning_rate, batch_size, steps: None chooses by the number of classes and rows.
        init_scale: The standard deviation of the first weights.
        fit_intercept: Train a bias. None does so for more than two classes.
        engine: For training and prediction. On circuits, training uses parameter shifts.
        callback: Called after each step with its number, the `Model`, and the batch's loss and
            accuracy. It may raise `StopIteration`.
        progress: Show a bar. With None, only on a terminal or in a notebook.

    Attributes:
        model_: The trained `Model`, which takes the same rows as the classifier.
        history_: The "loss" and "accuracy" of the batch at each step.

    Example:
        >>> X, y = [[1, 0, 0], [0, 1, 0], [0, 0, 1]], ["a", "b", "c"]
        >>> clf = QuantumClassifier(reps=1, random_state=0).fit(X, y)
        >>> clf.predict([[0.1, 2, 0]]).tolist()
        ['b']
    """

    holds_model = True

    def __init__(
        self,
        num_qubits: int | None = None,
        reps: int = 10,
        *,
        entanglement: Any = "reverse_linear",
        readout: Any = None,
        readout_qubit: int = 0,
        n_components: int | None = None,
        feature_map: QuantumCircuit | None = None,
        ansatz: QuantumCircuit | None = None,
        loss: str = "cross-entropy",
        optimizer: str = "adam",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        steps: int | None = None,
        init_scale: float = 0.1,
        fit_intercept: bool | None = None,
        engine: EngineLike = None,
        callback: Callback | None = None,
        progress: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.num_qubits = num_qubits
        self.reps = reps
        self.entanglement = entanglement
        self.readout = readout
        self.readout_qubit = readout_qubit
        self.n_components = n_components
        self.feature_map = feature_map
        self.ansatz = ansatz
        self.loss = loss
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.steps = steps
        self.init_scale = init_scale
        self.fit_intercept = fit_intercept
        self.engine = engine
        self.callback = callback
        self.progress = progress
        self.random_state = random_state

    @classmethod
    def paper(cls, **options: Any) -> Self:
        """The paper's recipe: squared loss, Nesterov momentum, batches of 10 and a rate of 0.05."""
        recipe: dict[str, Any] = {
            "readout": "outcomes",
            "loss": "squared",
            "optimizer": PAPER_SCHEDULE.optimizer,
            "batch_size": PAPER_SCHEDULE.batch_size,
            "learning_rate": PAPER_SCHEDULE.rate,
            "steps": PAPER_SCHEDULE.steps,
        }
        return cls(**recipe | options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # On blobs round the origin, as x and −x are one state.
        tags.classifier_tags.poor_score = True
        return tags

    def _schedule(self, model: Model, count: int, engine: Engine) -> Schedule:
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        classes = len(model.classes)
        steps, size, rate = (600, 32, 0.05) if classes == 2 else (500 * min(classes, 8), 64, 0.02)
        steps = min(steps, 150 + 2 * count)
        if table_scores(model).size:
            steps = min(steps, 2000)
        if not engine.simulates:  # every step is paid for
            steps, size, rate = 30, 8, 0.2
        if self.learning_rate is not None:
            rate = check_number("learning_rate", self.learning_rate)
        biased = classes > 2 if self.fit_intercept is None else self.fit_intercept
        bias_rate = rate * self._output_size(model) / (10 if classes == 2 else 50)
        return Schedule(
            steps if self.steps is None else check_count("steps", self.steps, 0),
            size if self.batch_size is None else check_count("batch_size", self.batch_size),
            rate,
            self.optimizer,
            bias_rate=bias_rate if biased else 0.0,
            table_rate=rate,
        )

    def _output_size(self, model: Model) -> float:
        """1 for the named readouts. The user's observables may be of any size."""
        return 1.0 if observed_qubits(self.readout) is None else margin_reach(model)

    def _sharpness(self, model: Model) -> float:
        """What the scores are multiplied by before a softmax."""
        classes = len(model.classes)
        return (10.0 if classes == 2 else 10.0 * classes) / self._output_size(model)

    def _loss(self, model: Model) -> Loss:
        if self.loss == "squared":
            return Squared(model.decision)
        return CrossEntropy(model.decision, self._sharpness(model))

    def _train(
        self, untrained: Model, data: Any, targets: Array, engine: Engine, random: Generator
    ) -> Trained:
        samples = read_samples(untrained, data)
        batch, loss = samples.model.batch(samples.rows), self._loss(untrained)
        schedule = self._schedule(untrained, len(batch), engine)

        def run(on: Engine, random: Generator, **watchers: Any) -> Trained:
            order = batches(len(batch), schedule.batch_size, random)
            objective = on_rows(on, batch, targets, loss, order)
            return train(samples.model, objective, schedule, **watchers)

        with within_caps(lambda counter: run(counter, np.random.default_rng(0)), engine):
            model, history = run(engine, random, callback=self.callback, progress=self.progress)
        model = model.replace(encoding=untrained.encoding, features=untrained.features)
        return Trained(model, history)

    def _training_rows(self, X: Any, y: Any) -> tuple[Any, Array, Array]:
        """The data, rows from which to size the model, and the labels."""
        y = plain_labels(y)
        if (states := given_states(X)) is None:
            rows, y = check_X_y(detached(X), y, ensure_all_finite=False, estimator=self)
            rows = as_rows(rows)
            return rows, rows, y
        check_consistent_length(states, y)
        return states, np.ones(states.shape[:2]), column_or_1d(y)

    def fit(self, X: Any, y: Any) -> Self:
        """Train on rows of features, or on quantum states, and their labels.

        Returns:
            The classifier. If training fails or is interrupted, it is left as it was.

        Raises:
            InputError: If an option or the data cannot be used, or y has only one class.
            BudgetError: If the whole training would pass the engine's cap. Nothing is sent.
        """
        check_choice("loss", self.loss, ("cross-entropy", "squared"))
        data, rows, y = self._training_rows(X, y)
        check_classification_targets(y)
        classes, targets = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"Training needs at least two classes, but y has 1 class: {classes[0]!r}."
            )
        engine, architecture = as_engine(self.engine), Architecture.of(self, data is not rows)
        if self.feature_map is None or engine.simulates:
            check_qubits(architecture.width(rows.shape[1], len(classes)))
        random = engine.generator(self.random_state)
        untrained = architecture.untrained(rows, classes, random)
        untrained = untrained.with_features(rows.shape[1], column_names(X))
        model, history = self._train(untrained, data, targets, engine, random)
        self.model_, self.history_ = model, history
        return self

    @property
    def classes_(self) -> Array:
        """The labels, in order."""
        return self.model_.classes

    @property
    def n_features_in_(self) -> int:
        """The width of a row."""
        return self.model_.features.width

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if it was fitted on named ones."""
        if (names := self.model_.features.names) is None:
            raise AttributeError("The classifier was not fitted on named columns.")
        return np.array(names, object)

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        if given_states(X) is None:
            X = validate_data(self, detached(X), reset=False, ensure_all_finite=False)
        return self.model_.expectations(X, self.engine)

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        outputs = self._outputs(X)
        return self.classes_[self.model_.winners(outputs)]

    def decision_function(self, X: Any) -> Array:
        """The score of each class. With two classes, one value: positive means `classes_[1]`."""
        outputs = self._outputs(X)
        scores = self.model_.decision.scores(outputs)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """A softmax of the scores, at the scale that cross-entropy training uses."""
        outputs = self._outputs(X)
        return softmax(self._sharpness(self.model_) * self.model_.decision.scores(outputs), axis=1)
