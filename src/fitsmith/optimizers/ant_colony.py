"""Ant colony optimisation for mixed variables (Socha and Dorigo, 2008; Liao et al., 2014)."""

import numpy as np

from fitsmith.optimizers.heuristic import CANDIDATES, PopulationHeuristic

_LOCALITY = 0.15  # the papers' q: the smaller, the more the best members are favoured
_EVAPORATION = 0.7  # the papers' xi: the smaller, the faster the colony converges
_BACKGROUND = 0.2  # the probability of a random option, so that none dies out


class AntColony(PopulationHeuristic):
    """The population is the pheromone, strongest for the best ranks.

    An ant draws numbers around one member, with the others' mean distance as its spread,
    and each category by the pheromone on its options.
    """

    def _vary(self) -> np.ndarray:
        members, sizes = self._members, self.cube.sizes
        pheromone = np.exp(-((np.arange(len(members)) / (_LOCALITY * len(members))) ** 2) / 2)
        pheromone /= pheromone.sum()
        guides = self.rng.choice(members, CANDIDATES, p=pheromone)
        offsets = np.abs(members - guides[:, None])
        spread = np.nansum(offsets + 0.1 / sizes, axis=1) / (
            np.isfinite(offsets).sum(axis=1) - 1
        ).clip(1)
        # A member that is alone in its branch has nothing to measure a spread from.
        spread = np.where(np.isfinite(offsets).sum(axis=1) > 1, spread, 0.3)
        ants = guides + _EVAPORATION * spread * self.rng.standard_normal(guides.shape)
        for axis in np.flatnonzero(self.cube.categorical):
            followed = self.rng.choice(members[:, axis], CANDIDATES, p=pheromone)
            ants[:, axis] = np.where(self.rng.random(CANDIDATES) < _BACKGROUND, np.nan, followed)
        return ants
