"""A table made ready for fitting: shared folds, features and the scored rows."""

import hashlib
from collections import defaultdict
from dataclasses import replace

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features import Encoder, Features, Matrix, Supervision
from fitsmith.evaluation.duplicates import hash_columns, hash_rows
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scaling import Scaling
from fitsmith.evaluation.splits import Split
from fitsmith.evaluation.trend import Trend
from fitsmith.task import Task

ALL_ROWS = -1
"""The fold of a refit."""


class Problem:
    """What every candidate is fitted and scored on. It goes to each worker once.

    Rows are put in an order that depends only on their contents. Rows that are alike in all
    respects, their place in the splits included, become one row with their summed weight. That
    changes no loss, and makes a table with few distinct rows quick to fit.
    """

    has_given_validation = False

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        task: Task,
        weight: np.ndarray,
        splits: list[Split],
        crossfit_folds: np.ndarray,
        metric: Metric,
        seed: int,
        max_characters: float = np.inf,
        row_hashes: np.ndarray | None = None,
        max_columns: int = 1000,
        forward: bool = False,
        trends: dict[int, Trend] | None = None,
        monotone: np.ndarray | None = None,
    ) -> None:
        self.task, self.metric, self.seed = task, metric, seed
        self.forward = forward
        """Whether the splits validate on later rows than they train on."""
        self.max_columns, self.job_bytes = max_columns, np.inf
        """What a fit may take: a wider matrix is screened, and a larger one sampled."""
        sides = [_sides(split, len(y)) for split in splits]
        # A metric that takes no weights needs every row.
        apart = [] if metric.weighted else [np.arange(len(y))]
        contents = hash_rows(table) if row_hashes is None else row_hashes
        hashes = hash_columns([contents, y, crossfit_folds, *sides, *apart])
        counted = np.flatnonzero(weight > 0)
        hashes, first, merged = np.unique(hashes[counted], return_index=True, return_inverse=True)
        rows = counted[first]
        self.places = np.full(len(y), -1, dtype=np.int32)
        """Where each of the given rows went. One without weight has -1."""
        self.places[counted] = merged
        self.y, self.crossfit_folds = y[rows], crossfit_folds[rows].astype(np.int8)
        summed = np.bincount(merged, weight[counted])
        self.weight = summed / summed.mean()
        splits = [(np.flatnonzero(s[rows] == 1), np.flatnonzero(s[rows] == 2)) for s in sides]
        usable = [fold for fold, (train, valid) in enumerate(splits) if len(train) and len(valid)]
        self.splits = [splits[fold] for fold in usable]
        given = defaultdict(Trend, trends or {})
        self.trends = {ALL_ROWS: given[ALL_ROWS]} | dict(enumerate(given[at] for at in usable))
        columns = {column for trend in self.trends.values() for column in trend.columns}
        self._trend_inputs = {column: table.numbers[rows, column] for column in columns}
        if not self.splits:
            raise ValueError("No split has rows with weight in both training and validation.")
        self.detrended_y = self.detrended(slice(None), ALL_ROWS)
        self.scaling = (
            None if task.is_classification else Scaling.plain(self.detrended_y, self.weight)
        )
        target = self._supervision(rows, usable)
        self.features = Features(
            self.trends[ALL_ROWS].hiding(table), rows, target, seed, max_characters, monotone
        )
        digest = hashlib.sha256(hashes.tobytes() + self.weight.tobytes())
        digest.update(f"{task} {metric.name} {seed} {self.features.text_limits}".encode())
        digest.update(repr((self.trends[ALL_ROWS], metric.loss, metric.spec)).encode())
        digest.update(b"" if monotone is None else monotone.tobytes())
        self.fingerprint = digest.hexdigest()[:20]

    def _supervision(self, rows: np.ndarray, folds: list[int]) -> Supervision:
        """What target encoding averages. The arguments say which given rows and splits are kept."""
        standard = self.scaling.apply(self.detrended_y) if self.scaling else self.y
        return Supervision(standard, self.task, self.weight, self.crossfit_folds)

    def seed_of(self, fold: int) -> int:
        return (self.seed + 7919 * (fold + 1)) % 2**31

    @property
    def table(self) -> Table:
        """The rows, with their numbers centred and scaled."""
        return self.features.table

    def __len__(self) -> int:
        return len(self.y)

    @property
    def training_targets(self) -> tuple[np.ndarray, np.ndarray]:
        """With their weights."""
        return self.y[: len(self)], self.weight[: len(self)]

    def as_read(self, rows: np.ndarray) -> Table:
        """Some rows as the schema read them."""
        table = self.features.as_read(rows)
        numbers = table.numbers.copy()
        for column, values in self._trend_inputs.items():
            numbers[:, column] = values[rows]
        return replace(table, numbers=numbers)

    def detrended(self, rows: np.ndarray | slice, fold: int) -> np.ndarray:
        """The targets that learners fit."""
        return self.trends[fold].remove(self.y[rows], self._change(rows, fold))

    def with_trend(self, predictions: np.ndarray, folds: list[int]) -> np.ndarray:
        """Of predictions for the `scored_rows`."""
        valid = [self.splits[fold][1] for fold in folds]
        pieces = np.split(predictions, np.cumsum([len(rows) for rows in valid])[:-1])
        return np.concatenate(
            [
                self.trends[fold].restore(piece, self._change(rows, fold))
                for fold, rows, piece in zip(folds, valid, pieces, strict=True)
            ]
        )

    def _change(self, rows: np.ndarray | slice, fold: int) -> np.ndarray | None:
        return self.trends[fold].change({at: v[rows] for at, v in self._trend_inputs.items()})

    def split(self, fold: int) -> Split:
        return (np.arange(len(self)), np.arange(0)) if fold == ALL_ROWS else self.splits[fold]

    def validation_matrix(self, recipe: str, fold: int, columns: np.ndarray | None) -> Matrix:
        """Later rows are encoded as new ones will be: held at the edge of the training range."""
        (train, valid), trend = self.split(fold), self.trends[fold]
        has_cells = len(valid) and (columns is None or len(columns))
        if not (self.forward and trend.clips and has_cells):
            return self.features.matrix(recipe, fold, train, valid, False, columns)
        encode = Encoder(self.features.export([recipe], train))
        matrix = encode(trend.for_learners(self.as_read(valid)))[recipe]
        return matrix if columns is None else matrix[:, columns]

    def fold_means(self, values: np.ndarray, folds: list[int]) -> np.ndarray:
        """Each fold's weighted mean, of values for the `scored_rows`."""
        owner = np.repeat(np.arange(len(folds)), [len(self.splits[fold][1]) for fold in folds])
        weight = self.weight[self.scored_rows(folds)]
        return np.bincount(owner, weight * values) / np.bincount(owner, weight)

    def scored_rows(self, folds: list[int]) -> np.ndarray:
        """The rows that these folds validate, in the order of their predictions."""
        return np.concatenate([self.splits[fold][1] for fold in folds])

    def unseen_share(self) -> float:
        """The share of rows on which no fold trains."""
        seen = np.zeros(len(self), dtype=bool)
        for train, _ in self.splits:
            seen[train] = True
        return float(1 - seen.mean())


def _sides(split: Split, n_rows: int) -> np.ndarray:
    sides = np.zeros(n_rows, dtype=np.int8)
    sides[split[0]], sides[split[1]] = 1, 2
    return sides
