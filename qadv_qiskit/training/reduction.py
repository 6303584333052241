"""Uncentred PCA. Centring would put two classes on opposite sides of the origin, and u and −u
are the same state."""

import numpy as np
from scipy.linalg import eigh, svd

from qadv_qiskit.numerics.rows import Array, chunks, unit


def uncentred_components(rows: Array, count: int) -> Array:
    """The `count` orthonormal directions that hold most of the rows' states, strongest first."""
    samples, width = rows.shape
    if samples < width:
        padded = np.vstack([unit(rows), np.zeros((max(count - samples, 0), width))])
        components = svd(padded, full_matrices=False, lapack_driver="gesvd")[2][:count]
    else:
        moments = np.zeros((width, width))
        for part in chunks(samples, max(width, 4096)):
            units = unit(rows[part])
            moments += units.T @ units
        components = eigh(moments, driver="evd")[1].T[::-1][:count]
    # A feature that is zero in every row gets no weight, where rounding would leave it some.
    # Otherwise an attacker who dims all the rest could make any state out of that dust.
    unused = ~rows.any(axis=0)
    components[np.ix_(np.abs(components[:, unused]).max(axis=1, initial=0) < 1e-9, unused)] = 0
    peaks = np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)
    return components * np.sign(peaks)
