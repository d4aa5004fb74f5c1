"""Quasi-random search (Sobol, 1967)."""

from functools import cached_property

import numpy as np
from scipy.stats import qmc

from fitsmith.optimizers.base import Optimizer


class SobolSearch(Optimizer):
    """A scrambled Sobol sequence, which covers the space more evenly than independent draws."""

    @cached_property
    def _sequence(self) -> qmc.Sobol:
        return qmc.Sobol(self.cube.dims, rng=np.random.default_rng(self._entropy))

    def _propose(self) -> np.ndarray:
        if (behind := self.trials - self._sequence.num_generated) > 0:  # a resumed study
            self._sequence.fast_forward(behind)
        return self._sequence.random(1)
