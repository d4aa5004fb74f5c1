"""Fitting the spread of values, the temperature of chances, and the rule that gives labels."""

import numpy as np

from fitsmith.evaluation.blend import decide, sharpen
from fitsmith.evaluation.losses import SMALLEST_CHANCE
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scaling import Scaling
from fitsmith.tables.target import best_guess

_MAX_CELLS = 200_000
_USUAL_STRETCH, _MOST_STRETCH = 0.03, 0.2


def calibrate(
    metric: Metric, y: np.ndarray, chances: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The power for `sharpen`, and the favour for `decide`."""
    power = fit_power(y, chances, weight)
    chances = sharpen(chances, power) if metric.takes == "labels" else chances
    rules = favours_to_try(metric, y, chances, weight)
    if len(rules) == 1:
        return power, rules[0]
    errors = [metric.error(y, decide(chances, rule), weight) for rule in rules]
    return power, rules[best_rule(np.array(errors))]


def fit_power(y: np.ndarray, chances: np.ndarray, weight: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017), held near one where the rows say little."""
    rows = slice(None, None, 1 + chances.size // _MAX_CELLS)
    logs = np.log(np.maximum(chances[rows], SMALLEST_CHANCE)).T.copy()
    of_truth, weight = logs[y[rows], np.arange(logs.shape[1])], weight[rows]
    power, precision = 1.0, 8.0
    for _ in range(4):
        powers = np.exp(power * logs)
        powers /= powers.sum(axis=0)
        mean = (powers * logs).sum(axis=0)
        slope = weight @ (of_truth - mean) - precision * (power - 1)
        curvature = weight @ ((powers * logs * logs).sum(axis=0) - mean * mean) + precision
        power = float(np.clip(power + slope / curvature, 0.7 * power, 1.5 * power))
    return power


def fit_stretch(
    y: np.ndarray, values: np.ndarray, weight: np.ndarray, scaling: Scaling
) -> tuple[float, float, float, float]:
    """For `Blend.stretch`. A mean of cautious models is often too narrow for squared error."""
    standard = scaling.apply(values)
    middle, misses = np.average(standard, weights=weight), scaling.apply(y) - standard
    away = standard - middle
    spread = weight @ np.square(away) + 1e-12
    slope = (weight * away) @ misses / spread
    # White's (1980) variance, so that a few far rows cannot earn it.
    doubt = np.square(weight * away * (misses - slope * away)).sum() / spread**2
    change = np.clip(slope / (1 + doubt / _USUAL_STRETCH**2), -_MOST_STRETCH, _MOST_STRETCH)
    centre, lowest = scaling.centre + middle * scaling.spread, max(y.min(), scaling.floor)
    return float(centre), float(1 + change), float(lowest), float(y.max())


def favours_to_try(
    metric: Metric, y: np.ndarray, chances: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Decision rules, in order: thresholds for two classes, else degrees of favour to rare ones."""
    n_classes = chances.shape[1]
    if metric.takes != "labels" or metric.name == "accuracy":
        return np.ones((1, n_classes))  # calibrated chances already give the best accuracy
    shares = best_guess(y, weight, n_classes)
    if n_classes > 2:
        # A class with no rows here has earned no favour.
        return np.where(shares > 0, shares, shares.max()) ** -np.linspace(-0.2, 1.2, 15)[:, None]
    # Precision or recall alone is best when almost no row, or every row, is called positive.
    reach = np.log(3) if metric.name.startswith(("precision", "recall")) else 4.0
    odds = (shares[1] + 1e-9) / (shares[0] + 1e-9) * np.exp(np.linspace(-reach, reach, 49))
    order = np.argsort(chances[:, 1])
    ranks = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    thresholds = np.interp(1 / (1 + odds), ranks, chances[order, 1])
    return np.column_stack([thresholds, 1 - thresholds])


def best_rule(errors: np.ndarray) -> int:
    """The best of neighbouring rules, with their errors smoothed against luck."""
    padded = np.pad(np.minimum(errors, 1e300), 1, mode="edge")
    return int(np.convolve(padded, [0.2, 0.6, 0.2], "valid").argmin())
