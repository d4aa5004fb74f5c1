"""Evolutionary programming with self-adaptive steps (Fogel, 1992; Yao, Liu and Lin, 1999)."""

import math

import numpy as np

from fitsmith.optimizers.base import key_of
from fitsmith.optimizers.heuristic import CANDIDATES, PopulationHeuristic
from fitsmith.optimizers.variation import mutate

_FIRST_STEP = 0.15  # as a share of each axis
_OPPONENTS = 10  # the tournament size of Yao, Liu and Lin


class EvolutionaryProgramming(PopulationHeuristic):
    """Mutation alone. A child inherits its parent's step sizes, themselves mutated.

    Parents and children then meet random opponents, and those with the fewest wins leave.
    """

    def _begin(self, units: np.ndarray, losses: np.ndarray) -> None:
        super()._begin(units, losses)
        self._steps: dict[bytes, np.ndarray] = {}

    def _learn(self, unit: np.ndarray, loss: float) -> None:
        members, losses = np.vstack([unit, self._members]), np.append(loss, self._losses)
        opponents = self.rng.choice(losses, (len(losses), _OPPONENTS))
        wins = (losses[:, None] <= opponents).sum(axis=1)
        survivors = np.lexsort((losses, -wins))[: self.population_size]
        super()._begin(members[survivors], losses[survivors])

    def _vary(self) -> np.ndarray:
        dims = self.cube.dims
        parent = self._tournament(1, 3)
        steps = self._steps.get(key_of(parent[0]), _FIRST_STEP)
        overall = self.rng.normal(0, 1 / math.sqrt(2 * dims))
        by_axis = self.rng.normal(0, 1 / math.sqrt(2 * math.sqrt(dims)), dims)
        steps = np.clip(steps * np.exp(overall + by_axis), 1e-4, 0.5)
        children = self._snap(mutate(self.cube, self.rng, parent.repeat(CANDIDATES, 0), steps, 1))
        alive = [key_of(unit) for unit in (*self._members, *self.pending)]
        self._steps = {key_of(child): steps for child in children} | {
            key: self._steps[key] for key in alive if key in self._steps
        }
        return children
