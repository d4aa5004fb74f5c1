"""The schema of a study's SQLite file, and its migration. See docs/reference/file-formats.md."""

VERSION = 2
APPLICATION_ID = int.from_bytes(b"fsmS")
DEFAULT_NAME = "default"
"""Of a study that was given no name, and of the one study in a file of format 1."""
CREATE = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
    """CREATE TABLE settings (
        study TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (study, name))""",
    """CREATE TABLE trials (
        study TEXT NOT NULL, number INTEGER NOT NULL, revision INTEGER NOT NULL,
        config TEXT NOT NULL, info TEXT, state TEXT NOT NULL, loss REAL, budget, error TEXT,
        traceback TEXT, start REAL NOT NULL, end REAL, worker INTEGER, bracket INTEGER,
        parent INTEGER, owner TEXT, crashes INTEGER NOT NULL, outputs TEXT, curve TEXT,
        PRIMARY KEY (study, number), UNIQUE (study, revision))""",
    """CREATE TABLE queue (
        position INTEGER PRIMARY KEY, study TEXT NOT NULL, config TEXT NOT NULL)""",
)
TRIAL_COLUMNS = (
    *("number", "state", "loss", "budget", "error", "traceback", "start", "end"),
    *("worker", "bracket", "parent", "owner", "crashes"),
)
"""Each holds the `Trial` attribute of its name, which is public. The other columns are JSON."""

_ADDED_SETTINGS = """VALUES ('objectives', '[]'), ('constraints', '{}'), ('noisy', 'false'),
    ('space_details', 'null'), ('space_revision', '0'), ('key', '"1"')"""


def _rows_of_format_1(prefix: str) -> dict[str, str]:
    """For each table, a query that gives its rows as format 2 has them."""
    select = f"SELECT '{DEFAULT_NAME}' AS study, *"
    return {
        "settings": f"{select} FROM (SELECT * FROM {prefix}settings UNION ALL {_ADDED_SETTINGS})",
        "trials": f"{select}, NULL AS outputs, NULL AS curve FROM {prefix}trials",
    }


VIEW_AS_EMPTY = ("CREATE TEMP TABLE settings (study, name, value)",)
"""Lets a reader find no study in a file that has no tables yet."""
VIEW_1_AS_2 = (
    *(f"CREATE TEMP VIEW {table} AS {rows}" for table, rows in _rows_of_format_1("main.").items()),
    "CREATE TEMP TABLE queue (position, study, config)",
)
"""Lets a reader see format 1 as format 2, and leaves the file as it is."""
MIGRATE_1_TO_2 = (
    "ALTER TABLE settings RENAME TO old_settings",
    "ALTER TABLE trials RENAME TO old_trials",
    *CREATE,
    *(f"INSERT INTO {table} {rows}" for table, rows in _rows_of_format_1("old_").items()),
    "DROP TABLE old_settings",
    "DROP TABLE old_trials",
)
