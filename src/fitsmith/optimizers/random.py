"""Random search (Bergstra and Bengio, 2012), with independent or Sobol draws."""

from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.optimizers.base import Optimizer


class RandomSearch(Optimizer):
    """Independent draws, uniform on each parameter's scale."""

    def _propose(self) -> np.ndarray:
        return self.rng.random((4, self.cube.dims))


class SobolSearch(Optimizer):
    """A scrambled Sobol sequence, which covers the space more evenly than independent draws."""

    @cached_property
    def _sequence(self) -> Any:
        from scipy.stats import qmc

        return qmc.Sobol(self.cube.dims, rng=np.random.default_rng(self._entropy))

    def _propose(self) -> np.ndarray:
        if (behind := self.trials - self._sequence.num_generated) > 0:  # a resumed study
            self._sequence.fast_forward(behind)
        return self._sequence.random(1)
