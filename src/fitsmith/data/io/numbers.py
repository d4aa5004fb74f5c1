"""Turn a file's columns of text into numbers, where that is what they are."""

import math
import re
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitsmith.data.cells import LARGEST_EXACT_FLOAT, distinct, to_cells
from fitsmith.data.io.header import tell
from fitsmith.data.numerals import decimal_mark, to_number
from fitsmith.data.words import listing

_GLANCE, _SAMPLE = 8, 200
_PLAIN = re.compile(r"-?\d*\.?\d*")
_PLAIN_GAPS = pa.array(["", "NA"])
_CURRENCY = re.compile(r"[A-Z]{3}|[A-Z]*\$|[¢-¥\u20a0-\u20c0]")
_CODE = re.compile(r"0\d+|.*:.*")
"""A leading zero must be kept, and a time of day reads better as it is."""


class Converted(NamedTuple):
    frame: pd.DataFrame
    decimal: str | None
    """The decimal mark that was stated, or that the file shows."""
    ambiguity: str | None
    """Why the numbers cannot be relied on, if so."""


def convert_numbers(
    frame: pd.DataFrame, positions: list[int], stated: str | None, usual: str, doubtful: str
) -> Converted:
    """Convert these columns where possible.

    `stated` is the user's word on the decimal mark. `usual` applies if the values leave it open,
    but a value such as 1,234 is then ambiguous if its mark is among the `doubtful`.
    """
    columns = [column for _, column in frame.items()]
    marks = {position: _mark_of(column, bool(doubtful)) for position, column in enumerate(columns)}
    shown = {mark for mark, _ in marks.values() if mark}
    file_mark = stated or (shown.pop() if len(shown) == 1 else None)
    ambiguity = None
    for position in positions:
        own_mark, unsettled = marks[position]
        mark = stated or own_mark or file_mark
        if unsettled and not mark and set(unsettled) & set(doubtful):
            mark = "." if "," in unsettled else ","  # as a total of whole numbers has it
            ambiguity = ambiguity or (
                f"in column {frame.columns[position]!r}, {unsettled!r} may hold a decimal mark "
                "or a thousands mark. Name the decimal mark with --decimal (in Python, decimal=)."
            )
        mark = mark or usual
        numbers = _numbers(columns[position], mark)
        if numbers is not None:
            columns[position] = numbers
    converted = pd.DataFrame(dict(enumerate(map(_finished, columns))), copy=False)
    converted.columns = frame.columns
    return Converted(converted, file_mark, ambiguity)


def _mark_of(column: pd.Series, guess: bool) -> tuple[str | None, str | None]:
    """What a column of numbers says of the decimal mark. Other columns say nothing."""
    if column.dtype == float or not _has_marks(column):
        return None, None
    first = column.array[:_GLANCE].tolist()
    if all(_PLAIN.fullmatch(str(value)) for value in first) and decimal_mark(first)[0]:
        return ".", None
    sample = list(dict.fromkeys(column.iloc[:_SAMPLE].tolist()))
    if 2 * sum(to_number(value, ".") is None for value in sample) > len(sample):
        return None, None
    mark, _ = decimal_mark(sample)
    return (mark, None) if mark else decimal_mark(column.unique().tolist(), guess)


def _has_marks(column: pd.Series) -> bool:
    if column.dtype == object:
        return True
    texts = pa.array(column.array)
    return any(pc.any(pc.match_substring(texts, mark)).as_py() for mark in ".,")


def _numbers(column: pd.Series, mark: str) -> Any:
    """None if the column is to stay as it is."""
    if column.dtype == float:
        return None
    if any(
        isinstance(v, str) and to_number(v, mark) is None for v in column.array[:_GLANCE].tolist()
    ):
        return None
    numbers = _plain(column) if mark == "." else None
    return _written(column, mark) if numbers is None else numbers


def _plain(column: pd.Series) -> Any:
    """Numbers as programs write them, at Arrow's speed."""
    if column.dtype == object:
        return None
    texts = pa.array(column.array)
    texts = pc.if_else(pc.is_in(texts, _PLAIN_GAPS), None, texts)
    try:
        floats = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    if not _are_whole(floats):
        return floats
    spellings = pc.unique(texts)
    if pc.any(pc.match_substring_regex(spellings, r"^0\d")).as_py():
        return None
    return _narrow(floats)


def _written(column: pd.Series, mark: str) -> Any:
    """Numbers with thousands marks, units of money, spelled gaps and the like."""
    cells = distinct(to_cells(column))
    numbers = []
    for value in cells.values:
        is_plain = isinstance(value, int | float | None) and not isinstance(value, bool)
        if not is_plain and (not isinstance(value, str) or _CODE.fullmatch(value)):
            return None
        if (number := to_number(value, mark)) is None:
            return None
        numbers.append(number)
    if all(map(math.isnan, numbers)) and any(cells.values):
        return None  # "none" and "unknown" alone are labels
    amounts = (v for v in compress(cells.values, np.isfinite(numbers)) if isinstance(v, str))
    if len(currencies := sorted(set(_CURRENCY.findall(" ".join(amounts))))) > 1:
        tell(f"Column {column.name!r} mixes {listing(currencies)}, which were not converted.")
    floats = cells.spread(numbers, np.float64)
    return _narrow(floats) if _are_whole(floats) else floats


def _are_whole(floats: np.ndarray) -> bool:
    filled = floats[~np.isnan(floats)]
    return len(filled) > 0 and bool((np.isfinite(filled) & (filled == np.floor(filled))).all())


def _narrow(floats: np.ndarray) -> Any:
    """Whole numbers as integers. Those too long for a float to hold are codes, and stay text."""
    if np.nanmax(np.abs(floats)) >= LARGEST_EXACT_FLOAT:
        return None
    return pd.array(floats, dtype="Int64") if np.isnan(floats).any() else floats.astype(np.int64)


def _finished(column: Any) -> Any:
    """A column that was left as it is still gets its gaps, and keeps its integers."""
    if not isinstance(column, pd.Series):
        return column
    if column.dtype == float:
        return _narrow(column.to_numpy()) if _are_whole(column.to_numpy()) else column
    gaps = column == ""
    column = column.mask(gaps)
    if gaps.any() and pd.api.types.infer_dtype(column[~gaps]) == "integer":
        return column  # as floats, IDs would gain ".0" and long ones would lose digits
    return column.infer_objects()
