"""A Gaussian process's predictions along one parameter, through the best config."""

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
from fitsmith.report.charts import Z_95
from fitsmith.report.figures import NoPlot
from fitsmith.report.parameters import Parameters
from fitsmith.report.scales import capped
from fitsmith.report.slices import Slice
from fitsmith.report.trials import Trials
from fitsmith.runtime.threads import one_thread
from fitsmith.space import Cube
from fitsmith.space.hdl import SELECTOR
from fitsmith.study.stored_space import cube_of

_MIN_TRIALS = 3  # two points show no curvature
_STEPS = 200  # points along the line, which then looks smooth
_FIT_STEPS = 40  # more than the optimiser takes, as this fit has no earlier one to start from


def fit_slice(
    trials: Trials, parameter: str | None, acquisition: str, budget: float | None
) -> Slice:
    space, cube, acquire = trials.space, cube_of(trials.space), acquisition_named(acquisition)
    index = _find(space, parameter)
    name, along = space.brief(index), cube.axes.index(index)
    trials.require_results("A Gaussian process")
    rows, on_budget = trials.comparable(budget, index)
    losses = capped(trials.to_minimise[rows])
    active = ~np.isnan(trials.points[rows, index])
    if active.sum() < _MIN_TRIALS or not np.ptp(losses[active]):
        raise NoPlot(
            f"A Gaussian process needs {_MIN_TRIALS} results with {name!r} set{on_budget} that "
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
        gain = acquire(mean, deviation, predict(units)[0].min())
    gain = gain if acquisition == "ucb" else np.exp(gain)
    mean, band = -mean if trials.maximize else mean, Z_95 * deviation
    x = np.array([cube.point(np.nan_to_num(unit))[index] for unit in grid])
    source = f"{len(fitted):,} trials{on_budget}"
    return Slice(index, x, mean, band, acquisition, gain, rows[own], losses[own], source)


def _find(space: Parameters, parameter: str | None) -> int:
    names = {space.label(index): index for index in space.varying}
    if not names:
        raise NoPlot("A Gaussian process needs a parameter that varies, and this space has none.")
    if parameter is None and len(names) == 1:
        return space.varying[0]
    wanted = str(parameter).removesuffix(f":{SELECTOR}")
    found = [wanted] if wanted in names else [n for n in names if n.endswith(f":{wanted}")]
    if len(found) != 1:
        raise ValueError(
            f"parameter must be one of {(found or list(names))[:30]}; got {parameter!r}."
        )
    return names[found[0]]


def _line_through_first(cube: Cube, units: np.ndarray, along: int) -> np.ndarray:
    """A parameter that becomes active on the way takes its value from the best row that has one."""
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
