"""The finished ensemble: all that prediction needs."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.estimators.model import Model
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.ensemble import Blend
from fitsmith.tables import Schema, Table
from fitsmith.tables.features import Encoder, State
from fitsmith.threads import one_thread
from fitsmith.workers import count_slots

_CHUNK_ROWS, _CHUNK_CELLS = 4096, 4_000_000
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
            return self._predict(table)
        slots, classes = count_slots(n_jobs), self.bags[0].n_classes
        width = table.numbers.shape[1] + table.categories.shape[1] + 10 * classes
        most = max(min(_CHUNK_ROWS, _CHUNK_CELLS // (width + 1)), 64)
        step = math.ceil(len(table) / slots / math.ceil(len(table) / slots / most))
        outputs = np.empty((len(table), classes) if classes else len(table))

        def fill(start: int) -> None:
            outputs[start : start + step] = self._predict(table.take(slice(start, start + step)))

        for bag in self.bags:
            bag.predictors  # noqa: B018 (loaded once, and not by each thread)
        with one_thread(), ThreadPoolExecutor(slots) as pool:
            list(pool.map(fill, range(0, len(table), step)))
        return outputs

    def _predict(self, table: Table) -> np.ndarray:
        matrices = self._encoder(table)
        return self.blend.combine([bag.predict(matrices[bag.recipe]) for bag in self.bags])

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.features)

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
