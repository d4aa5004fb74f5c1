"""Images with their targets, in whichever form those were given."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Target
from fitsmith.data.inputs import is_arrow, is_polars
from fitsmith.data.targets import MAX_TARGETS, Targets
from fitsmith.data.words import listing, spell
from fitsmith.vision.folders import class_folders

_SETS = set | frozenset
_LISTS = _SETS | list | tuple | np.ndarray


def labelled(X: Any, y: Any, task: str, target: Target | Targets | None = None) -> tuple[Any, Any]:
    """A folder's subfolders become labels, and lists of labels a column of 0 and 1 for each.

    `target` is that of the fitted model, if there is one.
    """
    if y is None:
        if task == "regression":
            raise ValueError("Give a number for each image, as y.")
        if not isinstance(X, str | os.PathLike):
            raise ValueError(
                "Give a label for each image, or a folder with a subfolder for each class."
            )
        X, y = class_folders(Path(X))
        y = [{label} for label in y] if isinstance(target, Targets) else y
    if (rows := _lists_in(y)) is None:
        return X, y
    if task == "regression" or isinstance(target, Target) or _is_matrix(rows, target):
        return X, rows
    return X, indicators(rows, target.names if target else None)


def _lists_in(y: Any) -> list[Any] | None:
    """The rows of a single column that holds lists. A missing list is an error."""
    if (is_arrow(y) or is_polars(y)) and hasattr(y, "to_pandas"):
        y = y.to_pandas()
    is_column = isinstance(y, pd.Series | np.ndarray) and y.ndim == 1 and y.dtype.kind == "O"
    if not (is_column or isinstance(y, list | tuple)):
        return None
    if not any(isinstance(row, _LISTS) and getattr(row, "ndim", 1) for row in y):
        return None
    for at, row in enumerate(y):
        if not isinstance(row, _LISTS):
            raise ValueError(
                f"y has a list for some images, but row {at + 1} is {row!r}. Give each a list, "
                "which may be empty."
            )
    return [row.tolist() if isinstance(row, np.ndarray) else row for row in y]


def _is_matrix(rows: list[Any], target: Targets | None) -> bool:
    """Whether the lists have a place for each target, and do not name an image's labels."""
    if any(isinstance(row, _SETS) for row in rows) or len(widths := set(map(len, rows))) > 1:
        return False
    if target and widths != {len(target.each)}:
        return False
    values = {value for row in rows for value in row if not pd.isna(value)}
    return widths == {1} or values <= {0, 1} or any(len(set(row)) < len(row) for row in rows)


def indicators(rows: Iterable[Iterable[Any]], names: list[str] | None) -> pd.DataFrame:
    """A column for each of these labels, or else for each that occurs, in sorted order."""
    rows = [[label for label in row if not pd.isna(label)] for row in rows]
    found = {label for row in rows for label in row}
    if names is None:
        ordered = sorted(found, key=lambda label: (isinstance(label, str), label))
        names = list(dict.fromkeys(map(spell, ordered)))
        if not 2 <= len(names) <= MAX_TARGETS:
            raise ValueError(
                f"Lists of labels must have from 2 to {MAX_TARGETS:,} different ones in all; "
                f"got {len(names):,}."
            )
    elif unseen := sorted(set(map(spell, found)) - set(names)):
        if len(unseen) == len(found):
            raise ValueError(f"The labels {listing(unseen)} are not the model's, {listing(names)}.")
        warnings.warn(f"Left out labels that fitting never saw: {listing(unseen)}.", stacklevel=4)
    places = {name: at for at, name in enumerate(names)}
    table = np.zeros((len(rows), len(names)), dtype=np.int64)
    for row, out in zip(rows, table, strict=True):
        out[[places[name] for name in map(spell, row) if name in places]] = 1
    return pd.DataFrame(table, columns=names)
