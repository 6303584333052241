"""A threat as the circuit sees it: a set of preprocessed features round each row.

Unless that set is a box, a bound on a box must also be held to the set. Its support function gives
half-spaces that hold it, called cuts. The threat's raw box and ball give ellipsoids that hold it,
whose curvature outweighs that of the margin. Each new cut is chosen to part the seeming minimum
from the set, and boxes hand their cuts on to their halves.

Points here are moves: changes of the free features from the row's own.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.problem import Problem
from qadv_qiskit.certificates.taylor.boxes import Bounds, Boxes, Minorants, frame
from qadv_qiskit.numerics.quadratics import as_matrices, relax
from qadv_qiskit.numerics.rows import Array

KEPT_CUTS = 4
_ROUNDS, _CUT_STEPS, _PROJECTIONS = 2, 6, 4
# An ellipsoid round a raw box touches it exactly if its weights follow the direction. Keeping them
# above a floor, relative to their usual size, gives up a little of that for more curvature.
_FLOORS = (0.15, 0.6)


def feature_ranges(problem: Problem) -> tuple[Array, Array]:
    """The least and greatest value of each preprocessed feature in each row's threat."""
    rows, threat, space = problem.rows, problem.threat, problem.model.preprocessing
    if space.matrix is None:
        return threat.box(rows)
    low, high = space.apply(rows), space.apply(rows)
    for feature, direction in enumerate(space.matrix):
        directions = np.broadcast_to(direction, rows.shape)
        low[:, feature] -= threat.support(rows, -directions).gain
        high[:, feature] += threat.support(rows, directions).gain
    return low, high


class _Ellipsoid(NamedTuple):
    """(move − centre)ᵀ·inverse·(move − centre) ≤ 1, where `inverse` is that of `shape`."""

    centre: Array
    shape: Array
    inverse: Array


class Reach:
    """What the threat can do to the `free` preprocessed features of each row.

    Attributes:
        origins: The preprocessed rows.
        is_box: Whether the set is exactly a box.
        work: The time to bound a minorant on one box, in multiply-adds.
    """

    def __init__(self, problem: Problem, free: Array) -> None:
        self._rows, self._threat, self._free = problem.rows, problem.threat, free
        self._space = problem.model.preprocessing
        self.origins = self._space.apply(problem.rows)
        selection = (free[:, None] == np.arange(self.origins.shape[1])).astype(float)
        self._matrix = self._space.pull_back(selection)
        used = self._matrix != 0
        only_scales = (used.sum(axis=0) <= 1).all() and (used.sum(axis=1) <= 1).all()
        self.is_box = bool(self._threat.is_box and only_scales)
        self.work = 3e6 + 300.0 * len(free) ** 2
        if not self.is_box:
            self.work += 1e7 + 1e3 * len(free) ** 3 + 2e3 * self._matrix.size
        low, high = self._threat.box(self._rows)
        self._raw_middle, self._raw_half = frame(low - self._rows, high - self._rows)
        self._axes = self._threat.ball(self._rows)

    @cached_property
    def _lift(self) -> Array:
        """From a move to the shortest raw move that makes it."""
        return np.linalg.pinv(self._matrix, rcond=1e-10).T

    def no_cuts(self, count: int) -> Array:
        """Room for each box's cuts: a normal n, and then the most that n·move can be."""
        cuts = np.zeros((count, 0 if self.is_box else KEPT_CUTS, len(self._free) + 1))
        cuts[..., -1] = 1.0
        return cuts

    def _support(self, rows: Array, normals: Array) -> tuple[Array, Array]:
        """The cut with each normal, and a raw move that about reaches it."""
        threat = self._threat.for_rows(rows)
        gain, move = threat.support(self._rows[rows], normals @ self._matrix)
        return np.column_stack([normals, gain + 1e-12 * np.abs(gain)]), move

    def _ellipsoid(self, rows: Array, normals: Array, raw_move: Array, floor: float) -> _Ellipsoid:
        """One that holds the set, and nearly touches it where `raw_move` does.

        Any sum, with positive weights, of the ball's inequality and of those for each side of the
        raw box is an ellipsoid that holds the threat. These weights are the multipliers that make
        `raw_move` the best move.
        """
        middle, half = self._raw_middle[rows], self._raw_half[rows]
        direction = normals @ self._matrix
        lengths = np.linalg.norm(self._matrix, axis=0)
        pull, of_ball, on_ball = np.abs(direction), np.zeros((len(rows), 1)), np.zeros(1)
        if self._axes is not None:
            on_ball = 1 / np.maximum(self._axes[rows], 1e-100) ** 2
            push = np.abs(raw_move) * on_ball
            ratios = np.divide(pull, push, out=np.full(pull.shape, np.inf), where=push * pull > 0)
            of_ball = np.nan_to_num(ratios.min(axis=1, keepdims=True), posinf=0.0)
            pull = np.maximum(pull - of_ball * push, 0)
        usual = np.vecdot(pull, half) / (half @ lengths + 1e-300)
        of_sides = (np.maximum(pull, floor * usual[:, None] * lengths) + 1e-150) / half
        weights = of_sides + of_ball * on_ball
        centre = middle * (of_sides / weights)
        level = of_ball[:, 0] + np.vecdot(of_sides, half**2 - middle * (middle - centre))
        variances = level[:, None] * (1 + 1e-9) / weights
        shape = (variances[:, None] * self._matrix) @ self._matrix.T
        diagonal = np.einsum("bii->bi", shape)
        diagonal += 1e-6 * diagonal + 1e-150  # which only widens it, and keeps it well conditioned
        return _Ellipsoid(centre @ self._matrix.T, shape, np.linalg.inv(shape))

    def _separate(self, rows: Array, points: Array, normals: Array, like: _Ellipsoid) -> Array:
        """Normals turned so that their cuts leave `points` further outside, by ascent."""
        best, best_excess = normals.copy(), np.full(len(rows), -np.inf)
        step = np.ones(len(rows))
        for _ in range(_CUT_STEPS):
            length = np.sqrt(np.vecdot(normals, np.matvec(like.shape, normals))) + 1e-300
            normals = normals / length[:, None]
            cut, raw_move = self._support(rows, normals)
            excess = np.vecdot(normals, points) - cut[:, -1]
            better = excess > best_excess
            best[better], best_excess[better] = normals[better], excess[better]
            step = np.where(better, step, step / 2)
            gap = points - raw_move @ self._matrix.T
            normals = normals + step[:, None] * np.matvec(like.inverse, gap)
        return best

    def tighten(self, boxes: Boxes, minorants: Minorants, bounds: Bounds) -> None:
        """Hold the open boxes' bounds to the threat, and give those boxes new cuts."""
        if self.is_box:
            return
        objectives = as_matrices(*minorants.terms())
        centres, halves = frame(boxes.low, boxes.high)
        centres -= self.origins[np.ix_(boxes.row, self._free)]
        fresh = ~np.any(boxes.cuts[:, 0, :-1], axis=1, keepdims=True)
        normals = np.where(fresh, -minorants.gradient / halves, boxes.cuts[:, 0, :-1])
        for _ in range(_ROUNDS):
            if not len(index := np.flatnonzero(bounds.bound <= 0)):
                return
            rows, centre, half = boxes.row[index], centres[index], halves[index]
            newest, raw_move = self._support(rows, normals[index])
            boxes.cuts[index, 0] = newest
            ellipsoids = [self._ellipsoid(rows, normals[index], raw_move, f) for f in _FLOORS]
            constraints = _constraints(boxes.cuts[index], ellipsoids, centre, half)
            found = relax(objectives[index], 1, constraints)
            point = found.point.clip(-1, 1)
            bounds.tighten(index, Bounds(found.bound, point, found.low, found.high))

            going = bounds.bound[index] <= 0
            index, point, centre, half = index[going], point[going], centre[going], half[going]
            combined = np.einsum("bc,bcij->bij", found.multipliers[going], constraints[going])
            outward = (np.matvec(combined[:, :-1, :-1], point) + combined[:, :-1, -1]) / half
            like = _Ellipsoid(*(part[going] for part in ellipsoids[-1]))
            normals[index] = self._separate(rows[going], centre + half * point, outward, like)
            boxes.cuts[index, 1:] = boxes.cuts[index, :-1]
            boxes.cuts[index, 0] = self._support(rows[going], normals[index])[0]

    def candidates(self, boxes: Boxes, minorants: Minorants, bounds: Bounds) -> tuple[Array, Array]:
        """Raw points of the threat at which the margin may be least, and the box of each."""
        origins, threat = self._rows[boxes.row], self._threat.for_rows(boxes.row)
        centre, half = frame(boxes.low, boxes.high)
        wanted = np.clip(centre + half * bounds.point, boxes.low, boxes.high)
        own = self.origins[np.ix_(boxes.row, self._free)]

        def towards_wanted(points: Array) -> Array:
            missing = wanted - own - (points - origins) @ self._matrix.T
            return threat.project(origins, points + missing @ self._lift, self._space)

        if self.is_box:
            return np.arange(len(boxes)), towards_wanted(origins)
        point = bounds.point
        for _ in range(2):  # to the edge of the threat, down the estimate's gradient
            gradient = minorants.gradient + 2 * np.matvec(minorants.square, point)
            raw_move = self._support(boxes.row, -gradient / half)[1]
            point = np.clip((own + raw_move @ self._matrix.T - centre) / half, -1, 1)
        on_edge = nearest = threat.project(origins, origins + raw_move, self._space)
        for _ in range(_PROJECTIONS):
            nearest = towards_wanted(nearest)
        return np.tile(np.arange(len(boxes)), 2), np.vstack([on_edge, nearest])


def _constraints(cuts: Array, ellipsoids: list[_Ellipsoid], centre: Array, half: Array) -> Array:
    """The cuts and the ellipsoids, as quadratics in the coordinates of each box."""
    normals, gains = cuts[..., :-1], cuts[..., -1]
    parts = [as_matrices(np.matvec(normals, centre) - gains, normals * half[:, None])]
    for ellipsoid in ellipsoids:
        offset = centre - ellipsoid.centre
        image = np.matvec(ellipsoid.inverse, offset)
        square = ellipsoid.inverse * half[:, :, None] * half[:, None]
        parts.append(as_matrices(np.vecdot(offset, image) - 1, 2 * image * half, square)[:, None])
    return np.concatenate(parts, axis=1)
