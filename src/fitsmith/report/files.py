"""Where a page may be written."""

import os
from pathlib import Path

from fitsmith.atomic import check_writable

MODEL_FILE, STUDY_FILE = b"PK\x03\x04", b"SQLite format 3"
"""How those files begin."""
DEFAULT_PATH = Path("report.html")
_SIGNATURE = b'<meta name="generator" content="fitsmith'


def destination(path: str | os.PathLike[str] | None) -> Path:
    """The path, checked before the work of making the page. A page replaces only another page."""
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"path must be a file's name or None; got a {type(path).__name__}.")
    target, start = DEFAULT_PATH if path is None else Path(path), b""
    suffix = target.suffix.lower()
    if suffix in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise ValueError(f"This is saved as a page, so its name should end in .html: {target}")
    if target.is_file():
        with target.open("rb") as file:
            start = file.read(200)
    if start and _SIGNATURE not in start:
        if suffix not in (".html", ".htm") or start.startswith((MODEL_FILE, STUDY_FILE)):
            raise ValueError(f"{target} holds a model, a study or other data. Choose another name.")
        if path is None:  # the user never chose this name
            raise ValueError(f"{target} exists, and is not from fitsmith. Name the file to write.")
    check_writable(target)
    return target
