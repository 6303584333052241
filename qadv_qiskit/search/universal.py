"""One perturbation for all rows."""

from dataclasses import replace

import numpy as np

from qadv_qiskit.numerics.rows import Array, unit
from qadv_qiskit.search.ascent import Probe
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search


def shifted(search: Search, rows: Array, move: Array) -> Array:
    """Every row with the same move added, as far as the bounds allow."""
    points = search.threat.project(rows, rows + move, search.target.space)
    return np.where(search.target.undefined(points)[:, None], rows, points)


def universal_move(search: Search, rows: Array, goal: Goal) -> Array:
    """The move that wins most rows. Rows not yet won pull on it, the nearly won ones hardest."""
    target = search.target

    def objective(move: Array, _: Array, wanted: bool) -> Probe:
        score, pull = 0.0, np.zeros_like(move)
        for part in target.engine.parts(rows):
            points = shifted(search, rows[part], move)
            probe = search.probe(target.for_rows(part), points, goal[part], wanted)
            shortfall = np.minimum(probe.score / target.scale, 0)
            score += (probe.score > 0).sum() + shortfall.sum() / (4 * len(rows))
            if wanted:
                weights = np.where(probe.score > 0, 0.05, np.exp(4 * shortfall))
                pull += weights @ unit(search.threat.usable(points, probe.gradient))
        return Probe(np.array([score]), np.array([False]), pull)

    ball, zero = search.threat.universal(rows, target.space), np.zeros_like(rows[:1])
    ascent = replace(search.ascent(ball), give_up=False, undefined=lambda _: np.zeros(1, bool))
    best, best_score = zero, -np.inf
    for restart in range(search.effort.restarts):
        noise = search.random.normal(size=zero.shape)
        start = ball.ascent(zero, noise, 1.0, target.space) if restart else None
        move, [score], _ = ascent.run(objective, zero, start)
        if score > best_score:
            best, best_score = move, score
    return best[0]
