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
_TEXT_WIDTH = 22
_MANY_ROWS = 4000
# Loads, in cells for each core-second of the budget. As they rise, trying more candidates is worth
# more than fitting each one more often.
_FIVE_FOLDS_ABOVE = 3000
_THREE_FOLDS_ABOVE = 8000
_HOLDOUT_ABOVE = 30_000
_HEAVY_ABOVE = 200_000
"""From here a fit on all rows is too dear to be a mere try, or to be repeated as a refit."""
_SAMPLE_ABOVE = 2_500_000
_MAX_VALIDATION_ROWS, _MAX_VALIDATION_CELLS = 40_000, 3_000_000
PERIODS, PERIODS_SHARE = 4, 0.4
"""Of time-ordered rows. More would validate models that have seen under 60% of the history."""
_SHARE_EACH, _NEW_CLASS_SHARE = 0.14, 0.05


def cells_per_row(table: Table, task: Task) -> float:
    """About what a row costs a round of boosting."""
    width = 10 + table.numbers.shape[1] + 1.5 * table.categories.shape[1]
    if table.texts.shape[1]:
        width += _TEXT_WIDTH
    if table.sparse is not None:
        width += _TEXT_WIDTH + min(table.sparse.shape[1], 50 + table.sparse.nnz / len(table))
    # Trees sample the columns of a wide table, which also tend to be sparse.
    width = min(width, 10 * math.sqrt(width), 200 + width / 50)  # and a very wide one is screened
    # Trees pay for each class, so many classes are left to learners that do not.
    return width * (min(0.7 * task.n_classes, 8 + task.n_classes / 50) if task.is_multiclass else 1)


def is_large_for_budget(table: Table, task: Task, budget: Budget) -> bool:
    return _load(table, task, budget) > _HOLDOUT_ABOVE and len(table) > 15_000


def is_heavy(table: Table, task: Task, budget: Budget) -> bool:
    return _load(table, task, budget) > _HEAVY_ABOVE


def _load(table: Table, task: Task, budget: Budget) -> float:
    return len(table) * cells_per_row(table, task) / budget.core_seconds


def useful_candidates(rows: int) -> int:
    """Choosing among more than this would only fit the validation rows' noise."""
    return FEWEST_CANDIDATES + max(rows - 200, 0) // 5


def affordable_rows(row_cells: float, budget: Budget) -> float:
    """More rows than this would leave no time to learn from them."""
    return max(2000, _SAMPLE_ABOVE * budget.seconds / row_cells)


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
    count = folds if cv else min(folds - 1, PERIODS)
    splits = timeline.splits(count, min(PERIODS_SHARE, _SHARE_EACH * count), groups, rng)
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
        # A thirteenth is little enough to do without a refit, if it is still 3,000 rows.
        small = used > 5 * validated or (used > 39_000 and load > _HEAVY_ABOVE)
        fewest = 20 if used > 5 * _MAX_VALIDATION_ROWS else 13
        return max(fewest, round(used / validated)) if small else 5, True
    if rows > _MANY_ROWS and load > _THREE_FOLDS_ABOVE:
        return 3, False
    many = rows > 200 and load < (_THREE_FOLDS_ABOVE if rows < 1500 else _FIVE_FOLDS_ABOVE)
    return 8 if many else 5, False
