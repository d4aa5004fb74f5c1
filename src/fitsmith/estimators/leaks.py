"""Columns that give the target away."""

import numpy as np
from scipy.stats import rankdata

from fitsmith.tables import Schema, Table
from fitsmith.tables.words import listing

_MAX_CELLS = 400_000
_FEWEST_ROWS = 30
_UNEXPLAINED = 0.08


def leak_notices(
    schema: Schema, table: Table, y: np.ndarray, shuffled: np.ndarray, n_classes: int
) -> list[str]:
    """Name the columns that alone predict the target almost perfectly.

    In a column's sorted order, such a column puts like targets side by side.
    """
    names = [*schema.number_sources, *schema.category_sources]
    rows = shuffled[: np.clip(_MAX_CELLS // max(len(names), 1), 100, 20_000)]
    y = y[rows]
    if len(y) < _FEWEST_ROWS or not names or np.ptp(y) == 0:
        return []
    columns = np.hstack([table.numbers[rows], table.categories[rows]])
    order = np.argsort(columns, axis=0, kind="stable")
    values = np.take_along_axis(np.nan_to_num(columns, nan=np.inf), order, axis=0)
    steps = values[1:] != values[:-1]
    # Where values recur, only rows with one value need agree: the order of levels is arbitrary.
    compared = ~steps | (steps.sum(axis=0) > len(y) / 8)
    if n_classes:
        counts = np.bincount(y)
        needed = np.where(compared.all(axis=0), np.count_nonzero(counts) - 1, 0)
        changes = ((np.diff(y[order], axis=0) != 0) & compared).sum(axis=0)
        by_chance = compared.sum(axis=0) * (1 - counts @ counts / len(y) ** 2)
        unexplained = np.where(
            by_chance > 4 * needed + 10, (changes - needed) / (by_chance + 1e-9), 1
        )
    else:
        ranks = rankdata(y)
        jumps = np.square(np.diff(ranks[order], axis=0)) * compared
        unexplained = 5 * jumps.sum(axis=0) / (2 * ranks.var() * compared.sum(axis=0))
    leaks = list(dict.fromkeys(names[i] for i in np.flatnonzero(unexplained < _UNEXPLAINED)))
    if not leaks:
        return []
    return [
        f"{'Each of ' * (len(leaks) > 1)}{listing(leaks, 5)} alone gives the target away. "
        "Leave out what is not known when predicting: the validation score relies on it."
    ]
