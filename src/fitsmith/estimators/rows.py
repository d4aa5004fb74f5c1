"""From what the user passed to `fit` to typed columns, targets, weights and splits."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table, Target, check_lengths
from fitsmith.data.inputs import Input
from fitsmith.data.missing_codes import missing_code_notices
from fitsmith.estimators.entities import EntityCheck
from fitsmith.estimators.given_validation import (
    ValidationRows,
    check_scale,
    come_later,
    overlap_notices,
    read_validation,
)
from fitsmith.estimators.leaks import leak_notices
from fitsmith.estimators.model import TabularModel
from fitsmith.estimators.monotone import number_signs, read_monotone, without_codes
from fitsmith.estimators.plan import affordable_rows, cells_per_row, choose_splits
from fitsmith.estimators.refitting import kept_target
from fitsmith.estimators.time_column import checked_timeline, find_timeline
from fitsmith.estimators.validation import GivenRows
from fitsmith.estimators.weights import row_weights
from fitsmith.evaluation.copies import copies_as_groups, recounted, without_copies_in_training
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.duplicates import hash_columns, hash_rows
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.repeated_images import image_groups, seen_image_notices
from fitsmith.evaluation.splits import (
    MAX_CROSSFIT_FOLDS,
    Split,
    assign_crossfit_folds,
    group_codes,
    sample_rows,
)
from fitsmith.evaluation.timeline import Timeline
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.memory import in_use, size_in_words
from fitsmith.task import Task

_WORKING_BYTES = 100e6
"""The least free memory in which any fit can run."""
_ROW_BYTES = 120
"""The memory for a row's target, weight, hash and place in the splits."""
_FEWEST_PRIVATE_GROUPS = 10
"""Fewer groups are sites or years rather than people, and would make most categories rare."""
_FEATURES_SHARE = 0.45
"""Of the free memory, for the rows that workers share. They need the rest for their fits."""
_VALIDATION_ROWS, _VALIDATION_SHARE = 50_000, 0.1
"""Given validation rows are sampled only above both: a count, and a share of what is affordable."""
_ONLY_ENSEMBLES = "only AutoClassifier and AutoRegressor embed images"

EmbedImages = Callable[[Schema, Table, Any, int], tuple[Schema, Table]]
"""Takes X as well, and the count of validation rows, whose images are still to be read."""


@dataclass
class TrainingRows:
    """The training rows, in the user's order."""

    schema: Schema
    table: Table
    hashes: np.ndarray
    target: Target
    y: np.ndarray
    """Class codes, or values."""
    metric: Metric
    weight: np.ndarray
    """Zero for a row that is left out, by the user or for want of time."""
    splits: list[Split]
    crossfit_folds: np.ndarray
    notices: list[str]
    timeline: Timeline | None
    """Set if the splits validate forward in time."""
    shuffled: np.ndarray
    """The distinct rows that count, in an order that depends only on their contents."""
    given: GivenRows
    """With `validation`, it is of those rows."""
    monotone: dict[str, int] = field(default_factory=dict)
    validation: ValidationRows | None = None
    """If set, these are scored in place of the splits."""

    @property
    def signs(self) -> np.ndarray | None:
        """What `monotone` asks of learners for each number column, if anything."""
        signs = number_signs(self.monotone, self.schema)
        return signs if signs.any() else None

    @property
    def task(self) -> Task:
        return self.target.task


def read_rows(
    X: Any,
    y: Any,
    task_name: str,
    budget: Budget,
    *,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    cv: Any = None,
    time: Any = None,
    column_types: Any = None,
    seed: int = 0,
    monotone: Any = None,
    validation: Any = None,
    like: TabularModel | None = None,
    embed_images: EmbedImages | None = None,
) -> TrainingRows:
    """Check and read the arguments of `fit`, and split the rows as the budget allows.

    A refit reads them `like` the model before it.
    """
    kinds = like.schema if like else None
    schema, table = Schema.infer_and_read(
        X, column_types, _free_bytes(budget), kinds, budget.threads
    )
    name = str(getattr(y, "name", None) or "y")
    if like:
        target, y, metric = kept_target(like, y, metric)
    else:
        target = Target.infer(y, task_name)
        y = target.encode(y)
        metric = resolve_metric(metric, target.classes, y, target.order)
    check_lengths(table, y)
    if schema.image_sources and not like:
        if embed_images:
            schema, table = embed_images(schema, table, X, _count_rows(validation))
        else:
            schema, table = schema.without_images(table, _ONLY_ENSEMBLES)
    task = target.task
    monotone = read_monotone(monotone, schema, task)
    schema, table = without_codes(schema, table, monotone)
    weight, groups = row_weights(sample_weight, len(y)), group_codes(groups, len(y))
    given = GivenRows(np.arange(len(y)), weighted=bool(np.ptp(weight[weight > 0])))
    if sample_weight is not None and not metric.weighted:
        raise ValueError(
            f"The metric {metric.name!r} must take sample_weight to score weighted rows."
        )
    if task.is_classification and len(np.unique(y[weight > 0])) < 2:
        raise ValueError("sample_weight leaves only one class. Classification needs two or more.")
    notices = list(schema.notices)
    notices += [] if task.is_classification else missing_code_notices({name: y}, "target")
    rng, hashes = np.random.default_rng(seed), hash_rows(table)
    timeline = find_timeline(time, cv, X, column_types, schema, table)
    if timeline:
        timeline = timeline.among(weight > 0)
    has_own_splits = cv is not None and not isinstance(cv, Integral)
    is_ours_to_split = groups is None and not has_own_splits
    # A list of splits says where each row goes, copy or not.
    copies = None if isinstance(cv, Iterable) else copies_as_groups(table, hashes, y, task, seed)
    if copies is not None:
        schema, table = recounted(schema, table, copies)
        hashes, count = hash_rows(table), len(y) - 1 - copies.max()
        remark = [f"{count:,} rows are copies of others, and were kept from validating them."]
        notices += remark if validation is None else []
    if groups is not None and groups.max() + 1 >= _FEWEST_PRIVATE_GROUPS:
        schema, table = recounted(schema, table, groups)
        hashes = hash_rows(table)

    # Rows that are alike become one in each fold, which makes a table of few such rows cheap.
    distinct, row_cells = _shuffled(hashes, y, weight), cells_per_row(table, task)
    cells = min(1, MAX_CROSSFIT_FOLDS * len(distinct) / len(y)) * row_cells
    if validation is not None:
        most = max(_VALIDATION_ROWS, _VALIDATION_SHARE * affordable_rows(row_cells, budget))
        validation, remark = read_validation(
            validation, schema, target, metric, most, seed, budget.threads
        )
        check_scale(validation, y)
        notices += remark + overlap_notices(validation, hashes[weight > 0], y[weight > 0])
        given = validation.given
        if timeline and time == "auto" and not come_later(validation, schema, table, timeline.name):
            timeline = None
    if timeline:
        splits = choose_splits(cv, X, y, task, groups, timeline, cells, budget, rng)
        timeline, remark = checked_timeline(timeline, splits, y, time, has_own_splits)
        notices += [] if validation else remark
    if not timeline:
        if is_ours_to_split:
            groups, remark = image_groups(table, copies)
            notices += [] if validation else remark
        splits = choose_splits(cv, X, y, task, groups, None, cells, budget, rng)
    crossfit_folds = (
        timeline.crossfit_folds(hashes)
        if timeline and groups is None
        else assign_crossfit_folds(splits, y, task, groups, rng)
    )
    if copies is not None and not is_ours_to_split:
        splits = without_copies_in_training(splits, copies)
    if table.images is not None and validation:
        own, held_out = np.split(np.arange(len(y) + len(validation.y)), [len(y)])
        notices += seen_image_notices(table.followed_by(validation.table), [(own, held_out)])
    elif not timeline:
        notices += seen_image_notices(table, splits)
    limit, most = _most_rows(table, row_cells, budget)
    if most < len(distinct):
        counted = rng.permutation(np.flatnonzero(weight))
        kept, factors = sample_rows(y[counted], task, int(most))
        weight = weight * np.bincount(counted[kept], factors, minlength=len(y))
        notices.append(
            f"The {limit} allowed for {len(kept):,} of the {len(y):,} rows, drawn at random."
        )

    time_name = timeline.name if timeline else None
    notices += leak_notices(schema, table, y, distinct, task, time_name)
    distinct = distinct[weight[distinct] > 0]
    if is_ours_to_split and not validation:
        check = EntityCheck(schema, table, y, task, weight, metric, budget.seconds)
        notices += check.notices(X, distinct, time_name, seed)
    return TrainingRows(
        schema,
        table,
        hashes,
        target,
        y,
        metric,
        weight,
        splits,
        crossfit_folds,
        notices,
        timeline,
        distinct,
        given,
        monotone,
        validation,
    )


def _count_rows(validation: Any) -> int:
    with suppress(ValueError):  # reading them says what is wrong
        return 0 if validation is None else Input(validation[0]).n_rows
    return 0


def _free_bytes(budget: Budget) -> float:
    """The memory that a copy of the table may take."""
    free = budget.memory - in_use()
    if free < _WORKING_BYTES:
        raise ValueError(
            f"memory_limit is {size_in_words(budget.memory)}, and this process already holds "
            f"{size_in_words(budget.memory - free)}. Raise it by "
            f"{size_in_words(_WORKING_BYTES - free)} at least."
        )
    return free - _WORKING_BYTES / 2


def _most_rows(table: Table, row_cells: float, budget: Budget) -> tuple[str, float]:
    """Which limit is the tighter, and how many rows it allows."""
    limits = {
        "budget": affordable_rows(row_cells, budget),
        "memory limit": _rows_within(table, _FEATURES_SHARE * (budget.memory - in_use())),
    }
    return min(limits.items(), key=lambda limit: limit[1])


def _rows_within(table: Table, size: float) -> float:
    """In coarse steps, so that a rerun draws the same sample though its memory differs a little."""
    values = table.numbers.shape[1] + 3 * table.categories.shape[1]
    values += 0 if table.sparse is None else 100 + 12 * table.sparse.nnz / len(table)
    values += 0 if table.images is None else 2 * table.images[0].size
    rows = max(2048, size / (_ROW_BYTES + 4 * values))
    return float(2 ** (np.floor(2 * np.log2(rows)) / 2))


def _shuffled(hashes: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The distinct rows, in an order that depends only on their contents."""
    counted = np.flatnonzero(weight)
    keys = hash_columns([hashes[counted], y[counted]])
    return counted[np.unique(keys, return_index=True)[1]]
