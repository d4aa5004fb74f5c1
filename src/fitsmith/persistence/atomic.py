"""Write a file so that it is always either the old one or the whole of the new one."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fitsmith.persistence.file_kinds import check_kind, holds_anything, kind_of


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` if the block ends without an error.

    It replaces only a file of its own kind.
    """
    if _is_stream(path):
        with _naming(path), Path(path).open("wb") as file:
            yield file
        return
    with _draft_of(path) as (target, draft):
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if holds_anything(target):
            check_kind(path, kind_of(draft, Path(path).name))
        draft.replace(target)


def check_writable(path: str | os.PathLike[str], kind: str | None = None) -> None:
    """Raise now what `atomic_write(path)` would raise, after the work, for a file of this kind."""
    if not _is_stream(path):
        with _draft_of(path) as (_, draft):
            draft.write_bytes(b"\0")  # a byte, as a full disk still takes an empty file
        if kind:
            check_kind(path, kind)


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """A pipe or a device such as /dev/stdout is written to, never replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo()


@contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield the file behind any link, and a free name beside it that is removed afterwards."""
    with _naming(path):
        target = Path(path).resolve()
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, "its folder does not exist")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
        try:
            yield target, draft
        finally:
            if draft.exists():
                draft.unlink()


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Make errors name the user's path and not the draft's."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from error
