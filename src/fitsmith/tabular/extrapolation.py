"""Each fold's trend, and which parts of a date learners are shown."""

from dataclasses import replace

import numpy as np

from fitsmith.estimators.monotone import monotone_trend
from fitsmith.estimators.plan import PERIODS, PERIODS_SHARE
from fitsmith.estimators.probe import MOST_CHARACTERS, probe, probe_rows
from fitsmith.estimators.rows import TrainingRows
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.evaluation.splits import Split
from fitsmith.evaluation.timeline import Timeline
from fitsmith.evaluation.trend import Line, Trend
from fitsmith.evaluation.trend_fitting import TrendFinder, parts_of_dates
from fitsmith.runtime.budget import Budget

Trends = dict[int, Trend]
"""By fold, and for `ALL_ROWS`."""
_CALENDAR = ("month", "day", "day_of_year")
_MORE_ROWS = 2
"""Times a usual probe's, as the earliest period trains on little over half of them."""
_CLEARLY_LOWER = 0.95
"""Of a probe's loss. Probes of equally good inputs differ by about half as much."""
_STEEPER = 1.5
"""The most that a period's slope in time may be, as a multiple of the final one."""
_MOVES_WITH_TIME = 0.9
"""A correlation, as between the dates of a booking and of the arrival."""


class Extrapolation:
    def __init__(self, rows: TrainingRows, budget: Budget, seed: int) -> None:
        self._rows, self._budget, self._seed = rows, budget, seed
        self._parts, self._sources = parts_of_dates(rows.schema), rows.schema.number_sources
        name = rows.timeline.name if rows.timeline else None
        self._time = self._sources.index(name) if name in self._sources else None
        ways = rows.metric.training_losses.values()
        in_ratios = any(way.scale != "plain" or way.objective.log_link for way in ways)
        self._finder = TrendFinder(
            rows.table, rows.y, rows.weight, self._parts, self._time, in_ratios
        )
        self._final = self._fitted(rows.shuffled)

    def trends(self, probing: bool = True) -> Trends:
        """With `probing`, quick models find the parts of dates that mislead."""
        # The year and the day within it would repeat the trend, and restart it each January.
        hidden = self._parts_of([line.column for line in self._final.lines], "year")
        if probing and self._rows.timeline and self._time is not None:
            hidden += self._misleading(self._rows.timeline, self._time, hidden)
        trends, rows = _hiding(self._by_fold(self._rows.splits), hidden), self._rows
        if (signs := rows.signs) is None:
            return trends
        return {at: monotone_trend(each, signs, rows.schema, rows.y) for at, each in trends.items()}

    def _by_fold(self, splits: list[Split]) -> Trends:
        """Shuffled folds share one trend, as a slope or two cannot flatter them."""
        shuffled, trends = self._rows.shuffled, dict.fromkeys(range(len(splits)), self._final)
        if self._rows.timeline:
            for fold, (train, _) in enumerate(splits):
                trends[fold] = self._tamed(self._fitted(shuffled[np.isin(shuffled, train)]))
        return trends | {ALL_ROWS: self._final}

    def _tamed(self, trend: Trend) -> Trend:
        """Learners must not be chosen for undoing an early slope that the final model lacks."""
        final = sum(line.above for line in self._final.lines if line.throughout)
        low, high = sorted([0.0, _STEEPER * final])
        lines = [
            replace(line, above=float(np.clip(line.above, low, high))) if line.throughout else line
            for line in trend.lines
        ]
        return replace(trend, lines=lines)

    def _fitted(self, train: np.ndarray) -> Trend:
        trend, time = (
            Trend() if self._rows.task.is_classification else self._finder.fit(train),
            self._time,
        )
        if time is None or time in trend.columns:
            return trend
        return replace(trend, lines=[*trend.lines, Line(time, *self._finder.span(time, train))])

    def _parts_of(self, columns: list[int], *parts: str) -> list[int]:
        """Those parts of the dates that these columns come from."""
        names = {self._sources[column] for column in columns}
        pairs = enumerate(zip(self._parts, self._sources, strict=True))
        return [at for at, (part, source) in pairs if part in parts and source in names]

    def _moves_with(self, column: int, time: int) -> bool:
        pair = self._rows.table.numbers[self._rows.shuffled[:1000, None], [column, time]]
        pair = pair[np.isfinite(pair).all(axis=1)]
        varies = len(pair) > 2 and np.ptp(pair, axis=0).all()
        return bool(varies and np.corrcoef(pair.T)[0, 1] > _MOVES_WITH_TIME)

    def _misleading(self, timeline: Timeline, time: int, hidden: list[int]) -> list[int]:
        """The parts of dates to hide. Trees overfit single days, so each must be shown to help."""
        rows, rng = self._rows, np.random.default_rng(self._seed)
        dates = (at for at, part in enumerate(self._parts) if part == "time" and at != time)
        moments = [time, *(at for at in dates if self._moves_with(at, time))]
        calendar = self._parts_of(moments, *_CALENDAR)
        moments += [at for at in self._parts_of(moments, "year") if at not in hidden]
        splits = timeline.splits(PERIODS + 1, PERIODS_SHARE, None, rng)
        weight, some = np.zeros(len(rows.y)), rows.shuffled[: _MORE_ROWS * probe_rows(rows.table)]
        weight[some] = rows.weight[some]
        if not any(weight[train].any() and weight[valid].any() for train, valid in splits):
            return []
        trends = self._by_fold(splits)

        def loss(columns: list[int]) -> float:
            given = rows.table, rows.y, rows.task, weight, splits, rows.crossfit_folds, rows.metric
            own = _hiding(trends, hidden + columns)
            problem = Problem(
                *given, self._seed, MOST_CHARACTERS, rows.hashes, forward=True, trends=own
            )
            return probe(problem, self._budget.seconds).typical_loss

        dated, undated = loss([]), loss(moments + calendar)
        if dated >= _CLEARLY_LOWER * undated:
            is_seasonal = calendar and loss(moments) < _CLEARLY_LOWER * undated
            return moments if is_seasonal else moments + calendar
        # A season that has come round only once cannot show its worth, so it stays unless it harms.
        simpler = [moments, calendar] if calendar else []
        return [[], *simpler][int(np.argmin([_CLEARLY_LOWER * dated, *map(loss, simpler)]))]


def without_outlying_dates(rows: TrainingRows) -> TrainingRows:
    """The parts of a date that the timeline has no place for become missing values."""
    if rows.timeline is None:
        return rows
    own = np.array([source == rows.timeline.name for source in rows.schema.number_sources], bool)
    outlying = np.isinf(rows.timeline.moments)[:, None] & own
    if not outlying.any():
        return rows
    return replace(
        rows, table=replace(rows.table, numbers=np.where(outlying, np.nan, rows.table.numbers))
    )


def _hiding(trends: Trends, columns: list[int]) -> Trends:
    return {fold: replace(trend, hidden=columns) for fold, trend in trends.items()}
