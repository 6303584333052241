"""Users' data files, and matching their labels and columns to a model's."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qadv_qiskit.errors import FileError
from qadv_qiskit.files import PathLike, read_bytes
from qadv_qiskit.io.numbers import looks_numeric
from qadv_qiskit.io.sheet import LABEL_NAMES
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


def _meaning(label: Any) -> Any:
    """What two spellings of one label share: 1, 1.0 and 1,0; or cat, Cat and CAT."""
    text = " ".join(str(label).split()).casefold().replace("−", "-")
    if looks_numeric(text):
        try:
            return float(text.replace(",", "."))
        except ValueError:
            return text
    return {"true": 1.0, "false": 0.0}.get(text, text)


def typed_labels(labels: list[str]) -> Array:
    """Labels from a table: numbers if they all are, and else text in each one's first spelling."""
    meanings = {label: _meaning(label) for label in dict.fromkeys(labels)}
    if all(map(looks_numeric, meanings)) and all(isinstance(m, float) for m in meanings.values()):
        values = np.array([meanings[label] for label in labels])
        return values.astype(int) if (values == values.round()).all() else values
    first = {meaning: label for label, meaning in reversed(meanings.items())}
    return np.array([first[meanings[label]] for label in labels])


def match_labels(labels: Sequence[Any], classes: Array) -> Array:
    """Labels in the spelling and type of `classes`. One that matches none is left as it is."""
    known = classes.tolist()
    exact, near = (
        {str(label): label for label in known},
        {_meaning(label): label for label in known},
    )
    near = near if len(near) == len(known) else {}
    spelled = {
        label: exact.get(str(label), near.get(_meaning(label), label)) for label in set(labels)
    }
    return np.array([spelled[label] for label in labels], object)


def _arrays(content: bytes, path: Path) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            if sum(item.file_size for item in archive.zip.infolist()) > MAX_ARCHIVE_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB")
            arrays = {name.casefold(): archive[name] for name in archive.files}
    except Exception as error:  # zip, zlib and NumPy each have their own kinds
        raise FileError(f"Cannot read {path} as an .npz file: {error}") from error
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise FileError(f"{path} is a zip file but not .npz. Save a spreadsheet as CSV.")
    return arrays


def _pair(arrays: dict[str, Array], suffix: str, label: str | None) -> Samples | None:
    label_names = LABEL_NAMES if label is None else (label.casefold(), label.casefold() + suffix)
    rows = next((arrays[n + suffix] for n in _FEATURE_NAMES if n + suffix in arrays), None)
    names = [name + suffix * (label is None) for name in label_names]
    labels = next((arrays[name] for name in reversed(names) if name in arrays), None)
    if rows is None or labels is None or not rows.ndim or not labels.ndim:
        return None
    if rows.ndim == 2 and len(rows) != len(labels) == rows.shape[1]:
        rows = rows.T  # a sample a column
    labels = labels.astype(str) if labels.dtype.kind == "S" else labels
    return Samples(
        rows.reshape(len(rows), -1), labels[:, 0] if labels.shape[1:] == (1,) else labels
    )


def _read(path: PathLike, label: str | None, classes: Array | None) -> dict[str, Samples]:
    """The file's samples, under "", "_train" or "_test"."""
    path = Path(path)
    zipped = path.suffix.lower() == ".npz"
    content = read_bytes(path, MAX_ARCHIVE_BYTES if zipped else MAX_TABLE_BYTES)
    if not zipped and not content.startswith(b"PK\x03\x04"):
        rows, written, names = read_table(content, path, label)
        labels = typed_labels(written) if classes is None else match_labels(written, classes)
        return {"": Samples(rows, labels, names)}
    arrays = _arrays(content, path)
    parts = {s: pair for s in ("", "_train", "_test") if (pair := _pair(arrays, s, label))}
    if not parts:
        raise FileError(
            f"{path} holds {', '.join(arrays) or 'nothing'}. It needs arrays X and y, or X_train, "
            "y_train, X_test and y_test."
        )
    for suffix, (rows, labels, _) in parts.items():
        if len(rows) != len(labels):
            raise FileError(f"{path} has {len(rows)} rows but {len(labels)} labels.")
        if classes is not None and labels.ndim == 1:
            parts[suffix] = Samples(rows, match_labels(labels.tolist(), classes))
    return parts


def read_samples(
    path: PathLike,
    label: str | None = None,
    *,
    classes: Array | None = None,
    columns: Sequence[str] | None = None,
) -> Samples:
    """The samples in an .npz, CSV or TSV file; the test part, if an .npz file has one.

    Args:
        label: The label column's name or number, or the label array's name.
        classes: A model's, to which the labels' spelling is matched.
        columns: The features that a model was fitted on. Named columns are put in this order.
    """
    parts = _read(path, label, classes)
    samples = parts.get("_test") or next(iter(parts.values()))
    if columns is None or samples.names is None:
        return samples
    places = {name.casefold(): index for index, name in enumerate(samples.names)}
    if missing := [name for name in columns if name.strip().casefold() not in places]:
        raise FileError(f"{path} lacks the column {missing[0]!r}, on which the model was fitted.")
    if len(places) < len(samples.names):
        raise FileError(f"{path} has two columns of one name, so they cannot be put in order.")
    order = [places[name.strip().casefold()] for name in columns]
    return Samples(samples.rows[:, order], samples.labels, list(columns))


def read_split(path: PathLike, label: str | None = None) -> tuple[Split, list[str] | None]:
    """A file's training and test parts, and its features' names.

    If it has no parts, every fourth row of each class is for testing.
    """
    parts = _read(path, label, None)
    train = parts.get("_train") or parts.get("") or parts["_test"]
    if "_test" in parts and len(parts) > 1:
        return (*train[:2], *parts["_test"][:2]), None
    split = hold_out(train.rows, train.labels)
    if not len(split[2]):
        raise FileError(f"{path} has too few rows: a class needs four for one to be held out.")
    return split, train.names
