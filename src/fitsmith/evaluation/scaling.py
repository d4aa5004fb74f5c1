"""The scale on which a learner sees a regression target."""

import math
from dataclasses import dataclass, replace

import numpy as np

_LEAST_SKEW = 0.5
"""A target with less skew has no long upper tail for a logarithm to shorten."""
_SHIFT_SHARE = 0.1
"""Of the distance from the least target to the mean. It keeps the logarithm away from zero."""
_LOG_HEADROOM = 0.5
"""How far a predicted logarithm may exceed the largest that training saw."""
_LOG_STEP = 0.25
"""That largest one is rounded up to a multiple of this, since it is one row's target."""


@dataclass(frozen=True)
class Scaling:
    centre: float
    spread: float
    floor: float = -np.inf
    """A target that was never negative is never predicted to be."""
    shift: float | None = None
    """If set, the logarithm of the target plus this is what is standardised."""
    highest: float = 0.0
    """Bounds a logarithm, whose inverse would magnify an overshoot."""
    factor: float = 1.0
    """Undoes the bias of averaging logarithms (Duan, 1983)."""

    @classmethod
    def plain(cls, y: np.ndarray, weight: np.ndarray) -> "Scaling":
        size = np.abs(y).max() or 1.0  # squares of the values themselves may overflow
        centre = np.average(y / size, weights=weight)
        spread = np.sqrt(np.average(np.square(y / size - centre), weights=weight))
        spread = float(size * (spread if spread > 1e-15 else 1))
        return cls(float(centre * size), spread, 1e-12 * spread if y.min() >= 0 else -np.inf)

    @classmethod
    def logarithmic(cls, y: np.ndarray, weight: np.ndarray) -> "Scaling":
        """The plain scale, unless the target has a long upper tail."""
        plain = cls.plain(y, weight)
        if np.average(plain.apply(y) ** 3, weights=weight) < _LEAST_SKEW:
            return plain
        margin = _SHIFT_SHARE * (plain.centre - y.min())
        # Rounded up, or the least target could be worked out from it.
        step = np.exp2(np.floor(np.log2(margin / 2)))
        return cls.of_logs(y, weight, float(max(step * np.ceil((margin - y.min()) / step), 0)))

    @classmethod
    def of_logs(cls, y: np.ndarray, weight: np.ndarray, shift: float) -> "Scaling":
        logs, floor = np.log(y + shift), cls.plain(y, weight).floor
        highest = math.ceil(logs.max() / _LOG_STEP) * _LOG_STEP + _LOG_HEADROOM
        return replace(cls.plain(logs, weight), floor=floor, shift=shift, highest=highest)

    @classmethod
    def to_unit_mean(cls, y: np.ndarray, weight: np.ndarray) -> "Scaling":
        """For a log link, which needs zero to stay where it is."""
        return cls(0.0, float(np.average(y, weights=weight)) or 1.0)

    def apply(self, y: np.ndarray) -> np.ndarray:
        return ((y if self.shift is None else np.log(y + self.shift)) - self.centre) / self.spread

    def invert(self, standard: np.ndarray) -> np.ndarray:
        values = standard.astype(float) * self.spread + self.centre
        if self.shift is not None:
            values = self.factor * np.exp(np.minimum(values, self.highest)) - self.shift
        return np.maximum(values, self.floor)

    def unbiased(self, y: np.ndarray, standard: np.ndarray, weight: np.ndarray) -> "Scaling":
        """This scale, corrected so that predictions on unseen rows have the right mean."""
        if self.shift is None:
            return self
        ratio = weight @ (y + self.shift) / (weight @ (self.invert(standard) + self.shift))
        return replace(self, factor=float(ratio))
