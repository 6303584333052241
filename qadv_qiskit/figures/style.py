"""The style that all figures share."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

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


class Picture(Figure):
    """A figure that Jupyter shows even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return as_png(self, dpi=110)
