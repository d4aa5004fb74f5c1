"""Removes from a pipeline's expression the cells that its reading steps quote, if they are rare."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Category
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.data.words import BOOLEANS, fold, is_missing
from fitsmith.pipelines.expressions import Call, Variable


def common_cells(raw: pd.Series) -> set[str]:
    """The values that enough rows share, folded."""
    counts: Counter[str] = Counter()
    for text, count in raw.astype(str).value_counts().items():
        counts[_key(text)] += count
    return {text for text, count in counts.items() if count >= COMMON_ROWS}


def common_categories(schema: Schema, table: Table) -> set[str]:
    return {
        _key(column.categories[code])
        for column, values in schema.values_by_column(table)
        if isinstance(column, Category) and values.codes is not None
        for code in np.flatnonzero(np.bincount(values.codes) >= COMMON_ROWS)
    }


def quotes_cells(expression: Any) -> bool:
    return redacted(expression, ()) != expression


def redacted(expression: Any, common: Collection[str]) -> Any:
    def is_common(cell: Any) -> bool:
        return _key(cell) in common or _key(cell) in BOOLEANS or is_missing(str(cell))

    match expression:
        case Call("method", ("replace", dict(cells)), options):
            kept = {cell: value for cell, value in cells.items() if is_common(cell)}
            return Call("method", ("replace", kept), options)
        case Call("OrdinalEncoder", (), {"categories": [ranking]} as options):
            names = [c if is_common(c) else f"withheld {at}" for at, c in enumerate(ranking)]
            return replace(expression, options=options | {"categories": [names]})
        case Call(arguments=arguments):
            return replace(expression, arguments=redacted(arguments, common))
        case Variable(label, value):
            return Variable(label, redacted(value, common))
        case list() | tuple():
            return type(expression)(redacted(each, common) for each in expression)
    return expression


def _key(cell: Any) -> str:
    return fold(str(cell)).removesuffix(".0")
