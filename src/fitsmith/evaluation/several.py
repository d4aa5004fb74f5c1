"""Several targets at once: a metric for each, and strata for their folds."""

from typing import Any

import numpy as np

from fitsmith.data import Target
from fitsmith.data.targets import Targets, about
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scaling import Scaling

_MEANS_OVER_LABELS = {"f1_macro": "f1", "precision_macro": "precision", "recall_macro": "recall"}
"""With several labels, scikit-learn's macro average is over the labels, not each one's classes."""


def metrics_of(metric: Any, targets: Targets, y: np.ndarray) -> list[Metric]:
    if isinstance(metric, str):
        if metric.endswith(("_micro", "_samples", "_weighted")):
            raise ValueError(
                "With several targets, the metric is applied to each and then averaged, which "
                f"{metric!r} cannot be. Use {metric.rpartition('_')[0]!r}."
            )
        metric = _MEANS_OVER_LABELS.get(metric, metric)
    metrics = []
    for target, column in zip(targets.each, y.T, strict=True):
        with about(target.name):
            metrics.append(
                resolve_metric(metric, target.classes, filled_in(column, target), target.order)
            )
    return metrics


def strata(targets: Targets, y: np.ndarray) -> np.ndarray:
    """One number for each row, by which the folds are stratified.

    For labels, it ranks the row's rarest one (Sechidis, Tsoumakas and Vlahavas, 2011). For values,
    it is their first principal component.
    """
    if targets.task.is_classification:
        ones, zeros = (y == 1).sum(axis=0), (y == 0).sum(axis=0)
        ranks = 1 + np.argsort(np.argsort(-np.minimum(ones, zeros), kind="stable"))
        return ((y == (ones <= zeros)) * ranks).max(axis=1).astype(float)
    standard = np.zeros(y.shape)
    for column, out in zip(y.T, standard.T, strict=True):
        values = column[known := ~np.isnan(column)]
        out[known] = Scaling.plain(values, np.ones(len(values))).apply(values)
    direction = np.linalg.eigh(standard.T @ standard)[1][:, -1]
    return (standard * direction).sum(axis=1)  # a product may round equal rows differently


def filled_in(y: np.ndarray, target: Target) -> np.ndarray:
    """Values or class codes, with the middle one in place of those that are missing."""
    filled = np.where(np.isnan(y), np.nanquantile(y, 0.5, method="lower"), y)
    return filled.astype(float if target.classes is None else np.intp)
