"""Calibration: the spread of values, the temperature, and the threshold or class weights."""

import numpy as np

from fitsmith.data.privacy import coarse_range
from fitsmith.data.target import class_priors
from fitsmith.evaluation.blend import SMALLEST_PROBABILITY, apply_temperature, choose_labels
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scaling import Scaling

_MAX_CELLS = 200_000
"""Probabilities on which the temperature is fitted. One number needs no more."""
_USUAL_STRETCH, _MOST_STRETCH = 0.03, 0.2
"""The prior standard deviation of a change in the values' spread, and its limit."""
_THRESHOLDS = 49
"""How many are tried. It is odd, so that the one that matches the class priors is among them."""
_RARITY_POWERS = np.linspace(-0.2, 1.2, 15)
"""Class weights are the priors to minus these powers. Zero is none, and one balances them."""
_STRETCHES, _NUDGES = np.geomspace(0.9, 6, 21), np.linspace(-0.24, 0.24, 7)
"""For ordered classes: factors on the expected ranks, then moves of each cut point."""
_MOST_CLASSES_FOR_GAINS = 10
"""The gains take a call of the metric for each pair of classes."""
_TEMPERATURE_PRIOR, _NEWTON_STEPS = 8.0, 4
"""The precision of a prior at one, which holds the temperature there when rows are few."""
_LOG_ODDS_RANGE, _BOUNDED_LOG_ODDS_RANGE = 4.0, np.log(3)
"""How far the predicted share of positives may be from the true share, in log odds."""
_SMOOTHING = (0.2, 0.6, 0.2)
"""Each rule's error is averaged with its neighbours', so that a lucky one does not win."""


def calibrate(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The inverse temperature, and the class weights for `choose_labels`."""
    inverse_temperature = fit_inverse_temperature(y, probabilities, weight)
    probabilities = (
        apply_temperature(probabilities, inverse_temperature)
        if metric.takes == "labels"
        else probabilities
    )
    if metric.class_ranks and probabilities.shape[1] > 2:
        return inverse_temperature, _cut_points(metric, y, probabilities, weight)
    rules = class_weights_to_try(metric, y, probabilities, weight)
    if len(rules) == 1:
        return inverse_temperature, rules[0]
    errors = [metric.error(y, choose_labels(probabilities, rule), weight) for rule in rules]
    best = best_rule(np.array(errors))
    if _measures_gains(metric, probabilities.shape[1]):
        gains = _measured_gains(
            metric, y, choose_labels(probabilities, rules[best]), weight, probabilities.shape[1]
        )
        if (
            np.isfinite(gains).all()
            and metric.error(y, choose_labels(probabilities, gains), weight) < errors[best]
        ):
            return inverse_temperature, gains
    return inverse_temperature, rules[best]


def calibration_calls(metric: Metric, n_classes: int) -> int:
    """About how often `calibrate` calls the metric."""
    if metric.decision == "argmax":
        return 0
    if n_classes == 2:
        return _THRESHOLDS
    if metric.class_ranks:
        return len(_STRETCHES) + n_classes * len(_NUDGES)
    return len(_RARITY_POWERS) + n_classes**2 * _measures_gains(metric, n_classes)


def _measures_gains(metric: Metric, n_classes: int) -> bool:
    return metric.custom and 2 < n_classes <= _MOST_CLASSES_FOR_GAINS


def _measured_gains(
    metric: Metric, y: np.ndarray, labels: np.ndarray, weight: np.ndarray, n_classes: int
) -> np.ndarray:
    """How the metric moves when one row of each class is given each label.

    For a table of costs this recovers the table, and so the best rule (Elkan, 2001).
    """
    gains, before = np.zeros((n_classes, n_classes)), metric.error(y, labels, weight)
    for true in np.unique(y):
        row, changed = np.argmax(weight * (y == true)), labels.copy()
        for label in range(n_classes):
            changed[row] = label
            gains[true, label] = (before - metric.error(y, changed, weight)) / weight[row]
    return gains


def _cut_points(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """For ordered classes: cut the expected rank at tuned points, given as a matrix of gains."""
    ranks = np.array(metric.class_ranks, dtype=float)
    order, expected = np.argsort(ranks), probabilities @ ranks
    centre = np.average(expected, weights=weight)

    def best(options: list[np.ndarray]) -> np.ndarray:
        errors = [metric.error(y, order[cuts.searchsorted(expected)], weight) for cuts in options]
        return options[best_rule(np.array(errors))]

    # Kappa rewards labels that are as spread out as the truth, which expected ranks never are.
    halfway = (ranks[order][1:] + ranks[order][:-1]) / 2
    cuts = best([centre + (halfway - centre) / stretch for stretch in _STRETCHES])
    for moved in np.eye(len(cuts)) * np.diff(cuts).min():
        cuts = best([np.sort(cuts + nudge * moved) for nudge in _NUDGES])
    places = np.argsort(order)
    return np.outer(ranks, places) - np.append(0, np.cumsum(cuts))[places]


def fit_inverse_temperature(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017), held near one where the rows say little."""
    rows = slice(None, None, 1 + probabilities.size // _MAX_CELLS)
    logs = np.log(np.maximum(probabilities[rows], SMALLEST_PROBABILITY)).T.copy()
    of_truth, weight = logs[y[rows], np.arange(logs.shape[1])], weight[rows]
    inverse_temperature, precision = 1.0, _TEMPERATURE_PRIOR
    for _ in range(_NEWTON_STEPS):
        scaled = np.exp(inverse_temperature * logs)
        scaled /= scaled.sum(axis=0)
        mean = (scaled * logs).sum(axis=0)
        slope = weight @ (of_truth - mean) - precision * (inverse_temperature - 1)
        curvature = weight @ ((scaled * logs * logs).sum(axis=0) - mean * mean) + precision
        inverse_temperature = float(
            np.clip(
                inverse_temperature + slope / curvature,
                0.7 * inverse_temperature,
                1.5 * inverse_temperature,
            )
        )
    return inverse_temperature


def fit_stretch(
    y: np.ndarray, values: np.ndarray, weight: np.ndarray, scaling: Scaling
) -> tuple[float, float, float, float]:
    """For `Blend.stretch`. A mean of regularised models is often too narrow for squared error."""
    standard = scaling.apply(values)
    middle, residuals = np.average(standard, weights=weight), scaling.apply(y) - standard
    away = standard - middle
    spread = weight @ np.square(away) + 1e-12
    slope = (weight * away) @ residuals / spread
    # White's (1980) variance, so that a few outliers cannot justify a stretch.
    variance = np.square(weight * away * (residuals - slope * away)).sum() / spread**2
    change = np.clip(slope / (1 + variance / _USUAL_STRETCH**2), -_MOST_STRETCH, _MOST_STRETCH)
    centre, (lowest, highest) = scaling.centre + middle * scaling.spread, coarse_range(y)
    return float(centre), float(1 + change), max(lowest, scaling.floor), highest


def class_weights_to_try(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Decision rules, in order: thresholds for two classes, else rising weights for rare ones."""
    n_classes = probabilities.shape[1]
    if metric.decision == "argmax":
        return np.ones((1, n_classes))  # calibrated probabilities already give the best accuracy
    shares = class_priors(y, weight, n_classes)
    if n_classes > 2:
        # A class with no rows here gets the smallest weight.
        return np.where(shares > 0, shares, shares.max()) ** -_RARITY_POWERS[:, None]
    # Precision or recall alone is best when almost no row, or every row, is called positive.
    reach = _BOUNDED_LOG_ODDS_RANGE if metric.decision == "bounded" else _LOG_ODDS_RANGE
    odds = (shares[1] + 1e-9) / (shares[0] + 1e-9) * np.exp(np.linspace(-reach, reach, _THRESHOLDS))
    order = np.argsort(probabilities[:, 1])
    ranks = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    thresholds = np.interp(1 / (1 + odds), ranks, probabilities[order, 1])
    return np.column_stack([thresholds, 1 - thresholds])


def best_rule(errors: np.ndarray) -> int:
    """The position of the best among rules that are in order."""
    padded = np.pad(np.minimum(errors, 1e300), 1, mode="edge")
    return int(np.convolve(padded, _SMOOTHING, "valid").argmin())
