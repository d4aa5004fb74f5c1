"""Bins whose edges are round numbers, and whose means are those of several rows."""

import math

import numpy as np

from fitsmith.data.privacy import COMMON_ROWS

FEWEST_ROWS = COMMON_ROWS
"""Behind any mean. Rows are counted by `effective_size`, so that no heavy row stands alone."""
_SLACK = 0.3
"""The share of a bin's rows by which its edge may move to reach a rounder number."""


def effective_size(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Kish's, from the sum of some weights and of their squares. Equal weights give the count."""
    return np.round(np.square(total) / np.maximum(squares, np.finfo(float).tiny), 6)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, max(top - 15, -300), -1):
        for multiple in 10, 5, 1:
            step = multiple * 10.0**power
            middle = float(f"{round((low / 2 + high / 2) / step) * step:.15g}")
            for value in middle, float(f"{middle + step:.15g}"):
                if low < value <= high:
                    return value
    return high


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To significant digits."""
    return np.reshape([float(f"{v:.{digits}g}") for v in values.ravel()], values.shape)


def quantile_cuts(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Round numbers that split the values about evenly. A value on a cut is in the bin above."""
    ordered, cuts = np.sort(values), set()
    size = len(ordered) / max(n_bins, 1)
    for middle in np.arange(1, n_bins) * size:
        low, high = ordered[[int(middle - _SLACK * size) - 1, int(middle + _SLACK * size)]]
        if low == high:  # a common value, which gets a bin of its own
            start, end = ordered.searchsorted(low), ordered.searchsorted(low, "right")
            spans = [ordered[at - 1 : at + 1] for at in (start, end) if 0 < at < len(ordered)]
        else:
            spans = [np.array([low, high])]
        cuts |= {_clear_of(ordered, roundest(*span.tolist())) for span in spans}
    return np.array(sorted(cuts))


def _clear_of(ordered: np.ndarray, cut: float) -> float:
    """A cut on a value that few rows have moves to just below it."""
    start, end = ordered.searchsorted(cut), ordered.searchsorted(cut, "right")
    if not 0 < end - start < FEWEST_ROWS:
        return cut
    below, gap = float(ordered[start - 1]), float(cut - ordered[start - 1])
    return roundest(below, cut - gap / 4) if cut - gap / 4 > below else cut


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
