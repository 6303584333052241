"""What the text of a cell means: a number as spreadsheets write them, a word, or no value."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

from qadv_qiskit.errors import FileError
from qadv_qiskit.numerics.rows import Array

_PLAIN_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'"}
)
_MISSING = re.compile(r"|[-–—?.]|nan?|nat|<na>|null|none|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands_mark} ']\d{{3}})+)"
    digits = rf"({whole}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return re.compile(rf"[+-]?{digits}([eE][+-]?\d+)?", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def folded(text: str) -> str:
    """What spellings share that differ only in letter case, spaces or how accents are encoded."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def _decimal_marks(cell: str) -> str:
    """The decimal marks under which the cell is a number."""
    text = cell.translate(_PLAIN_SIGNS).strip()
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return bool(_decimal_marks(cell))


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, or holds what programs write for no value, such as NA."""
    return bool(_MISSING.fullmatch(cell.strip()))


def is_word(cell: str) -> bool:
    """Whether the cell has a value that is not a number."""
    return not is_missing(cell) and not looks_numeric(cell)


def _value(cell: str, decimal_mark: str) -> float:
    digits = re.sub(rf"[^\d{decimal_mark}eE+-]", "", cell.translate(_PLAIN_SIGNS))
    return float(digits.replace(decimal_mark, "."))


def read_numbers(
    cells: list[str], doubtful_marks: str, refusal: Callable[[list[str], str], FileError]
) -> Array:
    """The values of all the numeric cells of a file, which has one decimal mark.

    Args:
        doubtful_marks: Those that may stand for thousands, if no cell settles the matter.
        refusal: Makes the error for some cells, from what is wrong with them.
    """
    by_marks: dict[str, list[str]] = {"": [], ".": [], ",": [], ".,": []}
    for cell in cells:
        by_marks[_decimal_marks(cell)].append(cell)
    if by_marks[""]:
        raise refusal(by_marks[""], "is not a finite number. Correct it, or --drop the column.")
    with_point, with_comma = by_marks["."], by_marks[","]
    if with_point and with_comma:
        rarer = min(with_point, with_comma, key=len)
        raise refusal(rarer, "has another decimal mark than the rest of the file.")
    if not with_point and not with_comma:
        unclear = [cell for cell in cells if any(mark in cell for mark in doubtful_marks)]
        if unclear:
            raise refusal(
                unclear, "could hold thousands or decimals. Save with no thousands marks."
            )
    decimal_mark = "," if with_comma else "."
    return np.array([_value(cell, decimal_mark) for cell in cells])
