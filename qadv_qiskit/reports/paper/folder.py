"""Writing a run's files so that a folder never mixes two runs, and loses no earlier one."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from qadv_qiskit.errors import FileError


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move in order or, after an error or Ctrl-C, none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                os.replace(target, source)
        raise


def _publish(draft: Path, folder: Path, overwrite: bool) -> None:
    names = sorted(path.name for path in draft.iterdir())
    taken = [name for name in names if os.path.lexists(folder / name)]
    arrivals = [(draft / name, folder / name) for name in names]
    if not taken:
        _move_all(arrivals)
        return
    if overwrite:
        earlier = draft / "replaced"  # and so deleted with the draft
    else:
        places = (folder / f"earlier-{number}" for number in count(1))
        earlier = next(place for place in places if not place.exists())
    earlier.mkdir()
    try:
        # The old files all leave first, so that even a killed process leaves no mixture.
        _move_all([(folder / name, earlier / name) for name in taken] + arrivals)
    finally:
        if not any(earlier.iterdir()):
            earlier.rmdir()
    if not overwrite:
        logging.getLogger("qadv_qiskit").warning("The earlier results are now in %s", earlier)


@contextmanager
def staged(folder: Path, overwrite: bool = False) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` if the block ends without an error.

    Args:
        overwrite: Delete earlier files of the same names. Otherwise they move to `earlier-1/`,
            `earlier-2/` and so on. Other files are never touched.

    Raises:
        FileError: If `folder` cannot be written. That is known before the block runs.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".unfinished-", dir=folder)
    except OSError as error:
        raise FileError(f"Cannot write in {folder}: {error.strerror or error}.") from error
    with scratch as draft:
        yield Path(draft)
        try:
            _publish(Path(draft), folder, overwrite)
        except OSError as error:
            raise FileError(f"Cannot write in {folder}: {error.strerror or error}.") from error
