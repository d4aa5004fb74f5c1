"""A regressor's errors: by band of the target, by prediction, and as histograms."""

import math
from typing import Any

import numpy as np

from fitsmith.evaluation.aggregates.bins import (
    FEWEST_ROWS,
    bin_means,
    even_edges,
    has_enough_rows,
    quantile_bins,
    rounded,
)

_BANDS, _CURVE_POINTS, _GRID_STEPS = 8, 20, 40
"""The most bands of the target, points along the predictions and cells across the joint grid."""
_SPREAD = (0.1, 0.25, 0.5, 0.75, 0.9)
"""The quantiles of the residuals that are kept at each point."""
_TAIL = 0.005
"""Counted in a histogram's end bins, or one outlier would leave a single bar."""
_SKEWED_RATIO = 8
"""With a top this many times the median, a positive target is binned on a log scale."""
_LOG_STEPS = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)


def of_values(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> dict[str, Any] | None:
    """None if the rows are too few to hide among each other."""
    if not has_enough_rows(weight):
        return None
    residuals = y - values
    size = int(np.clip(2 * len(y) ** (1 / 3), 5, 50))
    edges = even_edges(*_bulk(residuals), size)
    return {
        "bands": _bands(y, values, weight),
        "curve": _curve(y, values, weight),
        "grid": _grid(y, values, weight, min(2 * size, _GRID_STEPS)),
        "residuals": {
            "edges": edges,
            "weight": np.bincount(_clipped_bins(edges, residuals), weight, len(edges) - 1),
        },
        "within": _quantiles(np.abs(residuals), weight, (0.5, 0.9)),
        "share_below": float(np.average(residuals <= 0, weights=weight)),
    }


def _bands(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
    cuts, bins = quantile_bins(y, weight, _BANDS)
    means = {"true": y, "predicted": values, "error": np.abs(y - values), "size": np.abs(y)}
    return {"cuts": cuts, "weight": np.bincount(bins, weight)} | {
        name: bin_means(bins, weight, column) for name, column in means.items()
    }


def _curve(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
    bins = quantile_bins(values, weight, min(_CURVE_POINTS, math.isqrt(len(y)) // 2))[1]
    residuals, members = y - values, (bins == at for at in range(bins.max() + 1))
    return {
        "weight": np.bincount(bins, weight),
        "true": bin_means(bins, weight, y),
        "predicted": bin_means(bins, weight, values),
        "spread": np.array([_quantiles(residuals[own], weight[own], _SPREAD) for own in members]),
    }


def _grid(y: np.ndarray, values: np.ndarray, weight: np.ndarray, steps: int) -> dict[str, Any]:
    """The weight in each cell, with true values down and predictions across."""
    (low, high), (least, most) = _bulk(y), _bulk(values)
    is_log = bool(low > 0 and high > _SKEWED_RATIO * np.median(y))
    if is_log:
        edges = _log_edges(low, max(high, most), steps)
    else:
        edges = even_edges(min(low, least), max(high, most), steps)
    size = len(edges) - 1
    cells = size * _clipped_bins(edges, y) + _clipped_bins(edges, values)
    counts = np.bincount(cells, weight, size**2).reshape(size, size)
    return {"edges": edges, "log": is_log, "weight": counts}


def _log_edges(low: float, high: float, steps: int) -> np.ndarray:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    edges = np.array([float(f"{step}e{power}") for power in powers for step in _LOG_STEPS])
    first, last = edges.searchsorted([low, high], "right")
    return edges[max(first - 1, 0) : last + 1 : 1 + (last - first) // steps]


def _bulk(values: np.ndarray) -> tuple[float, float]:
    """The range without its extremes, which belong to single rows."""
    outside = min(max(FEWEST_ROWS - 1, int(_TAIL * len(values))), (len(values) - 1) // 2)
    low, high = np.sort(values)[[outside, -1 - outside]].tolist()
    return low, high


def _clipped_bins(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    return edges[1:-1].searchsorted(values, "right")


def _quantiles(errors: np.ndarray, weight: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """To two digits, as a quantile is one row's error."""
    return rounded(np.quantile(errors, shares, weights=weight, method="inverted_cdf"), 2)
