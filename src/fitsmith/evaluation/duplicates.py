"""Rows that are the same."""

import numpy as np
import pandas as pd
from pandas.util import hash_array

from fitsmith.data import Table
from fitsmith.data.features.blocks import row_chunks

_MOSTLY_DISTINCT = 0.97
"""With more distinct rows than this share, predicting each only once saves too little."""


def hash_rows(table: Table) -> np.ndarray:
    salts = _salts(table.numbers.shape[1] + table.categories.shape[1])
    images = () if table.images is None else hash_images(table.images).T
    total = hash_columns([np.zeros(len(table)), *table.texts.T, *images])
    for block in table.numbers, table.categories:
        salt, salts = np.split(salts, [block.shape[1]])
        for rows in row_chunks(*block.shape):
            total[rows] += hash_array(block[rows].ravel()).reshape(block[rows].shape) @ salt
    if (matrix := table.sparse) is not None:
        cells = hash_array(matrix.data.astype(float)) * _salts(matrix.shape[1])[matrix.indices]
        total += np.diff(np.cumsum(np.append(np.uint64(0), cells))[matrix.indptr])
    return total


def hash_images(vectors: np.ndarray) -> np.ndarray:
    """One for each vector along the last axis."""
    return np.einsum("...i,i", vectors.view(np.uint32), _salts(vectors.shape[-1]))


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
    recur = len(pd.unique(first)) < _MOSTLY_DISTINCT * len(first)
    places = pd.factorize(hash_rows(table))[0] if recur else np.arange(len(table))
    return first_rows(places), places


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Of codes that count up in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _salts(count: int) -> np.ndarray:
    return hash_array(np.arange(1, count + 1)) | np.uint64(1)
