"""What `quantiles=` changes in a fit: its last step, its budget and perhaps its metric."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitsmith.estimators.rows import TrainingRows
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.quantile_fitting import ValidatedRows, fit_quantiles
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.model import TableModel

_OUTLIERS, _SHARE_OF_OUTLIERS, _ROWS_FOR_OUTLIERS = 0.005, 0.8, 30
"""This share of the rows must have that share of the squared error. Prices and counts have less."""
_MOST_ROWS, _MOST_CELLS = 30_000, 3_000_000
_FIXED_SECONDS, _ROW_SECONDS = 0.05, 3e-5
_LARGEST_SHARE = 0.08
"""Of the budget. The trees lower the loss by a percent or two, and a longer search may do more."""
_FEWEST_ROWS = 1000
_CLOSING_SHARE = 0.25
"""Of the step's time, for the last batch of trees and for scoring."""


def resist_outliers(rows: TrainingRows) -> None:
    """Quantiles are built best on the mean, unless a few extreme targets would decide that."""
    y = rows.y[rows.weight > 0]
    distances = np.sort(np.abs(y - np.median(y)))
    distances = distances[distances > 0]
    if len(distances) < _ROWS_FOR_OUTLIERS:
        return
    squares, count = np.square(distances / distances[-1]), math.ceil(_OUTLIERS * len(distances))
    if squares[-count:].sum() > _SHARE_OF_OUTLIERS * squares.sum():
        rows.metric = resolve_metric("mae", None, y, None)
        rows.notices.append(
            "A few extreme targets would decide the mean and spoil the quantiles, so the metric "
            "is mae and predict gives the median. To predict the mean, set the metric to rmse."
        )


def seconds_for_quantiles(problem: Problem, budget: Budget) -> float:
    wanted = _FIXED_SECONDS + _ROW_SECONDS * min(len(problem), _MOST_ROWS)
    return min(wanted, _LARGEST_SHARE * budget.seconds)


def before_quantiles(problem: Problem, budget: Budget) -> Budget:
    return replace(budget, seconds=budget.seconds - seconds_for_quantiles(problem, budget))


def with_quantiles(
    conclude: Callable[[], TableModel],
    levels: list[float],
    problem: Problem,
    budget: Budget,
    time: list[int] | None,
) -> TableModel:
    model, seconds = conclude(), seconds_for_quantiles(problem, budget)
    found = model.out_of_fold
    assert found is not None
    # The problem's rows are in no order, so the first are a sample. Repeated folds count once.
    some = np.unique(found.rows, return_index=True)[1]
    most = min(seconds / _ROW_SECONDS, _MOST_CELLS / (problem.table.numbers.shape[1] + 1))
    some = some[: int(np.clip(most, _FEWEST_ROWS, _MOST_ROWS))]
    rows, weight = found.rows[some], found.weight[some]
    merged = np.bincount(found.given.places + 1, minlength=len(problem) + 1)[rows + 1]
    validated = ValidatedRows(
        problem.y[rows],  # exact, as a quantile may be one of the values
        found.predictions[some].astype(float),
        weight * (merged.sum() / weight.sum()),
        problem.as_read(rows),
        problem.crossfit_folds[rows],
    )
    model.quantiles = fit_quantiles(
        levels, validated, time, lambda: budget.left > _CLOSING_SHARE * seconds
    )
    model.settings["quantiles"] = levels  # an array is not plain data
    model.record["seconds"] = budget.elapsed
    return model
