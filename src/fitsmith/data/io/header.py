"""Find the header under any title, and name the columns of a file that has none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from operator import ne
from typing import Any

import numpy as np

from fitsmith.data.dates import to_moment
from fitsmith.data.numerals import is_number, to_floats
from fitsmith.data.schema import Schema
from fitsmith.data.words import fold, has_digits, is_missing, listing, loosely, spell

HEAD_ROWS = 100
"""The header is sought among this many rows."""
_TITLE_ROWS = 30
_JUDGED_COLUMNS = 100
_FEW_VALUES = 5
"""Fewer say too little of a column's range."""
_NUMBERED = re.compile(r"column_([1-9]\d*)")
_YEARS = range(1900, 2101)

Row = Sequence[Any]


@dataclass(frozen=True)
class Header:
    names: list[str]
    """With "" for a column that has none."""
    first_row: int
    """The position of the first row of data."""
    is_in_file: bool = True
    notice: str = ""


@dataclass(frozen=True)
class HeaderFinder:
    """What is known before the file is opened."""

    has_header: bool | None = None
    schema: Schema | None = None
    target: str | None = None

    @cached_property
    def wanted(self) -> list[str]:
        return [*self._features, self.target] if self.target else self._features

    @cached_property
    def _features(self) -> list[str]:
        return (self.schema and self.schema.names) or []

    @cached_property
    def _loosely_wanted(self) -> set[str]:
        return set(map(loosely, self.wanted))

    def count_names_in(self, head: Sequence[Row]) -> int:
        """The most wanted names that any of these rows holds."""
        return max(self._count_names(list(map(spell, row))) for row in head[:HEAD_ROWS])

    def find(self, head: Sequence[Row]) -> Header:
        """`head` is the first rows of a file or a sheet."""
        rows = [list(map(spell, row)) for row in head[:HEAD_ROWS]]
        at = self._first_table_row(rows)
        if self._is_header(rows[at], rows[at + 1 :]):
            if not had_no_header(self.schema) or self._count_names(rows[at]):
                return Header(rows[at], at + 1)
            notice = "The model was fitted without a header, so the columns were taken in order."
            return Header(self._names_by_position(rows[at:]), at + 1, notice=notice)
        above = rows[at - 1] if at and self.has_header is None else []
        if len(above) == 1 and len(rows[at]) == 2 and above[0][:1].isalpha():
            return Header(above, at)  # more likely one column, whose values hold the separator
        # A first row with many missing values is narrow, as a title is.
        while at and len(rows[at - 1]) == len(rows[at]) and _vote(rows[at - 1], rows[at:]) > 0:
            at -= 1
        names = self._names_by_position(rows[at:])
        if not any(map(any, rows[:at])):
            at = 0  # rows of empty cells keep their place in the predictions
        notice = ""
        if self.has_header is None and not had_no_header(self.schema):
            notice = (
                f"The file has no header, so its columns were named {listing(names)}. If the "
                "first row does hold names, give --header (in Python, header=True)."
            )
        return Header(names, at, False, notice)

    def _first_table_row(self, rows: list[list[str]]) -> int:
        head = [(position, cells) for position, cells in enumerate(rows) if any(cells)]
        if not head:
            raise ValueError("it is empty.")
        filled = [sum(map(bool, cells)) for _, cells in head]
        # The second widest, so that one row with stray separators is not the measure.
        width = sorted(filled)[-2 if len(filled) > 4 else -1]
        found = [self._count_names(cells) for _, cells in head]
        for index, (position, cells) in enumerate(head[:-1]):
            if found[index] < max(found[:_TITLE_ROWS]):
                continue
            if filled[index] >= width or found[index] > 1:
                return position
            # A narrow row is a title, or a header that leaves a column such as the index unnamed.
            below = [cell for cell in head[index + 1][1] if cell]
            names_follow = len(below) > filled[index] and not any(map(is_number, below))
            is_broad = 2 * filled[index] + (not cells[0]) > width
            if not names_follow and (is_broad or found[index]):
                return position
        return head[0][0]

    def _count_names(self, cells: list[str]) -> int:
        """A wanted name such as "1" may be a value, so it counts only beside all the others."""
        found = self._loosely_wanted.intersection(map(loosely, cells if self.wanted else []))
        are_all = 0 < len(self._features) <= len(found)
        return len(found) if are_all or not all(map(is_number, found)) else 0

    def _is_header(self, cells: list[str], below: list[list[str]]) -> bool:
        if self.has_header is not None:
            return self.has_header
        if self._count_names(cells):
            return True
        vote = _vote(cells, below)
        return vote < 0 or (vote == 0 and not had_no_header(self.schema))

    def _names_by_position(self, rows: list[list[str]]) -> list[str]:
        width = len(rows[0])
        used = max(len(np.trim_zeros(list(map(bool, row[:width])), "b")) for row in rows)
        numbered = [f"column_{number}" for number in range(1, width + 1)]
        if self.schema is None:
            names = numbered[:used]
        elif had_no_header(self.schema) and width > len(self._features):
            names = numbered  # the target is among them, wherever it stood
        elif used <= self.schema.n_columns <= width:
            names = self._features or numbered[: self.schema.n_columns]
        elif not self._features:
            names = numbered[:used]
        else:
            raise ValueError(
                f"it has {used} columns without the model's names, and the model takes "
                f"{self.schema.n_columns}: {listing(self._features, 8)}. Put a row of column names "
                "at the top."
            )
        return names + [""] * (width - len(names))


def had_no_header(schema: Schema | None) -> bool:
    """Whether a model was fitted on a file without one."""
    return bool(schema and schema.names and all(map(_NUMBERED.fullmatch, schema.names)))


def _vote(cells: list[str], below: list[list[str]]) -> float:
    """Above 0 if the row is like the rows below it, and below 0 if it is like a header."""
    # Files that were joined end to end repeat their header, but not as often as a record recurs.
    others = [row for row in below if any(map(ne, map(fold, row), map(fold, cells)))]
    recurs = len(below) - len(others) > max(2, len(below) / 10)
    columns = zip_longest(cells, *others, fillvalue="")
    pairs = [(first, rest) for first, *rest in columns if not is_missing(first)]
    if len(pairs) > _JUDGED_COLUMNS:
        pairs = pairs[: _JUDGED_COLUMNS // 2] + pairs[-_JUDGED_COLUMNS // 2 :]
    vote, numeric = 0.0, []
    for first, rest in pairs:
        values = [value for value in rest if not is_missing(value)]
        kind = _kind(first)
        kinds = [_kind(value) for value in values[:_TITLE_ROWS]] or [kind]
        share_typed = 1 - kinds.count("text") / len(kinds)
        if kind == "text" and share_typed > 0.5 and first not in values:
            vote -= np.inf if share_typed == 1 else 3
        elif kind == "text":
            vote += _vote_of_text(first, [*values, first] if recurs else values)
        elif kind not in kinds:
            vote -= 2  # such as a date above amounts, or a question's number above answers
        elif kind == "date":
            vote += 2
        else:
            numbers = to_floats(np.array([first, *values], dtype=object))
            numeric.append((numbers[0], numbers[1:][np.isfinite(numbers[1:])]))
    if _are_names(numeric):
        return -np.inf
    for number, numbers in numeric:
        if len(numeric) < len(pairs) and number and _is_foreign(number, numbers):
            vote -= number.is_integer()
        else:
            vote += 1 if number.is_integer() else 2  # few names are fractions
    return vote


def _vote_of_text(first: str, values: list[str]) -> float:
    counts = Counter(map(fold, values))
    if fold(first) in counts:
        return 2 if len(counts) > 1 else 0  # a tick box is exported as its column's name
    if 10 * sum(count == 1 for count in counts.values()) < len(values):
        return -2.5  # the categories keep recurring, and it is none of them
    # Codes such as AB-1234 do not recur, but their pattern does.
    pattern, *others = (re.sub(r"[^\W\d]", "a", re.sub(r"\d", "0", v)) for v in [first, *values])
    return float("0" in pattern and 2 * others.count(pattern) > len(others))


def _are_names(numeric: list[tuple[float, np.ndarray]]) -> bool:
    """Whether the numbers above these columns are a series, such as years or 0, 1, 2."""
    firsts = np.array([first for first, _ in numeric])
    if not numeric or not np.isfinite(firsts).all():
        return False
    steps = np.diff(firsts)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    is_long = len(firsts) > 2 and all(len(rest) >= _FEW_VALUES for _, rest in numeric)
    if (is_long or _are_years(firsts)) and all(_is_foreign(*column) for column in numeric):
        return True
    if len(firsts) < 2 or not np.allclose(steps, steps[0]):
        return False
    if _are_years(firsts):
        return not all(len(rest) and _are_years(rest) for _, rest in numeric)
    recur = all(first in rest for first, rest in numeric)
    if firsts[0] == 0 and steps[0] == 1:  # as pandas names the columns of an array
        return len(firsts) > 2 or not recur
    seconds = np.diff([rest[0] if len(rest) else np.nan for _, rest in numeric])
    return len(firsts) > 3 and not np.isnan(seconds).all() and not np.allclose(seconds, seconds[0])


def _is_foreign(first: float, rest: np.ndarray) -> bool:
    """Whether a number is far outside a column's range, or the only whole one in it."""
    if not len(rest):
        return False
    margin = max(np.ptp(rest), abs(first) / 4)
    is_far = not rest.min() - margin <= first <= rest.max() + margin
    are_fractions = len(rest) >= _FEW_VALUES and bool(np.mean(rest % 1 > 0) > 0.8)
    return is_far or (first.is_integer() and are_fractions)


def _are_years(numbers: np.ndarray) -> bool:
    return bool(np.isin(numbers, _YEARS).all())


def _kind(text: str) -> str:
    if is_number(text):
        return "number"
    return (
        "date" if has_digits(text) and any(to_moment(text, o) for o in ("dmy", "mdy")) else "text"
    )
