"""How long pipelines take, as a Gaussian over log seconds learned from past data sets."""

import numpy as np

_SHORTEST = 1e-4  # a coarse clock can read zero
_OFFSET_VARIANCE = 4.0  # another machine is slower or faster on every pipeline alike
_NOISE = 0.1
"""The variance of one timing, in log seconds."""
_SWEEPS = 10
"""Of alternating means, which converge quickly."""


def complete_log_seconds(seconds: np.ndarray) -> np.ndarray:
    """Logs of pipelines x data sets times. A NaN is the pipeline's cost times the data set's."""
    known = ~np.isnan(seconds)
    logs = np.log(np.maximum(seconds, _SHORTEST))
    overall = np.nanmean(logs)

    def effect(residuals: np.ndarray, axis: int) -> np.ndarray:
        count = np.maximum(known.sum(axis, keepdims=True), 1)
        return residuals.sum(axis, where=known, keepdims=True) / count

    by_pipeline = np.zeros((len(logs), 1))
    for _ in range(_SWEEPS):
        by_data_set = effect(logs - (overall + by_pipeline), axis=0)
        by_pipeline = effect(logs - (overall + by_data_set), axis=1)
    return np.where(known, logs, overall + by_pipeline + by_data_set)


def predict_seconds(log_seconds: np.ndarray, weights: np.ndarray, told: np.ndarray) -> np.ndarray:
    """Each pipeline's median time, from weighted past data sets and the times `told` (or NaN)."""
    seen = np.flatnonzero(~np.isnan(told))
    mean = log_seconds @ weights
    deviations = log_seconds - mean[:, None]
    cross = deviations @ (deviations[seen] * weights).T + _OFFSET_VARIANCE
    surprise = np.log(np.maximum(told[seen], _SHORTEST)) - mean[seen]
    return np.exp(
        mean + cross @ np.linalg.solve(cross[seen] + _NOISE * np.eye(len(seen)), surprise)
    )
