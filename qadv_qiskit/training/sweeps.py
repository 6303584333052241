"""Training and certifying over seeds, sets of classes, noise and threats, through joblib."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from qiskit.providers import BackendV2
from sklearn.base import clone

from qadv_qiskit.attacks.attack import attack
from qadv_qiskit.certificates.certify import certify
from qadv_qiskit.circuits.noise_models import gate_noise
from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine, load_engine
from qadv_qiskit.engines.measured.engine import EstimatorEngine
from qadv_qiskit.errors import InputError, InputTypeError, check_choice, check_count
from qadv_qiskit.models.states import given_states
from qadv_qiskit.numerics.rows import Array, as_rows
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


def _samples(X: Any) -> Array:
    states = given_states(X)
    return as_rows(X) if states is None else states


def _checked_noise(noise: Any, engine: EngineLike) -> Any:
    """What `with_noise` takes for one entry of a sweep's list; None for no noise."""
    if noise is None:
        return None
    from qadv_qiskit.engines.execution.calibration import as_noise

    if not as_engine(engine).simulates:
        raise InputError(
            "noise= is simulated by the exact engine, so it takes no other engine. "
            "A circuit engine brings its own noise."
        )
    if isinstance(noise, Real):
        return gate_noise(float(noise))
    checked = as_noise(noise)
    return noise if isinstance(noise, str) else checked


def _run(
    clf: QuantumClassifier,
    data: Split,
    seed: int,
    noises: Sequence[Any],
    threats: Sequence[Threat],
    defence: str | None,
    engine: EngineLike,
) -> list[dict[str, Any]]:
    """The figures for each noise and threat, from one fit."""
    X, y, X_test, y_test = data
    if isinstance(engine, str):
        engine = load_engine(engine, seed=seed)
    fitted = clone(clf).set_params(random_state=seed, progress=False).fit(X, y)
    records = []
    for noise in noises:
        undefended: Any = fitted if noise is None else fitted.model_.with_noise(noise)
        for threat in threats:
            model = undefended
            if defence is not None:
                model = harden(model, X, y, threat, method=defence, seed=seed, progress=False)
            proof = certify(model, X_test, y_test)
            found = attack(model, X_test, y_test, threat, engine=engine, seed=seed)
            record = {
                "seed": seed,
                "classes": tuple(fitted.classes_.tolist()),
                "threat": threat,
                "clean_accuracy": float(proof.correct.mean()),
                "attacked_accuracy": found.robust_accuracy,
                "certified_accuracy": proof.robust_accuracy(threat),
                "exact": proof.is_exact(threat),
                "usage": found.usage,
            }
            records.append(record)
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
    noise: Iterable[Any] = (None,),
    threats: Iterable[Threat] = (Fidelity(0.9),),
    defence: str | None = None,
    engine: EngineLike = None,
    n_jobs: int | None = None,
) -> list[dict[str, Any]]:
    """Fit a copy of `clf` for each seed and set of classes, and attack and certify it.

    Args:
        X, X_test: Rows of features, or quantum states.
        classes: Sets of labels, such as [(0, 1), (3, 5)]. None stands for all.
        noise: What each fitted model is put under: None for no noise, a number for depolarising
            noise of that strength after every CX, or anything that `Model.with_noise` takes.
        threats: Each is tried under each noise.
        defence: A method of `harden`, to apply first for each threat, under the noise.
        engine: For the attacks.
        n_jobs: As in joblib, whose `parallel_config(backend="dask")` sends the work to a cluster.
            Work stays in this process for a real device, a capped profile, an engine object, or a
            backend object as noise.

    Returns:
        One record for each set of classes, seed, noise and threat, in that order.

    Raises:
        InputError: If a label or a noise is unknown, or noise comes with a circuit engine.

    Example:
        >>> import qadv_qiskit as qa
        >>> data = qa.load_dataset("digits", classes=(0, 1))
        >>> records = qa.sweep(qa.QuantumClassifier(2, reps=1, steps=5), *data, noise=[0, 0.1])
        >>> [record["noise"] for record in records]
        [0, 0.1]
    """
    seeds = [check_count("seed", seed, 0) for seed in seeds]
    threats = [check_threat(threat) for threat in threats]
    if defence is not None:
        check_choice("defence", defence, METHODS)
    if isinstance(noise, str) or not isinstance(noise, Iterable):
        raise InputTypeError(f"noise must be a list, such as [0, 0.01], got {noise!r}.")
    given_noises = list(noise)
    noises = [_checked_noise(entry, engine) for entry in given_noises]
    y, y_test = np.asarray(y), np.asarray(y_test)
    data = _samples(X), y, _samples(X_test), y_test
    if (len(data[0]), len(data[2])) != (len(y), len(y_test)):
        raise InputError("X and y, and X_test and y_test, must have as many rows as each other.")
    classes = list(classes)
    for chosen in classes:  # so that a wrong label is found before any work
        select_classes((y, y, y_test, y_test), chosen)
    holds_account = any(isinstance(entry, BackendV2) for entry in noises)
    local = holds_account or _stays_here(engine) or _stays_here(clf.engine)
    if local:
        if _stays_here(engine):
            engine = as_engine(engine)
        clf = clone(clf).set_params(engine=as_engine(clf.engine))
    tasks = (
        delayed(_run)(clf, select_classes(data, chosen), seed, noises, threats, defence, engine)
        for chosen, seed in product(classes, seeds)
    )
    parallel = Parallel(n_jobs=1, backend="sequential") if local else Parallel(n_jobs=n_jobs)
    return [
        record | {"noise": entry}
        for records in parallel(tasks)
        for record, (entry, _) in zip(records, product(given_noises, threats), strict=True)
    ]
