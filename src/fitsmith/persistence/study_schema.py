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
TRIAL_COLUMNS = (
    *("number", "state", "loss", "budget", "error", "traceback", "start", "end"),
    *("worker", "bracket", "parent", "owner", "crashes"),
)
"""Each holds the `Trial` attribute of its name, which is public. `config` and `info` are JSON."""
