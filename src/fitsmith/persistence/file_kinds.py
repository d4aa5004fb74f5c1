"""What a file holds, so that an output replaces only a file of its own kind."""

import os
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

MANIFEST = "manifest.json"
MODEL, EXPERIENCE, STUDY = "a model", "experience", "a study or another database"
PAGE, SCRIPT, TABLE, UNKNOWN = "a page", "a script", "a table", "other data"
ONNX = "an ONNX graph"
PAGE_SIGNATURE = b'<meta name="generator" content="fitsmith'
_ONNX_START = re.compile(rb"\x08.\x12\x08fitsmith", re.DOTALL)
"""The version of the format, and then the producer's name."""
_START_BYTES = 200
_BY_SUFFIX = {
    ".fitsmith": MODEL,  # one that is damaged
    ".py": SCRIPT,
    ".onnx": ONNX,
    **dict.fromkeys((".html", ".htm"), PAGE),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson"), TABLE),
}


def kind_of(path: Path, name: str | None = None) -> str:
    """By its content or, failing that, by its own name or the `name` that it will have."""
    suffix = Path((name or path.name).lower().removesuffix(".gz")).suffix
    return kind_by_content(path) or _BY_SUFFIX.get(suffix, UNKNOWN)


def kind_by_content(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if start.startswith(b"SQLite format 3\0"):
        return STUDY
    if start.startswith(b"PK\x03\x04"):
        return _kind_of_archive(path)
    if _ONNX_START.match(start):
        return ONNX
    return PAGE if PAGE_SIGNATURE in start else None


def holds_anything(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def check_kind(path: str | os.PathLike[str], kind: str) -> None:
    """Refuse to replace a file of another kind."""
    if holds_anything(Path(path)) and (found := kind_of(Path(path))) != kind:
        wanted = "" if kind == UNKNOWN else f", not {kind}"
        raise ValueError(
            f"{os.fspath(path)} holds {found}{wanted}, so it is not replaced. Choose another name."
        )


def _kind_of_archive(path: Path) -> str | None:
    with (
        suppress(zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError),
        zipfile.ZipFile(path) as archive,
        archive.open(MANIFEST) as manifest,
    ):
        if match := re.search(rb'"format": ?"fitsmith ([a-z ]+)"', manifest.read(_START_BYTES)):
            kind = match[1].decode()
            return {"model": MODEL, "experience": EXPERIENCE}.get(kind, f"a fitsmith {kind}")
    return None
