"""Copies of a row, as oversampling or a careless join makes them, told from chance matches.

Validating a row against its own copy flatters a model. Rows that match by chance will match new
rows too, so keeping those in one fold would hide what a model can rightly learn from them.
"""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from pandas.util import hash_array

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Category
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.evaluation.duplicates import first_rows, hash_columns, hash_rows
from fitsmith.evaluation.splits import Split
from fitsmith.task import Task

_FEWEST_COPIED = 5
"""So few repeated rows cannot move a score, however small the table is."""
_COPIED_SHARE = 0.02
"""Of a class's distinct rows. Fewer copies cannot move a score."""
_MOST_DISAGREEING = 0.1
"""Of what unrelated targets would give. Equal rows that disagree are separate observations."""
_LARGEST_GROUP = 0.1
"""Of the table. A row that is commoner still would make a fold of its own."""
_FEWEST_MULTIPLES = 15
"""Distinct rows whose counts share a divisor by chance less than once in 30,000 tables."""
_USUALLY_REPEATED = 0.25
"""Of a class's distinct rows. Doubling a class at random repeats over twice as many."""
_CROSSED_ROWS, _CROSSED_CELLS, _CROSSINGS = 1000, 200_000, 100
"""Limits on the rows, cells and crossings that estimate the chance of a match."""
_ROW_ID_SAMPLE = 1000
"""First rows, which rule out most columns as IDs before a whole column is checked."""


def copies_as_groups(
    table: Table, hashes: np.ndarray, y: np.ndarray, task: Task, seed: int
) -> np.ndarray | None:
    """Groups that keep each row with its copies, or None if there are none to speak of."""
    if (without_ids := _without_row_ids(table)) is not table:
        table, hashes = without_ids, hash_rows(without_ids)
    codes = pd.factorize(hashes)[0]
    sizes = np.bincount(codes)
    if (sizes > 1).sum() < _FEWEST_COPIED:
        return None
    first = first_rows(codes)
    classes = np.zeros(len(y), dtype=np.intp) if task.is_regression else y
    repeated = (sizes > 1) & (sizes <= max(10, _LARGEST_GROUP * len(y)))
    of_class = np.bincount(classes[first], repeated)
    shares = of_class / np.maximum(np.bincount(classes[first]), 1)
    # Oversampling copies one class only. Very many classes are counted together.
    share = max(repeated.mean(), shares[of_class >= _FEWEST_COPIED].max(initial=0))
    if share < _COPIED_SHARE:
        return None
    rng = np.random.default_rng(seed)
    chance = _chance_of_a_match(table, first, rng.permutation(np.flatnonzero(repeated[codes])), rng)
    disagree = np.bincount(codes, y != y[first][codes])[repeated] > 0
    targets = pd.factorize(y)[0]
    if_unrelated = 1 - (np.bincount(targets)[targets[first]] / len(y)) ** (sizes - 1)
    agree = disagree.sum() < (_MOST_DISAGREEING + chance) * if_unrelated[repeated].sum()
    if not (agree and share > 2 * chance):
        multiples = _multiples(hashes, y, classes)
        if multiples is not None or not _is_oversampled(hashes, classes):
            return multiples
    return pd.factorize(np.where(repeated[codes], codes, len(sizes) + np.arange(len(y))))[0]


def recounted(schema: Schema, table: Table, groups: np.ndarray) -> tuple[Schema, Table]:
    """With a category counted once in each group.

    Codes go by frequency, and would point to a copied class. And one person's name is no less
    private for being on several rows.
    """
    columns, codes = list(schema.columns), table.categories.copy()
    places = [at for at, column in enumerate(columns) if isinstance(column, Category)]
    for own, at in zip(codes.T, places, strict=True):
        column = cast(Category, columns[at])
        size = len(column.categories)
        counts = np.bincount(pd.unique(groups.astype(np.int64) * size + own) % size, minlength=size)
        order = np.lexsort((np.array(column.categories, dtype=object), -counts))
        own[:] = np.argsort(order)[own]
        categories = [column.categories[each] for each in order]
        n_common = int(np.count_nonzero(counts >= COMMON_ROWS))
        columns[at] = replace(column, categories=categories, n_common=n_common)
    return replace(schema, columns=columns), replace(table, categories=codes)


def _without_row_ids(table: Table) -> Table:
    """Copies that were numbered afterwards differ in that number alone."""
    head = table.numbers[:_ROW_ID_SAMPLE]
    ids = [
        position
        for position in np.flatnonzero((head == np.round(head)).all(axis=0))
        if len(np.unique(head[:, position])) == len(head)
        and len(pd.unique(table.numbers[:, position])) == len(table)
    ]
    if not ids or table.numbers.shape[1] + len(table.cardinalities) + table.texts.shape[1] < 4:
        return table
    return replace(table, numbers=np.delete(table.numbers, ids, axis=1))


def _chance_of_a_match(
    table: Table, distinct: np.ndarray, repeated: np.ndarray, rng: np.random.Generator
) -> float:
    """How often a new row would equal one of the table's.

    A new row is made from some columns of a repeated row and the rest of another. Columns that
    depend on each other give rows that cannot occur, so the crossing with most matches counts.
    """
    if table.sparse is not None:
        return float(table.sparse.nnz < 4 * len(table))  # a few flags in a row are coarse
    width = table.numbers.shape[1] + len(table.cardinalities) + table.texts.shape[1]
    if width < 2:
        return float(not _is_fine(table.take(distinct)))
    own = repeated[: np.clip(_CROSSED_CELLS // width, 50, _CROSSED_ROWS)]
    own = np.resize(own, max(len(own), min(_CROSSED_ROWS, _CROSSED_CELLS // width)))
    cells = [table.take(rows) for rows in (own, rng.integers(len(table), size=len(own)))]
    mine, theirs = (_cell_hashes(each) for each in cells)
    known = pd.Index(pd.unique(_cell_hashes(table.take(distinct), summed=True)))
    changes = theirs - mine
    columns = rng.permutation(width)[:_CROSSINGS]
    some = _cell_hashes(table.take(distinct[: len(own)]))
    with_dependants = [changes[:, _determined_by(some, column)].sum(axis=1) for column in columns]
    changes = np.column_stack([*with_dependants, np.cumsum(changes, axis=1)[:, columns]])
    crossed = mine.sum(axis=1, keepdims=True) + changes
    is_new = (changes != 0) & (crossed != theirs.sum(axis=1, keepdims=True))
    found = (known.get_indexer(crossed.ravel()) >= 0).reshape(crossed.shape) & is_new
    return float((found.sum(axis=0) / np.maximum(is_new.sum(axis=0), len(own) / 10)).max())


def _determined_by(cells: np.ndarray, column: int) -> np.ndarray:
    """The columns that are equal wherever this one is, as a city is with a postcode."""
    ordered = cells[np.argsort(cells[:, column])]
    same = ordered[1:] == ordered[:-1]
    return same[same[:, column]].all(axis=0)


def _cell_hashes(table: Table, summed: bool = False) -> np.ndarray:
    """Rows x columns, or their sums by row."""
    columns = enumerate([*table.numbers.T, *table.categories.T, *table.texts.T])
    hashed = (hash_array(hash_array(column) + np.uint64(at)) for at, column in columns)
    return np.asarray(sum(hashed)) if summed else np.column_stack(list(hashed))


def _is_fine(distinct: Table) -> bool:
    """Whether a lone column holds sentences, or numbers that leave most of their grid empty."""
    if distinct.texts.shape[1]:
        return True
    steps = np.diff(np.sort(distinct.numbers[np.isfinite(distinct.numbers)]))
    return len(steps) > 0 and np.median(steps) > 10 * steps.min()


def _is_oversampled(hashes: np.ndarray, classes: np.ndarray) -> bool:
    """By chance, the rows of a smaller class recur less often than the largest's, not far more."""
    codes = pd.factorize(hash_columns([hashes, classes]))[0]
    owners = classes[first_rows(codes)]
    distinct, repeated = np.bincount(owners), np.bincount(owners, np.bincount(codes) > 1)
    shares = repeated / np.maximum(distinct, 1)
    usual = max(shares[distinct.argmax()], _USUALLY_REPEATED)
    return bool((shares[repeated >= _FEWEST_MULTIPLES] > 2 * usual).any())


def without_copies_in_training(splits: list[Split], copies: np.ndarray) -> list[Split]:
    """For splits that had to follow the user's groups or splitter."""
    return [(train[~np.isin(copies[train], copies[valid])], valid) for train, valid in splits]


def _multiples(hashes: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """Among chance matches, a class that was repeated whole still shows: by a common divisor."""
    codes = pd.factorize(hash_columns([hashes, y]))[0]
    sizes, owners = np.bincount(codes), classes[first_rows(codes)]
    times = np.zeros(classes.max() + 1, dtype=np.intp)
    np.gcd.at(times, owners, sizes)
    # Equal counts throughout are a designed grid, with its replicates.
    is_varied = np.bincount(owners, sizes > times[owners]) > 0
    times[(np.bincount(owners) < _FEWEST_MULTIPLES) | ~is_varied] = 1
    if (times == 1).all():
        return None
    occurrence = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return pd.factorize(hash_columns([codes, occurrence // times[classes]]))[0]
