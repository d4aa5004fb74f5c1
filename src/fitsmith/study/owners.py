"""Which of the processes that share a study file are still alive.

Each holds a lock on an empty file beside the study, and the system drops that lock however the
process ends. That needs no heartbeat, and is not fooled by reused process numbers or containers.
"""

import atexit
import glob
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# These belong to the process, so that its trials stay its own after the `Study` that asked is gone.
_names: dict[Path, str] = {}
_locks: dict[Path, BinaryIO] = {}


class Owners:
    """Claim and release only under the study file's write lock, which keeps the others out."""

    def __init__(self, study_file: Path) -> None:
        self._study_file = study_file
        self._prefix = f"{study_file.name}-owner-"

    @property
    def name(self) -> str:
        """The random name of this process, as an owner of this file's trials."""
        return _names.setdefault(self._study_file, os.urandom(8).hex())

    def claim(self) -> str:
        """Our name, which stays alive until it is released or the process ends."""
        ours = self._path(self.name)
        if ours not in _locks or not ours.exists():
            self.release()
            for path in self._study_file.parent.glob(glob.escape(self._prefix) + "[0-9a-f]" * 16):
                if not self.alive(path.name.removeprefix(self._prefix)):
                    with suppress(OSError):  # another user's
                        path.unlink()
            _locks[ours] = ours.open("wb", buffering=0)
            _lock(_locks[ours])
        return self.name

    def release(self) -> None:
        _release(self._path(self.name))

    def alive(self, name: str | None) -> bool:
        try:
            with self._path(name).open("rb", buffering=0) as file:
                _lock(file)
        except FileNotFoundError:
            return False
        except OSError:  # it is locked, or we may not look
            return True
        return False

    def _path(self, name: str | None) -> Path:
        return self._study_file.parent / f"{self._prefix}{name}"


def _lock(file: BinaryIO) -> None:
    """Locks the file until it is closed, or raises OSError if another process has the lock.

    A `lockf` lock would be lost on closing any descriptor of the file, as a backup does.
    """
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _release(path: Path) -> None:
    if file := _locks.pop(path, None):
        file.close()
        with suppress(OSError):  # gone, or on Windows open elsewhere: a later claim removes it
            path.unlink()


@atexit.register
def _release_all() -> None:
    for path in list(_locks):
        _release(path)


def _disown() -> None:
    """A fork must not keep its parent's trials alive. Closing its copies leaves the locks held."""
    for file in _locks.values():
        file.close()
    _locks.clear()
    _names.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
