"""Points that stand in for a kernel model's training rows, and are none of them.

Each is the mean of a few similar rows, with noise: microaggregation (Defays and Nanopoulos, 1993).
"""

import numpy as np

from fitsmith.data.privacy import COMMON_ROWS, secret_generator
from fitsmith.learners.base import in_chunks, squared_distances

_NOISE = 0.35
"""In standard deviations of each column. It hides how many rows had a flag. It also lowers the
error, since means alone crowd together where no row lies."""
_LEAST_RATIO = 0.5
"""Of a centre's distances to the nearest row and to the next. A closer centre would name a row."""
_CHUNK = 64
"""Centres whose distances to all the rows still fit in the processor's cache."""


def draw_centres(x: np.ndarray, z: np.ndarray, odds: np.ndarray, count: int) -> np.ndarray:
    """Around up to `count` rows of `x`, drawn by their `odds`. Similar rows are near in `z`."""
    rng = secret_generator(x)
    drawn = np.argsort(rng.exponential(size=len(x)) / (odds + 1e-30))[:count]
    # The mean of a row and its copies would be that row.
    distinct = np.unique((x * rng.normal(size=x.shape[1])).sum(axis=1), return_index=True)[1]
    distances, size = squared_distances(z[distinct], 0.0), min(COMMON_ROWS, len(distinct))

    def mean_around(rows: np.ndarray) -> np.ndarray:
        nearest = np.argpartition(distances(z[rows]), size - 1, axis=1)[:, :size]
        return x[distinct[nearest]].mean(axis=1)

    centres = in_chunks(mean_around, _CHUNK)(drawn)
    centres += _NOISE * x.std(axis=0) * rng.standard_normal(centres.shape, np.float32)
    return _apart_from(x[distinct], centres) if len(distinct) > 1 else centres


def _apart_from(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Without the centres that chance has put next to one row, as it does in few dimensions."""
    distances = squared_distances(rows, 1e-12)

    def ratios_of(some: np.ndarray) -> np.ndarray:
        nearest, second = np.partition(distances(some), 1, axis=1)[:, :2].T
        return np.sqrt(nearest / second)

    ratios = in_chunks(ratios_of, _CHUNK)(centres)
    return centres[ratios >= min(_LEAST_RATIO, ratios.max())]
