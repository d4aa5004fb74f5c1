"""Small searches over a metric that has no known form: its best constant, and a final line."""

from collections.abc import Callable

import numpy as np

from fitsmith.evaluation.blend import Adjustment, adjust

Error = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
"""Takes the true targets, the predictions and the rows' weights. Lower is better."""

ADJUSTMENT_CALLS = 45
"""The most calls of the metric for one line, since a user's own metric may be slow."""
_MOST_ROWS = 20_000
"""More would only slow a search for two numbers."""
_ROWS_FOR_A_SLOPE = 150
"""With fewer rows only an intercept is fitted, as a slope would fit their noise."""
_GRID, _ZOOMS = 11, 4
"""Points in the first grid, and how many times it is refined around the best."""


def some_rows(count: int) -> slice:
    return slice(None, None, 1 + count // _MOST_ROWS)


def lowest_point(error: Callable[[float], float], grid: np.ndarray) -> float:
    """The best point of a grid, refined between its neighbours. `error` may have steps."""
    tried: dict[float, float] = {}
    for _ in range(_ZOOMS):
        tried |= {at: error(at) for at in grid.tolist() if at not in tried}
        best, points = min(tried, key=tried.__getitem__), sorted(tried)
        place = points.index(best)
        low, high = points[max(place - 1, 0)], points[min(place + 1, len(points) - 1)]
        grid = np.concatenate([np.linspace(low, best, 4), np.linspace(best, high, 4)])
    return min(tried, key=tried.__getitem__)


def spanning(values: np.ndarray) -> np.ndarray:
    """A grid over these values that is finest where most of them are."""
    return np.quantile(values, np.linspace(0, 1, _GRID), method="inverted_cdf")


def fit_adjustment(
    error: Error, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray, floor: float
) -> Adjustment:
    """The line through values, or through the log odds of two classes, with the least error."""
    rows = some_rows(len(y))
    y, predictions, weight = y[rows], predictions[rows], weight[rows]
    pivot, step = 0.0, 1.0
    if predictions.ndim == 1:
        # Pivot on the least value, or far from zero a slope would act as just another shift.
        pivot, step = float(predictions.min()), float(np.median(np.abs(y - predictions)))

    def line(point: np.ndarray) -> Adjustment:
        slope = float(np.exp(np.clip(point[1:].sum(), -2, 2)))
        return slope, float(pivot * (1 - slope) + step * point[0]), floor

    size = 2 if len(y) >= _ROWS_FOR_A_SLOPE else 1
    start = np.vstack([np.zeros(size), np.diag([0.5, -0.1][:size])])
    with np.errstate(invalid="ignore"):  # errors may be infinite
        from scipy.optimize import minimize  # slow, and predicting does not need it

        found = minimize(
            lambda point: error(y, adjust(predictions, line(point)), weight),
            start[0],
            method="Nelder-Mead",
            options={
                "initial_simplex": start,
                "maxfev": ADJUSTMENT_CALLS,
                "xatol": 3e-3,
                "fatol": np.inf,
            },
        )
    return line(found.x)


def cross_fitted_adjustment(
    error: Error,
    y: np.ndarray,
    predictions: np.ndarray,
    weight: np.ndarray,
    floor: float,
    masks: list[np.ndarray],
) -> tuple[Adjustment | None, np.ndarray]:
    """A line, if it helps on rows that it was not fitted on, and the predictions so adjusted."""
    lines, adjusted = [], predictions.copy()
    for own in masks:
        rest = own if own.all() else ~own
        lines.append(fit_adjustment(error, y[rest], predictions[rest], weight[rest], floor))
        adjusted[own] = adjust(predictions[own], lines[-1])
    if error(y, adjusted, weight) >= error(y, predictions, weight):
        return None, predictions
    slope, intercept, _ = np.mean(lines, axis=0).tolist()
    return (slope, intercept, floor), adjusted
