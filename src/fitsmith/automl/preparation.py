"""From what the user passed to `fit` to a problem that is ready to search."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np

from fitsmith.automl.plan import Budget, affordable_rows, cells_per_row, choose_splits
from fitsmith.evaluation.duplicates import copies_as_groups, hash_rows
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.splits import assign_parts, group_codes
from fitsmith.tables import Table

_CHARACTERS_PER_SECOND = 600_000
"""Of the budget. Reading that much text takes about a sixth of it."""


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weight = np.asarray(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must be numbers: {error}") from None
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one value for each of {n_rows:,} rows; got {weight.shape}."
        )
    if (bad := ~np.isfinite(weight) | (weight < 0)).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad.argmax() + 1} "
            f"has {weight[bad][0]}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero in every row.")
    return weight


def check_lengths(table: Sized, y: np.ndarray) -> None:
    if len(table) != len(y):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {len(table):,} and {len(y):,} rows."
        )


def prepare(
    X: Any,
    table: Table,
    y: np.ndarray,
    n_classes: int,
    metric: Metric,
    budget: Budget,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    cv: Any = None,
    seed: int = 0,
) -> tuple[Problem, list[str]]:
    """The problem, and what the user should know of how it was made."""
    weight, groups = row_weights(sample_weight, len(y)), group_codes(groups, len(y))
    if sample_weight is not None and not metric.weighted:
        raise ValueError(
            f"The metric {metric.name!r} must take sample_weight to score weighted rows."
        )
    rng = np.random.default_rng(seed)
    row_cells = cells_per_row(table, n_classes)
    if n_classes and len(np.unique(y[weight > 0])) < 2:
        raise ValueError("sample_weight leaves only one class. Classification needs two or more.")
    notices, hashes = [], hash_rows(table)
    if groups is None and (cv is None or isinstance(cv, Integral)):
        groups = copies_as_groups(table, hashes, y)
        if groups is not None:
            copies = len(y) - 1 - groups.max()
            notices.append(f"{copies:,} rows are copies of others, and were validated with them.")
    splits = choose_splits(cv, X, y, groups, row_cells, budget, rng)
    parts = assign_parts(splits, y, groups, rng)
    if (rows := affordable_rows(row_cells, budget)) < np.count_nonzero(weight):
        kept = rng.choice(np.flatnonzero(weight), int(rows), replace=False)
        weight = weight * np.bincount(kept, minlength=len(y))
        notices.append(
            f"The budget allowed for {len(kept):,} of the {len(y):,} rows, drawn at random."
        )
    characters = _CHARACTERS_PER_SECOND * budget.seconds
    problem = Problem(table, y, n_classes, weight, splits, parts, metric, seed, characters, hashes)
    return problem, notices
