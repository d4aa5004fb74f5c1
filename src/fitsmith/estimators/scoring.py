"""A fitted model's scores on labelled rows, and those of the best constants."""

from typing import Any

import numpy as np

from fitsmith.data.target import task_of
from fitsmith.estimators.model import Model
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.custom_metrics import fitted_metric
from fitsmith.evaluation.metrics import Metric, built_in_metrics

_MADE_UP_ROWS = 50


class Scoring:
    """Of one set of rows. `classes` are the model's, then any others that the rows' codes need."""

    def __init__(
        self, model: Model, given: Any, y: np.ndarray, weight: np.ndarray, classes: Any
    ) -> None:
        self._model, self.y, self.weight = model, y, weight
        self._task = task_of(classes)
        positive = model.record["positive"]
        built_in = built_in_metrics(model.target.task, 1 if positive is None else positive)
        self.own = own_metric(model, given)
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
        return {
            name: metric.baseline(self.y, self.weight, self._task)
            for name, metric in self._metrics.items()
        }


def own_metric(model: Model, given: Any) -> Metric | None:
    """The metric that the model was fitted for, unless it was code and `given` is not that code."""
    return fitted_metric(model.record, given, model.target.classes, _like_target(model))


def _like_target(model: Model) -> np.ndarray:
    """Made-up targets of the right size, on which a custom metric can be tried."""
    if model.target.task.is_classification:
        return np.arange(model.target.task.n_classes)
    values = model.aggregates["values"]
    means = values["bands"]["true"] if values else np.ones(1)
    top = means.max() if np.ptp(means) else means.max() + max(abs(means.max()), 1)
    return np.linspace(means.min(), top, _MADE_UP_ROWS)
