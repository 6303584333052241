"""Proportions with their confidence intervals."""

from typing import Any

import numpy as np

from qadv_qiskit.numerics.rows import Array

_Z = 1.959964


def share(flags: Array) -> dict[str, float]:
    """A proportion with its 95% Wilson interval."""
    count, mean = len(flags), float(np.mean(flags))
    weight = _Z**2 / count
    centre = (mean + weight / 2) / (1 + weight)
    reach = _Z * float(np.sqrt(mean * (1 - mean) / count + weight / (4 * count))) / (1 + weight)
    return {"value": mean, "low": max(centre - reach, 0.0), "high": min(centre + reach, 1.0)}


def accuracies(clean: Array, attacked: Array, certified: Array) -> dict[str, Any]:
    """The number of samples, and the three shares of a report."""
    flags = {"clean": clean, "attacked": attacked, "certified": certified}
    return {"samples": len(clean), **{name: share(value) for name, value in flags.items()}}
