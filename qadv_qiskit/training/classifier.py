"""A scikit-learn classifier on a quantum circuit."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from qiskit.circuit import CircuitError, QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.exceptions import QiskitError
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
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
from qadv_qiskit.errors import InputError, InputTypeError, check_choice, check_count, check_number
from qadv_qiskit.models.encodings import MAX_QUBITS, check_qubits
from qadv_qiskit.models.features import column_names
from qadv_qiskit.models.labels import plain_labels
from qadv_qiskit.models.losses import CrossEntropy, Loss, Squared
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.parameters import without_raw_feature_vector
from qadv_qiskit.models.readouts.paulis import outcome_projectors
from qadv_qiskit.models.samples import read_samples
from qadv_qiskit.models.states import given_states
from qadv_qiskit.numerics.rows import Array, as_rows, detached
from qadv_qiskit.numerics.walsh import z_label
from qadv_qiskit.training.defences import PAPER_SCHEDULE
from qadv_qiskit.training.loop import Callback, Schedule, Trained, on_rows, train
from qadv_qiskit.training.optimizers import OPTIMIZERS
from qadv_qiskit.training.reduction import uncentred_components

_DEFAULT_QUBITS = 8


def _bits(count: int) -> int:
    return max(1, (count - 1).bit_length())


class QuantumClassifier(ClassifierMixin, BaseEstimator):
    """Amplitude encoding, then `efficient_su2`, then a measurement.

    Short rows are padded with zeros, and long ones reduced by uncentred PCA. Two classes are read
    from Z on one qubit; more, from the chances of the outcomes of several.

    Args:
        num_qubits: By default the fewest that hold the features, up to 8.
        reps, entanglement: As in `efficient_su2`.
        readout_qubit: The first of the qubits that are measured.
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
    """

    holds_model = True

    def __init__(
        self,
        num_qubits: int | None = None,
        reps: int = 10,
        *,
        entanglement: Any = "reverse_linear",
        readout_qubit: int = 0,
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
        self.readout_qubit = readout_qubit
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
            "loss": "squared",
            "optimizer": PAPER_SCHEDULE.optimizer,
            "batch_size": PAPER_SCHEDULE.batch_size,
            "learning_rate": PAPER_SCHEDULE.rate,
            "steps": PAPER_SCHEDULE.steps,
        }
        return cls(**recipe | options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # On blobs round the origin, as x and −x are one state.
        tags.classifier_tags.poor_score = True
        return tags

    def _width(self, features: int, classes: int, most: int) -> int:
        widths = (
            {}
            if self.num_qubits is None
            else {"num_qubits": check_count("num_qubits", self.num_qubits)}
        )
        for name in ("feature_map", "ansatz"):
            if (circuit := getattr(self, name)) is not None:
                if not isinstance(circuit, QuantumCircuit):
                    raise InputTypeError(f"{name} must be a QuantumCircuit, got {circuit!r}.")
                widths[name] = circuit.num_qubits
        if len(set(widths.values())) > 1:
            raise InputError(f"These disagree on the number of qubits: {widths}.")
        needed = check_count("readout_qubit", self.readout_qubit, 0) + _bits(classes)
        width = max(widths.values(), default=max(min(_bits(features), most), needed))
        if width < needed:
            raise InputError(
                f"Reading {classes} classes from qubit {self.readout_qubit} on needs {needed} "
                f"qubits, but there are {width}."
            )
        return width

    def _untrained(
        self, rows: Array, classes: Array, engine: Engine, random: Any, reduce: bool
    ) -> Model:
        width = self._width(rows.shape[1], len(classes), _DEFAULT_QUBITS if reduce else MAX_QUBITS)
        if self.feature_map is None or engine.simulates:
            check_qubits(width)
        try:
            circuit, inputs = self.ansatz, None
            if circuit is None:
                reps = check_count("reps", self.reps, 0)
                circuit = efficient_su2(width, reps=reps, entanglement=self.entanglement)
            if self.feature_map is not None:
                circuit, inputs = without_raw_feature_vector(
                    self.feature_map.compose(circuit), tuple(self.feature_map.parameters)
                )
        except (CircuitError, QiskitError) as error:
            raise InputError(f"Cannot build the circuit: {error.message}") from None
        count = circuit.num_parameters - len(inputs or ())
        if len(classes) == 2:
            observables: Any = z_label(1 << self.readout_qubit, width)
        else:
            qubits = range(self.readout_qubit, self.readout_qubit + _bits(len(classes)))
            observables = outcome_projectors(qubits, width)[: len(classes)]
        reduces = reduce and inputs is None and rows.shape[1] > 1 << width
        return Model(
            circuit,
            observables,
            weights=random.normal(0, check_number("init_scale", self.init_scale), count),
            inputs=inputs,
            classes=classes,
            reducer=uncentred_components(rows, 1 << width) if reduces else None,
            num_features=rows.shape[1],
        )

    def _schedule(self, count: int, classes: int, engine: Engine) -> Schedule:
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        steps, size, rate = (600, 32, 0.05) if classes == 2 else (500 * min(classes, 8), 64, 0.02)
        steps = min(steps, 150 + 2 * count)
        if not engine.simulates:  # where every step is paid for
            steps, size, rate = 30, 8, 0.2
        if self.learning_rate is not None:
            rate = check_number("learning_rate", self.learning_rate)
        biased = classes > 2 if self.fit_intercept is None else self.fit_intercept
        return Schedule(
            steps if self.steps is None else check_count("steps", self.steps, 0),
            size if self.batch_size is None else check_count("batch_size", self.batch_size),
            rate,
            self.optimizer,
            bias_rate=rate / (10 if classes == 2 else 50) if biased else 0.0,
        )

    @staticmethod
    def _sharpness(classes: int) -> float:
        """What the scores are multiplied by before a softmax."""
        return 10.0 if classes == 2 else 10.0 * classes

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

        If it is interrupted, the classifier stays as it was.
        """
        check_choice("loss", self.loss, ("cross-entropy", "squared"))
        data, rows, y = self._training_rows(X, y)
        check_classification_targets(y)
        classes, targets = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"Training needs at least two classes, but y has 1 class: {classes[0]!r}."
            )
        engine = as_engine(self.engine)
        schedule = self._schedule(len(rows), len(classes), engine)
        random = engine.generator(self.random_state)
        untrained = self._untrained(rows, classes, engine, random, reduce=data is rows)
        untrained = untrained.with_features(rows.shape[1], column_names(X))
        samples = read_samples(untrained, data)
        batch, decision = samples.model.batch(samples.rows), untrained.decision
        loss: Loss = Squared(decision)
        if self.loss == "cross-entropy":
            loss = CrossEntropy(decision, self._sharpness(len(classes)))

        def run(engine: Engine, random: np.random.Generator, **options: Any) -> Trained:
            objective = on_rows(engine, batch, targets, loss)
            return train(samples.model, objective, len(batch), schedule, random, **options)

        with within_caps(lambda counter: run(counter, np.random.default_rng(0)), engine):
            trained, history = run(engine, random, callback=self.callback, progress=self.progress)
        model = trained.replace(encoding=untrained.encoding, features=untrained.features)
        vars(self).update(model_=model, history_=history)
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
        """The outputs. With two classes, negated, so that positive means `classes_[1]`."""
        outputs = self._outputs(X)
        return -outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: Any) -> Array:
        """A softmax of the outputs, at the scale that cross-entropy training uses."""
        outputs = self._outputs(X)
        return softmax(
            self._sharpness(len(self.classes_)) * self.model_.decision.scores(outputs), axis=1
        )
