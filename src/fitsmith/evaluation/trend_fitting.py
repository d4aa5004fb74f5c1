"""Finding plain trends, in the partial residuals of an additive model (Larsen and McCleary, 1972).

A trend is plain if it is nearly straight, or at least never turns back. What carries on is the
slope near the end of the range, so an effect that has levelled off stays level.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.stats import rankdata

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Date
from fitsmith.data.privacy import COMMON_ROWS, coarse_range
from fitsmith.evaluation.trend import Line, Trend

SAMPLE_ROWS = 3000
"""Enough to fit a few slopes, and quick beside the search."""
_FEWEST_ROWS, _ROWS_PER_COLUMN, _MOST_COLUMNS, _SCREENED_COLUMNS = 24, 20, 16, 2000
"""Limits that keep the additive model well determined and quick to fit."""
_MOST_CATEGORIES, _MOST_FLAGS = 8, 20
"""Categorical columns that the model controls for, and the commonest categories of each."""
_SEGMENTS, _FEWEST_SEGMENTS = 6, 3
"""Of each column's piecewise-linear effect. With fewer than the second, no shape can be told."""
_SIGNIFICANT = 5
"""Standard errors, for the slope. Rows near in time are alike, which makes two far too few."""
_LEAST_SHARE = 0.01
"""Of the target's variance, for a trend that is worth carrying on."""
_STRAIGHT = 0.93
"""The line's share of a column's whole effect."""
_SAME_COLUMN = 0.97
"""A correlation from which two columns cannot be told apart, so the first takes the effect."""
_FOLLOWS_TIME = 0.7
"""The same for time, which a year or a counter would turn into a sawtooth."""
_STEPS, _SIGNIFICANT_DRIFT = 12, 3.5
"""Stretches of time, and standard errors for their mean step. One walk in fifty reaches that."""
_RECENT_OVER_USUAL = 2.5
"""Bounds the later half's slope by the whole history's, as a surge seldom lasts."""
_SHRINKAGE = 3.0
"""For a drift that is likely but not sure (James and Stein, 1961). Most walks then get none."""
_YEAR = 365.25
_SEASONS_FROM, _HARMONICS = 1.3 * _YEAR, np.arange(1, 4)
"""A yearly cycle is modelled once it has begun to repeat, with this many harmonics."""
_SEASONS_CERTAIN_FROM = 2.5 * _YEAR
"""Over a longer history, a cycle cannot be mistaken for a curve that has levelled off."""
_WITHOUT_SEASONS = 0.85
"""Of the seasonal model's error. A free curve always fits a little better."""
_ONE_WAY = 0.7
"""A curve's net change, as a share of all its rises and falls."""
_TIED, _TIED_ROWS, _REACH_IF_TIED = 0.7, 500, 0.5
"""A column with this correlation to another seldom moves far alone, unless it was mistyped."""
_REACH = 2.0
"""How far a trend carries on, as a multiple of the column's effect over the training range."""
_PILED = 0.02
"""The share of rows at the target's extreme that shows it to be a bound, as a rating's is."""
_CLEARLY_LOWER = 0.98
"""Of an additive trend's error, which a proportional one must beat to be preferred."""
_SLOWING = 0.6
"""Of the outer third's slope, under which only the last segment's counts."""
_LEVELLED = 0.3
"""Of the slope further in, under which an effect has levelled off."""


@dataclass(frozen=True)
class TrendFinder:
    table: Table
    y: np.ndarray
    weight: np.ndarray
    parts: list[str]
    """For each number column, the part of a date that it is, or the empty string."""
    time: int | None
    """The number column that the rows are validated along."""
    proportional: bool
    """Whether the metric needs a positive target to stay positive."""

    def fit(self, rows: np.ndarray) -> Trend:
        """`rows` are the training rows, in a random order."""
        some = rows[:SAMPLE_ROWS]
        if len(some) < _FEWEST_ROWS or not self.parts or np.ptp(self.y[some]) == 0:
            return Trend()
        unit = np.ptp(self.y[some])  # squares of the values themselves may overflow
        y, weight = self.y[some] / unit, self.weight[some] / self.weight[some].mean()
        columns = self._relevant_columns(some)
        models = [self._additive_model(some, columns, y, weight, seasonal=True)]
        if any(self._has_seasons(column, some) for column in columns):
            # Over a year or two, a line with seasons can mimic a step or an S-curve.
            models.append(self._additive_model(some, columns, y, weight, seasonal=False))
        errors = [weight @ np.square(residuals) for _, residuals, _ in models]
        is_free = errors[-1] < _WITHOUT_SEASONS * errors[0] or (
            errors[-1] < 2 * errors[0] and self._has_settled(columns[0], some, models[-1][0][0])
        )
        effects, residuals, design = models[-1 if is_free else 0]
        lines: list[Line] = []
        for column, effect in zip(columns, effects, strict=True):
            values = self.table.numbers[some, column]
            known = np.isfinite(values)
            given = values[known], (effect + residuals)[known], weight[known]
            is_time = self._is_time(column) and not any(line.throughout for line in lines)
            find = _slopes_in_time if is_time else _plain_slopes
            if any(slopes := find(*given, _LEAST_SHARE * y.var())):
                is_tied = not is_time and self._is_tied(column, columns, some)
                reach = (_REACH_IF_TIED if is_tied else _REACH) * np.ptp(effect)
                below, above, most = (float(each * unit) for each in (*slopes, reach))
                lines.append(Line(column, *self.span(column, rows), below, above, is_time, most))
        floor, ceiling = _bounds(self.y[rows])
        trend = Trend(lines, floor=floor, ceiling=ceiling)
        return self._with_form(trend, some, design, weight)

    def span(self, column: int, rows: np.ndarray) -> tuple[float, float]:
        values = self.table.numbers[rows, column]
        values = values[np.isfinite(values)]
        return coarse_range(values) if len(values) else (0.0, 0.0)

    def _is_time(self, column: int) -> bool:
        return self.parts[column] == "time" if self.time is None else column == self.time

    def _is_tied(self, column: int, columns: list[int], rows: np.ndarray) -> bool:
        others = [each for each in columns if each != column]
        ranks = _unit_ranks(self.table.numbers[rows[:_TIED_ROWS, None], [column, *others]])
        return bool((np.abs(ranks[:, 0] @ ranks[:, 1:]) > _TIED).any())

    def _has_seasons(self, column: int, rows: np.ndarray) -> bool:
        """Whether it is a date whose yearly cycle has come round again."""
        return self.parts[column] == "time" and np.ptp(self.span(column, rows)) >= _SEASONS_FROM

    def _has_settled(self, column: int, rows: np.ndarray, effect: np.ndarray) -> bool:
        """Whether a curve went one way and then levelled off, as seasons seldom make it."""
        if np.ptp(self.span(column, rows)) > _SEASONS_CERTAIN_FROM:
            return False
        ordered = effect[np.argsort(self.table.numbers[rows, column])]
        steps = np.diff(ordered[np.linspace(0, len(ordered) - 1, _SEGMENTS + 1).astype(int)])
        is_one_way = abs(steps.sum()) > _ONE_WAY * np.abs(steps).sum()
        return bool(is_one_way and abs(steps[-1]) < _LEVELLED * abs(steps.mean()))

    def _relevant_columns(self, rows: np.ndarray) -> list[int]:
        """Time first, then the quantities that follow the target most closely."""
        pool = [at for at, part in enumerate(self.parts) if part in ("", "time", "hour")]
        pool = pool[:_SCREENED_COLUMNS]
        rows = rows[: max(300, 100_000 // max(len(pool), 1))]
        ranks = _unit_ranks(
            np.column_stack([self.table.numbers[rows[:, None], pool], self.y[rows]])
        )
        merits = np.abs(ranks[:, -1] @ ranks[:, :-1]) + [self._is_time(at) for at in pool]
        chosen: list[int] = []
        for at in np.argsort(-merits)[: min(_MOST_COLUMNS, 2 + len(rows) // _ROWS_PER_COLUMN)]:
            limits = [_FOLLOWS_TIME if self._is_time(pool[c]) else _SAME_COLUMN for c in chosen]
            if (np.abs(ranks[:, at] @ ranks[:, chosen]) < limits).all():
                chosen.append(at)
        return [pool[at] for at in chosen]

    def _additive_model(
        self,
        rows: np.ndarray,
        columns: list[int],
        y: np.ndarray,
        weight: np.ndarray,
        seasonal: bool,
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Each column's effect beside seasons and categories, the residuals and the design."""
        numbers, blocks, others = self.table.numbers, [], [np.ones((len(rows), 1))]
        for column in columns:
            values = numbers[rows, column]
            count = _STEPS if self._is_time(column) else _SEGMENTS
            if seasonal and self._has_seasons(column, rows):
                # Time bends at most once a year, or its bends would compete with the seasons.
                count = min(int(np.ptp(self.span(column, rows)) / _YEAR), _STEPS)
                angles = np.nan_to_num(values)[:, None] * (2 * math.pi / _YEAR) * _HARMONICS
                others += [np.sin(angles), np.cos(angles)]
            blocks.append(_ramps(values, count)[0])
            others.append(np.isnan(values)[:, None])
        days = [numbers[rows, at] for at, part in enumerate(self.parts) if part == "weekday"]
        flags = np.arange(min(_MOST_FLAGS, len(rows) // _ROWS_PER_COLUMN))
        for codes in [*days, *self.table.categories[rows, :_MOST_CATEGORIES].T]:
            others.append(codes[:, None] == flags)
        design = np.hstack([*blocks, *others], dtype=float)
        slopes = _least_squares(design, y - y.mean(), weight)[0]
        own = np.split(slopes, np.cumsum([block.shape[1] for block in blocks], dtype=int))
        effects = [block @ each for block, each in zip(blocks, own, strict=False)]
        return effects, y - y.mean() - design @ slopes, design

    def _with_form(
        self, trend: Trend, rows: np.ndarray, design: np.ndarray, weight: np.ndarray
    ) -> Trend:
        """A trend adds to the other columns' effects, or multiplies them if that fits better."""
        y = self.y[rows]
        change = trend.change({at: self.table.numbers[rows, at] for at in trend.columns})
        if change is None:
            return trend
        level = float(np.average(y - change, weights=weight))
        if trend.floor < 0 or level <= 0:
            return replace(trend, lines=[]) if self.proportional else trend
        scaled = replace(trend, level=level)

        def error(form: Trend) -> float:
            fitted = design @ _least_squares(design, form.remove(y, change) / level, weight)[0]
            return float(weight @ np.square((y - form.restore(fitted * level, change)) / level))

        is_better = change.any() and error(scaled) < _CLEARLY_LOWER * error(trend)
        return scaled if self.proportional or is_better else trend


def parts_of_dates(schema: Schema) -> list[str]:
    return [
        part
        for column in schema.columns
        for part in (column.parts if isinstance(column, Date) else [""] * column.n_numbers)
    ]


def _plain_slopes(
    values: np.ndarray, effect: np.ndarray, weight: np.ndarray, least_variance: float
) -> tuple[float, float]:
    """The slopes at the lower and the upper end, or zeros."""
    ramps, knots = _ramps(values, _SEGMENTS)
    if ramps.shape[1] < _FEWEST_SEGMENTS or len(values) < _FEWEST_ROWS:
        return 0.0, 0.0
    ones, widths = np.ones((len(values), 1)), np.diff(knots) / np.ptp(knots)
    rises, covariance = _least_squares(np.hstack([ramps, ones]), effect, weight)
    (slope, _), of_line = _least_squares(np.column_stack([ramps @ widths, ones]), effect, weight)
    rises, covariance, line = rises[:-1], covariance[:-1, :-1], slope * (ramps @ widths)
    noise = np.trace(covariance @ np.cov(ramps.T))  # what a curve through pure noise would show
    is_straight = line.var() > _STRAIGHT * ((ramps @ rises).var() - 2 * noise)
    is_significant = slope**2 > _SIGNIFICANT**2 * of_line[0, 0] and line.var() > least_variance
    if not is_significant or not (is_straight or (rises * slope > 0).all()):
        return 0.0, 0.0

    def at_end(last: list[int]) -> float:
        """From the two outermost segments, the very last one first."""
        width = widths[last].sum()
        own, error = rises[last].sum() / width, covariance[np.ix_(last, last)].sum() ** 0.5 / width
        edge = rises[last[0]] * np.sign(slope) + 2 * covariance[last[0], last[0]] ** 0.5
        if edge / widths[last[0]] < _SLOWING * abs(own):
            own = rises[last[0]] / widths[last[0]]
        usual = max(abs(slope), np.median(rises / widths) * np.sign(slope))
        if own * np.sign(slope) < _LEVELLED * usual:
            return 0.0
        return float(slope if abs(own - slope) < max(2.5 * error, 0.1 * abs(slope)) else own)

    return at_end([0, 1]) / np.ptp(knots), at_end([-1, -2]) / np.ptp(knots)


def _slopes_in_time(
    moments: np.ndarray, effect: np.ndarray, weight: np.ndarray, least_variance: float
) -> tuple[float, float]:
    """Of the whole history, or else of its later half, or else a cautious share of its drift."""
    if not len(moments):
        return 0.0, 0.0
    slopes, drift = _plain_slopes(moments, effect, weight, least_variance), _drift(moments, effect)
    if slopes[1] and drift.z_squared > _SIGNIFICANT_DRIFT**2:
        return slopes
    later = moments > np.median(moments)
    if not any(slopes) and later.any() and np.ptp(moments[later]) >= _SEASONS_FROM:
        given = moments[later], effect[later]
        slope = _plain_slopes(*given, weight[later], least_variance)[1]
        if slope and _drift(*given).z_squared > _SIGNIFICANT_DRIFT**2:
            most = _RECENT_OVER_USUAL * abs(drift.slope)
            return 0.0, float(np.clip(slope, -most, most))
    if np.ptp(moments) < _SEASONS_CERTAIN_FROM or len(moments) < _ROWS_PER_COLUMN * _STEPS:
        return 0.0, 0.0
    is_large = (drift.slope * moments).var() > least_variance
    if not is_large or drift.latest_slope / drift.slope < _LEVELLED:
        return 0.0, 0.0
    return 0.0, drift.slope * max(1 - _SHRINKAGE / drift.z_squared, 0)


class _Drift(NamedTuple):
    slope: float
    latest_slope: float
    z_squared: float
    """Against a random walk, whose steps have the same spread but no direction."""


def _drift(moments: np.ndarray, effect: np.ndarray) -> _Drift:
    """From the steps between the mean levels of equal stretches of the rows."""
    stretch = np.unique(rankdata(moments) * _STEPS // (len(moments) + 1), return_inverse=True)[1]
    sizes = np.bincount(stretch)
    if len(sizes) <= _FEWEST_SEGMENTS:
        return _Drift(0.0, 0.0, 0.0)
    times, levels = (np.bincount(stretch, each) / sizes for each in (moments, effect))
    steps = np.diff(levels) / np.diff(times)
    noise = np.var(effect - np.interp(moments, times, levels)) * (1 / sizes[1:] + 1 / sizes[:-1])
    wander = max(steps.var() - np.mean(noise / np.diff(times) ** 2), 1e-6 * steps.var(), 1e-300)
    return _Drift(steps.mean(), steps[-2:].mean(), steps.mean() ** 2 * len(steps) / wander)


def _unit_ranks(values: np.ndarray) -> np.ndarray:
    """Columns whose products are their rank correlations."""
    ranks = rankdata(np.nan_to_num(values), axis=0)
    return (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) * len(ranks) ** 0.5 + 1e-9)


def _ramps(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A column that rises from 0 to 1 between each two quantiles, and those quantiles."""
    known = values[np.isfinite(values) & (np.abs(values) < 1e300)]
    levels = np.linspace(0, 1, count + 1)
    knots = np.unique(np.quantile(known, levels, method="nearest")) if len(known) else known
    filled = np.where(np.isnan(values), np.median(known) if len(known) else 0, values)
    return (np.clip(filled[:, None], knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots), knots


def _least_squares(
    design: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and their covariance."""
    weighted = design.T * weight
    identity = np.eye(design.shape[1])
    inverse = solve(weighted @ design + 1e-4 * identity, identity, assume_a="pos")
    slopes = inverse @ (weighted @ y)
    variance = weight @ np.square(y - design @ slopes) / max(len(y) - len(slopes), 1)
    return slopes, variance * inverse


def _bounds(y: np.ndarray) -> tuple[float, float]:
    def is_piled(end: float) -> bool:
        return (y == end).sum() > max(_PILED * len(y), COMMON_ROWS - 1)

    low, high = float(y.min()), float(y.max())
    floor = low if is_piled(low) else 0.0 if low >= 0 else -math.inf
    return floor, high if is_piled(high) else math.inf
