"""Arrays of parameters that follow their gradients, by Adam or by Muon."""

import math

import numpy as np

from fitsmith.learners.network import loops
from fitsmith.learners.network.products import aligned, multiply

_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
"""The coefficients of Jordan et al. (2024). Two rounds do as well here as their five."""
_MUON_SIZE = 0.4
"""Of an entry of Muon's direction, so that one learning rate suits it and Adam."""


class Parameter:
    """Trained by Adam. Its `pace` and `decay` are multiples of the learning rate."""

    def __init__(self, start: np.ndarray, pace: float = 1.0, decay: float = 0.0) -> None:
        arrays = [aligned(*start.shape) for _ in range(5)]
        self.value, self.gradient, self.average = arrays[:3]
        self._value, self._gradient, self._average, self._mean, self._square = map(np.ravel, arrays)
        self.value[:] = start
        self._pace, self._decay = pace, decay
        self._bounds: tuple[np.ndarray, np.ndarray] | None = None

    def bound(self, may_be_negative: np.ndarray, may_be_positive: np.ndarray) -> None:
        low, high = np.where(may_be_negative, -np.inf, 0), np.where(may_be_positive, np.inf, 0)
        self._bounds = low.astype(np.float32), high.astype(np.float32)
        self.value[(self.value < low) | (self.value > high)] *= -1
        self.value.clip(*self._bounds, out=self.value)

    def descend(self, rate: float, step: int) -> None:
        """Take one step, which uses up the gradient."""
        loops.mix(self._value, self._direction(step), 1 - rate * self._decay, -rate * self._pace)
        if self._bounds:
            self.value.clip(*self._bounds, out=self.value)

    def add_to_average(self, share: float) -> None:
        loops.mix(self._average, self._value, 1 - share, share)

    def _direction(self, step: int) -> np.ndarray:
        loops.adam(self._gradient, self._mean, self._square, step)
        return self._gradient


class HiddenWeights(Parameter):
    """Trained by Muon (Jordan et al., 2024), which evens out the singular values of each step."""

    def __init__(self, start: np.ndarray, decay: float) -> None:
        super().__init__(start, _MUON_SIZE * math.sqrt(max(start.shape)), decay)
        short, long = sorted(start.shape)
        self._gram, self._factor = aligned(short, short), aligned(short, short)
        self._results = aligned(long, short), aligned(long, short)

    def _direction(self, step: int) -> np.ndarray:
        loops.nesterov(self._gradient, self._mean)
        is_wide = len(self.value) < self.value.shape[1]
        direction = np.ascontiguousarray(self.gradient.T) if is_wide else self.gradient
        gram, factor = self._gram.ravel(), self._factor.ravel()
        linear, cubic, quintic = _NEWTON_SCHULZ
        for result in self._results:
            multiply(direction.T, direction, self._gram)
            size = 1.0
            if result is self._results[0]:  # at least the largest eigenvalue, and close to it
                size = math.sqrt(gram @ gram) + 1e-14
                gram /= size
            multiply(self._gram, self._gram, self._factor)
            loops.mix(factor, gram, quintic / size**0.5, cubic / size**0.5)
            factor[:: len(self._gram) + 1] += linear / size**0.5
            direction = multiply(direction, self._factor, result)
        return (direction.T if is_wide else direction).ravel()
