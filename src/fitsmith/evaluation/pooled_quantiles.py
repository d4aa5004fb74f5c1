"""Quantiles that a model file may hold, as none of them is one row's value."""

import numpy as np

from fitsmith.data.privacy import COMMON_ROWS


def pooled_quantiles(values: np.ndarray, weight: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of a vector, or of each column of a matrix. Missing values rank highest.

    Each is the mean of `COMMON_ROWS` neighbouring values. The most extreme values are left out,
    since a mean with an outlier in it gives that away.
    """
    lines = np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1).T
    order, line = np.argsort(lines, axis=1), np.arange(len(lines))[:, None]
    known = np.isfinite(lines).sum(axis=1, keepdims=True)
    ranks = _ranks(weight[order], levels)
    half = COMMON_ROWS // 2
    margin = np.where(known >= COMMON_ROWS + 2 * half, 2 * half, half)
    middles, ordered = np.clip(ranks, margin, known - 1 - margin), lines[line, order]
    near = [ordered[line, (middles + step) % len(values)] for step in range(-half, half + 1)]
    # A value that all of them share must stay exact, which their mean may not.
    pooled = np.where(near[0] == near[-1], near[0], sum(each / COMMON_ROWS for each in near))
    pooled[(ranks >= known) | (known < COMMON_ROWS)] = np.nan
    return pooled.T.reshape(len(levels), *values.shape[1:])


def _ranks(weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where each line's running share reaches each level. The lines are searched as one."""
    line, (_, count) = np.arange(len(weights))[:, None], weights.shape
    shares = np.cumsum(weights, axis=1) / weights[0].sum()
    found = (2 * line + shares).ravel().searchsorted(2 * line + levels)
    return np.clip(found - count * line, 0, count - 1)
