"""Transactions on a study file, which every caller sees in the current format."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fitsmith.persistence import study_schema as schema

_LOCK_TIMEOUT = 600.0  # seconds to wait for a file that another process has locked


def resolved(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "://" in str(path) or path == ":memory:":
        raise ValueError(f"a study file is given by its path, such as 'study.db'; got {path!r}")
    return Path(path).expanduser().resolve()


@contextmanager
def transaction(path: Path, mode: str, write: bool = False) -> Iterator[sqlite3.Connection]:
    """What is not committed inside is rolled back, and a migration with it."""
    # SQLite takes no host in a URI, so that of a Windows share goes into the path.
    uri = re.sub("^file://(?=[^/])", "file:////", path.as_uri()) + f"?mode={mode}"
    try:
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None, timeout=0.1)) as database:
            database.row_factory = sqlite3.Row
            _execute_when_free(database, "BEGIN IMMEDIATE" if write else "BEGIN")
            _execute_when_free(database, "PRAGMA schema_version")  # takes the read lock
            for statement in _preparation(database, path, write):
                database.execute(statement)
            yield database
    except sqlite3.OperationalError as error:
        cause = error if path.exists() or mode == "rwc" else "no such file"
        cause = cause if path.parent.is_dir() else "its folder does not exist"
        kind = OSError if cause is error else FileNotFoundError
        raise kind(f"cannot use the study file {path}: {cause}") from None
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is not a study file, or is damaged: {error}") from None


def _execute_when_free(database: sqlite3.Connection, statement: str) -> None:
    """Retries while the file is locked. Each wait is short, so that Ctrl-C works."""
    deadline = time.perf_counter() + _LOCK_TIMEOUT
    while True:
        try:
            database.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.perf_counter() > deadline:
                raise


def commit(database: sqlite3.Connection) -> None:
    _execute_when_free(database, "COMMIT")


def _preparation(database: sqlite3.Connection, path: Path, write: bool) -> tuple[str, ...]:
    """The statements that give the file the tables of the current format."""
    if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        if path.stat().st_size == 1 and not write:  # which SQLite takes for empty
            raise ValueError(f"{path} is not a study file")
        return schema.CREATE if write else schema.VIEW_AS_EMPTY
    if database.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        tables = {row[0] for row in database.execute("SELECT name FROM sqlite_master")}
        if {"studies", "trial_params"} <= tables:
            raise ValueError(
                f"{path} is Optuna's database. Open it with optuna.load_study, and either give "
                "that sampler=OptunaSampler() or pass its study as warm_start"
            )
        raise ValueError(f"{path} is not a study file: it is another program's database")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > schema.VERSION:
        raise ValueError(
            f"{path} has format {version}, and this fitsmith reads up to {schema.VERSION}: "
            "upgrade fitsmith"
        )
    if version == 1:
        return schema.MIGRATE_1_TO_2 if write else schema.VIEW_1_AS_2
    return ()
