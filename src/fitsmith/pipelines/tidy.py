"""A `Table` as a frame in the user's columns, on which pipelines are fitted and predict."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fitsmith.data import UNSEEN, Schema, Table
from fitsmith.data.columns import Category, Column, Date
from fitsmith.data.table import ColumnValues
from fitsmith.data.words import fold, spell

Form = Literal[
    "number", "written", "vector", "date", "category", "words", "unused", "duration", "serial"
]
"""A `written` number is text in the user's data. The last two occur only up to file format 3."""
_FORMS: dict[str, Form] = {
    "ignored": "unused",
    "text": "words",
    "category": "category",
    "date": "date",
    "vector": "vector",
}
_SERIAL_OF_1970 = 25_569
UNSEEN_CATEGORY = "\ufffd"


def form_of(column: Column) -> Form:
    return _FORMS.get(column.kind, "number")


def tidy_values(column: Column, values: ColumnValues, form: Form) -> Any:
    if isinstance(column, Category):
        return _categories(column, values, form)
    if values.texts is not None:
        return values.texts
    if form == "vector":
        return np.fromiter(values.numbers, dtype=object, count=len(values))
    numbers = values.numbers[:, 0]
    if form == "duration":
        return pd.to_timedelta(numbers, unit="s")
    if form == "serial":
        return numbers + _SERIAL_OF_1970
    if not isinstance(column, Date):
        return numbers
    clock = pd.DatetimeIndex(np.rint(numbers * 86_400e6).astype("M8[us]"))
    either = np.ones(len(clock), dtype=bool)  # of an hour that came twice: the clock is the same
    return clock.tz_localize(column.named_zone, ambiguous=either, nonexistent="shift_forward")


def _categories(column: Category, values: ColumnValues, form: Form) -> np.ndarray:
    """An unseen category keeps what the column's second reading needs of it."""
    categories = np.array([*column.categories, UNSEEN_CATEGORY], dtype=object)[values.codes]
    unseen = values.codes == UNSEEN
    if values.texts is not None:
        categories[unseen] = list(map(str if form == "words" else fold, values.texts[unseen]))
    elif column.also == "number":
        unseen &= ~np.isnan(values.numbers[:, 0])
        categories[unseen] = list(map(spell, values.numbers[unseen, 0].tolist()))
    return categories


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
        used, unused = self.schema.values_by_column(table), np.zeros(len(table), dtype=np.int8)
        columns = (unused if f == "unused" else tidy_values(*next(used), f) for f in self.forms)
        series = (pd.Series(values, dtype=values.dtype, copy=False) for values in columns)
        return pd.DataFrame(dict(zip(self.labels, series, strict=True)))

    def numbers_and_others(self) -> tuple[list[Any], list[Any]]:
        """The columns that a pipeline needs as numbers, and those that it reads itself."""
        if not self.forms:
            return self.labels, []
        pairs = list(zip(self.labels, self.forms, strict=True))
        others = [label for label, form in pairs if form not in ("number", "unused")]
        return [label for label, form in pairs if form == "number"], others
