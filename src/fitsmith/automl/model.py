"""The finished model: all that prediction needs, and its file."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.archive import read_archive, write_archive
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.ensemble import Blend
from fitsmith.tables import Schema, Table, Target
from fitsmith.tables.features import Features, State
from fitsmith.threads import one_thread
from fitsmith.workers import count_slots

KIND, VERSION = "model", 1
_CHUNK_ROWS = 8192
_THREADS_FROM_ROWS = 200


@dataclass
class TableModel:
    schema: Schema
    target: Target
    features: State
    bags: list[Bag]
    blend: Blend
    settings: dict[str, Any]
    """The estimator's parameters, those that are plain data."""
    record: dict[str, Any]
    """How the search went: scores, the leaderboard and notices."""
    validation: dict[str, np.ndarray]
    """A sample of the truth and of predictions for unseen rows."""

    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """Calibrated chances, or values."""
        if len(table) < _THREADS_FROM_ROWS:
            return self._predict(table, map)
        with one_thread(), ThreadPoolExecutor(count_slots(n_jobs)) as pool:
            starts = range(0, len(table), _CHUNK_ROWS)
            chunks = (table.take(slice(start, start + _CHUNK_ROWS)) for start in starts)
            return np.concatenate([self._predict(chunk, pool.map) for chunk in chunks])

    def _predict(self, table: Table, each: Any) -> np.ndarray:
        matrices = Features.encode(self.features, table)
        return self.blend.combine(
            list(each(lambda bag: bag.predict(matrices[bag.recipe]), self.bags))
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        content = vars(self) | {
            "schema": self.schema.to_json(),
            "target": self.target.to_json(),
            "bags": [bag.to_state() for bag in self.bags],
            "blend": vars(self.blend),
        }
        write_archive(path, KIND, VERSION, {"table": content})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TableModel":
        return read_archive(path, KIND, VERSION, lambda content: cls._restore(content["table"]))

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> "TableModel":
        parts: dict[str, Any] = {
            "schema": Schema.from_json(content["schema"]),
            "target": Target.from_json(content["target"]),
            "bags": [Bag.from_state(state) for state in content["bags"]],
            "blend": Blend(**content["blend"]),
        }
        return cls(**content | parts)
