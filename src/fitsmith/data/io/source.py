"""A file's bytes, unpacked, and its text."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import chardet

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_BLOCK_BYTES = 2**23


@contextmanager
def open_binary(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, str]]:
    """A seekable file of the uncompressed bytes, and the suffix that names their format."""
    name = Path(path).expanduser()
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(name.open("rb"))
        suffix = name.suffix.lower()
        is_packed = suffix in _UNPACKERS or file.peek(2).startswith(b"\x1f\x8b")
        if is_packed or str(path) == "-" or not file.seekable():
            stream = _UNPACKERS.get(suffix, gzip.open)(file) if is_packed else file
            file = stack.enter_context(TemporaryFile())
            try:
                shutil.copyfileobj(stream, file)
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                if getattr(error, "errno", None):  # such as a full disk
                    raise
                raise ValueError(f"its compression is damaged ({error}).") from error
            file.seek(0)
        yield file, Path(name.stem).suffix.lower() if suffix in _UNPACKERS else suffix


def detect_encoding(file: BinaryIO, code_page: str) -> str:
    """A form of Unicode, or else `code_page`. A table has too few words to show which it has."""
    blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
    # A long file may have its first accent anywhere.
    sample = next((block for block in blocks if not block.isascii()), b"") + file.readline(2**16)
    file.seek(0)
    sample = sample or file.read(2**16)
    file.seek(0)
    encoding = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=[*_UNICODE, code_page],
        no_match_encoding=code_page,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise ValueError(
            "it is not text, Parquet or a spreadsheet. If it is text, give --encoding."
        )
    return encoding


def read_lines(file: BinaryIO, encoding: str) -> Iterator[list[str]]:
    """The lines with their endings, a block at a time."""
    try:
        with io.TextIOWrapper(file, encoding, newline="") as text:
            yield [text.readline().removeprefix("\ufeff"), *text.readlines(_BLOCK_BYTES)]
            yield from iter(partial(text.readlines, _BLOCK_BYTES), [])
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{error}. Name the file's encoding with --encoding.") from error
