"""What each column of a table is for: the labels, a feature, or neither."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence

import numpy as np

from qadv_qiskit.errors import FileError, suggestion
from qadv_qiskit.io.cells import folded, is_missing, looks_numeric
from qadv_qiskit.io.sheets import Sheet

LABEL_NAMES = ("label", "labels", "class", "target", "y")
_IDENTIFIER = re.compile(
    r"(?i:id|idx|index|row|no\.?|nr\.?|#|.*[ _.-]id|id[ _.-].*|(row|sample)[ _.-]?(id|no|number))"
    r"|.*[a-z]I[Dd]|(?i:(.*[ _.-])?(date|timestamp))"
)
_UNNAMED = re.compile(r"|Unnamed: \d+")  # as pandas and R write a row index
_AMOUNT = re.compile(r"-?([$€£¥]\s?-?\d[\d.,]*|\d[\d.,]*(\s?[%$€£¥]|\s[^\W\d]{1,3}))")
_ROWS_TO_TELL_COUNTING = 10  # in fewer, a real feature may count up by chance


def find_column(sheet: Sheet, wanted: str) -> int:
    """The column with a name, or else with a number from 1, or from -1 at the end."""
    names, width = sheet.names or [], sheet.cells.shape[1]
    matches = [column for column, name in enumerate(names) if name == wanted]
    matches = matches or [c for c, name in enumerate(names) if folded(name) == folded(wanted)]
    if len(matches) > 1:
        raise FileError(f"{sheet.path} has two columns named {wanted!r}. Give its number.")
    if matches:
        return matches[0]
    if re.fullmatch(r"-?\d+", wanted.strip()) and 0 < abs(number := int(wanted)) <= width:
        return number - 1 if number > 0 else width + number
    known = suggestion(wanted, names[:30]) if names else f"It has {width}, unnamed."
    raise FileError(f"{sheet.path} has no column {wanted!r}. {known}")


def _is_empty(sheet: Sheet, column: int) -> bool:
    return not sheet.is_numeric(column) and all(map(is_missing, sheet.text(column).unique()))


def _is_text(sheet: Sheet, column: int) -> bool:
    """Whether a column has values, and no number among them."""
    if sheet.is_numeric(column) or _is_empty(sheet, column):
        return False
    return not any(map(looks_numeric, sheet.text(column).unique()))


def _has_units(sheet: Sheet, column: int) -> bool:
    """Whether a column of text holds amounts such as 5%, $5 or 5 kg, and was meant as a feature."""
    return all(_AMOUNT.fullmatch(cell.strip()) for cell in sheet.text(column).unique())


def _is_identifier(sheet: Sheet, column: int) -> bool:
    """Whether a column names or numbers the rows. Rows sorted by class would leak their labels."""
    cells = sheet.cells[column]
    name = sheet.names[column] if sheet.names else None
    is_index = column == 0 and name is not None and _UNNAMED.fullmatch(name) and cells.is_unique
    named_so = name is not None and _IDENTIFIER.fullmatch(name)
    may_count = len(cells) >= _ROWS_TO_TELL_COUNTING and cells.iloc[:100].is_unique
    if not (is_index or named_so or may_count):
        return False
    if _is_text(sheet, column):
        return bool(is_index or (named_so and cells.is_unique))
    written = sheet.text(column).str.strip().str.replace(r"[.,]0$", "", regex=True)
    if not written.str.fullmatch(r"\d+").all():
        return False
    if is_index or named_so:
        return True
    numbers = np.sort(written.astype(float))
    return bool(numbers[0] <= 1 and (np.diff(numbers) == 1).all())


def _may_hold_classes(sheet: Sheet, column: int) -> bool:
    """Whether every row has one of a few values, unlike a column of names or of remarks."""
    values = sheet.text(column).str.strip().unique()
    return "" not in values and 1 < len(values) <= len(sheet.cells) / 2


def find_label(sheet: Sheet, label: str | None, taken: Sequence[int]) -> int:
    """The column given; else one with a usual name, or the only text that could be classes.

    Args:
        taken: The columns that the user chose as features, or dropped.
    """
    if label is not None:
        return find_column(sheet, label)
    free = [column for column in sheet.cells if column not in taken]
    names = {column: folded(sheet.names[column]) for column in free} if sheet.names else {}
    named = [column for column, name in names.items() if name in LABEL_NAMES]
    # "y" may be a coordinate, so it is no surer than a column of text.
    candidates = [column for column in named if names[column] != "y"]
    if not candidates:
        text = [c for c in free if _is_text(sheet, c) and not _is_identifier(sheet, c)]
        if len(text) > 1:
            text = [column for column in text if _may_hold_classes(sheet, column)]
        candidates = sorted({*text, *named})
    if len(candidates) != 1:
        raise FileError(
            f"Cannot tell which column of {sheet.path} holds the labels. Give its name or its "
            "number (from 1, or -1 for the last) with --label."
        )
    return candidates[0]


def find_features(sheet: Sheet, candidates: Sequence[int]) -> list[int]:
    """Those of some columns that are features. A notice names the others."""
    features, left_out = [], []
    for column in candidates:
        if _is_empty(sheet, column):
            if sheet.names and not _UNNAMED.fullmatch(sheet.names[column]):
                left_out.append(f"{sheet.title(column)} (empty)")
        elif _is_identifier(sheet, column):
            left_out.append(f"{sheet.title(column)} (identifies the rows)")
        elif sheet.names and _is_text(sheet, column) and not _has_units(sheet, column):
            left_out.append(f"{sheet.title(column)} (text)")
        else:
            features.append(column)
    if left_out:
        logging.getLogger("qadv_qiskit").warning(
            "These columns are not used as features: %s. Choose others with --columns.",
            ", ".join(left_out),
        )
    return features


def fitted_features(sheet: Sheet, fitted_on: Sequence[str], candidates: Sequence[int]) -> list[int]:
    """The columns that bear the names of a model's features, in the model's order."""
    present = {folded(sheet.names[column]) for column in candidates} if sheet.names else set()
    for name in fitted_on:
        if folded(name) not in present:
            raise FileError(
                f"{sheet.path} lacks the column {name!r}, on which the model was fitted."
            )
    return [find_column(sheet, name) for name in fitted_on]
