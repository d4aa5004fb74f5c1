"""Where a page may be written."""

import os
from pathlib import Path

from fitsmith.persistence.atomic import check_writable
from fitsmith.persistence.file_kinds import PAGE, holds_anything, kind_by_content

DEFAULT_PATH = Path("report.html")


def destination(path: str | os.PathLike[str] | None) -> Path:
    """The path, checked before the work of making the page. A page replaces only another page."""
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"path must be a file's name or None; got a {type(path).__name__}.")
    target = DEFAULT_PATH if path is None else Path(path)
    if target.suffix.lower() in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise ValueError(f"This is saved as a page, so its name should end in .html: {target}")
    check_writable(target, PAGE)
    if path is None and holds_anything(target) and kind_by_content(target) != PAGE:
        raise ValueError(f"{target} exists, and is not from fitsmith. Name the file to write.")
    return target
