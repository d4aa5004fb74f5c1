"""A Gaussian process's view along one parameter, through the best config."""

import numpy as np

from fitsmith.optimizers.models.acquisition import acquisition_named
from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import (
    active_dims,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.optimizers.surrogate import MAX_ROWS, Predict
from fitsmith.report import charts
from fitsmith.report.charts import BLUE, ORANGE, axis, dots, hover, line
from fitsmith.report.figures import Chart, NoPlot
from fitsmith.report.parameters import Parameters
from fitsmith.report.progress import describe
from fitsmith.report.scales import Scale, capped
from fitsmith.report.text import number
from fitsmith.report.trials import Trials
from fitsmith.runtime.threads import one_thread
from fitsmith.space import Cube, Float

_FEWEST_TRIALS = 3
_STEPS = 200
_FIT_STEPS = 40
_ACQUISITIONS = {
    "ei": "expected improvement",
    "pi": "chance of improvement",
    "ucb": "confidence bound",
}


def gaussian_slice(
    trials: Trials, parameter: str | None, acquisition: str, budget: float | None
) -> Chart:
    space, cube, acquire = trials.space, trials.space.cube, acquisition_named(acquisition)
    index = _find(space, parameter)
    name, along = space.brief(index), cube.axes.index(index)
    trials.require_results("A Gaussian process")
    rows, on_budget = trials.comparable(budget, index)
    losses = capped(trials.to_minimise[rows])
    active = ~np.isnan(trials.points[rows, index])
    if active.sum() < _FEWEST_TRIALS or not np.ptp(losses[active]):
        raise NoPlot(
            f"A Gaussian process needs {_FEWEST_TRIALS} results with {name!r} set{on_budget} that "
            f"are not all equal, and there are {active.sum()}."
        )
    # The parameter's own branch comes first, or a large study's other branches could crowd it out.
    own, other = (np.flatnonzero(mask) for mask in (active, ~active))
    own = own[representative_rows(losses[own], MAX_ROWS)]
    other = other[representative_rows(losses[other], MAX_ROWS // 2)]
    fitted = np.append(own, other)
    units = cube.units(trials.points[rows[fitted]])
    grid = _line_through_first(cube, units, along)
    with one_thread():
        predict = _fit(cube, units, losses[fitted])
        mean, deviation = predict(grid)
        promise = acquire(mean, deviation, predict(units)[0].min())
    promise = promise if acquisition == "ucb" else np.exp(promise)
    mean, band = -mean if trials.maximize else mean, 1.96 * deviation
    x = np.array([cube.point(np.nan_to_num(unit))[index] for unit in grid])
    notes = [
        hover(f"{name} = {space.text(index, code)}", f"mean {number(m)} ± {number(b, 3)}")
        for code, m, b in zip(x, mean, band, strict=True)
    ]
    worth = [hover(f"{_ACQUISITIONS[acquisition]} {number(value, 3)}") for value in promise]
    scale = space.columns[index].parameter
    if isinstance(scale, Float):
        across = axis(name, Scale(scale.low, scale.high, scale.log))
        outline = line([*x, *x[::-1]], [*(mean + band), *(mean - band)[::-1]], BLUE, "95% band")
        traces = [
            outline | {"fill": "toself", "fillcolor": "rgba(36,97,217,0.14)", "mode": "none"},
            line(x, mean, BLUE, "mean", notes),
            line(x, promise, ORANGE, notes=worth, width=1.5) | {"fill": "tozeroy"},
        ]
    else:
        across = charts.named_axis(name, space.options[index])
        means = dots(x, mean, BLUE, "mean, 95% band", notes, size=10, symbol="diamond")
        traces = [
            means | {"error_y": charts.whiskers(band, band) | {"color": BLUE, "width": 8}},
            charts.trace("bar", x, promise, notes=worth, marker={"color": ORANGE}, width=0.3),
        ]
    traces[-1]["yaxis"] = "y2"
    seen, best = rows[own], rows[own[:1]]
    values = trials.points[:, index]
    traces[:0] = [
        dots(values[seen], trials.loss[seen], charts.GREY, "trials", describe(trials, seen))
    ]
    star = {"symbol": "star", "size": 12, "opacity": 1}
    traces += [
        dots(values[best], trials.loss[best], charts.INK, "best", describe(trials, best), **star)
    ]
    caption = (
        f"A Gaussian process fitted to {len(fitted):,} trials{on_budget}, and below it the "
        f"{_ACQUISITIONS[acquisition]}."
    )
    if cube.dims > 1:
        caption += (
            f" The other parameters stay as in trial {trials.number[best[0]]}, so other trials "
            "need not lie in the band."
        )
    shown = np.concatenate([losses[own] * (-1 if trials.maximize else 1), mean - band, mean + band])
    up = axis(trials.measure, Scale(float(shown.min()), float(shown.max())), domain=[0.27, 1])
    below = axis(acquisition.upper(), domain=[0, 0.21], nticks=3, fixedrange=True)
    across["anchor"] = "y2"
    return charts.chart(f"Along {name}", caption, traces, across, up, 420, yaxis2=below)


def _find(space: Parameters, parameter: str | None) -> int:
    names = {space.label(index): index for index in space.cube.axes}
    if not names:
        raise NoPlot("A Gaussian process needs a parameter that varies, and this space has none.")
    if parameter is None and len(names) == 1:
        return space.cube.axes[0]
    wanted = str(parameter).removesuffix(":__choice__")
    found = [wanted] if wanted in names else [n for n in names if n.endswith(f":{wanted}")]
    if len(found) != 1:
        raise ValueError(
            f"parameter must be one of {(found or list(names))[:30]}; got {parameter!r}."
        )
    return names[found[0]]


def _line_through_first(cube: Cube, units: np.ndarray, along: int) -> np.ndarray:
    """A parameter that wakes up on the way takes its value from the best row that has one."""
    anchor = units[np.isnan(units).argmin(axis=0), np.arange(cube.dims)]
    grid = np.tile(np.nan_to_num(anchor, nan=0.5), (_STEPS + 1, 1))
    grid[:, along] = np.append(np.linspace(0, 1, _STEPS), anchor[along])
    grid = cube.snap(grid)
    return grid[np.unique(grid[:, along], return_index=True)[1]]


def _fit(cube: Cube, units: np.ndarray, losses: np.ndarray) -> Predict:
    """The optimiser's model, with its predictions in the units of the losses."""
    lowest, spread = losses.min(), np.ptp(losses)
    excess = (losses - lowest) / spread
    # The process caps results at 1,000 times the median excess, which this keeps out of reach.
    excess[excess < 1e-3] = 0
    process = GaussianProcess(nominal_axes(cube), active_dims(cube))
    process.fit(model_inputs(cube, units), excess, _FIT_STEPS)
    unit = spread / np.ptp(process.targets)

    def predict(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = process.predict(model_inputs(cube, candidates))
        return lowest + unit * (mean - process.targets.min()), unit * deviation

    return predict
