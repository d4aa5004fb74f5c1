"""What a budget can afford: how many rows, and how many folds."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fitsmith.data import Table
from fitsmith.evaluation.splits import Split, effective_rows, from_splitter, k_fold
from fitsmith.evaluation.timeline import Timeline
from fitsmith.runtime.budget import Budget
from fitsmith.task import Task

FEWEST_CANDIDATES = 8
"""Tried on even the smallest table, so that the blend has several learners to draw on."""
_TEXT_WIDTH = 22
"""About how many dense features trees get from texts or from a sparse matrix."""
_MANY_ROWS = 4000
"""With more rows than this, few folds or a holdout still give a steady score."""
# Loads, in cells for each core-second of the budget. As they rise, trying more candidates is worth
# more than fitting each one more often.
_FIVE_FOLDS_ABOVE = 3000
_THREE_FOLDS_ABOVE = 8000
_HOLDOUT_ABOVE = 30_000
_HEAVY_ABOVE = 200_000
"""From this load, a fit on all rows is too slow for a trial, or to be repeated as a refit."""
_SAMPLE_ABOVE = 2_500_000
"""Cells for each second of the budget, above which only a sample of the rows is used."""
_MAX_VALIDATION_ROWS, _MAX_VALIDATION_CELLS = 40_000, 3_000_000
"""A larger holdout would hardly steady the score, and slows early stopping and blending."""
PERIODS, PERIODS_SHARE = 4, 0.4
"""Of time-ordered rows. More would validate models that have seen under 60% of the history."""
_NEW_CLASS_SHARE = 0.05
"""Of a period's rows, in classes that its model never saw."""
_LARGE_FROM_ROWS = 15_000
"""A smaller table keeps its usual portfolio, however short the budget."""
_TINY_ROWS, _SMALL_ROWS = 200, 1500
"""A tiny table cannot rank many candidates. A small one gains most from more folds."""
_ROWS_PER_CANDIDATE = 5
"""Each candidate can fit the validation rows' noise, so more rows allow more candidates."""
_UNTUNED_CANDIDATES = 20
"""A portfolio is fixed beforehand, so even a few rows of a rare class can bear all of it."""
_VALUES_PER_CANDIDATE, _LABELS_PER_CANDIDATE = 20, 40
"""Later candidates are tuned to the validation rows, so need more of them. A label says less."""
_FEWEST_SAMPLED_ROWS = 2000
"""No budget is so short that the table is cut to fewer."""
_SMALL_HOLDOUT_PARTS, _SMALL_HOLDOUT_ROWS = 13, 3000
"""Holding out one row in 13 loses too little to need a refit, if that leaves enough to score."""


def cells_per_row(table: Table, task: Task) -> float:
    """About what a row costs a round of boosting."""
    width = 10 + table.numbers.shape[1] + 1.5 * table.categories.shape[1]
    if table.texts.shape[1]:
        width += _TEXT_WIDTH
    if table.images is not None:
        width += _TEXT_WIDTH * table.images.shape[1]
    if table.sparse is not None:
        width += _TEXT_WIDTH + min(table.sparse.shape[1], 50 + table.sparse.nnz / len(table))
    # Trees sample the columns of a wide table, which also tend to be sparse.
    width = min(width, 10 * math.sqrt(width), 200 + width / 50)  # and a very wide one is screened
    # Trees pay for each class, so many classes are left to learners that do not.
    return width * (min(0.7 * task.n_classes, 8 + task.n_classes / 50) if task.is_multiclass else 1)


def is_large_for_budget(table: Table, task: Task, budget: Budget) -> bool:
    return _load(table, task, budget) > _HOLDOUT_ABOVE and len(table) > _LARGE_FROM_ROWS


def is_heavy(table: Table, task: Task, budget: Budget) -> bool:
    return _load(table, task, budget) > _HEAVY_ABOVE


def _load(table: Table, task: Task, budget: Budget) -> float:
    return len(table) * cells_per_row(table, task) / budget.core_seconds


def useful_candidates(y: np.ndarray, task: Task) -> int:
    """Choosing among more than this would only fit the validation rows' noise."""
    untuned = FEWEST_CANDIDATES + max(len(y) - _TINY_ROWS, 0) // _ROWS_PER_CANDIDATE
    if task.is_regression or task.has_several_targets:
        tuned = len(y) // _VALUES_PER_CANDIDATE
    else:
        tuned = effective_rows(y, task) // _LABELS_PER_CANDIDATE
    return max(min(untuned, _UNTUNED_CANDIDATES), tuned)


def affordable_rows(row_cells: float, budget: Budget) -> float:
    """More rows than this would leave no time to learn from them."""
    return max(_FEWEST_SAMPLED_ROWS, _SAMPLE_ABOVE * budget.seconds / row_cells)


def choose_splits(
    cv: Any,
    X: Any,
    y: np.ndarray,
    task: Task,
    groups: np.ndarray | None,
    timeline: Timeline | None,
    row_cells: float,
    budget: Budget,
    rng: np.random.Generator,
) -> list[Split]:
    if cv is not None and not isinstance(cv, Integral):
        return from_splitter(cv, X, y, groups)
    if cv is not None and cv < 2:
        raise ValueError(f"cv must be 2 folds or more; got {cv!r}.")
    folds, is_holdout = (int(cv), False) if cv else _affordable_folds(y, task, row_cells, budget)
    if timeline is None:
        return k_fold(y, task, groups, folds, rng, first_only=is_holdout)
    if is_holdout:
        return timeline.splits(1, 1 / folds, groups, rng)
    splits = timeline.splits(folds if cv else min(folds, PERIODS), PERIODS_SHARE, groups, rng)
    if task.is_regression:
        return splits
    return [split for split in splits if _knows_its_classes(y, *split)] or splits


def _knows_its_classes(y: np.ndarray, train: np.ndarray, valid: np.ndarray) -> bool:
    """The period in which a common class first appears makes every model look like the baseline."""
    return bool(np.isin(y[valid], y[train], invert=True).sum() <= _NEW_CLASS_SHARE * len(valid))


def _affordable_folds(
    y: np.ndarray, task: Task, row_cells: float, budget: Budget
) -> tuple[int, bool]:
    """How many shares to cut the rows into, and whether only one of them is validated."""
    rows = len(y)
    load = rows * row_cells / budget.core_seconds
    effective = effective_rows(y, task)
    width = math.prod(task.prediction_shape)
    validated = max(min(_MAX_VALIDATION_ROWS, _MAX_VALIDATION_CELLS // width), 2 * width)
    if rows > 5 * validated or (load > _HOLDOUT_ABOVE and effective > _MANY_ROWS):
        used = min(rows, affordable_rows(row_cells, budget))
        enough = used > _SMALL_HOLDOUT_PARTS * _SMALL_HOLDOUT_ROWS
        small = used > 5 * validated or (enough and load > _HEAVY_ABOVE)
        fewest = 20 if used > 5 * _MAX_VALIDATION_ROWS else _SMALL_HOLDOUT_PARTS
        return max(fewest, round(used / validated)) if small else 5, True
    if rows > _MANY_ROWS and load > _THREE_FOLDS_ABOVE:
        return 3, False
    many = rows > _TINY_ROWS and load < (
        _THREE_FOLDS_ABOVE if rows < _SMALL_ROWS else _FIVE_FOLDS_ABOVE
    )
    return 8 if many else 5, False
