"""Decide how each column is read."""

import math
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data.cells import (
    LARGEST_EXACT_FLOAT,
    Cells,
    Distinct,
    Lists,
    distinct,
    is_null,
    stride,
)
from fitsmith.data.columns import (
    Boolean,
    Category,
    Column,
    Date,
    Ignored,
    Image,
    Number,
    Text,
    Vector,
)
from fitsmith.data.date_spelling import first_year_of, numeric_dates, shows_year_first
from fitsmith.data.dates import (
    PARTS,
    USUAL_FIRST_YEAR,
    date_order,
    date_parts,
    local_clock,
    read_if_iso,
    read_moment,
    seasonal_zone,
    shared_offset,
    to_moment,
    zone_name,
)
from fitsmith.data.evidence import (
    MIN_VARIETY,
    MOST_INVALID,
    SAMPLED_VALUES,
    are_amounts,
    look_like_codes,
    mostly,
    sample_of_rows,
)
from fitsmith.data.images.cells import images_in
from fitsmith.data.inputs import Input
from fitsmith.data.numerals import decimal_mark, has_notation, is_number
from fitsmith.data.privacy import COMMON_ROWS, hashed
from fitsmith.data.units import currencies_in, is_currency, main_unit, other_units, without_unit
from fitsmith.data.vectors import are_shortened, vector_size
from fitsmith.data.words import (
    BOOLEANS,
    ID_NAME,
    NO_VALUE,
    are_booleans,
    category_keys,
    find_invalid,
    fold,
    is_missing,
    listing,
    spell,
    word_of,
)
from fitsmith.runtime.printing import counted

_MIN_ID_ROWS = 20
_MIN_PHRASES = 30
_SHARE_OF_PHRASES = 0.3
"""Of the values, from which a column's words say more than its categories do."""
_FREE_TEXT_UNIQUENESS, _ID_UNIQUENESS = 0.8, 0.99
"""Distinct values for each filled row."""
_EXACT_DIGITS = 15
"""The most that a float holds."""
_SERIAL_DAYS = 20_000, 60_000
"""A spreadsheet's counts of days, from 1954 to 2064."""
_MOST_ELEMENTS = 500_000_000
_DATE_NAME = re.compile(r"(?i:(^|[\W_])date($|[\W_])|datum$)|[a-z]Date$")
_OPAQUE = re.compile(r"(?=.*\d)[\w\-:.#{}+=]+", re.ASCII)
_PHRASE = re.compile(
    r"[^\W\d_]\W*\s.*\w|\w.*\s\W*[^\W\d_]|[\u0e00-\u0e7f\u3040-\u9fff]{4}", re.DOTALL
)


class Inference:
    """The reading of one table's columns, and what the user should be told about it."""

    def __init__(self, table: list[Cells], source: Input) -> None:
        self.table, self.stated, self.currencies = table, source.conventions, source.currencies
        self._folder = source.folder
        self.notices: list[str] = []

    def column(self, name: str, cells: Cells, kind: str | None, option: str | None) -> Column:
        if kind == "ignored":
            return Ignored(name, "as asked")
        if kind == "text":
            return Text(name)
        if kind == "image":
            return Image(name)
        if kind == "category":
            return self._category(name, distinct(cells))
        if kind is not None:
            return self._as_asked(name, cells, kind, option)
        if isinstance(cells, np.ndarray):
            return self._from_array(name, cells)
        if isinstance(cells, pd.DatetimeIndex):
            return self._date(name, cells)
        if (found := images_in(cells, self._folder)) == "images":
            return Image(name)
        if isinstance(cells, Lists) and (vector := self._vector(name, cells)):
            return vector
        if found:
            return self._of_absent_images(name, cells, found)
        return self._from_values(name, distinct(cells), may_be_vector=isinstance(cells, Distinct))

    def _of_absent_images(self, name: str, cells: Cells, found: str) -> Column:
        """The words in a path often spell out the label, as they will not for new images."""
        cells = distinct(cells)
        if found == "addresses":
            cause = "web addresses of images, which are never downloaded"
        else:
            cause = f"paths of images, but they are not found from {str(self._folder.absolute())!r}"
        if len(cells.values) <= len(cells) / COMMON_ROWS:
            column: Column = self._category(name, cells)
        else:
            column = Ignored(name, "images that are not there")
        self.notices.append(
            f"Column {name!r} holds {cause}. It is "
            + ("read as a category." if isinstance(column, Category) else "ignored.")
            + " To use the words in it, give it the type text."
        )
        return column

    def again(self, column: Column, cells: Cells) -> Column:
        """For a refit: a column of the same kind, with the categories of these cells."""
        if isinstance(column, Ignored) and not stays_ignored(column):
            kind = self.column(column.name, cells, None, None)
            return column if isinstance(kind, Image) else kind  # the model may have no encoder
        if not isinstance(column, Category):
            return column
        new = self._category(column.name, distinct(cells))
        if column.also != "rank":
            return replace(new, also=column.also, ranking=None, decimal=column.decimal)
        # A model file holds rare categories hashed, in their order too.
        names = {hashed(fold(c), column.salt or 0): fold(c) for c in new.categories}
        ranking = new.ranking or [names.get(each, each) for each in column.ranking or []]
        return replace(new, also="rank", ranking=ranking)

    def _as_asked(self, name: str, cells: Cells, kind: str, option: str | None) -> Column:
        if kind == "date":
            return self._date(name, cells, option)
        if kind == "number" and isinstance(cells, np.ndarray):
            return self._plain_number(name, option)
        if kind == "vector" or (kind == "number" and isinstance(cells, Lists)):
            if vector := self._vector(name, cells, is_asked=True):
                return vector
            raise ValueError(f"Column {name!r} cannot be read as vectors of numbers.")
        cells = distinct(cells)
        if kind == "number":
            return self._number(name, cells, option, main_unit(sample_of_rows(cells)))
        self._has_invalid(name, "boolean", cells, [BOOLEANS.get(word_of(v)) for v in cells.values])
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
        if _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1] and _DATE_NAME.search(name):
            return self._date(name, array)
        is_compact = any(low >= 1900_01_01 * n and high < 2101_00_00 * n for n in (1, 10**6))
        if is_compact and _are_compact_dates(array):
            return self._date(name, array)
        if high - low + 1 >= len(array) >= _MIN_ID_ROWS and _is_row_id(name, array, high - low):
            self.notices.append(
                f"Column {name!r} looks like a row ID. It is used as a number; "
                "ignore it unless the order of rows should count."
            )
        return self._plain_number(name)

    def _plain_number(self, name: str, decimal: str | None = None) -> Number:
        return Number(name, decimal or self.stated.decimal or ".", unit=self.currencies.get(name))

    def _from_values(self, name: str, cells: Distinct, may_be_vector: bool) -> Column:
        counts = cells.counts()
        step = stride(len(cells.values), SAMPLED_VALUES)
        sample = [
            (value, count)
            for value, count in zip(cells.values[::step], counts[::step].tolist(), strict=True)
            if not is_missing(value)
        ]
        words = {word_of(value) for value, _ in sample}
        if step == 1 and (len(words) < 2 or are_booleans(words)):
            keys = set(category_keys(cells.values)[0])
            if len(keys) == 1:
                return Ignored(name, "constant" if keys.pop() else "empty")
            # Beside empty cells, "unknown" and the like are a third answer.
            if are_booleans(words) and len(keys & NO_VALUE) < 2:
                return Boolean(name)
        texts = [spell(value) for value, _ in sample]
        if sample and cells.order is None:
            rows = sample if step == 1 else sample_of_rows(cells)
            orders = dict.fromkeys([self.stated.date_order or "dmy", "dmy", "mdy", "ymd"])
            if mostly(sample, rows, lambda v: any(to_moment(v, order) for order in orders)):
                return self._date(name, cells)
            unit = main_unit(rows)
            are_long_codes = all(text.isdecimal() and len(text) > _EXACT_DIGITS for text in texts)
            if not (unit or are_long_codes) and mostly(sample, rows, is_number):
                return self._from_numerals(name, cells)
            if unit and are_amounts(sample, rows, unit):
                return self._from_numerals(name, cells, unit)
            if may_be_vector and (vector := self._vector(name, cells)):
                return vector
        return self._from_strings(name, cells, texts)

    def _from_numerals(self, name: str, cells: Distinct, unit: str | None = None) -> Column:
        """Digits that someone typed as text or as a category may be codes: read them both ways."""
        # Product numbers have a long tail. Among words, so many values are rather amounts.
        repeats = 2 < len(cells.values) <= len(cells) / 2 and (
            len(cells.values) <= len(cells) / 4
            or all(spell(value).isdecimal() or is_missing(value) for value in cells.values)
        )
        are_codes = cells.declared or (repeats and not unit and look_like_codes(cells))
        if are_codes and (not unit or (is_currency(unit) and len(currencies_in(cells.values)) < 2)):
            decimal = self._decimal(name, cells)
            return replace(self._category(name, cells), also="number", decimal=decimal)
        return self._number(name, cells, None, unit, may_ignore=True)

    def _vector(self, name: str, cells: Cells, is_asked: bool = False) -> Column | None:
        values = cells.values if isinstance(cells, Lists) else distinct(cells).values
        filled = [value for value in values if not is_null(value)]
        some = filled[:: stride(len(filled), SAMPLED_VALUES)]
        sample = [v for v in some if not isinstance(v, str) or not is_missing(v)]
        if are_shortened(sample):
            raise ValueError(
                f"Column {name!r} holds arrays that were saved with '...' in place of most of "
                "their numbers. Save them as lists or in a Parquet file, or ignore the column."
            )
        if (size := vector_size(sample, is_asked)) is None:
            return None
        column = Vector(name, size)
        if len(cells) * column.n_numbers > _MOST_ELEMENTS:
            raise ValueError(
                f"Column {name!r} holds {len(cells) * size:,} numbers, and the limit is "
                f"{_MOST_ELEMENTS:,}. Fit on fewer rows, or on shorter vectors."
            )
        parsed, numbers, invalid = column.parse(cells)
        if (numbers == numbers[0]).all():
            return Ignored(name, "constant")
        return replace(
            column, has_invalid=self._notice_invalid(name, column.expected, parsed, invalid)
        )

    def _from_strings(self, name: str, cells: Distinct, sample: list[str]) -> Column:
        n_values = len(cells.values)
        counts = cells.counts()
        commonest = int(counts.argmax())
        n_missing = counts[commonest] if is_missing(cells.values[commonest]) else 0
        uniqueness = n_values / max(len(cells) - n_missing, 1)
        has_phrases = sum(
            bool(_PHRASE.search(text[:100])) for text in sample
        ) > _SHARE_OF_PHRASES * len(sample)
        if n_values >= _MIN_ID_ROWS and uniqueness >= _FREE_TEXT_UNIQUENESS and cells.order is None:
            is_opaque = sum(bool(_OPAQUE.fullmatch(text)) for text in sample) > 0.9 * len(sample)
            if is_opaque and min(uniqueness, 1 - n_missing / len(cells)) >= _ID_UNIQUENESS:
                self.notices.append(f"Column {name!r} looks like a row ID and is ignored.")
                return Ignored(name, "a different code in each row")
            if not is_opaque:
                return Text(name)
        column = self._category(name, cells)
        if column.also is None and has_phrases and len(column.categories) >= _MIN_PHRASES:
            return replace(column, also="text")
        return column

    def _category(self, name: str, cells: Distinct) -> Category:
        keys, keeps_case = category_keys(cells.values)
        if keeps_case:
            self.notices.append(
                f"Column {name!r} has short codes that differ only in letter case. "
                "They are kept apart."
            )
        totals: Counter[str] = Counter()
        for key, count in zip(keys, cells.counts().tolist(), strict=True):
            totals[key] += count
        categories = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
        n_common = sum(total >= COMMON_ROWS for total in totals.values())
        column = Category(name, categories, n_common=n_common)
        if cells.order is None:
            return column
        return replace(column, also="rank", ranking=list(map(word_of, cells.order)))

    def _number(
        self,
        name: str,
        cells: Distinct,
        decimal: str | None,
        unit: str | None = None,
        may_ignore: bool = False,
    ) -> Column:
        amounts = [amount for amount, _ in cells.parsed(without_unit, unit)] if unit else None
        decimal = decimal or self._decimal(name, Distinct(cells.codes, amounts or cells.values))
        column = Number(name, decimal, unit=unit, other_units=other_units(cells.values, unit))
        numbers = column.parse(cells, decimal)
        if numbers.count(None) >= MIN_VARIETY and unit is None:
            counts, is_invalid = cells.counts(), np.array([number is None for number in numbers])
            is_special = np.array(list(map(has_notation, cells.values))) & ~is_invalid
            is_rare = counts[is_special].sum() <= min(
                counts[is_invalid].sum(), MOST_INVALID * counts[~is_invalid].sum()
            )
            column = replace(column, plain=bool(is_rare and is_special.any()))
            numbers = column.parse(cells, decimal)
        has_invalid = self._has_invalid(
            name, f"number in {unit}" if unit else "number", cells, numbers
        )
        plain = self._from_array(name, cells.spread(numbers, np.float64)) if may_ignore else None
        return plain if isinstance(plain, Ignored) else replace(column, has_invalid=has_invalid)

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
        is_stated = bool(order or self.stated.date_order)
        column = Date(name, [], order or self.stated.date_order, marks=None if is_stated else "")
        cells = read_if_iso(cells, order)
        if isinstance(cells, pd.DatetimeIndex):
            zone = zone_name(cells.dropna()[:1])
            clock = local_clock(cells, zone)
            offset, seasonal = shared_offset(cells.dropna()[:1]), None
        else:
            cells = distinct(cells)
            order = order or self._date_order(name, cells)
            first_year = first_year_of(cells.values, cells.parsed(read_moment, order))
            marks = "".join(sorted({date[2] for date in numeric_dates(cells.values)}))
            column = replace(
                column, order=order, marks=marks or column.marks, first_year=first_year
            )
            moments = column.parse(cells, order)
            column = replace(column, has_invalid=self._has_invalid(name, "date", cells, moments))
            zone, offset = zone_name(moments), shared_offset(moments)
            clock = local_clock(moments, zone)
            seasonal = None if zone else seasonal_zone(moments)
        filled = clock[~np.isnat(clock)]
        if len(filled) == 0:
            return Ignored(name, "empty")
        values = dict(zip(PARTS, date_parts(filled, PARTS), strict=True))
        parts = [part for part, value in values.items() if np.ptp(value) > 0]
        if not parts and len(filled) == len(clock):
            return Ignored(name, "constant")
        first, last = (5 * int(year // 5) for year in np.quantile(values["year"], [0.01, 0.99]))
        if column.first_year == USUAL_FIRST_YEAR and first < USUAL_FIRST_YEAR < last + 50:
            # The same room on both sides, for later dates that are written with two digits.
            column = replace(
                column, first_year=min(max((first + last) // 2 - 47, 1901), USUAL_FIRST_YEAR)
            )
        years, offset = [first, last + 5], None if zone else offset
        if seasonal:
            zone, offset = seasonal, offset or 0.0
        return replace(column, parts=parts or ["time"], zone=zone, years=years, offset=offset)

    def _date_order(self, name: str, cells: Distinct) -> str | None:
        year_first = not self.stated.date_order and shows_year_first(cells.values)
        if year_first:
            return "ymd"
        if year_first is None:
            raise ValueError(
                f"Column {name!r} holds dates such as {numeric_dates(cells.values)[0][0]!r}, which "
                "may begin or end with the year. Give --date-order ymd, dmy or mdy, or in Python "
                f"column_types={{{name!r}: 'date:ymd'}}. For codes, use the type 'category'."
            )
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
        shown = {evidence(cells.values[:SAMPLED_VALUES])[0] for cells in columns} - {None}
        return shown.pop() if len(shown) == 1 else None

    def _has_invalid(self, name: str, kind: str, cells: Distinct, parsed: list[Any]) -> bool:
        return self._notice_invalid(name, kind, cells, find_invalid(cells, parsed))

    def _notice_invalid(self, name: str, kind: str, cells: Distinct, invalid: list[int]) -> bool:
        if not invalid:
            return False
        examples = listing([spell(cells.values[position]) for position in invalid])
        n_rows = int(cells.counts()[invalid].sum())
        if 2 * n_rows > len(cells) and 2 * len(invalid) >= len(cells.values):
            raise ValueError(f"Column {name!r} cannot be read as a {kind}: it holds {examples}.")
        self.notices.append(
            f"Column {name!r} is read as a {kind}, so {examples} "
            f"(in {counted(n_rows, 'row')}) will count as missing."
        )
        return True


def stays_ignored(column: Column) -> bool:
    """Whether other rows could not change that, as they can for a column that did not vary."""
    return isinstance(column, Ignored) and column.reason not in ("constant", "empty")


def _are_compact_dates(array: np.ndarray) -> bool:
    """Whether every value is a date such as 20240131, or 20240131093000 with a time."""
    return all(value is None or to_moment(value, None) for value in distinct(array).values)


def _is_row_id(name: str, array: np.ndarray, span: float) -> bool:
    if span > 4 * len(array) and not ID_NAME.search(name):
        return False
    return all(
        np.array_equal(part, np.round(part)) and len(pd.unique(part)) == len(part)
        for part in (array[:SAMPLED_VALUES], array)
    )
