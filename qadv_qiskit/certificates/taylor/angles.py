"""The gate angles over a box of features, as polynomials with a bound on what those leave out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.certificates.taylor.boxes import frame
from qadv_qiskit.circuits.expressions import Expressions, Family
from qadv_qiskit.numerics.intervals import Interval
from qadv_qiskit.numerics.jets import Jet
from qadv_qiskit.numerics.rows import Array

UNBOUNDED = 1e6  # stands for an infinite remainder: no angle that is this unsure proves anything
# A formula in more features than this is not differentiated twice, unless it is quadratic.
MAX_CURVED_FEATURES = 32


class AnglePolynomials(NamedTuple):
    """angle = value + linear·t + Σ quadratic·tₐt_b, at x = centre + half-width·t.

    Attributes:
        values: (angles, boxes).
        linear: (angles, features, boxes).
        quadratic: The coefficient of each term, (terms, boxes).
        terms: The angle and the two features of each term, (3, terms).
        smooth: The error is at most Σ smoothₐ·tₐ² + Σ roughₐ. Both are shaped like `linear`.
        rough: The error where an angle has a kink, a jump or a pole, by the feature to blame.
    """

    values: Array
    linear: Array
    quadratic: Array
    terms: Array
    smooth: Array
    rough: Array

    def part(self, boxes: slice) -> AnglePolynomials:
        """The polynomials on some of the boxes."""
        return AnglePolynomials(*(x if x is self.terms else x[..., boxes] for x in self))

    def curved(self) -> Array:
        """κ such that each angle's quadratic terms are at most Σ κₐtₐ², shaped like `linear`."""
        result = np.zeros(self.linear.shape)
        angles, *pair = self.terms
        for features in pair:
            np.add.at(result, (angles, features), np.abs(self.quadratic) / 2)
        return result


class Angles:
    """A model's data-dependent angles, as functions of some of its features.

    Args:
        expressions: The angles, in the inputs and then the weights.
        free: The inputs that may move, in the order that the polynomials use.

    Attributes:
        work: The time for one box, in multiply-adds.
    """

    def __init__(self, expressions: Expressions, weights: Array, free: Array) -> None:
        self._count, self._weights, self._free = expressions.count, weights, free
        self._places = np.full(expressions.width, -1)
        self._places[free] = np.arange(len(free))
        self._families = [part for whole in expressions.families for part in self._split(whole)]
        self.work = sum(map(self._work, self._families))

    def _moving(self, family: Family) -> dict[int, Array]:
        """For each slot that moves, the place of each member's feature among the free ones."""
        return {slot: row for slot, row in enumerate(self._places[family.variables]) if row[0] >= 0}

    def _work(self, family: Family) -> float:
        slots = self._moving(family)
        per_term = 200 if family.degree(slots) <= 2 else 2e4
        return per_term * len(family.members) * len(slots) * min(len(slots), MAX_CURVED_FEATURES)

    def _split(self, family: Family) -> Iterator[Family]:
        """Families in which each slot moves for all members or for none."""
        _, kinds = np.unique(self._places[family.variables] >= 0, axis=1, return_inverse=True)
        for kind in range(kinds.max() + 1):
            chosen = kinds == kind
            yield Family(family.tree, family.members[chosen], family.variables[:, chosen])

    def expand(self, rows: Array, low: Array, high: Array) -> AnglePolynomials:
        """The polynomials on boxes of the free features. The others stay as in `rows`."""
        boxes = len(rows)
        centres = np.vstack([rows.T, self._weights[:, None].repeat(boxes, axis=1)])
        middle, half_widths = frame(low.T, high.T)
        centres[self._free] = middle
        ranges = Interval(low.T, high.T)
        values = np.empty((self._count, boxes))
        linear, smooth, rough = np.zeros((3, self._count, len(self._free), boxes))
        quadratic, terms = [np.empty((0, boxes))], [np.empty((3, 0), int)]
        for family in self._families:
            members = family.members
            places = self._moving(family)
            is_quadratic = family.degree(places) <= 2
            order = 2 if is_quadratic or len(places) <= MAX_CURVED_FEATURES else 1
            radii = {slot: half_widths[place] for slot, place in places.items()}
            fixed = list(centres[family.variables])
            at_centre = _jet(family, fixed, {slot: fixed[slot] for slot in places}, order)
            values[members] = at_centre.value
            if not places:
                continue
            with np.errstate(all="ignore"):
                if is_quadratic:
                    fit = _exact(at_centre, radii)
                else:
                    moving = {slot: ranges[place] for slot, place in places.items()}
                    fit = _best_fit(at_centre, _jet(family, fixed, moving, order), radii)
            for total, parts in ((linear, fit.linear), (smooth, fit.smooth), (rough, fit.rough)):
                for slot, part in parts.items():
                    total[members, places[slot]] = part
            for (i, j), part in fit.quadratic.items():
                quadratic.append(part)
                terms.append(np.array([members, places[i], places[j]]))
        undefined = ~np.isfinite(values)
        values[undefined] = 0.0
        rough += UNBOUNDED * undefined[:, None]
        return AnglePolynomials(
            values, linear, np.vstack(quadratic), np.hstack(terms), smooth, rough
        )


class _Fit(NamedTuple):
    """One family's part of `AnglePolynomials`, by slot."""

    linear: dict[int, Array]
    quadratic: dict[tuple[int, int], Array]
    smooth: dict[int, Array]
    rough: dict[int, Array]


def _jet(family: Family, fixed: list[Array], moving: dict[int, Any], order: int) -> Jet:
    slots = [Jet.variable(i, moving[i], order) if i in moving else x for i, x in enumerate(fixed)]
    return family.jet(slots)


def _quadratic(jet: Jet) -> dict[tuple[int, int], Any]:
    return jet.quadratic or {}


def _exact(jet: Jet, radii: dict[int, Array]) -> _Fit:
    """The jet in the box's coordinates, which is all there is to a formula of degree two."""
    linear = {slot: term * radii[slot] for slot, term in jet.linear.items()}
    quadratic = {(i, j): term * radii[i] * radii[j] for (i, j), term in _quadratic(jet).items()}
    return _Fit(linear, quadratic, {}, {})


def _drift(on_box: Any, at_centre: Any, factor: Array | float) -> Array:
    """A bound on how far a coefficient strays from its value at the centre, times `factor`."""
    drift = Interval.of(on_box - at_centre).magnitude * factor
    return np.fmin(drift, UNBOUNDED)


def _best_fit(at_centre: Jet, on_box: Jet, radii: dict[int, Array]) -> _Fit:
    """For each angle and box, the polynomial of degree two, one or zero with the least remainder.

    By Taylor's theorem, a polynomial is exact if its highest coefficients are taken at some point
    of the box. The lower degrees serve where a derivative has no bound, as for |x| or √x near zero.
    """
    whole = _exact(at_centre, radii)
    smooth = {slot: np.zeros_like(radius) for slot, radius in radii.items()}
    for (i, j), term in _quadratic(on_box).items():
        drift = _drift(term, _quadratic(at_centre)[i, j], radii[i] * radii[j])
        smooth[i] += drift / 2
        smooth[j] += drift / 2
    of_line = {i: _drift(term, at_centre.linear[i], radii[i]) for i, term in on_box.linear.items()}
    of_constant = _drift(on_box.value, at_centre.value, 1.0)
    errors = np.broadcast_arrays(of_constant, sum(of_line.values()), sum(smooth.values()))
    degree = np.argmin(errors[:2] if on_box.quadratic is None else errors, axis=0)
    degree[errors[0] >= UNBOUNDED] = 0

    # The constant's remainder is blamed on the features along which the angle can change fast.
    blame = {i: of_line.get(i, 0.0) * radius + 1e-100 for i, radius in radii.items()}
    per_blame = of_constant / sum(blame.values())
    return _Fit(
        {slot: np.where(degree > 0, term, 0.0) for slot, term in whole.linear.items()},
        {pair: np.where(degree > 1, term, 0.0) for pair, term in whole.quadratic.items()},
        {slot: np.where(degree > 1, error, 0.0) for slot, error in smooth.items()},
        {i: np.choose(degree, [per_blame * blame[i], of_line.get(i, 0.0), 0.0]) for i in radii},
    )
