"""Folds: stratified, grouped, or from any splitter."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.runtime.threads import silence_warnings
from fitsmith.task import Task

Split = tuple[np.ndarray, np.ndarray]
"""Positions of training rows and of validation rows."""
MAX_CROSSFIT_FOLDS = 10
"""Each one takes another set of target means, so further folds are merged."""
_RARE = 10
"""If a class is this many times smaller than the largest, samples take more than its share."""
_CROSSFIT_FOLDS = 5
"""Where the validation folds cannot serve: there are too few, or they do not cover the rows."""
_HALVED_FROM_ROWS = 1000
"""Few validation folds are each halved for cross-fitting, if the halves are large enough."""
_ROWS_PER_MINORITY_ROW = 3
"""Beyond a few rows of the commonest class for each other row, more add little information."""


def assign_folds(
    y: np.ndarray, task: Task, groups: np.ndarray | None, k: int, rng: np.random.Generator
) -> np.ndarray:
    """A fold for each row, by dealing rows or whole groups in order of their targets."""
    if groups is None:
        shuffled = rng.permutation(len(y))
        order = shuffled[np.argsort(y[shuffled], kind="stable")]
        folds = np.empty(len(y), dtype=np.intp)
        # Each round of k is dealt in a new order, or the first fold would get the lowest values.
        rounds = rng.permuted(np.tile(np.arange(k), (-(-len(y) // k), 1)), axis=1)
        folds[order] = rounds.ravel()[: len(y)] if task.is_regression else np.arange(len(y)) % k
        return folds
    sizes = np.bincount(groups)
    # Groups of like size are dealt together, which evens out the folds.
    key = np.bincount(groups, y) / sizes
    order = np.lexsort((rng.random(len(sizes)), key, -(np.log2(sizes) // 2)))
    folds = np.empty(len(sizes), dtype=np.intp)
    folds[order] = np.arange(len(sizes)) % k
    return folds[groups]


def k_fold(
    y: np.ndarray,
    task: Task,
    groups: np.ndarray | None,
    k: int,
    rng: np.random.Generator,
    first_only: bool = False,
) -> list[Split]:
    """`k` folds, or as many as there are rows or groups."""
    units = len(y) if groups is None else groups.max() + 1
    if units < 2:
        what = "1 sample" if groups is None else "a single group"
        raise ValueError(f"Validation needs two rows or groups at least, but there is only {what}.")
    folds = assign_folds(y, task, groups, min(k, units), rng)
    wanted = range(1 if first_only else min(k, units))
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in wanted]


def from_splitter(cv: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    """The user's splits. A splitter that ignores groups is made to split the groups themselves."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a count of folds, a splitter or a list of splits; got {cv!r}."
        )
    given = cv
    if hasattr(cv, "split"):
        with silence_warnings():  # that groups are ignored: handled below
            given = list(cv.split(X, y) if groups is None else cv.split(X, y, groups))
    splits = _checked(given, len(y))
    if groups is None or not any(np.isin(groups[a], groups[b]).any() for a, b in splits):
        return splits
    if not hasattr(cv, "split") or hasattr(cv, "test_fold"):
        raise ValueError("A split in cv has rows of one group in both training and validation.")
    first_rows = np.unique(groups, return_index=True)[1]
    of_groups = _checked(cv.split(first_rows[:, None], y[first_rows]), len(first_rows))
    return [
        (np.flatnonzero(np.isin(groups, a)), np.flatnonzero(np.isin(groups, b)))
        for a, b in of_groups
    ]


def _checked(splits: Iterable[Any], n_rows: int) -> list[Split]:
    positions = np.arange(n_rows)
    try:
        checked = [(positions[np.asarray(a)], positions[np.asarray(b)]) for a, b in splits]
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"Each split in cv must be two lists of positions among {n_rows:,} rows: {error}"
        ) from None
    if not checked:
        raise ValueError("cv gave no splits. If it is a generator, it may have been used already.")
    if any(np.isin(valid, train).any() for train, valid in checked):
        raise ValueError("A split in cv has the same row in both training and validation.")
    return checked


def assign_crossfit_folds(
    splits: list[Split],
    y: np.ndarray,
    task: Task,
    groups: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each row's fold for cross-fitting target encoding, early stopping and blending."""
    validated = np.concatenate([valid for _, valid in splits])
    if len(splits) < 3 or not (np.bincount(validated, minlength=len(y)) == 1).all():
        return assign_folds(y, task, groups, _CROSSFIT_FOLDS, rng)
    folds = np.empty(len(y), dtype=np.intp)
    for fold, (_, valid) in enumerate(splits):
        folds[valid] = fold % MAX_CROSSFIT_FOLDS
    if len(splits) < _CROSSFIT_FOLDS and len(y) > _HALVED_FROM_ROWS:
        # Or a training row's target means would come from only one or two other folds.
        return 2 * folds + rng.integers(2, size=len(y))[slice(None) if groups is None else groups]
    return folds


def fold_masks(folds: np.ndarray) -> list[np.ndarray]:
    """From each row's fold, a mask of the rows of each fold."""
    return [folds == fold for fold in np.unique(folds)]


def sample_rows(y: np.ndarray, task: Task, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` positions among shuffled rows, and weights that make up for those left out.

    Each class gives its first rows, in proportion to the root of its size, so rare ones stay whole.
    """
    if task.is_regression:
        return np.arange(min(count, len(y))), np.ones(min(count, len(y)))
    sizes = np.bincount(y)
    if sizes[sizes > 0].min() > sizes.max() / _RARE:
        quotas = np.ceil(sizes * min(count / len(y), 1))
    else:
        scale = 0.0
        for _ in range(20):  # what small classes cannot take goes to the larger ones
            scale += (count - np.minimum(sizes, scale * sizes**0.5).sum()) / (sizes**0.5).sum()
        quotas = np.minimum(sizes, np.ceil(scale * sizes**0.5))
    order = np.argsort(y.astype(np.int16), kind="stable")
    rank = np.empty(len(y), dtype=np.intp)
    rank[order] = np.arange(len(y)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Each class is spread evenly through the sample, so that any prefix of it is stratified too.
    kept = np.flatnonzero(rank < quotas[y])
    kept = kept[np.argsort((rank[kept] + 0.5) / quotas[y[kept]], kind="stable")]
    return kept, (sizes / np.maximum(quotas, 1))[y[kept]]


def effective_rows(y: np.ndarray, task: Task) -> int:
    """The effective sample size, which is less than the rows if the classes are imbalanced."""
    return (
        len(y)
        if task.is_regression
        else min(len(y), _ROWS_PER_MINORITY_ROW * int(len(y) - np.bincount(y).max()))
    )


def group_codes(groups: Any, n_rows: int) -> np.ndarray | None:
    """Groups numbered in order of first appearance, which a time-ordered splitter relies on."""
    if groups is None:
        return None
    values = np.asarray(groups)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must have one value for each of {n_rows:,} rows; got {values.shape}."
        )
    codes = pd.factorize(values.ravel())[0]
    if (codes < 0).any():
        raise ValueError(f"groups is missing (NaN) in row {np.argmax(codes < 0) + 1}.")
    return codes
