"""What is proved of a model on some samples, for any threat that is asked about."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qadv_qiskit.certificates.certifiers import can_prove, decide
from qadv_qiskit.certificates.nearest import beyond, nearest_states
from qadv_qiskit.certificates.problem import Findings, NearestStates, Problem
from qadv_qiskit.certificates.radius import Radii, find_radii
from qadv_qiskit.certificates.shots import handicapped
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.errors import InputError, check_choice
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.samples import unchanged
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import L2, Linf, Threat, check_threat
from qadv_qiskit.threats.balls import Ball

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_KEPT_FINDINGS = 4


class _Group:
    """Samples that one model classifies rightly. With shots, each class has a model of its own."""

    def __init__(self, model: Model, batch: Batch, targets: Array, among: Array) -> None:
        right = model.winners(simulator_for(model).outputs(batch.values[among])) == targets[among]
        self.model, self.numbers = model, among[right]
        self._batch, self._targets = batch, targets

    @cached_property
    def nearest(self) -> NearestStates:
        values, targets = self._batch.values[self.numbers], self._targets[self.numbers]
        return nearest_states(self.model, values, targets)


class Certificate:
    """What `certify` returns. Each threat is decided when it is first asked about.

    Attributes:
        correct: Which samples the model gets right.
        states: What the attacker may prepare: "real" amplitudes or any "complex" state.
        shots, confidence: If `shots` is set, a sample is robust only if that many shots classify
            every point of the threat rightly with probability `confidence`.
    """

    def __init__(
        self,
        model: Model,
        rows: Array,
        targets: Array,
        *,
        effort: int | None = None,
        shots: int | None = None,
        confidence: float = 0.99,
        progress: bool | None = False,
        restore: Callable[[Array], Any] = unchanged,
    ) -> None:
        self._model, self._rows, self._targets = model, rows, targets
        self._batch, self._restore = model.batch(rows), restore
        self._effort, self._progress = effort, progress
        self.shots, self.confidence = shots, confidence
        self.states = "complex" if rows.dtype.kind == "c" else "real"
        groups = [_Group(model, self._batch, targets, np.arange(len(rows)))]
        self.correct = np.zeros(len(rows), bool)
        self.correct[groups[0].numbers] = True
        self._is_tight = True
        if shots is not None:
            groups = []
            for own in np.unique(targets).tolist():
                lowered, is_tight = handicapped(model, own, shots, confidence)
                groups.append(_Group(lowered, self._batch, targets, np.flatnonzero(targets == own)))
                self._is_tight &= is_tight
        self._groups = [group for group in groups if len(group.numbers)]
        self._findings: list[tuple[Threat, Findings]] = []
        self._radii: dict[Threat, Radii] = {}

    def __repr__(self) -> str:
        return (
            f"Certificate({len(self.correct)} samples, {self.correct.mean():.1%} correct, median "
            f"infidelity {np.median(self.infidelity):.3g}, {'exact' if self.exact else 'a bound'})"
        )

    @cached_property
    def infidelity(self) -> Array:
        """The least 1 − F that makes each sample wrong, or a lower bound on it unless `exact`.

        It is 0 if the sample is wrong already, and infinite if no state is.
        """
        result = np.zeros(len(self._rows))
        for group in self._groups:
            result[group.numbers] = group.nearest.infidelity
        return result

    @cached_property
    def exact(self) -> bool:
        """Whether `infidelity` is the true figure."""
        reachable = self._model.encoding.is_state and self._model.preprocessing.is_onto
        attained = all(group.nearest.attained.all() for group in self._groups)
        return reachable and attained and self._is_tight

    @cached_property
    def examples(self) -> Array | None:
        """Samples, in the form of X, that are wrong at `infidelity`, or else the sample itself.

        None for a model whose data are gate parameters: see `nearest` and `findings`.
        """
        if not self._model.encoding.is_state:
            return None
        moves = np.zeros_like(self._batch.values)
        for group in self._groups:
            moves[group.numbers] = group.nearest.states - self._batch.values[group.numbers]
        moves *= self._batch.norms[:, None]
        return self._restore(self._rows + self._model.preprocessing.lift(moves))

    def _problem(self, group: _Group, threat: Threat) -> Problem:
        rows, targets = self._rows[group.numbers], self._targets[group.numbers]
        return Problem(
            group.model,
            rows,
            targets,
            threat,
            self._effort,
            self._progress,
            nearest=lambda: group.nearest,
        )

    def _checked(self, threat: Threat) -> Threat:
        is_bound_on_angles = check_threat(threat).needs_states and not self._model.encoding.is_state
        if is_bound_on_angles and not threat.acts_on_qubits:  # on the fidelity of the final states
            return threat
        return ModelTarget(self._model, EXACT).check_threat(threat, self._under(threat)._rows)

    def _under(self, threat: Threat) -> Certificate:
        """This certificate, or its twin on real or complex rows if the threat needs those."""
        if self.states == "real":
            return self._twin if threat.acts_on_qubits and self._model.encoding.is_state else self
        return self if threat.takes_complex or self._rows.imag.any() else self._twin

    @cached_property
    def _twin(self) -> Certificate:
        return Certificate(
            self._model,
            self._rows.astype(complex) if self.states == "real" else self._rows.real.copy(),
            self._targets,
            effort=self._effort,
            shots=self.shots,
            confidence=self.confidence,
            progress=self._progress,
        )

    def decide(
        self, threat: Threat, among: Array | None = None, effort: int | None = None
    ) -> Findings:
        """`findings` with examples as raw rows, for the samples marked in `among`."""
        if (twin := self._under(threat)) is not self:
            return twin.decide(threat, among, effort)
        among = np.ones(len(self._rows), bool) if among is None else among
        findings = Findings.nothing(self._rows)
        findings.broken[:] = True
        for group in self._groups:
            findings.broken[group.numbers] = False
            if not (chosen := among[group.numbers]).any():
                continue
            if threat.budget == 0:
                findings.proved[group.numbers] = True
                continue
            problem = self._problem(group, threat)
            problem = problem if chosen.all() else problem[chosen]
            problem = problem if effort is None else replace(problem, effort=effort)
            findings.record(group.numbers[chosen], decide(problem), problem.rows)
        if not self._is_tight:  # a margin under the bound's τ may yet be enough
            whole = Problem(self._model, self._rows, self._targets, threat)
            findings.broken[:] &= whole.is_wrong(findings.examples)
        return findings

    def _decided(self, threat: Threat) -> Findings:
        for known, findings in self._findings:
            if known is threat or (isinstance(threat, Ball) and known == threat):
                return findings
        findings = self.decide(self._checked(threat))
        self._findings = [(threat, findings), *self._findings][:_KEPT_FINDINGS]
        return findings

    def findings(self, threat: Threat) -> Findings:
        """Which samples are `proved`, `broken` or `undecided`, with the broken ones' `examples`."""
        found = self._decided(threat)
        return Findings(
            found.proved.copy(), found.broken.copy(), self._restore(found.examples.copy())
        )

    def in_closed_form(self, threat: Threat) -> bool:
        """Whether `infidelity` alone decides every sample under this threat."""
        isotropic = self._checked(threat).is_isotropic(self._model.preprocessing)
        return self._model.encoding.is_state and isotropic and threat.budget > 0 and self.exact

    def robust(self, threat: Threat) -> Array:
        """Which samples are right, and proved to stay so under `threat`."""
        if not self.in_closed_form(threat):
            return self._decided(threat).proved.copy()
        reach = threat.reach(self._rows, self._batch.norms, self._model.preprocessing)
        return beyond(self.infidelity, reach.infidelity)

    def robust_accuracy(self, threat: Threat) -> float:
        """The share of samples that are `robust`. It is a lower bound unless `is_exact`."""
        return float(self.robust(threat).mean())

    def undecided(self, threat: Threat) -> Array:
        """Which samples are neither proved robust nor broken by an example."""
        if self.in_closed_form(threat):
            return np.zeros(len(self._rows), bool)
        return self._decided(threat).undecided

    def can_prove(self, threat: Threat) -> bool:
        """Whether any certifier applies to this model and threat."""
        return can_prove(
            Problem(self._model, self._under(threat)._rows[:1], self._targets[:1], threat)
        )

    def is_exact(self, threat: Threat) -> bool:
        """Whether `robust_accuracy` is the true figure: a certifier applies, and decides all."""
        return not self.undecided(threat).any() and self.can_prove(threat)

    def nearest(self, norm: Any = "L2") -> Radii:
        """For each sample, its `proved` radius, and the distance `found` to its nearest example.

        Args:
            norm: "L2" or "Linf"; or such a threat, whose bounds and proportions are then kept.
        """
        ball = self._checked(_as_ball(norm))
        if (twin := self._under(ball)) is not self:
            return twin.nearest(ball)
        if ball not in self._radii:
            radii = Radii(np.zeros(len(self._rows)), np.zeros(len(self._rows)), self._rows.copy())
            for group in self._groups:
                for whole, part in zip(radii, find_radii(self._problem(group, ball)), strict=True):
                    whole[group.numbers] = part
            self._radii[ball] = radii._replace(examples=self._restore(radii.examples))
        return self._radii[ball]

    def radius(self, norm: Any = "L2") -> Array:
        """For each sample, the distance within which it cannot be made wrong. See `nearest`."""
        return self.nearest(norm).proved.copy()

    def to_frame(self, threat: Threat | None = None) -> DataFrame:
        """A pandas table with a row for each sample and, given a threat, its status under that."""
        from pandas import DataFrame

        columns = {"label": self._model.classes[self._targets], "correct": self.correct}
        if threat is None:
            return DataFrame(columns | {"infidelity": self.infidelity})
        robust, undecided = self.robust(threat), self.undecided(threat)
        status = np.select([robust, undecided], ["proved", "undecided"], "broken")
        return DataFrame(columns | {"status": status})

    def plot(self, norm: Any = "L2") -> Figure:
        """A matplotlib figure of accuracy against the radius, as proved and as attacked."""
        from qadv_qiskit.figures.curves import radius_chart

        radii = self.nearest(norm)
        return radius_chart(radii.proved, radii.found, type(_as_ball(norm)).__name__)


def _as_ball(norm: Any) -> Threat:
    if isinstance(norm, Threat):
        if not (isinstance(norm, Ball) and norm.budget > 0):
            raise InputError(f"A radius needs L2 or Linf with a budget above zero, got {norm!r}.")
        return norm
    balls = {"L2": L2, "Linf": Linf}
    check_choice("norm", name := str(getattr(norm, "__name__", norm)).capitalize(), balls)
    return balls[name](1.0)
