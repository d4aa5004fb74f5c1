"""The rows that pipelines are fitted on, and the one way in which they are fitted."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.pipeline import Pipeline

from fitsmith.data import Table
from fitsmith.estimators.rows import TrainingRows
from fitsmith.pipelines.building import build
from fitsmith.pipelines.expressions import Call
from fitsmith.pipelines.preprocessor import without_reading
from fitsmith.pipelines.recipe import Recipe, labels_of
from fitsmith.pipelines.tidy import Tidier
from fitsmith.runtime.threads import silence_warnings

_CHUNK_ROWS = 20_000
"""Rows that are predicted at once, which bounds the memory of a wide step."""
_MOST_COPIES = 1500
"""Up to this many rows, repeating them costs little. Larger counts stay weights."""


@dataclass(frozen=True, eq=False)
class Training:
    tidier: Tidier
    classes: np.ndarray | None
    table: Table
    y: np.ndarray
    """Class codes, or values."""
    weight: np.ndarray | None
    rank: np.ndarray
    """Each row's place in a random order. A sample of n is the rows whose place is below n."""
    recipe: Recipe

    @classmethod
    def of(cls, rows: TrainingRows, tidier: Tidier, seed: int, repeated: bool) -> "Training":
        weight = rows.weight if np.ptp(rows.weight) else None
        counted = np.flatnonzero(rows.weight)
        rank = np.full(len(rows.y), len(counted))
        # The one generator whose numbers NumPy promises never to change: scripts draw them again.
        rank[counted] = np.random.RandomState(seed).permutation(len(counted))
        recipe = Recipe(tidier.forms, len(counted), seed, weight is not None, repeated)
        training = cls(tidier, rows.target.classes, rows.table, rows.y, weight, rank, recipe)
        if training.labels is not None and len(set(training.labels)) < len(training.labels):
            raise ValueError("Some labels differ only in their type, as 1 and '1'. Give them one.")
        return training

    @property
    def n_rows(self) -> int:
        """Those with any weight. The others come last in the order of `rank`."""
        return self.recipe.n_rows

    @property
    def seed(self) -> int:
        return self.recipe.seed

    @cached_property
    def labels(self) -> np.ndarray | None:
        return labels_of(self.classes)

    def sample(self, n: int, among: np.ndarray | None = None) -> np.ndarray:
        """The positions of up to `n` rows that have weight, in their own order."""
        if among is None:
            return np.flatnonzero(self.rank < min(n, self.n_rows))
        among = among[self.rank[among] < self.n_rows]
        return (
            among if len(among) <= n else np.sort(among[np.argpartition(self.rank[among], n)[:n]])
        )

    def frame(self, rows: np.ndarray) -> Any:
        return self.tidier.frame(self.table.take(rows))

    def weights(self, rows: np.ndarray) -> np.ndarray:
        if self.weight is None:
            return np.ones(len(rows))
        return self.weight[rows] / self.weight[rows].mean()

    def fit(self, expression: Call, rows: np.ndarray) -> Pipeline:
        y = self.y[rows] if self.labels is None else self.labels[self.y[rows]]
        weights = {"model__sample_weight": self.weights(rows)} if self.recipe.weighted else {}
        with silence_warnings():
            return build(without_reading(expression)).fit(self.frame(rows), y, **weights)

    def predict(self, pipeline: Pipeline, table: Table) -> np.ndarray:
        chunks = (
            table.take(slice(at, at + _CHUNK_ROWS)) for at in range(0, len(table), _CHUNK_ROWS)
        )
        return np.concatenate(
            [outputs(pipeline, self.tidier.frame(c), self.labels) for c in chunks]
        )

    def warn_if_changed(self, pipeline: Pipeline, outputs: np.ndarray, scikit_learn: str) -> None:
        """`outputs` are what an older model file recorded for the first rows."""
        drift = np.abs(self.predict(pipeline, self.table.take(slice(len(outputs)))) - outputs).max()
        if drift > 1e-6 * np.abs(outputs).max():
            warnings.warn(
                f"This pipeline's predictions differ by up to {drift:.3g} from those that it "
                f"gave when saved, under scikit-learn {scikit_learn}. It was fitted again here, "
                f"under {sklearn.__version__}.",
                stacklevel=2,
            )

    def only(self, n: int) -> "Training":
        """The rows of a sample of `n`. They are copied, as the user may change the originals."""
        rows = self.sample(n)
        weight = None if self.weight is None else self.weight[rows]
        table = self.table.take(rows)
        return replace(self, table=table, y=self.y[rows], weight=weight, rank=self.rank[rows])


def counts_as_copies(rows: TrainingRows) -> TrainingRows:
    """Whole weights that add up to a small table become copies of rows, which every step heeds."""
    if not np.ptp(rows.weight) or (rows.weight % 1).any() or rows.weight.sum() > _MOST_COPIES:
        return rows
    source = np.repeat(np.arange(len(rows.y)), rows.weight.astype(int))
    splits = [
        (np.flatnonzero(np.isin(source, train)), np.flatnonzero(np.isin(source, valid)))
        for train, valid in rows.splits
    ]
    copied = {name: getattr(rows, name)[source] for name in ("hashes", "y", "crossfit_folds")}
    table, weight = rows.table.take(source), np.ones(len(source))
    places = np.where(rows.weight > 0, source.searchsorted(range(len(rows.y))), -1)
    given = rows.given if rows.validation else rows.given.moved(places)
    return replace(rows, table=table, weight=weight, splits=splits, given=given, **copied)


def with_validation(rows: TrainingRows, training: Training) -> tuple[TrainingRows, Training]:
    """Any given validation rows, after the others. They rank last, so no sample ever has one."""
    if (own := rows.validation) is None:
        return rows, training
    train, valid = np.arange(len(rows.y)), len(rows.y) + np.arange(len(own.y))
    table, y = rows.table.followed_by(own.table), np.append(rows.y, own.y)
    weight = None
    if training.weight is not None or own.given.weighted:
        weight = np.append(rows.weight, own.weight)
    rank = np.append(training.rank, np.full(len(valid), training.n_rows))
    return replace(
        rows,
        table=table,
        y=y,
        weight=np.append(rows.weight, np.zeros(len(valid))),
        splits=[(train, valid)],
        crossfit_folds=np.append(rows.crossfit_folds, own.crossfit_folds),
        given=own.given.moved(valid),
    ), replace(training, table=table, y=y, weight=weight, rank=rank)


def outputs(estimator: Any, X: Any, labels: np.ndarray | None) -> np.ndarray:
    """Values, or a column of probabilities for each label, even one that fitting never saw."""
    if labels is None:
        return np.asarray(estimator.predict(X), dtype=float).reshape(-1)
    known = estimator.predict_proba(X)
    probabilities = np.zeros((len(known), len(labels)))
    probabilities[:, pd.Index(labels).get_indexer(estimator.classes_)] = known
    return probabilities
