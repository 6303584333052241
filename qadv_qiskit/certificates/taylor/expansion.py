"""A Taylor model of the state over a box, and the bound on the margin that follows from it.

In a data layer the state is multiplied by exp(−iE(t)), where E is diagonal and vanishes at the
centre of the box. The state is carried as p₀ + p₁(t) + p₂(t), or to first order only. Call its
highest terms `top`. As the layer is turned on, from s = 0 to 1, the polynomial fails its equation
of motion by E·top(s), so what it leaves out is δ = −i∫ U(1, s)·E·top(s) ds (Duhamel's formula).

That bounds ‖δ‖, but it does more. The margin depends on δ mainly through ⟨δ|M|p₀⟩. Running M·p₀
backwards through the circuit, as for a gradient, gives the leading part of that exactly. So the
margin is known to one order more than the state, at the cost of one more vector.

top(s) is a Bézier curve, so each integral is at most the mean over its control points.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.taylor import monomials
from qadv_qiskit.certificates.taylor.angles import AnglePolynomials, Angles
from qadv_qiskit.certificates.taylor.boxes import Boxes, Minorants
from qadv_qiskit.certificates.taylor.circuit import DataLayer, LayeredCircuit
from qadv_qiskit.certificates.taylor.margins import Margins
from qadv_qiskit.certificates.taylor.monomials import largest, overlaps, product
from qadv_qiskit.certificates.taylor.state import Generator, StatePolynomial
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks

MAX_SECOND_ORDER_FEATURES = 24
MAX_AMPLITUDES = 1 << 23  # in all the vectors of one box
_CHUNK_AMPLITUDES = 1 << 17


def vector_count(features: int, order: int) -> int:
    """How many vectors a polynomial of this order holds."""
    return 1 + sum(monomials.count(features, degree) for degree in range(1, order + 1))


class _Centre(NamedTuple):
    """The centre of each box, just after a data layer."""

    table: Array
    state: Array
    dual: Array


class StateExpansion:
    """Bounds the margins of a unitary circuit.

    Args:
        movable: Which preprocessed features the threat can change.

    Attributes:
        order: That of the state's polynomial: 2, or 1 for many features.
    """

    def __init__(
        self, model: Model, circuit: LayeredCircuit, margins: Margins, movable: Array
    ) -> None:
        self._circuit, self.margins = circuit, margins
        expressions = model.gates.varying
        inputs = np.flatnonzero(movable)
        used = [
            np.intersect1d(expressions.columns[np.isin(expressions.rows, stage.positions)], inputs)
            for stage in circuit.stages.values()
        ]
        # In order of first use, so that early layers carry few vectors.
        self.free = np.array(list(dict.fromkeys(np.concatenate([inputs[:0], *used]))), int)
        places = np.zeros(len(movable), int)
        places[self.free] = np.arange(len(self.free))
        self._features = [np.sort(places[features]) for features in used]
        self.angles = Angles(expressions, model.weights, self.free)

        count = len(self.free)
        small = vector_count(count, 2) * circuit.size <= MAX_AMPLITUDES // 8
        self.order = 2 if small and count <= MAX_SECOND_ORDER_FEATURES else 1
        vectors = vector_count(count, self.order)
        self._chunk = max(1, _CHUNK_AMPLITUDES // (vectors * max(circuit.size, vectors // 2)))
        self.batch = max(2, (1 << 21) // ((expressions.count + count + 1) * (count + 1)))
        per_layer = vectors * (circuit.size * (600 + 2 * vectors) + 40 * vectors)
        self.work = self.angles.work + vectors * circuit.work / 4 + len(used) * per_layer

    def minorants(self, rows: Array, boxes: Boxes) -> Minorants:
        """The bound on each box."""
        return self.of_angles(self.angles.expand(rows, boxes.low, boxes.high), boxes.contest)

    def of_angles(self, angles: AnglePolynomials, contests: Array) -> Minorants:
        """The bound on each box, from the angles' polynomials on it."""

        def work(part: slice) -> Minorants:
            return self._expand(angles.part(part), contests[part])

        return Minorants.join(each(work, chunks(len(contests), self._chunk)))

    def _centres(self, angles: Array, weights: Array) -> tuple[Array, list[_Centre]]:
        """The margin without its bias, and the state and its dual at each layer.

        The dual is (M − margin)·state: a shift of M is free, and this one makes it shortest.
        """
        layers, size = self._circuit.layers, self._circuit.size
        state = np.eye(1, size, dtype=complex)[None]
        tables, states = [], []
        for layer in layers:
            tables.append(np.ascontiguousarray(layer.stage.table(angles).T))
            state = layer.before.apply(state) * tables[-1]
            states.append(state)
        state = np.ascontiguousarray(np.broadcast_to(state, (1, len(weights), size)))
        image = self._circuit.observe(state, weights)
        value = np.vecdot(state, image).real[0]
        duals = [image - value[:, None] * state]
        for layer, table in zip(layers[:0:-1], tables[:0:-1], strict=True):
            duals.append(layer.before.apply(duals[-1] * table.conj(), undo=True))
        return value, [_Centre(*parts) for parts in zip(tables, states, duals[::-1], strict=False)]

    def _expand(self, angles: AnglePolynomials, contests: Array) -> Minorants:
        margins, count = self.margins, len(self.free)
        weights = margins.weights[contests]
        unbiased, centres = self._centres(angles.values, weights)
        value = unbiased + margins.bias[contests]
        state = StatePolynomial(self.order, len(contests), self._circuit.size)
        leftover = _Leftover(self.order, count, len(contests))
        curved = angles.curved()
        # The state is within Σ smoothₐ·tₐ² + Σ roughₐ of the one for polynomial angles.
        smooth, rough = np.zeros((2, len(contests), count))
        for layer, features, centre in zip(
            self._circuit.layers, self._features, centres, strict=True
        ):
            state.advance(layer.before, centre.table, centre.state)
            rough += _phase_bound(layer, angles.rough)
            if not len(features):
                continue
            smooth += _phase_bound(layer, angles.smooth)
            curvature = _phase_bound(layer, curved)
            if self.order == 1:
                smooth, curvature = smooth + curvature, np.zeros_like(curvature)
            generator = Generator.of(layer, angles, features, centre.state, curvature)
            leftover.add_layer(state, generator, centre.dual)

        spread = (margins.highest - margins.lowest)[contests, None]
        depth = np.maximum(value - margins.lowest[contests], 0)[:, None]
        gradient, square, remainder = self._read(state, leftover, weights, unbiased, depth, centres)
        magnitude = 1 + largest(leftover.error)[:, 0] + np.abs(angles.values).sum(axis=0) / 1e4
        return Minorants(
            value,
            gradient,
            square,
            remainder + spread * smooth,
            spread * rough,
            margins.rounding[contests] * magnitude,
        )

    def _read(
        self,
        state: StatePolynomial,
        leftover: _Leftover,
        weights: Array,
        unbiased: Array,
        depth: Array,
        centres: list[_Centre],
    ) -> tuple[Array, Array, Array]:
        """The margin's linear and square terms, and κ for the rest.

        With M shifted by the margin at the centre, and η = p₂ + δ, the change of the margin is
        2⟨p₁|M|p₀⟩ + ⟨p₁|M|p₁⟩ + 2⟨p₂|M|p₀⟩ + 2⟨p₂|M|p₁⟩ + 2⟨δ|M|p₀⟩ + 2⟨δ|M|p₁⟩ + ⟨η|M|η⟩.
        """
        count, dual = len(self.free), centres[-1].dual
        images = self._circuit.observe(state.first, weights) - unbiased[:, None] * state.first
        gradient = 2 * overlaps(dual, state.first)[:, 0]
        square = overlaps(images, state.first)
        remainder = leftover.remainder + 2 * product(
            leftover.error, monomials.size(images, 1, count)
        )
        beyond_first = leftover.error
        if self.order == 1:
            square += leftover.coefficients
        else:
            larger, smaller = monomials.factors(count, 2)
            square[:, larger, smaller] += 2 * overlaps(dual, state.second)[:, 0]
            cubic = leftover.coefficients + 2 * overlaps(images, state.second)
            remainder += monomials.cubic_bound(cubic)
            beyond_first = beyond_first + monomials.size(state.second, 2, count)
        remainder += depth * product(beyond_first, beyond_first)
        return gradient, (square + square.mT) / 2, remainder


def _phase_bound(layer: DataLayer, errors: Array) -> Array:
    """From errors of the angles, (angles, features, boxes), to those of the layer's phases."""
    heights = np.abs(layer.generators).max(axis=1)
    return np.einsum("a,afb->bf", heights, errors[layer.stage.positions])


class _Leftover:
    """What the polynomial leaves out, δ, and its effect on the margin.

    Attributes:
        error: The size of δ.
        coefficients: 2Re⟨δ|M|p₀⟩ is Σ coefficient·tₐ·monomial, to within Σ remainderₐ·tₐ².
    """

    def __init__(self, order: int, features: int, boxes: int) -> None:
        self._order, self._count = order, features
        self.error, self.remainder = np.zeros((2, boxes, features))
        self.coefficients = np.zeros((boxes, features, monomials.count(features, order)))

    def add_layer(self, state: StatePolynomial, generator: Generator, dual: Array) -> None:
        """Take the state through a layer's change of phases, and account for what that drops."""
        order, count = self._order, self._count
        dual_norm = np.linalg.norm(dual[0], axis=1)[:, None]
        moved_dual = generator.linear * dual
        # How far this layer takes the dual from its path at the centre.
        drift = generator.size_of(moved_dual) + generator.curvature * dual_norm
        self.remainder += 2 * product(drift, self.error)

        # E₂ drops E₂·(p₁ + p₂). Each of those is a Bézier curve too.
        curved, carried = generator.curvature.any(), np.zeros_like(self.error)
        if curved:
            carried += monomials.size(state.first, 1, count) / 2
        for place, control in state.turn(generator):
            defect = product(
                generator.shares, monomials.size(generator.weigh(control), order, count)
            )
            defect /= order + 1
            self.error += defect
            self.remainder += 2 * product(drift, defect) * (order + 1 - place) / (order + 2)
            effect = overlaps(moved_dual, control) * (-2 / (order + 1))
            self.coefficients[:, generator.features, : len(control)] += effect
            if curved:
                carried += monomials.size(control, order, count) / (order + 1)
        if curved:
            carried += monomials.size(state.first, 1, count) / 2
            dropped = product(generator.curvature, carried)
            self.error += dropped
            self.remainder += 2 * dual_norm * dropped
