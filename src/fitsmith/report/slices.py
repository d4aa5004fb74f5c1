"""A Gaussian process's predictions along one parameter, as a chart."""

from dataclasses import dataclass

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import BLUE, ORANGE, axis, dots, hover, line
from fitsmith.report.figures import Chart
from fitsmith.report.progress import describe
from fitsmith.report.scales import Scale
from fitsmith.report.text import number
from fitsmith.report.trials import Trials

_ACQUISITIONS = {
    "ei": "expected improvement",
    "pi": "probability of improvement",
    "ucb": "confidence bound",
}


@dataclass
class Slice:
    index: int
    """The parameter's position in the space."""
    x: np.ndarray
    mean: np.ndarray
    band: np.ndarray
    """Half the width of the 95% interval."""
    acquisition: str
    gain: np.ndarray
    """The acquisition function at each `x`."""
    rows: np.ndarray
    """The fitted trials that have the parameter set, the best first."""
    losses: np.ndarray
    """Theirs, as they were fitted: capped, and to be minimised."""
    source: str


def slice_chart(trials: Trials, found: Slice) -> Chart:
    space, index, acquisition = trials.space, found.index, found.acquisition
    name, x, mean, band, gain = space.brief(index), found.x, found.mean, found.band, found.gain
    notes = [
        hover(f"{name} = {space.text(index, code)}", f"mean {number(m)} ± {number(b, 3)}")
        for code, m, b in zip(x, mean, band, strict=True)
    ]
    gains = [hover(f"{_ACQUISITIONS[acquisition]} {number(value, 3)}") for value in gain]
    if index not in space.options:
        x_axis = axis(name, space.scale(index))
        outline = line([*x, *x[::-1]], [*(mean + band), *(mean - band)[::-1]], BLUE, "95% band")
        traces = [
            outline | {"fill": "toself", "fillcolor": "rgba(36,97,217,0.14)", "mode": "none"},
            line(x, mean, BLUE, "mean", notes),
            line(x, gain, ORANGE, notes=gains, width=1.5) | {"fill": "tozeroy"},
        ]
    else:
        x_axis = charts.named_axis(name, space.options[index])
        means = dots(x, mean, BLUE, "mean, 95% band", notes, size=10, symbol="diamond")
        traces = [
            means | {"error_y": charts.whiskers(band, band) | {"color": BLUE, "width": 8}},
            charts.trace("bar", x, gain, notes=gains, marker={"color": ORANGE}, width=0.3),
        ]
    traces[-1]["yaxis"] = "y2"
    seen, best = found.rows, found.rows[:1]
    values = trials.points[:, index]
    traces[:0] = [
        dots(values[seen], trials.loss[seen], charts.GREY, "trials", describe(trials, seen))
    ]
    star = {"symbol": "star", "size": 12, "opacity": 1}
    traces += [
        dots(values[best], trials.loss[best], charts.INK, "best", describe(trials, best), **star)
    ]
    caption = (
        f"A Gaussian process fitted to {found.source}, and below it the "
        f"{_ACQUISITIONS[acquisition]}."
    )
    if len(space.varying) > 1:
        caption += (
            f" The other parameters stay as in trial {trials.number[best[0]]}, so other trials "
            "need not lie in the band."
        )
    shown = np.concatenate(
        [found.losses * (-1 if trials.maximize else 1), mean - band, mean + band]
    )
    y_axis = axis(trials.measure, Scale(float(shown.min()), float(shown.max())), domain=[0.27, 1])
    below = axis(acquisition.upper(), domain=[0, 0.21], nticks=3, fixedrange=True)
    x_axis["anchor"] = "y2"
    return charts.chart(f"Along {name}", caption, traces, x_axis, y_axis, 420, yaxis2=below)
