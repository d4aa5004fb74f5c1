"""What a block of features is, and the cache that computes each one once."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from fitsmith.tables.table import Table

State = dict[str, Any]
"""JSON values, arrays and bytes: all that a model file can hold."""
Matrix = Any
"""A NumPy array or a SciPy CSR array."""

_SAMPLE_ROWS = 5000
_SAMPLE_CELLS = 1_000_000


class Block(Protocol):
    """Columns derived without the target. Saved models rely on `transform` never changing."""

    def fit(self, rows: "Rows", rng: np.random.Generator) -> State: ...

    def transform(self, state: State, rows: "Rows") -> Matrix: ...


class Rows:
    """A table and the blocks computed from it so far."""

    def __init__(
        self, table: Table, blocks: Mapping[str, Block], states: Mapping[str, State]
    ) -> None:
        self.table = table
        self.states = states
        self._blocks = blocks
        self._cache: dict[str, Matrix] = {}

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> Matrix:
        if name not in self._cache:
            self._cache[name] = self._blocks[name].transform(self.states[name], self)
        return self._cache[name]


def sample(matrix: Matrix, limit: int = _SAMPLE_ROWS) -> Matrix:
    """Enough rows to estimate scales and quantiles. Training rows arrive shuffled."""
    if isinstance(matrix, np.ndarray):
        limit = min(limit, max(500, _SAMPLE_CELLS // max(matrix.shape[1], 1)))
    return matrix[:limit]


def row_chunks(matrix: np.ndarray) -> list[slice]:
    """Stretches of rows whose temporaries stay in the processor's cache."""
    step = max(1, 2**15 // max(matrix.shape[1], 1))
    return [slice(first, first + step) for first in range(0, len(matrix), step)]


def count_distinct(matrix: np.ndarray) -> np.ndarray:
    """Distinct values in each column, gaps aside."""
    ordered = np.sort(matrix, axis=0)
    return 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)


def column_quantiles(matrix: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Levels x columns, over finite values. One sort, where `nanquantile` loops over columns."""
    finite = np.isfinite(matrix)
    ordered = np.sort(np.where(finite, matrix, np.nan), axis=0)
    last = np.maximum(finite.sum(axis=0) - 1, 0)
    positions = np.rint(levels[:, None] * last).astype(int)
    return np.nan_to_num(np.take_along_axis(ordered, positions, axis=0))


def random_pairs(left: int, right: int, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `limit` distinct pairs of indices, as two rows."""
    chosen = rng.choice(left * right, min(limit, left * right), replace=False)
    return np.array(np.divmod(chosen, max(right, 1)))
