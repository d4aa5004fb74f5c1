"""A graph's inputs, one for each column, and the table that they become."""

from collections.abc import Callable, Mapping

import numpy as np

from fitsmith.data.columns import Boolean, Category, Column, Date, Ignored, Number, Text, Vector
from fitsmith.data.graphs.categories import category_codes, category_number, spellings
from fitsmith.data.graphs.dates import date_numbers
from fitsmith.data.schema import Schema
from fitsmith.data.table import GraphTable
from fitsmith.data.words import MISSING_ANYWHERE
from fitsmith.graph import Graph, Value, concatenate, where
from fitsmith.graph.strings import characters, joined, matches

SPARSE_INPUT = "X"
"""The one input of a model that was fitted on a sparse matrix."""
_BATCH_ROWS = 128
"""Trees and kernels make thousands of numbers for each row, which should stay in the cache."""
_MISSING_TEXT = "|".join(rf"\Q{word}\E" for word in sorted(MISSING_ANYWHERE) if len(word) < 8)


def from_columns(
    graph: Graph, schema: Schema, names: Mapping[str, str], predict: Callable[[GraphTable], Value]
) -> Value:
    """Declare the inputs, under these names, and predict from the table that they make."""
    if not schema.columns:
        matrix = graph.input(names[SPARSE_INPUT], np.float64, ["rows", schema.n_columns])
        return graph.in_batches(lambda x: predict(_sparse_table(x)), [matrix], _BATCH_ROWS)
    used = [column for column in schema.columns if not isinstance(column, Ignored)]
    if not used:
        raise ValueError("This model uses no column, so its ONNX graph would have no input.")
    inputs = {column.name: _declare(graph, column, names[column.name]) for column in used}
    # Plain numbers go through the batches as one matrix, as there may be thousands of them.
    numbers = [inputs.pop(column.name)[:, None] for column in used if isinstance(column, Number)]
    plain = concatenate(numbers or [inputs[used[0].name].for_each_row([])])

    def predict_batch(plain: Value, *others: Value) -> Value:
        return predict(_table(used, plain, dict(zip(inputs, others, strict=True))))

    return graph.in_batches(predict_batch, [plain, *inputs.values()], _BATCH_ROWS)


def _declare(graph: Graph, column: Column, name: str) -> Value:
    if isinstance(column, Category | Text):
        return graph.input(name, object, ["rows"])
    if isinstance(column, Vector):
        return graph.input(name, np.float64, ["rows", column.size or f"length of {name}"])
    if isinstance(column, Number | Boolean | Date):
        return graph.input(name, np.float64, ["rows"])
    raise ValueError(
        f"Column {column.name!r} holds {column.kind} values, which an ONNX graph cannot read. "
        f"Fit again with column_types={{{column.name!r}: 'ignored'}}, or use `fitsmith serve`."
    )


def _sparse_table(matrix: Value) -> GraphTable:
    return GraphTable(matrix.for_each_row([]), matrix.for_each_row([], np.int64), (), [], matrix)


def _table(columns: list[Column], plain: Value, inputs: dict[str, Value]) -> GraphTable:
    categories = [column for column in columns if isinstance(column, Category)]
    spelled = iter(spellings([inputs[column.name] for column in categories]) if categories else [])
    numbers, codes = [plain], [plain.for_each_row([], np.int64)]
    for column in columns:
        if isinstance(column, Category):
            texts = next(spelled)
            code = category_codes(column, texts)
            codes.append(code[:, None])
            if column.n_numbers:
                numbers.append(category_number(column, texts, code)[:, None])
        elif isinstance(column, Boolean):
            flag = inputs[column.name][:, None]
            numbers.append(where(flag.equals(0) | flag.equals(1), flag, np.nan))
        elif isinstance(column, Date) and column.parts:
            numbers.append(date_numbers(column, inputs[column.name]))
        elif isinstance(column, Vector):
            numbers.append(inputs[column.name] if column.size else _summaries(inputs[column.name]))
    come_later = [not isinstance(c, Number) for c in columns for _ in range(c.n_numbers)]
    return GraphTable(
        concatenate(numbers)[:, np.argsort(np.argsort(come_later, kind="stable"))],
        concatenate(codes),
        tuple(len(column.categories) for column in categories),
        [_text(inputs[column.name]) for column in columns if column.has_text],
    )


def _text(texts: Value) -> Value:
    stripped = joined(characters(texts))
    return where(matches(stripped, f"(?i){_MISSING_TEXT}"), "", stripped)


def _summaries(vectors: Value) -> Value:
    """`vectors.SUMMARIES`, of rows that are padded with NaN."""
    vectors = concatenate([vectors, vectors.for_each_row([np.nan])])  # they may have no length
    count = (~vectors.isnan()).astype(np.float64).sum(1, keepdims=True)
    others = [
        vectors.fillna(0).sum(1, keepdims=True) / count,
        vectors.fillna(np.inf).min(1, keepdims=True),
        vectors.fillna(-np.inf).max(1, keepdims=True),
    ]
    return concatenate([count, where(count > 0, concatenate(others), np.nan)])
