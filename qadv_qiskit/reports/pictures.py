"""The pictures on the audit page, and the style that all figures share."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import PercentFormatter

from qadv_qiskit.numerics.rows import Array

BLUE, ORANGE, GREEN, GREY = "#0b62a4", "#d55e00", "#007a5a", "#666666"


def tidy(axes: Axes, x: str, y: str, percent: bool = False) -> None:
    """Label a chart and quieten its frame."""
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    if percent:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def as_png(figure: Figure, dpi: int = 150) -> bytes:
    """The figure as a file's content."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight")
    return buffer.getvalue()


def _url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def as_url(figure: Figure) -> str:
    """The figure as a data URL."""
    return _url(as_png(figure, dpi=190))


def budget_chart(data: dict[str, Any]) -> Figure:
    """Clean, attacked and certified accuracy against the budget, with their intervals."""
    figure = Figure(figsize=(5.4, 3.3))
    axes, kind = figure.subplots(), data["threat"]["kind"]
    certified, attacked = (
        np.array(
            [[p[k] for k in ("level", "value", "low", "high")] for p in data["curves"][name]]
        ).T
        for name in ("certified", "attacked")
    )
    axes.axhline(data["clean"]["value"], color=GREY, linestyle="--", linewidth=1, label="Clean")
    errors = np.abs(attacked[2:] - attacked[1])
    axes.errorbar(
        attacked[0], attacked[1], errors, fmt="o", color=ORANGE, markersize=5, label="Attacked"
    )
    axes.plot(*certified[:2], color=BLUE, label="Certified")
    axes.fill_between(certified[0], *certified[2:], color=BLUE, alpha=0.18, linewidth=0)
    axes.axvline(data["threat"]["level"], color="#bbbbbb", linewidth=1, zorder=0)
    axes.locator_params(axis="x", nbins=5)
    if kind == "Fidelity":
        axes.invert_xaxis()
    tidy(
        axes, "Least fidelity allowed" if kind == "Fidelity" else f"{kind} budget", "Accuracy", True
    )
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return figure


def _image(values: Array, shape: tuple[int, ...], **colours: Any) -> str:
    picture = values.reshape(shape)
    if picture.ndim == 3:  # the mean of the colour channels
        picture = picture.mean(axis=0 if shape[0] < shape[2] else 2)
    buffer = io.BytesIO()
    imsave(buffer, picture, format="png", **colours)
    return _url(buffer.getvalue())


def sample_panels(row: Array, example: Array, shape: tuple[int, ...] | None) -> dict[str, Any]:
    """For images, the row, the change and the example; otherwise the features that changed most."""
    change = example - row
    if shape is None or row.dtype.kind == "c":
        most = np.argsort(-np.abs(change), kind="stable")[:4].tolist()
        return {
            "features": [
                (i, [f"{row[i]:.4g}", f"{example[i]:.4g}", f"{change[i]:+.2g}"]) for i in most
            ]
        }
    reach = float(np.abs(change).max()) or 1.0
    grey = {"cmap": "gray_r", "vmin": row.min(), "vmax": row.max()}
    return {
        "images": [
            ("Input", _image(row, shape, **grey)),
            (
                f"Change, ±{reach:.2g}",
                _image(change, shape, cmap="RdBu_r", vmin=-reach, vmax=reach),
            ),
            ("Example", _image(example, shape, **grey)),
        ]
    }
