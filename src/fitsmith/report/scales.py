"""Axis ranges and ticks that keep the good results readable beside outliers."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitsmith.report.text import number

_FENCE = 10  # times the distance from the best result to the upper quartile
_EARLY = 20  # trials, which cover the space before the search narrows
_LARGEST = 1e300  # so that differences stay finite
_LOG_FROM_RATIO = 30  # past it, a linear axis squeezes the good results onto one line


def capped(losses: np.ndarray) -> np.ndarray:
    """Losses in the order of their trials, with outliers clipped to an upper fence.

    The fence allows for the early trials, as later ones may all lie close to the optimum.
    """
    losses = np.clip(losses, -_LARGEST, _LARGEST)
    reach = max(np.quantile(v, 0.75, method="lower") for v in (losses, losses[:_EARLY]))
    best = losses.min()
    return losses if reach == best else np.minimum(losses, reach + _FENCE * (reach - best))


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool = False

    @classmethod
    def of_results(cls, values: np.ndarray, maximize: bool) -> Self:
        log = bool(values.min() > 0 and np.quantile(values, 0.75) / _LOG_FROM_RATIO > values.min())
        log &= not maximize  # it would squeeze the best values together
        sign = -1 if maximize else 1
        spread = sign * (np.log10(values) if log else values)
        kept = values[spread <= capped(spread).max()]
        low, high = np.clip([kept.min(), kept.max()], -_LARGEST, _LARGEST).tolist()
        return cls(low, high, log)

    def text(self, value: float) -> str:
        """With more digits where the scale is narrow for the size of its values."""
        size, span = max(abs(self.low), abs(self.high)), self.high - self.low
        return number(value, 5 + (max(int(math.log10(size / span)), 0) if span else 0))

    def positions(self, values: np.ndarray) -> np.ndarray:
        """From 0 to 1, with values beyond the scale at its ends."""
        low, high, inside = self.low, self.high, np.clip(values, self.low, self.high)
        if self.log:
            low, high, inside = math.log(low), math.log(high), np.log(inside)
        return (inside - low) / (high - low) if high > low else 0 * inside + 0.5

    def padded(self) -> list[float]:
        """The ends with a margin, as Plotly takes them: exponents for a log scale."""
        low, high = (math.log10(end) if self.log else end for end in (self.low, self.high))
        margin = 0.06 * ((high - low) or abs(high) or 1)
        return [low - margin, high + margin]

    def ticks(self) -> list[float]:
        """A few round values."""
        if self.high == self.low:
            return [self.low]
        if self.log and self.high / self.low >= 10:
            powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            digits = "125" if len(powers) <= 3 else "1"
            values = [float(f"{d}e{p}") for p in powers[:: 1 + len(powers) // 9] for d in digits]
        else:
            rough = (self.high - self.low) / 6
            power = 10.0 ** math.floor(math.log10(rough))
            step = next(power * k for k in (1, 2, 5, 10) if power * k >= rough)
            first = math.floor(self.low / step)
            values = [float(f"{(first + k) * step:.14g}") for k in range(8)]
        return [value for value in values if self.low <= value <= self.high]
