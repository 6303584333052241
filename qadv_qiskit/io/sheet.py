"""The layout of a table as spreadsheets save it: its separator, title, header and label column."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from qadv_qiskit.errors import FileError, suggestion
from qadv_qiskit.io.numbers import looks_numeric

LABEL_NAMES = ("label", "labels", "class", "target", "y")
_SEPARATORS = "\t;|,"
_SEPARATOR_HINT = re.compile(r'\s*"?sep=(.)"?\s*', re.IGNORECASE)
_HEAD_ROWS = 50


def filled(cells: list[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty or comments, each with its line number."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if filled(cells) > (bool(cells) and cells[0].startswith("#")):
            yield reader.line_num, cells


def _separator(lines: list[str], path: Path) -> str:
    """The separator under which most of the first rows are equally wide rows of numbers."""
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        return hint[1]

    def fit(separator: str) -> int:
        head = (cells for _, cells in islice(records(lines, separator), _HEAD_ROWS))
        widths = Counter(filled(cells) for cells in head if any(map(looks_numeric, cells)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    if not any(fits.values()):
        raise FileError(f"{path} has no rows of numbers between commas, semicolons, tabs or bars.")
    # A comma may be a decimal mark, so it loses to another separator that fits about as well.
    return next(s for s in _SEPARATORS if fits[s] >= 0.75 * max(fits.values()))


def _find_header(head: list[list[str]], wanted: set[str]) -> tuple[bool, int]:
    """Whether there is a header, and the row where it or the data begin, after any title."""
    width = max(Counter(map(filled, head)).items(), key=lambda pair: pair[::-1])[0]
    wide = [i for i, cells in enumerate(head) if filled(cells) > max(1, width / 2)]
    wordy = None
    for index in wide:
        cells, later = head[index], head[index + 1 :]
        words = [(i, cell) for i, cell in enumerate(cells) if cell and not looks_numeric(cell)]
        numbers = [cell.strip() for cell in cells if looks_numeric(cell)]
        # A label recurs in its column, and a column's name does not.
        unique = not any(
            row[i : i + 1] == [cell] for i, cell in words for row in later if row != cells
        )
        named = any(cell.strip().casefold() in wanted for _, cell in words)
        counts_up = (
            len(cells) > 2 and len(numbers) > 1 and numbers == [*map(str, range(len(numbers)))]
        )
        if (named and not numbers) or (unique and (named or counts_up) and wordy is None):
            return True, index
        if not numbers:
            wordy = index
        elif wordy is not None or not (
            later and filled(later[0]) >= width and not any(map(looks_numeric, later[0]))
        ):
            return wordy is not None, index if wordy is None else wordy
    return False, len(head)


class Sheet:
    """What the first rows of a table show.

    Attributes:
        header: Its cells as written, or None.
        names: The columns' names, or None.
        start: The line number of the first row of data.
        label: The column of labels.
        features: The columns of numbers.
        ignored: Named columns that hold only text, such as remarks.
    """

    def __init__(self, lines: list[str], path: Path, label: str | None) -> None:
        self.path, self.separator = path, _separator(lines, path)
        numbers, head = zip(*islice(records(lines, self.separator), _HEAD_ROWS), strict=True)
        wanted = {*LABEL_NAMES, (label or "y").strip().casefold()}
        has_header, first = _find_header(list(head), wanted)
        if not (body := head[first + has_header :]):
            raise FileError(f"{path} has no rows of data.")
        self.start = numbers[first + has_header]
        self.header = head[first] if has_header else None
        self.width = filled(head[first]) if has_header else max(map(filled, body))
        self.names = self.header and [name.strip() for name in self.header[: self.width]]
        columns = [[c.strip() for row in body for c in row[i : i + 1]] for i in range(self.width)]
        real = [i for i, cells in enumerate(columns) if not self._is_padding(i, cells)]
        text = [i for i in real if any(columns[i]) and not any(map(looks_numeric, columns[i]))]
        self.label = self._label_column(label, text)
        self.ignored = [i for i in text if i != self.label and self.names]
        self.features = [i for i in real if i != self.label and i not in self.ignored]
        if not self.features:
            raise FileError(f"{path} has labels but no features.")

    def _is_padding(self, index: int, cells: list[str]) -> bool:
        """Whether a column is empty, or is the unnamed row index that pandas and R write first."""
        if self.names and self.names[index] and not self.names[index].startswith("Unnamed: "):
            return False
        is_index = bool(self.names) and index == 0 and len(set(cells)) == len(cells)
        return not any(cells) or (
            is_index and all(c.isdigit() or not looks_numeric(c) for c in cells)
        )

    def _label_column(self, label: str | None, text: list[int]) -> int:
        wanted = LABEL_NAMES if label is None else (label.strip().casefold(),)
        matches = [i for i, name in enumerate(self.names or ()) if name.casefold() in wanted]
        if label is None:  # "y" may be a coordinate, so it is no surer than a column of text
            sure = [i for i in matches if self.names and self.names[i].casefold() != "y"]
            matches = sure or sorted({*text, *matches})
        if len(matches) == 1:
            return matches[0]
        if label is None or matches:
            raise FileError(
                f"Cannot tell which column of {self.path} holds the labels. Give its name or its "
                "number (from 1, or -1 for the last) with --label."
            )
        if re.fullmatch(r"-?\d+", label.strip()) and 0 < abs(number := int(label)) <= self.width:
            return number - 1 if number > 0 else self.width + number
        known = (
            suggestion(label, self.names[:30]) if self.names else f"It has {self.width}, unnamed."
        )
        raise FileError(f"{self.path} has no column {label!r}. {known}")

    def place(self, line: int, column: int) -> str:
        """A cell, as errors name it."""
        name = repr(self.names[column]) if self.names else column + 1
        return f"{self.path}, line {line}, column {name}"
