"""Give a file's columns of numbers a numeric type. A column that needs judging stays text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitsmith.data.cells import LARGEST_EXACT_FLOAT, distinct
from fitsmith.data.evidence import SAMPLED_VALUES
from fitsmith.data.numerals import decimal_mark, is_number, to_number
from fitsmith.data.units import currencies_in

_GLANCED_CELLS = 8
"""These show most columns for what they are, so that a wide file is quick."""
_PLAIN_MISSING = pa.array(["", "NA"])
_CODE = re.compile(r"0\d+|.*:.*")
"""A leading zero must be kept, and a time of day reads better as it is."""


class Converted(NamedTuple):
    frame: pd.DataFrame
    decimal: str | None
    """The decimal mark that was stated, or that the file shows."""
    ambiguity: str | None
    """Why the numbers cannot be relied on, if so."""
    currencies: dict[str, list[str]]
    """By name, of the columns that hold amounts of money."""


def convert_numbers(
    frame: pd.DataFrame,
    units: Mapping[int, str | None],
    stated: str | None,
    usual: str,
    doubtful: str,
) -> Converted:
    """Convert the columns at the positions in `units`, which has the unit that a model expects.

    `stated` is the user's word on the decimal mark. `usual` applies if the values leave it open,
    but a value such as 1,234 is then ambiguous if its mark is among the `doubtful`.
    """
    names, columns = frame.columns.tolist(), [column for _, column in frame.items()]
    marks = [_mark_of(column, bool(doubtful)) for column in columns]
    shown = {mark for mark, _ in marks if mark}
    file_mark = stated or (shown.pop() if len(shown) == 1 else None)
    ambiguity, currencies = None, {}
    for position, unit in units.items():
        column, name, (own_mark, unsettled) = columns[position], names[position], marks[position]
        mark = stated or own_mark or file_mark
        if unsettled and not mark and set(unsettled) & set(doubtful):
            mark = "." if "," in unsettled else ","  # as a total of whole numbers has it
            ambiguity = ambiguity or (
                f"in column {name!r}, {unsettled!r} may hold a decimal mark or a thousands mark. "
                "Name the decimal mark with --decimal (in Python, decimal=)."
            )
        floats, signs = _to_floats(column, mark or usual)
        if signs:
            currencies[name] = currencies_in([*signs, unit])
        if floats is not None and len(currencies.get(name, ())) < 2:
            columns[position] = _narrowed(floats, column)
    converted = pd.DataFrame(dict(enumerate(map(_with_missing_values, columns))), copy=False)
    converted.columns = frame.columns
    return Converted(converted, file_mark, ambiguity, currencies)


def _mark_of(column: pd.Series, guess: bool) -> tuple[str | None, str | None]:
    """What a column of numbers says of the decimal mark. Other columns say nothing."""
    if column.dtype == float or (column.dtype != object and not _has_marks(column)):
        return None, None
    for size in _GLANCED_CELLS, SAMPLED_VALUES:
        sample = column.array[:size].tolist()
        share = sum(map(is_number, sample)) / max(len(sample), 1)
        if share >= (1 if size == _GLANCED_CELLS else 0.5) and (mark := decimal_mark(sample)[0]):
            return mark, None
    return decimal_mark(distinct(column).values, guess) if share >= 0.5 else (None, None)


def _has_marks(column: pd.Series) -> bool:
    texts = pa.array(column.array)
    return any(pc.any(pc.match_substring(texts, mark)).as_py() for mark in ".,")


def _to_floats(column: pd.Series, mark: str) -> tuple[np.ndarray | None, list[str]]:
    """The numbers, or None unless every cell is one or is missing. Also their currencies."""
    if column.dtype == float or not all(map(is_number, column.array[:_GLANCED_CELLS].tolist())):
        return None, []
    if mark == "." and column.dtype != object:  # numbers as programs write them, at Arrow's speed
        texts = pa.array(column.array)
        with suppress(pa.ArrowInvalid):
            texts = pc.if_else(pc.is_in(texts, _PLAIN_MISSING), None, texts)
            floats = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
            are_codes = _are_whole(floats) and _has_leading_zeros(texts)
            return None if are_codes else floats, []
    cells = distinct(column)
    if not all(map(_may_be_converted, cells.values)):
        return None, []
    numbers = cells.parsed(to_number, mark)
    floats = cells.spread(numbers, np.float64)
    are_labels = np.isnan(floats).all() and any(cells.values)  # such as "none" and "unknown"
    return (None, []) if None in numbers or are_labels else (floats, currencies_in(cells.values))


def _has_leading_zeros(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(pc.unique(texts), r"^0\d")).as_py())


def _may_be_converted(value: Any) -> bool:
    """Booleans, times and codes can be read as numbers, but are more than that."""
    return type(value) in (int, float, type(None)) or (
        isinstance(value, str) and not _CODE.fullmatch(value)
    )


def _are_whole(floats: np.ndarray) -> bool:
    filled = floats[~np.isnan(floats)]
    return len(filled) > 0 and bool((np.isfinite(filled) & (filled == np.floor(filled))).all())


def _narrowed(floats: np.ndarray, column: pd.Series) -> Any:
    """Whole numbers as integers. Those too long for a float to hold are codes, and stay text."""
    if not _are_whole(floats):
        return floats
    if np.nanmax(np.abs(floats)) >= LARGEST_EXACT_FLOAT:
        return column
    return pd.array(floats, dtype="Int64") if np.isnan(floats).any() else floats.astype(np.int64)


def _with_missing_values(column: Any) -> Any:
    """A column that was left as it is still gets its missing values, and keeps its integers."""
    if not isinstance(column, pd.Series):
        return column
    if column.dtype == float:
        return _narrowed(column.to_numpy(), column)
    is_empty = column == ""
    column = column.mask(is_empty)
    if is_empty.any() and pd.api.types.infer_dtype(column[~is_empty]) == "integer":
        return column  # as floats, IDs would gain ".0" and long ones would lose digits
    return column.infer_objects()
