"""What the heuristics share: learning one result at a time, and a population."""

from abc import abstractmethod

import numpy as np

from fitsmith.optimizers.base import checked_count
from fitsmith.optimizers.guided import GuidedOptimizer
from fitsmith.space import SpaceSpec

CANDIDATES = 24  # for one trial, as some will be forbidden, tried before or likely to fail


class Heuristic(GuidedOptimizer):
    """Builds its state from the results alone, so a resumed study carries on where it was."""

    _budget: float | None = None
    _learned = 0
    _relearns = True  # whether `_begin` can rebuild the state from the results

    @abstractmethod
    def _begin(self, units: np.ndarray, losses: np.ndarray) -> None:
        """Starts from these results: the first ones, or all those of a larger budget."""

    @abstractmethod
    def _learn(self, unit: np.ndarray, loss: float) -> None:
        """Takes in one more result."""

    @abstractmethod
    def _vary(self) -> np.ndarray:
        """`CANDIDATES` draws of the next trial."""

    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        # Scalarised losses change with each result, so what was learned from them is out of date.
        outdated = self._relearns and not self.history.table.is_scalar
        if outdated or self._budget != self.history.budget:
            self._budget, self._learned = self.history.budget, len(units)
            self._begin(units, losses)
        for row in range(self._learned, len(units)):
            self._learn(units[row], float(losses[row]))
        self._learned = len(units)
        return self._vary()


class PopulationHeuristic(Heuristic):
    """Keeps the best `population_size` trials, best first, in `_members` and `_losses`."""

    def __init__(
        self,
        space: SpaceSpec,
        seed: int | None = None,
        noisy: bool = False,
        *,
        population_size: int = 12,
    ) -> None:
        self.population_size = checked_count("population_size", population_size, 2)
        super().__init__(space, seed, noisy, n_startup=population_size)

    def _begin(self, units: np.ndarray, losses: np.ndarray) -> None:
        best = np.argsort(losses, kind="stable")[: self.population_size]
        self._members, self._losses = units[best], losses[best]

    def _learn(self, unit: np.ndarray, loss: float) -> None:
        # A newcomer wins a tie, so that the population drifts across a plateau.
        self._begin(np.vstack([unit, self._members]), np.append(loss, self._losses))

    def _tournament(self, n: int, size: int) -> np.ndarray:
        """The winners of `n` tournaments."""
        return self._members[self.rng.integers(len(self._members), size=(n, size)).min(axis=1)]
