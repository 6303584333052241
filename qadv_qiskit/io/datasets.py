"""The built-in data sets: scikit-learn's digits, MNIST and Fashion-MNIST."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from platformdirs import user_cache_path

from qadv_qiskit.errors import FileError, check_choice
from qadv_qiskit.files import PathLike, read_bytes, write_atomically
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.training.splits import Split, hold_out, select_classes

NAMES = ("digits", "mnist", "fashion-mnist")
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
MIRRORS = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    "fashion-mnist": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    ),
}
# Of the unzipped files, since mirrors recompress them.
MD5 = {
    "mnist": (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
    "fashion-mnist": (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
}
_MAX_FILE_BYTES = 64 << 20


def _checked(content: bytes, zipped: bool, md5: str) -> bytes | None:
    """The unzipped content, if it is the published one."""
    try:
        if zipped:
            content = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(content, _MAX_FILE_BYTES)
    except zlib.error:
        return None
    return content if hashlib.md5(content, usedforsecurity=False).hexdigest() == md5 else None


def _download(name: str, path: Path, md5: str) -> bytes:
    problems = []
    for mirror in MIRRORS[name]:
        try:
            with urlopen(mirror + path.name, timeout=20) as reply:
                archive = reply.read(_MAX_FILE_BYTES)
        except (OSError, HTTPException) as error:
            problems.append(f"{mirror}: {error}")
            continue
        if (content := _checked(archive, True, md5)) is not None:
            write_atomically(path, archive)
            return content
        problems.append(f"{mirror}: the checksum is wrong")
    raise FileError(
        f"Could not download {path.name} ({'; '.join(problems)}). Put these files in "
        f"{path.parent}: {', '.join(f'{file}.gz' for file in FILES)}. Or point data_dir= or "
        f"QADV_DATA_DIR at a folder that holds {name}/."
    )


def _read_idx(name: str, folder: Path, file: str, md5: str) -> Array:
    path = next(filter(Path.exists, (folder / file, folder / f"{file}.gz")), None)
    if path is None:
        content: bytes | None = _download(name, folder / f"{file}.gz", md5)
    else:
        content = _checked(read_bytes(path, _MAX_FILE_BYTES), path.suffix == ".gz", md5)
    if content is None:
        raise FileError(f"{path} is damaged or is not {name}: its checksum is wrong. Replace it.")
    header = 4 + 4 * content[3]
    return np.frombuffer(content, np.uint8, offset=header).reshape(int.from_bytes(content[4:8]), -1)


def load_dataset(
    name: str, *, classes: Sequence[int] | None = None, data_dir: PathLike | None = None
) -> Split:
    """One of the built-in sets of images.

    Args:
        name: "digits" (8×8, bundled with scikit-learn), "mnist" or "fashion-mnist" (28×28).
        classes: The labels to keep; by default all ten.
        data_dir: The folder that holds `mnist/` and `fashion-mnist/`. By default `$QADV_DATA_DIR`,
            then a user cache. Missing files are downloaded there once, and all are checked.

    Returns:
        Training rows, their labels, test rows and their labels. Rows are flat floats in [0, 1].

    Raises:
        InputError: If there is no such data set or class.
        FileError: If a file is damaged, or is missing and cannot be downloaded.

    Example:
        >>> X, y, X_test, y_test = load_dataset("digits", classes=(0, 1))
        >>> X.shape, X_test.shape
        ((271, 64), (89, 64))
    """
    check_choice("data set", name := str(name).lower().replace("_", "-"), NAMES)
    if name == "digits":
        from sklearn.datasets import load_digits

        split, brightest = hold_out(*load_digits(return_X_y=True)), 16
    else:
        root = data_dir or os.environ.get("QADV_DATA_DIR") or user_cache_path("qadv")
        folder = Path(root).expanduser() / name
        X, y, X_test, y_test = (
            _read_idx(name, folder, *pair) for pair in zip(FILES, MD5[name], strict=True)
        )
        split, brightest = (X, y[:, 0].astype(int), X_test, y_test[:, 0].astype(int)), 255
    X, y, X_test, y_test = select_classes(split, classes)
    return X / brightest, y, X_test / brightest, y_test
