"""The size of the errors to expect on later rows, where validation went forward in time.

Rows that are near in time err alike, so the validation periods are few pieces of evidence. The
spread is widened by how much they differ, keeps growing if it grew through them, and grows with the
time ahead if the target's level drifted away from the predictions.
"""

from dataclasses import replace

import numpy as np

from fitsmith.data import Table
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles
from fitsmith.evaluation.spread import Spread, Term, fit_spread

_PERIODS, _STRETCHES = 4, 8
"""Equal runs of rows: for cross-fitting and the widening, and finer ones for the growth."""
_FEWEST_ROWS = 5 * _STRETCHES
_DEVIATIONS = 0.3
"""Of widening. With growth and drift, it brought later rows' mean coverage to what was asked."""
_HORIZONS = np.linspace(0, 1, 5)
"""Times past the last row, in lengths of the validation. The spread grows no further."""
_VALIDATED_HORIZON = 0.15
"""How far a validation row is from its model's last training row, on average."""
_MOST_GROWTH, _MOST_WIDENING = np.log(3), np.log(2)
"""A sharper change is more likely one event than a habit."""


def fit_later_spread(
    signed: np.ndarray,
    predictions: np.ndarray,
    table: Table | None,
    weight: np.ndarray,
    folds: np.ndarray,
    time: list[int],
) -> tuple[Spread, np.ndarray]:
    """Like `fit_spread`, from signed errors. `time` has the places of the time column's numbers."""
    errors = np.abs(signed)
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
    # The variance of a random walk grows in proportion to the time.
    drift = _drift(signed / held_out, weight, stretches) * _HORIZONS / _VALIDATED_HORIZON
    # Each period was scaled by the other periods, which overstates how far it is from them all.
    logs = growth * (1 - 1 / _PERIODS) * _HORIZONS + np.log1p(drift) / 2
    coefficients = np.concatenate([spread.coefficients, np.diff(logs), [0]])
    coefficients[0] += _DEVIATIONS * _widening(errors / held_out, weight, periods)
    ahead = Term("numbers", time[0], last + _HORIZONS * (last - first))
    return Spread([*spread.terms, ahead], coefficients), held_out


def _means(values: np.ndarray, weight: np.ndarray, runs: np.ndarray) -> np.ndarray:
    return np.bincount(runs, weight * values) / np.bincount(runs, weight)


def _growth(ages: np.ndarray, sizes: np.ndarray) -> float:
    """The slope of the log size, shrunk by its own noise. A fall is not relied on."""
    (slope, _), covariance = np.polyfit(ages, np.log(sizes), 1, cov=True)
    return min(slope**3 / (slope**2 + covariance[0, 0]), _MOST_GROWTH) if slope > 0 else 0.0


def _drift(errors: np.ndarray, weight: np.ndarray, stretches: np.ndarray) -> float:
    """The share of the squared error that all rows of a stretch have in common."""
    means, noise = _means_and_noise(errors, weight, stretches)
    return max(np.mean(np.square(means) - noise), 0) / np.average(errors**2, weights=weight)


def _means_and_noise(
    values: np.ndarray, weight: np.ndarray, runs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each run's mean, and the variance that it would have if its rows were independent."""
    means, shares = _means(values, weight, runs), weight / np.bincount(runs, weight)[runs]
    return means, np.bincount(runs, np.square(shares * (values - means[runs])))


def _widening(sizes: np.ndarray, weight: np.ndarray, periods: np.ndarray) -> float:
    """The standard deviation of the periods' log sizes, beyond what their rows' noise explains."""
    means, noise = _means_and_noise(sizes, weight, periods)
    beyond = np.log(means).var(ddof=1) - np.mean(noise / np.square(means))
    return min(np.sqrt(max(beyond, 0)), _MOST_WIDENING)
