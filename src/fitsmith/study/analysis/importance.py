"""Which parameters move the result: total-effect Sobol indices of a forest fitted to the trials.

The forest as a surrogate for the objective is from Hutter, Hoos and Leyton-Brown (2014), and the
estimator of the indices from Jansen (1999).
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from fitsmith.report.figures import NoPlot
from fitsmith.report.importance import Importance
from fitsmith.report.scales import capped
from fitsmith.report.trials import Trials
from fitsmith.runtime.thinning import thinned
from fitsmith.study.stored_space import cube_of

_MIN_TRIALS = 5
# These keep a report to about a second: cells are trials, or random points, times parameters.
_MAX_CELLS, _MIN_POINTS, _MAX_POINTS, _TREES = 20_000, 256, 2048, 48
_INACTIVE = -1.0  # outside the unit cube, so that one split sets it apart


def measure_importance(trials: Trials, budget: float | None) -> Importance:
    trials.require_results("Importance")
    rows, on_budget = trials.comparable(budget)
    if len(rows) < _MIN_TRIALS:
        raise NoPlot(
            f"Importance needs {_MIN_TRIALS} results{on_budget}, and there are {len(rows)}."
        )
    cube, losses = cube_of(trials.space), capped(trials.to_minimise[rows])
    size = int(np.clip(_MAX_CELLS / max(cube.dims, 1), _MIN_POINTS, _MAX_POINTS))
    # The early trials are the ones that cover the space.
    some = thinned(np.arange(len(rows)), size)
    source = f"{len(some):,} trials{on_budget}"
    units, losses = cube.units(trials.points[rows[some]]), losses[some]
    if not np.ptp(losses):
        raise NoPlot(f"Importance needs results that differ, and those of {source} are equal.")
    inputs = np.nan_to_num(units, nan=_INACTIVE)
    if not np.ptp(inputs, axis=0).any():
        raise NoPlot(f"Importance needs configs that differ, and those of {source} are equal.")
    forest = ExtraTreesRegressor(_TREES, bootstrap=True, oob_score=True, random_state=0)
    forest.fit(inputs, (losses - losses.min()) / np.ptp(losses))

    def predict(draws: np.ndarray) -> np.ndarray:
        return forest.predict(np.nan_to_num(cube.snap(draws), nan=_INACTIVE))

    first, second = np.random.default_rng(0).random((2, size, cube.dims))
    before, effects = predict(first), np.zeros(cube.dims)
    for axis in range(cube.dims):
        redrawn = np.where(np.arange(cube.dims) == axis, second, first)
        effects[axis] = np.mean((predict(redrawn) - before) ** 2)
    if not effects.any():
        raise NoPlot(f"No parameter explains any of the differences among {source}.")
    order = np.argsort(-effects, kind="stable")
    shares = {cube.axes[axis]: float(effects[axis] / effects.sum()) for axis in order}
    return Importance(shares, forest.oob_score_, source)
