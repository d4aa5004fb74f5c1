"""The built-in metrics. Classes are codes from 0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import norm  # unlike a sum of squares, it cannot overflow
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

from fitsmith.evaluation.losses import ABSOLUTE, LOG, SQUARED, Loss

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
"""Of the truth, the predictions and the rows' weights."""


@dataclass(frozen=True)
class Metric:
    name: str
    takes: Literal["probabilities", "labels", "values"]
    greater_is_better: bool
    measure: Measure
    loss: Loss
    """The smooth stand-in by which fits are stopped and blended."""
    custom: bool = False
    weighted: bool = True
    positive: int | None = None
    """Of two classes, the one that precision, recall, F1 and average precision are about."""

    def score(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        """NaN if the metric refuses these predictions, which must not end a search."""
        try:
            return self.measure(y, predictions, weight)
        except (ValueError, ArithmeticError):
            return np.nan

    def error(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        """Lower is better."""
        score = self.score(y, predictions, weight)
        return np.inf if np.isnan(score) else -score if self.greater_is_better else score


def _of_counts(formula: Callable[..., np.ndarray], positive: int | None) -> Measure:
    """A label metric from each class's hits, true rows and predicted rows.

    Tuning a threshold calls it hundreds of times, which scikit-learn's input checks make slow.
    """

    def measure(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
        size = max(y.max(), labels.max(), 1) + 1
        hits = np.bincount(y, weight * (y == labels), size)
        true, predicted = np.bincount(y, weight, size), np.bincount(labels, weight, size)
        with np.errstate(invalid="ignore"):
            scores = np.nan_to_num(formula(hits, true, predicted))
        return float(scores[true + predicted > 0].mean() if positive is None else scores[positive])

    return measure


def _accuracy(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(y == labels, weights=weight))


def _balanced_accuracy(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    true = np.bincount(y, weight)
    return float((np.bincount(y, weight * (y == labels))[true > 0] / true[true > 0]).mean())


def _f1(hits: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return 2 * hits / (true + predicted)


def _one_against_rest(score: Callable[..., float], positive: int | None) -> Measure:
    def measure(y: np.ndarray, chances: np.ndarray, weight: np.ndarray) -> float:
        present = np.flatnonzero(np.bincount(y, weight))
        if len(present) < 2:
            return np.nan
        classes = present if positive is None else [positive]
        return float(np.mean([score(y == c, chances[:, c], sample_weight=weight) for c in classes]))

    return measure


def _rmse(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    return float(norm((y - values) * np.sqrt(weight / weight.sum()), check_finite=False))


def _r2(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    return float(r2_score(y, values, sample_weight=weight)) if len(y) > 1 else np.nan


def built_in_metrics(n_classes: int, positive: int = 1) -> dict[str, Metric]:
    """By name, the default first. Zero classes means regression."""
    if not n_classes:
        return {
            "rmse": Metric("rmse", "values", False, _rmse, SQUARED),
            "mae": Metric("mae", "values", False, ABSOLUTE.mean, ABSOLUTE),
            "r2": Metric("r2", "values", True, _r2, SQUARED),
        }
    only = positive if n_classes == 2 else None
    of_chances = {
        "log_loss": LOG.mean,
        "roc_auc": _one_against_rest(roc_auc_score, only),
        "average_precision": _one_against_rest(average_precision_score, only),
    }
    of_labels = {
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
        "f1": _of_counts(_f1, only),
        "f1_macro": _of_counts(_f1, None),
        "precision": _of_counts(lambda hits, _, predicted: hits / predicted, only),
        "recall": _of_counts(lambda hits, true, _: hits / true, only),
    }
    return {
        name: Metric(
            name,
            "labels" if name in of_labels else "probabilities",
            name != "log_loss",
            measure,
            LOG,
            positive=only,
        )
        for name, measure in (of_chances | of_labels).items()
    }


ONE_SIDED = ("average_precision", "f1", "precision", "recall")
