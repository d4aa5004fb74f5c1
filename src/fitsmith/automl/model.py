"""The finished ensemble: all that prediction needs."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.estimators.model import Model
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.ensemble import Blend
from fitsmith.tables import Schema, Table
from fitsmith.tables.features import Features, State
from fitsmith.threads import one_thread
from fitsmith.workers import count_slots

_CHUNK_ROWS = 8192
_THREADS_FROM_ROWS = 200


@dataclass
class TableModel(Model):
    family = "table"
    schema: Schema
    features: State
    bags: list[Bag]
    blend: Blend

    @property
    def favour(self) -> np.ndarray:
        return np.asarray(self.blend.favour)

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

    def describe_inputs(self) -> list[tuple[str, str, str]]:
        return self.schema.describe()

    def describe_winner(self) -> tuple[str, str]:
        by_learner: Counter[str] = Counter()
        for row in self.record["leaderboard"]:
            by_learner[row["params"].get("estimator", row["learner"])] += row["weight"]
        shares = (f"{name} {share:.0%}" for name, share in by_learner.most_common() if share)
        return "Ensemble", ", ".join(shares)

    def _parts_to_store(self) -> dict[str, Any]:
        return {
            "schema": self.schema.to_json(),
            "bags": [bag.to_state() for bag in self.bags],
            "blend": vars(self.blend),
        }

    @classmethod
    def _restored_parts(cls, content: dict[str, Any]) -> dict[str, Any]:
        return {
            "schema": Schema.from_json(content["schema"]),
            "bags": [Bag.from_state(state) for state in content["bags"]],
            "blend": Blend(**content["blend"]),
        }
