"""Training and certifying over seeds, sets of classes and threats, through joblib."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

from qadv_qiskit.attacks.attack import attack
from qadv_qiskit.certificates.certify import certify
from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine, load_engine
from qadv_qiskit.engines.measured.engine import EstimatorEngine
from qadv_qiskit.errors import InputError, check_choice, check_count
from qadv_qiskit.numerics.rows import as_rows
from qadv_qiskit.threats import Fidelity, Threat, check_threat
from qadv_qiskit.training.classifier import QuantumClassifier
from qadv_qiskit.training.hardening import METHODS, harden
from qadv_qiskit.training.splits import Split, select_classes


def _stays_here(engine: EngineLike) -> bool:
    """Whether copies of the engine in other processes would escape a cap or repeat its noise."""
    made = as_engine(engine)
    if not isinstance(made, EstimatorEngine):
        return False
    return made.real or made.profile.max_qpu_seconds is not None or not isinstance(engine, str)


def _run(
    clf: QuantumClassifier,
    data: Split,
    seed: int,
    threats: Sequence[Threat],
    defence: str | None,
    engine: EngineLike,
) -> list[dict[str, Any]]:
    X, y, X_test, y_test = data
    if isinstance(engine, str):
        engine = load_engine(engine, seed=seed)
    fitted = clone(clf).set_params(random_state=seed, progress=False).fit(X, y)
    records = []
    for threat in threats:
        model = harden(fitted, X, y, threat, method=defence, progress=False) if defence else fitted
        proof = certify(model, X_test, y_test)
        found = attack(model, X_test, y_test, threat, engine=engine, seed=seed)
        records.append({
            "seed": seed,
            "classes": tuple(fitted.classes_.tolist()),
            "threat": threat,
            "clean_accuracy": float(proof.correct.mean()),
            "attacked_accuracy": found.robust_accuracy,
            "certified_accuracy": proof.robust_accuracy(threat),
            "exact": proof.is_exact(threat),
            "usage": found.usage,
        })  # fmt: skip
    return records


def sweep(
    clf: QuantumClassifier,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    seeds: Iterable[int] = (0,),
    classes: Iterable[Sequence[Any] | None] = (None,),
    threats: Iterable[Threat] = (Fidelity(0.9),),
    defence: str | None = None,
    engine: EngineLike = None,
    n_jobs: int | None = None,
) -> list[dict[str, Any]]:
    """Fit a copy of `clf` for each seed and set of classes; attack and certify it for each threat.

    Returns one record for each set of classes, seed and threat, in that order.

    Args:
        classes: Sets of labels, such as [(0, 1), (3, 5)]. None stands for all.
        defence: A method of `harden`, to apply for each threat first.
        engine: For the attacks.
        n_jobs: As in joblib, whose `parallel_config(backend="dask")` sends the work to a cluster.
            Work for a real device, a capped profile or an engine object stays in this process.
    """
    seeds, threats = [check_count("seed", s, 0) for s in seeds], list(map(check_threat, threats))
    if defence is not None:
        check_choice("defence", defence, METHODS)
    data = as_rows(X), np.asarray(y), as_rows(X_test), np.asarray(y_test)
    if (len(data[0]), len(data[2])) != (len(data[1]), len(data[3])):
        raise InputError("X and y, and X_test and y_test, must have as many rows as each other.")
    classes = list(classes)
    for chosen in classes:  # so that a wrong label is found before any work
        select_classes((data[1], data[1], data[3], data[3]), chosen)
    local = _stays_here(engine) or _stays_here(clf.engine)
    if local:
        engine = (
            engine if isinstance(engine, str) and not _stays_here(engine) else as_engine(engine)
        )
        clf = clone(clf).set_params(engine=as_engine(clf.engine))
    tasks = (
        delayed(_run)(clf, select_classes(data, chosen), seed, threats, defence, engine)
        for chosen, seed in product(classes, seeds)
    )
    parallel = Parallel(n_jobs=1, backend="sequential") if local else Parallel(n_jobs=n_jobs)
    return [record for records in parallel(tasks) for record in records]
