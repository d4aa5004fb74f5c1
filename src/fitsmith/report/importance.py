"""Which parameters move the result: total-effect Sobol indices of a forest fitted to the trials.

The forest as a stand-in for the objective is from Hutter, Hoos and Leyton-Brown (2014), and the
estimator of the indices from Jansen (1999).
"""

from dataclasses import dataclass

import numpy as np

from fitsmith.optimizers.models.inputs import thinned
from fitsmith.report import charts
from fitsmith.report.figures import Chart, NoPlot
from fitsmith.report.scales import capped
from fitsmith.report.trials import Trials

_FEWEST_TRIALS = 5
_MOST_CELLS = 20_000
"""Trials, or random points, times parameters."""
_INACTIVE = -1.0
_MOST_BARS = 12
_TRUSTED_FROM = 0.3


@dataclass
class Importance:
    shares: dict[int, float]
    """By position in the space, the largest first."""
    explained: float
    """The forest's R² on trials that its trees did not see."""
    source: str


def measure(trials: Trials, budget: float | None) -> Importance:
    from sklearn.ensemble import ExtraTreesRegressor

    trials.require_results("Importance")
    rows, on_budget = trials.comparable(budget)
    if len(rows) < _FEWEST_TRIALS:
        raise NoPlot(
            f"Importance needs {_FEWEST_TRIALS} results{on_budget}, and there are {len(rows)}."
        )
    cube, losses = trials.space.cube, capped(trials.to_minimise[rows])
    size = int(np.clip(_MOST_CELLS / max(cube.dims, 1), 256, 2048))
    # The early trials are the ones that cover the space.
    some = thinned(np.arange(len(rows)), size)
    source = f"{len(some):,} trials{on_budget}"
    units, losses = cube.units(trials.points[rows[some]]), losses[some]
    if not np.ptp(losses):
        raise NoPlot(f"Importance needs results that differ, and those of {source} are equal.")
    inputs = np.nan_to_num(units, nan=_INACTIVE)
    if not np.ptp(inputs, axis=0).any():
        raise NoPlot(f"Importance needs configs that differ, and those of {source} are equal.")
    forest = ExtraTreesRegressor(48, bootstrap=True, oob_score=True, random_state=0)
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


def plot(trials: Trials, found: Importance) -> Chart:
    caption = (
        f"How much the {trials.measure} moves when one parameter is drawn afresh, by a forest "
        f"that explains {max(found.explained, 0):.0%} of the variation in {found.source}."
    )
    if found.explained < _TRUSTED_FROM:
        caption += " That is little, so these shares may be noise."
    if len(found.shares) > _MOST_BARS:
        caption += f" These are the first {_MOST_BARS} of {len(found.shares):,}."
    first = list(found.shares.items())[:_MOST_BARS]
    values = [(trials.space.brief(index), share) for index, share in first]
    measured = "share of the total effect"
    return charts.bars("Parameter importance", caption, measured, values, shares=True)
