"""Users' data files, and matching their labels and columns to a model's."""

from __future__ import annotations

import io
import unicodedata
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.errors import FileError
from qadv_qiskit.files import PathLike, read_bytes
from qadv_qiskit.io.cells import folded, looks_numeric
from qadv_qiskit.io.columns import LABEL_NAMES
from qadv_qiskit.io.tables import read_table
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.training.splits import Split, hold_out

MAX_TABLE_BYTES = 512 << 20
MAX_ARCHIVE_BYTES = 4 << 30
_FEATURE_NAMES = ("x", "data", "features", "images")


class Samples(NamedTuple):
    """Rows, their labels, and the features' names if the file gave any."""

    rows: Array
    labels: Array
    names: list[str] | None = None


def _meaning(label: object) -> float | str:
    """What two spellings of one label share: 1, 1.0 and 1,0; or rosé, Rosé and ROSÉ."""
    text = folded(str(label)).replace("−", "-")
    if looks_numeric(text):
        try:
            return float(text.replace(",", "."))
        except ValueError:
            return text
    return {"true": 1.0, "false": 0.0}.get(text, text)


def typed_labels(labels: list[str]) -> Array:
    """Labels from a table: numbers if they all are, and else text in each one's first spelling."""
    meanings = {label: _meaning(label) for label in dict.fromkeys(labels)}
    if all(looks_numeric(label) and isinstance(meanings[label], float) for label in meanings):
        values = np.array([meanings[label] for label in labels])
        return values.astype(int) if (values == values.round()).all() else values
    spellings: dict[float | str, str] = {}
    for label, meaning in meanings.items():
        spellings.setdefault(meaning, unicodedata.normalize("NFC", label))
    return np.array([spellings[meanings[label]] for label in labels])


def match_labels(labels: Sequence[Any], classes: Array) -> Array:
    """Labels in the spelling and type of `classes`. One that matches none is left as it is."""
    known = classes.tolist()
    by_text = {unicodedata.normalize("NFC", str(label)): label for label in known}
    by_meaning = {_meaning(label): label for label in known}
    if len(by_meaning) < len(known):  # the classes differ only in spelling, so spelling counts
        by_meaning = {}
    matched = {}
    for label in set(labels):
        text = unicodedata.normalize("NFC", str(label))
        matched[label] = by_text.get(text, by_meaning.get(_meaning(label), label))
    return np.array([matched[label] for label in labels], object)


def _is_npz(content: bytes, path: Path) -> bool:
    """Whether the file is an archive of arrays. A workbook is a zip file too."""
    if not content.startswith(b"PK") or not zipfile.is_zipfile(io.BytesIO(content)):
        if path.suffix.lower() in (".npz", ".xlsx") and content.startswith(b"PK"):
            raise FileError(f"Cannot read {path}: it is cut short or damaged.")
        return False
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    except zipfile.BadZipFile as error:
        raise FileError(f"Cannot read {path}: {error}.") from error
    if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
        raise FileError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB.")
    return all(member.filename.endswith(".npy") for member in members)


def _find_arrays(arrays: dict[str, Array], part: str, label: str | None) -> Samples | None:
    """The rows and labels whose names end in `part`, if both are there."""
    row_names = [name + part for name in _FEATURE_NAMES]
    if label is None:
        label_names = [name + part for name in reversed(LABEL_NAMES)]
    else:
        label_names = [label.casefold() + part, label.casefold()]
    rows = next((arrays[name] for name in row_names if name in arrays), None)
    labels = next((arrays[name] for name in label_names if name in arrays), None)
    if rows is None or labels is None or not rows.ndim or not labels.ndim:
        return None
    if rows.ndim == 2 and len(rows) != len(labels) == rows.shape[1]:
        rows = rows.T  # a sample a column
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    if labels.dtype.kind == "U" and labels.ndim == 1:
        labels = np.array([unicodedata.normalize("NFC", label) for label in labels])
    return Samples(rows.reshape(len(rows), -1), labels)


def _read_npz(content: bytes, path: Path, label: str | None) -> dict[str, Samples]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = {name.casefold(): archive[name] for name in archive.files}
    except Exception as error:  # zip, zlib and NumPy each have their own kinds
        raise FileError(f"Cannot read {path} as an .npz file: {error}") from error
    found = {part: _find_arrays(arrays, part, label) for part in ("", "_train", "_test")}
    parts = {part: samples for part, samples in found.items() if samples}
    if not parts:
        raise FileError(
            f"{path} holds {', '.join(arrays) or 'nothing'}. It needs arrays X and y, or X_train, "
            "y_train, X_test and y_test."
        )
    for rows, labels, _ in parts.values():
        if len(rows) != len(labels):
            raise FileError(f"{path} has {len(rows)} rows but {len(labels)} labels.")
    return parts


def _listed(names: Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _read(
    path: Path, label: str | None, classes: Array | None, **choices: Sequence[str] | None
) -> dict[str, Samples]:
    """The file's samples, under "", "_train" or "_test"."""
    names = {key: _listed(value) for key, value in choices.items()}
    limit = MAX_ARCHIVE_BYTES if path.suffix.lower() == ".npz" else MAX_TABLE_BYTES
    content = read_bytes(path, limit)
    if not _is_npz(content, path):
        table = read_table(content, path, label, **names)
        if classes is None:
            return {"": Samples(table.rows, typed_labels(table.labels), table.names)}
        return {"": Samples(table.rows, match_labels(table.labels, classes), table.names)}
    if names["columns"] or names["drop"]:
        raise FileError(f"--columns and --drop are for tables, but {path} holds arrays.")
    parts = _read_npz(content, path, label)
    for part, (rows, labels, _) in parts.items():
        if classes is not None and labels.ndim == 1:
            parts[part] = Samples(rows, match_labels(labels.tolist(), classes))
    return parts


def read_samples(
    path: PathLike,
    label: str | None = None,
    *,
    classes: Array | None = None,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    fitted_on: Sequence[str] | None = None,
) -> Samples:
    """The samples in a CSV, TSV, .xlsx, .parquet or .npz file; its test part, if it has one.

    Args:
        label: The label column's name or number, or the label array's name.
        classes: A model's, to which the labels' spelling is matched.
        columns: The features, in order, by name or by number from 1. By default every column of
            numbers that does not identify the rows.
        drop: Columns to leave out.
        fitted_on: The names of a model's features. If the table has a header, these columns are
            taken, in this order.

    Returns:
        The rows, their labels, and the features' names if the file has a header.

    Raises:
        FileError: If the file is unreadable or ambiguous. The message names the line and column.
    """
    parts = _read(Path(path), label, classes, columns=columns, drop=drop, fitted_on=fitted_on)
    return parts.get("_test") or next(iter(parts.values()))


def read_split(
    path: PathLike,
    label: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
) -> tuple[Split, list[str] | None]:
    """A file's training and test parts, and its features' names.

    If it has no parts, every fourth row of each class is for testing. The arguments and errors
    are those of `read_samples`.
    """
    parts = _read(Path(path), label, None, columns=columns, drop=drop)
    train = parts.get("_train") or parts.get("") or parts["_test"]
    if "_test" in parts and len(parts) > 1:
        test = parts["_test"]
        return (train.rows, train.labels, test.rows, test.labels), None
    X, y, X_test, y_test = hold_out(train.rows, train.labels)
    if not len(X_test):
        raise FileError(f"{path} has too few rows: a class needs four for one to be held out.")
    return (X, y, X_test, y_test), train.names
