"""Where a table stands in a text: its separator, and its header below any title."""

from __future__ import annotations

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qadv_qiskit.errors import FileError
from qadv_qiskit.io.cells import folded, is_missing, is_word, looks_numeric

_SEPARATORS = "\t;|,"
_SEPARATOR_HINT = re.compile(r'\s*"?sep=(.)"?\s*', re.IGNORECASE)
_ROWS_FOR_SEPARATOR = 50
_ROWS_FOR_HEADER = 1000


class Row(NamedTuple):
    """A row's cells up to the last that is filled, and the number of lines above it."""

    lines_above: int
    cells: list[str]


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty or comments."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    lines_above = 0
    for written in reader:
        cells = [cell.strip() for cell in written]
        while cells and not cells[-1]:
            cells.pop()
        is_comment = len(cells) == 1 and cells[0].startswith("#")
        if cells and not is_comment:
            yield Row(lines_above, cells)
        lines_above = reader.line_num


def find_separator(lines: list[str], path: Path) -> str:
    """The separator under which most of the first rows are equally wide rows of numbers."""
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        return hint[1]

    def rows_that_fit(separator: str) -> int:
        head = [row.cells for row in islice(_rows(lines, separator), _ROWS_FOR_SEPARATOR)]
        widths = Counter(len(cells) for cells in head if any(map(looks_numeric, cells)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    fits = {separator: rows_that_fit(separator) for separator in _SEPARATORS}
    best = max(fits.values())
    if not best:
        raise FileError(f"{path} has no rows of numbers between commas, semicolons, tabs or bars.")
    # A comma may be a decimal mark, so it loses to another separator that fits about as well.
    return next(separator for separator in _SEPARATORS if fits[separator] >= 0.75 * best)


def _is_scale(numbers: list[str]) -> bool:
    """Whether three or more whole numbers rise or fall in equal steps, as wavelengths do."""
    if len(numbers) < 3 or not all(map(str.isdecimal, numbers)):
        return False
    steps = set(np.diff([int(number) for number in numbers]))
    return len(steps) == 1 and steps != {0}


def _names_columns(cells: list[str], later: list[list[str]], label_names: set[str]) -> bool:
    """Whether a row that holds numbers is a header all the same, as `400,410,420,species` is."""
    numbers = [cell for cell in cells if looks_numeric(cell)]
    words = {index: folded(cell) for index, cell in enumerate(cells) if is_word(cell)}
    samples = [row for row in later if row != cells]
    below = {index: [folded(row[index]) for row in samples if index < len(row)] for index in words}

    # A label recurs in its column, and a column's name does not.
    if any(word in below[index] for index, word in words.items()):
        return False
    if label_names.intersection(words.values()):
        return True
    counts_from_zero = numbers == [str(number) for number in range(len(numbers))]
    if counts_from_zero and len(numbers) > 1 and len(cells) > 2:
        return True
    if words and _is_scale(numbers):
        return True
    return any(map(_needs_a_name, below.values()))


def _needs_a_name(column: list[str]) -> bool:
    """Whether a column holds numbers or recurring labels, so that a lone word is none of them."""
    values = [cell for cell in column if not is_missing(cell)]
    if not values:
        return False
    return all(map(looks_numeric, values)) or 2 * len(set(values)) <= len(values)


def find_header(
    lines: list[str], separator: str, label_names: set[str], path: Path
) -> tuple[list[str] | None, int]:
    """The header's cells if there is one, and the number of lines above the first sample.

    Args:
        label_names: What the label column may be called, in lower case.
    """
    head = list(islice(_rows(lines, separator), _ROWS_FOR_HEADER))
    widths = Counter(len(row.cells) for row in head)
    usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
    header = None
    for index, (lines_above, cells) in enumerate(head):
        later = [row.cells for row in head[index + 1 :]]
        is_title = len(cells) <= max(1, usual_width / 2)
        if is_title or not (later or any(map(looks_numeric, cells))):
            continue
        next_row = later[0] if later else []
        next_is_header = len(next_row) >= usual_width and not any(map(looks_numeric, next_row))
        if not any(map(looks_numeric, cells)):
            if label_names.intersection(map(folded, cells)):
                return cells, head[index + 1].lines_above
            if len(cells) >= len(header or ()):  # a narrower row below a header holds units
                header = cells
        elif header is None and next_is_header:
            continue  # a title that holds a number, such as a year
        elif later and len(header or ()) < len(cells) and _names_columns(cells, later, label_names):
            if not label_names.intersection(map(folded, cells)):
                logging.getLogger("qadv_qiskit").warning(
                    "Line %d of %s is read as the columns' names.", lines_above + 1, path
                )
            return cells, head[index + 1].lines_above
        else:
            return header, lines_above
    raise FileError(f"{path} has no rows of data.")
