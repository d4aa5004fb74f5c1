"""CMA-ES (Hansen, 2016), from the `cmaes` library (Nomura and Shibata, 2024)."""

import numpy as np
from cmaes import CMA

from fitsmith.optimizers.base import key_of
from fitsmith.optimizers.heuristic import CANDIDATES, Heuristic

_ELITE = 10  # best trials, whose spread is the first step size
_MAX_POPULATION = 256  # ends the doubling at restarts


class CMAES(Heuristic):
    """Steps and categories are rounded from real numbers.

    It starts at the best trial, with the spread of the best few, and once it has converged starts
    again elsewhere with twice the population (Auger and Hansen, 2005).
    """

    _relearns = False

    def _begin(self, units: np.ndarray, losses: np.ndarray) -> None:
        elite = np.nan_to_num(units[np.argsort(losses)[:_ELITE]], nan=0.5)
        self._start(elite[0], float(np.clip(elite.std(axis=0).mean(), 1e-3, 0.2)), None)

    def _start(self, mean: np.ndarray, sigma: float, population: int | None) -> None:
        seed = int(self.rng.integers(2**31))
        self._strategy = CMA(mean, sigma, seed=seed, population_size=population)
        self._genes: dict[bytes, np.ndarray] = {}
        self._generation: list[tuple[np.ndarray, float]] = []

    def _learn(self, unit: np.ndarray, loss: float) -> None:
        # The update is sound only for the strategy's own draws.
        if (genes := self._genes.pop(key_of(unit), None)) is None:
            return
        self._generation.append((genes, loss))
        if len(self._generation) == self._strategy.population_size:
            self._strategy.tell(self._generation)
            self._generation = []
            if self._strategy.should_stop():
                self._restart()

    def _restart(self) -> None:
        population = min(2 * self._strategy.population_size, _MAX_POPULATION)
        self._start(self.rng.random(self.cube.dims), 0.2, population)

    def _vary(self) -> np.ndarray:
        waiting = map(key_of, self.pending)
        self._genes = {key: self._genes[key] for key in waiting if key in self._genes}
        fresh = []
        for _ in range(CANDIDATES):
            genes = self._strategy.ask()
            # Mirrored at the bounds, so that the strategy itself needs none.
            for unit in self.cube.snap(1 - np.abs(1 - genes[None] % 2)):
                if self._is_untried(unit):
                    self._genes[key_of(unit)] = genes
                    fresh.append(unit)
        if not fresh:  # every step within reach has been tried
            self._restart()
        return np.reshape(fresh, (-1, self.cube.dims))
