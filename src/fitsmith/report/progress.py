"""How a study went: its results over time, its workers and its budgets."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import MAX_POINTS, axis, chart, dots, hover, named_axis
from fitsmith.report.figures import Chart, NoPlot
from fitsmith.report.scales import Scale
from fitsmith.report.text import direction, duration, number, time_unit, without_paths
from fitsmith.report.trials import Trials
from fitsmith.runtime.printing import counted
from fitsmith.runtime.thinning import thinned

# Hover texts are most of a large study's page.
_DETAILED_TRIALS, _DETAILED_SETTINGS = 2000, 12
_MIN_PAIRS = 3  # the rank correlation of two pairs is always 1 or -1


def convergence(trials: Trials, by: str) -> Chart:
    if by not in ("trial", "time"):
        raise ValueError(f"by must be 'trial' or 'time'; got {by!r}.")
    trials.require_results("A convergence plot")
    x, x_axis, pauses = trials.number, axis("trial", tickformat=",d"), ""
    if by == "time":
        _, x, x_axis, pauses = _times(trials)
    elif x.max() < 10:
        x_axis["dtick"] = 1
    shown = thinned(trials.ranking, MAX_POINTS)
    traces = [
        dots(x[rows], trials.loss[rows], colour, name or "trials", describe(trials, rows))
        for rows, colour, name in _by_budget(trials, shown[trials.feasible[shown]])
    ]
    if len(rows := shown[~trials.feasible[shown]]):
        notes, ring = describe(trials, rows), "circle-open"
        traces.append(
            dots(x[rows], trials.loss[rows], charts.GREY, "infeasible", notes, symbol=ring)
        )
    if (top := trials.feasible & (trials.budget == trials.budgets[-1])).any():
        traces.append(charts.best_so_far(x[top], trials.loss[top], trials.maximize, x.max()))
    results = trials.loss[trials.complete]
    scale = Scale.of_results(results, trials.maximize)
    layout: dict[str, Any] = {}
    for rows, colour, name in _without_result(
        trials, thinned(np.flatnonzero(~trials.complete), MAX_POINTS)
    ):
        symbol = "x" if name == "failed" else "triangle-down"
        marks = dots(x[rows], 0 * rows, colour, name, describe(trials, rows), symbol=symbol)
        traces.append(marks | {"yaxis": "y2"})
        layout["yaxis2"] = axis("", visible=False, domain=[0.95, 1], fixedrange=True)
    y_axis = axis(trials.measure, scale, domain=[0, 0.94 if layout else 1])
    caption = f"{direction(trials.maximize).capitalize()}."
    if len(trials.budgets) > 1:
        caption += f" The line follows budget {number(trials.budgets[-1])} alone."
    if len(shown) < len(results):
        caption += f" The dots are {len(shown):,} of the {len(results):,} results."
    caption += charts.off_scale(scale, results) + pauses
    return chart(f"Convergence by {by}", caption, traces, x_axis, y_axis, **layout)


def timeline(trials: Trials) -> Chart:
    if not (trials.end > trials.start).any():
        why = "these results were all added from elsewhere" if len(trials) else "none has finished"
        raise NoPlot(f"A timeline needs trials that were run, and {why}.")
    start, end, x_axis, pauses = _times(trials)
    ran = np.flatnonzero(trials.end > trials.start)
    lane, names = _lanes(trials, ran)
    shown = ran[-MAX_POINTS:]
    groups = _by_budget(trials, shown[trials.complete[shown]])
    groups += _without_result(trials, shown)
    # An outline separates long trials, and keeps short ones from vanishing.
    traces, roomy = [], np.quantile((end - start)[shown], 0.1) > np.ptp(end[shown]) / 200
    for rows, colour, name in groups:
        lengths, notes = end[rows] - start[rows], describe(trials, rows)
        width = 0.2 if name == "failed" and len(shown) > _DETAILED_TRIALS else 0.7
        bars = charts.trace("bar", lengths, lane[rows], name or "complete", notes, width=width)
        drawn = {"base": charts.plain(start[rows]), "orientation": "h"}
        edge = {"width": 1, "color": "white" if roomy else colour}
        traces.append(bars | drawn | {"marker": {"color": colour, "line": edge}})
    busy = (end - start)[ran].sum() / (len(names) * (end[ran].max() - start[ran].min()))
    caption = f"{counted(len(names), 'worker')}, busy for {min(busy, 1):.0%} of the time.{pauses}"
    if len(shown) < len(ran):
        caption += f" The last {len(shown):,} trials are drawn."
    y_axis = named_axis("", names, range=[len(names) - 0.5, -0.5], fixedrange=True)
    height = min(120 + 36 * len(names), 800)
    return replace(
        chart("Timeline", caption, traces, x_axis, y_axis, height, barmode="overlay"), wide=True
    )


def budget_correlation(trials: Trials) -> Chart:
    """Spearman's correlation between the results of the same configs on two budgets."""
    from scipy.stats import spearmanr

    if not trials.budget.any() or len(trials.budgets) < 2:
        raise NoPlot(
            "Comparing budgets needs results on two or more, from a fidelity such as "
            "Hyperband(1, 27)."
        )
    results: dict[float, dict[bytes, list[float]]] = {b: defaultdict(list) for b in trials.budgets}
    for row in trials.ranking:
        config = np.nan_to_num(trials.points[row], nan=np.inf).tobytes()
        results[trials.budget[row]][config].append(trials.loss[row])
    size, names = len(trials.budgets) - 1, list(map(number, trials.budgets))
    grid, labels = np.full((size, size), np.nan), []
    for (i, small), (j, large) in combinations(enumerate(results.values()), 2):
        pairs = np.array([[np.mean(small[c]), np.mean(large[c])] for c in small if c in large])
        if len(pairs) >= _MIN_PAIRS and np.ptp(pairs, axis=0).all():
            grid[j - 1, i] = rho = spearmanr(pairs).statistic
            text = f"<b>{rho:.2f}</b>" + f"<br>n = {len(pairs):,}" * (size <= 6)
            font = {"color": "white" if abs(rho) > 0.65 else charts.INK}
            labels.append({"x": i, "y": j - 1, "text": text, "font": font, "showarrow": False})
    if not labels:
        raise NoPlot(
            f"Comparing budgets needs {_MIN_PAIRS} configs with differing results on the same "
            "two budgets. Run more trials."
        )
    cells = charts.trace("heatmap", range(size), range(size), xgap=3, ygap=3, showscale=False)
    colours = [[0, charts.RED], [0.5, "#f2f4f7"], [1, charts.BLUE]]
    cells |= {"z": list(map(charts.plain, grid)), "zmin": -1, "zmax": 1, "colorscale": colours}
    caption = (
        "Spearman's correlation over the n configs that were scored on both budgets. Near 1, the "
        "small budget ranks them as the large one does."
    )
    x = named_axis("smaller budget", names[:-1], fixedrange=True)
    y = named_axis("larger budget", names[1:], fixedrange=True, autorange="reversed")
    return chart("Rank correlation between budgets", caption, [cells], x, y, annotations=labels)


def describe(trials: Trials, rows: np.ndarray) -> list[str]:
    """Hover texts. A large study's configs are left to the parallel coordinates."""
    notes = []
    for row in rows:
        error, budget, values = (trials.rows[row][key] for key in ("error", "budget", "values"))
        if trials.complete[row]:
            outputs = {trials.measure: trials.loss[row]} | (values or {})
            result = ", ".join(f"{name} {number(value)}" for name, value in outputs.items())
        else:
            result = without_paths(error) if error else "pruned"
        heading = f"Trial {trials.number[row]}" + (f", budget {number(budget)}" if budget else "")
        detailed = len(trials) <= _DETAILED_TRIALS
        settings = trials.space.settings(trials.points[row]) if detailed else []
        notes.append(hover(heading, result, *settings[:_DETAILED_SETTINGS]))
    return notes


def _without_result(trials: Trials, rows: np.ndarray) -> list[tuple[np.ndarray, str, str]]:
    kinds = (trials.pruned, charts.GREY, "pruned"), (trials.failed, charts.RED, "failed")
    return [(rows[are[rows]], colour, name) for are, colour, name in kinds if are[rows].any()]


def _by_budget(trials: Trials, rows: np.ndarray) -> list[tuple[np.ndarray, str, str]]:
    """The rows of each budget with a colour, darker for larger ones, and a name."""
    if len(trials.budgets) == 1:
        return [(np.sort(rows), charts.PALE_BLUE, "")]
    shades = [
        f"hsl({hue:.0f},72%,{light:.0f}%)"
        for hue, light in np.linspace((195, 78), (228, 24), len(trials.budgets))
    ]
    return [
        (np.sort(rows[trials.budget[rows] == b]), shade, f"budget {number(b)}")
        for b, shade in zip(trials.budgets, shades, strict=True)
    ]


def _times(trials: Trials) -> tuple[np.ndarray, np.ndarray, dict[str, Any], str]:
    start, end, paused = trials.clock
    unit, length = time_unit(end.max())
    note = f" Pauses of {duration(paused)} are left out." if paused else ""
    return start / length, end / length, axis(unit), note


def _lanes(trials: Trials, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A lane for each worker. Processes that share a file number theirs alike, and trials that
    were asked and told have none, so those that overlap get further lanes."""
    runs: dict[tuple[Any, Any], list[int]] = defaultdict(list)
    for row in rows[np.argsort(trials.start[rows], kind="stable")]:
        worker = trials.rows[row]["worker"]
        runs[worker, row if worker is None else trials.rows[row]["owner"]].append(row)
    free_from: dict[Any, list[float]] = defaultdict(list)
    placed: dict[tuple[float, int], list[int]] = defaultdict(list)
    for (worker, _), run in runs.items():
        ends = free_from[worker]
        copy = next((k for k, end in enumerate(ends) if end <= trials.start[run[0]]), len(ends))
        ends[copy : copy + 1] = [trials.end[run].max()]
        placed[math.inf if worker is None else worker, copy] += run
    lane, names = np.zeros(len(trials)), []
    for position, (worker, copy) in enumerate(sorted(placed)):
        lane[placed[worker, copy]] = position
        name = "ask/tell" if worker == math.inf else f"worker {worker}"
        names.append(f"{name} ({copy + 1})" if copy else name)
    return lane, names
