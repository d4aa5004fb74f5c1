"""A folder or a table of images, as the commands take it."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fitsmith as fs
from fitsmith.cli import options as shared

if TYPE_CHECKING:
    import pandas as pd

    from fitsmith.data.labelled import Labelled

_SEPARATORS = ";|,"
_BRACKETED = re.compile(r"\[.*\]", re.DOTALL)
_LISTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]]+)""")
_SIGNATURE_BYTES, _INSPECTED_ROWS = 256, 1000


def is_table(path: Path) -> bool:
    """Rather than an image or a folder."""
    from fitsmith.data.images.formats import SUFFIXES, starts_as_image

    if path.is_dir() or path.name.lower().endswith(SUFFIXES):
        return False
    if not path.is_file():  # standard input, a pipe, or nothing at all
        return str(path) == "-" or path.exists() or bool(path.suffix)
    with path.open("rb") as file:
        return not starts_as_image(file.read(_SIGNATURE_BYTES))


def listed_files(path: Path) -> tuple["pd.DataFrame", list[Path]]:
    """The images at a path, and a column of their names."""
    import pandas as pd

    from fitsmith.vision.folders import image_files

    paths = image_files(path)
    return pd.DataFrame({"path": [os.fsencode(p).decode(errors="replace") for p in paths]}), paths


def only_feature(frame: "pd.DataFrame", roles: list[str | None], types: dict[str, str]) -> Any:
    """The name of a column of images, if every other one has a role or is of no use. Else None."""
    from fitsmith.data import Schema
    from fitsmith.data.words import loosely
    from fitsmith.vision.tables import is_meant_as_images

    kinds = {loosely(name): kind for name, kind in types.items()}
    kinds |= {loosely(name): "ignored" for name in roles if name}
    features = [name for name in frame if kinds.get(loosely(str(name))) != "ignored"]
    typed = {name: kinds[key] for name in features if (key := loosely(str(name))) in kinds}
    some = frame[:_INSPECTED_ROWS].select_dtypes(exclude="number")
    untyped = (name for name in features if name not in typed and name in some)
    found = [*typed, *(name for name in untyped if is_meant_as_images(some, name))]
    if len(found) != 1 or typed.get(found[0], "image") != "image":
        return None
    if not (others := [name for name in features if name != found[0]]):
        return found[0]
    with suppress(ValueError):  # the ensemble then says what is wrong
        if not Schema.infer_and_read(frame[others])[0].used_names:  # IDs and constants
            return found[0]
    return None


def labelled_images(
    frame: "pd.DataFrame",
    target: list[str],
    weight: str | None,
    group: str | None,
    separator: str | None,
) -> tuple["Labelled", str | None]:
    """The rows, in which `y` may be a list of labels for each, and what parted those labels.

    With no `separator`, it is found if there is one. An empty one leaves each label whole.
    """
    from fitsmith.data.words import require_column

    at = require_column(target[0], list(map(str, frame.columns)), "the target")
    column = frame.iloc[:, at]
    if len(target) > 1:
        shared.refuse_options("several targets", label_separator=separator)
    elif separator is None:
        separator = _separator_of(column)
    if len(target) > 1 or (lists := _lists_of(column, separator)) is None:
        return shared.labelled_rows(frame, target, weight, group), None
    placed = frame.copy(deep=False)
    placed.isetitem(at, [None if each is None else row for row, each in enumerate(lists)])
    rows = shared.labelled_rows(placed, target, weight, group)
    return replace(rows, y=rows.y.map(lambda row: set(lists[int(row)]))), separator or None


def _separator_of(column: "pd.Series") -> str | None:
    """One that gives lists of different lengths with a label in common: "cat" and "cat;dog".

    Names such as "Paris, France" have commas too, so there all of a list's parts must occur alone.
    """
    cells = {cell.strip() for cell in column if isinstance(cell, str)}
    for mark in _SEPARATORS:
        lists = [set(_split(cell, mark)) for cell in cells]
        joined = [labels for labels in lists if len(labels) > 1]
        if mark == ",":
            is_found = any(labels <= cells for labels in joined)
        else:
            counts = Counter(label for labels in lists for label in labels)
            is_ragged = len({len(labels) for labels in lists if labels}) > 1
            is_found = is_ragged and any(counts[label] > 1 for each in joined for label in each)
        if is_found:
            return mark
    return None


def _lists_of(column: "pd.Series", separator: str | None) -> list[Any] | None:
    """Each cell's labels, or None for a row that was not labelled. None if they are not lists."""
    import pandas as pd
    from pandas.api.types import is_list_like

    from fitsmith.data.words import spell

    if any(map(is_list_like, filled := column.dropna())):
        return [
            cell if is_list_like(cell) else None if pd.isna(cell) else [cell] for cell in column
        ]
    texts = ["" if pd.isna(cell) else spell(cell).strip() for cell in column]
    if separator:
        return [_split(text, separator) for text in texts]
    # Python, NumPy and JSON write lists so. Intervals such as [0, 10] would all be as long.
    if separator is None and all(_BRACKETED.fullmatch(spell(cell).strip()) for cell in filled):
        lists = [list(map("".join, _LISTED.findall(text))) if text else None for text in texts]
        is_ragged = len({len(each) for each in lists if each is not None}) > 1
        return lists if is_ragged or any(text[1:2] in ("'", '"') for text in texts) else None
    return None


def _split(text: str, separator: str) -> list[str]:
    return [label for part in text.split(separator) if (label := part.strip())]


def scored_images(
    model: Any, data: Path, target: list[str] | None, weight: str | None, reading: dict[str, Any]
) -> tuple[Any, Any, Any]:
    """For a fitted model of images: those in a folder or a table, their truth and their weights."""
    if not is_table(data):
        shared.refuse_options("a folder of images", target=target, weight=weight, **reading)
        if model.target_.task.is_regression:
            raise ValueError(f"{data} has no true values. Give a table of paths and numbers.")
        return data, None, None
    listed_in = getattr(model.model_, "label_column", None)
    target = shared.target_names(model, target or (listed_in and [listed_in]))
    separator = model.model_.label_separator if listed_in and len(target) == 1 else None
    if not model.target_.task.has_several_targets:
        separator = ""
    frame = fs.read_table(data, target=target[0], as_text=target * bool(separator), **reading)
    rows, _ = labelled_images(frame, target, weight, None, separator)
    return rows.X, rows.y, rows.weights
