"""The folders in which trials keep their files."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

_PREFIX = "fitsmith-trials-"


def made(folder: Path) -> Path:
    """The folder, which now exists. Other users cannot read one that is temporary."""
    for parent in folder.parents:
        if parent.name.startswith(_PREFIX):
            parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def temporary_folder() -> Path:
    """For a study without a file. It is `made` on first use, and removed when Python exits."""
    return _root(os.getpid()) / os.urandom(8).hex()


@cache
def _root(pid: int) -> Path:
    """One for each process, as a fork must not remove its parent's."""
    root = Path(tempfile.gettempdir(), _PREFIX + os.urandom(8).hex())

    @atexit.register
    def remove() -> None:
        if os.getpid() == pid:
            shutil.rmtree(root, ignore_errors=True)

    return root
