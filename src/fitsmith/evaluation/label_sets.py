"""Sets of plausible labels, by conformal prediction on out-of-fold probabilities.

A set holds every class whose probability reaches one threshold, which gives the smallest sets on
average (Sadinle et al., 2019). It also holds the most probable class, so that it is never empty.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

_THRESHOLDS = expit(np.linspace(-20, 0, 1001))
"""Fixed, so that no row's own probability is stored. Only one class can be above a half."""


@dataclass(frozen=True)
class LabelSets:
    kind = "label_sets"
    thresholds: np.ndarray
    """Rising from zero."""
    coverages: np.ndarray
    """For each threshold, the share of new rows whose set should hold their class."""

    def __call__(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """Rows x classes: whether each class is in the row's set."""
        threshold = self.thresholds[self.coverages >= coverage].max(initial=0)
        chosen = probabilities >= threshold
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return chosen


def fit_label_sets(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> LabelSets:
    own = np.where(probabilities.argmax(axis=1) == y, 1, probabilities[np.arange(len(y)), y])
    reached = _THRESHOLDS.searchsorted(own, side="right")
    missed = np.cumsum(np.bincount(reached, weight, len(_THRESHOLDS) + 1))[:-1]
    # The new row counts as one more that might be missed.
    coverages = (weight.sum() - missed) / (weight.sum() + weight @ weight / weight.sum())
    last_of_a_step = np.diff(coverages, append=-1) < 0
    return LabelSets(_THRESHOLDS[last_of_a_step], coverages[last_of_a_step])
