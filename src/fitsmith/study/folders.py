"""Where the trials of a study without a file keep theirs."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


def temporary_folder() -> Path:
    """A new path that nobody can guess. It is made on first use, and removed when Python exits."""
    return _root(os.getpid()) / os.urandom(8).hex()


@cache
def _root(pid: int) -> Path:
    """One for each process, as a fork must not remove its parent's."""
    root = Path(tempfile.gettempdir(), f"fitsmith-{os.urandom(8).hex()}")
    atexit.register(lambda: os.getpid() == pid and shutil.rmtree(root, ignore_errors=True))
    return root
