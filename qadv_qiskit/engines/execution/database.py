"""SQLite files that several processes share, and locks that end with the process that held them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from qadv_qiskit.errors import FileError

_QUERY_TIMEOUT = 60.0
_LOCK_TIMEOUT = 0.2  # short, as SQLite does not hear Ctrl-C while it waits


class Database:
    """One SQLite file. No connection stays open, so it can be pickled, and used from any thread.

    Args:
        role: What the file is, for errors.
        durable: Whether each write must reach the disk, and so survive a power cut.
    """

    def __init__(self, path: Path, role: str, durable: bool = True) -> None:
        self.path, self._role, self._durable = path, role, durable
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"Cannot make the {role} {path}: {error.strerror}.") from error

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = sqlite3.connect(self.path, timeout=_QUERY_TIMEOUT, isolation_level=None)
            with closing(connection):
                if not self._durable:
                    connection.execute("PRAGMA synchronous = OFF")
                yield connection
        except sqlite3.Error as error:
            raise FileError(f"Cannot use the {self._role} {self.path}: {error}.") from error

    def query(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """The rows that one statement gives."""
        with self._connection() as connection:
            return connection.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Statements that take effect together or not at all, with no other writer between."""
        with self._connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.execute("COMMIT")


class FileLock:
    """A lock between threads and processes. It is SQLite's own, on an empty file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _take(self, timeout: float) -> sqlite3.Connection | None:
        """A connection that holds the lock until it is closed; None if another holds it."""
        try:
            connection = sqlite3.connect(self.path, timeout=timeout, isolation_level=None)
            try:
                connection.execute("PRAGMA journal_mode = OFF")
                connection.execute("BEGIN IMMEDIATE")
            except BaseException:
                connection.close()
                raise
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return None
            raise FileError(f"Cannot take the lock {self.path}: {error}.") from error
        return connection

    @contextmanager
    def held(self) -> Iterator[None]:
        """Wait for the lock, and hold it."""
        while (connection := self._take(_LOCK_TIMEOUT)) is None:
            pass
        with closing(connection):
            yield

    def is_free(self) -> bool:
        """Whether no living process holds the lock."""
        connection = self._take(timeout=0)
        if connection is not None:
            connection.close()
        return connection is not None
