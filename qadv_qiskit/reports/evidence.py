"""What is known of each sample under one threat: from proofs, and from examples on an engine."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from qadv_qiskit.attacks.judging import Judgement, judge_points
from qadv_qiskit.attacks.methods import Optimal, Pgd, choose_method
from qadv_qiskit.attacks.sources import GradientSource, choose_source
from qadv_qiskit.attacks.task import Options, Task
from qadv_qiskit.certificates.problem import Findings
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat

POINTS_A_SAMPLE = 3  # itself, the exact model's example, and that of the attack on the engine


@dataclass(eq=False)
class Evidence:
    """The true robust accuracy lies between the share `proved` and the share not `broken`.

    Attributes:
        proved: Proved of the exact model and, on an engine with device noise, clearly right at
            every point that was tried there.
        broken: Classified wrongly at the sample itself, or at its row of `examples`.
        right: Clearly right on the engine at every point that was tried there.
        wrong: Clearly wrong on the engine at some point.
        margins, margin_stds, scores: As in a `Judgement`, for the point with the least score.
        method, gradient: The attack that ran, and where its gradients came from.
        significant: False if that attack's gradients could not be told from noise.
    """

    proved: Array
    broken: Array
    examples: Array
    right: Array
    wrong: Array
    predictions: Array
    margins: Array
    margin_stds: Array
    scores: Array
    method: str
    gradient: str = "exact"
    usage: Usage = field(default_factory=Usage)
    significant: bool = True

    @property
    def undecided(self) -> Array:
        """The samples that are neither proved nor broken."""
        return ~(self.proved | self.broken)

    def record(self, numbers: Array, examples: Array, judgement: Judgement) -> None:
        """Take in how the engine judged examples for some samples."""
        won = judgement.success & ~self.proved[numbers]
        self.right[numbers] &= judgement.right
        self.wrong[numbers] |= judgement.success
        self.broken[numbers[won]] = True
        self.examples[numbers[won]] = examples[won]
        self.predictions[numbers[won]] = judgement.winners[won]
        lower = (judgement.scores < self.scores[numbers]) | (
            (judgement.scores == self.scores[numbers]) & (judgement.margins < self.margins[numbers])
        )
        self.margins[numbers[lower]] = judgement.margins[lower]
        self.margin_stds[numbers[lower]] = judgement.margin_stds[lower]
        self.scores[numbers[lower]] = judgement.scores[lower]
        self.usage += judgement.usage


class Examiner:
    """Gathers evidence on one engine. It first measures the samples themselves.

    Attributes:
        clean: How the engine judges them.
    """

    def __init__(
        self, target: Target, rows: Array, targets: Array, options: Options, seed: int
    ) -> None:
        self._target, self._rows, self._goal = target, rows, Goal(targets)
        self._options, self._seed = options, seed
        self._source: GradientSource | None = None
        self.clean = judge_points(target, rows, self._goal)

    def _task(self, target: Target, threat: Threat, options: Options, transfers: bool) -> Task:
        random = np.random.default_rng(self._seed)
        return Task(target, self._rows, self._goal, threat, options, random, transfers)

    def _start(self, threat: Threat, exact: Findings | None) -> Evidence:
        """What is known before any example is tried on the engine."""
        clean, own = self.clean, self._goal.own
        method = choose_method(self._task(self._target, threat, self._options, False)).name
        if exact is None or not self._target.engine.faithful:
            nothing, misclassified = np.zeros(len(own), bool), clean.winners != own
            known, predictions = Findings(nothing, misclassified, self._rows), clean.winners.copy()
        else:  # the engine only samples the exact model, so that settles what it can
            known, predictions = exact, own.copy()
            if exact.broken.any():
                model = self._target.on(EXACT)
                outputs = model.outputs(exact.examples[exact.broken]).values
                predictions[exact.broken] = model.winners(outputs)
        return Evidence(
            known.proved.copy(),
            known.broken.copy(),
            known.examples.copy(),
            clean.right.copy(),
            clean.success.copy(),
            predictions,
            clean.margins.copy(),
            clean.margin_stds.copy(),
            clean.scores,
            method,
        )

    def _free_examples(self, threat: Threat, exact: Findings, numbers: Array) -> Array:
        """The exact model's strongest examples, which are the likeliest to win on circuits too."""
        model = self._target.on(EXACT)
        task = self._task(model, threat, Options(), transfers=True)[numbers]
        method = Pgd() if Optimal().obstacle(task) else Optimal()
        examples = method.make(task).examples
        missed = exact.broken[numbers] & ~judge_points(model, examples, task.goal).success
        examples[missed] = exact.examples[numbers[missed]]
        return examples

    def _try(self, evidence: Evidence, numbers: Array, examples: Array) -> None:
        judgement = judge_points(self._target.for_rows(numbers), examples, self._goal[numbers])
        evidence.record(numbers, examples, judgement)

    def examine(self, threat: Threat, exact: Findings | None, among: Array) -> Evidence:
        """The evidence for the samples marked in `among`.

        Args:
            exact: What the certifiers found of the exact model; None if there is no such model.
        """
        evidence, engine = self._start(threat, exact), self._target.engine

        def standing() -> Array:
            settled = evidence.proved | evidence.wrong | (evidence.broken & engine.simulates)
            return np.flatnonzero(among & ~settled)

        if exact is not None and not engine.simulates and len(numbers := standing()):
            self._try(evidence, numbers, self._free_examples(threat, exact, numbers))
        already_attacked = exact is not None and engine.simulates and self._options.is_default
        if not already_attacked and len(numbers := standing()):
            task = self._task(self._target, threat, self._options, transfers=False)
            if self._source is None:  # for rows known in advance, so that the price holds
                self._source = choose_source(task[np.flatnonzero(among & ~evidence.proved)])
                evidence.usage += self._source.usage
            examples, tally, _ = self._source.make_examples(task[numbers])
            evidence.usage += tally.usage
            evidence.gradient = self._source.name
            evidence.significant = tally.significant
            self._try(evidence, numbers, examples)
        if exact is not None and not engine.faithful:
            evidence.proved = exact.proved & evidence.right
        return evidence
