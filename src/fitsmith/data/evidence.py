"""What a column of text holds, judged from a sample of its values."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fitsmith.data.cells import Distinct
from fitsmith.data.numerals import is_number
from fitsmith.data.units import is_currency, without_unit
from fitsmith.data.words import is_missing, spell

SAMPLED_VALUES = 200
MOST_INVALID = 0.1
"""The share of other things that a column of numbers, or of dates, may hold."""
_MIN_AMOUNTS = 15
MIN_VARIETY = 5
"""From this many different values, numbers are not a few codes, and words not a few labels."""
_SAMPLED_ROWS = 500
Sample: TypeAlias = list[tuple[Any, int]]
"""Distinct values, each with its count of rows."""


def sample_of_rows(cells: Distinct) -> Sample:
    """The values of some filled rows. Rare values would swamp a sample of the distinct ones."""
    counts = cells.counts()
    if is_missing(cells.values[commonest := counts.argmax()]) and len(counts) > 1:
        counts[commonest] = 0
    if len(counts) > SAMPLED_VALUES:
        draws = np.random.default_rng(0).integers(counts.sum(), size=_SAMPLED_ROWS)
        counts = np.bincount(np.searchsorted(counts.cumsum(), draws, side="right"))
    drawn = ((cells.values[at], int(counts[at])) for at in np.flatnonzero(counts))
    return [(value, count) for value, count in drawn if not is_missing(value)]


def mostly(values: Sample, rows: Sample, can_parse: Callable[[Any], bool]) -> bool:
    """Whether nearly all rows can be parsed, or nearly all of many different values."""
    misses = _misses(rows, can_parse)
    if misses is not None and len(rows) - misses >= min(misses, MIN_VARIETY):
        return True
    # So a word such as "pending" may fill many rows.
    once_each = [(value, 1) for value, _ in values]
    return len(values) >= _MIN_AMOUNTS and _misses(once_each, can_parse) is not None


def _misses(sample: Sample, can_parse: Callable[[Any], bool]) -> int | None:
    """How many of the values cannot be parsed, or None if they fill too many rows."""
    allowed, misses = MOST_INVALID * sum(count for _, count in sample), 0
    for value, count in sample:
        if not can_parse(value):
            allowed, misses = allowed - count, misses + 1
            if allowed < 0:
                return None
    return misses if sample else None


def are_amounts(values: Sample, rows: Sample, unit: str) -> bool:
    """Whether nearly all can be converted to `unit`. Of money, most is enough."""

    def is_amount(value: Any) -> bool:
        amount, conversion = without_unit(value, unit)
        return conversion is not None and is_number(amount)

    if is_currency(unit):
        n_converted = sum(count for value, count in rows if is_amount(value))
        is_main = 2 * n_converted > sum(count for _, count in rows)
        return mostly(values, rows, is_number if is_main else is_amount)
    if len(values) < _MIN_AMOUNTS:  # as categories, "1 year" to "10+ years" would lose nothing
        return len(values) >= MIN_VARIETY and _misses(values, is_amount) == 0
    return mostly(values, rows, is_amount)


def look_like_codes(cells: Distinct) -> bool:
    """Whether strings are digits with no cause to be strings, or mix numbers with labels."""
    if not all(isinstance(value, str | None) for value in cells.values):
        return False
    texts = [spell(value) for value in cells.values]
    is_invalid = np.array([not is_number(text) for text in texts])
    numerals = [
        text for text, invalid in zip(texts, is_invalid, strict=True) if text and not invalid
    ]
    if 20 * sum(bool(re.fullmatch(r"0\d+", text)) for text in numerals) > is_invalid.sum():
        return True
    are_digits, n_invalid_rows = all(map(str.isdecimal, numerals)), cells.counts()[is_invalid].sum()
    if is_invalid.sum() < MIN_VARIETY:
        return are_digits or n_invalid_rows >= 10
    # Many different words are typos, unless they are codes such as V45 or stand among postcodes.
    n_codes = sum(bool(re.fullmatch(r"[A-Z]\d[\d.]*", text)) for text in texts)
    are_postcodes = are_digits and set(map(len, numerals)) in ({5}, {6})
    return are_postcodes or (n_codes > 0.9 * is_invalid.sum() and n_invalid_rows > 2 * n_codes)
