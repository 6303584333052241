"""The gradient attacks, as objectives for the one loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss, duel, scores
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, norms, unit
from qadv_qiskit.search.ascent import Objective, Probe, ascend
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.threats import Threat

# A point stops once its lead is this many standard errors, so that new shots will agree.
_SURE = 6.0


@dataclass
class Search:
    """One attack on one model and engine.

    Attributes:
        stop_early: Leave a sample alone once it is won. That is quicker, but transfers badly.
        k: If given, how many features may change.
        usage: What has been used so far.
        significant: False once any gradient could not be told from noise.
    """

    model: Model
    engine: Engine
    threat: Threat
    random: np.random.Generator
    steps: int = 1
    restarts: int = 1
    stop_early: bool = False
    k: int | None = None
    usage: Usage = field(default_factory=Usage)
    significant: bool = True

    def _probe(
        self,
        points: Array,
        goal: Goal,
        wanted: bool,
        aim: tuple[Loss, Array] | None = None,
        features: Array | None = None,
    ) -> Probe:
        batch = self.model.encoding.encode(points)
        scale = self.model.readout.scale
        if wanted:
            at_unit_norm = Batch(batch.values, np.ones(len(batch)))  # only the direction matters
            found = self.engine.input_gradient(
                self.model, at_unit_norm, *(aim or goal.loss), features
            )
            assert found.outputs is not None
            outputs, gradient, usage = found.outputs, found.values, found.usage
            self.significant &= bool(found.significant.all())
            # Rounding error is no direction, and neither is an infinite slope.
            length = norms(gradient)
            gradient[~((length > 1e-12 * scale) & np.isfinite(length))] = 0
        else:
            outputs, gradient = self.engine.outputs(self.model, batch), points
            usage = outputs.usage
        self.usage += usage
        score, error = goal.progress(outputs)
        return Probe(score, (score > _SURE * error + 1e-9 * scale) & self.stop_early, gradient)

    def _ascend(
        self,
        objective: Objective,
        threat: Threat,
        origin: Array,
        start: Array | None,
        undefined: Callable[[Array], Array],
    ) -> tuple[Array, Array]:
        return ascend(
            objective,
            threat,
            self.model.encoding,
            origin,
            start,
            steps=self.steps,
            keep_best=self.steps > 1 and not self.engine.noisy,
            random=self.random,
            undefined=undefined,
        )

    def preset_features(self, rows: Array) -> Array | None:
        """The k features of largest size, where measuring all to choose from would cost more."""
        if self.k is None or not self.engine.pays_by_feature(self.model):
            return None
        return _largest(rows, self.k)

    def _random_start(self, origin: Array, free: Array | None) -> Array:
        noise, space = self.random.normal(size=origin.shape), self.model.encoding
        move = self.threat.ascent(origin, noise, 1.0, space) * self.random.uniform(size=noise.shape)
        start = self.threat.project(origin, origin + (move if free is None else move * free), space)
        return np.where(self.model.undefined(start)[:, None], origin, start)

    def each(self, rows: Array, goal: Goal, features: Array | None = None) -> Array:
        """An example for each row. Restarts begin at random, and take the rivals in turn."""
        features = self.preset_features(rows) if features is None else features
        members = np.arange(len(rows))
        pairs: Array | None = None

        def free(which: Array) -> Array | None:
            if features is None:
                return None
            mask = np.zeros((len(which), rows.shape[1]), bool)
            np.put_along_axis(mask, features[which], True, axis=1)
            return mask

        def objective(points: Array, places: Array, wanted: bool) -> Probe:
            nonlocal features
            which = members[places]
            chosen = None if features is None else features[which]
            aim = None if pairs is None else (duel, pairs[which])
            probe = self._probe(points, goal[which], wanted, aim, chosen)
            if self.k is not None and features is None:
                features = _largest(self.threat.usable(points, probe.gradient), self.k)
            return probe._replace(free=free(which))

        best, reached = self._ascend(objective, self.threat, rows, None, self.model.undefined)
        ranking = self._ranking(rows, goal)
        for restart in range(1, self.restarts):
            if not len(members := np.flatnonzero((reached <= 0) | (not self.stop_early))):
                break
            if ranking is not None:
                pairs = np.column_stack([goal.own, ranking[:, restart % ranking.shape[1]]])
            origin = rows[members]
            start = self._random_start(origin, free(members))
            points, found = self._ascend(
                objective, self.threat, origin, start, self.model.undefined
            )
            better = found > reached[members]
            best[members[better]], reached[members[better]] = points[better], found[better]
        return best

    def _ranking(self, rows: Array, goal: Goal) -> Array | None:
        """Each row's rivals, strongest first, if restarts have several to try."""
        if self.restarts == 1 or len(self.model.classes) == 2 or goal.aims is not None:
            return None
        outputs = self.engine.outputs(self.model, self.model.encoding.encode(rows))
        self.usage += outputs.usage
        table = scores(outputs.values).copy()
        table[np.arange(len(rows)), goal.own] = -np.inf
        return np.argsort(-table, axis=1)[:, :-1]

    def shifted(self, rows: Array, move: Array) -> Array:
        """Every row with the same move added, as far as the bounds allow."""
        points = self.threat.project(rows, rows + move, self.model.encoding)
        return np.where(self.model.undefined(points)[:, None], rows, points)

    def universal(self, rows: Array, goal: Goal, parts: list[slice]) -> Array:
        """One move for all rows. Each row not yet won pulls on it, the nearly won ones hardest."""

        def objective(move: Array, _: Array, wanted: bool) -> Probe:
            score, pull = 0.0, np.zeros_like(move)
            for part in parts:
                points = self.shifted(rows[part], move)
                probe = self._probe(points, goal[part], wanted)
                lead = np.minimum(probe.score / self.model.readout.scale, 0)
                score += (probe.score > 0).sum() + lead.sum() / (4 * len(rows))
                if wanted:
                    weights = np.where(probe.score > 0, 0.05, np.exp(4 * lead))
                    pull += weights @ unit(self.threat.usable(points, probe.gradient))
            return Probe(np.array([score]), np.array([False]), pull)

        ball, zero = self.threat.universal(rows, self.model.encoding), np.zeros_like(rows[:1])
        best, reached = zero, -np.inf
        for restart in range(self.restarts):
            noise = self.random.normal(size=zero.shape)
            start = ball.ascent(zero, noise, 1.0, self.model.encoding) if restart else None
            move, [score] = self._ascend(objective, ball, zero, start, lambda m: np.zeros(1, bool))
            if score > reached:
                best, reached = move, score
        return best[0]

    def price(self, rows: Array, features: Array | None = None) -> Usage:
        """The most that the search can use."""
        features = self.preset_features(rows) if features is None else features
        batch, moving = self.model.encoding.encode(rows), self.steps * self.restarts > 1
        usage = self.engine.price(self.model, batch, "loss", features, worst=moving)
        usage *= self.steps * self.restarts
        looks = self.restarts * (self.steps > 1 and not self.engine.noisy)
        looks += self.restarts > 1 and len(self.model.classes) > 2
        if looks:
            usage += self.engine.price(self.model, batch, "outputs", worst=True) * looks
        return usage


def _largest(values: Array, count: int) -> Array:
    return np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
