"""The `time` parameter: which column, if any, orders the rows in time."""

import re
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Column, Date, Ignored
from fitsmith.data.schema import column_position
from fitsmith.evaluation.splits import Split
from fitsmith.evaluation.timeline import Timeline, orderliness

_OF_BIRTH = re.compile(r"birth|born|(^|[\W_])dob($|[\W_])", re.IGNORECASE)
_TIME_NAME = re.compile(r"time|date|epoch|year|month|week|period|(^|_)(ts|at)$", re.IGNORECASE)
_DATES_AS_NUMBERS = (1900, 2100), (190001, 210053), (3e8, 4e9), (3e11, 4e12)
"""Years, years with a month or week, and Unix seconds and milliseconds."""


def find_timeline(
    time: Any, cv: Any, X: Any, column_types: Any, schema: Schema, table: Table
) -> Timeline | None:
    if time is None:
        return None
    if isinstance(time, bool) or not isinstance(time, str | Integral):
        raise ValueError(
            f"time must be 'auto', None, or a column's name or position; got {time!r}."
        )
    if time == "auto":
        dates = {
            c.name: _values(c.name, schema, table)
            for c in schema.columns
            if _is_dated(c, schema, table)
        }
        orders = {name: orderliness(values) for name, values in dates.items()}
        name = max(orders, key=orders.__getitem__, default="")
        return Timeline.of(name, dates[name]) if orders.get(name) else None
    if cv is not None and not isinstance(cv, Integral):
        raise ValueError(
            f"time={time!r} and cv both say how to split the rows. Leave one out, "
            "or give cv as a count of periods."
        )
    names = [column.name for column in schema.columns]
    position_of = partial(column_position, names=names, parameter="time", role="the time")
    position = position_of(time)
    column = schema.columns[position]
    if isinstance(column, Ignored) and isinstance(column_types, Mapping):
        # It orders the rows, though the user wants no model to see it.
        kept = {k: kind for k, kind in column_types.items() if position_of(k) != position}
        schema, table = Schema.infer_and_read(X, kept)
        column = schema.columns[position]
    if column.n_numbers != 1 and not has_moments(column):
        raise ValueError(
            f"The time column must hold dates or numbers that vary, but {column.name!r} is "
            f"read as {column.kind} ({column.detail() or 'words'}). If it holds dates, give it "
            "the type date:FORMAT."
        )
    return Timeline.of(column.name, _values(column.name, schema, table))


def checked_timeline(
    timeline: Timeline, splits: list[Split], y: np.ndarray, time: Any, are_own: bool
) -> tuple[Timeline | None, list[str]]:
    """The timeline if these splits follow it and can be scored, and what to tell the user."""
    if are_own:
        return timeline if timeline.runs_forward(splits) else None, []
    later = y[np.concatenate([valid for _, valid in splits])]
    if time == "auto" and len(np.unique(later)) < 2:
        return None, [
            f"The rows follow {timeline.name!r}, but the latest all have the same target and "
            "cannot validate a model, so the rows were shuffled. The score may not hold in future."
        ]
    return timeline, [
        f"Validation runs forward in {timeline.name!r}, and the final model learns up to the "
        "latest row. To shuffle the rows instead, pass time=None (or --shuffle)."
    ]


def _is_dated(column: Column, schema: Schema, table: Table) -> bool:
    """Whether it may say when a row happened: a date, or a number that spells one."""
    if _OF_BIRTH.search(column.name):
        return False
    if column.n_numbers == 1 and not has_moments(column) and _TIME_NAME.search(column.name):
        values = _values(column.name, schema, table)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        return any(first <= low and high <= last for first, last in _DATES_AS_NUMBERS)
    return has_moments(column)


def has_moments(column: Any) -> bool:
    return isinstance(column, Date) and column.parts[0] == "time"


def _values(name: str, schema: Schema, table: Table) -> Any:
    return table.numbers[:, schema.number_sources.index(name)]
