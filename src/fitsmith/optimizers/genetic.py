"""A steady-state genetic algorithm (Holland, 1975; Eshelman and Schaffer, 1993)."""

import numpy as np

from fitsmith.optimizers.heuristic import CANDIDATES, PopulationHeuristic
from fitsmith.optimizers.variation import cross, mutate

_MUTATION_RATE = 0.6  # the other children come from crossover alone


class GeneticAlgorithm(PopulationHeuristic):
    """Tournament selection, crossover and mutation; a child replaces the worst member."""

    def _vary(self) -> np.ndarray:
        mothers, fathers = self._tournament(CANDIDATES, 3), self._tournament(CANDIDATES, 2)
        children = cross(self.cube, self.rng, mothers, fathers)
        scales = 10 ** self.rng.uniform(-2, -0.5, (CANDIDATES, 1))
        mutants = mutate(self.cube, self.rng, children, scales, 1 / self.cube.dims)
        return np.where(self.rng.random((CANDIDATES, 1)) < _MUTATION_RATE, mutants, children)
