"""The pictures on the audit page."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from qadv_qiskit.figures.shapes import as_image
from qadv_qiskit.figures.style import as_png
from qadv_qiskit.numerics.rows import Array

_LISTED_FEATURES = 4


def _url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def as_url(figure: Figure) -> str:
    """The figure as a data URL."""
    return _url(as_png(figure, dpi=190))


def _image(values: Array, shape: tuple[int, ...], **colours: Any) -> str:
    buffer = io.BytesIO()
    imsave(buffer, as_image(values, shape), format="png", **colours)
    return _url(buffer.getvalue())


def sample_panels(row: Array, example: Array, shape: tuple[int, ...] | None) -> dict[str, Any]:
    """For images, the row, the change and the example; otherwise the features that changed most.

    The two images share a scale that holds every pixel, so what is drawn is what was judged.
    """
    change = example - row
    if shape is None or row.dtype.kind == "c":
        most = np.argsort(-np.abs(change), kind="stable")[:_LISTED_FEATURES].tolist()
        digits = 2 if row.dtype.kind == "c" else 4
        return {
            "features": [
                (i, [f"{row[i]:.{digits}g}", f"{example[i]:.{digits}g}", f"{change[i]:+.2g}"])
                for i in most
            ]
        }
    reach = float(np.abs(change).max()) or 1.0
    grey = {"cmap": "gray_r", "vmin": np.min([row, example]), "vmax": np.max([row, example])}
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    return {
        "images": [
            (f"Input, {row.min():.3g} to {row.max():.3g}", _image(row, shape, **grey)),
            (f"Change, ±{reach:.2g}", _image(change, shape, **colours)),
            (
                f"Example, {example.min():.2g} to {example.max():.3g}",
                _image(example, shape, **grey),
            ),
        ]
    }
