"""The losses by which predictions are compared and blended, and how learners train for each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fitsmith.evaluation.blend import SMALLEST_PROBABILITY
from fitsmith.learners.objectives import MEAN, MEDIAN, Objective, Quantile, Tweedie

SIGNIFICANT = 2
"""Standard errors from which a gain counts as real."""


@dataclass(frozen=True)
class TrainingLoss:
    """One way to train a regressor: an objective, on a scale of the target."""

    name: str
    objective: Objective
    scale: Literal["plain", "log", "log1p"] = "plain"
    relative: bool = False
    """Whether each row's weight is divided by the size of its target."""

    def suits(self, y: np.ndarray) -> bool:
        return self.scale == "plain" or bool(y.min() > (0 if self.scale == "log" else -1))

    def weights(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight / np.abs(y) if self.relative else weight


LEAST_SQUARES = TrainingLoss("squared_error", MEAN)
_LOG_SQUARED = TrainingLoss("squared_log_error", MEAN, "log")


class Loss(ABC):
    """In two steps, which makes trying a blend cheap: `reduce`, then `penalty`."""

    unit_free: ClassVar[bool] = True
    """Whether predictions rank alike in any unit of the target."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the metric that `finish` gives."""

    @property
    def training(self) -> tuple[TrainingLoss, ...]:
        """The ways to train for it that a search tries, the most promising first."""
        return (LEAST_SQUARES,)

    def reduce(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """One number for each row that is linear in the predictions, so blends of it are exact."""
        return y - predictions

    @abstractmethod
    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray: ...

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> float:
        return self.training[0].objective.best_constant(y, weight)

    def finish(self, mean: float) -> float:
        return mean

    def refuses(self, y: np.ndarray) -> tuple[np.ndarray, str] | None:
        """The rows of a target that it cannot take, and what it needs, if it has such limits."""
        return None

    def suits(self, y: np.ndarray) -> bool:
        refusal = self.refuses(y)
        return refusal is None or not refusal[0].any()

    def floor(self, y: np.ndarray, weight: np.ndarray) -> float:
        """The least to predict. A target that was never negative is never predicted to be."""
        return 1e-12 * _power_of_two_below(np.ptp(y) or 1) if y.min() >= 0 else -np.inf

    def by_row(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.penalty(self.reduce(y, predictions), y)

    def mean(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        return float(self.by_row(y, predictions) @ weight / weight.sum())

    def measure(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        return self.finish(self.mean(y, predictions, weight))


@dataclass(frozen=True)
class LogLoss(Loss):
    name = "log_loss"
    unit_free = False

    def reduce(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.maximum(predictions[np.arange(len(y)), y], SMALLEST_PROBABILITY)

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.log(reduced)


@dataclass(frozen=True)
class Squared(Loss):
    name = "rmse"

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(reduced)

    def finish(self, mean: float) -> float:
        return mean**0.5


@dataclass(frozen=True)
class Pinball(Loss):
    level: float

    @property
    def name(self) -> str:
        return f"pinball:{self.level:g}"

    @property
    def training(self) -> tuple[TrainingLoss, ...]:
        # Where the noise is the same everywhere, a shifted mean is the steadier estimate.
        return TrainingLoss(self.name, Quantile(self.level)), LEAST_SQUARES

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return Quantile(self.level).of_residuals(reduced) / 2


@dataclass(frozen=True)
class Absolute(Loss):
    name = "mae"
    training = (TrainingLoss("absolute_error", MEDIAN), LEAST_SQUARES)

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(reduced)


@dataclass(frozen=True)
class Expectile(Loss):
    """Squared error that weighs the two sides differently (Newey and Powell, 1987)."""

    level: float
    name = "asymmetric squared error"

    @property
    def training(self) -> tuple[TrainingLoss, ...]:
        odds = (self.level / (1 - self.level)) ** 0.64  # of the same point, under normal noise
        return LEAST_SQUARES, Pinball(round(odds / (1 + odds), 3)).training[0]

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return reduced * Quantile(self.level).of_residuals(reduced) * np.sign(reduced)


@dataclass(frozen=True)
class Relative(Loss):
    name = "mape"
    training = (
        TrainingLoss("absolute_log_error", MEDIAN, "log"),
        TrainingLoss("relative_error", MEDIAN, relative=True),
        _LOG_SQUARED,
    )

    def reduce(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (y - predictions) / np.abs(y)

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(reduced)

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> float:
        return MEDIAN.best_constant(y, weight / np.abs(y))

    def refuses(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y == 0, "is never zero"


class _OfPredictions(Loss):
    """A loss that depends on more than the residual."""

    def reduce(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return predictions


@dataclass(frozen=True)
class SquaredLog(_OfPredictions):
    name = "rmsle"
    unit_free = False
    training = (TrainingLoss("squared_log1p_error", MEAN, "log1p"),)

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(np.log1p(reduced) - np.log1p(y))

    def finish(self, mean: float) -> float:
        return mean**0.5

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(np.expm1(np.average(np.log1p(y), weights=weight)))

    def refuses(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y <= -1, "is above -1"

    def floor(self, y: np.ndarray, weight: np.ndarray) -> float:
        return _power_of_two_below(1 + min(0.0, y.min())) - 1


@dataclass(frozen=True)
class AbsoluteLog(_OfPredictions):
    """Near to symmetric relative errors, such as SMAPE."""

    name = "absolute log error"
    training = (Relative.training[0], _LOG_SQUARED)

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(np.log(np.maximum(reduced / y, 1e-12)))

    def refuses(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y <= 0, "is above zero"


@dataclass(frozen=True)
class Deviance(_OfPredictions):
    power: float

    @property
    def name(self) -> str:
        return "poisson" if self.power == 1 else f"tweedie:{self.power:g}"

    @property
    def training(self) -> tuple[TrainingLoss, ...]:
        return TrainingLoss(self.name, Tweedie(self.power)), _LOG_SQUARED

    def penalty(self, reduced: np.ndarray, y: np.ndarray) -> np.ndarray:
        return Tweedie(self.power).by_row(y, reduced)

    def refuses(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return (y < 0, "is never negative") if self.power < 2 else (y <= 0, "is above zero")

    def floor(self, y: np.ndarray, weight: np.ndarray) -> float:
        """Above zero, where the deviance of a single event would be infinite."""
        mean = np.average(y, weights=weight) or 1.0
        return _power_of_two_below(min(1e-3 * mean, 0.5 * y.min(initial=np.inf, where=y > 0)))


LOG, SQUARED, ABSOLUTE = LogLoss(), Squared(), Absolute()


def _power_of_two_below(value: float) -> float:
    """A floor is stored, and must not give an extreme target away."""
    return float(np.exp2(np.floor(np.log2(value))))


def standard_errors(gains: np.ndarray) -> float:
    """How far the rows' mean gain is above zero."""
    return float(gains.sum() / (gains.std() * len(gains) ** 0.5 + 1e-30))


def shrunk_to_baseline(score: float, baseline: float, z_score: float) -> float:
    """Shrink a score towards the baseline's, if it beats that by under two standard errors.

    At one standard error the two are equal. Cross-fitting alone is not enough, because a pattern
    that the whole table has by chance is in every fold.
    """
    return (
        score
        if z_score >= SIGNIFICANT
        else baseline + max(z_score - SIGNIFICANT + 1, 0) * (score - baseline)
    )
