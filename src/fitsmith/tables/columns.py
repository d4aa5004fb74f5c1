"""The kinds of column. Each holds what fitting decided and reads any later data by it."""

import math
import warnings
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fitsmith.printing import counted
from fitsmith.tables.cells import Cells, Distinct, distinct
from fitsmith.tables.conventions import Conventions
from fitsmith.tables.dates import date_order, date_parts, local_clock, read_if_iso, read_moment
from fitsmith.tables.numerals import decimal_mark, to_number, without_unit
from fitsmith.tables.table import UNSEEN
from fitsmith.tables.words import BOOLEANS, GAPS, NO_VALUE, fold, listing, spell


@dataclass
class Blocks:
    """The columns of a `Table`, as they are gathered."""

    rows_before: int = 0
    numbers: list[np.ndarray] = field(default_factory=list)
    categories: list[np.ndarray] = field(default_factory=list)
    texts: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class Column:
    name: str
    kind: ClassVar[str]

    @property
    def n_numbers(self) -> int:
        return 0

    @property
    def has_text(self) -> bool:
        return "text" in (self.kind, getattr(self, "also", None))

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        """Append this column's arrays to `out`. `stated` is what is known of the new data."""

    def detail(self) -> str:
        return ""

    def to_json(self) -> dict[str, Any]:
        settings = {
            item.name: getattr(self, item.name)
            for item in fields(self)
            if item.default is MISSING or getattr(self, item.name) != item.default
        }
        return {"name": self.name, "kind": self.kind, **settings}

    def _report_strays(
        self, cells: Distinct, strays: list[int], out: Blocks, expected: bool
    ) -> None:
        """A few unreadable cells are gaps. Where most are, this is not the fitted column."""
        if not strays:
            return
        counts = cells.counts()
        n_strays = int(counts[strays].sum())
        n_filled = sum(n for n, value in zip(counts, cells.values, strict=True) if spell(value))
        row = out.rows_before + int(np.isin(cells.codes, strays).argmax()) + 1
        examples = listing([cells.values[position] for position in strays])
        problem = (
            f"Column {self.name!r} was fitted as a {self.kind}, but holds {examples} "
            f"(in {counted(n_strays, 'row')}, first in row {row})"
        )
        # In a later part of a file, the earlier ones have shown that it is.
        if not out.rows_before and 2 * n_strays > n_filled and (not expected or len(strays) > 10):
            raise ValueError(f"{problem}. Correct these cells or leave them empty.")
        if not expected:
            warnings.warn(f"{problem}. These cells count as missing.", stacklevel=2)


@dataclass(frozen=True)
class Ignored(Column):
    reason: str
    kind = "ignored"

    def detail(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Number(Column):
    decimal: str = "."
    strays: bool = False
    """Whether fitting met cells that are not numbers."""
    unit: str | None = None
    kind = "number"

    @property
    def n_numbers(self) -> int:
        return 1

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        if not isinstance(cells, np.ndarray):
            cells = without_unit(distinct(cells), self.unit)
            numbers = _numbers(cells, stated.decimal or self.decimal)
            if None in numbers:
                strays = [position for position, number in enumerate(numbers) if number is None]
                self._report_strays(cells, strays, out, self.strays)
            cells = cells.spread(numbers, np.float64)
        out.numbers.append(cells)

    def detail(self) -> str:
        comma = "decimal comma" if self.decimal == "," else ""
        return "; ".join(filter(None, [self.unit and f"in {self.unit}", comma]))


@dataclass(frozen=True)
class Boolean(Column):
    kind = "boolean"

    @property
    def n_numbers(self) -> int:
        return 1

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind == "b"):
            cells = distinct(cells)
            words = [fold(spell(value)).removesuffix(".0") for value in cells.values]
            strays = [
                position
                for position, word in enumerate(words)
                if word not in BOOLEANS and word not in NO_VALUE
            ]
            # A "maybe" among yes and no is only a new level, so it is no cause to stop.
            self._report_strays(cells, strays, out, expected=True)
            cells = cells.spread([BOOLEANS.get(word) for word in words], np.float64)
        out.numbers.append(cells)


@dataclass(frozen=True)
class Date(Column):
    parts: list[str]
    order: str | None = None
    zone: str | None = None
    strays: bool = False
    kind = "date"

    @property
    def n_numbers(self) -> int:
        return len(self.parts)

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        cells = read_if_iso(cells, self.order)
        if isinstance(cells, pd.DatetimeIndex):
            out.numbers += date_parts(local_clock(cells, self.zone), self.parts)
            return
        cells = distinct(cells)
        moments = cells.parsed(read_moment, self._order_of(cells, stated))
        strays = [
            position
            for position, moment in enumerate(moments)
            if moment is None and fold(spell(cells.values[position])) not in NO_VALUE
        ]
        self._report_strays(cells, strays, out, self.strays)
        parts = date_parts(local_clock(moments, self.zone), self.parts)
        out.numbers += [part[cells.codes] for part in parts]

    def _order_of(self, cells: Distinct, stated: Conventions) -> str | None:
        if self.order not in (None, "dmy", "mdy"):
            return self.order
        known = stated.date_order or self.order
        order, unsettled = date_order(cells.values, known)
        if known and order != known:
            warnings.warn(
                f"Column {self.name!r} is read as {order}, not {known}: its dates only fit so.",
                stacklevel=2,
            )
        if unsettled:
            raise ValueError(
                f"Column {self.name!r} holds {unsettled!r}, which may have the day or the month "
                "first, and the fitted data did not say. Write the dates as 2024-12-31, or give "
                "--date-order dmy or mdy (in Python, read_table's date_order)."
            )
        return order

    def detail(self) -> str:
        order = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}.get(
            self.order or ""
        )
        parts = ", ".join(part.replace("_", " ") for part in self.parts)
        return "; ".join(filter(None, [parts, order or self.order, self.zone]))


@dataclass(frozen=True)
class Text(Column):
    kind = "text"

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        out.texts.append(_texts(distinct(cells)))


@dataclass(frozen=True)
class Category(Column):
    levels: list[str]
    """Folded, the most frequent first. The empty string is the gap."""
    also: str | None = None
    """A second reading of the column: "number", "text" or "rank"."""
    ranking: list[str] | None = None
    decimal: str = "."
    kind = "category"

    @property
    def n_numbers(self) -> int:
        return int(self.also in ("number", "rank"))

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        cells = distinct(cells)
        texts = [spell(value) for value in cells.values]
        out.categories.append(cells.spread([self._code(text) for text in texts], np.int32))
        if self.also == "text":
            out.texts.append(_texts(cells))
        elif self.also == "number":
            numbers = _numbers(cells, stated.decimal or self.decimal)
            out.numbers.append(cells.spread(numbers, np.float64))
        elif self.also == "rank":
            ranks = [self._ranks.get(fold(text)) for text in texts]
            out.numbers.append(cells.spread(ranks, np.float64))

    def _code(self, text: str) -> int:
        code = self._codes.get(text)
        if code is None:
            word = fold(text)
            code = self._codes.get(word)
        if code is None:
            code = self._aliases.get(self._alias(word), UNSEEN)
        return code

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _aliases(self) -> dict[str, int]:
        """Other ways to a level, for data that lost its leading zeros or spells gaps anew."""
        aliases: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            alias = self._alias(fold(level))
            if alias == "":
                aliases.setdefault(alias, code)
            else:  # 7 beside the levels 07 and 007 is neither
                aliases[alias] = UNSEEN if alias in aliases else code
        if "" in self._codes:
            aliases[""] = self._codes[""]
        return aliases

    def _alias(self, word: str) -> str:
        if word in NO_VALUE:
            return ""
        if word.isdecimal():
            return word.lstrip("0") or "0"  # as text, since long codes overflow a float
        may_be_number = word[-1].isdigit() and not word[:4].isalpha()  # a currency is shorter
        number = to_number(word, self.decimal) if may_be_number else None
        return word if number is None or math.isnan(number) else spell(number)

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {level: rank for rank, level in enumerate(self.ranking or [])}

    def detail(self) -> str:
        also = {"number": ", also a number", "text": ", also text", "rank": ", ordered"}
        return counted(len(self.levels), "level") + also.get(self.also or "", "")


KINDS: dict[str, type[Column]] = {
    column.kind: column for column in (Number, Boolean, Category, Date, Text, Ignored)
}


def column_from_json(record: dict[str, Any]) -> Column:
    settings = dict(record)
    return KINDS[settings.pop("kind")](**settings)


def _numbers(cells: Distinct, usual_mark: str) -> list[float | None]:
    mark = decimal_mark(cells.values)[0] or usual_mark
    return cells.parsed(to_number, mark)


def _texts(cells: Distinct) -> np.ndarray:
    texts = [spell(value) for value in cells.values]
    return cells.spread(["" if len(t) < 8 and t.lower() in GAPS else t for t in texts], object)
