"""Making a classifier robust."""

from __future__ import annotations

import copy
import warnings
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from qiskit.circuit.library import efficient_su2

from qadv_qiskit.attacks.spending import within_caps
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, check_choice, check_count
from qadv_qiskit.interop.readers import as_model, innermost, rebuild
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.samples import read_samples
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Threat
from qadv_qiskit.training.classifier import QuantumClassifier
from qadv_qiskit.training.defences import METHODS
from qadv_qiskit.training.kernels import is_kernel_machine, refitted
from qadv_qiskit.training.loop import Callback, Trained
from qadv_qiskit.training.selection import Choice, hold_out
from qadv_qiskit.training.task import Task

Classifier = TypeVar("Classifier")
Pattern = list[list[int]]


class NotHardenedWarning(UserWarning):
    """`harden` found nothing better, and returned the classifier as it came."""


def _rewirings(estimator: object, model: Model) -> list[tuple[Pattern, Model]]:
    """Entanglement patterns that harden well, and the model with each.

    Their CX gates point from the qubits that index weak components towards the others. Only the
    circuit that a `QuantumClassifier` built for itself is changed.
    """
    if not isinstance(estimator, QuantumClassifier) or model.gates.is_noisy:
        return []
    if estimator.ansatz is not None or estimator.feature_map is not None or model.num_qubits == 1:
        return []
    ladder = [[qubit + 1, qubit] for qubit in range(model.num_qubits - 1)]
    reps = len(model.weights) // (2 * model.num_qubits) - 1

    def rewired(pattern: Pattern) -> Model:
        circuit = efficient_su2(model.num_qubits, reps=reps, entanglement=pattern)
        bare = Model(circuit, model.readout, weights=model.weights, classes=model.classes)
        return bare.replace(
            features=model.features, preprocessing=model.preprocessing, encoding=model.encoding
        )

    return [(pattern, rewired(pattern)) for pattern in (ladder[::-1], ladder)]


def _train(method: str, task: Task) -> tuple[Trained, Choice | None]:
    """The best candidate and, if the method selects, how it compares with the model as it came."""
    if not METHODS[method].selects:
        return METHODS[method].candidates(task)[0], None
    task, validation = hold_out(task)
    candidates = METHODS[method].candidates(task)
    choice = validation.choose([candidate.model for candidate in candidates], task.model)
    return candidates[choice.position], choice


def _retrained(clf: Classifier, method: str, task: Task) -> tuple[Classifier, Choice | None]:
    """A classifier like `clf`, whose weights are trained further."""
    if not len(task.model.weights):
        raise InputError(
            "The model has no weights to train: its circuit's angles are all fixed. "
            "Build it from a circuit with Parameters, and weights=."
        )
    rewirings = _rewirings(innermost(clf), task.model)
    task = replace(task, variants=[variant for _, variant in rewirings])

    def rehearse(counter: Engine) -> None:
        random = np.random.default_rng(0)
        _train(method, replace(task, engine=counter, random=random, callback=None, progress=False))

    with within_caps(rehearse, task.engine):
        (model, history), choice = _train(method, task)
    original = as_model(clf)  # which takes states, where the task's model takes their purifications
    if choice is not None and not choice.improves:
        return rebuild(clf, original), choice
    result = rebuild(clf, model.replace(features=original.features, encoding=original.encoding))
    if isinstance(holder := innermost(result), QuantumClassifier):
        holder.history_ = history
        for pattern, variant in rewirings:
            if variant.gates is model.gates:
                holder.entanglement = pattern
    return result, choice


def _refitted(clf: Classifier, method: str, task: Task) -> tuple[Classifier, Choice | None]:
    """A kernel machine like `clf`, fitted again with examples."""
    check_choice("method for a kernel machine", method, ("auto", "adversarial"))
    task, validation = hold_out(task)
    candidates = refitted(clf, task)
    choice = validation.choose([as_model(candidate) for candidate in candidates], task.model)
    return candidates[choice.position] if choice.improves else copy.copy(clf), choice


def _warn_unchanged(threat: Threat, choice: Choice) -> None:
    _, best, original = choice
    warnings.warn(
        f"harden found nothing better under {threat!r}, so the classifier is returned as it came. "
        f"On the held-out rows it is {original.clean:.1%} accurate and {original.robust:.1%} "
        f"robust; the best candidate is {best.clean:.1%} accurate and {best.robust:.1%} robust. "
        "If that is not enough, try a smaller budget, more steps or a deeper circuit.",
        NotHardenedWarning,
        stacklevel=3,
    )


def harden(
    clf: Classifier,
    X: Any,
    y: Any,
    threat: Threat,
    *,
    method: str = "auto",
    steps: int | None = None,
    engine: EngineLike = None,
    seed: Any = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Classifier:
    """A new classifier of the same size, trained to withstand `threat`.

    The circuit's weights, a bias and any table are trained; the preprocessing is not. Every method
    but "paper" holds out a sixth of the rows, up to 2,000, and returns the candidate that is best
    on them by robust and clean accuracy. On the exact engine that is judged by `certify`, and on
    circuits by an attack. The classifier as it came is a candidate too. A two-class
    `QuantumClassifier` on `efficient_su2` may come back with another `entanglement`.

    Args:
        clf: Anything that `attack` takes, if it is a quantum model with weights. A kernel machine
            has none, so it is fitted again on the rows and on examples.
        X, y: Training rows or states, in the units that `clf` takes, and their labels.
        method: "certificate" trains on each row's worst state against every rival. "adversarial"
            trains on examples remade for each batch. "margin" is a soft hinge at the margin that
            the threat takes away, from several starts; with two classes the first two begin with
            it. "paper" is the paper's defence, which does not hold against a fresh attack. "auto"
            is "certificate" for noise-free amplitude encoding on the exact engine, and otherwise
            "adversarial".
        steps: For each phase of training, in place of the defaults.
        engine: Where to train. By default the exact engine, whatever the classifier predicts on.
        seed: By default, the classifier's `random_state`.
        callback, progress: As for `QuantumClassifier`.

    Returns:
        The kind of classifier that it was given, except that a `VQC` or `NeuralNetworkClassifier`
        gives a `Model`.

    Raises:
        InputError: If the model has no weights, or the method or the threat does not suit it.
        BudgetError: If the whole training would pass the engine's cap. Nothing is sent.

    Warns:
        NotHardenedWarning: If no candidate beats the classifier as it came.

    Example:
        >>> import qadv_qiskit as qa
        >>> X, y, X_test, y_test = qa.load_dataset("digits", classes=(0, 1))
        >>> clf = qa.QuantumClassifier(3, reps=2, random_state=0).fit(X, y)
        >>> hard = qa.harden(clf, X, y, qa.Fidelity(0.9), steps=100)
        >>> proofs = [qa.certify(one, X_test, y_test) for one in (clf, hard)]
        >>> before, after = (proof.robust_accuracy(qa.Fidelity(0.9)) for proof in proofs)
        >>> after > before
        True
    """
    check_choice("method", method, METHODS)
    steps = None if steps is None else check_count("steps", steps)
    samples, engine = read_samples(as_model(clf), X), as_engine(engine)
    model, rows = samples.model, samples.rows
    if samples.are_states:  # which face an attacker with any state
        rows = rows.astype(complex)
    targets = model.targets(y, len(rows))
    ModelTarget(model, engine).check_threat(threat, rows)
    model.batch(rows)  # refuses a row that makes no state, by its number in X
    seed = getattr(innermost(clf), "random_state", None) if seed is None else seed
    task = Task(
        model, rows, targets, threat, engine, engine.generator(seed), steps, callback, progress
    )
    defend = _refitted if is_kernel_machine(clf) else _retrained
    result, choice = defend(clf, method, task)
    if choice is not None and not choice.improves:
        _warn_unchanged(threat, choice)
    return result
