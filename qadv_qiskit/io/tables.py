"""A table as samples: a row each, with numeric features and one column of labels."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from qadv_qiskit.errors import FileError
from qadv_qiskit.io import columns as roles
from qadv_qiskit.io.cells import folded, is_missing, is_word, read_numbers
from qadv_qiskit.io.sheets import Sheet, read_sheet
from qadv_qiskit.numerics.rows import Array

# These stand for no value among numbers, but among words they may be a class.
_MAY_BE_A_CLASS = {"na", "none", "null", "nat", "-", "–", "—", "."}


class Table(NamedTuple):
    """Features, labels as they were written, and the features' names if there was a header."""

    rows: Array
    labels: list[str]
    names: list[str] | None


def _refusal(sheet: Sheet, features: list[int], wrong: Array, problem: str) -> FileError:
    """The error for the first of the cells that `wrong` marks, with the others in its column."""
    row, index = np.argwhere(wrong)[0]
    lines = sheet.cells.index[wrong[:, index]]
    column = features[index]
    cell = sheet.text(column).iloc[row]
    message = f"{sheet.path}, line {lines[0]}, column {sheet.title(column)}: {cell!r} {problem}"
    if len(lines) > 1:
        message += f" The column has {len(lines):,} such cells, the last in line {lines[-1]}."
    return FileError(message)


def _numbers_from_text(sheet: Sheet, features: list[int]) -> Array:
    grid = np.column_stack([sheet.text(column).to_numpy(object) for column in features])
    codes, distinct = pd.factorize(grid.ravel())
    codes = codes.reshape(grid.shape)

    def refusal(cells: list[str], problem: str) -> FileError:
        wrong = pd.Index(distinct).isin(cells)
        return _refusal(sheet, features, wrong[codes], problem)

    if missing := [cell for cell in distinct if is_missing(cell)]:
        raise refusal(missing, "is not a finite number. Fill in empty cells, or --drop the column.")
    return read_numbers(list(distinct), sheet.doubtful_marks, refusal)[codes]


def _read_features(sheet: Sheet, features: list[int]) -> Array:
    if all(map(sheet.is_numeric, features)):
        rows = np.array(sheet.cells[features], float, order="C")
    else:
        rows = _numbers_from_text(sheet, features)
    if not np.isfinite(rows).all():
        raise _refusal(sheet, features, ~np.isfinite(rows), "is not a finite number.")
    return rows


def _read_labels(sheet: Sheet, column: int) -> list[str]:
    labels = sheet.text(column).str.strip()
    distinct = labels.unique()
    among_words = any(map(is_word, distinct))
    for label in filter(is_missing, distinct):
        if not among_words or folded(label) not in _MAY_BE_A_CLASS:
            line = (labels == label).idxmax()
            raise FileError(f"{sheet.path}, line {line}: the label is missing ({label!r}).")
        logging.getLogger("qadv_qiskit").warning("The label %r is read as a class.", label)
    return labels.tolist()


def read_table(
    content: bytes,
    path: Path,
    label: str | None,
    *,
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
    fitted_on: Sequence[str] = (),
) -> Table:
    """The samples in a table. `read_samples` describes the arguments."""
    sheet = read_sheet(content, path, {*roles.LABEL_NAMES, folded(label or "y")})
    chosen = [roles.find_column(sheet, name) for name in columns]
    dropped = [roles.find_column(sheet, name) for name in drop]
    label_column = roles.find_label(sheet, label, taken=chosen + dropped)
    if label_column in chosen:
        raise FileError(f"Column {sheet.title(label_column)} holds the labels, and is no feature.")

    features = [c for c in chosen or sheet.cells if c != label_column and c not in dropped]
    if fitted_on and sheet.names:
        features = roles.fitted_features(sheet, fitted_on, features)
    elif not chosen:
        features = roles.find_features(sheet, features)
    if not features:
        raise FileError(f"{path} has labels but no features.")
    names = sheet.names and [sheet.names[column] for column in features]
    return Table(_read_features(sheet, features), _read_labels(sheet, label_column), names)
