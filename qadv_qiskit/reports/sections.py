"""The parts of a report's data, from what an audit found. docs/formats.md describes them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qadv_qiskit.attacks.intervals import right_interval
from qadv_qiskit.attacks.methods import ATTACK_EFFORT
from qadv_qiskit.certificates.certificate import Certificate
from qadv_qiskit.certificates.lipschitz import lipschitz_constant
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.reports import notices
from qadv_qiskit.reports.budgets import Survey
from qadv_qiskit.reports.evidence import POINTS_A_SAMPLE
from qadv_qiskit.reports.shares import accuracies, share
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat

_WEAKEST = 6
_FINE_CURVE = 41


def _none_for_nan(value: Any) -> Any:
    """JSON has no NaN."""
    return None if isinstance(value, float) and np.isnan(value) else value


@dataclass(frozen=True, eq=False)
class Sections:
    """One audit's findings.

    Attributes:
        is_image: Whether the features share one range, as pixels do.
    """

    target: Target
    rows: Array
    targets: Array
    threat: Threat
    proof: Certificate | None
    survey: Survey
    is_image: bool

    @cached_property
    def clean(self) -> Array:
        """As measured. On an engine with no device noise, the exact model settles close calls."""
        return self.survey.measured_clean | ~self.survey.main.broken

    def _no_certificate(self) -> str | None:
        if self.proof is not None:
            return None if self.proof.can_prove(self.threat) else "no certifier knows this threat"
        if self.target.model is None:
            return self.target.why_no_model
        return "the model is too large to simulate"

    def totals(self) -> dict[str, Any]:
        """The figures on which the verdict rests."""
        main, exact, engine = self.survey.main, self.survey.exact, self.target.engine
        no_certificate = self._no_certificate()
        return {
            **accuracies(self.clean, ~main.broken, main.proved),
            "undecided": int(main.undecided.sum()),
            "unproved": 0 if exact is None else int(exact.undecided.sum()),
            "exact": not (main.undecided.any() or engine.noisy or no_certificate),
            "confirmed": float(np.mean(main.proved & self.survey.measured_clean)),
            "unbroken": float(np.mean(main.right & ~main.broken)),
            "faithful": engine.faithful,
            "no_certificate": no_certificate,
            "attacker": notices.describe_attacker(self.target, self.threat, self.rows),
            "attack": {
                "method": main.method,
                "gradient": main.gradient,
                "undecided": int(np.sum(~(main.right | main.wrong))),
                "significant": main.significant,
                "tried_exact_examples": exact is not None,
            },
        }

    def summary(self) -> dict[str, Any]:
        """The three shares and the Lipschitz constant, to stand beside another model's."""
        main, model = self.survey.main, self.target.model
        constant = model and lipschitz_constant(model)
        return accuracies(self.clean, ~main.broken, main.proved) | {"lipschitz_constant": constant}

    def on_engine(self) -> dict[str, Any] | None:
        """What the engine alone showed, beside the exact model's proof. None if it is exact."""
        main, exact = self.survey.main, self.survey.exact
        if self.target.engine.simulates:
            return None
        proved = None if exact is None else share(exact.proved)
        low, high = right_interval(main.scores, POINTS_A_SAMPLE)
        return {
            "right": share(main.right),
            "not_wrong": share(~main.wrong),
            "interval": {"low": low, "high": high},
            "exact_proof": proved,
            "margins": main.margins.tolist(),
            "margin_stds": main.margin_stds.tolist(),
        }

    def _point(self, part: float, flags: Array) -> dict[str, float]:
        return {"level": self.threat.scaled(part).level, **share(flags)}

    def curves(self) -> dict[str, Any]:
        """Certified and attacked accuracy at each budget."""
        survey, proof = self.survey, self.proof
        certified = [self._point(part, survey.proved_to >= part) for part in survey.shares]
        if proof and self.target.engine.faithful and proof.in_closed_form(self.threat):
            parts = np.union1d(np.linspace(0, max(2, *survey.shares), _FINE_CURVE), survey.shares)
            certified = [
                self._point(p, proof.robust(self.threat.scaled(p))) for p in parts.tolist()
            ]
        attacked = [self._point(part, survey.broken_at > part) for part in survey.shares]
        return {"certified": certified, "attacked": attacked}

    def classes(self) -> list[dict[str, Any]]:
        """The three shares for each class that has samples."""
        main = self.survey.main
        return [
            {"label": label, **accuracies(self.clean[own], ~main.broken[own], main.proved[own])}
            for position, label in enumerate(self.target.classes.tolist())
            if (own := self.targets == position).any()
        ]

    def within_range(self) -> dict[str, Any] | None:
        """The exact model's figures if the attacker must also keep to the range of the data.

        None where the threat has bounds, or no example leaves that range.
        """
        rows, exact = self.rows, self.survey.exact
        if self.proof is None or exact is None or self.threat.bounds or rows.dtype.kind == "c":
            return None
        axis = None if self.is_image else 0
        low, high = rows.min(axis=axis), rows.max(axis=axis)
        leaves = exact.broken & ((exact.examples < low) | (exact.examples > high)).any(axis=1)
        if not (leaves.any() and np.any(low < high) and self.proof.can_prove(self.threat)):
            return None
        bounded = replace(self.threat, bounds=(low, high))
        inside = self.proof.decide(bounded, leaves, ATTACK_EFFORT)
        return {
            "threat": repr(bounded),
            "examples_outside": int(leaves.sum()),
            "attacked": share(~np.where(leaves, inside.broken, exact.broken)),
            "certified": share(exact.proved | (leaves & inside.proved)),
        }

    @cached_property
    def weakest_rows(self) -> Array:
        """The correct samples that are broken at the least budgets."""
        survey = self.survey
        moved = (survey.examples != self.rows).any(axis=1)
        fallen = np.flatnonzero(self.clean & moved & np.isfinite(survey.broken_at))
        nearness = np.zeros(len(self.rows)) if self.proof is None else self.proof.infidelity
        return fallen[np.lexsort((nearness[fallen], survey.broken_at[fallen]))][:_WEAKEST]

    def weakest(self) -> list[dict[str, Any]]:
        """Those samples, and what their examples were classified as."""
        if not len(numbers := self.weakest_rows):
            return []
        rows, examples = self.rows[numbers], self.survey.examples[numbers]
        columns = {
            "row": numbers,
            "label": self.target.classes[self.targets[numbers]],
            "prediction": self.target.classes[self.survey.predictions[numbers]],
            "distance": self.threat.distance(rows, examples, self.target.space),
            "fidelity": self.target.for_rows(numbers).fidelity(rows, examples),
        }
        entries = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, map(_none_for_nan, entry), strict=True)) for entry in entries]

    def notices(self) -> list[str]:
        """What a reader should check before trusting the figures."""
        model, classes = self.target.model, len(self.target.classes)
        found = {
            notices.IGNORES_INPUT: self.proof and model and notices.ignores_input(model, self.rows),
            notices.NEAR_CHANCE: notices.near_chance(self.clean, self.targets, classes),
            notices.LOST_IN_NOISE: not self.survey.main.significant,
        }
        return [text for text, applies in found.items() if applies]
