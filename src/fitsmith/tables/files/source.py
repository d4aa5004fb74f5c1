"""A file's bytes and text, a block at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import chardet

from fitsmith.tables.files.grid import tell

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Other code pages must be named: a table has too few words to tell them from this one.
_LEGACY = "cp1252"
_BLOCK_BYTES = 2**23


class Source:
    """An open file, unpacked if it was compressed."""

    def __init__(self, stream: Any, suffix: str, is_packed: bool) -> None:
        self.suffix = suffix
        """The one that names its format."""
        self.encoding: str | None = None
        """Unless it is one of Unicode's. Known once text that shows it has been read."""
        self._stream, self._is_packed = stream, is_packed
        self.start = self._read()

    def seekable(self) -> BinaryIO:
        """For formats that have their index at the end."""
        if self._is_packed or not self._stream.seekable():
            return io.BytesIO(b"".join(self._blocks()))
        self._stream.seek(-len(self.start), os.SEEK_CUR)
        return self._stream

    def texts(self, stated: str | None, fitted: str | None) -> Iterator[str]:
        """The text, in pieces of whole lines."""
        decoder, rest = None, None
        try:
            for block in self._blocks():
                if decoder is None and (rest is None or not block.isascii()):
                    decoder = self._decoder(block, stated, fitted)
                text = decoder.decode(block) if decoder else block.decode()
                text = text.removeprefix("\ufeff") if rest is None else rest + text
                end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
                if len(block) < _BLOCK_BYTES:
                    end = len(text)
                rest = text[end:]
                if end:
                    yield text[:end]
            yield (rest or "") + (decoder.decode(b"", final=True) if decoder else "")
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"{error}. Name the file's encoding with --encoding.") from error

    def _decoder(self, block: bytes, stated: str | None, fitted: str | None) -> Any:
        """None while the text is ASCII, as which any of the candidates may begin."""
        candidates = [*_UNICODE, fitted or _LEGACY]
        encoding = (
            stated
            or chardet.detect(
                block,
                max_bytes=len(block) + 1,
                include_encodings=candidates,
                no_match_encoding=candidates[-1],
                compat_names=False,
            )["encoding"]
        )
        if encoding is None:
            raise ValueError(
                "it is not text, Parquet or a spreadsheet. If it is text, give --encoding."
            )
        b"\0\0\0\0".decode(encoding, "ignore")  # refuses codecs that are not for text
        if not encoding.lower().startswith(("utf", "ascii")):
            self.encoding = encoding
            if not stated:
                tell(f"The file is not UTF-8 and was read as {encoding}; --encoding names another.")
        is_open = encoding == "ascii" and not stated
        return None if is_open else codecs.getincrementaldecoder(encoding)()

    def _blocks(self) -> Iterator[bytes]:
        yield self.start
        yield from iter(self._read, b"")

    def _read(self) -> bytes:
        try:
            # On to the end of the line, so that no character is cut in two.
            return self._stream.read(_BLOCK_BYTES) + self._stream.readline(_BLOCK_BYTES)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if not self._is_packed:
                raise
            raise ValueError(f"its compression is damaged ({error}).") from error


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    file = Path(path).expanduser()
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(file.open("rb"))
        suffix = file.suffix.lower()
        is_packed = suffix in _UNPACKERS or stream.peek(2).startswith(b"\x1f\x8b")
        if is_packed:
            stream = stack.enter_context(_UNPACKERS.get(suffix, gzip.open)(stream))
        inner = Path(file.stem).suffix.lower() if suffix in _UNPACKERS else suffix
        yield Source(stream, inner, is_packed)
