"""From `fit`'s arguments, with several columns in `y`, to a problem that is ready to search."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from fitsmith.data import Target
from fitsmith.data.missing_codes import missing_code_notices
from fitsmith.data.targets import Targets
from fitsmith.estimators.leaks import MAX_CELLS, leak_notices
from fitsmith.estimators.rows import TrainingRows
from fitsmith.evaluation.duplicates import hash_columns
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.problem import ALL_ROWS
from fitsmith.evaluation.several import filled_in
from fitsmith.evaluation.trend import Trend
from fitsmith.runtime import clock
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.extrapolation import Extrapolation, Trends, without_outlying_dates
from fitsmith.tabular.preparation import problem_of
from fitsmith.tabular.several.problem import GivenTarget, JointProblem, with_common_inputs

_SCREENED_CELLS = 3 * MAX_CELLS
"""For the leak checks of all the targets together."""
_LEAKS_SHARE, _TRENDS_SHARE, _TRENDS_IN_TIME_SHARE = 0.1, 0.1, 0.35
"""Of the budget. Once it is spent, the remaining targets do without. Shuffled rows seldom need
a trend, and rows in time order often do."""


def for_one_target(budget: Budget, n_targets: int) -> Budget:
    """The budget in which one target would afford what these do, if most learners share fits."""
    return replace(budget, seconds=budget.seconds / math.sqrt(n_targets))


def prepare_targets(
    rows: TrainingRows,
    targets: Targets,
    y: np.ndarray,
    metrics: list[Metric],
    budget: Budget,
    seed: int,
) -> tuple[JointProblem, list[list[str]]]:
    """The problem, and each target's notices. The target of `rows` is the `strata`."""
    rows = without_outlying_dates(rows)
    rows = replace(rows, weight=rows.weight * ~np.isnan(y).all(axis=1))
    own = [_own_rows(rows, *each) for each in zip(targets.each, y.T, metrics, strict=True)]
    deadline = clock.now() + _LEAKS_SHARE * budget.seconds
    notices = [_notices(each, _SCREENED_CELLS / len(own), deadline) for each in own]
    share = _TRENDS_IN_TIME_SHARE if rows.timeline else _TRENDS_SHARE
    deadline = clock.now() + share * budget.seconds
    found: list[Trends] = []
    for each, its_notices in zip(own, notices, strict=True):
        has_time = clock.now() < deadline
        found.append(_trends(each, budget, seed, not found, has_time))
        if rows.timeline and each.task.is_regression and not has_time:
            its_notices.append("The budget left no time to look for a trend, so none is followed.")
    by_fold = {fold: with_common_inputs([each[fold] for each in found]) for fold in found[0]}
    given = [
        GivenTarget(
            name, each.task, each.metric, y[:, at], {f: t[1][at] for f, t in by_fold.items()}
        )
        for at, (name, each) in enumerate(zip(targets.names, own, strict=True))
    ]
    rows = replace(rows, hashes=hash_columns([rows.hashes, *y.T]), metric=metrics[0])
    common = {fold: trends[0] for fold, trends in by_fold.items()}
    problem = problem_of(rows, budget, seed, common, partial(JointProblem, given))
    return cast(JointProblem, problem), notices


def _own_rows(rows: TrainingRows, target: Target, y: np.ndarray, metric: Metric) -> TrainingRows:
    """As one target sees them: without weight where it is missing."""
    known = ~np.isnan(y)
    if not (weight := rows.weight * known).any():
        raise ValueError(f"Target {target.name!r} has no value in the rows that have weight.")
    filled = filled_in(y, target)
    shuffled = rows.shuffled[known[rows.shuffled]]
    return replace(rows, target=target, y=filled, metric=metric, weight=weight, shuffled=shuffled)


def _notices(rows: TrainingRows, cells: float, deadline: float) -> list[str]:
    known = rows.y[rows.weight > 0]
    if not np.ptp(known):
        return ["It has the same value in every row, which is then all that can be predicted."]
    notices = []
    if rows.task.is_regression:
        notices += missing_code_notices({str(rows.target.name): known}, "target")
    if clock.now() >= deadline:
        return [*notices, "The budget left no time to check whether a column gives it away."]
    time = rows.timeline.name if rows.timeline else None
    check = partial(leak_notices, rows.schema, rows.table, rows.y, rows.shuffled, rows.task, time)
    # What a small sample suspects is confirmed on the usual one.
    return notices + (check() if cells >= MAX_CELLS or check(cells) else [])


def _trends(
    rows: TrainingRows, budget: Budget, seed: int, is_first: bool, has_time: bool
) -> Trends:
    """Finding which parts of dates mislead takes several fits, so one target does it for all."""
    has_rows = len(rows.shuffled) and all(rows.weight[train].any() for train, _ in rows.splits)
    if has_rows and has_time:
        return Extrapolation(rows, budget, seed).trends(probing=is_first)
    return dict.fromkeys([*range(len(rows.splits)), ALL_ROWS], Trend())
