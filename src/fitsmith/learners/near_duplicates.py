"""Rows that stand for one person or thing, as repeat visits do, though they are not equal."""

import numpy as np

from fitsmith.learners.base import in_chunks, squared_distances

MOST_REPEATS = 50
"""Rows of one person. More rows that are alike are a cluster, which a model may describe."""
_FEWEST_PEOPLE = 8
"""A column with fewer values is a flag or a grade."""
_PROBES = 128
"""Rows whose neighbours are looked at. Their distances to all rows are held at once."""
_GAP = 3
"""How many times further the other rows lie than a row's near copies."""


def near_duplicate_codes(x: np.ndarray, may_identify: np.ndarray | bool = True) -> np.ndarray:
    """A code from 0 for each row, which its near-duplicates share. The columns are on one scale.

    Args:
        may_identify: For each column, whether a value of it could be one person's.
    """
    if len(x) < 2 * _FEWEST_PEOPLE or not x.shape[1]:
        return np.arange(len(x))
    probes = np.linspace(0, len(x) - 1, min(len(x), _PROBES)).astype(int)
    distances = squared_distances(x, 1e-9)
    to_others = distances(x[probes])
    to_others[np.arange(len(probes)), probes] = np.inf
    shared = (x[to_others.argmin(axis=1)] == x[probes]).mean(axis=0) * may_identify
    most = min(MOST_REPEATS, len(x) // _FEWEST_PEOPLE)
    # A column with many values, of which the nearest row usually has the same, names people.
    for column in np.argsort(-shared, kind="stable")[: np.count_nonzero(shared > 0.5)]:
        _, codes, sizes = np.unique(x[:, column], return_inverse=True, return_counts=True)
        if sizes[codes].mean() <= most:
            return codes
    # Otherwise every value may differ a little, and only a gap in the distances shows them.
    nearest = np.sort(np.partition(to_others, most, axis=1)[:, : most + 1], axis=1)
    inner, outer = nearest[:, 1:-1], nearest[:, 2:]
    is_gap = outer > _GAP**2 * inner
    if is_gap.any(axis=1).mean() < 0.5:
        return np.arange(len(x))
    reach = np.median(outer[is_gap]) / _GAP
    first = in_chunks(lambda some: (distances(some) <= reach).argmax(axis=1), _PROBES)(x)
    return np.unique(first, return_inverse=True)[1]
