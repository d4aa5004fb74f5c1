"""What each threshold on one class's probability would predict, from its histograms."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class ThresholdCurve:
    """Rows are predicted positive at or above a threshold. The first threshold is zero."""

    thresholds: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @classmethod
    def of(cls, classes: dict[str, Any], code: int = 0) -> Self:
        """From a classifier's aggregates. Two classes have one curve, the positive class's."""
        negatives, positives = classes["counts"][code][:, ::-1].cumsum(axis=1)[:, ::-1]
        return cls(classes["thresholds"], positives, negatives)

    def including(self, threshold: float, true_positives: float, false_positives: float) -> Self:
        at = int(self.thresholds.searchsorted(threshold))
        if threshold in self.thresholds:
            return self
        return type(self)(
            np.insert(self.thresholds, at, threshold),
            np.insert(self.true_positives, at, true_positives),
            np.insert(self.false_positives, at, false_positives),
        )

    def nearest(self, threshold: float) -> int:
        return int(np.abs(self.thresholds - threshold).argmin())

    @property
    def positives(self) -> float:
        return float(self.true_positives[0])

    @property
    def negatives(self) -> float:
        return float(self.false_positives[0])

    @property
    def predicted(self) -> np.ndarray:
        return self.true_positives + self.false_positives

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.true_positives, self.predicted)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.true_positives, self.positives)

    @property
    def false_positive_rate(self) -> np.ndarray:
        return ratio(self.false_positives, self.negatives)

    @property
    def predicted_share(self) -> np.ndarray:
        return ratio(self.predicted, self.positives + self.negatives)


def ratio(part: np.ndarray, whole: np.ndarray | float) -> np.ndarray:
    """NaN where the whole is zero."""
    return part / np.where(whole, whole, np.nan)
