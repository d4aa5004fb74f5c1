"""From the members' predictions to a model's chances or values, and from chances to labels."""

from dataclasses import dataclass

import numpy as np

from fitsmith.activation import activate
from fitsmith.evaluation.losses import SMALLEST_CHANCE


@dataclass
class Blend:
    weights: np.ndarray
    power: float = 1.0
    favour: np.ndarray | None = None
    """By class: what multiplies the chances when a label is chosen."""
    stretch: tuple[float, float, float, float] | None = None
    """For values: a centre, what multiplies the distance from it, and the target's range."""

    def combine(self, predictions: list[np.ndarray]) -> np.ndarray:
        mixed = mix(self.weights, predictions)
        if self.stretch:
            centre, factor, lowest, highest = self.stretch
            # A member may extrapolate, but the stretch must not take a rating out of its range.
            ends = np.minimum(lowest, mixed), np.maximum(highest, mixed)
            return np.clip(centre + factor * (mixed - centre), *ends)
        return mixed if mixed.ndim == 1 else sharpen(mixed, self.power)


def mix(weights: np.ndarray, predictions: list[np.ndarray]) -> np.ndarray:
    pairs = zip(weights, predictions, strict=True)
    return np.asarray(sum(weight * each for weight, each in pairs if weight), dtype=float)


def sharpen(chances: np.ndarray, power: float) -> np.ndarray:
    return activate(power * np.log(np.maximum(chances, SMALLEST_CHANCE**2)), chances.shape[1])


def decide(chances: np.ndarray, favour: np.ndarray) -> np.ndarray:
    """The class with the greatest chance, after each is multiplied by its `favour`."""
    if chances.shape[1] == 2:
        return (chances[:, 1] * favour[1] > chances[:, 0] * favour[0]).astype(np.intp)
    return (chances * favour).argmax(axis=1)
