"""The margin under rotations of each qubit, as a polynomial.

A rotation by at most the angle θ is a multiple of 1 − i·t·u·σ, with t = tan(θ/2) and |u| ≤ 1. Only
the sign of the margin matters, so the state need not be normalised. It is then φ = Σ pⱼ, where pⱼ
sums each word of j letters times its Pauli string on the state. The margin is Σ ⟨pᵢ|M|pⱼ⟩. Its
terms up to degree 2·level are kept exactly. Each other pair is bounded by the norm of its block of
the matrix, and that is taken off the constant. At the level of the number of qubits, nothing is
left out.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import combinations
from math import comb, sqrt, tan
from typing import NamedTuple

import numpy as np

from qadv_qiskit.certificates.local_unitary.squares import monomial_numbers, squares, words
from qadv_qiskit.numerics.rotations import PAULIS
from qadv_qiskit.numerics.rows import Array, chunks

_CHUNK_AMPLITUDES = 1 << 20
_ROUNDING = 1e-10


class Observable(NamedTuple):
    """M, as a function on rows of amplitudes, and a bound on its norm."""

    apply: Callable[[Array], Array]
    norm: float


def word_count(qubits: int, length: int) -> int:
    """How many words have exactly this length."""
    return comb(qubits, length) * 3**length


def _strings(vectors: Array, length: int) -> Iterator[Array]:
    """Each word's product of −iσ on the vectors, in the order of `words`, as flat rows."""
    for support in combinations(range(vectors.shape[1].bit_length() - 1), length):
        moved = vectors.reshape(1, -1)
        for qubit in support:
            split = moved.reshape(len(moved), 1, -1, 2, 1 << qubit)
            low, high = split[..., :1, :], split[..., 1:, :]
            matrices = -1j * PAULIS[:, None, :, :, None]
            moved = matrices[..., 0, :] * low + matrices[..., 1, :] * high
            moved = moved.reshape(-1, vectors.size)
        yield moved


def _norm(matrix: Array) -> float:
    """The largest singular value of a wide matrix."""
    return sqrt(max(np.linalg.eigvalsh(matrix @ matrix.T)[-1], 0))


def _blocks(
    observable: Observable, vectors: Array, level: int
) -> tuple[dict[tuple[int, int], Array], list[float]]:
    """Re⟨left|M|right⟩ for words of i ≤ level and i ≤ j ≤ 2·level letters, by (i, j).

    Also, for each i, the norm of the map from the values of those words to pᵢ.
    """
    qubits = vectors.shape[1].bit_length() - 1
    counts = [word_count(qubits, j) for j in range(min(2 * level, qubits) + 1)]
    blocks = {
        (i, j): np.zeros((counts[i], counts[j]))
        for i in range(level + 1)
        for j in range(i, len(counts))
    }
    grams = [np.zeros((count, count)) for count in counts[: level + 1]]
    for part in chunks(len(vectors), _CHUNK_AMPLITUDES // (counts[level] * vectors.shape[1])):
        images = []
        for i, gram in enumerate(grams):
            left = np.concatenate(list(_strings(vectors[part], i)))
            gram += left.view(float) @ left.view(float).T
            image = observable.apply(left.reshape(-1, vectors.shape[1]))
            images.append(np.ascontiguousarray(image).reshape(left.shape).view(float))
        for j in range(len(counts)):
            for place, right in enumerate(_strings(vectors[part], j)):
                columns = slice(place * len(right), (place + 1) * len(right))
                for i, image in enumerate(images[: j + 1]):
                    blocks[i, j][:, columns] += image @ right.view(float).T
    return blocks, [sqrt(np.linalg.eigvalsh(gram)[-1]) for gram in grams]


@lru_cache(maxsize=64)
def _places(qubits: int, level: int, i: int, j: int) -> Array:
    """The place among the monomials of each entry of a block."""
    numbers = monomial_numbers(words(qubits, i), words(qubits, j))
    return np.searchsorted(squares(qubits, level).monomials, numbers.ravel())


def margin_polynomial(observable: Observable, vectors: Array, angle: float, level: int) -> Array:
    """The coefficients of a polynomial that is below ⟨φ|M|φ⟩ on the whole threat.

    Args:
        vectors: Rows of amplitudes whose projectors add up to the state.
        angle: Less than π.
    """
    qubits, tangent = vectors.shape[1].bit_length() - 1, tan(angle / 2)
    blocks, gains = _blocks(observable, vectors, level)
    # j·pⱼ sums, over the qubits, one rotation's generator on the pⱼ₋₁ of the others.
    for j in range(level + 1, qubits + 1):
        gains.append(gains[-1] * sqrt(qubits / j))
    lengths = [tangent**j * sqrt(comb(qubits, j)) for j in range(qubits + 1)]

    coefficients = np.zeros(len(squares(qubits, level).monomials))
    for j in range(qubits + 1):
        for i in range(j + 1):
            both_ways = 1 if i == j else 2
            if i + j <= 2 * level:
                terms = both_ways * tangent ** (i + j) * blocks[i, j].ravel()
                coefficients += np.bincount(_places(qubits, level, i, j), terms, len(coefficients))
                continue
            known = (i, j) in blocks
            norm = _norm(blocks[i, j]) if known else observable.norm * gains[i] * gains[j]
            coefficients[0] -= both_ways * norm * lengths[i] * lengths[j]
    coefficients[0] -= _ROUNDING * observable.norm * float(np.dot(gains, lengths)) ** 2
    return coefficients
