"""Writing a file so that a failure leaves its old content whole."""

import os
from pathlib import Path
from uuid import uuid4

from qadv_qiskit.errors import FileError

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes) -> Path:
    """Replace `path` with `content` in one step, making its folder if need be."""
    target = Path(path).expanduser()
    draft = target.parent / f".{uuid4().hex}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Cannot write {target}: {error.strerror or error}.") from error
    return target


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes."""
    source = Path(path).expanduser()
    try:
        if (size := source.stat().st_size) > limit:
            raise FileError(f"{source} holds {size >> 20} MiB; the limit is {limit >> 20} MiB.")
        return source.read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {source}: {error.strerror or error}.") from error
