"""Partial dependence (Friedman, 2001): the mean prediction when one column is set to each value."""

from collections.abc import Callable

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.cells import to_cells
from fitsmith.data.columns import Blocks, Boolean, Category, Column, Date, Number
from fitsmith.data.conventions import Conventions
from fitsmith.data.privacy import HASHED
from fitsmith.data.table import ColumnValues
from fitsmith.evaluation.background import date_numbers

KINDS = Number, Boolean, Category, Date
"""The columns whose values can be put along an axis."""
_POINTS, _MOST_CATEGORIES = 24, 15


def grid_of(column: Column, values: ColumnValues) -> np.ndarray:
    """Numbers, days since 1970, or category codes, which span the column's `values`."""
    if isinstance(column, Boolean):
        return np.array([0.0, 1.0])
    if isinstance(column, Category):
        # An older file does not say how many are common.
        first = column.categories[: min(column.n_common or _MOST_CATEGORIES, _MOST_CATEGORIES)]
        return np.flatnonzero([not category.startswith(HASHED) for category in first])
    known = values.numbers[np.isfinite(values.numbers[:, 0]), 0]
    if len(distinct := np.unique(known)) <= _POINTS:
        return distinct
    return np.unique(np.quantile(known, np.linspace(0.01, 0.99, _POINTS), method="nearest"))


def partial_dependence(
    predict: Callable[[Table], np.ndarray],
    schema: Schema,
    rows: Table,
    column: Column,
    grid: np.ndarray,
) -> np.ndarray:
    """Points of the grid x outputs."""
    table = rows.take(np.tile(np.arange(len(rows)), len(grid)))
    values, points = values_of(schema, table, column), np.repeat(grid, len(rows))
    if isinstance(column, Category):
        read = Blocks()
        column.read(to_cells(np.array(column.categories, object)[points]), read, Conventions())
        values.numbers.T[:] = np.reshape(read.numbers, (-1, len(points)))
        np.asarray(values.codes)[:] = points
        if values.texts is not None:
            values.texts[:] = read.texts[0]
    elif isinstance(column, Date):
        values.numbers[:] = date_numbers(column, points)
    else:
        values.numbers[:, 0] = points
    return predict(table).reshape(len(grid), len(rows), -1).mean(axis=1)


def values_of(schema: Schema, table: Table, column: Column) -> ColumnValues:
    return next(values for each, values in schema.values_by_column(table) if each is column)
