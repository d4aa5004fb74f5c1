"""A typed table, as a frame in the columns that the user gave.

Pipelines are fitted on this frame and `predict` goes through it, so both have all of fitsmith's
reading. `readers.py` finds the steps by which a raw frame comes to the same values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from fitsmith.data import UNSEEN, Schema, Table
from fitsmith.data.columns import Category, Column, Date, Ignored
from fitsmith.data.words import spell

Form = Literal["number", "written", "duration", "date", "serial", "words", "unused"]
"""A `number` is one already, a `written` one needs parsing, and a `serial` counts days."""
SERIAL_ORIGIN = "1899-12-30"
_SERIAL_OF_1970 = 25_569
_NO_LEVEL = "\ufffd"


@dataclass(frozen=True)
class Stored:
    """What a table holds of one column."""

    number: np.ndarray | None
    codes: np.ndarray | None
    text: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Stored":
        return Stored(*(None if part is None else part[rows] for part in vars(self).values()))


def stored_columns(schema: Schema, table: Table) -> Iterator[Stored]:
    codes, texts, position = iter(table.categories.T), iter(table.texts.T), 0
    for column in schema.columns:
        yield Stored(
            table.numbers[:, position] if column.n_numbers else None,
            next(codes) if isinstance(column, Category) else None,
            next(texts) if column.has_text else None,
        )
        position += column.n_numbers


def ignoring(schema: Schema, table: Table, reasons: dict[str, str]) -> tuple[Schema, Table]:
    """Both without the columns that `reasons` names."""
    if not reasons:
        return schema, table
    numbers, categories, texts = (
        np.array([name not in reasons for name in sources], dtype=bool)
        for sources in (schema.number_sources, schema.category_sources, schema.text_sources)
    )
    columns = [Ignored(c.name, reasons[c.name]) if c.name in reasons else c for c in schema.columns]
    return replace(schema, columns=columns), Table(
        table.numbers[:, numbers],
        table.categories[:, categories],
        tuple(compress(table.cardinalities, categories)),
        table.texts[:, texts],
    )


def tidy_values(column: Column, stored: Stored, form: Form) -> Any:
    if isinstance(column, Category):
        return _levels(column, stored)
    if stored.number is None:
        return stored.text
    if form == "duration":
        return pd.to_timedelta(stored.number, unit="s")
    if form == "serial":
        return stored.number + _SERIAL_OF_1970
    if not isinstance(column, Date):
        return stored.number
    clock = pd.DatetimeIndex(np.rint(stored.number * 86_400e6).astype("M8[us]"))
    either = np.ones(len(clock), dtype=bool)  # of an hour that came twice: the clock is the same
    return clock.tz_localize(column.zone, ambiguous=either, nonexistent="shift_forward")


def _levels(column: Category, stored: Stored) -> np.ndarray:
    levels = np.array([*column.levels, _NO_LEVEL], dtype=object)[stored.codes]
    unseen = stored.codes == UNSEEN
    if stored.text is not None:
        levels[unseen] = stored.text[unseen]
    elif stored.number is not None and column.also == "number":
        unseen &= ~np.isnan(stored.number)
        levels[unseen] = [spell(number) for number in stored.number[unseen].tolist()]
    return levels


@dataclass(frozen=True)
class Tidier:
    schema: Schema
    forms: list[Form]

    @property
    def labels(self) -> list[Any]:
        """Names, or else positions."""
        return self.schema.names or list(range(self.schema.n_columns))

    def frame(self, table: Table) -> Any:
        """A sparse matrix stays one."""
        if table.sparse is not None:
            return table.sparse
        if set(self.forms) == {"number"}:
            return pd.DataFrame(table.numbers, columns=self.labels)
        parts = zip(
            self.schema.columns, stored_columns(self.schema, table), self.forms, strict=True
        )
        unused = np.zeros(len(table), dtype=np.int8)
        values = [unused if form == "unused" else tidy_values(c, s, form) for c, s, form in parts]
        return pd.DataFrame(dict(zip(self.labels, map(as_series, values), strict=True)))

    def numbers_and_others(self) -> tuple[list[Any], list[Any]]:
        """The columns that a pipeline needs as numbers, and those that it reads itself."""
        if not self.forms:
            return self.labels, []
        pairs = list(zip(self.labels, self.forms, strict=True))
        others = [label for label, form in pairs if form not in ("number", "unused")]
        return [label for label, form in pairs if form == "number"], others


def as_series(values: Any) -> pd.Series:
    return pd.Series(values, dtype=values.dtype, copy=False)
