"""Polynomials in the coordinates t of a box, where every |tₐ| ≤ 1, and bounds on their size.

A *size* is a vector s ≥ 0 with an entry for each feature. It bounds a norm N(t) that vanishes at
the centre: N(t)² ≤ (Σ sₐ)·(Σ sₐtₐ²). So N is at most Σ sₐ anywhere in the box, and less towards the
centre. Sizes add, and the product of two norms is at most a sum of squares, Σ κₐtₐ². That keeps
remainders small on a round threat, which never reaches the corners, and shows which feature to
split.
"""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from qadv_qiskit.numerics.rows import Array


def count(features: int, degree: int) -> int:
    """The number of monomials of degree one or two."""
    return features if degree == 1 else features * (features + 1) // 2


def pair_number(first: Array, second: Array) -> Array:
    """The place of tₐ·t_b among the pairs. Those of the first few features come first."""
    larger = np.maximum(first, second)
    return larger * (larger + 1) // 2 + np.minimum(first, second)


@cache
def factors(features: int, degree: int) -> Array:
    """The features in each monomial, (degree, monomials)."""
    return np.arange(features)[None] if degree == 1 else np.array(np.tril_indices(features))


def _shared_out(monomials: Array, features: int) -> Array:
    """A matrix that divides each monomial's weight equally between its factors."""
    return np.mean([np.eye(features)[factor] for factor in monomials], axis=0)


@cache
def _by_feature(features: int, degree: int) -> Array:
    return _shared_out(factors(features, degree), features)


@cache
def _triples(features: int) -> tuple[csr_array, Array]:
    """A matrix that adds up the products tₐ·pair that are the same monomial; and their shares."""
    pairs = factors(features, 2)
    products = np.vstack([np.arange(features).repeat(pairs.shape[1]), np.tile(pairs, features)])
    triples, numbers = np.unique(np.sort(products, axis=0), axis=1, return_inverse=True)
    places = np.arange(products.shape[1])
    return csr_array((np.ones(len(places)), (numbers, places))), _shared_out(triples, features)


def cubic_bound(coefficients: Array) -> Array:
    """κ with |Σ coefficient·tₐ·pair| ≤ Σ κₐtₐ², from (boxes, features, pairs)."""
    collect, shares = _triples(coefficients.shape[1])
    return np.abs(collect @ coefficients.reshape(len(coefficients), -1).T).T @ shares


def overlaps(left: Array, right: Array) -> Array:
    """Re⟨left|right⟩ as (boxes, left, right), for stacks shaped (vectors, boxes, amplitudes)."""
    return left.view(float).transpose(1, 0, 2) @ right.view(float).transpose(1, 2, 0)


def size(vectors: Array, degree: int, features: int) -> Array:
    """The size of Σ monomial(t)·vector, from ‖Σ mₖvₖ‖² ≤ Σ mⱼ²·|Re⟨vⱼ|vₖ⟩|: (boxes, features).

    Vectors that are nearly orthogonal add like a root, which is what makes the bounds tight.
    """
    row_sums = np.abs(overlaps(vectors, vectors)).sum(axis=2)
    squares = row_sums @ _by_feature(features, degree)[: len(vectors)]
    return squares / np.sqrt(largest(squares) + 1e-300)


def largest(sizes: Array) -> Array:
    """The most that the norm can be in the box, as a column."""
    return sizes.sum(axis=1, keepdims=True)


def product(first: Array, second: Array) -> Array:
    """κ such that the product of two norms is at most Σ κₐtₐ². It is a size too."""
    return (largest(first) * second + largest(second) * first) / 2
