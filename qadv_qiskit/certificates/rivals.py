"""Cheap lower bounds on how far a state is from losing to each rival class.

For the margin's form B and any t in (0, −1/λ_min), 1 − u·(I + t·B)⁻¹·u bounds that infidelity from
below, as in `secular`. A few Lanczos steps from u give the first moments of B, and the Gauss-Radau
rule with a node at or under λ_min turns those into a bound that is still sound. A rival whose bound
is past a state that has been found needs no eigendecomposition.
"""

import numpy as np

from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks, dots, norms, unit

_CHUNK_VALUES = 1 << 19
_BISECTIONS = 16
# The node lies this far under the eigenvalues, as a share of the outputs' size, and a bound is
# lowered by as much. Both are far more than rounding or a tie could change.
_SLACK = 1e-6


def _radau_diagonal(diagonal: Array, squares: Array, node: Array) -> Array:
    """The Lanczos matrices' diagonals, with one more entry that makes `node` an eigenvalue."""
    last = np.zeros_like(node)
    for entry, square in zip(diagonal, squares, strict=True):
        last = square / (entry - node - last)
    return np.vstack([diagonal, node + last])


def _dual(t: Array, diagonal: Array, squares: Array) -> Array:
    """1 − e₁·(I + t·T)⁻¹·e₁ for tridiagonal matrices T, as a continued fraction."""
    pivot = 1 + t * diagonal[-1]
    for entry, square in zip(diagonal[-2::-1], squares[::-1], strict=True):
        pivot = 1 + t * entry - t**2 * square / pivot
    return 1 - 1 / pivot


def _radau_bound(diagonal: Array, squares: Array, node: Array) -> Array:
    """The dual, which is concave, near its best t. Arrays are (steps, contests)."""
    diagonal = _radau_diagonal(diagonal, squares, node)
    low, high = np.zeros_like(node), -1 / node
    for _ in range(_BISECTIONS):
        t = (low + high) / 2
        rising = _dual(t * (1 + 1e-6), diagonal, squares) > _dual(t, diagonal, squares)
        low, high = np.where(rising, t, low), np.where(rising, high, t)
    return _dual(low, diagonal, squares) - _SLACK


class RivalBounds:
    """Bounds for unit rows that the model assigns to `targets`. Its outputs have these `forms`."""

    def __init__(self, model: Model, forms: Array, units: Array, targets: Array) -> None:
        self._model, self._forms, self._units, self._targets = model, forms, units, targets
        self._least, self._greatest = np.linalg.eigvalsh(forms)[:, [0, -1]].T

    def after(self, steps: int, wanted: Array) -> Array:
        """The bounds from so many Lanczos steps, (rows, classes); infinite where not `wanted`."""
        bounds, (rows, rivals) = np.full(wanted.shape, np.inf), np.nonzero(wanted)

        def work(part: slice) -> None:
            weights = self._model.decision.contrast(self._targets[rows[part]], rivals[part])
            weights = weights / (self._model.readout.scale or 1.0)
            floor = np.minimum(weights * self._least, weights * self._greatest).sum(axis=1)
            diagonal, couplings = self._lanczos(weights, self._units[rows[part]], steps)
            node = np.minimum(floor, 0) - _SLACK
            bounds[rows[part], rivals[part]] = _radau_bound(diagonal, couplings**2, node)

        each(work, chunks(len(rows), _CHUNK_VALUES // max(self._units.shape[1], len(self._forms))))
        return bounds

    def _images(self, weights: Array, vectors: Array) -> Array:
        """B·v for each row v, with B made of that row's weights on the outputs."""
        images = np.zeros_like(vectors)
        for form, column in zip(self._forms, weights.T, strict=True):
            rows = np.flatnonzero(column)
            found = vectors[rows].reshape(-1, len(form)) @ form.T
            images[rows] += column[rows, None] * found.reshape(-1, vectors.shape[1])
        return images

    def _lanczos(self, weights: Array, units: Array, steps: int) -> tuple[Array, Array]:
        """The diagonal and the couplings of each B in the Krylov basis of its row."""
        diagonal, couplings = np.empty((2, steps, len(units)))
        basis = [units]
        for step in range(steps):
            image = self._images(weights, basis[-1])
            diagonal[step] = dots(basis[-1], image).real
            for earlier in reversed(basis):
                image -= dots(earlier, image)[:, None] * earlier
            couplings[step] = norms(image)
            basis.append(unit(image))
        return diagonal, couplings
