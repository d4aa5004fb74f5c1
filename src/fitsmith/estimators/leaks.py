"""Columns that give the target away, wholly or nearly."""

import numpy as np
from scipy.stats import rankdata

from fitsmith.data import Schema, Table
from fitsmith.data.features.blocks import column_quantiles, count_distinct
from fitsmith.data.words import listing
from fitsmith.task import Task

MAX_CELLS = 400_000
"""The check runs on a sample of this size, so that it is quick beside any budget."""
_FEWEST_ROWS = 30
"""With fewer, an ordinary column may predict the target by chance."""
_UNEXPLAINED = 0.08
"""The share of the target's variation that a leak may leave."""
_CORRUPTED = 0.1
"""The share of a regression's largest steps that are put down to a few wrong cells."""
_AUC, _BALANCED_ACCURACY = 0.983, 0.955
"""Just above the best legitimate columns of the benchmark tables, such as a tumour's size."""
_FEWEST_OF_A_CLASS = 15
"""With fewer rows of a class, a column may separate it by chance."""
_FILLED_IN_CLASS, _FILLED_ELSEWHERE = 0.5, 0.02
"""Of the class's rows, and of the filled cells, for a column that belongs to one class."""
_FEW_CLASSES, _SEVERAL_CLASSES = 6, 12
"""Past the first, a count that marks one class is ordinary. Past the second, any column is."""
_MAX_SCREENED_COLUMNS = 20
"""Only the columns with the best AUC get the slower, exact check."""


def leak_notices(
    schema: Schema,
    table: Table,
    y: np.ndarray,
    shuffled: np.ndarray,
    task: Task,
    time: str | None,
    cells: float = MAX_CELLS,
) -> list[str]:
    """Name the columns that alone predict the target almost perfectly."""
    names = [*schema.number_sources, *schema.category_sources, *schema.text_sources]
    count = int(np.clip(cells // max(len(names), 1), 100, 20_000))
    rows = shuffled[:count]
    if len(rows) < _FEWEST_ROWS or not names or np.ptp(y[shuffled]) == 0:
        return []
    columns = _as_numbers(table, rows)
    if task.is_classification:
        leaking = _sorts_classes(columns, y[rows])
        if task.n_classes <= _SEVERAL_CLASSES:
            # A rare class would have too few rows in a plain sample.
            rows = np.concatenate(
                [shuffled[y[shuffled] == c][:count] for c in range(task.n_classes)]
            )
            weight = np.maximum(np.bincount(y[shuffled]) / count, 1)[y[rows]]
            columns = _as_numbers(table, rows)
            is_count = np.arange(len(names)) < table.numbers.shape[1]
            is_count &= np.isfinite(columns).all(axis=0) & (task.n_classes > _FEW_CLASSES)
            leaking |= _belongs_to_a_class(columns, y[rows], weight) & ~is_count
            if task.is_binary:
                leaking |= _separates(columns, y[rows] == 1, table.numbers.shape[1])
    else:
        leaking = _sorts_values(columns, y[rows])
    leaks = list(dict.fromkeys(names[i] for i in np.flatnonzero(leaking) if names[i] != time))
    if not leaks:
        return []
    return [
        f"{'Each of ' * (len(leaks) > 1)}{listing(leaks, 5)} alone gives the target away. "
        "Leave out what is not known when predicting: the validation score relies on it."
    ]


def _as_numbers(table: Table, rows: np.ndarray) -> np.ndarray:
    """A missing number sorts last, and a text counts only as filled in or not."""
    numbers = np.where(np.isnan(values := table.numbers[rows]), np.inf, values)
    return np.hstack([numbers, table.categories[rows], table.texts[rows] != ""])


def _neighbours(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's sorted order, and which neighbours in it should have like targets."""
    order = np.argsort(columns, axis=0, kind="stable")
    values = np.take_along_axis(columns, order, axis=0)
    steps = values[1:] != values[:-1]
    # Where values recur, only rows with one value need agree: categories have no order.
    compared = ~steps | (steps.sum(axis=0) > len(columns) / 8)
    return order, compared & _are_checked(values)[1:]


def _are_checked(columns: np.ndarray) -> np.ndarray:
    """The cells that count. A column that is mostly filled in is checked only in those rows."""
    known = np.isfinite(columns)
    return known | (known.mean(axis=0) < 0.5)


def _sorts_classes(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    order, compared = _neighbours(columns)
    counts = np.bincount(y)
    is_continuous = count_distinct(columns) > len(columns) / 8
    needed = np.where(is_continuous, np.count_nonzero(counts) - 1, 0)
    changes = ((np.diff(y[order], axis=0) != 0) & compared).sum(axis=0)
    by_chance = compared.sum(axis=0) * (1 - counts @ counts / len(y) ** 2)
    return (by_chance > 4 * needed + 10) & (changes - needed < _UNEXPLAINED * by_chance)


def _sorts_values(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    order, compared = _neighbours(columns)
    ranks = rankdata(y)
    jumps = np.square(np.diff(ranks[order], axis=0)) * compared
    by_chance = np.square(np.diff(ranks))  # the rows are shuffled
    plain = 5 * jumps.sum(axis=0) < _UNEXPLAINED * by_chance.mean() * compared.sum(axis=0)
    (usual,) = column_quantiles(np.where(compared, jumps, np.nan), np.array([1 - _CORRUPTED]))
    return plain | (20 * usual < _UNEXPLAINED * np.quantile(by_chance, 1 - _CORRUPTED))


def _belongs_to_a_class(columns: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Columns that have one value, such as empty or zero, except in most rows of a single class."""
    found = np.zeros(columns.shape[1], dtype=bool)
    for label in np.flatnonzero(np.bincount(y) >= _FEWEST_OF_A_CLASS):
        own = y == label
        if (~own).sum() >= _FEWEST_OF_A_CLASS:
            others = columns[~own]
            blank = np.partition(others, len(others) // 2, axis=0)[len(others) // 2]
            filled = columns != blank
            elsewhere = weight[~own] @ filled[~own]
            found |= (
                (filled[own].mean(axis=0) >= _FILLED_IN_CLASS)
                & (filled[own].sum(axis=0) >= _FEWEST_OF_A_CLASS)
                & (elsewhere <= _FILLED_ELSEWHERE * np.minimum(weight @ filled, weight @ ~own))
            )
    return found


def _separates(columns: np.ndarray, positive: np.ndarray, n_numbers: int) -> np.ndarray:
    """Columns that all but separate two classes, by a threshold or by category."""
    found = np.zeros(columns.shape[1], dtype=bool)
    if min(positive.sum(), (~positive).sum()) < _FEWEST_OF_A_CLASS:
        return found
    scores = columns.copy()
    for position in range(n_numbers, columns.shape[1]):
        scores[:, position] = _cross_fitted(columns[:, position].astype(np.intp), _shares(positive))
    separation = np.abs(_shares(positive) @ rankdata(scores, axis=0))
    for position in np.argsort(-separation)[:_MAX_SCREENED_COLUMNS]:
        rows = _are_checked(scores[:, position])
        own, labels = scores[rows, position], positive[rows]
        if min(labels.sum(), (~labels).sum()) >= _FEWEST_OF_A_CLASS:
            auc = 0.5 + abs(_shares(labels) @ rankdata(own)) / len(own)
            by_value = np.bincount(np.unique(own, return_inverse=True)[1], _shares(labels))
            balanced_accuracy = (1 + np.abs(np.cumsum(by_value)).max()) / 2
            found[position] = auc >= _AUC or balanced_accuracy >= _BALANCED_ACCURACY
    return found


def _shares(positive: np.ndarray) -> np.ndarray:
    """Each row's share of its class, negative for the negative class."""
    return np.where(positive, 1 / positive.sum(), -1 / (~positive).sum())


def _cross_fitted(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the mean of the values of its category in the other half of the rows."""
    half = np.arange(len(codes)) % 2
    size = 2 * codes.max() + 2
    sums, mass = (np.bincount(2 * codes + half, each, size) for each in (values, np.abs(values)))
    return (sums / (mass + 1e-12))[2 * codes + 1 - half]
