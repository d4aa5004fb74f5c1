"""A column's description from the schema, as steps of plain pandas.

The steps take a raw column to the values that `tidy.py` takes from a `Table`. They learn nothing
in fitting, so fitsmith leaves them out, and only `best_pipeline_` and the script run them.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from fitsmith.data.cells import distinct
from fitsmith.data.columns import Boolean, Category, Column, Date, Number, Text, Vector
from fitsmith.data.dates import SERIAL_ORIGIN
from fitsmith.data.inputs import Input, is_arrow, is_polars
from fitsmith.data.table import UNSEEN, ColumnValues
from fitsmith.data.vectors import SUMMARIES, TYPE_NAMES
from fitsmith.data.words import BOOLEANS, fold
from fitsmith.pipelines.building import build
from fitsmith.pipelines.expressions import Function, call
from fitsmith.pipelines.tidy import form_of, tidy_values
from fitsmith.runtime.threads import silence_warnings

_CHECKED_ELEMENTS = 50_000
"""Of a vector column, against which a way of reading it is checked."""
_TRIED_FIRST = 100
"""Values on which each way of reading is tried before all of them, as most fail at once."""
_MOST_EXCEPTIONS = 30
"""Of numbers or dates. With more, new data would surely hold others."""
_OFFSET = r"(?<=:\d\d)(\.\d+)?\s*(Z|[-+]\d\d:?\d\d)$"


def _swapped(pattern: str, new: str = "") -> Any:
    """It leaves alone whatever is not text."""
    return call("method", "replace", pattern, new, regex=True)


def _each(function: str, **options: Any) -> Any:
    return call("method", "map", Function(function), **options)


_AS_OBJECTS = call("method", "astype", Function("object"))
_AS_TEXT = [call("method", "astype", "string"), call("method", "fillna", ""), _each("str.strip")]
_FOLDED = [_swapped(r"\s+", " "), _swapped(r"(?<=[^\W\d])\.$")]
# One missing value turns a column of whole numbers into floats.
_NO_POINT_ZERO = _swapped(r"(?<=\d)\.0$")
TO_NUMERIC = call("method", "apply", Function("pd.to_numeric"), errors="coerce")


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


def reading_steps(column: Column, values: ColumnValues, raw: pd.Series) -> list[Any] | None:
    """Steps that give this column's training `values` from `raw`. None if pandas alone cannot."""
    if isinstance(column, Number | Boolean) and raw.dtype.kind in "iuf":
        return []
    if isinstance(column, Vector):  # a sample shows their spelling, and all would be slow
        rows = np.arange(0, len(raw), 1 + len(raw) * column.n_numbers // _CHECKED_ELEMENTS)
    else:
        rows = np.unique(distinct(raw).codes, return_index=True)[1]
    raw, wanted = raw.iloc[rows], tidy_values(column, values.take(rows), form_of(column))
    if isinstance(column, Category | Text):
        return _for_words(column, raw, wanted)
    some = slice(None, None, 1 + len(rows) // _TRIED_FIRST)
    for steps in _spellings(column, raw):
        if some.step > 1:
            wrong = _misread(column, steps, raw.iloc[some], wanted[some])
            if wrong is None or wrong.sum() > _MOST_EXCEPTIONS:
                continue
        if (wrong := _misread(column, steps, raw, wanted)) is None:
            continue
        if not wrong.any():
            return steps
        # The few values that follow no rule are listed.
        pairs = zip(raw[wrong].tolist(), wanted[wrong], strict=True)
        known = {k: _written(column, v) for k, v in pairs if type(k) in (str, int, float)}
        steps = [_AS_OBJECTS, call("method", "replace", known), *steps]
        left = _misread(column, steps, raw, wanted) if len(known) <= _MOST_EXCEPTIONS else None
        if left is not None and not left.any():
            return steps
    return None


def _written(column: Column, value: Any) -> str:
    if isinstance(column, Vector) or pd.isna(value):
        return ""
    return str(value).replace(".", getattr(column, "decimal", "."))


def _run(steps: list[Any], data: Any) -> Any:
    with silence_warnings(errors=(DeprecationWarning, FutureWarning)):  # a pipeline must last
        return reduce(lambda x, step: step.func(x, **step.kw_args or {}), build(steps), data)


def _misread(column: Column, steps: list[Any], raw: pd.Series, wanted: Any) -> np.ndarray | None:
    """Which values the steps get wrong. None if they refuse some."""
    try:
        got = _run(steps, raw if isinstance(column, Date | Vector) else raw.to_frame("values"))
        if isinstance(column, Date):
            apart = abs(got.tz_localize(None) - wanted.tz_localize(None)) > pd.Timedelta("1s")
            return apart | (got.isna() != wanted.isna())
        got, wanted = np.asarray(got, dtype=float), np.vstack(wanted)
    except (ValueError, TypeError, AttributeError, OverflowError, Warning):
        return None
    return ~np.isclose(got, wanted, rtol=1e-9, atol=0, equal_nan=True).all(axis=1)


def _for_words(column: Column, raw: pd.Series, wanted: np.ndarray) -> list[Any] | None:
    if any(map(pd.api.types.is_list_like, raw)):
        return None
    steps = list(_AS_TEXT)
    if isinstance(column, Category):
        if all(category == fold(category) for category in column.categories):
            texts = [value.strip() for value in raw if isinstance(value, str)]
            is_prose = any(fold(text) != text.casefold() for text in texts)
            steps += [_each("str.casefold"), *_FOLDED * is_prose]
        ends = {category[-2:] for category in column.categories if category[-1:].isdigit()}
        steps += [_NO_POINT_ZERO] * bool(ends and ".0" not in ends)
    got = _run(steps, raw.to_frame("values"))["values"].tolist()
    others = {text: right for text, right in zip(got, wanted, strict=True) if text != right}
    if isinstance(column, Text) and len(others) > _MOST_EXCEPTIONS:
        return None
    if isinstance(column, Category) and column.code("") != UNSEEN and "" not in column.categories:
        others[""] = column.categories[column.code("")]  # pandas reads the category NA as missing
    return [*steps, call("method", "replace", others)] if others else steps


def _spellings(column: Column, raw: pd.Series) -> Iterator[list[Any]]:
    """The ways in which a column with this description may be written, the likeliest first."""
    if isinstance(column, Date):
        yield from _for_dates(column, raw)
    elif isinstance(column, Vector):
        yield _for_vectors(column)
    elif isinstance(column, Number):
        rewrites = [_swapped(*pair) for pair in column.rewrites()]
        if any("*" in new for _, new in column.rewrites()):
            factors = call("method", "map", call("methodcaller", "split", "*"))
            numbers = _each("pd.to_numeric", errors="coerce")
            yield [_AS_OBJECTS, *rewrites, *_AS_TEXT, factors, numbers, _each("np.prod")]
        elif raw.dtype.kind != "m":
            yield [_AS_OBJECTS, *rewrites, TO_NUMERIC]
        durations = call("method", "apply", Function("pd.to_timedelta"), errors="coerce")
        seconds = _each("pd.Timedelta.total_seconds", na_action="ignore")
        yield [*_AS_TEXT, _swapped(r"^(\d+:\d\d)$", r"\1:00"), durations, seconds]
    else:
        words = dict.fromkeys(["true", "false", *sorted(fold(str(value)) for value in raw)])
        digits = {word: f"{BOOLEANS[word]:.0f}" for word in words if word in BOOLEANS}
        yield [*_AS_TEXT, _each("str.casefold"), call("method", "replace", digits), TO_NUMERIC]


def _for_vectors(column: Vector) -> list[Any]:
    """Lists go by way of their text, so that the same steps read them from a CSV file."""
    count = f"{{{column.size}}}" if column.size else "+"
    to_numbers = [
        call("methodcaller", "split", expand=True),
        call("methodcaller", "apply", Function("pd.to_numeric"), errors="coerce"),
        call("methodcaller", "reindex", columns=list(range(column.size)))
        if column.size
        else call("methodcaller", "agg", list(SUMMARIES), axis=1),
        call("methodcaller", "to_numpy", dtype=Function("float")),
    ]
    return [
        _each("np.ravel"),
        call("method", "map", call("methodcaller", "tolist")),
        _each("str"),
        _AS_OBJECTS,
        _swapped(rf"{TYPE_NAMES}|\\[nrt]|[^\w.+-]", " "),
        _swapped(rf"^(?!( *+\S++){count} *$).*", "nan"),
        call("step", call("attrgetter", "str")),
        *(call("FunctionTransformer", function) for function in to_numbers),
    ]


def _for_dates(column: Date, raw: pd.Series) -> Iterator[list[Any]]:
    texts = [value for value in raw.iloc[:20].tolist() if isinstance(value, str)]
    start = [
        *_AS_TEXT,
        _NO_POINT_ZERO,
        _swapped(r"^\D*$" + f"|{_OFFSET}" * (not column.named_zone)),
    ]
    start += [_swapped(*pair) for pair in column.rewrites()]
    end = [call("step", Function("pd.DatetimeIndex"))]
    end += [call("method", "tz_convert", column.named_zone)] if column.named_zone else []
    # Unless training had invalid text, a date in another format is an error, and is not lost.
    options: dict[str, Any] = {"errors": "coerce"} if column.has_invalid else {}
    options |= {"utc": True} if column.named_zone else {}
    day_first = column.order == "dmy"
    with silence_warnings():  # that a value overrules `dayfirst`
        guesses = [guess_datetime_format(text, dayfirst=day_first) for text in texts]
    formats = dict.fromkeys([*column.formats(), "ISO8601", *guesses])
    layouts: list[dict[str, Any]] = [{"format": each} for each in formats if each]
    for layout in [*layouts, {"format": "mixed", "dayfirst": day_first}]:
        yield [*start, call("step", Function("pd.to_datetime"), **layout, **options), *end]
    days = call("step", Function("pd.to_numeric"), errors="coerce")
    origin = SERIAL_ORIGIN.date().isoformat()
    yield [days, call("step", Function("pd.to_datetime"), unit="D", origin=origin), *end]
