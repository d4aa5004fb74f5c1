"""A fitted pipeline as ONNX graphs. They make every prediction, and need no scikit-learn."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.table import GraphTable
from fitsmith.graph import Session, SparseValue, Value
from fitsmith.pipelines.terms import (
    count_terms,
    input_names,
    terms_in_graph,
    texts_in_graph,
    texts_of,
)
from fitsmith.runtime import count_slots

T = TypeVar("T")
_LOADING_SECONDS = 2.5e-8
"""For each byte of a graph."""
_FEW_ROWS, _MANY_ROWS = 256, 1024
"""Predicted at once. Forests are quicker with many, but a sparse row may take much memory."""


@dataclass(frozen=True)
class PipelineGraphs:
    """In parts, since the pipelines of a front share many, and a file holds each only once.

    Each graph's result is named `output`.
    """

    parts: list[bytes]
    """The preprocessor, from a `Table`'s arrays to a matrix. Then one for each voter, or a single
    one, from those `features` to predictions. Then one that combines `member_0` and so on."""
    analyzers: dict[str, str]
    """How each text column is split into terms."""
    disclosures: list[str]
    """What the graphs hold of single rows."""

    @cached_property
    def _sessions(self) -> list[Session]:
        return list(map(Session, self.parts))

    @property
    def loading_seconds(self) -> float:
        """Roughly, what the first prediction takes beyond the others."""
        return _LOADING_SECONDS * sum(map(len, self.parts))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sessions"}

    def predict(self, schema: Schema, table: Table, n_jobs: int | None = 1) -> np.ndarray:
        parts = [session.run for session in self._sessions]

        def run(chunk: Table) -> np.ndarray:
            return _through(parts, self._inputs(schema, chunk))

        if len(table) <= _FEW_ROWS:
            return run(table)
        slots, most = count_slots(n_jobs), _MANY_ROWS if table.sparse is None else _FEW_ROWS
        step = min(math.ceil(len(table) / slots), most)
        with ThreadPoolExecutor(slots) as pool:
            chunks = (table.take(slice(at, at + step)) for at in range(0, len(table), step))
            return np.concatenate(list(pool.map(run, chunks)))

    def inlined(self, schema: Schema, table: GraphTable) -> Value:
        """`predict`, within a larger graph."""
        inputs = {"numbers": table.numbers, "categories": table.categories}
        if table.sparse is not None:
            cells = SparseValue.of(table.sparse)
            inputs |= {"rows": cells.rows, "columns": cells.columns, "values": cells.values}
        codes = {name: table.categories[:, at] for at, name in enumerate(schema.category_sources)}
        with_text = (column for column in schema.columns if column.has_text)
        for column, texts in zip(with_text, table.texts, strict=True):
            if analyzer := self.analyzers.get(name := column.name):
                found = terms_in_graph(texts_in_graph(column, texts, codes.get(name)), analyzer)
                inputs |= zip(input_names(name), found, strict=True)
        return _through([partial(table.numbers.graph.inline, part) for part in self.parts], inputs)

    def _inputs(self, schema: Schema, table: Table) -> dict[str, np.ndarray]:
        inputs = {"numbers": table.numbers, "categories": table.categories.astype(np.int64)}
        if table.sparse is not None:
            cells = table.sparse.tocoo()
            inputs["rows"], inputs["columns"] = np.array(cells.coords, np.int64)
            inputs["values"] = cells.data
        for column, values in schema.values_by_column(table) if self.analyzers else ():
            if analyzer := self.analyzers.get(column.name):
                found = count_terms(texts_of(column, values), analyzer)
                inputs |= zip(input_names(column.name), found, strict=True)
        return inputs


def _through(parts: Sequence[Callable[[dict[str, T]], dict[str, T]]], inputs: dict[str, T]) -> T:
    preprocessor, *members, combiner = parts
    features = {"features": preprocessor(inputs)["output"]}
    return combiner({f"member_{at}": run(features)["output"] for at, run in enumerate(members)})[
        "output"
    ]
