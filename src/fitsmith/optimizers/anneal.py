"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983)."""

import math
from collections import deque
from statistics import median

import numpy as np

from fitsmith.optimizers.heuristic import CANDIDATES, Heuristic
from fitsmith.optimizers.variation import mutate

_FIRST_CYCLE = 100  # trials, the default length of a study
_FIRST_TEMPERATURE = 0.3  # accepts a median increase about once in 28 times
_FIRST_STEP = 0.3  # as a share of each axis
_MEMORY = 20  # increases in loss, so that their median follows the search
_COOLING = 4.0  # e-folds of temperature in a cycle; the step size falls by half as many


class SimulatedAnnealing(Heuristic):
    """Accepts a worse neighbour with Metropolis' probability.

    The number of trials is not known ahead, so it cools in cycles, each twice as long as the
    last and reheated from the best point. Temperature is relative to the median recent
    increase in loss.
    """

    def _begin(self, units: np.ndarray, losses: np.ndarray) -> None:
        self._best = self._current = (float(losses.min()), units[losses.argmin()])
        self._uphill_moves: deque[float] = deque(maxlen=_MEMORY)
        self._step, self._cycle = len(units), _FIRST_CYCLE
        self._reheat_if_cold()

    def _learn(self, unit: np.ndarray, loss: float) -> None:
        uphill = loss - self._current[0]
        if uphill > 0:
            self._uphill_moves.append(uphill)
        if uphill <= 0 or self.rng.random() < math.exp(
            -uphill / median(self._uphill_moves) / (_FIRST_TEMPERATURE * self._temperature)
        ):
            self._current = (loss, unit)
        if loss < self._best[0]:
            self._best = (loss, unit)
        self._step += 1
        self._reheat_if_cold()

    def _reheat_if_cold(self) -> None:
        while self._step >= self._cycle:
            self._step, self._cycle = self._step - self._cycle, 2 * self._cycle
            self._current = self._best

    @property
    def _temperature(self) -> float:
        return math.exp(-_COOLING * self._step / self._cycle)

    def _vary(self) -> np.ndarray:
        parents = np.tile(self._current[1], (CANDIDATES, 1))
        step = _FIRST_STEP * math.sqrt(self._temperature)
        return mutate(self.cube, self.rng, parents, step, 1 / self.cube.dims)
