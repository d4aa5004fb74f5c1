"""Blending the members' predictions, calibrating them, and choosing labels."""

from dataclasses import dataclass

import numpy as np

from fitsmith.learners.activation import to_probabilities

SMALLEST_PROBABILITY = 1e-7
"""Keeps a logarithm finite, so that one confident mistake cannot decide a comparison."""
TIE = 1e-12
"""A probability this little below a threshold has reached it, as rounding may have lowered it."""
Adjustment = tuple[float, float, float]
"""A slope, an intercept and the least value to predict."""


@dataclass
class Blend:
    weights: np.ndarray
    inverse_temperature: float = 1.0
    class_weights: np.ndarray | None = None
    """For `choose_labels`. With two classes, they amount to a threshold."""
    stretch: tuple[float, float, float, float] | None = None
    """For values: a centre, what multiplies the distance from it, and the target's range."""
    adjustment: Adjustment | None = None
    """Fitted last, for the metric."""

    def combine(self, predictions: list[np.ndarray]) -> np.ndarray:
        mixed = mix(self.weights, predictions)
        if self.stretch:
            centre, factor, lowest, highest = self.stretch
            # A member may extrapolate, but the stretch must not take a rating out of its range.
            ends = np.minimum(lowest, mixed), np.maximum(highest, mixed)
            return np.clip(centre + factor * (mixed - centre), *ends)
        mixed = mixed if mixed.ndim == 1 else apply_temperature(mixed, self.inverse_temperature)
        return adjust(mixed, self.adjustment) if self.adjustment else mixed


def adjust(predictions: np.ndarray, adjustment: Adjustment) -> np.ndarray:
    """Pass values, or the log odds of two classes, through a line."""
    slope, intercept, floor = adjustment
    if predictions.ndim == 1:
        return np.maximum(slope * predictions + intercept, floor)
    return to_probabilities(slope * np.diff(_logs(predictions)) + intercept)


def mix(weights: np.ndarray, predictions: list[np.ndarray]) -> np.ndarray:
    pairs = zip(weights, predictions, strict=True)
    return np.asarray(sum(weight * each for weight, each in pairs if weight), dtype=float)


def apply_temperature(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    return to_probabilities(inverse_temperature * _logs(probabilities))


def _logs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, SMALLEST_PROBABILITY**2))


def choose_labels(probabilities: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """The class with the greatest probability, after each is multiplied by its class's weight.

    A matrix holds the gain of each label (across) for each true class (down), and the label with
    the greatest expected gain is chosen.
    """
    if class_weights.ndim == 2:
        return (probabilities @ class_weights).argmax(axis=1)
    if probabilities.shape[1] == 2:
        return (
            probabilities[:, 1] * class_weights[1] > probabilities[:, 0] * class_weights[0]
        ).astype(np.intp)
    return (probabilities * class_weights).argmax(axis=1)
