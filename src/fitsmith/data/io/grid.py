"""The records in a grid of cells, without empty rows, units, repeated headers and notes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fitsmith.data.cells import LARGEST_EXACT_FLOAT
from fitsmith.data.io.header import Header
from fitsmith.data.numerals import is_number
from fitsmith.data.words import DASHES, fold, is_missing, listing, spell, tell
from fitsmith.runtime.printing import counted

_UNIT_ROWS = 30
"""A row of units is compared with this many rows below it."""
_RULES = [mark * length for mark in "-=" for length in range(4, 80)]


class Part(NamedTuple):
    """Consecutive rows of a CSV file or a sheet."""

    cells: pd.DataFrame
    """Indexed by line number, with "" for an empty cell."""
    widths: np.ndarray
    """How many cells each row was written with, or 0 for a blank line."""
    is_first: bool = True
    is_last: bool = True


def as_shown(cell: Any) -> Any:
    """A sheet stores the ID 7 as 7.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_FLOAT:
        return int(cell)
    return spell(cell) if isinstance(cell, str) else cell


def tidy(header: Header, part: Part, keep_empty: bool, expected: Sequence[str]) -> pd.DataFrame:
    """Name the columns, and keep only the rows that are records.

    With `keep_empty`, a row of empty cells within the table is a record, so that predictions line
    up with the file's rows. A column with no name and no cells is dropped, unless it is `expected`
    and another part may fill it.
    """
    filled = (part.cells != "").to_numpy(dtype=bool)
    labels = [name or f"Unnamed: {position}" for position, name in enumerate(header.names)]
    wanted = set(header.names) | set(() if part.is_first and part.is_last else expected)
    used = [at for at, label in enumerate(labels) if label in wanted or filled[:, at].any()]
    body, n_filled = part.cells.iloc[:, used], filled.sum(axis=1)
    body.columns = [labels[at] for at in used]

    is_empty, is_short = n_filled == 0, (n_filled > 0) & (part.widths < len(labels))
    keep, is_lone = part.widths > 0, is_short & (part.widths == 1)
    keep[is_lone] = [not cell.startswith("# ") for cell in part.cells[0][is_lone]]
    if len(used) > 1 and n_filled.any():  # in a single column, an empty row is a missing value
        keep &= ~is_empty
        _drop_rules(body, keep)
        _drop_repeated_headers(body, [header.names[at] for at in used], keep)
        if part.is_first and header.is_in_file:
            _drop_units(body, keep)
        within = np.ones(len(body), dtype=bool)
        if part.is_last:
            _drop_notes(body, n_filled, is_short & keep, keep)
            within[len(np.trim_zeros(keep, "b")) :] = False
        if keep_empty:
            keep |= is_empty & within & (part.widths > 0)
        if n_skipped := int((is_empty & ~keep & (within | (part.widths > 0))).sum()):
            tell(f"Skipped {counted(n_skipped, 'empty row')}.")
    if len(short := body.index[is_short & keep]):
        tell(
            f"Found {counted(len(short), 'line')} with fewer cells than the header, first line "
            f"{short[0]}. The last columns count as missing there."
        )
    return (body if keep.all() else body[keep]).reset_index(drop=True)


def _drop_rules(body: pd.DataFrame, keep: np.ndarray) -> None:
    """Lines of dashes, as below the header of a query's output or above a total."""
    for row in np.flatnonzero(body.iloc[:, -1].isin(_RULES)):
        keep[row] &= any(spell(cell).strip("-=") for cell in body.iloc[row])


def _drop_repeated_headers(body: pd.DataFrame, names: list[str], keep: np.ndarray) -> None:
    """Files that were joined end to end repeat their header."""
    rows = np.flatnonzero((body.iloc[:, -1] == names[-1]).to_numpy(bool) & keep)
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
    units, dashes, n_others = [], [], 0
    for first, *rest in body.iloc[:_UNIT_ROWS].to_numpy(dtype=object).T.tolist():
        if is_missing(first):
            dashes += [first] * (first in DASHES and first not in rest)  # it has no unit
        elif not isinstance(first, str) or first in rest or is_number(first):
            return
        elif any(rest) and all(map(is_number, rest)):
            units.append(first)
        elif re.search(r"\d\d|^\W*\d", first):  # a date or a code
            return
        else:
            n_others += 1
    if len(units) > 1 or (not n_others and (dashes or (units and body.shape[1] > 2))):
        keep[0] = False
        tell(f"Skipped the row of units below the header ({listing(units or dashes)}).")


def _drop_notes(
    body: pd.DataFrame, n_filled: np.ndarray, is_short: np.ndarray, keep: np.ndarray
) -> None:
    """Drop lone words at the end, if an empty row or their lack of separators sets them apart."""
    n_records = len(np.trim_zeros(n_filled > 1, "b"))
    rows = n_records + np.flatnonzero(keep[n_records:]) if n_records else np.arange(0)
    cells = body.iloc[rows].to_numpy(dtype=object)
    is_word = np.array([not is_number(cell) for cell in cells[cells != ""]], dtype=bool)
    is_apart = np.cumsum(n_filled[n_records:] == 0)[rows - n_records] > 0
    if not is_short[:n_records].any():
        is_apart |= np.cumsum(is_short[rows] & is_word) > 0
    if is_word[is_apart].any():
        keep[rows[is_apart]] = False
        tell(f"Skipped {counted(int(is_apart.sum()), 'line')} of notes below the table.")
