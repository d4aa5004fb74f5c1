"""The kinds of column. Each holds what fitting decided and reads any later data by it."""

import datetime as dt
import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fitsmith.data.cells import Cells, Distinct, Lists, distinct, is_null
from fitsmith.data.conventions import Conventions
from fitsmith.data.date_spelling import fitting_orders, numeric_dates
from fitsmith.data.dates import (
    USUAL_FIRST_YEAR,
    at_offset,
    date_order,
    date_parts,
    in_century,
    local_clock,
    read_if_iso,
    read_moment,
)
from fitsmith.data.encoders.embedding import embed
from fitsmith.data.encoders.images import ImageCell, ImageEncoder
from fitsmith.data.images.layout import Layout, Size, Span
from fitsmith.data.numerals import has_notation, to_number, to_numbers
from fitsmith.data.privacy import HASHED, hashed, salt_of
from fitsmith.data.table import UNSEEN
from fitsmith.data.units import conversion, is_currency, without_unit
from fitsmith.data.vectors import SUMMARIES, summarise, to_vector
from fitsmith.data.words import (
    BOOLEANS,
    MISSING_ANYWHERE,
    NO_VALUE,
    find_invalid,
    fold,
    is_missing,
    listing,
    spell,
    tell,
    word_of,
)
from fitsmith.runtime.printing import counted

_FEW_INVALID = 10
"""Different values such as "pending", which may fill most rows if training had them too."""


@dataclass
class Blocks:
    """The columns of a `Table`, as they are gathered."""

    rows_before: int = 0
    date_order: str | None = None
    """As stated for the new data, even if the training data had the same."""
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

    @property
    def expected(self) -> str:
        """What a cell should hold, for messages."""
        return self.kind

    def detail(self) -> str:
        return ""

    def private(self) -> "Column":
        """A column that reads all cells as this one does, and holds no rare value in the clear."""
        return self

    def _report_invalid(
        self, cells: Distinct, invalid: list[int], out: Blocks, expected: bool
    ) -> None:
        """A few unreadable cells count as missing. Mostly such cells mean the wrong column."""
        if not invalid:
            return
        counts = cells.counts()
        n_invalid = int(counts[invalid].sum())
        n_filled = sum(n for n, value in zip(counts, cells.values, strict=True) if spell(value))
        row = out.rows_before + int(np.isin(cells.codes, invalid).argmax()) + 1
        examples = listing([cells.values[position] for position in invalid])
        problem = (
            f"Column {self.name!r} was fitted as a {self.expected}, but holds {examples} "
            f"(in {counted(n_invalid, 'row')}, first in row {row})"
        )
        # In a later part of a file, the earlier ones have shown that it is.
        if (
            not out.rows_before
            and 2 * n_invalid > n_filled
            and (not expected or len(invalid) > _FEW_INVALID)
        ):
            raise ValueError(f"{problem}. Correct these cells or leave them empty.")
        if not expected:
            tell(f"{problem}. These cells count as missing.")


@dataclass(frozen=True)
class Ignored(Column):
    reason: str
    kind = "ignored"

    def detail(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Number(Column):
    decimal: str = "."
    has_invalid: bool = False
    """Whether fitting met cells that are not numbers."""
    unit: str | None = None
    other_units: list[str] | None = None
    """Those in the training data that are converted to `unit`."""
    plain: bool = False
    """Whether (7), 7-, $7 and the like are invalid, as they are among much other invalid text."""
    kind = "number"

    @property
    def n_numbers(self) -> int:
        return 1

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        if not isinstance(cells, np.ndarray):
            cells = distinct(cells)
            numbers = self.parse(cells, stated.decimal or self.decimal)
            if None in numbers:
                self._report_invalid(cells, find_invalid(cells, numbers), out, self.has_invalid)
            cells = cells.spread(numbers, np.float64)
        out.numbers.append(cells)

    def parse(self, cells: Distinct, usual_mark: str) -> list[float | None]:
        """The number in each distinct value: NaN if it is missing, None if it is something else."""
        if self.unit is None:
            numbers = to_numbers(cells, usual_mark)
        else:
            amounts, conversions = zip(*cells.parsed(without_unit, self.unit), strict=True)
            bare = cells if is_currency(self.unit) else Distinct(cells.codes, list(amounts))
            numbers = [
                None if number is None or by is None else number * by[0] + by[1]
                for number, by in zip(to_numbers(bare, usual_mark), conversions, strict=True)
            ]
        if not self.plain:
            return numbers
        pairs = zip(cells.values, numbers, strict=True)
        return [None if has_notation(value) else number for value, number in pairs]

    def rewrites(self) -> list[tuple[str, str]]:
        """For programs without fitsmith: patterns, with the replacements that leave a plain number.

        An amount in another unit becomes a product, such as "500*0.001".
        """
        groups = "," if self.decimal == "." else "."
        pairs = [(rf"(?<=\d)[{groups}'\s](?=(\d\d,)*\d{{3}}(?!\d))", "")]
        pairs += [(",", ".")] * (self.decimal == ",")
        for unit in [*(self.other_units or []), self.unit] if self.unit else []:
            factor, offset = conversion(unit, str(self.unit)) or (1, 0)
            if is_currency(unit):
                pairs.append((rf"\s*(?<![A-Z]){re.escape(unit)}\s*", ""))
            elif not offset:
                pairs.append((rf"(?<=\d)\s*{re.escape(unit)}\s*$", f"*{factor!r}" * (factor != 1)))
        if self.plain:
            return pairs
        if self.unit is None:
            pairs.append((r"\s*[$€£¥]\s*", ""))
        return [*pairs, (r"\s*%", "e-2"), ("\u2212", "-"), (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")]

    def detail(self) -> str:
        comma = "decimal comma" if self.decimal == "," else ""
        return "; ".join(filter(None, [self.unit and f"in {self.unit}", comma]))


@dataclass(frozen=True)
class Vector(Column):
    size: int
    """The length of each cell's vector, or 0 if lengths differ and the `SUMMARIES` are read."""
    has_invalid: bool = False
    kind = "vector"

    @property
    def n_numbers(self) -> int:
        return self.size or len(SUMMARIES)

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        cells, numbers, invalid = self.parse(cells)
        if invalid:
            texts = Distinct(cells.codes, [spell(value) for value in cells.values])
            self._report_invalid(texts, invalid, out, self.has_invalid)
        out.numbers.extend(numbers[cells.codes].T)

    def parse(self, cells: Cells) -> tuple[Distinct, np.ndarray, list[int]]:
        """The values, a row of numbers for each, and the positions of those that do not fit."""
        if isinstance(cells, Lists):
            cells = Distinct(np.arange(len(cells)), cells.values)
        cells = distinct(cells)
        numbers, invalid = np.full((len(cells.values), self.n_numbers), np.nan), []
        for at, vector in enumerate(cells.parsed(_vector, None)):
            if vector is None or (self.size and len(vector) not in (0, self.size)):
                invalid.append(at)
            elif len(vector) or not self.size:
                numbers[at] = vector if self.size else summarise(vector)
        return cells, numbers, invalid

    @property
    def expected(self) -> str:
        return f"vector of {counted(self.size, 'number')}" if self.size else "list of numbers"

    def detail(self) -> str:
        return counted(self.size, "number") if self.size else ", ".join(SUMMARIES)


@dataclass(frozen=True)
class Boolean(Column):
    kind = "boolean"

    @property
    def n_numbers(self) -> int:
        return 1

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind == "b"):
            cells = distinct(cells)
            numbers = [BOOLEANS.get(word_of(value).removesuffix(".0")) for value in cells.values]
            # A "maybe" among yes and no is only a new category, so it is no cause to stop.
            self._report_invalid(cells, find_invalid(cells, numbers), out, expected=True)
            cells = cells.spread(numbers, np.float64)
        out.numbers.append(cells)


@dataclass(frozen=True)
class Date(Column):
    parts: list[str]
    order: str | None = None
    zone: str | None = None
    has_invalid: bool = False
    marks: str | None = None
    """Those of "-", "/" and "." that `order` is known to hold for. None is all."""
    years: list[int] | None = None
    """About when the training dates begin and end."""
    first_year: int = USUAL_FIRST_YEAR
    """Of the hundred years that two digits can stand for."""
    offset: float | None = None
    """In hours from UTC, of training dates that had an offset but no named zone. Beside it, `zone`
    is one whose clocks change as theirs did, and serves for new dates from other zones."""
    kind = "date"

    @property
    def named_zone(self) -> str | None:
        return self.zone if self.offset is None else None

    @property
    def n_numbers(self) -> int:
        return len(self.parts)

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        cells = read_if_iso(cells, self.order)
        if isinstance(cells, pd.DatetimeIndex) and not (cells.tz and self.offset):
            out.numbers += date_parts(local_clock(cells, self.zone), self.parts)
            return
        cells = distinct(cells)
        moments = self.parse(cells, self._order_of(cells, out, stated))
        self._report_invalid(cells, find_invalid(cells, moments), out, self.has_invalid)
        parts = date_parts(local_clock(moments, self.zone), self.parts)
        out.numbers += [part[cells.codes] for part in parts]

    def parse(self, cells: Distinct, order: str | None) -> list[dt.datetime | None]:
        moments = cells.parsed(read_moment, order)
        if self.first_year != USUAL_FIRST_YEAR:
            pairs = zip(moments, cells.values, strict=True)
            moments = [in_century(moment, value, self.first_year) for moment, value in pairs]
        return [at_offset(moment, self.offset) for moment in moments] if self.offset else moments

    def formats(self) -> list[str]:
        """For programs without fitsmith: the `strptime` formats that `order` may stand for."""
        if not self.order or "%" in self.order:
            return [self.order] if self.order else []
        short = ["%" + f"{mark}%".join(self.order) for mark in self.marks or "/.-"]
        return [each.replace("y", "Y") for each in short] + short

    def rewrites(self) -> list[tuple[str, str]]:
        """For the same: patterns, with the replacements that give two-digit years their century."""
        if self.first_year == USUAL_FIRST_YEAR or self.order not in ("dmy", "mdy"):
            return []
        tens, ones = divmod(self.first_year % 100, 10)
        date = r"^(\d\d?[-/.]\d\d?[-/.])({})(?!\d)"
        earlier = rf"{tens}[{ones}-9]|[{tens + 1}-9]\d"
        return [(date.format(earlier), r"\g<1>19\2"), (date.format(r"\d\d"), r"\g<1>20\2")]

    def _order_of(self, cells: Distinct, out: Blocks, stated: Conventions) -> str | None:
        if "%" in (self.order or "") or not (dates := numeric_dates(cells.values)):
            return self.order
        is_usual = self.marks is None or 2 * sum(d[2] in self.marks for d in dates) > len(dates)
        known = stated.date_order or self.order if is_usual else out.date_order
        order, unsettled = date_order(cells.values, known)
        has_short_years = self.years is not None and len(dates[0][4]) == 2
        # In a later part of a file, a stated order may be only what the first part seemed to show.
        if has_short_years and (not out.date_order or (out.rows_before and not is_usual)):
            if not known or order != known or not is_usual:
                orders = fitting_orders(dates, self.years, self.first_year)
                if dates[0][2] == "." and "dmy" in orders and "ymd" not in orders:
                    orders = ["dmy"]
                order = orders[0] if len(orders) == 1 else out.date_order
                unsettled = None if order else dates[0][0]
            elif len(dates) > 2 and not self._are_plausible(dates, known):
                unsettled = dates[0][0]
        if unsettled:
            raise ValueError(
                f"Column {self.name!r} holds {unsettled!r}, and the training data does not settle "
                "which part is the day. Write the dates as 2024-12-31, or give --date-order dmy, "
                "mdy or ymd (in Python, read_table's date_order)."
            )
        if known and order != known:
            tell(f"Column {self.name!r} is read as {order}, not {known}: its dates only fit so.")
        return order

    def _are_plausible(self, dates: list[Any], order: str) -> bool:
        """False if day and year seem to have changed places."""
        orders = fitting_orders(dates[:100], self.years, self.first_year)
        return any((other == "ymd") == (order == "ymd") for other in orders) or all(
            date[1] == date[4] for date in dates
        )

    def detail(self) -> str:
        order = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}.get(
            self.order or ""
        )
        parts = ", ".join(part.replace("_", " ") for part in self.parts)
        return "; ".join(filter(None, [parts, order or self.order, self.named_zone]))


@dataclass(frozen=True)
class Text(Column):
    kind = "text"

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        out.texts.append(_texts(distinct(cells)))


@dataclass(frozen=True)
class Image(Column):
    """The schema reads it, with the encoder that all such columns share."""

    size: Size = (0, 0)
    """To which each image is resized. The fit sets it, once it has timed the encoder."""
    span: Span | None = None
    kind = "image"

    def embed(
        self, images: Distinct, encoder: dict[str, Any], threads: int = 1, deadline: float = np.inf
    ) -> tuple[np.ndarray, dict[int, str]]:
        """Each row's vector, and by position what is wrong with those that cannot be read."""
        cells = np.array(list(map(ImageCell, images.values)))
        layout = Layout(self.size, 3, self.span)
        vectors = embed(ImageEncoder(encoder, layout), cells, threads, deadline)
        return vectors[images.codes], {at: c.problem for at, c in enumerate(cells) if c.problem}

    def unreadable(
        self, images: Distinct, problems: dict[int, str], rows_before: int = 0
    ) -> list[str]:
        """What to tell the user. A few count as missing, and if none can be read it is an error."""
        if not problems:
            return []
        is_bad = np.isin(images.codes, list(problems))
        first = images.codes[row := int(is_bad.argmax())]
        path = f" ({str(item)!r})" if isinstance(item := images.values[first], Path) else ""
        problem = (
            f"Column {self.name!r}: the image cannot be read in {counted(int(is_bad.sum()), 'row')}"
            f", first in row {rows_before + row + 1}{path}: {problems[first]}."
        )
        if isinstance(item, Path) and not item.is_absolute():
            problem += " Relative paths start at the working directory."
        if not rows_before and len(problems) == sum(item is not None for item in images.values):
            raise ValueError(f"{problem} Correct these cells or leave them empty.")
        return [f"{problem} These cells count as missing."]

    def detail(self) -> str:
        return f"{self.size[1]} x {self.size[0]} pixels"


@dataclass(frozen=True)
class Category(Column):
    categories: list[str]
    """Folded, the most frequent first. The empty string stands for missing."""
    also: str | None = None
    """A second reading of the column: "number", "text" or "rank"."""
    ranking: list[str] | None = None
    decimal: str = "."
    n_common: int = 0
    """How many of the first categories are known to have `COMMON_ROWS` rows."""
    salt: int | None = None
    """If set, the other categories are `hashed` with it, here and in the ranking."""
    hashed_aliases: dict[str, int] | None = None
    """The `aliases` that cannot be worked out from a hashed category."""
    kind = "category"

    @property
    def n_numbers(self) -> int:
        return int(self.also in ("number", "rank"))

    def read(self, cells: Cells, out: Blocks, stated: Conventions) -> None:
        cells = distinct(cells)
        texts = [spell(value) for value in cells.values]
        codes = [self.code(text, stated.decimal) for text in texts]
        out.categories.append(cells.spread(codes, np.int32))
        if self.also == "text":
            out.texts.append(_texts(cells))
        elif self.also == "number":
            numbers = to_numbers(cells, stated.decimal or self.decimal)
            out.numbers.append(cells.spread(numbers, np.float64))
        elif self.also == "rank":
            ranks = [self._find(self._ranks, fold(text)) for text in texts]
            out.numbers.append(cells.spread(ranks, np.float64))

    def code(self, text: str, decimal: str | None = None) -> int:
        """`decimal` is the mark of the file that the text came from, if that is known."""
        code = self.exact_code(text)
        if code is None:
            word = fold(text)
            code = None if word == text else self.exact_code(word)
        if code is None:
            code = self._find(self.aliases, self._alias(word, decimal))
        return UNSEEN if code is None else code

    def exact_code(self, category: str) -> int | None:
        return self._find(self._codes, category)

    def _find(self, places: dict[str, int], text: str) -> int | None:
        place = places.get(text)
        if place is None and self.salt is not None:
            return places.get(hashed(text, self.salt))
        return place

    def private(self) -> "Category":
        common = {"", *self.categories[: self.n_common]}
        common |= {*map(fold, common), *(self._alias(fold(category)) for category in common)}
        if self.salt is not None or common.issuperset(self.categories + (self.ranking or [])):
            return self
        salt = salt_of(self.categories)

        def stored(text: str) -> str:
            return text if text in common else hashed(text, salt)

        codes = enumerate(self.categories)
        column = replace(
            self,
            categories=[
                c if code < self.n_common or not c else hashed(c, salt) for code, c in codes
            ],
            ranking=self.ranking and list(map(stored, self.ranking)),
            salt=salt,
        )
        aliases = ((stored(alias), code) for alias, code in self.aliases.items())
        lost = {alias: code for alias, code in aliases if column.aliases.get(alias) != code}
        return replace(column, hashed_aliases=lost or None)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def aliases(self) -> dict[str, int]:
        """Other spellings: codes that lost their leading zeros, and other words for missing."""
        aliases: dict[str, int] = {}
        for code, category in enumerate(self.categories):
            alias = category if category.startswith(HASHED) else self._alias(fold(category))
            if alias == "":
                aliases.setdefault(alias, code)
            else:  # 7 beside the categories 07 and 007 is neither
                aliases[alias] = UNSEEN if alias in aliases else code
        if "" in self._codes:
            aliases[""] = self._codes[""]
        return aliases | (self.hashed_aliases or {})

    def _alias(self, word: str, decimal: str | None = None) -> str:
        if word in NO_VALUE:
            return ""
        if word in ("false", "true"):  # which Python takes to equal 0 and 1 among mixed values
            return spell(BOOLEANS[word])
        if word.isdecimal():
            return word.lstrip("0") or "0"  # as text, since long codes overflow a float
        may_be_number = word[-1].isdigit() and not word[:4].isalpha()  # a currency is shorter
        number = to_number(word, decimal or self.decimal) if may_be_number else None
        return word if number is None or math.isnan(number) else spell(number)

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {category: rank for rank, category in enumerate(self.ranking or [])}

    def detail(self) -> str:
        also = {"number": ", also a number", "text": ", also text", "rank": ", ordered"}
        count = (
            "1 category" if len(self.categories) == 1 else f"{len(self.categories):,} categories"
        )
        return count + also.get(self.also or "", "")


KINDS: dict[str, type[Column]] = {
    column.kind: column
    for column in (Number, Vector, Boolean, Category, Date, Text, Image, Ignored)
}


def _vector(value: Any, _: None) -> np.ndarray | None:
    """A missing value is a vector of no numbers."""
    is_empty = is_null(value) or (isinstance(value, str) and is_missing(value))
    return np.empty(0) if is_empty else to_vector(value)


def _texts(cells: Distinct) -> np.ndarray:
    """The text of each row, with "" for a missing value."""
    texts = map(spell, cells.values)
    return cells.spread(
        ["" if len(t) < 8 and t.lower() in MISSING_ANYWHERE else t for t in texts], object
    )
