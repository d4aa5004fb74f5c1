"""A table made ready for fitting: shared folds, features and the scored rows."""

import hashlib

import numpy as np
from pandas.util import hash_array

from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scaling import Scaling
from fitsmith.evaluation.splits import Split
from fitsmith.tables import Table
from fitsmith.tables.features import Features, Supervision
from fitsmith.tables.features.blocks import row_chunks


class Problem:
    """What every candidate is fitted on and judged by. It goes to each worker once.

    Rows are put in an order that depends only on their contents. Rows that are alike in all
    respects, their place in the splits included, become one row with their summed weight. That
    changes no loss, and makes a table with few distinct rows quick to fit.
    """

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        n_classes: int,
        weight: np.ndarray,
        splits: list[Split],
        parts: np.ndarray,
        metric: Metric,
        seed: int,
        max_characters: float = np.inf,
    ) -> None:
        self.n_classes, self.metric, self.seed = n_classes, metric, seed
        hashes = _hash_rows(table, y, splits, parts, keep_apart=not metric.weighted)
        counted = np.flatnonzero(weight > 0)
        hashes, first, merged = np.unique(hashes[counted], return_index=True, return_inverse=True)
        rows = counted[first]
        self.table, self.y, self.part = table.take(rows), y[rows], parts[rows]
        summed = np.bincount(merged, weight[counted])
        self.weight = summed / summed.mean()
        self.splits = [(_among(rows, a, len(y)), _among(rows, b, len(y))) for a, b in splits]
        self.splits = [(train, valid) for train, valid in self.splits if len(train) and len(valid)]
        if not self.splits:
            raise ValueError("No split has rows with weight in both training and validation.")
        self.scaling = None if n_classes else Scaling.plain(self.y, self.weight)
        standard = self.scaling.apply(self.y) if self.scaling else self.y
        target = Supervision(standard, n_classes, self.weight, self.part)
        self.features = Features(self.table, target, seed, max_characters)
        digest = hashlib.sha256(hashes.tobytes() + self.weight.tobytes())
        digest.update(f"{n_classes} {metric.name} {seed} {max_characters}".encode())
        self.fingerprint = digest.hexdigest()[:20]

    def __len__(self) -> int:
        return len(self.y)

    def scored_rows(self, folds: list[int]) -> np.ndarray:
        """The rows that these folds validate, in the order of their predictions."""
        return np.concatenate([self.splits[fold][1] for fold in folds])

    def unseen_share(self) -> float:
        """The share of rows on which no fold trains."""
        seen = np.zeros(len(self), dtype=bool)
        for train, _ in self.splits:
            seen[train] = True
        return float(1 - seen.mean())


def _among(rows: np.ndarray, chosen: np.ndarray, n_rows: int) -> np.ndarray:
    mask = np.zeros(n_rows, dtype=bool)
    mask[chosen] = True
    return np.flatnonzero(mask[rows])


def _hash_rows(
    table: Table, y: np.ndarray, splits: list[Split], parts: np.ndarray, keep_apart: bool
) -> np.ndarray:
    rng = np.random.default_rng(0)

    def salts(count: int) -> np.ndarray:
        return rng.integers(2**63, size=count, dtype=np.uint64) * np.uint64(2) + np.uint64(1)

    total = np.zeros(len(table), dtype=np.uint64)
    columns = [y, parts, *table.texts.T, np.arange(len(y)) * keep_apart]
    for column, salt in zip(columns, salts(len(columns)), strict=True):
        total += hash_array(column) * salt
    for block in table.numbers, table.categories:
        salt = salts(block.shape[1])
        for rows in row_chunks(block):
            total[rows] += hash_array(block[rows].ravel()).reshape(block[rows].shape) @ salt
    if (matrix := table.sparse) is not None:
        cells = hash_array(matrix.data.astype(float)) * salts(matrix.shape[1])[matrix.indices]
        total += np.diff(np.cumsum(np.append(np.uint64(0), cells))[matrix.indptr])
    for split in splits:
        for side, salt in zip(split, salts(2), strict=True):
            total[side] += salt
    return hash_array(total)
