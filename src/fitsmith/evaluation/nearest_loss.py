"""Which known losses a user's own regression metric is most like."""

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from fitsmith.evaluation.losses import (
    ABSOLUTE,
    LEAST_SQUARES,
    SQUARED,
    AbsoluteLog,
    Deviance,
    Expectile,
    Loss,
    Pinball,
    Relative,
    SquaredLog,
)
from fitsmith.evaluation.metrics import Metric

_TRIALS = 48
"""Sets of made-up predictions. Enough that different losses rank them differently."""
_MOST_TRAINING_LOSSES = 3
"""Each one that the search tries takes time from the others."""
_LOPSIDED = 0.03
"""How far from the median a metric's best quantile must be for it to count as asymmetric."""


def with_nearest_loss(metric: Metric, y: np.ndarray, whole: np.ndarray) -> Metric:
    """Score made-up predictions of `y`, and take the losses that rank them as the metric does.

    `y` is a sample of the `whole` target.
    """
    weight, trials = np.ones(len(y)), _made_up_predictions(y)
    losses: list[Loss] = [SQUARED, ABSOLUTE, Relative(), AbsoluteLog(), SquaredLog(), Deviance(1)]
    if abs((level := _cost_of_too_low(metric, y)) - 0.5) > _LOPSIDED:
        losses += [Pinball(level), Expectile(level)]
    wanted = rankdata([metric.error(y, trial, weight) for trial in trials])

    def disagreement(loss: Loss) -> float:
        unit = (np.ptp(y) or 1.0) if loss.unit_free else 1.0
        floored = np.maximum(trials, loss.floor(y, weight)) / unit
        ranks = rankdata([loss.mean(y / unit, trial, weight) for trial in floored])
        return float(np.square(ranks - wanted).sum())

    nearest, second, *_ = sorted((loss for loss in losses if loss.suits(whole)), key=disagreement)
    ways = [nearest.training[0], second.training[0], *nearest.training, LEAST_SQUARES]
    ways += ABSOLUTE.training
    return replace(
        metric, loss=nearest, training=tuple(dict.fromkeys(ways))[:_MOST_TRAINING_LOSSES]
    )


def _cost_of_too_low(metric: Metric, y: np.ndarray) -> float:
    """As a share of the costs of both sides. For costs that are linear, it is the best quantile."""
    weight, step = np.ones(len(y)), 0.01 * (np.ptp(y) or 1.0)
    right, low, high = (metric.error(y, y + side * step, weight) for side in (0, -1, 1))
    if not (right < low < np.inf and right < high < np.inf):
        return 0.5
    return round(float(np.clip((low - right) / (low + high - 2 * right), 0.01, 0.99)), 3)


def _made_up_predictions(y: np.ndarray) -> np.ndarray:
    """Errors of many sizes, biases and tails, which fall on low targets, high ones or all."""
    rng, places = np.random.default_rng(0), rankdata(y) / len(y)
    spread, trials = np.abs(y - np.median(y)).mean() or 1.0, []
    for trial in range(_TRIALS):
        noise = rng.standard_t(rng.choice([2, 30]), len(y)).clip(-15, 15) + rng.normal()
        noise *= rng.uniform(0.05, 0.3) * np.exp(rng.normal() * (places - 0.5))
        trials.append(
            y + spread * noise if trial % 2 else y + np.abs(y) * np.expm1(noise.clip(-2, 2))
        )
    return np.maximum(trials, y.min() / 2) if y.min() >= 0 else np.array(trials)
