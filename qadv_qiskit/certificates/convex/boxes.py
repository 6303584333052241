"""The certifier for amplitude encoding under a threat that lies in a box, such as Linf or L2.

The margin against a rival has the sign of a quadratic in the raw row. Rows go through these stages,
and leave as soon as they are proved or broken:

1. A convex bound whose multipliers all rows share, then a short attack.
2. Multipliers for each row, from its semidefinite relaxation, then an attack from that relaxation.
3. The same with products of distances to the faces of the box.
4. Branching, which pays only where there are few features.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qadv_qiskit.certificates.convex import products
from qadv_qiskit.certificates.convex.bound import convexified, lower_bounds, shared_multipliers
from qadv_qiskit.certificates.convex.hessian import ROUNDING, Hessian
from qadv_qiskit.certificates.convex.ledger import Ledger, has_dense_forms
from qadv_qiskit.certificates.convex.regions import Regions
from qadv_qiskit.certificates.convex.relaxation import Relaxed, descend, roundings, with_spread
from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks, dots, norms
from qadv_qiskit.progress import tracked

_CHUNK_ENTRIES = 1 << 16
_RANK, _RELAXATION_STEPS = 8, 200
_ROUNDINGS, _ATTACK_STEPS = 8, 40
_BRANCHING_FEATURES, _DEFAULT_BOXES = 64, 128
_EFFORT_OF_PRODUCTS = 32  # stage 3 costs about as much as that many boxes


class _Coordinates:
    """The features that can move, each in units of about how far it can."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._rows = ledger, ledger.problem.rows
        threat = ledger.problem.threat
        low, high = threat.box(self._rows)
        ball = threat.ball(self._rows)
        sizes = ((high - low) / 2 if ball is None else ball).mean(axis=0)
        self.free = np.flatnonzero((high > low).any(axis=0) & ledger.matrix.any(axis=0))
        self._units = sizes[self.free]
        matrix = ledger.matrix[:, self.free] * self._units
        # Only the margin's sign matters, so it is scaled to suit single precision.
        self._length = max(norms(ledger.states).max(), np.abs(matrix).max(initial=0))
        self.matrix = matrix / self._length

    def regions(self, hessian: Hessian, owners: Array) -> Regions:
        """The threat round some rows."""
        rows, threat = self._rows[owners], self._ledger.problem.threat.for_rows(owners)
        low, high = ((side - rows)[:, self.free] / self._units for side in threat.box(rows))
        ball = threat.ball(rows)
        radius = None if ball is None else (ball[:, self.free] / self._units).max(axis=1)
        states = self._ledger.states[owners] / self._length
        # No sum in the margin has terms larger than these, even where an offset cancels the row.
        moved = norms(states) + norms(np.maximum(-low, high) @ np.abs(self.matrix).T)
        raw = norms(np.abs(rows) @ np.abs(self._ledger.matrix).T) / self._length
        error = ROUNDING * (1 + hessian.form_size) * moved * (moved + raw)
        constant = dots(states @ hessian.form, states)
        return Regions(owners, low, high, radius, constant, states @ hessian.image, error)

    def points(self, owners: Array, moves: Array) -> Array:
        """Raw rows, from moves in these coordinates."""
        points = self._rows[owners]
        points[:, self.free] += moves * self._units
        return points


def _effort(problem: Problem, width: int) -> int:
    """The most boxes for a row and a rival, where `width` features can move."""
    effort = problem.effort
    if effort is None:
        # A search for radii puts every row near its boundary, round after round.
        seeks_radii = problem.threat.for_rows(slice(0)) is not problem.threat
        effort = 0 if seeks_radii and width > _BRANCHING_FEATURES else _DEFAULT_BOXES
    return effort


class _Contest:
    """The stages, for the margin of one class against one rival."""

    def __init__(self, ledger: Ledger, coordinates: _Coordinates, weights: Array) -> None:
        self._ledger, self._coordinates = ledger, coordinates
        self._hessian = Hessian(ledger.form(weights), coordinates.matrix)
        self._width = len(coordinates.free)
        self._effort = _effort(ledger.problem, self._width)
        self._most_boxes = self._effort if self._width <= _BRANCHING_FEATURES else 1

    def _attack(self, regions: Regions, starts: Array) -> None:
        found = descend(self._hessian, regions, starts, _ATTACK_STEPS)
        order = np.argsort(found.values)
        best = order[np.unique(regions.owners[order], return_index=True)[1]]
        best = best[found.values[best] <= regions.error[best]]
        owners = regions.owners[best]
        moves = found.points[best, 0]
        self._ledger.offer(owners, self._coordinates.points(owners, moves))
        # The threat may be smaller than its box, and a lost vote need not change the class.
        self._ledger.unprovable[owners[regions[best].inside_ball(moves)]] = True

    def _in_chunks(self, stage: Callable[[Regions], Array], owners: Array, size: int) -> Array:
        def work(part: slice) -> Array:
            return stage(self._coordinates.regions(self._hessian, owners[part]))

        return np.concatenate(each(work, chunks(len(owners), size)))

    def screen(self, owners: Array) -> Array:
        """Stage 1. Returns the rows that it does not prove."""
        return self._in_chunks(self._screen, owners, _CHUNK_ENTRIES // self._width)

    def _screen(self, regions: Regions) -> Array:
        multipliers = shared_multipliers(self._hessian, regions)
        proved = lower_bounds(self._hessian, regions, multipliers, 0 * regions.low) > 0
        if len(regions := regions[~proved]):
            self._attack(regions, 0 * regions.low[:, None])
        return regions.owners

    def tighten(self, owners: Array) -> Array:
        """Stages 2 to 4. Returns the rows that they do not prove."""
        if not self._effort:
            return owners
        entries = self._width * _RANK * max(1, self._most_boxes // 16)
        return self._in_chunks(self._tighten, owners, _CHUNK_ENTRIES // entries)

    def _tighten(self, regions: Regions) -> Array:
        regions, relaxed = self._relax(regions)
        if self._effort >= _EFFORT_OF_PRODUCTS and self._width <= products.MAX_FEATURES:
            proved = [
                self._proved_by_products(regions[[index]], relaxed.points[[index]])
                for index in range(len(regions))
            ]
            left = ~np.array(proved, bool)
            regions, relaxed = regions[left], relaxed.take(left)
        return self._branch(regions, relaxed)

    def _relax(self, regions: Regions) -> tuple[Regions, Relaxed]:
        """Stage 2. Returns the regions that it does not prove, and their relaxations."""
        proved, relaxed = _proved_by_relaxation(self._hessian, regions)
        regions, relaxed = regions[~proved], relaxed.take(~proved)
        if len(regions):
            repeated = regions[np.repeat(np.arange(len(regions)), _ROUNDINGS)]
            self._attack(repeated, roundings(relaxed.points, _ROUNDINGS))
        return regions, relaxed

    def _proved_by_products(self, region: Regions, points: Array) -> bool:
        """Stage 3."""
        if self._ledger.unprovable[region.owners[0]]:
            return False
        lowered = products.less_products(self._hessian, region, points)
        proved, _ = _proved_by_relaxation(*lowered)
        return bool(proved[0])

    def _branch(self, regions: Regions, relaxed: Relaxed) -> Array:
        """Stage 4: halve each region across the feature on which its bound loses most."""
        spent = np.ones(len(self._ledger.broken), int)
        unproved = np.zeros(len(spent), bool)
        while len(regions):
            spent += 2 * np.bincount(regions.owners, minlength=len(spent))
            stopped = ((spent > self._most_boxes) | self._ledger.unprovable)[regions.owners]
            unproved[regions.owners[stopped]] = True
            if stopped.all():
                break
            spread = np.square(relaxed.points[:, 1:]).sum(axis=1) + 1e-6 * regions.half_width**2
            losses = (relaxed.multipliers.diagonal + 1e-6 * self._hessian.norm) * spread
            halves = regions[~stopped].halves(losses[~stopped].argmax(axis=1))
            regions, relaxed = self._relax(halves)
        return np.flatnonzero(unproved)


def _proved_by_relaxation(hessian: Hessian, regions: Regions) -> tuple[Array, Relaxed]:
    start = with_spread(regions, _RANK)
    relaxed = descend(hessian, regions, start, _RELAXATION_STEPS)
    proved = relaxed.values > 0
    if proved.any():
        hopeful = relaxed.take(proved)
        multipliers = convexified(hessian, hopeful.multipliers)
        bounds = lower_bounds(hessian, regions[proved], multipliers, hopeful.points[:, 0])
        proved[proved] = bounds > 0
    return proved, relaxed


class ConvexBound:
    """Decides amplitude-encoded rows under any threat with a finite box, using its ball if any.

    It takes up to 2,048 amplitudes and 16,384 features, and 512 MB of matrices, one an output.
    `effort` is the most boxes for each row and rival, by default 128, and stage 3 needs at least
    32. Zero stops after stage 1, as a search for radii does by default on more than 64 features.
    Past 64 features no box is split.
    """

    def applies(self, problem: Problem) -> bool:
        """Whether the model and the threat are of that kind and size."""
        if problem.threat.needs_states or not has_dense_forms(problem):
            return False
        return all(np.isfinite(side).all() for side in problem.threat.box(problem.rows))

    def decide(self, problem: Problem) -> Findings:
        """Each row as proved, broken with its example, or neither."""
        ledger = Ledger(problem)
        coordinates = _Coordinates(ledger)
        if not len(coordinates.free):  # no row can move, and each is classified right
            return ledger.findings()
        # Every rival gets its cheap attack before any row is tightened.
        screened = [
            (weights, _Contest(ledger, coordinates, weights).screen(owners))
            for weights, owners in ledger.contests("convex bound")
            if len(owners)
        ]
        for weights, owners in tracked(screened, "tightening", problem.progress):
            owners = owners[~ledger.unprovable[owners]]
            if len(owners):
                ledger.unprovable[_Contest(ledger, coordinates, weights).tighten(owners)] = True
        return ledger.findings()
