"""Auditing a classifier: check the arguments, price the work, gather evidence and report it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from math import prod
from time import perf_counter
from typing import Any, Literal, overload

import numpy as np

from qadv_qiskit.attacks.spending import fit_to_budget, price, within_caps
from qadv_qiskit.attacks.task import Options
from qadv_qiskit.certificates.certificate import Certificate
from qadv_qiskit.certificates.lipschitz import lipschitz_constant
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.exact.simulators import can_simulate
from qadv_qiskit.engines.factory import EXACT, as_engine
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import InputError, check_choice, check_number
from qadv_qiskit.figures.shapes import guess_image_shape
from qadv_qiskit.interop.pytorch import is_module
from qadv_qiskit.interop.readers import as_model, is_readable
from qadv_qiskit.interop.targets import Subject, keeps_circuits, read_circuit_subject, read_subject
from qadv_qiskit.models.features import column_names
from qadv_qiskit.models.samples import holds_matrices
from qadv_qiskit.numerics.rows import Array, norms
from qadv_qiskit.reports.budgets import USUAL_SHARES, Surveyor
from qadv_qiskit.reports.report import FORMAT, FORMAT_VERSION, Report, Sample
from qadv_qiskit.reports.sections import Sections
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Fidelity, Linf, Threat
from qadv_qiskit.versions import versions


def _read(
    model: Any, X: Any, threat: Threat | None, engine: Engine
) -> tuple[Subject, tuple[int, ...] | None]:
    """The classifier with its data and, if those came as images, their shape."""
    if keeps_circuits(X, threat, engine):
        return read_circuit_subject(model, X, engine), None
    shape = tuple(X.shape[1:]) if getattr(X, "ndim", 2) > 2 else None
    if shape is None or is_module(model):  # a network takes its images as they are
        return read_subject(model, X, engine), shape
    if is_readable(model) and holds_matrices(as_model(model), X):
        return read_subject(model, X, engine), None
    return read_subject(model, X.reshape(len(X), -1), engine), shape


def _default_threat(subject: Subject) -> Threat:
    if subject.target.takes_states:
        return Fidelity(0.9)
    spread = float(np.median(np.ptp(subject.rows, axis=0))) or 1.0
    return Linf(float(f"{0.05 * spread:.2g}"))


def _attackers_rows(subject: Subject, threat: Threat, states: str | None) -> Array:
    """The rows, as complex numbers if the attacker may prepare any state.

    By default that is so for quantum states, which real unit vectors of every amplitude are too.
    """
    model, rows = subject.target.model, subject.rows
    if states is None:
        are_amplitudes = model and model.encoding.is_state and model.preprocessing.matrix is None
        is_whole = model and are_amplitudes and rows.shape[1] == 1 << model.num_qubits
        are_units = is_whole and np.allclose(norms(rows), 1, rtol=0, atol=1e-6)
        are_states = subject.are_states or are_units or threat.acts_on_qubits
        is_possible = threat.takes_complex and subject.target.engine.simulates
        states = "complex" if (are_states and is_possible) or rows.dtype.kind == "c" else "real"
    check_choice("states", states, ("real", "complex"))
    if states == "real" and threat.acts_on_qubits:
        raise InputError(
            f"{threat.name} makes complex states, on the exact engine or from circuits."
        )
    if states == "real" and rows.dtype.kind == "c":
        raise InputError('X holds complex states, so audit it with states="complex".')
    if states == "complex" and subject.target.takes_states:
        threat.check(rows := rows.astype(complex))
    return rows


def _share(threat: Threat, budget: float | Threat) -> float:
    if not isinstance(budget, Threat):
        return threat.share_at(check_number("Each of budgets", budget))
    if repr(threat.scaled(share := threat.share_at(budget.level))) != repr(budget):
        raise InputError(f"{budget!r} in budgets differs from {threat!r} by more than its size.")
    return share


def _shares(
    threat: Threat, budgets: Iterable[float | Threat] | None, engine: Engine
) -> list[float]:
    if budgets is None:
        return list(USUAL_SHARES) if engine.simulates else []
    if threat.budget == 0:
        raise InputError(f"budgets are scaled from the threat's, which is zero in {threat!r}.")
    shares = [_share(threat, budget) for budget in budgets]
    if min(shares, default=0) < 0:
        raise InputError(f"budgets must be levels of {threat.name}, got {budgets!r}.")
    return [round(share, 12) for share in shares]


@overload
def audit(
    model: Any, X: Any, y: Any, threat: Threat | None = ..., *, dry_run: Literal[True], **more: Any
) -> Usage: ...


@overload
def audit(model: Any, X: Any, y: Any, threat: Threat | None = ..., **more: Any) -> Report: ...


def audit(  # type: ignore[misc]
    model: Any,
    X: Any,
    y: Any,
    threat: Threat | None = None,
    *,
    engine: EngineLike = None,
    seed: int = 0,
    min_robust_accuracy: float | None = None,
    accept_attack: bool = False,
    budgets: Iterable[float | Threat] | None = None,
    states: str | None = None,
    effort: int | None = None,
    method: str = "auto",
    steps: int | None = None,
    restarts: int | None = None,
    k: int | None = None,
    features: Any = None,
    image_shape: tuple[int, ...] | None = None,
    title: str = "Robustness audit",
    progress: bool | None = None,
    qpu_seconds: float | None = None,
    dry_run: bool = False,
) -> Report | Usage:
    """Attack and certify a classifier, and give a verdict.

    Robust accuracy lies in a range, from what is proved to what the strongest attack leaves.

    Args:
        model, X, y: As for `attack`. X may also hold images.
        threat: The budget of the verdict. By default `Fidelity(0.9)` or, where data are gate
            parameters, `Linf` at 5% of the features' median range.
        engine: Where the samples and their examples are measured; by default the exact engine.
            On circuits, the exact model's examples are tried too.
        seed: For the attack's random starts.
        min_robust_accuracy: The requirement. It is passed if the proof meets it and nothing
            measured speaks against that, failed if examples show that it is not met, and otherwise
            undecided.
        accept_attack: Also pass if the attack leaves enough, with no proof. The verdict says so.
        budgets: Other levels of the threat at which to give the figures, such as [0.01, 0.05]. By
            default the exact engine draws a quick curve up to twice the budget.
        states: As for `certify`. Real unit vectors of all 2ⁿ amplitudes count as states here, so
            they get the same figure whatever their phase.
        effort, progress: As for `certify`.
        method, steps, restarts, k, features: As for `attack`. The examples that the certifiers
            find count as well.
        image_shape: How to show a row. By default, as X is shaped, or square if it could be.
        title: The report's heading.
        qpu_seconds: As for `attack`, for the whole audit.
        dry_run: Run no circuit, and return the most that the audit could use.

    Returns:
        A `Report` or, for a dry run, a `Usage`.

    Raises:
        InputError: If the rows, labels, threat or options do not fit the model.
        BudgetError: If the audit could pass the engine's cap or `qpu_seconds`. Nothing was sent.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> model, X = qa.Model(QuantumCircuit(1), "Z"), [[1, 0.1], [1, 0.9]]
        >>> report = qa.audit(model, X, [0, 0], qa.Fidelity(0.9), min_robust_accuracy=0.9)
        >>> report.outcome, report.robust_range
        ('failed', (0.5, 0.5))
    """
    started = perf_counter()
    options = Options(method, steps, restarts, None, k, features, effort)
    subject, given_shape = _read(model, X, threat, engine := as_engine(engine))
    target, core = subject.target, subject.target.model
    targets = target.targets(y, len(subject.rows))
    threat = target.check_threat(threat or _default_threat(subject), subject.rows)
    rows = _attackers_rows(subject, threat, states)
    if min_robust_accuracy is not None:
        check_number("min_robust_accuracy", min_robust_accuracy, 0, 1)
    image_shape = image_shape or given_shape or guess_image_shape(rows)
    if image_shape and (prod(image_shape) != rows.shape[1] or len(image_shape) not in (2, 3)):
        raise InputError(
            f"image_shape {image_shape} does not fit rows of {rows.shape[1]} features."
        )
    proof = None
    if core is not None and can_simulate(core):
        proof = Certificate(core, rows, targets, effort=effort, progress=progress)
    shares = _shares(threat, budgets, engine)
    surveyor = Surveyor(rows, targets, threat, proof, options, seed, shares, budgets is None)

    def rehearse(counter: Engine) -> None:
        surveyor.run(target.on(counter))

    [budgeted] = fit_to_budget(rehearse, qpu_seconds, engine)
    if dry_run:
        return price(rehearse, budgeted)
    with within_caps(rehearse, budgeted):
        survey = surveyor.run(target.on(budgeted))
    sections = Sections(target, rows, targets, threat, proof, survey, image_shape is not None)
    noise_free = None
    if core is not None and proof is not None and core.is_noisy:
        ideal = ModelTarget(core.noise_free, EXACT)
        ideal_proof = Certificate(ideal.model, rows, targets, effort=effort, progress=progress)
        ideal_survey = replace(surveyor, proof=ideal_proof).run(ideal)
        noise_free = replace(sections, target=ideal, proof=ideal_proof, survey=ideal_survey)
    data = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "title": title,
        "model": target.describe(rows.shape[1]),
        "threat": {"kind": threat.name, "level": threat.level, "text": repr(threat)},
        "min_robust_accuracy": min_robust_accuracy,
        "accept_attack": bool(accept_attack),
        **sections.totals(),
        "notices": sections.notices(),
        "on_engine": sections.on_engine(),
        "within_range": sections.within_range(),
        "lipschitz_constant": lipschitz_constant(core) if core and proof else None,
        "noise_free": noise_free and noise_free.summary(),
        "curves": sections.curves()
        | {"noise_free": noise_free and noise_free.curves()["certified"]},
        "quick_curves": budgets is None,
        "classes": sections.classes(),
        "weakest": sections.weakest(),
        "engine": repr(engine),
        "usage": asdict(survey.usage),
        "seed": seed,
        "seconds": perf_counter() - started,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
    }
    samples = [Sample(rows[r].copy(), survey.examples[r].copy()) for r in sections.weakest_rows]
    names = list(column_names(X) or target.features.names or ())
    return Report(data, samples, image_shape, names)
