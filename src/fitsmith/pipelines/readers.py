"""Steps of plain pandas that read a raw column as fitsmith does.

A reader is accepted only if it gives the same for each distinct raw value as for its tidy twin.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from fitsmith.data.cells import distinct, to_cells
from fitsmith.data.columns import Boolean, Category, Column, Date, Ignored, Number, Vector
from fitsmith.data.inputs import Input, is_arrow, is_polars
from fitsmith.data.words import BOOLEANS
from fitsmith.pipelines.expressions import DATE_FIELDS, Function, Labelled, build, call, chain
from fitsmith.pipelines.tidy import SERIAL_ORIGIN, Form, Stored, as_series, tidy_values

_TRIED_FIRST = 100
_MOST_EXCEPTIONS = 30
"""Of numbers or dates. With more, new data would surely hold others."""
_LONGEST_DURATION = 9e9
_NO_DIGITS = r"^\D*$"
_OFFSET = r"(?<=:\d\d)(\.\d+)?\s*(Z|[-+]\d\d:?\d\d)$"
_AS_OBJECTS = call("method", "astype", Function("object"))
_AS_TEXT = [call("method", "astype", "string"), call("method", "fillna", "")]
_STRIPPED = [*_AS_TEXT, call("method", "map", Function("str.strip"))]
_WORDS = Labelled("as_words", chain([*_STRIPPED, call("method", "map", Function("str.casefold"))]))
# One gap turns a column of whole numbers into floats.
_NO_POINT_ZERO = call("method", "replace", r"(?<=\d)\.0$", "", regex=True)
TO_NUMERIC = call("method", "apply", Function("pd.to_numeric"), errors="coerce")


@dataclass(frozen=True)
class Reader:
    form: Form
    steps: list[Any]

    def read(self, values: pd.Series) -> np.ndarray:
        """A row for each value. Dates are given one column at a time, and the rest as a frame."""
        start = values if self.form in ("date", "serial") else values.to_frame("values")
        with warnings.catch_warnings(action="ignore"):
            for doomed in DeprecationWarning, FutureWarning:  # a saved pipeline must last
                warnings.simplefilter("error", doomed)
            result = reduce(_applied, build(self.steps), start)
        return np.asarray(result, dtype=object if self.form == "words" else float)


def _applied(data: Any, step: Any) -> Any:
    if hasattr(step, "steps"):
        return reduce(_applied, step, data)
    return step.func(data, **step.kw_args or {})


def open_frame(X: Any) -> tuple[pd.DataFrame, list[Any]]:
    """X as a pandas frame, and the steps that make one with text for its column names."""
    source = Input(X)
    data, functions = source.data, list[Any]()
    if is_polars(data) or is_arrow(data):
        functions = [Function("pa.table"), call("methodcaller", "to_pandas")]
        data = pa.table(data).to_pandas()
    elif not isinstance(X, pd.DataFrame):
        functions, data = [Function("pd.DataFrame")], pd.DataFrame(data, copy=False)
    if source.names and any(isinstance(label, tuple) for label in data.columns):
        functions.append(call("methodcaller", "set_axis", source.names, axis=1))
    elif source.names and any(type(label) is not str for label in data.columns):
        functions.append(call("methodcaller", "rename", columns=Function("str")))
    return data, [call("FunctionTransformer", function) for function in functions]


def find_reader(column: Column, stored: Stored, frame: pd.DataFrame, position: int) -> Reader:
    """Its form is "unused" if pandas alone cannot read the column."""
    if isinstance(column, Ignored | Vector):
        return Reader("unused", [])
    raw = frame.iloc[:, position]
    if isinstance(column, Number) and raw.dtype.kind in "iufb":
        return Reader("number", [])
    first = np.unique(distinct(to_cells(raw)).codes, return_index=True)[1]
    raw, stored = raw.iloc[first].reset_index(drop=True), stored.take(first)
    if stored.codes is not None or stored.text is not None:
        return _for_words(column, stored, raw)
    texts = [value for value in raw.tolist() if isinstance(value, str)]
    if isinstance(column, Date):
        candidates = list(_for_dates(column, stored, texts))
    elif isinstance(column, Boolean):
        candidates = [_for_booleans(texts)]
    else:
        candidates = list(_for_numbers(column, stored, texts))
    return _best(candidates, column, stored, raw, _MOST_EXCEPTIONS)


def _best(
    candidates: list[Reader], column: Column, stored: Stored, raw: pd.Series, most_exceptions: float
) -> Reader:
    """The first that reads every value, or else the nearest, after a table of its exceptions."""
    some = np.unique(np.linspace(0, len(raw) - 1, _TRIED_FIRST).astype(int))
    near = []
    for reader in candidates:
        tidy = as_series(tidy_values(column, stored, reader.form))
        if len(raw) > len(some):
            wrong = _misread(reader, raw.iloc[some], tidy.iloc[some])
            if wrong is None or wrong.sum() > most_exceptions:
                continue
        if (wrong := _misread(reader, raw, tidy)) is not None:
            if not wrong.any():
                return reader
            near.append((reader, wrong, tidy))
    for reader, wrong, tidy in sorted(near, key=lambda each: each[1].sum()):
        pairs = zip(raw[wrong].tolist(), tidy[wrong].tolist(), strict=True)
        table = {k: "" if pd.isna(v) else str(v) for k, v in pairs if type(k) in (str, int, float)}
        steps = [_AS_OBJECTS, call("method", "replace", table), *reader.steps]
        if len(table) <= most_exceptions:
            left = _misread(mended := replace(reader, steps=steps), raw, tidy)
            if left is not None and not left.any():
                return mended
    return Reader("unused", [])


def _misread(reader: Reader, raw: pd.Series, tidy: pd.Series) -> np.ndarray | None:
    """Which values it gets wrong. None if it refuses them."""
    try:
        got, wanted = reader.read(raw), reader.read(tidy)
    except (ValueError, TypeError, AttributeError, OverflowError, Warning):
        return None
    if reader.form == "words":
        return (got != wanted).any(axis=1)
    lost = np.isnan(wanted).all(axis=1) & tidy.notna().to_numpy()
    return lost | ~np.isclose(got, wanted, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)


def _for_words(column: Column, stored: Stored, raw: pd.Series) -> Reader:
    plain = Reader("words", [_WORDS])
    if not isinstance(column, Category):
        exact = Reader("words", _AS_TEXT)
        return _best([plain, exact], column, stored, raw, np.inf)
    has_numerals = any(level.lstrip("-").isdecimal() for level in column.levels)
    levels, values = tidy_values(column, stored, "words").tolist(), raw.tolist()
    spelt = [
        v.strip().casefold() if isinstance(v, str) else pd.isna(v) is True and "" for v in values
    ]
    if spelt == levels and not has_numerals:  # the usual case, which needs no slow trial
        return plain
    codes = Reader("words", [_WORDS, _NO_POINT_ZERO])
    prose = Reader("words", [_WORDS, _without(r"(?<=[^\W\d])\.$"), _swapped(r"\s+", " ")])
    candidates = [codes] * has_numerals + [plain, prose, Reader("words", _STRIPPED)]
    whole_numbers = all(type(value) is int or pd.isna(value) is True for value in values)
    if has_numerals and (whole_numbers or (spelt == levels and "." not in "".join(levels))):
        return codes
    known = pd.Series(column.levels, dtype=object)
    keep_levels = [each for each in candidates if len(set(each.read(known)[:, 0])) == len(known)]
    return _best(keep_levels, column, stored, raw, np.inf)


def _for_booleans(texts: list[str]) -> Reader:
    words = dict.fromkeys(["true", "false", *sorted(text.strip().casefold() for text in texts)])
    digits = {word: f"{BOOLEANS[word]:.0f}" for word in words if word in BOOLEANS}
    return Reader("written", [_WORDS, call("method", "replace", digits), TO_NUMERIC])


def thousands_and_money(decimal: str) -> str:
    """A pattern for what an amount can do without."""
    return rf"[\s{',' if decimal == '.' else '.'}$€£¥]"


def _for_numbers(column: Any, stored: Stored, texts: list[str]) -> Iterator[Reader]:
    everything, steps = "".join(texts), [_AS_OBJECTS]
    needless = thousands_and_money(column.decimal)
    if re.search(r"\d'\d|[A-Z]{3}", everything):
        needless += "|'|[A-Z]{3}"
    steps.append(_without(f"{re.escape(column.unit)}|{needless}" if column.unit else needless))
    for pattern, new in (",", "."), ("%", "e-2"), (r"\((.*)\)", r"-\1"), ("\u2212", "-"):
        if column.decimal == "," if pattern == "," else re.search(pattern, everything):
            steps.append(_swapped(pattern, new))
    yield Reader("written", [*steps, TO_NUMERIC])
    yield Reader("written", [_AS_OBJECTS, TO_NUMERIC])
    if (np.abs(np.asarray(stored.number)) > _LONGEST_DURATION).any():
        return
    yield Reader(
        "duration",
        [
            *_AS_TEXT,
            _swapped(r"^(\d+:\d\d)$", r"\1:00"),
            call("method", "apply", Function("pd.to_timedelta"), errors="coerce"),
            call("method", "map", Function("pd.Timedelta.total_seconds"), na_action="ignore"),
        ],
    )


def _for_dates(column: Date, stored: Stored, texts: list[str]) -> Iterator[Reader]:
    clock = tidy_values(column, stored, "date").dropna()
    varying = [field for field in DATE_FIELDS if getattr(clock, field).nunique() > 1]
    fields = [field for field in varying if field != "second" or "day" not in varying]
    fields = fields if len(fields) > 1 else list(dict.fromkeys([*fields, "year", "day_of_year"]))
    ending = [
        call("step", Function("pd.DatetimeIndex")),
        *([call("method", "tz_convert", column.zone)] if column.zone else []),
        call("step", call("attrgetter", *fields)),
        call("step", Function("np.column_stack")),
    ]
    has_offsets = not column.zone and any(re.search(_OFFSET, text) for text in texts)
    gaps = _without(f"{_NO_DIGITS}|{_OFFSET}" if has_offsets else _NO_DIGITS)
    utc = {"utc": True} if column.zone else {}
    starts = [[], [_AS_OBJECTS], [*_AS_TEXT, _NO_POINT_ZERO]]
    for lenient, start, layout in product(
        ({}, {"errors": "coerce"}), starts, _layouts(column, texts)
    ):
        parse = call("step", Function("pd.to_datetime"), **layout, **utc, **lenient)
        yield Reader("date", [*start, gaps, parse, *ending])
    days = call("step", Function("pd.to_numeric"), errors="coerce")
    parse = call("step", Function("pd.to_datetime"), unit="D", origin=SERIAL_ORIGIN)
    yield Reader("serial", [days, parse, *ending])


def _layouts(column: Date, texts: list[str]) -> list[dict[str, Any]]:
    day_first = column.order == "dmy"
    if column.order and "%" in column.order:
        return [{"format": column.order}]
    with warnings.catch_warnings(action="ignore"):  # that a value overrules `dayfirst`
        guesses = [guess_datetime_format(text, dayfirst=day_first) for text in texts[:20]]
    two_digit_years = {"dmy": "%d/%m/%y", "mdy": "%m/%d/%y", "ymd": "%y/%m/%d"}.get(
        column.order or ""
    )
    formats = ["ISO8601", "%Y%m%d", *guesses]
    formats += [two_digit_years.replace("/", mark) for mark in "/.-"] if two_digit_years else []
    layouts: list[dict[str, Any]] = [{"format": each} for each in dict.fromkeys(formats) if each]
    return [*layouts, {"format": "mixed", "dayfirst": day_first}]


def _swapped(pattern: str, new: str) -> Any:
    """It leaves alone whatever is not text."""
    return call("method", "replace", pattern, new, regex=True)


def _without(pattern: str) -> Any:
    return _swapped(pattern, "")
