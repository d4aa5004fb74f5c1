"""A classifier's confusion matrix, histograms of probabilities and calibration curve."""

from typing import Any

import numpy as np

from fitsmith.evaluation.aggregates.bins import (
    FEWEST_ROWS,
    bin_means,
    effective_size,
    has_enough_rows,
    merged,
)
from fitsmith.evaluation.blend import TIE, choose_labels
from fitsmith.evaluation.metrics import roc_auc

_CALIBRATION_BINS, _CALIBRATION_ROWS = 10, 10
"""The most points on the curve, and the fewest rows for an observed frequency to mean much."""


def _with_tails(middle: np.ndarray, mantissas: Any, powers: range) -> np.ndarray:
    """Thresholds that grow closer towards 0 and 1, where most probabilities lie."""
    tail = np.array([float(f"{m}e-{power}") for m in mantissas for power in powers])
    return np.unique(np.concatenate([middle, tail, np.round(1 - tail, 12)]))


_PERCENTS = np.arange(100) / 100
_FINE = _with_tails(np.arange(1000) / 1000, range(10, 100), range(4, 9))
_COARSE = _with_tails(np.arange(20) / 20, (1, 2, 5), range(2, 6))
"""For many classes, whose curves are drawn but never set a threshold."""


def of_classes(
    y: np.ndarray,
    probabilities: np.ndarray,
    weight: np.ndarray,
    class_weights: np.ndarray,
    positive: int | None,
) -> dict[str, Any]:
    if probabilities.shape[1] == 2:
        codes = [1 if positive is None else positive]
        stated, is_right = probabilities[:, codes[0]], y == codes[0]
        thresholds = _fine_thresholds(stated)
    else:
        codes, thresholds = list(range(probabilities.shape[1])), _COARSE
        stated, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    size = len(thresholds)
    counts = [
        np.bincount(_bins(thresholds, probabilities[:, c]) + size * (y == c), weight, 2 * size)
        for c in codes
    ]
    return {
        "confusion": confusion_cells(y, choose_labels(probabilities, class_weights), weight),
        "thresholds": thresholds,
        "counts": np.reshape(counts, (len(codes), 2, size)),
        "auc": np.array([roc_auc(y == c, probabilities[:, c], weight) for c in codes]),
        "calibration": _calibration(stated, is_right, weight),
    }


def confusion_cells(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A row of (true class, predicted class, weight) for each pair that occurs."""
    size = labels.max() + 1
    pairs, cells = np.unique(y.astype(np.int64) * size + labels, return_inverse=True)
    return np.column_stack([*np.divmod(pairs, size), np.bincount(cells, weight)])


def _bins(thresholds: np.ndarray, probability: np.ndarray) -> np.ndarray:
    return thresholds.searchsorted(probability + TIE, "right") - 1


def _fine_thresholds(probability: np.ndarray) -> np.ndarray:
    """Every whole percent, and finer ones wherever that leaves enough rows on both sides."""
    below = np.append(0, np.bincount(_bins(_FINE, probability), minlength=len(_FINE)).cumsum())
    is_kept = np.isin(_FINE, _PERCENTS)
    ends = np.append(np.flatnonzero(is_kept)[1:], len(_FINE))
    before_next = below[ends[is_kept.cumsum() - 1]].tolist()
    last = 0
    for at, count in enumerate(below[:-1].tolist()):
        if is_kept[at] or min(count - last, before_next[at] - count) >= FEWEST_ROWS:
            is_kept[at], last = True, count
    return _FINE[is_kept]


def _calibration(
    probability: np.ndarray, is_right: np.ndarray, weight: np.ndarray
) -> dict[str, np.ndarray] | None:
    if not has_enough_rows(weight):
        return None
    # Between uniform and quantile bins, as the latter would put all uncertain rows in one.
    fine = _bins(_FINE, probability)
    counts = np.bincount(fine)
    place = (_FINE[: len(counts)] + (counts.cumsum() - counts) / len(fine)) / 2
    bins = np.minimum(place * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)[fine]
    bins = merged(bins, weight, _CALIBRATION_BINS, _CALIBRATION_ROWS)[bins]
    total = np.bincount(bins, weight)
    return {
        "predicted": bin_means(bins, weight, probability).round(4),
        "observed": bin_means(bins, weight, is_right),
        "weight": total,
        "effective_rows": effective_size(total, np.bincount(bins, np.square(weight))),
    }
