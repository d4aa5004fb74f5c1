"""The trade-off between two of a study's outputs."""

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import MAX_POINTS, axis, chart, dots
from fitsmith.report.figures import Chart, NoPlot
from fitsmith.report.progress import describe
from fitsmith.report.scales import Scale
from fitsmith.report.text import direction
from fitsmith.report.trials import Trials
from fitsmith.runtime.thinning import thinned


def pareto_chart(trials: Trials, x: str | None, y: str | None) -> Chart:
    directions = trials.objectives or {trials.measure: trials.maximize}
    names = list(directions | trials.constraints)
    if len(names) < 2:
        raise NoPlot("A Pareto front needs two objectives, or an objective and a constraint.")
    if unknown := [name for name in (x, y) if name is not None and name not in names]:
        raise ValueError(f"x and y must be among {names}; got {unknown[0]!r}.")
    x = x or next(name for name in names if name != y)
    y = y or next(name for name in names if name != x)
    trials.require_results("A Pareto front")
    rows = trials.ranking[trials.budget[trials.ranking] == trials.budgets[-1]]
    rest, front = thinned(rows[~np.isin(rows, trials.front)], MAX_POINTS), trials.front
    xs, ys = trials.output(x), trials.output(y)
    traces = [
        dots(xs[group], ys[group], colour, name, describe(trials, group), symbol=symbol)
        for group, colour, name, symbol in [
            (rest[~trials.feasible[rest]], charts.GREY, "infeasible", "circle-open"),
            (rest[trials.feasible[rest]], charts.PALE_BLUE, "other trials", "circle"),
            (front, charts.BLUE, "Pareto front" if len(directions) > 1 else "best", "diamond"),
        ]
        if len(group)
    ]
    if len(front) > 1 and {x, y} == set(directions):
        order = front[np.argsort(-xs[front] if directions[x] else xs[front])]
        traces.insert(0, charts.line(xs[order], ys[order], charts.BLUE, shape="hv", width=1))
    axes, shapes = [], []
    for letter, other, name, values in ("x", "y", x, xs), ("y", "x", y, ys):
        bounds = [bound for bound in trials.constraints.get(name, ()) if bound is not None]
        scale = Scale.of_results(values[rows], directions.get(name, False))
        ends = [scale.low, scale.high, *values[front], *bounds]  # the whole front stays in view
        axes.append(axis(name, Scale(min(ends), max(ends), scale.log and min(ends) > 0)))
        for bound in bounds:
            across = {f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
            style = {"type": "line", "line": {"color": charts.RED, "dash": "dash", "width": 1}}
            shapes.append({f"{letter}0": bound, f"{letter}1": bound} | across | style)
    caption = " ".join(f"For {n}, {direction(directions[n])}." for n in (x, y) if n in directions)
    caption += " A dashed line is a constraint's bound." * bool(shapes)
    if len(directions) > 2:
        caption += f" The front is of all {len(directions)} objectives."
    title = "Pareto front" if len(directions) > 1 else "Constraints"
    return chart(title, caption, traces, axes[0], axes[1], shapes=shapes)
