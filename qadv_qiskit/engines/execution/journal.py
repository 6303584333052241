"""A record of every job's intent, id, result and bill, each written as it happens."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import numpy as np
from platformdirs import user_state_path

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.database import Database, FileLock
from qadv_qiskit.engines.execution.journal_format import FORMAT_VERSION, LIVE, upgrade, version_of
from qadv_qiskit.errors import FileError
from qadv_qiskit.files import PathLike

if TYPE_CHECKING:
    from qadv_qiskit.engines.execution.jobs import Job

Choice = TypeVar("Choice", int, str)
OPEN_STATES = ("intended", "submitted")
_IN_LIST = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class Origin:
    """Where jobs go. `selector` is the device as the user named it, or "least-busy"."""

    selector: str
    device: str
    account: str | None = None
    instance: str | None = None


@dataclass
class Entry:
    """One attempt at a job: a row of the table `jobs`, which docs/formats.md describes."""

    journal: Journal = field(repr=False, compare=False)
    tag: str
    key: str
    state: str
    job_id: str | None
    created: str
    selector: str
    device: str
    account: str | None
    instance: str | None
    shots: int
    seconds: float
    reason: str | None = None
    layout: str = "[]"
    mitigation: str | None = None
    time_limit: int = 0
    billing: str = "settled"
    units: float | None = None
    payer: str | None = None

    @property
    def is_sent(self) -> bool:
        """Whether the job is done or may still finish, so that it need not be sent again."""
        return self.state in ("submitted", "done")

    @property
    def cost(self) -> float:
        """The seconds that count against a cap."""
        return self.seconds if self.is_sent or self.job_id is not None else 0.0

    @property
    def possible_overrun(self) -> float:
        """How much more than `cost` the service may yet bill."""
        if self.job_id is None or self.billing == "settled":
            return 0.0
        return max(self.time_limit - self.seconds, 0.0)

    def update(self, **changes: Any) -> None:
        """Change some columns, on disk and here."""
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self.journal.database.query(
            f"UPDATE jobs SET {assignments} WHERE tag = ?", *changes.values(), self.tag
        )
        self.reload()

    def reload(self) -> None:
        """Take up what other processes have recorded."""
        found = self.journal.entries("tag = ?", self.tag)
        if not found:
            raise FileError(f"The journal {self.journal.path} has lost the job {self.tag}.")
        vars(self).update(vars(found[0]))


def default_path() -> Path:
    """`$QADV_JOURNAL`, or a file in the user's state folder."""
    path = os.environ.get("QADV_JOURNAL") or user_state_path("qadv") / "journal.sqlite"
    return Path(path).expanduser().absolute()


class Journal:
    """An SQLite file of jobs, which any number of processes may share.

    Args:
        read_only: Leave a file of an older format as it is.

    Attributes:
        lock: Held from the look for a job until it is recorded as sent, and while an entry is
            brought up to date with the service.
    """

    def __init__(self, path: PathLike, read_only: bool = False) -> None:
        self.path = Path(path).expanduser().resolve()
        self.database = Database(self.path, "journal")
        self.lock = FileLock(self.path.with_name(f"{self.path.name}-lock"))
        if version_of(self.database) < FORMAT_VERSION and not read_only:
            upgrade(self.database)
        stored = self.database.query("SELECT name FROM pragma_table_info('jobs')")
        self._columns = [column.name for column in fields(Entry) if (column.name,) in stored]

    def entries(self, where: str = "1", *values: Any) -> list[Entry]:
        """The entries that meet an SQL condition, oldest first."""
        if not self._columns:
            return []
        sql = f"SELECT {', '.join(self._columns)} FROM jobs WHERE {where} ORDER BY rowid"
        rows = self.database.query(sql, *values)
        return [Entry(self, **dict(zip(self._columns, row, strict=True))) for row in rows]

    def attempts(self, keys: Collection[str], device: str) -> list[Entry]:
        """Every attempt at these jobs on a device, the failed ones too."""
        return self.entries(f"key {_IN_LIST} AND device = ?", json.dumps(list(keys)), device)

    def find(self, key: str, device: str) -> Entry | None:
        """The one attempt at this job that has not failed, if there is one."""
        found = self.entries(f"key = ? AND device = ? AND {LIVE}", key, device)
        return found[0] if found else None

    def devices_in_use(self, selector: str) -> list[str]:
        """The devices with unfinished jobs under this selector, the latest first."""
        waiting = self.entries("selector = ? AND state = 'submitted'", selector)
        return list(dict.fromkeys(entry.device for entry in reversed(waiting)))

    def devices_for(self, work: str, proposed: str) -> list[str]:
        """The devices that this work has gone to, earliest first, and then the first proposed.

        Two processes that start the same work at once thus agree on a device.
        """
        used = [entry.device for entry in self.entries("key GLOB ?", f"{work}-*")]
        return list(dict.fromkeys([*used, self.pin(f"device of {work}", proposed)]))

    def intend(self, job: Job, origin: Origin, **columns: Any) -> Entry:
        """Record that a job is about to be sent. An earlier intent keeps its tag."""
        row = asdict(origin) | {
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "shots": job.usage.shots,
            "seconds": job.usage.qpu_seconds,
            "layout": json.dumps(job.layout),
            "mitigation": job.sampling.mitigation,
            **columns,
        }
        self._insert(row | {"tag": f"qadv-{uuid4().hex[:16]}", "key": job.key, "state": "intended"})
        entry = self.find(job.key, origin.device)
        assert entry is not None
        if entry.state == "intended":
            entry.update(**row)
        return entry

    def add_twin(self, entry: Entry, job_id: str) -> Entry:
        """Record a second job that the client's retry made for an entry, as it may be billed."""
        tag = f"{entry.tag}-{job_id}"
        row = {name: getattr(entry, name) for name in self._columns}
        twin = {"tag": tag, "job_id": job_id, "state": "cancelled", "billing": "open"}
        self._insert(row | twin | {"reason": f"A twin of {entry.job_id}."})
        return self.entries("tag = ?", tag)[0]

    def _insert(self, row: dict[str, Any]) -> None:
        marks = ", ".join("?" * len(row))
        sql = f"INSERT OR IGNORE INTO jobs ({', '.join(row)}) VALUES ({marks})"
        self.database.query(sql, *row.values())

    def merge_payers(self, payers: Collection[str]) -> str:
        """Give the jobs of all these payers to one of them, which is returned."""
        kept, others = min(payers), sorted(payers)[1:]
        if others:
            sql = f"UPDATE jobs SET payer = ? WHERE payer {_IN_LIST}"
            self.database.query(sql, kept, json.dumps(others))
        return kept

    def units_per_second(self, device: str) -> float | None:
        """The resource units that the device's latest bill asked for each second counted."""
        billed = self.entries("device = ? AND units > 0 AND seconds > 0", device)
        return (billed[-1].units or 0.0) / billed[-1].seconds if billed else None

    def finish(self, entry: Entry, results: list[Measured]) -> None:
        """Record a job's results."""
        buffer = io.BytesIO()
        np.savez(buffer, *(np.stack(result) for result in results))
        entry.update(state="done", reason=None, result=buffer.getvalue())

    def results(self, entry: Entry) -> list[Measured]:
        """The results of a job that is done.

        Raises:
            FileError: If they are damaged.
        """
        [(content,)] = self.database.query("SELECT result FROM jobs WHERE tag = ?", entry.tag)
        try:
            with np.load(io.BytesIO(content)) as arrays:
                return [Measured(*arrays[name]) for name in arrays.files]
        except Exception as error:  # zipfile and NumPy have many ways to refuse damaged bytes
            name = entry.job_id or entry.tag
            raise FileError(f"The result of job {name} in {self.path} is damaged.") from error

    def pin(self, key: str, value: Choice) -> Choice:
        """The value first recorded under `key`, which is `value` if there is none yet."""
        self.database.query("INSERT OR IGNORE INTO choices VALUES (?, ?)", key, value)
        return self.database.query("SELECT value FROM choices WHERE key = ?", key)[0][0]
