"""A Parzen estimator: a mixture with one product kernel on each point, and a uniform prior."""

from collections.abc import Callable

import numpy as np

# Given options' indices and a bandwidth: each one's probabilities of moving to every option.
CategoryKernel = Callable[[np.ndarray, float], np.ndarray]


def flat_kernel(size: int) -> CategoryKernel:
    """Stays on an option or moves to any other alike (Aitchison and Aitken, 1976)."""

    def kernel(options: np.ndarray, bandwidth: float) -> np.ndarray:
        moving = min(1.0, 2 * bandwidth)
        return moving / size + (1 - moving) * (options[:, None] == np.arange(size))

    return kernel


class Parzen:
    """A density over units with no NaN. Axes without one of `kernels` are Gaussian."""

    def __init__(
        self,
        centres: np.ndarray,
        weights: np.ndarray,
        sizes: np.ndarray,
        kernels: dict[int, CategoryKernel],
        bandwidth: float,
        slack: float,
    ) -> None:
        """`bandwidth` is for centres that fill an axis, and narrows where they agree.

        `slack` is added to their variance, so that a few that agree by chance do not trap a search.
        """
        self._centres, self._sizes, self._kernels = centres, sizes, kernels
        self._bandwidth = bandwidth
        self._weights = np.append(weights / weights.mean(), 1) / (len(centres) + 1)
        self._numeric = np.array([axis not in kernels for axis in range(len(sizes))])
        spread = np.sqrt(12 * centres.var(axis=0) + slack)
        self._widths = np.maximum(bandwidth * spread, 0.4 / sizes)

    def sample(self, rng: np.random.Generator, n: int, widening: float) -> np.ndarray:
        picks = _draw(rng, np.broadcast_to(self._weights, (n, len(self._weights))))
        from_prior = picks == len(self._centres)
        centres = self._centres[np.where(from_prior, 0, picks)]
        units = centres + widening * self._widths * rng.standard_normal(centres.shape)
        units = 1 - np.abs(1 - units % 2)  # reflected at the bounds
        for axis, kernel in self._kernels.items():
            moves = kernel(self._options(centres, axis), widening * self._bandwidth)
            units[:, axis] = (_draw(rng, moves) + 0.5) / self._sizes[axis]
        return np.where(from_prior[:, None], rng.random(units.shape), units)

    def log_density(self, units: np.ndarray) -> np.ndarray:
        widths = self._widths[self._numeric]
        u, v = units[:, self._numeric] / widths, self._centres[:, self._numeric] / widths
        logs = u @ v.T - (u * u).sum(axis=1)[:, None] / 2 - (v * v).sum(axis=1) / 2
        logs += np.log(self._weights[:-1]) - np.log(widths * np.sqrt(2 * np.pi)).sum()
        for axis, kernel in self._kernels.items():
            options, inverse = np.unique(self._options(self._centres, axis), return_inverse=True)
            moves = kernel(options, self._bandwidth)[:, self._options(units, axis)]
            logs += np.log(moves * self._sizes[axis]).T[:, inverse]
        prior = np.log(self._weights[-1])
        peak = np.maximum(logs.max(axis=1), prior)
        # The floor keeps exp away from its slow path for numbers that underflow.
        mixture = np.exp(np.maximum(logs - peak[:, None], -50)).sum(axis=1)
        return peak + np.log(mixture + np.exp(prior - peak))

    def _options(self, units: np.ndarray, axis: int) -> np.ndarray:
        return (units[:, axis] * self._sizes[axis]).astype(int)


def _draw(rng: np.random.Generator, probabilities: np.ndarray) -> np.ndarray:
    """One index from each row's distribution."""
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)
