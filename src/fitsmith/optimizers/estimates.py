"""The mean loss of each config of a noisy objective."""

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import (
    active_dims,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.optimizers.repeats import config_numbers
from fitsmith.runtime.threads import thread_pools_limited
from fitsmith.space import Space

_MAX_ROWS = 300  # a Gaussian process is cubic in its rows
_MIN_ROWS = 12
_FIT_STEPS = 40
_ENOUGH_REPEATS = 4  # to measure the noise without a model
_NOISE_FENCE = 40  # deviations of that noise, above the best mean
_FENCE = 4  # times the median config's distance from the best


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
    units = cube.units(points)
    configs = config_numbers(units)
    counts = np.bincount(configs)[configs]
    means = np.bincount(configs, losses)[configs] / counts
    # Far worse configs would set the model's scale, and hide the differences among the good ones.
    reach = _FENCE * (np.median(means) - means.min())
    if (repeats := len(losses) - configs.max() - 1) >= _ENOUGH_REPEATS:
        reach = _NOISE_FENCE * np.sqrt(((losses - means) ** 2).sum() / repeats)
    close = np.flatnonzero(means <= max(means.min() + reach, np.sort(means)[:_MIN_ROWS][-1]))
    if not np.ptp(losses[close]):
        close = np.arange(len(losses))
    inputs, rows = model_inputs(cube, units), close[representative_rows(means[close], _MAX_ROWS)]
    process = GaussianProcess(nominal_axes(cube), active_dims(cube), trend=True)
    with thread_pools_limited():
        process.fit(inputs[rows], losses[rows], _FIT_STEPS)
        mean, deviation = process.predict(inputs[close])
    unit = np.ptp(losses[rows]) / (np.ptp(process.targets) or 1)
    errors = unit * process.noise / np.sqrt(counts)
    means[close] = losses[rows].min() + unit * (mean - process.targets.min())
    errors[close] = unit * deviation
    return means, errors
