"""The size of the errors to expect on later rows, where validation went forward in time.

Rows that are near in time err alike, so the validation periods are few pieces of evidence. The
spread is widened by how much they differ, and keeps growing if it grew through them.
"""

from dataclasses import replace

import numpy as np

from fitsmith.data import Table
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles
from fitsmith.evaluation.spread import Spread, Term, fit_spread

_PERIODS, _STRETCHES = 4, 8
"""Equal runs of rows: for cross-fitting and the widening, and finer ones for the growth."""
_FEWEST_ROWS = 5 * _STRETCHES
_DEVIATIONS = 0.75
"""Of widening. With the growth, this brought the mean coverage on later rows to what was asked."""
_MOST_GROWTH, _MOST_WIDENING = np.log(3), np.log(2)
"""A sharper change is more likely one event than a habit."""


def fit_later_spread(
    errors: np.ndarray,
    predictions: np.ndarray,
    table: Table | None,
    weight: np.ndarray,
    folds: np.ndarray,
    time: list[int],
) -> tuple[Spread, np.ndarray]:
    """Like `fit_spread`. `time` has the positions of the time column's parts among the numbers."""
    if table is None or not time or len(errors) < _FEWEST_ROWS:
        return fit_spread(errors, predictions, table, weight, folds)
    moments, numbers = table.numbers[:, time[0]], table.numbers.copy()
    numbers[:, time] = np.nan  # a date would only pick out the events of past periods
    ranks = np.argsort(np.argsort(moments, kind="stable"))
    periods, stretches = (ranks * count // len(ranks) for count in (_PERIODS, _STRETCHES))
    spread, held_out = fit_spread(
        errors, predictions, replace(table, numbers=numbers), weight, periods
    )
    first, last = pooled_quantiles(moments, weight, np.array([0.0, 1.0]))
    if not last > first or not (np.bincount(stretches, errors) > 0).all():
        return spread, held_out
    ages = (moments - last) / (last - first)
    growth = _growth(_means(ages, weight, stretches), _means(errors / held_out, weight, stretches))
    held_out = held_out * np.exp(growth * ages)
    # Each period was scaled by the other periods, which overstates how far it is from them all.
    coefficients = np.append(spread.coefficients, [growth * (1 - 1 / _PERIODS), 0])
    coefficients[0] += _DEVIATIONS * _widening(errors / held_out, weight, periods)
    # It grows for as long again as the validation lasted.
    ahead = Term("numbers", time[0], np.array([last, 2 * last - first]))
    return Spread([*spread.terms, ahead], coefficients), held_out


def _means(values: np.ndarray, weight: np.ndarray, runs: np.ndarray) -> np.ndarray:
    return np.bincount(runs, weight * values) / np.bincount(runs, weight)


def _growth(ages: np.ndarray, sizes: np.ndarray) -> float:
    """The slope of the log size, shrunk by its own noise. A fall is not relied on."""
    (slope, _), covariance = np.polyfit(ages, np.log(sizes), 1, cov=True)
    return min(slope**3 / (slope**2 + covariance[0, 0]), _MOST_GROWTH) if slope > 0 else 0.0


def _widening(sizes: np.ndarray, weight: np.ndarray, periods: np.ndarray) -> float:
    """The standard deviation of the periods' log sizes, beyond what their rows' noise explains."""
    means, shares = _means(sizes, weight, periods), weight / np.bincount(periods, weight)[periods]
    noise = np.bincount(periods, np.square(shares * (sizes / means[periods] - 1))).mean()
    return min(np.sqrt(max(np.log(means).var(ddof=1) - noise, 0)), _MOST_WIDENING)
