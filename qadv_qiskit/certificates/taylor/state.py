"""The state over a box as a polynomial, and how one data layer changes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qadv_qiskit.certificates.taylor import monomials
from qadv_qiskit.certificates.taylor.angles import AnglePolynomials
from qadv_qiskit.certificates.taylor.circuit import DataLayer, Segment
from qadv_qiskit.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Generator:
    """−iE(t), the change of a layer's phases over a box, with E = E₁ + E₂ linear and quadratic.

    Attributes:
        features: Those that the layer takes.
        linear: The diagonal that goes with each of them, (features, boxes, amplitudes).
        pairs: The monomials of E₂, by number.
        quadratic: The diagonal that goes with each of those.
        curvature: The size of E₂.
        shares, envelope: For each amplitude j, |E₁(t)ⱼ| ≤ envelopeⱼ·√(Σ sharesₐ·tₐ²).
    """

    features: Array
    linear: Array
    pairs: Array
    quadratic: Array
    curvature: Array
    shares: Array
    envelope: Array

    @classmethod
    def of(
        cls,
        layer: DataLayer,
        angles: AnglePolynomials,
        features: Array,
        state: Array,
        curvature: Array,
    ) -> Generator:
        """The layer's generator. E₂ is left out if its `curvature` is given as zero."""
        positions = layer.stage.positions
        linear = angles.linear[np.ix_(positions, features)].transpose(1, 2, 0) @ layer.generators
        # A global phase is free. Taking out the mean makes E₁ shortest on the state.
        chances = state.real**2 + state.imag**2
        linear -= np.vecdot(linear, chances)[..., None]

        squares = linear**2
        heights = np.sqrt(squares.mean(axis=2)) + 1e-150
        heights /= heights.sum(axis=0)
        shares = np.zeros_like(curvature)
        shares[:, features] = heights.T
        envelope = np.sqrt(np.einsum("fbn,fb->bn", squares, 1 / heights))  # Cauchy-Schwarz

        terms = np.flatnonzero(np.isin(angles.terms[0], positions) if curvature.any() else [])
        term_angles, *term_features = angles.terms[:, terms]
        pairs, places = np.unique(monomials.pair_number(*term_features), return_inverse=True)
        by_angle = np.zeros((len(pairs), len(chances[0]), len(positions)))
        by_angle[places, :, np.searchsorted(positions, term_angles)] = angles.quadratic[terms]
        quadratic = -1j * (by_angle @ layer.generators)
        return cls(features, -1j * linear, pairs, quadratic, curvature, shares, envelope)

    def size_of(self, vectors: Array) -> Array:
        """The size of Σ tₐ·vector, for a vector for each of the layer's features."""
        size = np.zeros_like(self.shares)
        size[:, self.features] = monomials.size(vectors, 1, len(vectors))
        return size

    def weigh(self, vectors: Array) -> Array:
        """The vectors times the envelope of E₁."""
        return (vectors.view(float) * self.envelope.repeat(2, axis=1)).view(complex)


def _padded(vectors: Array, count: int) -> Array:
    if len(vectors) == count:
        return vectors
    padded = np.zeros((count, *vectors.shape[1:]), complex)
    padded[: len(vectors)] = vectors
    return padded


class StatePolynomial:
    """p₀ + Σ tₐ·first[a] + Σ pair·second[pair], on the features that have been met so far."""

    def __init__(self, order: int, boxes: int, amplitudes: int) -> None:
        self._order = order
        self._centre = self.first = self.second = np.zeros((0, boxes, amplitudes), complex)

    def advance(self, segment: Segment, table: Array, centre: Array) -> None:
        """Apply a fixed segment and a layer's phases at the centre, which take p₀ to `centre`."""
        self._centre = centre
        self.first, self.second = segment.apply(self.first), segment.apply(self.second)
        self.first *= table
        self.second *= table

    def turn(self, generator: Generator) -> Iterator[tuple[int, Array]]:
        """Apply exp(−iE) to this order. On the way, give each control point of the highest terms.

        They are numbered from 0 to the order. Those that are zero may be left out. Each is only
        valid until the next is asked for.
        """
        features, linear = generator.features, generator.linear
        known = len(self.first)
        width = max(known, features[-1] + 1)
        change = linear * self._centre
        if known:
            yield 0, self.second if self._order == 2 else self.first
        if self._order == 2:
            self.second = _padded(self.second, monomials.count(width, 2))
            if known or len(generator.pairs):
                half = np.zeros_like(self.second)  # of −iE₁p₁ − iE₂p₀
                half[generator.pairs] = generator.quadratic * (self._centre / 2)
                for feature, diagonal in zip(features, linear / 2, strict=True):
                    half[monomials.pair_number(feature, np.arange(known))] += diagonal * self.first
                self.second += half
                yield 1, self.second
                self.second += half
            for place, feature in enumerate(features):  # −E₁²p₀/2
                products = linear[place] * change[: place + 1]
                products[place] /= 2
                self.second[monomials.pair_number(feature, features[: place + 1])] += products
        self.first = _padded(self.first, width)
        self.first[features] += change
        yield self._order, self.second if self._order == 2 else self.first
