"""How a study searches, apart from its space and its trials."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitsmith.optimizers import Optimizer
from fitsmith.space import Space
from fitsmith.study.fidelity import Fidelity
from fitsmith.study.goals import Goals
from fitsmith.study.pruner import Pruner, PrunerSpec, make_pruner
from fitsmith.study.sampler import ConfigSampler, Prior


class Plan(NamedTuple):
    optimizer: Callable[[Space, int | None], Optimizer]
    seed: int | None
    goals: Goals
    noisy: bool
    fidelity: Fidelity | None
    starts: list[np.ndarray]
    prior: Prior | None
    pruner: PrunerSpec

    def parts(self, space: Space) -> tuple[Callable[[], ConfigSampler], Pruner | None]:
        """What makes a new sampler, and the pruner."""
        optimizer = partial(self.optimizer, space, self.seed)
        return (
            partial(ConfigSampler, optimizer, self.goals, self.fidelity, self.starts, self.prior),
            make_pruner(self.pruner, space, self.goals, self.noisy),
        )

    def settings(self) -> dict[str, Any]:
        """What a study's file records of it."""
        fidelity = self.fidelity and self.fidelity.describe()
        return self.goals.describe() | {"fidelity": fidelity, "noisy": self.noisy}

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Plan":
        """For another space. Hints that it does not allow are left out."""

        def by_row(points: Any) -> dict[int, np.ndarray]:
            fitting = {}
            for row, point in enumerate(points):
                with suppress(ValueError):
                    fitting[row] = move(point)
            return fitting

        prior = None
        if self.prior and (earlier := by_row(self.prior[0])):
            prior = np.array(list(earlier.values())), self.prior[1][list(earlier)]
        return self._replace(starts=list(by_row(self.starts).values()), prior=prior)
