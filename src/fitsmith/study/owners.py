"""Which of the processes that share a study file are still alive.

Each holds a lock on an empty file beside the study, and the system drops that lock however the
process ends. That needs no heartbeat, and is not fooled by reused process numbers or containers.
SQLite takes the lock, as it does so on every platform and between objects of one process too.
"""

import glob
import os
import sqlite3
import weakref
from contextlib import closing, suppress
from pathlib import Path
from typing import Any


class Owners:
    """Claim only under the study file's write lock, or one could be swept away as dead."""

    def __init__(self, study_file: Path) -> None:
        self._study_file = study_file
        self._prefix = f"{study_file.name}-owner-"
        self._claim: tuple[int, str, weakref.finalize] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Owners, (self._study_file,)  # a copy owns nothing

    def claim(self) -> str:
        """Our name, which stays alive until released, or to the end of this object or process."""
        if self._claim is None or self._claim[0] != os.getpid():
            for path in self._study_file.parent.glob(glob.escape(self._prefix) + "[0-9a-f]" * 16):
                if not self.alive(path.name.removeprefix(self._prefix)):
                    with suppress(OSError):  # another user's
                        path.unlink()
            name = os.urandom(8).hex()
            path = self._study_file.with_name(self._prefix + name)
            lock = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            release = weakref.finalize(self, _unlock, lock, path, os.getpid())
            self._claim = os.getpid(), name, release
        return self._claim[1]

    def release_unless(self, busy: set[str | None]) -> None:
        if self._claim and self._claim[1] not in busy:
            self._claim[2]()
            self._claim = None

    def alive(self, name: str | None) -> bool:
        path = self._study_file.parent / f"{self._prefix}{name}"
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False


def _unlock(lock: sqlite3.Connection, path: Path, pid: int) -> None:
    if pid == os.getpid():  # not in a forked copy
        lock.close()
        path.unlink(missing_ok=True)
