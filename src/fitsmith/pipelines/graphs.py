"""A fitted pipeline as ONNX graphs. They make every prediction, and need no scikit-learn."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.graph import Session
from fitsmith.pipelines.terms import find_terms, texts_of
from fitsmith.runtime import count_slots

_CHUNK_ROWS = 256
"""Rows that are predicted at once, so that a wide step stays within the processor's cache."""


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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sessions"}

    def predict(self, schema: Schema, table: Table, n_jobs: int | None = 1) -> np.ndarray:
        preprocessor, *members, combiner = self._sessions

        def run(chunk: Table) -> np.ndarray:
            features = {"features": preprocessor.run(self._inputs(schema, chunk))["output"]}
            own = {f"member_{at}": each.run(features)["output"] for at, each in enumerate(members)}
            return combiner.run(own)["output"]

        if len(table) <= _CHUNK_ROWS:
            return run(table)
        starts = range(0, len(table), _CHUNK_ROWS)
        with ThreadPoolExecutor(count_slots(n_jobs)) as pool:
            chunks = (table.take(slice(at, at + _CHUNK_ROWS)) for at in starts)
            return np.concatenate(list(pool.map(run, chunks)))

    def _inputs(self, schema: Schema, table: Table) -> dict[str, np.ndarray]:
        inputs = {"numbers": table.numbers, "categories": table.categories.astype(np.int64)}
        if table.sparse is not None:
            cells = table.sparse.tocoo()
            inputs["rows"], inputs["columns"] = np.array(cells.coords, np.int64)
            inputs["values"] = cells.data
        for column, values in schema.values_by_column(table) if self.analyzers else ():
            if analyzer := self.analyzers.get(column.name):
                found = find_terms(texts_of(column, values), analyzer)
                inputs[f"rows of {column.name}"], inputs[f"terms of {column.name}"] = found
        return inputs
