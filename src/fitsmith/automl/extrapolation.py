"""Each fold's trend, and which parts of a date learners are shown."""

from dataclasses import replace

import numpy as np

from fitsmith.estimators.budget import Budget
from fitsmith.estimators.probe import MOST_CHARACTERS, probe, probe_rows
from fitsmith.estimators.rows import Rows
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.evaluation.trend import Line, Trend
from fitsmith.evaluation.trend_fitting import TrendFinder, parts_of_dates

_CALENDAR = ("month", "day", "day_of_year")
_CLEARLY_LOWER = 0.985
"""Of a probe's loss. A season that has come round only once cannot show its worth, so it stays."""


def fit_trends(rows: Rows, budget: Budget, seed: int) -> dict[int, Trend]:
    """By fold and for `ALL_ROWS`. Shuffled folds share one: a slope or two cannot flatter them."""
    parts, sources = parts_of_dates(rows.schema), rows.schema.number_sources
    name = rows.timeline.name if rows.timeline else None
    time = sources.index(name) if name in sources else None
    ways = rows.metric.training_losses.values()
    proportional = any(way.scale != "plain" or way.objective.log_link for way in ways)
    finder = TrendFinder(rows.table, rows.y, rows.weight, parts, time, proportional)

    def fitted(train: np.ndarray) -> Trend:
        trend = Trend() if rows.n_classes else finder.fit(train)
        if time is not None and time not in trend.columns:
            trend = replace(trend, lines=[*trend.lines, Line(time, *finder.span(time, train))])
        return trend

    trends = {ALL_ROWS: fitted(rows.shuffled)}
    for fold, (train, _) in enumerate(rows.splits):
        own = rows.shuffled[np.isin(rows.shuffled, train)] if rows.timeline else None
        trends[fold] = trends[ALL_ROWS] if own is None else fitted(own)
    # The year and the day within it would tell the trend again, and restart it each January.
    dated = {sources[line.column] for line in trends[ALL_ROWS].lines}
    years = [at for at, part in enumerate(parts) if part == "year" and sources[at] in dated]
    trends = _hiding(trends, years)
    if time is None:
        return trends
    calendar = [at for at, part in enumerate(parts) if part in _CALENDAR]
    moments = [at for at, part in enumerate(parts) if part == "time" and _follows(rows, at, time)]
    follows = {sources[at] for at in [time, *moments]}
    calendar = [at for at in calendar if sources[at] in follows]
    return _best_for_later_rows(rows, trends, sorted({time, *moments}), calendar, budget, seed)


def _follows(rows: Rows, column: int, time: int) -> bool:
    """Whether a second date moves with the first, as an arrival does with its booking."""
    pair = rows.table.numbers[rows.shuffled[:1000, None], [column, time]]
    pair = pair[np.isfinite(pair).all(axis=1)]
    return bool(len(pair) > 2 and np.ptp(pair, axis=0).all() and np.corrcoef(pair.T)[0, 1] > 0.9)


def _best_for_later_rows(
    rows: Rows,
    trends: dict[int, Trend],
    moments: list[int],
    calendar: list[int],
    budget: Budget,
    seed: int,
) -> dict[int, Trend]:
    """Trees spend their splits on single days' luck, unless the days are hidden from them."""
    chosen = np.zeros(len(rows.y))
    chosen[rows.shuffled[: 2 * probe_rows(rows.table)]] = 1
    if not any(chosen[train].any() and chosen[valid].any() for train, valid in rows.splits):
        return trends

    def loss(option: dict[int, Trend]) -> float:
        given = rows.table, rows.y, rows.n_classes, rows.weight * chosen, rows.splits, rows.parts
        problem = Problem(
            *given, rows.metric, seed, MOST_CHARACTERS, rows.hashes, trends=option, forward=True
        )
        return probe(problem, budget.seconds).loss

    lowest = loss(trends)
    for columns in filter(None, [moments, calendar]):
        option = _hiding(trends, columns)
        if (own := loss(option)) < _CLEARLY_LOWER * lowest:
            trends, lowest = option, own
    return trends


def _hiding(trends: dict[int, Trend], columns: list[int]) -> dict[int, Trend]:
    return {fold: replace(each, hidden=each.hidden + columns) for fold, each in trends.items()}
