"""Rows as images."""

from math import isqrt

from qadv_qiskit.numerics.rows import Array


def guess_image_shape(rows: Array) -> tuple[int, ...] | None:
    """Rows are taken for square images if they could be: 6×6 or more, and never negative."""
    side = isqrt(rows.shape[1])
    plausible = side >= 6 and side**2 == rows.shape[1] and rows.dtype.kind == "f"
    return (side, side) if plausible and rows.min() >= 0 else None


def as_image(row: Array, shape: tuple[int, ...]) -> Array:
    """A row as a grey image. Colour channels, first or last, are averaged."""
    image = row.reshape(shape)
    return image if image.ndim == 2 else image.mean(axis=0 if shape[0] < shape[2] else 2)
