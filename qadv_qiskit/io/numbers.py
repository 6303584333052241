"""Numbers as spreadsheets write them: decimal commas, thousands marks and typographic signs."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from qadv_qiskit.errors import FileError
from qadv_qiskit.numerics.rows import Array

_TIDY = str.maketrans({"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)


_BY_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _marks(cell: str) -> set[str]:
    """The decimal marks under which the cell is a number."""
    text = cell.translate(_TIDY).strip()
    return {mark for mark, pattern in _BY_MARK.items() if pattern.fullmatch(text)}


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return bool(_marks(cell))


def parse(cell: str, mark: str) -> float:
    """The value of a numeric cell under a decimal mark."""
    digits = re.sub(rf"[^\d{mark}eE+-]", "", cell.translate(_TIDY))
    return float(digits.replace(mark, "."))


def read_numbers(grid: Array, separator: str, place: Callable[[int, int], str]) -> Array:
    """A grid of text as floats. The whole file has one decimal mark.

    Args:
        place: Names a row and a column, for errors.
    """
    distinct = set(grid.flat)

    def fail(cells: set[str], problem: str) -> FileError:
        index = next(i for i, cell in enumerate(grid.flat) if cell in cells)
        return FileError(f"{place(*divmod(index, grid.shape[1]))}: {grid.flat[index]!r} {problem}")

    # Where points are all there is, one cell that cannot hold thousands settles the matter.
    plain = not any("_" in cell or "," in cell for cell in distinct)
    if plain and (separator == "," or any(_marks(cell) == {"."} for cell in distinct)):
        with suppress(ValueError):
            if np.isfinite(values := grid.astype(float)).all():
                return values
    options = {cell: _marks(cell) for cell in distinct}
    if wrong := {cell for cell, marks in options.items() if not marks}:
        raise fail(wrong, "is not a finite number. Every column but the label must hold numbers.")
    settled = {mark: {cell for cell, marks in options.items() if marks == {mark}} for mark in ".,"}
    if settled["."] and settled[","]:
        rarer = min(settled.values(), key=len)
        raise fail(rarer, "has another decimal mark than the rest of the file.")
    mark = "," if settled[","] else "."
    if not (settled["."] or settled[","]):
        doubtful = "," if separator != ";" else ".,"
        if unclear := {cell for cell in distinct if any(sign in cell for sign in doubtful)}:
            raise fail(unclear, "could hold thousands or decimals. Save with no thousands marks.")
    known = {cell: parse(cell, mark) for cell in distinct}
    return np.array([known[cell] for cell in grid.flat]).reshape(grid.shape)
