"""The mean loss of each config of a noisy objective."""

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import (
    active_dims,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.runtime.threads import thread_pools_limited
from fitsmith.space import Space

_MAX_ROWS = 300  # a Gaussian process is cubic in its rows
_FIT_STEPS = 40


def estimate_means(
    space: Space, points: np.ndarray, losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each trial, the mean loss of its config and the standard error of that mean.

    A Gaussian process pools each config's repeats with its neighbours' results. `points` has a
    row for each trial, and `losses` are finite.
    """
    cube, losses = space.cube, np.asarray(losses, dtype=float)
    if len(losses) < 2 or not np.ptp(losses) or not cube.dims:
        error = losses.std(ddof=1) / np.sqrt(len(losses)) if len(losses) > 1 else np.nan
        return np.full(len(losses), losses.mean()), np.full(len(losses), error)
    inputs, rows = model_inputs(cube, cube.units(points)), representative_rows(losses, _MAX_ROWS)
    process = GaussianProcess(nominal_axes(cube), active_dims(cube), trend=True)
    with thread_pools_limited():
        process.fit(inputs[rows], losses[rows], _FIT_STEPS)
        mean, deviation = process.predict(inputs)
    unit = np.ptp(losses[rows]) / np.ptp(process.targets)
    return losses.min() + unit * (mean - process.targets.min()), unit * deviation
