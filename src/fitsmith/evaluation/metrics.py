"""The built-in metrics. Classes are codes from 0; of two classes, the second is the positive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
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

    def error(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        """Lower is better."""
        score = self.measure(y, predictions, weight)
        return np.inf if np.isnan(score) else -score if self.greater_is_better else score


def _of_counts(formula: Callable[..., np.ndarray], positive_only: bool) -> Callable[..., float]:
    """A label metric from each class's hits, true rows and predicted rows.

    Tuning a threshold calls it hundreds of times, which scikit-learn's input checks make slow.
    """

    def measure(n_classes: int, y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
        hits = np.bincount(y, weight * (y == labels), n_classes)
        true, predicted = np.bincount(y, weight, n_classes), np.bincount(labels, weight, n_classes)
        with np.errstate(invalid="ignore"):
            scores = formula(hits, true, predicted)
        if positive_only and n_classes == 2:
            return float(np.nan_to_num(scores[1]))
        return float(np.nan_to_num(scores[true + predicted > 0]).mean())

    return measure


def _balanced_accuracy(_: int, y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    true = np.bincount(y, weight)
    return float((np.bincount(y, weight * (y == labels))[true > 0] / true[true > 0]).mean())


def _f1(hits: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return 2 * hits / (true + predicted)


def _one_against_rest(score: Callable[..., float]) -> Measure:
    def measure(y: np.ndarray, chances: np.ndarray, weight: np.ndarray) -> float:
        present = np.flatnonzero(np.bincount(y, weight))
        if len(present) < 2:
            return np.nan
        classes = [1] if chances.shape[1] == 2 else present
        return float(np.mean([score(y == c, chances[:, c], sample_weight=weight) for c in classes]))

    return measure


def _rmse(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    return float(np.sqrt(SQUARED.mean(y, values, weight)))


def _r2(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    return float(r2_score(y, values, sample_weight=weight)) if len(y) > 1 else np.nan


_OF_LABELS: dict[str, Callable[..., float]] = {
    "accuracy": lambda _, y, labels, weight: float(np.average(y == labels, weights=weight)),
    "balanced_accuracy": _balanced_accuracy,
    "f1": _of_counts(_f1, positive_only=True),
    "f1_macro": _of_counts(_f1, positive_only=False),
    "precision": _of_counts(lambda hits, _, predicted: hits / predicted, positive_only=True),
    "recall": _of_counts(lambda hits, true, _: hits / true, positive_only=True),
}


def built_in_metrics(n_classes: int) -> dict[str, Metric]:
    """By name, the default first. Zero classes means regression."""
    if not n_classes:
        metrics = [
            Metric("rmse", "values", False, _rmse, SQUARED),
            Metric("mae", "values", False, ABSOLUTE.mean, ABSOLUTE),
            Metric("r2", "values", True, _r2, SQUARED),
        ]
    else:
        rankings = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
        metrics = [Metric("log_loss", "probabilities", False, LOG.mean, LOG)]
        for name, score in rankings.items():
            metrics.append(Metric(name, "probabilities", True, _one_against_rest(score), LOG))
        for name, measure in _OF_LABELS.items():
            metrics.append(Metric(name, "labels", True, partial(measure, n_classes), LOG))
    return {metric.name: metric for metric in metrics}
