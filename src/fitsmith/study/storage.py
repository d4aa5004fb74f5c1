"""One study in a SQLite file. docs/reference/file-formats.md describes the format."""

import json
import math
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.persistence.study_schema import DEFAULT_NAME, TRIAL_COLUMNS
from fitsmith.runtime.signatures import FilePath
from fitsmith.space import Space
from fitsmith.study.changes import SpaceChange, differences, refusal
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.database import commit, resolved
from fitsmith.study.database import transaction as _transaction
from fitsmith.study.goals import Reported
from fitsmith.study.owners import Owners
from fitsmith.study.stored_space import details_of
from fitsmith.study.trial import Trial

_COLUMNS = ("study", "revision", "config", "info", "outputs", "curve", *TRIAL_COLUMNS)
_SAVE = (
    f"INSERT OR REPLACE INTO trials ({', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS[1:])})"
)


class SpaceReplaced(ValueError):
    """Another `Study` has since changed the space in the file."""


class Storage:
    """Connects for each transaction: the file is whole in between, and forks are safe.

    Every write gets the next revision number, by which other processes find what is new to them.
    """

    def __init__(
        self, path: FilePath, name: str, space: Space, settings: dict[str, Any] | None
    ) -> None:
        """Without `settings`, it opens a stored study as it is."""
        self.path, self.name = resolved(path), name
        self.owners = Owners(self.path)
        self._space, self._codec = space, ConfigCodec(space)
        self._revision = self._latest = 0
        self._database: sqlite3.Connection | None = None
        with _transaction(self.path, "rwc" if settings else "rw") as database:
            stored = _settings(database, name)
        if settings is None:
            settings = stored
        else:
            settings = {"space": space.describe(), "space_details": details_of(space), **settings}
        if self._changes(stored, settings):
            with _transaction(self.path, "rw", write=True) as database:
                stored = self._adopt(database, settings)
        self._space_revision = json.dumps(stored["space_revision"])
        self.folder = self.path.with_name(f"{self.path.name}-trials") / stored["key"]
        """For the trials' files. Its random name keeps a new study from a deleted one's files."""
        # These wait for the first write, so that a `Study` that only reads changes nothing.
        self._unsaved = {key: value for key, value in settings.items() if value != stored[key]}

    @contextmanager
    def transaction(self, write: bool) -> Iterator[list[Trial]]:
        """Gives the trials that changed since the last one. A writer may `save` once."""
        with _transaction(self.path, "rw", write) as database:
            query = "SELECT value FROM settings WHERE study = ? AND name = 'space_revision'"
            if [row[0] for row in database.execute(query, [self.name])] != [self._space_revision]:
                raise SpaceReplaced(
                    f"the study in {self.path} was changed after it was opened here: open it again"
                )
            query = "SELECT * FROM trials WHERE study = ? AND revision > ?"
            rows = database.execute(query, [self.name, self._revision]).fetchall()
            self._database = database
            try:
                rows.sort(key=lambda row: row["number"])
                self._latest = max((row["revision"] for row in rows), default=self._revision)
                yield [self._trial(row) for row in rows]
                self._revision = self._latest
            finally:
                self._database = None

    def save(self, trial: Trial) -> None:
        """Write a trial and commit."""
        extras = _jsonable(trial.info), trial.values, _jsonable(list(trial.curve.items()))
        plain = (_storable(getattr(trial, name)) for name in TRIAL_COLUMNS)
        texts = (json.dumps(extra) if extra else None for extra in extras)
        row = [self.name, self._latest + 1, self._dump(trial.point), *texts, *plain]
        self._open.execute(_SAVE, row)
        self._write_settings(self._open, self._unsaved)
        commit(self._open)
        self._latest, self._unsaved = self._latest + 1, {}

    def queued(self) -> Iterator[np.ndarray]:
        query = "SELECT config FROM queue WHERE study = ? ORDER BY position"
        rows = self._open.execute(query, [self.name]).fetchall()
        return (self._codec.load(json.loads(row["config"])) for row in rows)

    def enqueue(self, point: np.ndarray) -> None:
        """Add a config to the queue and commit."""
        self._open.execute("INSERT INTO queue VALUES (NULL, ?, ?)", [self.name, self._dump(point)])
        commit(self._open)

    def dequeue(self, count: int) -> None:
        """Drop the first configs of the queue. The next `save` commits that."""
        first = "SELECT position FROM queue WHERE study = ? ORDER BY position LIMIT ?"
        self._open.execute(f"DELETE FROM queue WHERE position IN ({first})", [self.name, count])

    def delete(self) -> None:
        """Remove the study and its folder, and the file if it holds no other."""
        with _transaction(self.path, "rw", write=True) as database:
            for table in "settings", "trials", "queue":
                database.execute(f"DELETE FROM {table} WHERE study = ?", [self.name])
            others = _names(database)
            commit(database)
        shutil.rmtree(self.folder, ignore_errors=True)
        if not others:
            self.path.unlink()
            with suppress(OSError):  # it has the files of an earlier study, or was never made
                self.folder.parent.rmdir()

    @property
    def _open(self) -> sqlite3.Connection:
        assert self._database is not None
        return self._database

    def _changes(self, stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """The settings to write for a new study or a changed space. Refuses a different study."""
        if not stored:
            return given | {"space_revision": 0, "key": os.urandom(4).hex()}
        if found := differences(stored, given):
            raise refusal(self.path, found)
        was, now = (json.dumps(settings["space"], sort_keys=True) for settings in (stored, given))
        if was == now:  # as text, since 1 is not True
            return {}
        changes = {key: given[key] for key in ("space", "space_details")}
        return changes | {"space_revision": stored["space_revision"] + 1}

    def _adopt(self, database: sqlite3.Connection, settings: dict[str, Any]) -> dict[str, Any]:
        """Create the study or move it to a changed space, unless another process just has."""
        stored = _settings(database, self.name)
        if changes := self._changes(stored, settings):
            if stored:
                self._move_configs(database, SpaceChange(self._space, partial(refusal, self.path)))
            self._write_settings(database, changes)
            commit(database)
        return stored | changes

    def _move_configs(self, database: sqlite3.Connection, change: SpaceChange) -> None:
        query = "SELECT DISTINCT owner FROM trials WHERE study = ? AND state = 'running'"
        owners = {row["owner"] for row in database.execute(query, [self.name])}
        if any(map(self.owners.alive, owners - {self.owners.name})):
            raise ValueError(
                f"the space of the study in {self.path} cannot change while another process "
                "runs its trials: stop that first"
            )
        for table in "trials", "queue":
            query = f"SELECT rowid, config FROM {table} WHERE study = ?"
            rows = database.execute(query, [self.name]).fetchall()
            moved = [(json.dumps(change.moved(json.loads(text))), row) for row, text in rows]
            database.executemany(f"UPDATE {table} SET config = ? WHERE rowid = ?", moved)
        change.warn_of_assumptions()

    def _write_settings(self, database: sqlite3.Connection, settings: dict[str, Any]) -> None:
        rows = [(self.name, name, json.dumps(value)) for name, value in settings.items()]
        database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?, ?)", rows)

    def _dump(self, point: np.ndarray) -> str:
        return json.dumps(self._codec.dump(point))

    def _trial(self, row: sqlite3.Row) -> Trial:
        point = self._codec.load(json.loads(row["config"]))
        plain = {name: row[name] for name in TRIAL_COLUMNS if row[name] is not None}
        trial = Trial(config=self._space.decode(point), point=point, **plain)
        trial.info, trial.values = (json.loads(row[name] or "null") for name in ("info", "outputs"))
        trial.curve = {step: _reported(value) for step, value in json.loads(row["curve"] or "[]")}
        return trial


def checked_name(name: str | None) -> str:
    if name is not None and not (isinstance(name, str) and name and name.isprintable()):
        raise ValueError(f"name must be a line of text or None, got {name!r}")
    return name or DEFAULT_NAME


def study_names(path: FilePath) -> list[str]:
    with _transaction(resolved(path), "rw") as database:
        return _names(database)


def read_settings(path: FilePath, name: str | None) -> tuple[str, dict[str, Any]]:
    """The name and the settings of a stored study. None is the unnamed study, or the only one."""
    with _transaction(resolved(path), "rw") as database:
        if not (names := _names(database)):
            raise ValueError(f"{Path(path)} holds no study yet.")
        chosen = names[0] if name is None and len(names) == 1 else checked_name(name)
        if chosen not in names:
            listed = ", ".join(map(repr, names))
            raise ValueError(f"name must be one of the studies in {path}: {listed}; got {name!r}")
        return chosen, _settings(database, chosen)


def _names(database: sqlite3.Connection) -> list[str]:
    return [row[0] for row in database.execute("SELECT DISTINCT study FROM settings ORDER BY 1")]


def _settings(database: sqlite3.Connection, study: str) -> dict[str, Any]:
    rows = database.execute("SELECT name, value FROM settings WHERE study = ?", [study])
    return {name: json.loads(value) for name, value in rows}


def _reported(value: Any) -> Reported:
    if isinstance(value, dict):
        return {name: math.nan if each is None else each for name, each in value.items()}
    return math.nan if value is None else value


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
