"""The evidence at several budgets. A proof holds at smaller ones, and an example at larger."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qadv_qiskit.attacks.methods import ATTACK_EFFORT
from qadv_qiskit.attacks.task import Options
from qadv_qiskit.certificates.certificate import Certificate
from qadv_qiskit.certificates.problem import Findings
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.reports.evidence import Evidence, Examiner
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat

USUAL_SHARES = (0.25, 0.5, 1.5, 2.0)


@dataclass(eq=False)
class Survey:
    """What an audit has found.

    Attributes:
        main: The evidence at the threat's own budget.
        exact: What the certifiers found there of the exact model, if there is one.
        measured_clean: Which samples the engine classified rightly, at face value.
        proved_to, broken_at: For each sample, the largest share of the budget at which it is
            proved, and the least at which it is broken.
        examples, predictions: For each sample, those at `broken_at`.
    """

    main: Evidence
    exact: Findings | None
    measured_clean: Array
    proved_to: Array
    broken_at: Array
    examples: Array
    predictions: Array
    usage: Usage
    shares: list[float] = field(default_factory=list)

    def add(self, share: float, evidence: Evidence, among: Array) -> None:
        """Take in the evidence for some samples at a share of the budget."""
        broken = among & evidence.broken
        self.proved_to[among & evidence.proved], self.broken_at[broken] = share, share
        self.examples[broken] = evidence.examples[broken]
        self.predictions[broken] = evidence.predictions[broken]
        self.usage += evidence.usage


@dataclass(eq=False)
class Surveyor:
    """Runs an audit's attacks and proofs. It can first be run on an engine that only counts.

    Attributes:
        shares: The other budgets, as shares of the threat's.
        quick: Whether those only draw a curve, and so get little effort.
    """

    rows: Array
    targets: Array
    threat: Threat
    proof: Certificate | None
    options: Options
    seed: int
    shares: Sequence[float]
    quick: bool
    _exact: Findings | None = field(default=None, init=False)

    def run(self, target: Target) -> Survey:
        """Examine the threat's own budget, and then each sample only where it is still open."""
        if self.proof is not None and self._exact is None:
            self._exact = self.proof.decide(self.threat)
        examiner = Examiner(target, self.rows, self.targets, self.options, self.seed)
        everything = np.ones(len(self.rows), bool)
        main = examiner.examine(self.threat, self._exact, everything)
        survey = Survey(
            main,
            self._exact,
            examiner.clean.winners == self.targets,
            np.full(len(self.rows), -np.inf),
            np.full(len(self.rows), np.inf),
            self.rows.copy(),
            self.targets.copy(),
            examiner.clean.usage,
            sorted({1.0, *self.shares}),
        )
        survey.add(1.0, main, everything)
        for share in sorted(set(self.shares) - {1.0}, reverse=True):
            among = (survey.proved_to < share) & (share < survey.broken_at)
            if among.any():
                threat = self.threat.scaled(share)
                effort = ATTACK_EFFORT if self.quick else None
                exact = None if self.proof is None else self.proof.decide(threat, among, effort)
                survey.add(share, examiner.examine(threat, exact, among), among)
        main.proved, main.broken = survey.proved_to >= 1, survey.broken_at <= 1
        return survey
