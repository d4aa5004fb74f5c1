"""The base of the optimisers that learn from results."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from fitsmith.optimizers.base import Optimizer, checked_count
from fitsmith.optimizers.repeats import worth_repeating
from fitsmith.optimizers.variation import spread_out
from fitsmith.runtime.threads import thread_pools_limited
from fitsmith.space import SpaceSpec

if TYPE_CHECKING:
    from fitsmith.optimizers.models.failures import FailureModel

_DESIGN_DRAWS = 32  # random candidates, of which the most isolated is the next startup trial
_DESIGN_MEMORY = 128  # latest points that it is compared with, which bounds the cost
_REPEAT_EVERY = 5  # trials of a noisy objective; a model learns more from new configs
_REPEAT_FROM = 20  # trials, before which no config is likely to be the final choice


class GuidedOptimizer(Optimizer, ABC):
    """Starts with the space's defaults and `n_startup` space-filling points. Avoids failures.

    A subclass writes `_suggest`.
    """

    def __init__(
        self,
        space: SpaceSpec,
        seed: int | None = None,
        noisy: bool = False,
        *,
        n_startup: int | None = None,
    ) -> None:
        super().__init__(space, seed, noisy)
        default = self._default_startup() if n_startup is None else n_startup
        self.n_startup = checked_count("n_startup", default, 2)
        self._failures: FailureModel | None = None

    @abstractmethod
    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """Candidates, best first, given two or more trials that succeeded."""

    def _default_startup(self) -> int:
        return 10

    @property
    def _designed(self) -> int:
        """How many trials there are besides those of a warm start."""
        return max(0, self.trials - self._n_starts)

    def _propose(self) -> np.ndarray:
        units, losses = self.history.results()
        succeeded = ~np.isnan(losses)
        starting = (
            self._designed < self.n_startup - self._n_starts // 2
            or self.history.successes < self.n_startup // 2
        )
        if starting or succeeded.sum() < 2:
            candidates = self._design(np.vstack([units, self.pending])[-_DESIGN_MEMORY:])
        elif self.noisy and self.trials % _REPEAT_EVERY == 0 and self.trials >= _REPEAT_FROM:
            candidates = worth_repeating(units[succeeded], losses[succeeded])
        else:
            candidates = self._suggest(units[succeeded], losses[succeeded])
        return self._safest_first(candidates)

    def _design(self, taken: np.ndarray) -> np.ndarray:
        if not self._designed and (default := self.space.default_point()) is not None:
            return self.cube.units(default[None])
        return spread_out(self.cube, self._snap(self._design_draws(_DESIGN_DRAWS)), taken)

    def _design_draws(self, n: int) -> np.ndarray:
        return self.rng.random((n, self.cube.dims))

    def _safest_first(self, candidates: np.ndarray) -> np.ndarray:
        if not 0 < self.history.successes < self.history.told:
            return candidates
        units, failed = self.history.outcomes()
        if self._failures is None:
            from fitsmith.optimizers.models.failures import FailureModel  # needs SciPy

            self._failures = FailureModel(self.cube)
        with thread_pools_limited():
            return self._failures.safest_first(self.rng, self._snap(candidates), units, failed)
