"""Points that stand in for a kernel model's training rows, and are none of them.

Each is the mean of a few similar rows, with noise: microaggregation (Defays and Nanopoulos, 1993).
"""

import numpy as np

from fitsmith.data.privacy import COMMON_ROWS, secret_generator
from fitsmith.learners.base import in_chunks, squared_distances
from fitsmith.learners.near_duplicates import near_duplicate_codes

_NOISE = 0.35
"""In standard deviations of each column. It hides how many rows had a flag. It also lowers the
error, since means alone crowd together where no row lies."""
_LEAST_RATIO = 0.5
"""Of a centre's distances to the nearest row and to the next. A closer centre would name a row."""
_FEW_ROWS, _FEW_IN = 12, 10
"""Up to so many rows, and one row in so many, may be the repeats of a single person."""
_CHUNK = 64
"""Centres whose distances to all the rows still fit in the processor's cache."""


def draw_centres(x: np.ndarray, z: np.ndarray, odds: np.ndarray, count: int) -> np.ndarray:
    """Around up to `count` rows of `x`, drawn by their `odds`. Similar rows are near in `z`."""
    rng = secret_generator(x)
    drawn = np.argsort(rng.exponential(size=len(x)) / (odds + 1e-30))[:count]
    # The mean of a row and its copies would be that row, and so would that of repeat visits.
    distinct = np.unique((x * rng.normal(size=x.shape[1])).sum(axis=1), return_index=True)[1]
    people = near_duplicate_codes(x[distinct])
    distinct, people = distinct[np.argsort(people, kind="stable")], np.sort(people)
    distances, size = squared_distances(z[distinct], 0.0), min(COMMON_ROWS, people[-1] + 1)

    def mean_around(rows: np.ndarray) -> np.ndarray:
        to_rows = distances(z[rows])
        nearest = np.argpartition(_to_people(to_rows, people), size - 1, axis=1)[:, :size]
        if people[-1] + 1 < len(people):
            own = (np.where(people == each[:, None], to_rows, np.inf) for each in nearest.T)
            nearest = np.column_stack([each.argmin(axis=1) for each in own])
        return x[distinct[nearest]].mean(axis=1)

    centres = in_chunks(mean_around, _CHUNK)(drawn)
    centres += _NOISE * x.std(axis=0) * rng.standard_normal(centres.shape, np.float32)
    return _apart_from(x[distinct], people, centres) if size > 1 else centres


def _to_people(to_rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The distance to each one's nearest row. The rows are in the order of `people`."""
    starts = np.flatnonzero(np.diff(people, prepend=-1))
    return to_rows if len(starts) == len(people) else np.minimum.reduceat(to_rows, starts, axis=1)


def _apart_from(rows: np.ndarray, people: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Without the centres that lie next to one row, or to a few that stand apart from the rest.

    Chance puts them there in few dimensions, and so does the one person who has several rows.
    """
    distances = squared_distances(rows, 1e-12)
    # On a line or a plane, nearly every centre has some such gap.
    few = int(np.clip(people[-1] // _FEW_IN, 1, _FEW_ROWS)) if rows.shape[1] > 2 else 1

    def ratios_of(some: np.ndarray) -> np.ndarray:
        to_people = _to_people(distances(some), people)
        nearest = np.sort(np.partition(to_people, few, axis=1)[:, : few + 1], axis=1)
        return np.sqrt(nearest[:, :-1] / nearest[:, 1:]).min(axis=1)

    ratios = in_chunks(ratios_of, _CHUNK)(centres)
    return centres[ratios >= min(_LEAST_RATIO, ratios.max())]
