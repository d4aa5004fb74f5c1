"""The `monotone` parameter: which columns the prediction may only rise or fall with."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Boolean, Category, Column, Date, Ignored, Number
from fitsmith.data.schema import column_position
from fitsmith.evaluation.trend import Trend
from fitsmith.evaluation.trend_fitting import parts_of_dates
from fitsmith.learners import SEARCHED
from fitsmith.task import Task


def read_monotone(monotone: Any, schema: Schema, task: Task) -> dict[str, int]:
    """1 or -1, by the name of each constrained column."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise ValueError(
            "monotone must be a dict from columns' names or positions to 1 or -1, such as "
            f"{{'area': 1, 'age': -1}}; got {monotone!r}."
        )
    if monotone and not schema.columns:
        raise ValueError("monotone cannot be used on a sparse matrix. Pass X.toarray() instead.")
    names, found = [column.name for column in schema.columns], dict[str, Any]()
    for key, sign in monotone.items():
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (1, 0, -1):
            raise ValueError(
                f"monotone[{key!r}] must be 1 (rising), -1 (falling) or 0 (free); got {sign!r}."
            )
        column = schema.columns[column_position(key, names, "monotone", "a monotonic constraint")]
        if found.setdefault(column.name, int(float(sign))) != sign:
            raise ValueError(f"monotone gives the column {column.name!r} two directions.")
        if sign:
            _check_ordered(column)
    found = {name: sign for name, sign in found.items() if sign}
    if found and task.is_multiclass:
        raise ValueError(
            f"monotone needs a number or two classes to predict, but there are {task.n_classes:,} "
            "classes. If they are ordered, code them as numbers and use regression."
        )
    return found


def _check_ordered(column: Column) -> None:
    has_order = (
        isinstance(column, Number | Boolean | Ignored)
        or (isinstance(column, Date) and column.parts[0] == "time")
        or (isinstance(column, Category) and column.also == "number")
    )
    if not has_order:
        raise ValueError(
            f"monotone needs a column of numbers, booleans or dates, but {column.name!r} is read "
            f"as {column.kind}. If its values have an order, code them as numbers."
        )


def check_learners(names: list[str]) -> None:
    able = [name for name, learner in SEARCHED.items() if learner.can_be_monotone]
    if unable := [name for name in names if name not in able]:
        culprit = "The estimators of space" if "scikit" in unable else f"The {unable[0]} learner"
        raise ValueError(f"{culprit} cannot obey monotone. Those that can: {', '.join(able)}.")


def without_codes(schema: Schema, table: Table, monotone: dict[str, int]) -> tuple[Schema, Table]:
    """A constrained number is not read as a category too, since categories have no order."""
    kept = np.array([name not in monotone for name in schema.category_sources], bool)
    if kept.all():
        return schema, table
    columns = [
        Number(c.name, c.decimal) if isinstance(c, Category) and c.name in monotone else c
        for c in schema.columns
    ]
    recoded = set(schema.category_sources) & monotone.keys()
    profiles = {name: each for name, each in schema.profiles.items() if name not in recoded}
    sizes = tuple(np.compress(kept, table.cardinalities).tolist())
    table = replace(table, categories=table.categories[:, kept], cardinalities=sizes)
    return replace(schema, columns=columns, profiles=profiles), table


def number_signs(monotone: dict[str, int], schema: Schema) -> np.ndarray:
    """For each column of `Table.numbers`. Of two classes, they are about the second."""
    return np.array([monotone.get(name, 0) for name in schema.number_sources], np.int8)


def monotone_trend(trend: Trend, signs: np.ndarray, schema: Schema, y: np.ndarray) -> Trend:
    """Without slopes that go the wrong way, and hiding the calendar of a constrained date."""
    is_calendar = ~np.isin(parts_of_dates(schema), ("", "time"))
    calendar = np.flatnonzero((signs != 0) & is_calendar).tolist()
    # A rising ratio would lower a negative value.
    may_slope = trend.level is None or y.min() >= 0

    def allowed(slope: float, column: int) -> float:
        return slope if may_slope and slope * signs[column] > 0 else 0.0

    lines = [
        # A slope inside the range would be a least slope, as learners could not take any back.
        replace(
            line,
            below=allowed(line.below, line.column),
            above=allowed(line.above, line.column),
            throughout=False,
        )
        if signs[line.column]
        else line
        for line in trend.lines
        if line.column not in calendar
    ]
    shown = [at for at in trend.hidden if signs[at]]
    return replace(trend, lines=lines, hidden=sorted({*trend.hidden} - {*shown} | {*calendar}))
