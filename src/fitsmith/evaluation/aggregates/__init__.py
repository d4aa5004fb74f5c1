"""Counts, histograms and curves of predictions: all that a model file or a report keeps of them.

No edge, extreme or mean is one row's value. Edges are round numbers, and a mean has at least
`FEWEST_ROWS` rows behind it. docs/reference/file-formats.md describes the keys.
"""

from typing import Any

import numpy as np

from fitsmith.evaluation.aggregates.classes import of_classes
from fitsmith.evaluation.aggregates.values import of_values
from fitsmith.evaluation.metrics import built_in_metrics
from fitsmith.task import Task

Aggregates = dict[str, Any]


def aggregate(
    y: np.ndarray,
    outputs: np.ndarray,
    weight: np.ndarray,
    class_weights: np.ndarray | None,
    positive: int | None,
    *,
    rows: int,
    weighted: bool,
) -> Aggregates:
    """Summarise some predictions. A class that fitting never saw has the code after the last.

    Args:
        class_weights: For `choose_labels`. None takes the most probable class.
        positive: Of two classes, the one that the curves are about.
        rows: How many of the user's rows these stand for.
    """
    outputs, is_regression = outputs.astype(float), outputs.ndim == 1
    rule = np.ones(outputs.shape[1:]) if class_weights is None else class_weights
    return {
        "rows": rows,
        "weighted": weighted,
        "is_sample": False,
        "scores": {},
        "baselines": {},
        "classes": None if is_regression else of_classes(y, outputs, weight, rule, positive),
        "values": of_values(y, outputs, weight) if is_regression else None,
        "segments": None,
    }


def built_in_scores(
    task: Task, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray, positive: int | None
) -> Aggregates:
    """The `scores` and `baselines` that cannot be worked out from a confusion matrix."""
    metrics = [
        metric
        for metric in built_in_metrics(task, 1 if positive is None else positive).values()
        if metric.takes != "labels" and metric.loss.suits(y)
    ]
    outputs = outputs.astype(float)
    return {
        "scores": {metric.name: metric.score(y, outputs, weight) for metric in metrics},
        "baselines": {metric.name: metric.baseline(y, weight, task) for metric in metrics},
    }


def whole_counts(weight: np.ndarray) -> np.ndarray | None:
    """A fit merges rows that are alike and rescales the weights. This gives counts again."""
    counts = weight / weight[weight > 0].min()
    is_whole = counts.max() < 1e6 and np.allclose(counts, counts.round(), rtol=1e-6)
    return counts.round() if is_whole else None
