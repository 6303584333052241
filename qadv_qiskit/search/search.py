"""The gradient attacks that find an example for each row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.numerics.rows import Array, norms
from qadv_qiskit.search.ascent import Ascent, Probe, Reached
from qadv_qiskit.search.coordinates import Coordinates, best_coordinates
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat

# A point stops once its lead is this many standard errors, so that new shots will agree,
_SURE = 6.0
# An ascent was straight if its first step made this share of its gain. Where one was not, the
# outputs curve within the threat, and another start may end far higher.
_STRAIGHT = 0.9
# If this share of the ascents were not straight, the others are not trusted either.
_MANY_CURVED = 0.2
# and this share of the outputs' size, so that it still wins once rounded and saved.
_CLEAR = 1e-3


@dataclass
class Tally:
    """What a search has used, and whether every gradient could be told from noise."""

    usage: Usage = field(default_factory=Usage)
    significant: bool = True


@dataclass(frozen=True)
class Search:
    """One attack on one target.

    Attributes:
        stop_early: Leave a row alone once it is won. That is quicker, but transfers badly.
        k: If given, how many features may change.
    """

    target: Target
    threat: Threat
    random: np.random.Generator
    effort: Effort = field(default_factory=Effort)
    stop_early: bool = False
    k: int | None = None
    tally: Tally = field(default_factory=Tally)

    def examples(self, rows: Array, goal: Goal, features: Array | None = None) -> Array:
        """An example for each row.

        Args:
            features: For each row, the only ones that may change.
        """
        examples = np.empty_like(rows)
        for part in self.target.engine.parts(rows):
            target, threat = self.target.for_rows(part), self.threat.for_rows(part)
            if self.k is None and features is None:
                space = best_coordinates(target, threat, rows[part])
            else:
                space = Coordinates(target, threat, rows[part])
            search = replace(self, target=space.target, threat=space.threat)
            chosen = None if features is None else features[part]
            examples[part] = space.to_rows(_Rows(search, space.origin, goal[part], chosen).search())
        return examples

    def ascent(self, threat: Threat) -> Ascent:
        """The loop, as this search runs it."""
        keep_best = self.effort.steps > 1 and not self.target.engine.noisy
        give_up = keep_best and self.stop_early and self.effort.least_progress is not None
        space, undefined = self.target.space, self.target.undefined
        return Ascent(threat, space, self.effort.steps, keep_best, give_up, self.random, undefined)

    def probe(
        self,
        target: Target,
        points: Array,
        goal: Goal,
        wanted: bool,
        loss: tuple[Loss, Array] | None = None,
        features: Array | None = None,
    ) -> Probe:
        """The progress towards the goal and, if `wanted`, the gradient of `loss` or of that."""
        if wanted:
            found = target.loss_direction(points, *(loss or goal.loss(target.decision)), features)
            assert found.outputs is not None
            outputs, gradient, usage = found.outputs, found.values, found.usage
            self.tally.significant &= bool(found.significant.all())
            # Rounding error is no direction, and neither is an infinite derivative.
            length = norms(gradient)
            gradient[~((length > 1e-12 * target.scale) & np.isfinite(length))] = 0
        else:
            outputs = target.outputs(points)
            gradient, usage = points, outputs.usage
        if usage.jobs:
            self.tally.usage += usage
        score, error = goal.progress(target.decision, outputs)
        won = score > _SURE * error + _CLEAR * target.scale
        return Probe(score, won & self.stop_early, gradient)


def _largest(values: Array, count: int) -> Array:
    return np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]


class _Rows:
    """A search on rows that are worked on together: one ascent from each row, then restarts."""

    def __init__(self, search: Search, rows: Array, goal: Goal, features: Array | None) -> None:
        self._search, self._rows, self._goal, self._features = search, rows, goal, features
        if features is None and search.k is not None and search.target.pays_by_feature:
            # Measuring every feature, to choose among them, would cost more than the attack.
            room = search.threat.ascent(rows, np.ones(rows.shape), 1.0, search.target.space)
            self._features = _largest(rows * (room != 0), search.k)

    def _free(self, members: Array) -> Array | None:
        if self._features is None:
            return None
        mask = np.zeros((len(members), self._rows.shape[1]), bool)
        np.put_along_axis(mask, self._features[members], True, axis=1)
        return mask

    def _probe(self, points: Array, members: Array, wanted: bool, rivals: Array | None) -> Probe:
        search, goal = self._search, self._goal[members]
        target, loss = search.target.for_rows(members), None
        if rivals is not None:
            loss = target.decision.lead, np.column_stack([rivals[members], goal.own])
        features = None if self._features is None else self._features[members]
        probe = search.probe(target, points, goal, wanted, loss, features)
        if search.k is not None and self._features is None:
            gradient = search.threat.usable(points, probe.gradient)
            gains = gradient * search.threat.ascent(points, gradient, 1.0, target.space)
            self._features = _largest(gains, search.k)
        return probe._replace(free=self._free(members))

    def _random_start(self, members: Array) -> Array:
        search, origin = self._search, self._rows[members]
        threat, space = search.threat.for_rows(members), search.target.space
        move = threat.random_move(origin, search.random, space)
        if (free := self._free(members)) is not None:
            move *= free
        start = threat.project(origin, origin + move, space)
        return np.where(search.target.undefined(start)[:, None], origin, start)

    def _ranking(self) -> tuple[Array, Array] | None:
        """Each row's rivals, strongest first, and its lead over each, if there are several."""
        search, own = self._search, self._goal.own
        if len(search.target.classes) == 2 or self._goal.aims is not None:
            return None
        outputs = search.target.outputs(self._rows)
        search.tally.usage += outputs.usage
        scores, rows = search.target.decision.scores(outputs.values), np.arange(len(own))
        leads = scores[rows, own, None] - scores
        leads[rows, own] = np.inf
        order = np.argsort(leads, axis=1)[:, :-1]
        return order, np.take_along_axis(leads, order, axis=1)

    def _reach(self, first: Reached, ascent: Ascent) -> Array:
        """For each row, the largest lead that a restart could be expected to overturn."""
        least_progress = self._search.effort.least_progress
        if not (ascent.give_up and least_progress):
            return np.full(len(self._rows), np.inf)
        at_start, after_one_step = first.history[:2]
        gains = first.scores - at_start
        is_curved = after_one_step - at_start <= _STRAIGHT * gains
        if is_curved[first.scores <= 0].mean() > _MANY_CURVED:
            is_curved[:] = True
        return np.where(is_curved, np.inf, gains / least_progress)

    def search(self) -> Array:
        """The best points found. Restarts begin at random, and take the rivals in turn."""
        search, effort = self._search, self._search.effort
        ascent = search.ascent(search.threat)
        first = ascent.run(
            lambda points, rows, wanted: self._probe(points, rows, wanted, None), self._rows
        )
        best, scores, first_scores = first.points, first.scores, first.history[0]
        if effort.restarts == 1 or (search.stop_early and (scores > 0).all()):
            return best
        ranking, reach = self._ranking(), self._reach(first, ascent)
        for restart in range(1, effort.restarts):
            rivals, leads = None, -first_scores
            if ranking is not None:
                rivals, leads = (table[:, restart % table.shape[1]] for table in ranking)
            wanted = ((scores <= 0) & (leads <= reach)) | (not search.stop_early)
            if len(members := np.flatnonzero(wanted)):
                points, found = self._restart(members, rivals)
                better = found > scores[members]
                best[members[better]], scores[members[better]] = points[better], found[better]
        return best

    def _restart(self, members: Array, rivals: Array | None) -> tuple[Array, Array]:
        def objective(points: Array, places: Array, wanted: bool) -> Probe:
            return self._probe(points, members[places], wanted, rivals)

        ascent = self._search.ascent(self._search.threat.for_rows(members))
        reached = ascent.run(objective, self._rows[members], self._random_start(members))
        return reached.points, reached.scores
