"""What a learner minimises in regression. Classifiers always minimise the log loss."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from fitsmith.learners.activation import LARGEST_LOG, bounded_exp, sigmoid

_SMALLEST_MEAN = 1e-30
"""Keeps the deviance of a prediction of zero finite."""
_ROUNDING = 0.05
"""The width, in standard deviations of the target, over which the pinball's corner is smoothed."""


@dataclass(frozen=True)
class Objective:
    """Squared error. Every other objective is a subclass that overrides these methods."""

    log_link: ClassVar[bool] = False
    """Whether a model's raw output is the logarithm of its prediction."""

    def by_row(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.square(y - predictions)

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(np.average(y, weights=weight))

    def start(self, y: np.ndarray, weight: np.ndarray) -> float:
        """The best constant, as a raw output."""
        constant = self.best_constant(y, weight)
        return float(np.log(constant)) if self.log_link else constant

    def smooth(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, in a form that gradient descent can follow, and its slope in `raw`."""
        return np.square(raw - y) / 2, raw - y

    def newton_step(
        self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The best shift of `raw`, and residuals whose least-squares fit improves it further."""
        shift = self.best_constant(y - raw, weight)
        return shift, y - raw - shift


MEAN = Objective()


@dataclass(frozen=True)
class LogOdds(Objective):
    """The log loss of a label that is 0 or 1, for a learner that fits several at once."""

    def start(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(np.log((weight @ y + 1e-3) / (weight @ (1 - y) + 1e-3)))

    def smooth(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw = np.clip(raw, -LARGEST_LOG, LARGEST_LOG)
        return np.log1p(np.exp(raw)) - y * raw, sigmoid(raw) - y


LOG_ODDS = LogOdds()


@dataclass(frozen=True)
class Quantile(Objective):
    """The pinball loss (Koenker and Bassett, 1978), doubled: at the median, the absolute error."""

    level: float

    def by_row(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.of_residuals(y - predictions)

    def of_residuals(self, residuals: np.ndarray) -> np.ndarray:
        return np.abs(residuals) + (2 * self.level - 1) * residuals

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(np.quantile(y, self.level, weights=weight, method="inverted_cdf"))

    def of_groups(self, y: np.ndarray, weight: np.ndarray, group: np.ndarray) -> np.ndarray:
        """`best_constant` for each distinct group, in the groups' sorted order."""
        order = np.lexsort((y, group))
        running = np.cumsum(weight[order])
        lasts = np.flatnonzero(np.diff(group[order], append=group.max() + 1))
        totals = np.diff(running[lasts], prepend=0)
        places = running.searchsorted(running[lasts] - (1 - self.level) * totals)
        return y[order[places.clip(np.append(0, lasts[:-1] + 1), lasts)]]

    def smooth(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        over, tilt = (raw - y) / _ROUNDING, 1 - 2 * self.level
        return _ROUNDING * (np.logaddexp(over, -over) + tilt * over), np.tanh(over) + tilt

    def newton_step(
        self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        shift, reach = self.best_constant(y - raw, weight), min(self.level, 1 - self.level) / 2
        low, high = (
            Quantile(self.level + d).best_constant(y - raw, weight) for d in (-reach, reach)
        )
        # The curvature is the residuals' density at the quantile.
        return shift, (self.level - (y < raw + shift)) * (high - low) / (2 * reach)


MEDIAN = Quantile(0.5)


@dataclass(frozen=True)
class Tweedie(Objective):
    """The Tweedie deviance (Jørgensen, 1987): Poisson's at a power of 1, and gamma's at 2."""

    power: float
    log_link = True

    def by_row(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        mean, p = np.maximum(predictions, _SMALLEST_MEAN), self.power
        if p == 1:
            return 2 * (xlogy(y, y) - y * np.log(mean) - y + mean)
        if p == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        mean = mean.astype(float)  # the terms all but cancel near those two powers
        of_truth = y.astype(float) ** (2 - p) / ((1 - p) * (2 - p))
        return 2 * (of_truth + mean ** (1 - p) * (mean / (2 - p) - y / (1 - p)))

    def smooth(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = bounded_exp(raw)
        return self.by_row(y, mean) / 2, (mean - y) * mean ** (1 - self.power)

    def newton_step(
        self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        mean = bounded_exp(raw)
        factor = max(np.average(y / mean, weights=weight * mean ** (2 - self.power)), 1e-6)
        return float(np.log(factor)), np.minimum(y / (factor * mean) - 1, 5)
