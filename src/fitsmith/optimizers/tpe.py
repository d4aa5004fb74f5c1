"""The tree-structured Parzen estimator (Bergstra et al., 2011), multivariate as in BOHB."""

import math

import numpy as np

from fitsmith.optimizers.guided import GuidedOptimizer
from fitsmith.optimizers.models.parzen import CategoryKernel, Parzen, flat_kernel
from fitsmith.runtime.thinning import thinned

_MAX_GOOD = 25  # as in Optuna's TPE
_MAX_ROWS = 400  # of the bad trials, which bounds the cost of a proposal
_GOOD_SHARE = 0.15  # BOHB's quantile between good and bad trials
_DRAWS = 24  # candidates from the good density, as in Optuna's TPE


class TPE(GuidedOptimizer):
    """Proposes what is likely among the good trials and unlikely among the rest.

    Parameters that are active together share a joint density.
    """

    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        order = np.argsort(losses)
        kernels = self._category_kernels(units, losses)
        pending = self.pending
        candidates = self.rng.random((_DRAWS, self.cube.dims))
        for axes in self.cube.groups:
            rows = order[np.isfinite(units[order, axes[0]])]
            if len(rows) < 3:
                continue
            count = min(math.ceil(_GOOD_SHARE * len(rows)), _MAX_GOOD)
            # Pending points count as bad, which sends the next one elsewhere.
            bad = np.vstack(
                [units[thinned(rows[count:], _MAX_ROWS)], pending[np.isfinite(pending[:, axes[0]])]]
            )
            own = {i: kernels[axis] for i, axis in enumerate(axes.tolist()) if axis in kernels}
            candidates[:, axes] = self._by_density_ratio(
                units[rows[:count]][:, axes], bad[:, axes], self.cube.sizes[axes], own
            )
        return candidates

    def _by_density_ratio(
        self,
        good: np.ndarray,
        bad: np.ndarray,
        sizes: np.ndarray,
        kernels: dict[int, CategoryKernel],
    ) -> np.ndarray:
        def density(centres: np.ndarray, weights: np.ndarray) -> Parzen:
            scott = 0.25 * len(centres) ** (-1 / (len(sizes) + 4))
            return Parzen(
                centres, weights, sizes, kernels, scott, slack=10 / (len(good) + len(bad))
            )

        good_density = density(good, np.arange(len(good), 0, -1) ** 2)
        bad_density = density(bad, np.ones(len(bad)))
        drawn = good_density.sample(self.rng, _DRAWS, self._widening())
        return drawn[np.argsort(bad_density.log_density(drawn) - good_density.log_density(drawn))]

    def _category_kernels(self, units: np.ndarray, losses: np.ndarray) -> dict[int, CategoryKernel]:
        axes = np.flatnonzero(self.cube.categorical)
        return {int(axis): flat_kernel(int(self.cube.sizes[axis])) for axis in axes}

    def _widening(self) -> float:
        """How much wider candidates are drawn than the good trials' density is."""
        return 1.0
