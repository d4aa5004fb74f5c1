"""Rows that are the same."""

import numpy as np
import pandas as pd
from pandas.util import hash_array

from fitsmith.tables import Table
from fitsmith.tables.features.blocks import count_distinct, row_chunks, sample


def hash_rows(table: Table) -> np.ndarray:
    salts = _salts(table.numbers.shape[1] + table.categories.shape[1])
    total = hash_columns([np.zeros(len(table)), *table.texts.T])
    for block in table.numbers, table.categories:
        salt, salts = np.split(salts, [block.shape[1]])
        for rows in row_chunks(*block.shape):
            total[rows] += hash_array(block[rows].ravel()).reshape(block[rows].shape) @ salt
    if (matrix := table.sparse) is not None:
        cells = hash_array(matrix.data.astype(float)) * _salts(matrix.shape[1])[matrix.indices]
        total += np.diff(np.cumsum(np.append(np.uint64(0), cells))[matrix.indptr])
    return total


def hash_columns(columns: list[np.ndarray]) -> np.ndarray:
    total = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        total = hash_array(total) + hash_array(column)
    return hash_array(total)


def distinct_rows(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and every row's place among those.

    If next to none of the first rows recur, all are taken to differ, which spares hashing them.
    """
    first = hash_rows(table.take(slice(len(table) // 8)))
    recur = len(pd.unique(first)) < 0.97 * len(first)
    places = pd.factorize(hash_rows(table))[0] if recur else np.arange(len(table))
    return _firsts(places), places


def copies_as_groups(table: Table, hashes: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Groups that keep a row with its copies, as oversampling or a careless join makes them.

    Rows of coarse columns recur by chance, in new data too, so those are not copies. Nor are
    rows that often differ in their targets, or a row that makes up much of the table.
    """
    codes = pd.factorize(hashes)[0]
    sizes = np.bincount(codes)
    copied = (sizes > 1) & (sizes <= max(10, len(y) / 50))
    if (sizes[copied] - 1).sum() < 0.02 * len(y):
        return None
    first = _firsts(codes)
    disagree = np.bincount(codes, y != y[first][codes]) > 0
    numbers = sample(table.numbers[first[:5000]])
    fine = (count_distinct(numbers) > len(numbers) / 4) & (np.nan_to_num(numbers) % 1 > 0).any(
        axis=0
    )
    if disagree[copied].mean() > 0.05 or fine.sum() < 2:
        return None
    return pd.factorize(np.where(copied[codes], codes, len(sizes) + np.arange(len(y))))[0]


def _firsts(codes: np.ndarray) -> np.ndarray:
    """Of codes that count up in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _salts(count: int) -> np.ndarray:
    return hash_array(np.arange(1, count + 1)) | np.uint64(1)
