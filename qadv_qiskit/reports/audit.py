"""Auditing a classifier: the numbers behind the report."""

from __future__ import annotations

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from math import isqrt, prod
from time import perf_counter
from typing import Any

import numpy as np

from qadv_qiskit import __version__
from qadv_qiskit.attacks.attack import attack, check_applies
from qadv_qiskit.attacks.optimal import obstacle
from qadv_qiskit.certificates.certify import Certificate, certify
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.exact.engine import ExactEngine
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.errors import InputError, check_number
from qadv_qiskit.models.model import Model, as_model
from qadv_qiskit.numerics.rows import Array, as_rows, chunks
from qadv_qiskit.reports.report import Report, Sample
from qadv_qiskit.threats import Fidelity, Linf, Threat

# Each share of the threat's budget that is attacked, and where its samples fell before: only those
# that fell to a larger budget are tried at a smaller one. Circuits are paid for, so get the first.
_TRIALS = ((1.0, np.inf), (2.0, np.inf), (1.5, 2.0), (0.5, 1.0), (0.25, 0.5))
_WEAKEST = 6
_Z = 1.959964


def share(flags: Array) -> dict[str, float]:
    """A proportion with its 95% Wilson interval."""
    count, mean = len(flags), float(np.mean(flags))
    weight = _Z**2 / count
    centre = (mean + weight / 2) / (1 + weight)
    reach = _Z * np.sqrt(mean * (1 - mean) / count + weight / (4 * count)) / (1 + weight)
    return {"value": mean, "low": max(centre - reach, 0.0), "high": min(centre + reach, 1.0)}


def versions() -> dict[str, str]:
    """Of the packages on which results depend."""
    others = ("qiskit", "qiskit-aer", "qiskit-ibm-runtime", "numpy", "scikit-learn")
    return {"qadv_qiskit": __version__, **{name: version(name) for name in others}}


def guess_image_shape(rows: Array) -> tuple[int, ...] | None:
    """Rows are taken for square images if they could be: 6×6 or more, and never negative."""
    side = isqrt(rows.shape[1])
    plausible = side >= 6 and side**2 == rows.shape[1] and rows.dtype.kind == "f"
    return (side, side) if plausible and rows.min() >= 0 else None


def _default_threat(model: Model, rows: Array) -> Threat:
    if model.inputs is None:
        return Fidelity(0.9)
    spread = float(np.median(np.ptp(rows, axis=0))) or 1.0
    return Linf(float(f"{0.05 * spread:.2g}"))


class _Attacks:
    """The attack at several budgets. A sample that has fallen is fallen at any larger one.

    Attributes:
        fell_at: The least share of the budget at which each sample was not robust.
        examples, predictions, fidelity: For the samples that fell.
    """

    def __init__(
        self, model: Model, rows: Array, labels: Array, threat: Threat, engine: Engine, seed: int
    ) -> None:
        trials = _TRIALS if isinstance(engine, ExactEngine) else _TRIALS[:1]
        self.shares = sorted(part for part, _ in trials)
        self.fell_at = np.full(len(rows), np.inf)
        self.examples, self.predictions = rows.copy(), labels.copy()
        self.fidelity, self.usage = np.ones(len(rows)), Usage()
        self.undecided, self.significant = 0, True
        # The optimal attack's examples are the nearest ones, so one run serves every budget.
        nearest = obstacle(model, engine, threat, targeted=False) is None
        for part, above in [(self.shares[-1], np.inf)] if nearest else trials:
            if not len(left := np.flatnonzero(self.fell_at == above)):
                continue
            standing = rows if len(left) == len(rows) else rows[left]
            found = attack(
                model, standing, labels[left], threat.scaled(part), engine=engine, seed=seed
            )
            lost = ~found.robust
            fell = left[lost]
            self.fell_at[fell], self.examples[fell] = part, found.examples[lost]
            self.predictions[fell] = found.predictions[lost]
            self.fidelity[fell] = found.fidelity[lost]
            self.usage, self.method = self.usage + found.usage, found.method
            self.undecided += int(found.undecided.sum())
            self.significant &= found.significant
        self.distances = np.concatenate([
            threat.distance(rows[part], self.examples[part], model.encoding)
            for part in chunks(len(rows), 4096)
        ])  # fmt: skip
        if nearest and threat.budget:
            self.fell_at = np.where(np.isinf(self.fell_at), np.inf, self.distances / threat.budget)


def _accuracies(clean: Array, attacked: Array, certified: Array) -> dict[str, Any]:
    flags = {"clean": clean, "attacked": attacked, "certified": certified}
    return {"samples": len(clean), **{name: share(value) for name, value in flags.items()}}


def _curves(proof: Certificate, attacks: _Attacks, clean: Array, threat: Threat) -> dict[str, Any]:
    def point(part: float, flags: Array) -> dict[str, float]:
        return {"level": threat.scaled(part).level, **share(flags)}

    return {
        "certified": [
            point(p, proof.robust(threat.scaled(p))) for p in np.linspace(0, 2, 41).tolist()
        ],
        "attacked": [point(p, clean & (attacks.fell_at > p)) for p in attacks.shares],
    }


def audit(
    model: Any,
    X: Any,
    y: Any,
    threat: Threat | None = None,
    *,
    engine: EngineLike = None,
    seed: int = 0,
    min_robust_accuracy: float | None = None,
    image_shape: tuple[int, ...] | None = None,
    title: str = "Robustness audit",
    dry_run: bool = False,
) -> Any:
    """Attack and certify a classifier, and return the `Report`.

    Args:
        threat: The budget of the verdict; the curves go to twice that. By default `Fidelity(0.9)`
            or, where data are gate parameters, `Linf` at 5% of the features' median range.
        engine: For clean accuracy and the attack. Certificates are always of the exact model.
        min_robust_accuracy: What the report's `robust_accuracy` must reach to pass.
        image_shape: How to show a row. By default, as X is shaped, or square if it could be.
        dry_run: Run nothing, and return the most that the audit could use, as a `Usage`.
    """
    names = list(map(str, getattr(X, "columns", getattr(model, "feature_names_in_", ()))))
    started, model = perf_counter(), as_model(model, X)
    if getattr(X, "ndim", 2) > 2:
        image_shape, X = image_shape or X.shape[1:], X.reshape(len(X), -1)
    rows = as_rows(X)
    batch = model.encode(rows)
    targets = model.targets(y, len(rows))
    labels, threat = model.classes[targets], threat or _default_threat(model, rows)
    check_applies(model, threat, rows)
    if min_robust_accuracy is not None:
        check_number("min_robust_accuracy", min_robust_accuracy, 0, 1)
    image_shape = image_shape or guess_image_shape(rows)
    if image_shape and (prod(image_shape) != rows.shape[1] or len(image_shape) not in (2, 3)):
        raise InputError(
            f"image_shape {image_shape} does not fit rows of {rows.shape[1]} features."
        )
    engine = as_engine(engine)

    def price() -> Usage:
        attacking = attack(model, rows, labels, threat, engine=engine, dry_run=True)
        return attacking + engine.price(model, batch, "outputs")

    if dry_run:
        return price()
    proof = certify(model, rows, labels, states="complex" if rows.dtype.kind == "c" else "real")
    with engine.operation(price):
        outputs = engine.outputs(model, batch)
        attacks = _Attacks(model, rows, labels, threat, engine, seed)
    clean = model.winners(outputs.values) == targets
    attacked, certified = clean & (attacks.fell_at > 1), proof.robust(threat)
    fallen = np.flatnonzero(clean & (attacks.predictions != labels))
    weakest = fallen[np.lexsort((proof.infidelity[fallen], attacks.fell_at[fallen]))][:_WEAKEST]
    classes = model.classes.tolist()
    data = {
        "format": "qadv-report",
        "version": 1,
        "title": title,
        "model": repr(model),
        "threat": {"kind": type(threat).__name__, "level": threat.level, "text": repr(threat)},
        **_accuracies(clean, attacked, certified),
        "exact": proof.is_exact(threat) and not engine.noisy,
        "min_robust_accuracy": min_robust_accuracy,
        "attack": {
            "method": attacks.method,
            "undecided": attacks.undecided,
            "significant": attacks.significant,
        },
        "curves": _curves(proof, attacks, clean, threat),
        "classes": [
            {"label": label, **_accuracies(clean[own], attacked[own], certified[own])}
            for position, label in enumerate(classes)
            if (own := targets == position).any()
        ],
        "weakest": [
            {
                "row": row,
                "label": classes[targets[row]],
                "prediction": attacks.predictions[row : row + 1].tolist()[0],
                "distance": float(attacks.distances[row]),
                "fidelity": float(attacks.fidelity[row]),
            }
            for row in weakest.tolist()
        ],
        "engine": repr(engine),
        "usage": asdict(attacks.usage + outputs.usage),
        "seed": seed,
        "seconds": perf_counter() - started,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
    }
    samples = [Sample(rows[r].copy(), attacks.examples[r].copy()) for r in weakest]
    return Report(data, samples, image_shape, names)
