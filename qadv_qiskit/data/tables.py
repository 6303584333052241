"""CSV and TSV files as spreadsheets save them: a row a sample, and one column of labels."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from qadv_qiskit.data.numbers import looks_numeric, read_numbers
from qadv_qiskit.errors import FileError, suggestion
from qadv_qiskit.rows import Array

LABEL_NAMES = ("label", "labels", "class", "target", "y")
_SEPARATORS = "\t;|,"
_SEPARATOR_HINT = re.compile(r'\s*"?sep=(.)"?\s*?\n', re.IGNORECASE)
_HEAD_ROWS = 200


class Table(NamedTuple):
    """Features, labels as they were written, and the features' names if there was a header."""

    rows: Array
    labels: list[str]
    names: list[str] | None


def _filled(cells: list[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def _separator(text: str, path: Path) -> str:
    """The separator under which most of the first rows are equally wide rows of numbers."""
    head = "".join(islice(io.StringIO(text), _HEAD_ROWS))

    def fit(separator: str) -> int:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        widths = Counter(
            width
            for cells in reader
            if (width := _filled(cells)) > 1 and sum(map(looks_numeric, cells[:4])) >= 1
        )
        return max(widths.values(), default=0)

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    if not any(fits.values()):
        raise FileError(
            f"{path} has no rows of numbers separated by commas, semicolons, tabs or bars."
        )
    # A comma may be a decimal mark, so it loses to another separator that fits about as well.
    return next(s for s in _SEPARATORS if fits[s] >= 0.75 * max(fits.values()))


def _find_header(head: list[list[str]], label: str | None) -> tuple[list[str] | None, int]:
    """The header if there is one, and where the data start. What comes before both is a title."""
    width = max(Counter(map(_filled, head)).items(), key=lambda pair: pair[::-1])[0]
    numbers = [sum(map(looks_numeric, cells)) for cells in head]
    wanted = {*LABEL_NAMES, (label or "y").strip().casefold()}
    start = next((i for i, count in enumerate(numbers) if count >= max(numbers) / 2 > 0
                  and _filled(head[i]) > width / 2), len(head))  # fmt: skip
    if start and _filled(head[start - 1]) > max(1, width / 2):
        return head[start - 1], start
    if start < len(head) - 1:  # a header may itself be made of numbers
        first, rest = head[start], head[start + 1 :]
        for column, cell in enumerate(first):
            named = cell.strip().casefold() in wanted and not looks_numeric(cell)
            if named and all(cells[column : column + 1] != [cell] for cells in rest):
                return first, start + 1
        if _counts_up(first):
            return first, start + 1
        if numbers[start + 1] == 0 and _filled(rest[0]) >= width:  # it was a title
            return rest[0], start + 2
    return None, start


def _counts_up(cells: list[str]) -> bool:
    """Whether the cells hold the column numbers 0, 1, 2, … that pandas writes as a header."""
    numbers = [cell.strip() for cell in cells if looks_numeric(cell)]
    return len(numbers) > 2 and numbers == [str(i) for i in range(len(numbers))]


def _label_column(names: list[str] | None, first: list[str], label: str | None, path: Path) -> int:
    folded = [name.casefold() for name in names or ()]
    wanted = LABEL_NAMES if label is None else (label.strip().casefold(),)
    matches = [index for index, name in enumerate(folded) if name in wanted]
    if label is None and not matches:
        matches = [i for i, cell in enumerate(first) if cell.strip() and not looks_numeric(cell)]
    if len(matches) == 1:
        return matches[0]
    if label is not None and not matches and re.fullmatch(r"-?\d+", label.strip()):
        if 0 < abs(number := int(label)) <= len(first):
            return number - 1 if number > 0 else len(first) + number
        raise FileError(f"{path} has {len(first)} columns, counted from 1, so no column {label}.")
    if label is not None and not matches:
        shown = suggestion(label, (names or [])[:30]) if names else "It has no header."
        raise FileError(f"{path} has no column {label!r}. {shown}")
    raise FileError(
        f"Cannot tell which column of {path} holds the labels. Give its name or its number "
        "(from 1, or -1 for the last) with --label."
    )


def _records(text: str, path: Path) -> tuple[list[tuple[int, list[str]]], str]:
    """The rows that are not empty or comments, each with its line number; and the separator."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        if hint := _SEPARATOR_HINT.match(text):
            text = "\n" * hint[0].count("\n") + text[hint.end() :]
        separator = hint[1] if hint else _separator(text, path)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        records = [(reader.line_num, cells) for cells in reader if _filled(cells)]
    except csv.Error as error:
        raise FileError(f"Cannot read {path} as a table: {error}.") from None
    return [r for r in records if _filled(r[1]) > 1 or not r[1][0].startswith("#")], separator


def read_table(content: bytes, path: Path, label: str | None) -> Table:
    """The samples in a table.

    Args:
        label: The name or number of the label column. By default the one called label, class,
            target or y, or else the only column of text.
    """
    if (decoded := from_bytes(content).best()) is None:
        raise FileError(f"{path} is not a text file. Save the table as CSV.")
    records, separator = _records(str(decoded).lstrip("\ufeff"), path)
    if not records:
        raise FileError(f"{path} is empty.")
    header, start = _find_header([cells for _, cells in records[:_HEAD_ROWS]], label)
    if not (body := records[start:]):
        raise FileError(f"{path} has no rows of data.")
    width = max(_filled(cells) for _, cells in body) if header is None else _filled(header)
    body = [record for record in body if record[1] != header]  # a header repeated between pages
    for line, cells in body:
        if _filled(cells) > width or len(cells) < width:
            raise FileError(f"{path}, line {line}: expected {width} cells, found {_filled(cells)}.")
    names = None if header is None else [name.strip() for name in header[:width]]
    column = _label_column(names, body[0][1][:width], label, path)
    kept = [i for i in range(width) if i != column and not _is_padding(i, names, body)]
    labels = [cells[column].strip() for _, cells in body]
    if "" in labels:
        raise FileError(f"{path}, line {body[labels.index('')][0]}: the label is empty.")
    if not kept:
        raise FileError(f"{path} has labels but no features.")

    def place(row: int, index: int) -> str:
        name = repr(names[kept[index]]) if names else kept[index] + 1
        return f"{path}, line {body[row][0]}, column {name}"

    grid = np.array([cells[:width] for _, cells in body], object)[:, kept]
    return Table(read_numbers(grid, separator, place), labels, names and [names[i] for i in kept])


def _is_padding(index: int, names: list[str] | None, body: list[tuple[int, list[str]]]) -> bool:
    """Whether a column is empty, or is the unnamed row index that pandas and R write first."""
    name = names[index] if names else ""
    if name and not name.startswith("Unnamed: "):
        return False
    if not any(cells[index].strip() for _, cells in body):
        return True
    if names is None or index > 0:
        return False
    values = [cells[0].strip() for _, cells in body]
    return len(set(values)) == len(values) and all(
        v.isdigit() or not looks_numeric(v) for v in values
    )
