"""What a network's outputs stand for: classes, several labels, or values.

`y` is class codes or values. With several targets it has a column for each, with NaN for a missing
one. Predictions have the shape that `predict_proba`, or a regressor's `predict`, gives them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from fitsmith.estimators.several import mean_score
from fitsmith.evaluation.blend import apply_temperature
from fitsmith.evaluation.calibration import fit_inverse_temperature
from fitsmith.evaluation.losses import LOG, Loss
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scaling import Scaling
from fitsmith.learners.activation import sigmoid, to_probabilities
from fitsmith.learners.objectives import Quantile
from fitsmith.task import Task

_TINY = 1e-15


@dataclass(frozen=True)
class Outputs(ABC):
    task: Task

    @staticmethod
    def of(task: Task, metrics: list[Metric], y: np.ndarray) -> "Outputs":
        """For these training targets, and each one's metric."""
        if task.is_regression:
            return Values.fitted(task, metrics, y)
        return Labels(task) if task.has_several_targets else Classes(task)

    @property
    def count(self) -> int:
        """Of a network's raw outputs."""
        return self.task.n_targets

    @abstractmethod
    def targets(self, y: np.ndarray) -> np.ndarray:
        """Rows x `count` in float32, that training aims at: 0 or 1, or standardised values."""

    @abstractmethod
    def training_losses(self, raw: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        """Each row's. It never waits for a GPU, so it can be part of a CUDA graph."""

    @abstractmethod
    def predictions(self, raw: np.ndarray) -> np.ndarray:
        """Probabilities, or values in the target's units."""

    @abstractmethod
    def raw(self, predictions: np.ndarray) -> np.ndarray:
        """The inverse of `predictions`."""

    @abstractmethod
    def baseline(self, y: np.ndarray) -> np.ndarray:
        """The best prediction that ignores the image."""

    def by_target(
        self, y: np.ndarray, predictions: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Which rows have each target, and their `y` and predictions as if it were the only one."""
        if not self.task.has_several_targets:
            yield np.ones(len(y), bool), y, predictions
            return
        for truth, own in zip(y.T, predictions.T, strict=True):
            known = ~np.isnan(truth)
            if self.task.is_regression:
                yield known, truth[known], own[known]
            else:
                yield known, truth[known].astype(np.intp), np.column_stack([1 - own, own])[known]

    def losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Each row's mean over the targets, by which networks are compared. It has no unit."""
        return self.losses_by_target(y, predictions).mean(axis=1)

    def losses_by_target(
        self, y: np.ndarray, predictions: np.ndarray, like: np.ndarray | None = None
    ) -> np.ndarray:
        """Rows x targets, and 0 where one is missing. The temperature suits these, or `like`."""
        losses = np.zeros((len(y), self.task.n_targets))
        others = self.by_target(y, predictions if like is None else like)
        for at, (known, truth, own) in enumerate(self.by_target(y, predictions)):
            losses[known, at] = self._losses(at, truth, _tempered(truth, own, next(others)[2]))
        return losses

    def baseline_losses(self, y: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """`losses_by_target` of the baseline for the targets `seen`."""
        constant, losses = self.baseline(seen), np.zeros((len(y), self.task.n_targets))
        predictions = np.full((len(y), *constant.shape), constant)
        for at, (known, truth, own) in enumerate(self.by_target(y, predictions)):
            losses[known, at] = self._losses(at, truth, own)
        return losses

    def score(self, metrics: list[Metric], y: np.ndarray, predictions: np.ndarray) -> float:
        """The mean of the targets' metrics, with no threshold tuned."""
        scores = []
        for metric, (_, truth, own) in zip(metrics, self.by_target(y, predictions), strict=True):
            if len(truth):
                own = own.argmax(axis=1) if metric.takes == "labels" else _tempered(truth, own, own)
                scores.append(metric.score(truth, own, np.ones(len(truth))))
        return mean_score(scores)

    def _losses(self, at: int, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return LOG.by_row(y, predictions)


class Classes(Outputs):
    @property
    def count(self) -> int:
        return self.task.n_classes

    def targets(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.arange(self.count)).astype(np.float32)

    def training_losses(self, raw: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        return F.cross_entropy(raw, targets, reduction="none", label_smoothing=smoothing)

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        return to_probabilities(raw.astype(float))

    def raw(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(predictions + _TINY)

    def baseline(self, y: np.ndarray) -> np.ndarray:
        return np.bincount(y, minlength=self.count) / len(y)


class Labels(Outputs):
    def targets(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.float32)

    def training_losses(self, raw: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        """Labels are not smoothed: that would swamp a rare one, which no temperature undoes."""
        losses = F.binary_cross_entropy_with_logits(raw, targets.nan_to_num(), reduction="none")
        return (losses * targets.isfinite()).sum(1)

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        return sigmoid(raw.astype(float))

    def raw(self, predictions: np.ndarray) -> np.ndarray:
        return np.log((predictions + _TINY) / (1 - predictions + _TINY))

    def baseline(self, y: np.ndarray) -> np.ndarray:
        return (np.nansum(y, axis=0) + 0.5) / (np.isfinite(y).sum(axis=0) + 1)


@dataclass(frozen=True)
class Values(Outputs):
    scalings: tuple[Scaling, ...]
    """From each target to its raw output."""
    quantile: float | None
    """That training aims at, in place of the mean."""
    compared_by: tuple[Loss, ...]
    constants: tuple[float, ...]
    units: tuple[float, ...]
    """The mean loss of each target's best constant, which puts them all on one scale."""

    @classmethod
    def fitted(cls, task: Task, metrics: list[Metric], y: np.ndarray) -> "Values":
        training, own = next(iter(metrics[0].training_losses.values())), []
        for metric, column in zip(metrics, y.reshape(len(y), -1).T, strict=True):
            values, loss = column[~np.isnan(column)], metric.loss
            weight = np.ones(len(values))
            scaling = Scaling.plain(values, weight)
            if training.scale != "plain" and training.suits(values):
                scaling = Scaling.of_logs(values, weight, float(training.scale == "log1p"))
            scaling = replace(scaling, floor=loss.floor(values, weight))
            constant = max(loss.best_constant(values, weight), scaling.floor)
            unit = loss.mean(values, constant * weight, weight) if np.ptp(values) else 1.0
            own.append((scaling, loss, constant, unit))
        scalings, losses, constants, units = zip(*own, strict=True)
        level = training.objective.level if isinstance(training.objective, Quantile) else None
        return cls(task, scalings, level, losses, constants, units)

    def targets(self, y: np.ndarray) -> np.ndarray:
        pairs = zip(self.scalings, y.reshape(len(y), -1).T, strict=True)
        return np.column_stack([scaling.apply(own) for scaling, own in pairs]).astype(np.float32)

    def training_losses(self, raw: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        errors = (targets.nan_to_num() - raw) * targets.isfinite()
        if self.quantile is None:
            return errors.square().sum(1)
        return (errors.abs() + (2 * self.quantile - 1) * errors).sum(1)

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        values = [scaling.invert(own) for scaling, own in zip(self.scalings, raw.T, strict=True)]
        return np.column_stack(values).reshape(len(raw), *self.task.prediction_shape)

    def raw(self, predictions: np.ndarray) -> np.ndarray:
        return self.targets(predictions)

    def baseline(self, y: np.ndarray) -> np.ndarray:
        return np.reshape(self.constants, self.task.prediction_shape)

    def _losses(self, at: int, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.compared_by[at].by_row(y, predictions) / self.units[at]


def _tempered(y: np.ndarray, predictions: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Probabilities at the temperature that suits those `like`. Values stay as they are."""
    if predictions.ndim == 1 or not len(y):
        return predictions
    return apply_temperature(predictions, fit_inverse_temperature(y, like, np.ones(len(y))))
