"""Making a classifier robust."""

from __future__ import annotations

import copy
from typing import Any

from qiskit.circuit.library import efficient_su2

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, check_choice, check_count
from qadv_qiskit.interop.readers import as_model, rebuild
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import refuse_complex
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Threat
from qadv_qiskit.training.classifier import QuantumClassifier
from qadv_qiskit.training.defences import MAX_CERTIFIED_WIDTH, Defence
from qadv_qiskit.training.loop import Callback

METHODS = ("auto", "certificate", "adversarial", "margin", "paper")


def _rewirings(clf: Any, model: Model) -> list[tuple[Any, Model]]:
    """Entanglement patterns that harden well, and the model with each.

    Their CX gates point from the qubits that index weak components towards the others.
    """
    if (
        not isinstance(clf, QuantumClassifier)
        or clf.ansatz is not None
        or clf.feature_map is not None
    ):
        return []
    ladder = [[qubit + 1, qubit] for qubit in range(model.num_qubits - 1)]
    reps = len(model.weights) // (2 * model.num_qubits) - 1

    def rewired(pattern: list[list[int]]) -> Model:
        circuit = efficient_su2(model.num_qubits, reps=reps, entanglement=pattern)
        return Model(
            circuit,
            model.observables,
            weights=model.weights,
            classes=model.classes,
            reducer=model.reducer,
            num_features=model.features.width,
            feature_names=model.features.names,
        )

    return [(pattern, rewired(pattern)) for pattern in (ladder[::-1], ladder) if pattern]


def harden(
    clf: Any,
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
) -> Any:
    """A new classifier of the same size, trained to withstand `threat`.

    A `QuantumClassifier` gives a `QuantumClassifier`; anything else gives a `Model`. Every method
    but "paper" also trains a bias, and returns the best of its candidates on a sixth of the rows
    that it holds out. The classifier as it came is one of them. A `QuantumClassifier` on
    `efficient_su2` may come back with another `entanglement`.

    Args:
        method: "certificate" descends on the exact certificate, after "margin", which is a soft
            hinge from several starts. "adversarial" trains on examples remade for each batch.
            "paper" is the paper's defence, which does not hold against a fresh attack. "auto" is
            "certificate" for amplitude encoding under `Fidelity` or `L2` on the exact engine, and
            otherwise "adversarial".
        steps: For each phase of training, in place of the defaults.
        seed: By default, the classifier's `random_state`.
        callback, progress: As for `QuantumClassifier`.
    """
    check_choice("method", method, METHODS)
    model = as_model(clf)
    rows = model.features.check(X)
    refuse_complex(rows, "hardening")
    width = model.encode(rows).values.shape[1]
    targets = model.targets(y, len(rows))
    engine = as_engine(engine)
    ModelTarget(model, engine).check_threat(threat, rows)
    if not len(model.weights):
        raise InputError(
            "The model has no weights to train: its circuit's angles are all fixed. "
            "Build it from a circuit with Parameters, and weights=."
        )
    random = engine.generator(getattr(clf, "random_state", None) if seed is None else seed)
    steps = None if steps is None else check_count("steps", steps)
    rewirings = _rewirings(clf, model)
    variants = [variant for _, variant in rewirings]
    defence = Defence(
        model, rows, targets, threat, engine, random, steps, callback, progress, variants
    )
    certifiable = defence.exact and model.inputs is None and width <= MAX_CERTIFIED_WIDTH
    if method == "auto":
        method = (
            "certificate"
            if certifiable and threat.is_isotropic(model.preprocessing) and width <= 512
            else "adversarial"
        )
    if method == "certificate" and not certifiable:
        raise InputError(
            'method="certificate" needs the exact engine and amplitude encoding with at most '
            f'{MAX_CERTIFIED_WIDTH} amplitudes. Use "adversarial".'
        )
    with engine.operation(lambda: defence.price(method)):
        hardened, history = getattr(defence, method)()
    if not isinstance(clf, QuantumClassifier):
        return rebuild(clf, hardened)
    result = copy.copy(clf)
    result.model_, result.history_ = hardened, history
    for pattern, variant in rewirings:
        if variant.gates is hardened.gates:
            result.entanglement = pattern
    return result
