"""CSV, TSV, Excel and Parquet files, each as a frame of cells under the columns' names."""

from __future__ import annotations

import csv
import io
import logging
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from qadv_qiskit.errors import FileError
from qadv_qiskit.io.cells import folded, looks_numeric
from qadv_qiskit.io.layout import find_header, find_separator

# Tried in order, unless a byte-order mark tells. Guessing by statistics misreads tables of numbers.
_ENCODINGS = ["utf-8", "windows-1252"]
_TOTALS = {"total", "totals", "total:", "grand total", "sum", "summe", "gesamt", "mean", "average"}


@dataclass(frozen=True)
class Sheet:
    """The samples of a table, before it is known what each column is for.

    Attributes:
        cells: Columns 0, 1, …, each of numbers or of text. The index holds line numbers.
        names: One for each column, or None if there is no header.
        doubtful_marks: The marks that may stand for thousands in such a file.
    """

    path: Path
    cells: pd.DataFrame
    names: list[str] | None
    doubtful_marks: str = ","

    def title(self, column: int) -> str:
        """A column, as messages name it."""
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def is_numeric(self, column: int) -> bool:
        """Whether the column holds numbers, and not their text."""
        return self.cells[column].dtype.kind in "fiu"

    def text(self, column: int) -> pd.Series:
        """The column's cells as text."""
        return self.cells[column].map(str)


def _names(header: list[str]) -> list[str]:
    return [unicodedata.normalize("NFC", name.strip()) for name in header]


def _read_body(lines: list[str], separator: str, as_text: bool) -> pd.DataFrame:
    most_cells = 1 + max(line.count(separator) for line in lines)
    return pd.read_csv(
        io.BytesIO("".join(lines).rstrip("\n").encode()),
        sep=separator,
        names=range(most_cells),
        dtype=object if as_text else None,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )


def _all_numbers_were_read(cells: pd.DataFrame) -> bool:
    text = cells.select_dtypes(exclude=["number", "bool"]).to_numpy()
    return not any(map(looks_numeric, set(text.flat)))


def _sample_rows(cells: pd.DataFrame, header: list[str] | None) -> pd.DataFrame:
    """Cells of text, without empty rows, comments and repeats of the header."""
    grid = cells.to_numpy()
    first = cells[0].str.strip()
    only_first = (grid[:, 1:] == "").all(axis=1)
    skipped = only_first & ((first == "") | first.str.startswith("#"))
    if header is not None and len(header) <= grid.shape[1]:
        skipped |= (grid[:, : len(header)] == header).all(axis=1)
    return cells[~skipped]


def _without_totals(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The cells without a last row of totals: one marked by a word that no other row has."""
    for column, cell in enumerate(cells.iloc[-1]):
        if folded(str(cell)) in _TOTALS and len(cells) > 1 and (cells[column] == cell).sum() == 1:
            logging.getLogger("qadv_qiskit").warning(
                "Line %d of %s (%r) is not read as a sample.", cells.index[-1], path, cell
            )
            return cells.iloc[:-1]
    return cells


def _from_text(text: str, path: Path, label_names: set[str], separator: str | None = None) -> Sheet:
    lines = io.StringIO(text, newline=None).readlines()
    separator = separator or find_separator(lines, path)
    header, lines_above = find_header(lines, separator, label_names, path)
    body = lines[lines_above:]

    # pandas reads plain numbers. Any others are judged together, since a file has one decimal
    # mark, and between semicolons even a point may stand for thousands.
    doubtful_marks = ".," if separator == ";" else ","
    as_text = "." in doubtful_marks
    cells = _read_body(body, separator, as_text)
    if not as_text and not _all_numbers_were_read(cells):
        as_text = True
        cells = _read_body(body, separator, as_text)
    cells.index += lines_above + 1
    if as_text:
        cells = _sample_rows(cells, header)
    if cells.empty:
        raise FileError(f"{path} has no rows of data.")
    cells = _without_totals(cells, path)

    width = cells.shape[1] if header is None else len(header)
    if header is None:
        while (cells[width - 1] == "").all():
            width -= 1
    too_long = (cells.iloc[:, width:] != "").any(axis=1)
    if too_long.any():
        raise FileError(f"{path}, line {too_long.idxmax()}: expected {width} cells, found more.")
    cells = cells.reindex(columns=range(width), fill_value="")
    return Sheet(path, cells, header and _names(header), doubtful_marks)


def _from_csv(content: bytes, path: Path, label_names: set[str]) -> Sheet:
    text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup
    if text is None or "\0" in text:
        raise FileError(
            f"{path} holds bytes that are not text, and is not .xlsx, .parquet or .npz. "
            'Save it as "CSV UTF-8".'
        )
    return _from_text(text, path, label_names)


def _from_excel(content: bytes, path: Path, label_names: set[str]) -> Sheet:
    try:
        book = pd.read_excel(
            io.BytesIO(content), sheet_name=None, header=None, dtype=object, na_filter=False
        )
    except Exception as error:  # zip, XML and openpyxl each have their own kinds
        raise FileError(f"Cannot read {path} as an .xlsx file: {error}") from error
    name = max(book, key=lambda name: book[name].size)
    if sum(not cells.empty for cells in book.values()) > 1:
        logging.getLogger("qadv_qiskit").warning("Reading %r, the largest sheet of %s.", name, path)
    return _from_text(book[name].to_csv(header=False, index=False), path, label_names, ",")


def _from_parquet(content: bytes, path: Path) -> Sheet:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except Exception as error:  # Arrow has many kinds
        raise FileError(f"Cannot read {path} as a Parquet file: {error}") from error
    if frame.empty:
        raise FileError(f"{path} has no rows of data.")
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    names = _names([str(name) for name in frame.columns])
    frame.columns = range(frame.shape[1])
    frame.index += 1
    for column, values in frame.items():
        if values.dtype.kind not in "fiu" or values.hasnans:
            frame[column] = values.astype(object).map(str).where(values.notna(), "")
    return Sheet(path, frame, names)


def read_sheet(content: bytes, path: Path, label_names: set[str]) -> Sheet:
    """The table in a file, whose kind is told by its content.

    Args:
        label_names: What the label column may be called, in lower case. They mark a header.
    """
    try:
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            return _from_parquet(content, path)
        if content.startswith(b"PK\x03\x04"):
            return _from_excel(content, path, label_names)
        return _from_csv(content, path, label_names)
    except (csv.Error, pd.errors.ParserError) as error:
        raise FileError(f"Cannot read {path} as a table: {str(error).strip()}.") from error
