"""The best estimate of a symmetric matrix from noisy columns, some of them missing.

Entries (i, j) and (j, i) are pooled by their precision. The result is then the posterior mean
under a Gaussian prior that is fitted to the same measurements, and to nothing else. It has three
parts:

- Amplitudes are ranked by their weight in the rows, and put in bands of doubling size. The entries
  between two bands share one variance.
- A circuit of limited depth entangles the halves of its register only so much, so the blocks of
  the matrix are correlated. That lends strength to the blocks which had few shots.
- Within the rows' leading principal directions, where a trained classifier keeps its largest
  values, nothing is shrunk.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from qadv_qiskit.numerics.rows import Array

_LEADING = 8  # principal directions that are not shrunk
_FIRST_BAND = 2
_STANDS_OUT = 36.0  # the squared standard score past which an entry is larger than its band
_LEAST_CORRELATED_SIZE = 64  # smaller matrices have too few blocks to learn a correlation from
_CORRELATION_ROUNDS = 2
_UNDERSTATEMENT = 1.5  # how much weaker correlations look in an estimate that has been shrunk
_LEAST_EIGENVALUE = 0.1
Covariance = Callable[[Array], Array]


def pool(columns: Array, precision: Array) -> tuple[Array, Array]:
    """The weighted mean of each entry and its mirror image, and the precision of that mean."""
    weighted, total = columns * precision, precision + precision.T
    mean = np.divide(weighted + weighted.T, total, out=np.zeros_like(total), where=total > 0)
    np.fill_diagonal(total, precision.diagonal())  # these were measured once, not twice
    return mean, total


def _noise(precision: Array) -> Array:
    """The variance of each measurement, with zero where there is none."""
    return np.divide(1, precision, out=np.zeros_like(precision), where=precision > 0)


def _band_variances(values: Array, precision: Array, weights: Array) -> Array:
    """The prior variance of each entry: its band's, by maximum likelihood."""
    size = len(values)
    ranks = np.argsort(np.argsort(-weights, kind="stable"))
    bands = np.frexp(ranks // _FIRST_BAND)[1]
    count = bands.max() + 1
    groups = bands[:, None] * count + bands
    np.fill_diagonal(groups, count**2 + bands)
    noise = _noise(precision)
    # A column of a unitary has norm one, so 1/size is the guess for a band with no data.
    variances = np.full_like(values, 1 / size)
    for _ in range(10):
        information = (precision / (1 + variances * precision)) ** 2
        total = np.bincount(groups.ravel(), information.ravel()) + size**2
        excess = np.bincount(groups.ravel(), (information * (values**2 - noise)).ravel()) + size
        # One standard error is added, so that a band never claims to be known for free.
        variances = (np.maximum(excess / total, 0) + total**-0.5)[groups]
    return np.maximum(variances, values**2 - _STANDS_OUT * noise)


def _as_blocks(matrix: Array, count: int) -> Array:
    """The matrix cut into count × count blocks, each flattened into a row."""
    side = len(matrix) // count
    return matrix.reshape(count, side, count, side).swapaxes(1, 2).reshape(count**2, side**2)


def _from_blocks(blocks: Array, count: int, size: int) -> Array:
    side = size // count
    return blocks.reshape(count, count, side, side).swapaxes(1, 2).reshape(size, size)


def _block_correlation(scores: Array, count: int) -> Array:
    """The correlation between the count × count blocks of a matrix of standard scores."""
    blocks = _as_blocks(scores, count)
    correlation = _UNDERSTATEMENT * blocks @ blocks.T / blocks.shape[1]
    np.fill_diagonal(correlation, 1)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    return (vectors * np.maximum(eigenvalues, _LEAST_EIGENVALUE)) @ vectors.T


def _block_covariance(estimate: Array, variances: Array) -> Covariance:
    """A prior with these variances, whose blocks are correlated as those of `estimate` are."""
    size, spread = len(estimate), np.sqrt(variances)
    middle = 1 << (size.bit_length() - 1) // 2
    cuts = {count: _block_correlation(estimate / spread, count) for count in (middle // 2, middle)}

    def apply(matrix: Array) -> Array:
        parts = [
            _from_blocks(correlation @ _as_blocks(spread * matrix, count), count, size)
            for count, correlation in cuts.items()
        ]
        return spread * np.mean(parts, axis=0)

    return apply


def _posterior_mean(values: Array, precision: Array, prior: Covariance, variances: Array) -> Array:
    """K·(K + noise)⁻¹·values for the prior covariance K, by conjugate gradients."""
    root, shape = np.sqrt(precision), (values.size, values.size)
    diagonal = (1 + variances * precision).ravel()

    def system(flat: Array) -> Array:
        return flat + (root * prior(root * flat.reshape(values.shape))).ravel()

    solution, _ = cg(
        LinearOperator(shape, system, dtype=float),
        (root * values).ravel(),
        rtol=1e-6,
        maxiter=200,
        M=LinearOperator(shape, lambda flat: flat / diagonal, dtype=float),
    )
    return prior(root * solution.reshape(values.shape))


def _leading_part(values: Array, precision: Array, directions: Array) -> Array:
    """The matrix within `directions` that fits the measurements best."""
    size, count = directions.shape
    # Past this precision an entry's own size, and not its noise, limits what it says of the fit.
    weights = precision / (1 + precision / size)
    pairs = (directions[:, :, None] * directions[:, None, :]).reshape(size, count**2)
    normal = _as_blocks(pairs.T @ weights @ pairs, count)
    moments = directions.T @ (weights * values) @ directions
    core = np.linalg.solve(normal + np.eye(count**2), moments.ravel())
    return directions @ core.reshape(count, count) @ directions.T


def denoise(columns: Array, precision: Array, moments: Array) -> tuple[Array, Array]:
    """The estimate of a symmetric matrix, and the variance of each of its entries.

    Args:
        columns: What was measured, (size, size).
        precision: One over the variance of each entry; zero where nothing was measured.
        moments: The mean of u·uᵀ over the rows that the matrix is for.
    """
    values, precision = pool(columns, precision)
    measured, noise = precision > 0, _noise(precision)
    if len(values) <= _LEADING:
        return values, np.where(measured, noise, 1 / len(values))
    directions = np.linalg.eigh(moments)[1][:, -_LEADING:]
    leading = _leading_part(values, precision, directions)
    rest = np.where(measured, values - leading, 0.0)
    variances = _band_variances(rest, precision, moments.diagonal())
    estimate = rest * variances * precision / (1 + variances * precision)
    for _ in range(_CORRELATION_ROUNDS if len(values) >= _LEAST_CORRELATED_SIZE else 0):
        prior = _block_covariance(estimate, variances)
        estimate = _posterior_mean(rest, precision, prior, variances)
    estimate += leading
    # The error of keeping an entry or of dropping it, whichever is less. The posterior variance
    # is up to half of that, but errors of shrinkage add up over entries in a way that it misses.
    unshrunk = (directions**2).sum(axis=1)
    dropping = variances + np.outer(unshrunk, unshrunk) * noise
    return (estimate + estimate.T) / 2, np.where(measured, np.minimum(noise, dropping), variances)
