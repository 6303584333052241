"""A record of every job's intent, id and result, each written as it happens."""

from __future__ import annotations

import io
import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
from platformdirs import user_state_path

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.errors import FileError
from qadv_qiskit.files import PathLike

FORMAT_VERSION = 1
OPEN_STATES = ("intended", "submitted")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS jobs (
    tag TEXT PRIMARY KEY, key TEXT NOT NULL, state TEXT NOT NULL, job_id TEXT,
    created TEXT NOT NULL, selector TEXT NOT NULL, device TEXT NOT NULL, account TEXT,
    instance TEXT, shots INTEGER NOT NULL, seconds REAL NOT NULL, reason TEXT, result BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS live ON jobs (key) WHERE state NOT IN ('failed', 'cancelled');
CREATE TABLE IF NOT EXISTS choices (key TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_COLUMNS = (
    "tag, state, job_id, created, selector, device, account, instance, shots, seconds, reason"
)


@dataclass(frozen=True)
class Origin:
    """Where jobs go. `selector` is the device as the user named it, or "least-busy"."""

    selector: str
    device: str
    account: str | None = None
    instance: str | None = None


@dataclass
class Entry:
    """One attempt at a job. Its state is intended, submitted, done, failed or cancelled."""

    tag: str
    state: str
    job_id: str | None
    created: str
    selector: str
    device: str
    account: str | None
    instance: str | None
    shots: int
    seconds: float
    reason: str | None
    fresh: bool = False  # made just now, so certainly not sent yet


def default_path() -> Path:
    """`$QADV_JOURNAL`, or a file in the user's state folder."""
    return Path(os.environ.get("QADV_JOURNAL") or user_state_path("qadv") / "journal.sqlite")


class Journal:
    """An SQLite file. With no path, a temporary one that lasts as long as this object."""

    def __init__(self, path: PathLike | None) -> None:
        if path is None:
            self._folder = TemporaryDirectory()
            path = Path(self._folder.name) / "journal.sqlite"
        self.path = Path(path).expanduser().absolute()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"Cannot make the journal {self.path}: {error.strerror}.") from error
        [(version,)] = self._query("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise FileError(
                f"The journal {self.path} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade qadv_qiskit."
            )
        if version == 0:
            self._query(_SCHEMA)

    def _query(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                cursor = (
                    database.executescript(sql) if sql is _SCHEMA else database.execute(sql, values)
                )
                return cursor.fetchall()
        except sqlite3.Error as error:
            raise FileError(f"Cannot use the journal {self.path}: {error}.") from error

    def entries(self, where: str = "1", *values: Any) -> list[Entry]:
        """The entries that meet an SQL condition, oldest first."""
        rows = self._query(f"SELECT {_COLUMNS} FROM jobs WHERE {where} ORDER BY rowid", *values)
        return [Entry(*row) for row in rows]

    def find(self, key: str) -> Entry | None:
        """The attempt at this work that is done or may still finish."""
        found = self.entries("key = ? AND state NOT IN ('failed', 'cancelled')", key)
        return found[0] if found else None

    def device_in_use(self, selector: str) -> str | None:
        """The device of the latest unfinished job under this selector."""
        waiting = self.entries("selector = ? AND state = 'submitted'", selector)
        return waiting[-1].device if waiting else None

    def intend(self, key: str, origin: Origin, shots: int, seconds: float) -> Entry:
        """Record that a job is about to be sent, under a new tag."""
        tag, now = f"qadv-{uuid4().hex[:16]}", datetime.now(UTC).isoformat(timespec="seconds")
        self._query(
            f"INSERT OR IGNORE INTO jobs (key, {_COLUMNS}) "
            "VALUES (?, ?, 'intended', NULL, ?, ?, ?, ?, ?, ?, ?, NULL)",
            *(key, tag, now, origin.selector, origin.device, origin.account, origin.instance),
            *(shots, seconds),
        )
        entry = self.find(key)
        assert entry is not None
        entry.fresh = entry.tag == tag
        return entry

    def update(self, entry: Entry, **changes: Any) -> None:
        """Change some fields of an entry, here and on disk."""
        vars(entry).update({name: value for name, value in changes.items() if name != "result"})
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self._query(f"UPDATE jobs SET {assignments} WHERE tag = ?", *changes.values(), entry.tag)

    def finish(self, entry: Entry, results: list[Measured]) -> None:
        """Record a job's results."""
        buffer = io.BytesIO()
        np.savez(buffer, *(np.stack(result) for result in results))
        self.update(entry, state="done", result=buffer.getvalue())

    def results(self, entry: Entry) -> list[Measured]:
        """The results of a job that is done."""
        [(content,)] = self._query("SELECT result FROM jobs WHERE tag = ?", entry.tag)
        with np.load(io.BytesIO(content)) as arrays:
            return [Measured(*arrays[name]) for name in arrays.files]

    def pin(self, key: str, value: int) -> int:
        """The value first recorded under `key`, which is `value` if there is none yet."""
        self._query("INSERT OR IGNORE INTO choices VALUES (?, ?)", key, value)
        return int(self._query("SELECT value FROM choices WHERE key = ?", key)[0][0])
