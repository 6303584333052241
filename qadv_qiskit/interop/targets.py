"""Reading whatever a user passes to be attacked, or to judge examples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.errors import InputError, InputTypeError
from qadv_qiskit.interop.classical import ClassicalTarget, has_scores
from qadv_qiskit.interop.pytorch import is_module
from qadv_qiskit.interop.readers import as_model, is_readable
from qadv_qiskit.models.decisions import Largest
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.labels import find_labels, plain_labels
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.prepared import input_circuits
from qadv_qiskit.models.samples import read_samples, unchanged
from qadv_qiskit.models.transformers import with_column_names
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.rotated import RotatedCircuits
from qadv_qiskit.search.target import ModelTarget, Target
from qadv_qiskit.threats import LocalUnitary, Threat


@dataclass(frozen=True, eq=False)
class Subject:
    """A classifier and its data, ready to be attacked.

    Attributes:
        rows: Checked, and in the form that `target` takes.
        are_states: Whether the data came as quantum states.
        restore: Gives rows back in the form in which the data came.
    """

    target: Target
    rows: Array
    are_states: bool = False
    restore: Callable[[Array], Any] = unchanged

    def rows_under(self, threat: Threat | None) -> Array:
        """The rows, complex if they are states, so that the attacker may prepare any state."""
        any_state = self.are_states and (threat is None or threat.takes_complex)
        any_state &= self.target.engine.simulates  # circuits load only real amplitudes
        any_state |= threat is not None and threat.acts_on_qubits
        return self.rows.astype(complex, copy=False) if any_state else self.rows


def read_model_subject(thing: Any, X: Any, engine: Engine) -> Subject | None:
    """A `Model`, or a classifier that is one."""
    if not is_readable(thing):
        return None
    samples = read_samples(as_model(thing), X)
    target = ModelTarget(samples.model, engine)
    return Subject(target, samples.rows, samples.are_states, samples.restore)


def read_module_subject(thing: Any, X: Any, engine: Engine) -> Subject | None:
    """A PyTorch module, whose samples may be images."""
    if not is_module(thing):
        return None
    from qadv_qiskit.interop.pytorch.reading import read_module

    target, rows, shape = read_module(thing, X, engine)
    return Subject(target, rows, restore=lambda flat: flat.reshape(len(flat), *shape))


def read_classical_subject(thing: Any, X: Any, engine: Engine) -> Subject | None:
    """Any other classifier with `decision_function` or `predict_proba`."""
    if not has_scores(thing):
        return None
    target = ClassicalTarget(thing, X)
    return Subject(target, target.features.check(X))


# The first that knows the classifier reads it.
SUBJECT_READERS: list[Callable[[Any, Any, Engine], Subject | None]] = [
    read_module_subject,
    read_model_subject,
    read_classical_subject,
]


def keeps_circuits(X: Any, threat: Any, *engines: Engine) -> bool:
    """Whether the data are circuits that are to be run as they are, and never simulated."""
    on_circuits = not all(engine.simulates for engine in engines)
    return on_circuits and isinstance(threat, LocalUnitary) and input_circuits(X) is not None


def read_circuit_subject(thing: Any, X: Any, engine: Engine) -> Subject:
    """A model on input circuits. Its rows are the rotations that follow each."""
    target = RotatedCircuits(as_model(thing), input_circuits(X) or [], engine)
    return Subject(target, target.origin, restore=target.circuits)


def read_subject(thing: Any, X: Any, engine: Engine) -> Subject:
    """The classifier on an engine, with X checked against it."""
    for read in SUBJECT_READERS:
        if (subject := read(thing, X, engine)) is not None:
            subject.target.check_defined(subject.rows)
            return subject
    raise InputTypeError(
        "Expected a Model, a fitted QuantumClassifier, VQC, NeuralNetworkClassifier, QSVC or "
        f"PegasosQSVC, a Pipeline that ends in one, a PyTorch module, or a classifier with "
        "decision_function or predict_proba, got "
        f"{type(thing).__name__}. For a neural network use Model.from_qnn(qnn, weights)."
    )


class Predictor(Target):
    """A judge of which only `predict` is known. Its outputs are one for its answer, else zero."""

    def __init__(self, classifier: Any, subject: Subject, engine: Engine) -> None:
        self._classifier, self._restore, self.engine = classifier, subject.restore, engine
        self.classes = np.asarray(getattr(classifier, "classes_", subject.target.classes))
        self.decision = Largest(len(self.classes))
        names = getattr(classifier, "feature_names_in_", None)
        width = getattr(classifier, "n_features_in_", None)
        self.features = Features(width or subject.rows.shape[1], names)
        if width is not None:  # scikit-learn takes flat rows, even where the network took images
            self._restore = unchanged

    def on(self, engine: Engine) -> Target:
        return self

    def outputs(self, rows: Array) -> Outputs:
        answers = self._classifier.predict(with_column_names(self._classifier, self._restore(rows)))
        labels = np.ravel(plain_labels(answers)).tolist()
        positions = find_labels(self.classes, labels)
        if len(labels) != len(rows) or positions.min() < 0:
            raise InputError(
                f"The judge's predict must give one of {self.classes.tolist()} for each row, but "
                f"for {len(rows)} rows it gave {len(labels)} values, such as {labels[:3]}."
            )
        return Outputs(self.decision.ideal(positions))

    def loss_gradient(
        self, rows: Array, loss: Loss, targets: Array, features: Array | None = None
    ) -> Gradient:
        raise InputError("A classifier that has only predict can judge, but has no gradient.")


def read_judge(thing: Any, X: Any, engine: Engine, subject: Subject) -> Target:
    """The classifier that judges examples made on `subject`. It needs only `predict`."""
    quantum = is_readable(thing)
    if quantum or not hasattr(thing, "predict"):
        try:
            return read_subject(thing, X, engine).target
        except InputError:
            # Such as a Pipeline with a step that is not affine, which can still predict.
            if not (engine.simulates and hasattr(thing, "named_steps")):
                raise
    judge = Predictor(thing, subject, engine)
    judge.features.check(subject.rows if subject.restore is not unchanged else X)
    try:
        judge.outputs(subject.rows[:1])
    except InputError:
        raise
    except (ValueError, AttributeError) as error:
        raise InputError(f"The judge cannot predict these rows: {error}") from error
    return judge
