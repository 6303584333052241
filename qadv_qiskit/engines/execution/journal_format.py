"""The journal's tables, as the steps that lead from an empty file to the present format."""

from qadv_qiskit.engines.execution.database import Database
from qadv_qiskit.errors import FileError

LIVE = "state NOT IN ('failed', 'cancelled')"

_FORMAT_1 = (
    """CREATE TABLE jobs (
        tag TEXT PRIMARY KEY, key TEXT NOT NULL, state TEXT NOT NULL, job_id TEXT,
        created TEXT NOT NULL, selector TEXT NOT NULL, device TEXT NOT NULL, account TEXT,
        instance TEXT, shots INTEGER NOT NULL, seconds REAL NOT NULL, reason TEXT, result BLOB)""",
    f"CREATE UNIQUE INDEX live ON jobs (key) WHERE {LIVE}",
    "CREATE TABLE choices (key TEXT PRIMARY KEY, value INTEGER NOT NULL)",
)
_FORMAT_2 = (
    "ALTER TABLE jobs ADD layout TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE jobs ADD mitigation TEXT",
    "ALTER TABLE jobs ADD time_limit INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD billing TEXT NOT NULL DEFAULT 'settled'",
    "ALTER TABLE jobs ADD units REAL",
    "ALTER TABLE jobs ADD payer TEXT",
    # Format 1 does not say whether a bill was read. Its jobs had twice their price plus 10 s.
    """UPDATE jobs SET billing = 'open', time_limit = CAST(2 * seconds + 11 AS INTEGER)
        WHERE instance IS NOT NULL""",
    "DROP INDEX live",
    f"CREATE UNIQUE INDEX live ON jobs (key, device) WHERE {LIVE}",
    "CREATE INDEX attempts ON jobs (key)",
)
_STEPS = (_FORMAT_1, _FORMAT_2)
FORMAT_VERSION = len(_STEPS)


def version_of(database: Database) -> int:
    """The format of a journal; 0 for a new file.

    Raises:
        FileError: If it is of a newer format, or is no SQLite file.
    """
    [(version,)] = database.query("PRAGMA user_version")
    if version > FORMAT_VERSION:
        raise FileError(
            f"The journal {database.path} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade qadv_qiskit."
        )
    return int(version)


def upgrade(database: Database) -> None:
    """Bring a journal to the present format, wholly or not at all."""
    with database.transaction() as connection:
        # Read again, as another process may have been first.
        [(version,)] = connection.execute("PRAGMA user_version")
        for step in _STEPS[version:]:
            for statement in step:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
