"""What the engines and workers of one run of a script share: their jobs, caps and device.

A run is a main process and all the workers that it starts. Its ledger lies in a folder beside the
user's journal, and is removed when the main process ends.
"""

from __future__ import annotations

import atexit
import hashlib
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from qadv_qiskit.engines.execution.database import Database, FileLock
from qadv_qiskit.engines.execution.journal import default_path

_ABANDONED_AFTER = 90 * 86_400  # seconds; a run that is killed cannot remove its folder
_TABLES = (
    """CREATE TABLE IF NOT EXISTS operations (
        id TEXT PRIMARY KEY, budget TEXT, price TEXT, seconds REAL, running INTEGER)""",
    """CREATE TABLE IF NOT EXISTS claims (
        budget TEXT, work TEXT, journal TEXT, key TEXT, device TEXT, operation TEXT, seconds REAL,
        planned INTEGER, held INTEGER, PRIMARY KEY (budget, journal, key, device))""",
    "CREATE INDEX IF NOT EXISTS works ON claims (work)",
    "CREATE TABLE IF NOT EXISTS choices (key TEXT PRIMARY KEY, value TEXT)",
)


class Claim(NamedTuple):
    """A job that the run has asked for.

    Attributes:
        journal: The path of the journal that records it; empty if there is none.
        seconds: Its price.
        planned: Whether it is in the price of its operation.
    """

    journal: str
    key: str
    device: str
    operation: str
    seconds: float
    planned: bool


def run_id() -> str:
    """A name that a main process shares with its workers, and with no other process.

    `multiprocessing` draws a key for each main process, and hands it to every worker, as do joblib
    and a local Dask cluster. That holds for workers started before this package was imported.
    """
    return hashlib.sha256(b"qadv run" + multiprocessing.current_process().authkey).hexdigest()[:20]


def _script_id() -> str:
    """A name for the command line and the text of the script."""
    state = hashlib.sha256(repr(sys.argv).encode())
    with suppress(OSError, IndexError):  # an interactive session has no script
        state.update(Path(sys.argv[0]).read_bytes())
    return state.hexdigest()[:20]


def _remove(folder: Path, process: int) -> None:
    if os.getpid() == process:  # and not in a fork of it
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _clean_up_after(folder: Path) -> None:
    if multiprocessing.parent_process() is None:
        atexit.register(_remove, folder, os.getpid())
    for other in folder.parent.glob("run-*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(other)


def _run_folder() -> Path:
    journal, run = default_path(), run_id()
    folder = journal.with_name(f"{journal.name}-runs") / f"run-{run}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:  # a home folder that cannot be written to
        folder = Path(tempfile.gettempdir(), f"qadv-{run}", "run-0")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _clean_up_after(folder)
    return folder


class Ledger:
    """The ledger of this run.

    Attributes:
        folder: Where it lies.
        lock: Held while a cap is checked and the work that it allows is recorded.
        script: Equal for runs of the same script with the same arguments.
    """

    def __init__(self) -> None:
        self.folder = _run_folder()
        self.lock = FileLock(self.folder / "lock")
        self._database = Database(self.folder / "ledger.sqlite", "ledger", durable=False)
        with self._database.transaction() as connection:
            for statement in _TABLES:
                connection.execute(statement)
        self.script = self.recall("script") or _script_id()
        self.remember("script", self.script)

    def __reduce__(self) -> tuple[type[Ledger], tuple[()]]:
        """A copy belongs to the run that unpickles it."""
        return Ledger, ()

    def recall(self, key: str) -> str | None:
        """A choice that some engine of this run has made."""
        found = self._database.query("SELECT value FROM choices WHERE key = ?", key)
        return found[0][0] if found else None

    def remember(self, key: str, value: str) -> None:
        """Record a choice for the other engines of this run."""
        self._database.query("REPLACE INTO choices VALUES (?, ?)", key, value)

    def claim(self, budget: str, claims: Sequence[Claim]) -> list[str]:
        """Take a key for each job, and return them.

        Args:
            claims: Each `key` is a digest of the work. The key taken adds how often the run has
                asked for that work, so a repeat is a new job.
        """
        keys = []
        with self._database.transaction() as connection:
            for claim in claims:
                work = claim.key
                sql = "SELECT key FROM claims WHERE work = ? AND journal = ? AND held"
                taken = {key for (key,) in connection.execute(sql, (work, claim.journal))}
                candidates = (f"{work}-{number}" for number in range(1, len(taken) + 2))
                keys.append(next(key for key in candidates if key not in taken))
                connection.execute(
                    "REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1)",
                    (budget, work, *claim._replace(key=keys[-1])),
                )
        return keys

    def claims(self, budget: str) -> list[Claim]:
        """The jobs that count against a budget, those of interrupted operations too."""
        sql = f"SELECT {', '.join(Claim._fields)} FROM claims WHERE budget = ?"
        return [Claim(*row) for row in self._database.query(sql, budget)]

    def running(self, budget: str) -> dict[str, float]:
        """The price in seconds of each operation that is under way on a budget."""
        sql = "SELECT id, seconds FROM operations WHERE budget = ? AND running"
        return dict(self._database.query(sql, budget))

    def _sign_of_life(self, operation: str) -> FileLock:
        return FileLock(self.folder / f"operation-{operation}")

    def _interrupt(self, operation: str) -> None:
        """Free an operation's keys, so that asking again finds the same jobs."""
        with self._database.transaction() as connection:
            connection.execute("UPDATE operations SET running = 0 WHERE id = ?", (operation,))
            connection.execute("UPDATE claims SET held = 0 WHERE operation = ?", (operation,))

    def _finish(self, operation: str) -> None:
        """Forget an operation. If it only looked like an interrupted one, that can still resume."""
        with self._database.transaction() as connection:
            names = (uuid4().hex, operation)
            sql = "UPDATE claims SET operation = ? WHERE operation = ? AND NOT held"
            if connection.execute(sql, names).rowcount:
                connection.execute("UPDATE operations SET id = ?, running = 0 WHERE id = ?", names)
            connection.execute("DELETE FROM operations WHERE id = ?", (operation,))

    def _start(self, budget: str, price: str | None, seconds: float) -> str:
        """The id of the operation, which is that of an interrupted one with the same price."""
        for (operation,) in self._database.query("SELECT id FROM operations WHERE running"):
            if self._sign_of_life(operation).is_free():  # it raised, or its worker was killed
                self._interrupt(operation)
        sql = "SELECT id FROM operations WHERE budget = ? AND price = ? AND NOT running"
        resumed = self._database.query(sql, budget, price)
        operation = resumed[0][0] if resumed else uuid4().hex
        sql = "REPLACE INTO operations VALUES (?, ?, ?, ?, 1)"
        self._database.query(sql, operation, budget, price, seconds)
        return operation

    @contextmanager
    def operation(
        self, budget: str, price: str | None, seconds: float, check: Callable[[str], None]
    ) -> Iterator[str]:
        """A piece of work, whose keys stay taken only if it is finished. Gives its id.

        Args:
            price: Tells this work from others, so that it can be resumed. None if it cannot be.
            check: Takes the id, and raises if the work may not start. No other starts meanwhile.
        """
        with ExitStack() as stack:
            with self.lock.held():
                operation = self._start(budget, price, seconds)
                stack.enter_context(self._sign_of_life(operation).held())
                try:
                    check(operation)
                except BaseException:
                    stack.close()  # before another can start, and count this one's price
                    raise
            # An error here frees the lock, just as a kill does.
            yield operation
            self._finish(operation)
        with suppress(OSError):
            self._sign_of_life(operation).path.unlink()
