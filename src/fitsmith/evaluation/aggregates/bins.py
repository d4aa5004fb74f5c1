"""Bins whose edges are round numbers, and whose means are those of several rows."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from fitsmith.data.privacy import COMMON_ROWS

FEWEST_ROWS = COMMON_ROWS
"""Behind any mean. Rows are counted by `effective_size`, so that no heavy row stands alone."""
_SLACK = 0.3
"""The share of a bin's rows by which its edge may move to reach a rounder number."""


def effective_size(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Kish's, from the sum of some weights and of their squares. Equal weights give the count."""
    return np.round(np.square(total) / np.maximum(squares, np.finfo(float).tiny), 6)


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """Some numbers above `low` and at most `high`, those with the fewest digits first."""
    if low < 0 <= high:
        yield 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, max(top - 15, -300), -1):
        for step in 5 * 10.0**power, 10.0**power:
            middle = round((low / 2 + high / 2) / step)
            near = (float(f"{(middle + away) * step:.15g}") for away in (0, 1, -1))
            yield from (value for value in near if low < value <= high)


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To significant digits."""
    return np.reshape([float(f"{v:.{digits}g}") for v in values.ravel()], values.shape)


def quantile_cuts(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Round numbers that split the values about evenly. A value on a cut is in the bin above."""
    ordered, cuts = np.sort(values), set[float]()
    size = len(ordered) / max(n_bins, 1)
    for middle in np.arange(1, n_bins) * size:
        low, high = ordered[[int(middle - _SLACK * size) - 1, int(middle + _SLACK * size)]]
        if low == high:  # a common value, which gets a bin of its own
            start, end = ordered.searchsorted(low), ordered.searchsorted(low, "right")
            spans = [ordered[at - 1 : at + 1] for at in (start, end) if 0 < at < len(ordered)]
        else:
            spans = [np.array([low, high])]
        for span in spans:
            clear = (cut for cut in _round_numbers(*span.tolist()) if not _is_rare(ordered, cut))
            cuts.update(islice(clear, 1))
    return np.array(sorted(cuts))


def _is_rare(ordered: np.ndarray, value: float) -> bool:
    """Whether some rows have this very value, but too few."""
    return bool(
        0 < ordered.searchsorted(value, "right") - ordered.searchsorted(value) < FEWEST_ROWS
    )


def merged(
    bins: np.ndarray, weight: np.ndarray, n_bins: int, fewest: float = FEWEST_ROWS
) -> np.ndarray:
    """For each bin, which run of neighbours it joins so that every run has `fewest` rows."""
    sums = np.column_stack([np.bincount(bins, w, n_bins) for w in (weight, np.square(weight))])
    starts: list[int] = []
    start = 0
    for end in range(1, n_bins + 1):
        # A heavy row can make a run too small again, so the last one may take several in.
        while end == n_bins and starts and effective_size(*sums[start:].sum(axis=0)) < fewest:
            start = starts.pop()
        if end == n_bins or effective_size(*sums[start:end].sum(axis=0)) >= fewest:
            starts.append(start)
            start = end
    return np.searchsorted(starts, np.arange(n_bins), "right") - 1


def quantile_bins(
    values: np.ndarray, weight: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cuts between up to `n_bins` bins of enough rows, and the bin of each row."""
    cuts = quantile_cuts(values, min(n_bins, len(values) // (2 * FEWEST_ROWS)))
    bins = cuts.searchsorted(values, "right")
    runs = merged(bins, weight, len(cuts) + 1)
    return cuts[np.diff(runs) > 0], runs[bins]


def has_enough_rows(weight: np.ndarray) -> bool:
    return bool(effective_size(weight.sum(), np.square(weight).sum()) >= FEWEST_ROWS)


def bin_means(bins: np.ndarray, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(bins, weight * values) / np.bincount(bins, weight)


def even_edges(low: float, high: float, n_bins: int) -> np.ndarray:
    """Up to about `n_bins` equal steps of a round size, from `low` or below to above `high`."""
    size = max(abs(low), abs(high)) or 1.0
    rough = (high - low if high - low > 1e-9 * size else size / 10) / n_bins
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 2.5, 5, 10) if power * k >= rough * (1 - 1e-9))
    return rounded(np.arange(math.floor(low / step), math.floor(high / step) + 2) * step, 14)
