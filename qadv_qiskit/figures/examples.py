"""Samples beside their adversarial examples."""

from collections.abc import Sequence

import numpy as np

from qadv_qiskit.figures.shapes import as_image
from qadv_qiskit.figures.style import BLUE, ORANGE, Picture, tidy
from qadv_qiskit.numerics.rows import Array


def example_chart(
    rows: Array, examples: Array, captions: Sequence[str], shape: tuple[int, ...] | None
) -> Picture:
    """Each row and its example: as images on one unclipped scale, or else as lines."""
    count = len(rows)
    if shape is None:
        figure = Picture(figsize=(3 * count, 2.8), layout="constrained")
        panels = figure.subplots(1, count, squeeze=False, sharey=True)[0]
        part, name = (np.abs, "Size") if rows.dtype.kind == "c" else (np.real, "Value")
        for axes, row, example, caption in zip(panels, rows, examples, captions, strict=True):
            axes.plot(part(row), ".-", color=BLUE, label="Input")
            axes.plot(part(example), ".--", color=ORANGE, label="Example")
            axes.set_title(caption, fontsize=9, parse_math=False)
            axes.locator_params(axis="x", integer=True)
            tidy(axes, "Feature", name if axes is panels[0] else "")
        panels[0].legend(frameon=False)
        return figure
    figure = Picture(figsize=(1.9 * count + 1, 4.1), layout="constrained")
    grid, both = figure.subplots(2, count, squeeze=False), np.stack([rows, examples])
    for line, images, name in zip(grid, both, ("Input", "Example"), strict=True):
        for axes, image in zip(line, images, strict=True):
            drawn = axes.imshow(as_image(image, shape), "gray_r", vmin=both.min(), vmax=both.max())
            axes.set(xticks=[], yticks=[])
        line[0].set_ylabel(name)
    for axes, caption in zip(grid[0], captions, strict=True):
        axes.set_title(caption, fontsize=9, parse_math=False)
    figure.colorbar(drawn, ax=grid, shrink=0.7)
    return figure
