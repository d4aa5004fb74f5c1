"""The schema of a study's SQLite file. See docs/reference/file-formats.md."""

VERSION = 1
APPLICATION_ID = int.from_bytes(b"fsmS")
CREATE = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE trials (
        number INTEGER PRIMARY KEY, revision INTEGER NOT NULL UNIQUE, config TEXT NOT NULL,
        info TEXT, state TEXT NOT NULL, loss REAL, budget, error TEXT, traceback TEXT,
        start REAL NOT NULL, end REAL, worker INTEGER, bracket INTEGER, parent INTEGER,
        owner TEXT, crashes INTEGER NOT NULL)""",
)
TRIAL_ATTRIBUTES = {
    "number": "number",
    "state": "state",
    "loss": "loss",
    "budget": "budget",
    "error": "error",
    "traceback": "traceback",
    "start": "start",
    "end": "end",
    "worker": "worker",
    "bracket": "bracket",
    "parent": "parent",
    "owner": "owner",
    "crashes": "crashes",
}
"""By column, the attribute of a trial that it holds as it is. `config` and `info` are JSON."""
