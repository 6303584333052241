"""CSV and TSV files as spreadsheets save them: a row a sample, and one column of labels."""

from __future__ import annotations

import csv
import io
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.errors import FileError
from qadv_qiskit.io.numbers import read_numbers
from qadv_qiskit.io.sheet import Sheet, filled, records
from qadv_qiskit.numerics.rows import Array

_MISSING = re.compile(r"|nan|n/a|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)


class Table(NamedTuple):
    """Features, labels as they were written, and the features' names if there was a header."""

    rows: Array
    labels: list[str]
    names: list[str] | None


def _read_plain(lines: list[str], sheet: Sheet) -> tuple[Array, list[str]] | None:
    """A table with nothing unusual in it, by NumPy's reader, in a tenth of the time and memory."""
    labels: list[str] = []

    def keep(cell: str) -> float:
        labels.append(cell.strip())
        return 0.0

    numeric = set(sheet.features)
    converters: dict[Any, Any] = {i: len for i in range(sheet.width) if i not in numeric}
    try:
        grid = np.loadtxt(
            lines[sheet.start - 1 :],
            delimiter=sheet.separator,
            comments=None,
            quotechar='"',
            converters=converters | {sheet.label: keep},
            ndmin=2,
        )
    except ValueError:
        return None
    odd = any(_MISSING.fullmatch(label) or '"' in label for label in set(labels))
    if odd or grid.shape[1] != sheet.width or not np.isfinite(grid).all():
        return None
    return grid[:, sheet.features], labels


def _read_cells(lines: list[str], sheet: Sheet) -> tuple[Array, list[str]]:
    """Any table, cell by cell, with errors that name the cell."""
    body = [
        r for r in records(lines, sheet.separator) if r[0] >= sheet.start and r[1] != sheet.header
    ]
    for line, cells in body:
        if filled(cells) > sheet.width or len(cells) <= max(sheet.label, *sheet.features):
            raise FileError(
                f"{sheet.path}, line {line}: expected {sheet.width} cells, found {filled(cells)}."
            )
        if _MISSING.fullmatch(label := cells[sheet.label].strip()):
            raise FileError(f"{sheet.path}, line {line}: the label is missing ({label!r}).")
    grid = np.array([[cells[i] for i in sheet.features] for _, cells in body], object)
    rows = read_numbers(
        grid, sheet.separator, lambda row, i: sheet.place(body[row][0], sheet.features[i])
    )
    return rows, [cells[sheet.label].strip() for _, cells in body]


def read_table(content: bytes, path: Path, label: str | None) -> Table:
    """The samples in a table.

    Args:
        label: The name or number of the label column. By default the one called label, class,
            target or y, or else the only column of text.
    """
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").readlines()
        sheet = Sheet(lines, path, label)
        # Between semicolons, points may mark thousands.
        plain = None if sheet.separator == ";" else _read_plain(lines, sheet)
        rows, labels = plain or _read_cells(lines, sheet)
    except UnicodeDecodeError:
        raise FileError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise FileError(f"Cannot read {path} as a table: {error}.") from None
    names = sheet.names
    if names and sheet.ignored:
        left_out = ", ".join(names[i] for i in sheet.ignored)
        logging.getLogger("qadv_qiskit").warning("Columns of text are not features: %s.", left_out)
    return Table(rows, labels, names and [names[i] for i in sheet.features])
