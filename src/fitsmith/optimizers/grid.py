"""Grid search."""

from collections.abc import Iterable, Iterator

import numpy as np

from fitsmith.optimizers.base import Optimizer, checked_count
from fitsmith.space import SpaceSpec

_DRAWS = 8  # random points to try before the rest are taken in order


class GridSearch(Optimizer):
    """Every allowed combination, once. A float without steps takes `resolution` values.

    The order is random, or a search that is cut short would see one corner alone.
    """

    def __init__(
        self, space: SpaceSpec, seed: int | None = None, noisy: bool = False, *, resolution: int = 5
    ) -> None:
        super().__init__(space, seed, noisy=False)
        self.resolution = checked_count("resolution", resolution, 2)

    def _candidates(self) -> Iterator[Iterable[np.ndarray]]:
        yield (next(self.cube.walk(self.rng, self.resolution, shuffle=True)) for _ in range(_DRAWS))
        yield from self._walks(self.resolution)
