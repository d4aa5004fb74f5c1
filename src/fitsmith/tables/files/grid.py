"""Find the table in a grid of cells: below any title, without empty rows and footers."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.printing import counted
from fitsmith.tables.cells import LARGEST_EXACT_FLOAT
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import check_width
from fitsmith.tables.words import NO_VALUE, fold, listing, loosely, spell

HEAD_ROWS = 100
"""The header is sought among this many rows."""
_TITLE_ROWS = 30
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale)\W*")

Row = Sequence[Any]


@dataclass(frozen=True)
class Place:
    """Where some rows stand in a file that is read in parts."""

    is_first: bool = True
    is_last: bool = True
    sums_before: Mapping[str, float] = field(default_factory=dict)
    """Of the columns of numbers in earlier parts, by which a row of totals is known."""
    expected: Sequence[str] = ()
    """Columns that count even where they have no name and no cells."""


def tell(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> int:
    """The position of the row of column names, of which `wanted` are expected."""
    head = [
        (position, cells)
        for position, row in enumerate(rows[:HEAD_ROWS])
        if any(cells := [spell(cell) for cell in row])
    ]
    if not head:
        raise ValueError("it is empty.")
    filled = [sum(map(bool, cells)) for _, cells in head]
    # The second widest, so that one row with stray separators is not the measure.
    width = sorted(filled)[-2 if len(filled) > 4 else -1]
    names = set(map(loosely, wanted))
    found = [len(names.intersection(map(loosely, cells))) if names else 0 for _, cells in head]
    for index, (position, cells) in enumerate(head[:-1]):
        if found[index] < max(found[:_TITLE_ROWS]):
            continue
        if filled[index] >= width or found[index] > 1:
            return position
        # A narrow row is a title, or a header that leaves columns such as a row index unnamed.
        below = [cell for cell in head[index + 1][1] if cell]
        names_follow = len(below) > filled[index] and all(to_number(c, ".") is None for c in below)
        is_broad = 2 * filled[index] + (not cells[0]) > width
        if not names_follow and (is_broad or found[index]):
            return position
    return head[0][0]


def from_rows(header: Row, rows: Sequence[Row]) -> pd.DataFrame:
    """Rows of any length as columns of objects."""
    width = max(len(header), max(map(len, rows), default=0))
    check_width(width)
    grid = np.full((len(rows), width), "", dtype=object)
    for position, row in enumerate(rows):
        grid[position, : len(row)] = list(map(as_shown, row))
    return pd.DataFrame(grid, dtype=object)


def as_shown(cell: Any) -> Any:
    """A sheet stores the ID 7 as 7.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_FLOAT:
        return int(cell)
    return spell(cell) if isinstance(cell, str) else cell


def tidy(header: Row, body: pd.DataFrame, keep_empty: bool, place: Place) -> pd.DataFrame:
    """Name the columns, and keep only the rows that are records.

    An empty cell comes as "", and a blank line as nulls. With `keep_empty`, a row of empty cells
    within the table is a record, so that predictions line up with the file's rows.
    """
    names = [spell(cell) for cell in header] + [""] * (body.shape[1] - len(header))
    has_cells = body.iloc[:, 0].notna().to_numpy()
    filled = (body != "").to_numpy(dtype=bool, na_value=False)
    used = [
        position
        for position, name in enumerate(names)
        if name or f"Unnamed: {position}" in place.expected or filled[:, position].any()
    ]
    body, n_filled = body.iloc[:, used], filled.sum(axis=1)
    body.columns = [names[position] or f"Unnamed: {position}" for position in used]

    keep = has_cells.copy()  # in a single column, an empty row is a missing value
    if len(used) > 1 and n_filled.any():
        keep = n_filled > 0
        _drop_repeated_headers(body, [names[position] for position in used], keep)
        if place.is_first:
            _drop_units(body, keep)
        within = np.ones(len(body), dtype=bool)
        if place.is_last:
            _drop_footer(body, np.trim_zeros(n_filled, "b"), keep, place.sums_before)
            within[len(np.trim_zeros(keep, "b")) :] = False
        if keep_empty:
            keep |= within & has_cells & (n_filled == 0)
        if n_skipped := int((~keep & (n_filled == 0) & (within | has_cells)).sum()):
            tell(f"Skipped {counted(n_skipped, 'empty row')}.")
    return body if keep.all() else body[keep].reset_index(drop=True)


def _drop_repeated_headers(body: pd.DataFrame, names: list[str], keep: np.ndarray) -> None:
    """Files that were joined end to end repeat their header."""
    rows = np.flatnonzero((body.iloc[:, -1] == names[-1]).to_numpy(bool, na_value=False) & keep)
    repeats = rows[(body.iloc[rows].to_numpy(dtype=object) == names).all(axis=1)]
    if len(repeats):
        keep[repeats] = False
        tell(f"Skipped {counted(len(repeats), 'repeat')} of the header.")


def _drop_units(body: pd.DataFrame, keep: np.ndarray) -> None:
    """Drop a first row that is unlike all others: it has words such as "kg" above the numbers."""
    if len(body) < 3:
        return
    units, n_words = [], 0
    for first, *rest in body.iloc[:_TITLE_ROWS].fillna("").to_numpy(dtype=object).T.tolist():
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


def _drop_footer(
    body: pd.DataFrame, n_filled: np.ndarray, keep: np.ndarray, sums: Mapping[str, float]
) -> None:
    """Drop notes that an empty row parts from the table, and a last row that adds the others up."""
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
    label = next(filter(None, map(spell, body.iloc[last])))
    if _TOTAL.fullmatch(fold(label)) and _adds_up(body.iloc[: last + 1][keep[: last + 1]], sums):
        keep[last] = False
        tell(f"Skipped the last row, {label!r}, which adds up the others.")


def _adds_up(body: pd.DataFrame, sums_before: Mapping[str, float]) -> bool:
    for name, column in body.items():
        for mark in ".,":
            total = to_number(column.iloc[-1], mark)
            if total and len(column) > 2:
                parts = np.array([to_number(cell, mark) for cell in column.iloc[:-1]], dtype=float)
                if np.isclose(np.nansum(parts) + sums_before.get(name, 0), total, rtol=1e-4):
                    return True
    return False
