"""What a block of features is, and the cache that computes each one once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from fitsmith.data.privacy import coarse_at
from fitsmith.data.table import Table

State = dict[str, Any]
"""JSON values, arrays and bytes: all that a model file can hold."""
Matrix = Any
"""A NumPy array or a SciPy CSR array."""

SAMPLE_ROWS = 5000
"""Enough to estimate scales and quantiles."""
_SAMPLE_CELLS = 1_000_000
"""A wide table gets fewer rows, so that sorting the sample stays quick."""
_SLOW_BLOCKS = {"tokens", "ngrams", "embeddings"}


class Block(Protocol):
    """Columns derived without the target. Saved models rely on `transform` never changing."""

    def fit(self, rows: "Rows", rng: np.random.Generator) -> State: ...

    def transform(self, state: State, rows: "Rows") -> Matrix: ...


class Rows:
    """A table and the blocks computed from it so far."""

    def __init__(
        self,
        table: Table,
        blocks: Mapping[str, Block],
        states: Mapping[str, State],
        known: dict[str, Matrix] | None = None,
    ) -> None:
        self.table = table
        self.states = states
        self._blocks = blocks
        self._cache = known or {}

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return name in self._cache

    def __getitem__(self, name: str) -> Matrix:
        if name not in self._cache:
            self._cache[name] = self._blocks[name].transform(self.states[name], self)
        return self._cache[name]

    def __setitem__(self, name: str, block: Matrix) -> None:
        self._cache[name] = block

    def take(self, rows: np.ndarray | slice) -> "Rows":
        """Some of the rows, with their share of the blocks that are slow to compute."""
        known = {name: self[name][rows] for name in {"numbers"} | _SLOW_BLOCKS & self._cache.keys()}
        table = replace(self.table, numbers=self.table.numbers[:, :0]).take(rows)
        return Rows(table, self._blocks, self.states, known)


def sample(matrix: Matrix, limit: int = SAMPLE_ROWS) -> Matrix:
    """Enough rows to estimate scales and quantiles. Training rows arrive shuffled."""
    if isinstance(matrix, np.ndarray):
        limit = min(limit, max(500, _SAMPLE_CELLS // max(matrix.shape[1], 1)))
    return matrix[:limit]


def side_by_side(parts: list[Matrix]) -> sparse.csr_array:
    """Like `sparse.hstack`, which for one row takes longer than all the rest of a prediction."""
    if parts[0].shape[0] != 1:
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    values, columns, width = [], [], np.int64(0)
    for part in parts:
        is_dense = isinstance(part, np.ndarray)
        own = np.flatnonzero(part) if is_dense else part.indices
        values.append(part[0, own] if is_dense else part.data)
        columns.append(own + width)
        width += part.shape[1]
    cells = np.concatenate(values), np.concatenate(columns), [0, sum(map(len, values))]
    return sparse.csr_array(cells, shape=(1, width))


def row_chunks(n_rows: int, width: int) -> list[slice]:
    """Stretches of rows whose temporaries stay in the processor's cache."""
    step = max(16, 2**15 // max(width, 1))
    return [slice(first, first + step) for first in range(0, n_rows, step)]


def count_distinct(matrix: np.ndarray) -> np.ndarray:
    """Distinct values in each column, missing values aside."""
    ordered = np.sort(matrix, axis=0)
    return 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)


def column_quantiles(matrix: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Rising levels x columns, over finite values, and rounded so that none is one row's value.

    It takes one sort, where `nanquantile` loops over columns.
    """
    finite = np.isfinite(matrix)
    ordered, counts = np.sort(np.where(finite, matrix, np.nan), axis=0), finite.sum(axis=0)
    positions = np.rint(levels[:, None] * np.maximum(counts - 1, 0)).astype(int)
    return coarse_at(ordered, positions, counts)


def random_pairs(left: int, right: int, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `limit` distinct pairs of indices, as two rows."""
    chosen = rng.choice(left * right, min(limit, left * right), replace=False)
    return np.array(np.divmod(chosen, max(right, 1)))


def positions_in(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key stands among sorted ones, or -1."""
    if len(keys) > max(len(ordered) // 8, 500):  # enough to repay building a hash table
        return pd.Index(ordered).get_indexer(keys)
    if not len(ordered):
        return np.full(len(keys), -1)
    found = np.minimum(ordered.searchsorted(keys), len(ordered) - 1)
    return np.where(ordered[found] == keys, found, -1)


def no_columns(rows: Rows) -> np.ndarray:
    """Dense, as even an empty sparse matrix takes long to make beside one row's prediction."""
    return np.zeros((len(rows), 0), dtype=np.float32)
