"""A fitted model's scores on labelled rows, and those of the best constants."""

from typing import Any

import numpy as np

from fitsmith.data.target import task_of
from fitsmith.estimators.model import Model
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.custom_metrics import default_positive, fitted_metric
from fitsmith.evaluation.metrics import Metric, built_in_metrics


class Scoring:
    """Of one set of rows. `classes` are the model's, then any others that the rows' codes need."""

    def __init__(
        self, model: Model, given: Any, y: np.ndarray, weight: np.ndarray, classes: Any
    ) -> None:
        self._model, self.y, self.weight = model, y, weight
        self._task = task_of(classes)
        known, seen = model.target.classes, model.out_of_fold["y"]
        positive = model.record["positive"]
        if positive is None:
            positive = default_positive(known, seen)
        built_in = built_in_metrics(model.target.task, 1 if positive is None else positive)
        self.own = fitted_metric(model.record | {"positive": positive}, given, known, seen)
        """The metric that the model was fitted for, if it is still at hand."""
        if self.own and self._task != model.target.task:
            self.own = self.own.knowing(classes)
        self._metrics = {self.own.name: self.own} if self.own else {}
        for name, metric in built_in.items():
            if name not in self._metrics and metric.loss.suits(y):
                self._metrics[name] = metric

    def scores(self, outputs: np.ndarray) -> dict[str, float]:
        shown = {"values": outputs}
        if self._task.is_classification:
            # A class that fitting never saw was given no probability.
            wide = np.pad(outputs, [(0, 0), (0, self._task.n_classes - outputs.shape[1])])
            shown = {
                "probabilities": wide,
                "labels": choose_labels(outputs, self._model.class_weights),
            }
        return {
            name: metric.score(self.y, shown[metric.takes], self.weight)
            for name, metric in self._metrics.items()
        }

    def baselines(self) -> dict[str, float]:
        return {name: self._baseline(metric) for name, metric in self._metrics.items()}

    def _baseline(self, metric: Metric) -> float:
        y, weight = self.y, self.weight
        if (
            self._task.is_classification and metric is not self.own
        ):  # one weighted row of each class will do
            y, rows = np.unique(y, return_inverse=True)
            weight = np.bincount(rows, weight)
        return metric.score_of_constant(y, metric.best_constant(y, weight, self._task), weight)
