"""Proving by sums of squares that a polynomial is positive on a product of balls.

Each qubit q has a vector u_q with |u_q| ≤ 1. A *word* is a product of at most one component from
each qubit. It is written as a letter for each qubit: 0 for none, or 1 to 3. A polynomial of degree
2k, made of products of two words, is positive if it equals

    Σ over sets S of qubits:  Π_{q in S} (1 − |u_q|²) · (a positive definite form in words),

where those words avoid S and have at most k − |S| letters. The forms are found by Douglas-Rachford
splitting, between that linear equation and the positive matrices. It takes about ten steps.
"""

from functools import lru_cache
from itertools import combinations, product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import splu

from qadv_qiskit.numerics.rows import Array

MAX_QUBITS = 18  # a monomial's number has a decimal digit for each
STEPS = 30
# The search aims at forms whose eigenvalues are above a floor, which sinks at each step.
_FLOOR, _SINKING = 1e-3, 0.8
_OVER_RELAXATION = 1.5
_ROUNDING = 1e-9
# The digit for the product of two letters.
_DIGITS = np.array([[0, 1, 2, 3], [1, 4, 5, 6], [2, 5, 7, 8], [3, 6, 8, 9]])


def words(qubits: int, length: int) -> Array:
    """All words of exactly this length, (words, qubits): by their qubits, then by their letters."""
    letters = list(product((1, 2, 3), repeat=length))
    found = []
    for support in combinations(range(qubits), length):
        found.append(np.zeros((len(letters), qubits), int))
        found[-1][:, list(support)] = letters
    return np.concatenate(found)


def monomial_numbers(left: Array, right: Array) -> Array:
    """A number for the product of each left word with each right one. Equal products share it."""
    numbers = np.zeros((len(left), len(right)), np.int64)
    for qubit in range(left.shape[1]):
        numbers += (10**qubit * _DIGITS)[left[:, qubit, None], right[:, qubit]]
    return numbers


class Squares:
    """The sums of squares of degree 2·level. The entries of all the forms make one flat vector.

    Attributes:
        monomials: The number of each monomial, in rising order. The first is the constant.
    """

    def __init__(self, qubits: int, level: int) -> None:
        self._blocks: list[tuple[slice, int]] = []  # where the forms of one size lie, and that size
        numbers, entries, signs, start = [], [], [], 0
        short = np.concatenate([words(qubits, length) for length in range(level + 1)])
        for count in range(level + 1):
            first = start
            allowed = short[np.count_nonzero(short, axis=1) <= level - count]
            for support in combinations(range(qubits), count):
                basis = allowed[~allowed[:, list(support)].any(axis=1)]
                products = monomial_numbers(basis, basis).ravel()
                for letters in product(range(4), repeat=count):  # a term of Π (1 − |u_q|²)
                    squared = zip(support, letters, strict=True)
                    numbers.append(products + sum(10**q * _DIGITS[a, a] for q, a in squared))
                    entries.append(start + np.arange(len(products)))
                    signs.append(np.full(len(products), (-1.0) ** np.count_nonzero(letters)))
                start += len(products)
            self._blocks.append((slice(first, start), len(basis)))
        self.monomials, rows = np.unique(np.concatenate(numbers), return_inverse=True)
        self._collect = csr_array((np.concatenate(signs), (rows, np.concatenate(entries))))
        self._normal = splu((self._collect @ self._collect.T).tocsc())

    def _forms(self, entries: Array) -> list[Array]:
        return [entries[part].reshape(-1, size, size) for part, size in self._blocks]

    def _nearest_exact(self, entries: Array, wanted: Array) -> Array:
        """The nearest forms that add up to the polynomial."""
        return entries + self._collect.T @ self._normal.solve(wanted - self._collect @ entries)

    def _nearest_positive(self, entries: Array, floor: float) -> Array:
        parts = []
        for forms in self._forms(entries):
            values, vectors = np.linalg.eigh(forms)
            parts.append(((vectors * np.maximum(values, floor)[:, None]) @ vectors.mT).ravel())
        return np.concatenate(parts)

    def _is_proof(self, entries: Array, wanted: Array) -> bool:
        """Whether the forms are positive, and add up to the polynomial but for rounding."""
        try:
            for forms in reversed(self._forms(entries)):
                np.linalg.cholesky((forms + forms.mT) / 2 - 1e-12 * np.eye(forms.shape[-1]))
        except np.linalg.LinAlgError:
            return False
        return bool(np.abs(wanted - self._collect @ entries).sum() < _ROUNDING)

    def proves(self, coefficients: Array) -> bool:
        """Whether a proof is found for the polynomial with these coefficients of `monomials`."""
        if coefficients[0] <= 0:
            return False
        wanted = coefficients / np.linalg.norm(coefficients)
        wanted[0] -= _ROUNDING
        entries = self._nearest_exact(np.zeros(self._collect.shape[1]), wanted)
        for step in range(STEPS):
            positive = self._nearest_positive(entries, _FLOOR * _SINKING**step)
            exact = self._nearest_exact(2 * positive - entries, wanted)
            if self._is_proof(exact, wanted):
                return True
            entries += _OVER_RELAXATION * (exact - positive)
        return False


@lru_cache(maxsize=8)
def squares(qubits: int, level: int) -> Squares:
    """`Squares`, built once."""
    return Squares(qubits, level)
