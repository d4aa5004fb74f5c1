"""The values that a study's trials reported as they ran."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import axis, chart, hover
from fitsmith.report.figures import Chart, NoPlot
from fitsmith.report.scales import Scale
from fitsmith.report.text import direction, number
from fitsmith.report.trials import Trials
from fitsmith.runtime.thinning import thinned

# More curves, or more points on each, make a page slow and show nothing new.
_MAX_CURVES, _MAX_STEPS = 200, 100
_COLOURS = {
    "pruned": charts.GREY,
    "failed": charts.RED,
    "unfinished": charts.ORANGE,
    "complete": charts.PALE_BLUE,
    "best": charts.BLUE,
}


def learning_curves(trials: Trials) -> Chart:
    """A promotion's curve is drawn apart from the one that it continues."""
    curves = [(row, _points(trials, row)) for row in trials.reporting]
    if not (curves := [(row, points) for row, points in curves if len(points)]):
        raise NoPlot(f"Learning curves need trials that report their {trials.measure}.")
    best = trials.number[trials.best] if trials.best is not None else None
    curves.sort(key=lambda curve: curve[0]["number"] != best)
    shown = [curves[place] for place in thinned(np.arange(len(curves)), _MAX_CURVES)]
    traces = []
    for kind, colour in _COLOURS.items():
        if not (group := [(row, xy) for row, xy in shown if _kind(row, best) == kind]):
            continue
        joined = np.vstack([np.vstack([xy, [np.nan, np.nan]]) for _, xy in group])
        traces.append(
            charts.line(
                joined[:, 0], joined[:, 1], colour, kind, width=2.5 if kind == "best" else 1
            )
        )
        ends = np.array([xy[-1] for _, xy in group])
        notes = [
            hover(f"Trial {row['number']}, {kind}", f"{number(y)} at step {number(x)}")
            for (row, _), (x, y) in zip(group, ends, strict=True)
        ]
        traces.append(charts.dots(ends[:, 0], ends[:, 1], colour, notes=notes, size=5))
    values = np.concatenate([xy[:, 1] for _, xy in shown])
    scale = Scale.of_results(values, trials.maximize)
    caption = f"A dot marks each trial's last report; {direction(trials.maximize)}."
    if len(shown) < len(curves):
        caption += f" These are {len(shown):,} of the {len(curves):,} curves."
    return chart("Learning curves", caption, traces, axis("step"), axis(trials.measure, scale))


def _kind(row: Mapping[str, Any], best: int | None) -> str:
    if row["number"] == best:
        return "best"
    return row["state"] if row["state"] in _COLOURS else "unfinished"


def _points(trials: Trials, row: Mapping[str, Any]) -> np.ndarray:
    """The steps and values of one curve. A bare number belongs to the first objective."""
    first = next(iter(trials.objectives), trials.measure)
    by_name = {s: v if isinstance(v, dict) else {first: v} for s, v in row["curve"].items()}
    points = np.array(sorted((s, v.get(trials.measure, np.nan)) for s, v in by_name.items()))
    points = points[np.isfinite(points[:, 1])]
    return points[thinned(np.arange(len(points)), _MAX_STEPS)]
