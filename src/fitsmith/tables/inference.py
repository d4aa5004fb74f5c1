"""Decide how each column is read."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.printing import counted
from fitsmith.tables.cells import LARGEST_EXACT_FLOAT, Cells, Distinct, distinct
from fitsmith.tables.columns import Boolean, Category, Column, Date, Ignored, Number, Text
from fitsmith.tables.conventions import Conventions
from fitsmith.tables.dates import (
    PARTS,
    date_order,
    date_parts,
    local_clock,
    read_if_iso,
    read_moment,
    shows_year_first,
    to_moment,
    zone_name,
)
from fitsmith.tables.numerals import decimal_mark, shared_unit, to_number, without_unit
from fitsmith.tables.words import BOOLEANS, NO_VALUE, are_booleans, fold, level_keys, listing, spell

_SAMPLE = 200
_MOST_STRAYS = 0.1
"""The share of other things that a column of numbers, or of dates, may hold."""
_MIN_ID_ROWS = 20
_MIN_PHRASES = 30
_MIN_AMOUNTS = 15
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|key|index|row|no|nr)$|^unnamed)|[a-z](Id|ID)$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])date($|[\W_])|datum$)|[a-z]Date$")
_OPAQUE = re.compile(r"(?=.*\d)[\w\-:.#{}+=]+", re.ASCII)
_PHRASE = re.compile(
    r"[^\W\d_]\W*\s.*\w|\w.*\s\W*[^\W\d_]|[\u0e00-\u0e7f\u3040-\u9fff]{4}", re.DOTALL
)


class Inference:
    """The reading of one table's columns, and what the user should be told about it."""

    def __init__(self, table: list[Cells], stated: Conventions) -> None:
        self.table = table
        self.stated = stated
        self.notices: list[str] = []

    def column(self, name: str, cells: Cells, kind: str | None, option: str | None) -> Column:
        if kind == "ignored":
            return Ignored(name, "as asked")
        if kind == "text":
            return Text(name)
        if kind == "category":
            return self._category(name, distinct(cells))
        if kind is not None:
            return self._as_asked(name, cells, kind, option)
        if isinstance(cells, np.ndarray):
            return self._from_array(name, cells)
        if isinstance(cells, pd.DatetimeIndex):
            return self._date(name, cells)
        return self._from_values(name, cells)

    def _as_asked(self, name: str, cells: Cells, kind: str, option: str | None) -> Column:
        if kind == "date":
            return self._date(name, cells, option)
        if kind == "number" and isinstance(cells, np.ndarray):
            return Number(name, option or self.stated.decimal or ".")
        cells = distinct(cells)
        if kind == "number":
            unit = shared_unit([spell(value) for value in cells.values[:_SAMPLE]])
            return self._number(name, cells, option, unit)
        self._has_strays(name, "boolean", cells, [BOOLEANS.get(_word(v)) for v in cells.values])
        return Boolean(name)

    def _from_array(self, name: str, array: np.ndarray) -> Column:
        low, high = float(np.fmin.reduce(array)), float(np.fmax.reduce(array))
        if math.isnan(low):
            return Ignored(name, "empty")
        if array.dtype.kind in "iu" and max(high, -low) > LARGEST_EXACT_FLOAT:
            codes = distinct(array)  # floats would merge neighbours
            if 1 < len(codes.values) <= len(array) / 2:
                return replace(self._category(name, codes), also="number")
        if low == high and not np.isnan(array).any():
            return Ignored(name, "constant")
        if array.dtype.kind == "b":
            return Boolean(name)
        if low >= 20_000 and high <= 60_000 and _DATE_NAME.search(name):
            return self._date(name, array)  # a spreadsheet's serial days, from 1954 to 2064
        if low >= 1900_01_01 and high <= 2100_12_31 and _are_compact_dates(array):
            return self._date(name, array)
        if high - low + 1 >= len(array) >= _MIN_ID_ROWS and _is_row_id(name, array, high - low):
            self.notices.append(
                f"Column {name!r} looks like a row ID. It is used as a number; "
                "ignore it unless the order of rows should count."
            )
        return Number(name, self.stated.decimal or ".")

    def _from_values(self, name: str, cells: Distinct) -> Column:
        counts = cells.counts()
        step = -(-len(cells.values) // _SAMPLE)
        sample = [
            (value, count)
            for value, count in zip(cells.values[::step], counts[::step].tolist(), strict=True)
            if _word(value) not in NO_VALUE
        ]
        words = {_word(value) for value, _ in sample}
        if step == 1 and len(words) < 2:
            keys = set(level_keys([spell(value) for value in cells.values])[0])
            if len(keys) == 1:
                return Ignored(name, "constant" if keys.pop() else "empty")
        if step == 1 and are_booleans(words) and not self._has_third_answer(cells):
            return Boolean(name)
        texts = [spell(value) for value, _ in sample]
        if sample and cells.order is None:
            orders = dict.fromkeys([self.stated.date_order or "dmy", "dmy", "mdy"])
            if _mostly(sample, lambda v: any(to_moment(v, order) for order in orders)):
                return self._date(name, cells)
            are_long_codes = all(text.isdecimal() and len(text) > 15 for text in texts)
            if not are_long_codes and _mostly(sample, _is_number):
                return self._from_numerals(name, cells)
            # Few values, as in "1 year" to "10+ years", lose nothing by being categories.
            unit = shared_unit(texts) if len(cells.values) >= _MIN_AMOUNTS else None
            if unit and _mostly(sample, lambda v: _is_number(spell(v).removesuffix(unit))):
                return self._number(name, cells, None, unit)
        return self._from_strings(name, cells, texts)

    @staticmethod
    def _has_third_answer(cells: Distinct) -> bool:
        """Whether "unknown" and the like stand beside real gaps, and so mean something else."""
        keys = set(level_keys([spell(value) for value in cells.values])[0])
        return len(keys & NO_VALUE) > 1

    def _from_numerals(self, name: str, cells: Distinct) -> Column:
        """Digits that someone typed as text or as a category may be codes: read them both ways."""
        repeats = 2 < len(cells.values) <= len(cells) / 4
        if cells.declared or (repeats and _look_like_codes(cells)):
            decimal = self._decimal(name, cells)
            return replace(self._category(name, cells), also="number", decimal=decimal)
        return self._number(name, cells, None, may_ignore=True)

    def _from_strings(self, name: str, cells: Distinct, sample: list[str]) -> Column:
        n_values = len(cells.values)
        counts = cells.counts()
        commonest = int(counts.argmax())
        n_gaps = counts[commonest] if _word(cells.values[commonest]) in NO_VALUE else 0
        uniqueness = n_values / max(len(cells) - n_gaps, 1)
        has_phrases = sum(bool(_PHRASE.search(text[:100])) for text in sample) > 0.3 * len(sample)
        if n_values >= _MIN_ID_ROWS and uniqueness >= 0.8 and cells.order is None:
            is_opaque = sum(bool(_OPAQUE.fullmatch(text)) for text in sample) > 0.9 * len(sample)
            if is_opaque and uniqueness >= 0.99 and n_gaps < 0.01 * len(cells):
                self.notices.append(f"Column {name!r} looks like a row ID and is ignored.")
                return Ignored(name, "a different code in each row")
            if not is_opaque:
                return Text(name)
        column = self._category(name, cells)
        if column.also is None and has_phrases and len(column.levels) >= _MIN_PHRASES:
            return replace(column, also="text")
        return column

    def _category(self, name: str, cells: Distinct) -> Category:
        keys, keeps_case = level_keys([spell(value) for value in cells.values])
        if keeps_case:
            self.notices.append(
                f"Column {name!r} has short codes that differ only in letter case. "
                "They are kept apart."
            )
        totals: Counter[str] = Counter()
        for key, count in zip(keys, cells.counts().tolist(), strict=True):
            totals[key] += count
        levels = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
        if cells.order is None:
            return Category(name, levels)
        return Category(name, levels, "rank", [_word(level) for level in cells.order])

    def _number(
        self,
        name: str,
        cells: Distinct,
        decimal: str | None,
        unit: str | None = None,
        may_ignore: bool = False,
    ) -> Column:
        cells = without_unit(cells, unit)
        decimal = decimal or self._decimal(name, cells)
        numbers = cells.parsed(to_number, decimal)
        strays = self._has_strays(name, "number", cells, numbers)
        plain = self._from_array(name, cells.spread(numbers, np.float64)) if may_ignore else None
        return plain if isinstance(plain, Ignored) else Number(name, decimal, strays, unit)

    def _decimal(self, name: str, cells: Distinct) -> str:
        shown, unsettled = decimal_mark(cells.values, guess=not self.stated.decimal)
        mark = shown or self.stated.decimal
        if unsettled and not mark:
            mark = self._shown_elsewhere(decimal_mark)
        if unsettled and not mark and "," in unsettled:
            self.notices.append(
                f"Column {name!r}: the comma in {unsettled!r} is read as a thousands mark. "
                "If it is a decimal comma, give the column the type number:comma."
            )
        return mark or "."

    def _date(self, name: str, cells: Cells, order: str | None = None) -> Column:
        strays = False
        if (quick := read_if_iso(cells, order)) is not cells:
            cells, order = quick, order or self.stated.date_order
        if isinstance(cells, pd.DatetimeIndex):
            zone = zone_name(cells.dropna()[:1])
            clock = local_clock(cells, zone)
        else:
            cells = distinct(cells)
            order = order or self._date_order(name, cells)
            moments = cells.parsed(read_moment, order)
            strays = self._has_strays(name, "date", cells, moments)
            zone = zone_name(moments)
            clock = local_clock(moments, zone)
        filled = clock[~np.isnat(clock)]
        if len(filled) == 0:
            return Ignored(name, "empty")
        values = date_parts(filled, PARTS)
        parts = [part for part, value in zip(PARTS, values, strict=True) if np.ptp(value) > 0]
        if not parts and len(filled) == len(clock):
            return Ignored(name, "constant")
        return Date(name, parts or ["time"], order, zone, strays)

    def _date_order(self, name: str, cells: Distinct) -> str | None:
        if not self.stated.date_order and shows_year_first(cells.values):
            return "ymd"
        order, unsettled = date_order(cells.values, self.stated.date_order)
        if unsettled and not (order := self._shown_elsewhere(date_order)):
            raise ValueError(
                f"Column {name!r} holds dates such as {unsettled!r}, and its values do not settle "
                "whether the day or the month comes first. Give --date-order dmy or mdy, or in "
                f"Python column_types={{{name!r}: 'date:dmy'}} or 'date:mdy'. For codes, "
                "use the type 'category'."
            )
        return order

    def _shown_elsewhere(self, evidence: Any) -> str | None:
        """The convention of the table's other columns, if they agree."""
        columns = (cells for cells in self.table if isinstance(cells, Distinct))
        shown = {evidence(cells.values[:_SAMPLE])[0] for cells in columns} - {None}
        return shown.pop() if len(shown) == 1 else None

    def _has_strays(self, name: str, kind: str, cells: Distinct, parsed: list[Any]) -> bool:
        unread = [position for position, result in enumerate(parsed) if result is None]
        strays = [position for position in unread if _word(cells.values[position]) not in NO_VALUE]
        if not strays:
            return False
        examples = listing([cells.values[position] for position in strays])
        n_rows = int(cells.counts()[strays].sum())
        if 2 * n_rows > len(cells) and 2 * len(strays) >= len(cells.values):
            raise ValueError(f"Column {name!r} cannot be read as a {kind}: it holds {examples}.")
        self.notices.append(
            f"Column {name!r} is read as a {kind}, so {examples} "
            f"(in {counted(n_rows, 'row')}) will count as missing."
        )
        return True


def _word(value: Any) -> str:
    text = spell(value)
    return fold(text) if len(text) < 100 else text


def _is_number(value: Any) -> bool:
    return to_number(value, ".") is not None


def _mostly(sample: list[tuple[Any, int]], can_parse: Callable[[Any], bool]) -> bool:
    """Whether nearly all values can be parsed, or half of them and nearly all rows."""
    misses = []
    for value, count in sample:
        if not can_parse(value):
            misses.append(count)
            if 2 * len(misses) > len(sample):
                return False
    n_rows = sum(count for _, count in sample)
    is_varied = len(sample) >= _MIN_AMOUNTS  # so a word such as "pending" may fill many rows
    return sum(misses) <= _MOST_STRAYS * n_rows or (
        is_varied and len(misses) <= _MOST_STRAYS * len(sample)
    )


def _look_like_codes(cells: Distinct) -> bool:
    """Whether strings are digits with no cause to be strings, or mix numbers with many labels."""
    if not all(isinstance(value, str | None) for value in cells.values):
        return False
    texts = [spell(value) for value in cells.values]
    strays = [not _is_number(text) for text in texts]
    numerals = [text for text, stray in zip(texts, strays, strict=True) if text and not stray]
    return (
        all(text.isdecimal() for text in numerals)
        or any(re.fullmatch(r"0\d+", text) for text in numerals)
        or cells.counts()[strays].sum() >= 10
    )


def _are_compact_dates(array: np.ndarray) -> bool:
    """Whether every value is a date such as 20240131."""
    return all(value is None or to_moment(value, None) for value in distinct(array).values)


def _is_row_id(name: str, array: np.ndarray, span: float) -> bool:
    if span > 4 * len(array) and not _ID_NAME.search(name):
        return False
    return all(
        np.array_equal(part, np.round(part)) and len(pd.unique(part)) == len(part)
        for part in (array[:_SAMPLE], array)
    )
