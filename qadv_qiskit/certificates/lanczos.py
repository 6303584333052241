"""Certificates without the dense matrix, from a Krylov space grown from each row.

The nearest state (I + t·A)⁻¹·u lies, ever more exactly, in that space. What is left over is
bounded by the residual and the observables' least eigenvalue, so the figure is always sound.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal

from qadv_qiskit.certificates.secular import Nearest, nearest, spectral_bound
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.decisions import Contest
from qadv_qiskit.models.model import TIE, Model
from qadv_qiskit.numerics.rows import Array, chunks, dots, norms, unit

GAP = 1e-8  # between the bound and the example's infidelity, at which a row is done
_MOST_STEPS = 160
_BASIS_BYTES = 512 << 20


def _assess(
    diagonal: Array, couplings: Array, span: tuple[float, float], tie: float, loses_ties: bool
) -> tuple[float, float, Array | None]:
    """A lower bound, its gap to the best example, and that example in the Krylov basis."""
    values, vectors = eigh_tridiagonal(diagonal, couplings[:-1])
    bound = float(spectral_bound(diagonal[:1], span, loses_ties)[0])
    found = nearest(values, vectors[:1], tie, loses_ties)
    if not np.isfinite(found.infidelity[0]):
        return bound, np.inf if np.isfinite(bound) else 0.0, None
    t = found.roots[0]
    if np.isfinite(t) and (floor := 1 + t * span[0]) > -1e-9:
        residual = t * couplings[-1] * (vectors[-1] @ (vectors[0] / (1 + t * values)))
        bound = max(bound, found.infidelity[0] - residual**2 / max(floor, 1e-12))
    example = vectors @ found.states[0]
    return bound, 1 - example[0] ** 2 - bound, example


def _orthogonal(vectors: Array, basis: list[Array]) -> Array:
    for earlier in [*basis[:-3:-1], *basis]:
        vectors = vectors - dots(earlier, vectors)[:, None] * earlier
    return vectors


def _span(model: Model, contest: Contest, like: Array) -> tuple[float, float]:
    """Bounds on the form's eigenvalues. Over real rows, an observable can be constant."""
    probes = unit(np.random.default_rng(0).normal(size=(2, like.shape[1]))).astype(like.dtype)
    images = simulator_for(model).apply(contest.weights, probes)
    constant = float(dots(probes[0], images[0]).real)
    # Random vectors have weight about 1/√width on each eigenvector.
    if norms(images - constant * probes).max() * like.shape[1] ** 0.5 < TIE * model.readout.scale:
        return constant, constant
    return model.readout.span(contest.weights)


def _solve(model: Model, contest: Contest, units: Array, steps: int) -> Nearest:
    span, scale = _span(model, contest, units), model.readout.scale
    result = Nearest(np.zeros(len(units)), units.copy(), np.zeros(len(units)))
    diagonal, couplings = np.zeros((2, len(units), steps))
    basis, active, check = [units], np.arange(len(units)), 4
    random = np.random.default_rng(0)
    for size in range(1, steps + 1):
        image = simulator_for(model).apply(contest.weights, basis[-1])
        diagonal[active, size - 1] = dots(basis[-1], image).real
        image = _orthogonal(image, basis)
        length = norms(image)
        # A space that has closed goes on from a new direction, where the lowest state may lie.
        if (closed := length < 1e-10 * scale).any():
            image[closed] = _orthogonal(random.normal(size=image.shape), basis)[closed]
        couplings[active, size - 1] = np.where(closed, 0, length)
        if size in (check, steps):
            check, going = size + max(2, size // 3), np.ones(len(active), bool)
            for place, row in enumerate(active):
                result.infidelity[row], gap, example = _assess(
                    diagonal[row, :size],
                    couplings[row, :size],
                    span,
                    TIE * scale,
                    contest.loses_ties,
                )
                going[place] = gap > GAP
                if example is not None and (gap <= GAP or size == steps):
                    result.states[row] = example @ np.array([vectors[place] for vectors in basis])
            if not going.any():
                break
            active, image, basis = active[going], image[going], [v[going] for v in basis]
        basis.append(unit(image))
    return result


def lanczos_solutions(
    model: Model, units: Array, targets: Array
) -> Iterator[tuple[Contest, Array, Nearest]]:
    """As `dense_solutions`. Where a row has not converged its infidelity is a lower bound."""
    steps = min(_MOST_STEPS, units.shape[1], _BASIS_BYTES // units[0].nbytes)
    for own in np.unique(targets[targets >= 0]).tolist():
        members = np.flatnonzero(targets == own)
        for contest in model.decision.contests(own):
            for part in chunks(len(members), _BASIS_BYTES // (steps * units[0].nbytes)):
                yield contest, members[part], _solve(model, contest, units[members[part]], steps)
