"""The finished ensemble: all that prediction needs."""

import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features import Encoder, State
from fitsmith.data.features.embeddings import encoders_of
from fitsmith.data.graphs.features import recipe_matrices
from fitsmith.data.table import GraphTable
from fitsmith.estimators.model import SHARED_MAKERS, TabularModel
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.blend import Blend
from fitsmith.evaluation.duplicates import distinct_rows
from fitsmith.evaluation.graphs import bag_graph, blend_graph, numbers_for_learners, with_trend
from fitsmith.evaluation.scaling import Scaling
from fitsmith.evaluation.trend import Line, Trend
from fitsmith.graph import Value
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.codec import Makers
from fitsmith.runtime import count_slots
from fitsmith.runtime.threads import one_thread, thread_pools_limited
from fitsmith.tabular.disclosures import ensemble_disclosures, refuse_older_rows
from fitsmith.task import Task

_CHUNK_ROWS, _CHUNK_CELLS = 4096, 4_000_000
"""Rows are predicted in chunks of at most this size, which bounds the memory."""
_THREADS_FROM_ROWS = 200
"""Fewer rows are predicted sooner than threads can start."""


class Ensemble:
    """Loaded, and ready to predict."""

    def __init__(self, features: State, bags: list[Bag], blend: Blend, trend: Trend) -> None:
        self._encoder, self._blend, self._trend = Encoder(features), blend, trend
        self._members = [(bag, bag.load()) for bag in bags]

    def __call__(self, table: Table) -> np.ndarray:
        trend = self._trend
        matrices, change = self._encoder(trend.for_learners(table)), trend.change(table.numbers.T)
        return self._blend.combine(
            [
                trend.restore(predict(matrices[bag.recipe]), change if bag.detrended else None)
                for bag, predict in self._members
            ]
        )


@dataclass
class TableModel(TabularModel):
    family = "table"
    features: State
    bags: list[Bag]
    blend: Blend
    trend: Trend
    is_older: bool = False
    """Whether it was fitted for formats 1 to 3, whose states may hold single rows' values."""

    @property
    def fitted_class_weights(self) -> np.ndarray:
        return np.asarray(self.blend.class_weights)

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.features, self.bags, self.blend, self.trend)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "ensemble"}

    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        return predict_in_chunks(self.ensemble, table, self.target.task, n_jobs)

    def predict_graph(self, table: GraphTable) -> Value:
        if self.is_older:
            refuse_older_rows(self.bags)
        seen = numbers_for_learners(self.trend, table.numbers, len(self.schema.number_sources))
        matrices = recipe_matrices(self.features, replace(table, numbers=seen))
        predictions = []
        for bag in self.bags:
            own = bag_graph(bag, matrices[bag.recipe])
            predictions.append(with_trend(self.trend, own, table.numbers) if bag.detrended else own)
        return blend_graph(self.blend, predictions, self.target.task.is_regression)

    def encoders(self) -> dict[str, str]:
        return encoders_of(self.features, self.schema.text_sources)

    def disclosures(self) -> list[str]:
        return ensemble_disclosures(self.features, self.bags, self.is_older)

    def describe_winner(self) -> tuple[str, str]:
        return describe_ensemble(self.record)


def predict_in_chunks(
    ensemble: Callable[[Table], np.ndarray], table: Table, task: Task, n_jobs: int | None
) -> np.ndarray:
    if len(table) < _THREADS_FROM_ROWS:
        with thread_pools_limited():  # on a busy machine, BLAS waits long for its own
            return ensemble(table)
    rows, places = distinct_rows(table)
    slots = count_slots(n_jobs)
    width = (
        table.numbers.shape[1] + table.categories.shape[1] + 10 * task.n_classes * task.n_targets
    )
    most = max(min(_CHUNK_ROWS, _CHUNK_CELLS // (width + 1)), 64)
    step = math.ceil(len(rows) / slots / math.ceil(len(rows) / slots / most))
    outputs = np.empty((len(rows), *task.prediction_shape))

    def fill(start: int) -> None:
        outputs[start : start + step] = ensemble(table.take(rows[start : start + step]))

    with one_thread(), ThreadPoolExecutor(slots) as pool:
        list(pool.map(fill, range(0, len(rows), step)))
    return outputs if len(rows) == len(table) else outputs[places]


def describe_ensemble(record: dict[str, Any]) -> tuple[str, str]:
    by_learner: Counter[str] = Counter()
    for row in record["leaderboard"]:
        by_learner[row["params"].get("estimator", row["learner"])] += row["weight"]
    shares = (f"{name} {share:.0%}" for name, share in by_learner.most_common() if share)
    return "Ensemble", ", ".join(shares)


MAKERS: Makers = {
    **SHARED_MAKERS,
    stored.TABLE_MODEL: TableModel,
    stored.BAG: Bag,
    stored.SCALING: Scaling,
    stored.BLEND: Blend,
    stored.TREND: Trend,
    stored.LINE: Line,
}
