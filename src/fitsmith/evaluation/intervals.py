"""Prediction intervals of one target, calibrated on out-of-fold errors.

This is normalised conformal prediction (Papadopoulos et al., 2002). Each error is divided by the
row's `Spread`, and the quantiles of the signed results give the two ends. They are taken apart for
low and high predictions, since errors are skewed differently near the ends of a target's range.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fitsmith.data import Table
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.evaluation.later_spread import fit_later_spread
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles
from fitsmith.evaluation.spread import Spread, fit_spread

_LOG_ODDS = np.linspace(-12, 12, 97)
"""Of the levels at which quantiles are stored."""
_ROWS_FOR_A_BAND, _MOST_BANDS = 500, 10
"""Bands of the prediction, each with its own quantiles. Fewer rows would make their tails noisy."""
_TAIL = 2.0
"""Past the rows, a tail is continued with the slope of this last stretch of log odds."""
_PILE = 0.003
"""An extreme value that this share of the rows have is a limit of the target."""
_USUAL_CEILINGS, _NEAR_CEILING = (1.0, 100.0), 0.97
"""Shares and percentages. Several targets must come this near, and none pass."""
_ROWS_FOR_BOUNDS = 30


@dataclass(frozen=True)
class Intervals:
    kind = "intervals"
    spread: Spread
    centres: np.ndarray
    """The middle prediction of each band."""
    quantiles: np.ndarray
    """Bands x levels, of the error in units of the spread."""
    lowest: float
    highest: float

    def __call__(self, predictions: np.ndarray, table: Table | None, coverage: float) -> np.ndarray:
        """Rows x 2. Each interval holds its prediction."""
        spread = self.spread(predictions, table)
        offsets = np.array([_ends(quantiles, coverage) for quantiles in self.quantiles]).T
        lower, upper = (
            predictions + spread * np.interp(predictions, self.centres, each) for each in offsets
        )
        lower = np.minimum(np.maximum(lower, self.lowest), predictions)
        return np.column_stack([lower, np.maximum(np.minimum(upper, self.highest), predictions)])

    def at_levels(self, levels: np.ndarray) -> np.ndarray:
        """`quantiles`, for these levels."""
        return np.array([np.interp(logit(levels), _LOG_ODDS, own) for own in self.quantiles])


def fit_intervals(
    y: np.ndarray,
    predictions: np.ndarray,
    weight: np.ndarray,
    table: Table | None = None,
    folds: np.ndarray | None = None,
    time: list[int] | None = None,
) -> Intervals:
    """From out-of-fold predictions. Rows whose errors are related must share one of the `folds`.

    `time` is set if validation went forward in time, as for `fit_later_spread`.
    """
    predictions = predictions.astype(float)
    errors, folds = y - predictions, np.arange(len(y)) if folds is None else folds
    given, forward = (predictions, table, weight, folds), time is not None
    spread, held_out = (
        fit_spread(abs(errors), *given) if time is None else fit_later_spread(errors, *given, time)
    )
    # Under a trend, a band of predictions would be one period with its own bias.
    most = 1 if forward else _MOST_BANDS
    count = int(np.clip(_effective_rows(weight) // _ROWS_FOR_A_BAND, 1, most))
    middles = pooled_quantiles(predictions, weight, np.linspace(0.05, 0.95, count))
    centres = np.unique(np.nan_to_num(middles))
    shares = (np.interp(predictions, centres, own) for own in np.eye(len(centres)))
    quantiles = np.array([_quantiles(errors / held_out, weight * share) for share in shares])
    return Intervals(spread, centres, quantiles, *_evident_bounds(y, weight, forward))


def _ends(quantiles: np.ndarray, coverage: float) -> np.ndarray:
    """Equal tails, unless that would leave out the prediction itself."""
    below = expit(np.interp(0, quantiles, _LOG_ODDS))
    first = np.clip((1 - coverage) / 2, below - coverage, below)
    return np.interp(logit(np.clip([first, first + coverage], 0, 1)), _LOG_ODDS, quantiles)


def _effective_rows(weight: np.ndarray) -> float:
    return float(weight.sum() ** 2 / (weight @ weight))


def _quantiles(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """At `_LOG_ODDS`. A new value is below the i-th of n with probability i / (n + 1)."""
    order = np.flatnonzero(weight)[np.argsort(values[weight > 0], kind="stable")]
    values, weight = values[order], weight[order] / weight.sum()
    new = 1 / _effective_rows(weight)
    odds = logit((np.cumsum(weight) - weight / 2 + new / 2) / (1 + new))
    inner = np.interp([odds[0] + _TAIL, odds[-1] - _TAIL], odds, values)
    below, above = np.maximum(np.abs(values[[0, -1]] - inner) / _TAIL, 0.5 * np.abs(values).mean())
    beyond = below * np.minimum(_LOG_ODDS - odds[0], 0) + above * np.maximum(
        _LOG_ODDS - odds[-1], 0
    )
    return np.interp(_LOG_ODDS, odds, values) + beyond


def _evident_bounds(y: np.ndarray, weight: np.ndarray, forward: bool) -> tuple[float, float]:
    """Zero, a usual ceiling, or a value at which rows pile up. None is one row's target.

    Later rows may well pass the extremes of earlier ones.
    """
    lowest, highest, least, most = -math.inf, math.inf, float(y.min()), float(y.max())
    if len(y) < _ROWS_FOR_BOUNDS:
        return lowest, highest
    if least >= 0:
        lowest = 0.0
        for ceiling in _USUAL_CEILINGS:
            near = np.count_nonzero(y >= ceiling * (1 if forward else _NEAR_CEILING))
            highest = ceiling if most <= ceiling and near >= COMMON_ROWS else highest
    elif most <= 0:
        highest = 0.0

    def piles_up(value: float) -> bool:
        share, count = float(np.average(y == value, weights=weight)), int(np.sum(y == value))
        return not forward and share >= _PILE and count >= COMMON_ROWS

    return least if piles_up(least) else lowest, most if piles_up(most) else highest
