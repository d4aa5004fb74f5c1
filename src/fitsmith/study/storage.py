"""A study in a SQLite file. docs/reference/file-formats.md describes the format."""

import json
import math
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fitsmith.persistence.study_schema import APPLICATION_ID, CREATE, TRIAL_COLUMNS, VERSION
from fitsmith.space import Space
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.owners import Owners
from fitsmith.study.trial import Trial

_LOCK_TIMEOUT = 600.0  # seconds to wait for a file that another process has locked
_SAVE = f"""INSERT OR REPLACE INTO trials (revision, config, info, {", ".join(TRIAL_COLUMNS)})
    VALUES (?, ?, ?{", ?" * len(TRIAL_COLUMNS)})"""


class Storage:
    """Connects for each transaction: the file is whole in between, and forks are safe.

    Every write gets the next revision number, by which other processes find what is new to them.
    """

    def __init__(self, path: str | os.PathLike[str], space: Space, **settings: Any) -> None:
        self.path = _resolved(path)
        self.owners = Owners(self.path)
        self._space, self._codec = space, ConfigCodec(space)
        self._revision = self._latest = 0
        self._writing: sqlite3.Connection | None = None
        settings = {"space": space.describe(), **settings}
        if self.path.is_file() and self.path.stat().st_size == 1:  # which SQLite takes for empty
            raise ValueError(f"{self.path} is not a study file")
        with _transaction(self.path, "rwc") as database:
            stored = _settings(database, self.path)
        if stored is None:
            with _transaction(self.path, "rw", write=True) as database:
                stored = _settings(database, self.path) or _create(database, settings)
        if differences := _differences(stored, settings):
            raise ValueError(
                f"{self.path} holds a different study: {'; '.join(differences)}. "
                "Use a new file; warm_start carries the old results over"
            )

    @contextmanager
    def transaction(self, write: bool) -> Iterator[list[Trial]]:
        """Gives the trials that changed since the last one. A writer may `save` once."""
        with _transaction(self.path, "rw", write) as database:
            query = "SELECT * FROM trials WHERE revision > ?"
            rows = database.execute(query, [self._revision]).fetchall()
            self._writing = database
            try:
                rows.sort(key=lambda row: row["number"])
                self._latest = max((row["revision"] for row in rows), default=self._revision)
                yield [self._trial(row) for row in rows]
                self._revision = self._latest
            finally:
                self._writing = None

    def save(self, trial: Trial) -> None:
        """Write a trial and commit."""
        assert self._writing is not None
        config = json.dumps(self._codec.dump(trial.point))
        info = json.dumps(_jsonable(trial.info)) if trial.info else None
        plain = (_storable(getattr(trial, name)) for name in TRIAL_COLUMNS)
        self._writing.execute(_SAVE, [self._latest + 1, config, info, *plain])
        _execute_when_free(self._writing, "COMMIT")
        self._latest += 1

    def _trial(self, row: sqlite3.Row) -> Trial:
        point = self._codec.load(json.loads(row["config"]))
        plain = {name: row[name] for name in TRIAL_COLUMNS if row[name] is not None}
        info = json.loads(row["info"] or "null")
        return Trial(config=self._space.decode(point), point=point, info=info, **plain)


def read_study(path: str | os.PathLike[str]) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
    """The settings and the rows of a study file, with each config as stored. None if empty."""
    path = _resolved(path)
    with _transaction(path, "rw") as database:
        if (settings := _settings(database, path)) is None:
            return None
        rows = database.execute("SELECT * FROM trials ORDER BY number").fetchall()
    return settings, [dict(row) | {"config": json.loads(row["config"])} for row in rows]


def read_results(path: str | os.PathLike[str]) -> list[tuple[dict[str, Any], float, float | None]]:
    """The stored config, loss to minimise and budget of each complete trial in a study file."""
    settings, rows = read_study(path) or ({}, [])
    sign = -1 if settings.get("maximize") else 1
    return [(r["config"], sign * r["loss"], r["budget"]) for r in rows if r["state"] == "complete"]


def _resolved(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "://" in str(path) or path == ":memory:":
        raise ValueError(f"a study file is given by its path, such as 'study.db'; got {path!r}")
    return Path(path).expanduser().resolve()


@contextmanager
def _transaction(path: Path, mode: str, write: bool = False) -> Iterator[sqlite3.Connection]:
    """What is not committed inside is rolled back."""
    # SQLite takes no host in a URI, so that of a Windows share goes into the path.
    uri = re.sub("^file://(?=[^/])", "file:////", path.as_uri()) + f"?mode={mode}"
    try:
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None, timeout=0.1)) as database:
            database.row_factory = sqlite3.Row
            _execute_when_free(database, "BEGIN IMMEDIATE" if write else "BEGIN")
            _execute_when_free(database, "PRAGMA schema_version")  # takes the read lock
            yield database
    except sqlite3.OperationalError as error:
        cause = error if path.exists() or mode == "rwc" else "no such file"
        cause = cause if path.parent.is_dir() else "its folder does not exist"
        raise OSError(f"cannot use the study file {path}: {cause}") from None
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


def _settings(database: sqlite3.Connection, path: Path) -> dict[str, Any] | None:
    """None if the file is empty."""
    if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return None
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise ValueError(f"{path} is not a study file: it is another program's database")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise ValueError(
            f"{path} has format {version}, and this fitsmith reads up to {VERSION}: "
            "upgrade fitsmith"
        )
    return {name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")}


def _create(database: sqlite3.Connection, settings: dict[str, Any]) -> dict[str, Any]:
    for statement in CREATE:
        database.execute(statement)
    rows = [(name, json.dumps(value)) for name, value in settings.items()]
    database.executemany("INSERT INTO settings VALUES (?, ?)", rows)
    _execute_when_free(database, "COMMIT")
    return settings


def _differences(stored: dict[str, Any], given: dict[str, Any]) -> list[str]:
    old, new = stored["space"], given["space"]
    found = [f"the parameter {name!r} is gone" for name in old if name not in new]
    found += [f"the parameter {name!r} is new" for name in new if name not in old]
    pairs = [(name, stored[name], given[name]) for name in given if name != "space"]
    for name in filter(old.__contains__, new):
        keys = old[name] | new[name] if old[name]["type"] == new[name]["type"] else ["type"]
        pairs += [(f"{key} of {name!r}", old[name].get(key), new[name].get(key)) for key in keys]
    for what, *values in pairs:
        was, now = (json.dumps(value, sort_keys=True) for value in values)  # 1 is not True
        if was != now:
            found.append(f"{what} was {was} and is now {now}")
    return found


def _storable(value: Any) -> Any:
    """An error may quote a file name that is not valid Unicode."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _jsonable(value: Any) -> Any:
    """The nearest JSON value: arrays become lists, and other objects their text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else repr(value)
