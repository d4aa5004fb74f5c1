"""The records in a grid of cells, without empty rows, units, repeated headers and notes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.printing import counted
from fitsmith.tables.cells import LARGEST_EXACT_FLOAT
from fitsmith.tables.files.header import Header, tell
from fitsmith.tables.numerals import to_number
from fitsmith.tables.words import NO_VALUE, fold, listing, spell

_UNIT_ROWS = 30
"""A row of units is compared with this many rows below it."""


def as_shown(cell: Any) -> Any:
    """A sheet stores the ID 7 as 7.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_FLOAT:
        return int(cell)
    return spell(cell) if isinstance(cell, str) else cell


def tidy(
    header: Header,
    body: pd.DataFrame,
    keep_empty: bool,
    *,
    is_first: bool = True,
    is_last: bool = True,
    expected: Sequence[str] = (),
) -> pd.DataFrame:
    """Name the columns, and keep only the rows that are records.

    An empty cell comes as "", and a blank line starts with a null. With `keep_empty`, a row of
    empty cells within the table is a record, so that predictions line up with the file's rows.
    The `expected` columns are kept even where they have no name and no cells in this part.
    """
    names = header.names
    has_cells = body.iloc[:, 0].notna().to_numpy()
    filled = (body != "").to_numpy(dtype=bool, na_value=False)
    used = [
        position
        for position, name in enumerate(names)
        if name or f"Unnamed: {position}" in expected or filled[:, position].any()
    ]
    body, n_filled = body.iloc[:, used], filled.sum(axis=1)
    body.columns = [names[position] or f"Unnamed: {position}" for position in used]

    keep = has_cells.copy()  # in a single column, an empty row is a missing value
    if len(used) > 1 and n_filled.any():
        keep = n_filled > 0
        _drop_repeated_headers(body, [names[position] for position in used], keep)
        if is_first and header.is_in_file:
            _drop_units(body, keep)
        within = np.ones(len(body), dtype=bool)
        if is_last:
            _drop_notes(body, np.trim_zeros(n_filled, "b"), keep)
            within[len(np.trim_zeros(keep, "b")) :] = False
        if keep_empty:
            keep |= within & has_cells & (n_filled == 0)
        if n_skipped := int((~keep & (n_filled == 0) & (within | has_cells)).sum()):
            tell(f"Skipped {counted(n_skipped, 'empty row')}.")
    return body if keep.all() else body[keep].reset_index(drop=True)


def _drop_repeated_headers(body: pd.DataFrame, names: list[str], keep: np.ndarray) -> None:
    """Files that were joined end to end repeat their header."""
    rows = np.flatnonzero((body.iloc[:, -1] == names[-1]).to_numpy(bool, na_value=False) & keep)
    candidates = zip(rows, body.iloc[rows].to_numpy(dtype=object), strict=True)
    folded = list(map(fold, names))  # which takes off a byte-order mark
    repeats = [row for row, cells in candidates if list(map(fold, map(spell, cells))) == folded]
    if repeats:
        keep[repeats] = False
        tell(f"Skipped {counted(len(repeats), 'repeat')} of the header.")


def _drop_units(body: pd.DataFrame, keep: np.ndarray) -> None:
    """Drop a first row that is unlike all others: it has words such as "kg" above the numbers."""
    if len(body) < 3:
        return
    units, n_words = [], 0
    for first, *rest in body.iloc[:_UNIT_ROWS].fillna("").to_numpy(dtype=object).T.tolist():
        if fold(spell(first)) in NO_VALUE:
            continue
        if not isinstance(first, str) or first in rest or re.search(r"\d\d|^\W*\d", first):
            return
        n_words += 1
        if any(rest) and all(to_number(cell, ".") is not None for cell in rest):
            units.append(first)
    if len(units) > 1 or (len(units) == n_words == 1 and body.shape[1] > 2):
        keep[0] = False
        tell(f"Skipped the row of units below the header ({listing(units)}).")


def _drop_notes(body: pd.DataFrame, n_filled: np.ndarray, keep: np.ndarray) -> None:
    """Drop the lone cells that an empty row parts from the table, if any of them is text."""
    records = np.flatnonzero(n_filled > 1)
    if len(records) == 0:
        return
    last = int(records[-1])
    gaps = np.flatnonzero(n_filled[last:] == 0)
    start = last + int(gaps[0]) if len(gaps) else len(body)
    notes = [cell for cell in body.iloc[start:].to_numpy(dtype=object).flat if spell(cell)]
    if any(to_number(cell, ".") is None for cell in notes):
        tell(f"Skipped {counted(len(notes), 'line')} of notes below the table.")
        keep[start:] = False
