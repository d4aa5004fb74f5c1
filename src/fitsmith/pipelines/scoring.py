"""Scores of out-of-fold predictions, and the optimism of the winner's score."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.data import class_priors
from fitsmith.evaluation.adjustment import Error, fit_adjustment
from fitsmith.evaluation.blend import Adjustment, adjust
from fitsmith.evaluation.calibration import best_rule, class_weights_to_try
from fitsmith.evaluation.losses import SQUARED, shrunk_to_baseline, standard_errors
from fitsmith.evaluation.metrics import Metric, brier_by_row
from fitsmith.evaluation.splits import fold_masks
from fitsmith.task import Task

_PRICE_OF_A_STEP = 0.001
"""The share of the error that one more operator must remove."""


@dataclass(frozen=True)
class Validation:
    error: float
    """The metric, with its sign such that lower is better."""
    by_fold: np.ndarray
    threshold: float | None = None
    adjustment: Adjustment | None = None


class PredictionScorer:
    """Of predictions for the validation rows, fold after fold."""

    def __init__(
        self,
        metric: Metric,
        y: np.ndarray,
        weight: np.ndarray,
        crossfit_folds: np.ndarray,
        task: Task,
        tunes_threshold: bool,
        earlier: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """In time order, the baseline comes from `earlier` targets and weights, as models do."""
        self.metric, self.y, self.weight, self._task = metric, y, weight, task
        self._masks = fold_masks(crossfit_folds)
        self._tunes_threshold = tunes_threshold
        self._unit = (float(np.ptp(y)) or 1.0) if metric.loss.unit_free else 1.0
        known = earlier or (y, weight)
        middle = (
            class_priors(*known, task.n_classes)
            if task.is_classification
            else metric.best_constant(*known, task)
        )
        self.baseline_predictions = np.full((len(y), *np.shape(middle)), middle)
        perfect = self._error(np.eye(task.n_classes)[y] if task.is_classification else y)
        self._perfect = perfect if math.isfinite(perfect) else 0.0
        self._adjusts = task.is_regression and (metric.custom or metric.loss != SQUARED)
        self._floor = metric.loss.floor(y, weight)
        self.of_baseline = self._validation(self.baseline_predictions)
        if tunes_threshold:  # calling every row by the rarer class may be the best constant
            label = int(metric.best_constant(*known, task))
            if label != np.argmax(middle):
                self.of_baseline = self._validation(np.full(len(y), label), threshold=1.0 - label)

    def validate(self, predictions: np.ndarray) -> Validation:
        if self._tunes_threshold:
            threshold, labels = self._tuned(predictions)
            return self._validation(labels, threshold=threshold)
        adjustment, adjusted = self._adjusted(predictions, self.metric.error)
        return self._validation(adjusted, adjustment=adjustment)

    def _validation(self, shown: np.ndarray, **fitted: Any) -> Validation:
        by_fold = [self._error(shown[own], own) for own in self._masks]
        return Validation(self._error(shown), np.array(by_fold), **fitted)

    def _adjusted(
        self, predictions: np.ndarray, error: Error
    ) -> tuple[Adjustment | None, np.ndarray]:
        """The line that gives the least error, whatever a model aimed at, for the first rows."""
        if not self._adjusts:
            return None, predictions
        y, weight = self.y[: len(predictions)], self.weight[: len(predictions)]
        line = fit_adjustment(error, y, predictions, weight, self._floor)
        return line, adjust(predictions, line)

    def score(self, error: float) -> float:
        if not math.isfinite(error):
            return math.nan
        return -error if self.metric.greater_is_better else error

    def shortfall(self, error: float) -> float:
        """How far from a perfect score."""
        return abs(error - self._perfect)

    def priced(self, error: float, size: int) -> tuple[float, int]:
        """What the final choice minimises."""
        return error + _PRICE_OF_A_STEP * size * self.shortfall(error), size

    def lag(self, own: np.ndarray, rival: np.ndarray) -> tuple[float, float]:
        """On the first rows: by how many standard errors `own` trails, and its error's multiple."""
        rows = slice(len(own))
        # By the loss, as a user's own metric may be too slow to call this often.
        own, rival = (self._adjusted(each, self._mean_loss)[1] for each in (own, rival[rows]))
        own_losses, rival_losses = self._losses(own), self._losses(rival)
        if self.metric.takes == "probabilities" or (self._adjusts and self.metric.custom):
            errors = [self.shortfall(self._error(each[rows], rows)) for each in (own, rival)]
        else:
            errors = [float(own_losses.sum()), float(rival_losses.sum())]
        return standard_errors(own_losses - rival_losses), errors[0] / (errors[1] + 1e-300)

    def cross_fitted_winners(self, validations: list[Validation]) -> tuple[list[int], float]:
        """The winner without each fold in turn, and how much worse those winners do on that fold.

        That loss is the optimism of choosing and scoring on the same rows (Tsamardinos,
        Greasidou and Borboudakis, 2018).
        """
        errors = np.array([validation.by_fold for validation in validations])
        errors = np.where(np.isfinite(errors).all(axis=0), errors, 0)  # as where a class is absent
        total = errors.sum(axis=1, keepdims=True)
        winners = (total - errors).argmin(axis=0)
        overall = np.argmin([validation.error for validation in validations])
        unseen = errors[winners, np.arange(len(winners))].mean()
        return winners.tolist(), max(0.0, float(unseen - errors[overall].mean()))

    def z_over_baseline(self, by_fold: list[np.ndarray]) -> float:
        """The gain over the baseline in standard errors, given predictions for each fold."""
        joined = self.baseline_predictions.copy()
        for own, predictions in zip(self._masks, by_fold, strict=True):
            joined[own] = predictions[own]
        by_loss = standard_errors(self._losses(self.baseline_predictions) - self._losses(joined))
        if self.metric.custom and self.metric.takes != "labels":  # the loss is only roughly like it
            return max(
                by_loss,
                self.metric.z_over_constant(
                    self.y, joined, self.baseline_predictions[0], self.weight
                ),
            )
        return by_loss

    def estimate(self, error: float, optimism: float, z_score: float) -> float:
        """The score to expect on new rows, allowing for optimism and for an insignificant gain."""
        error, baseline = error + optimism, self.of_baseline.error
        if error < baseline < math.inf:
            error = shrunk_to_baseline(error, baseline, z_score)
        return self.score(error)

    def _error(self, predictions: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
        if self.metric.takes == "labels" and predictions.ndim == 2:
            predictions = predictions.argmax(axis=1)
        return float(self.metric.error(self.y[rows], predictions, self.weight[rows]))

    def _mean_loss(self, y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
        return self.metric.loss.mean(y / self._unit, values / self._unit, weight)

    def _losses(self, predictions: np.ndarray) -> np.ndarray:
        """Weighted, for each of the first rows."""
        y, weight = self.y[: len(predictions)], self.weight[: len(predictions)]
        if self._task.is_regression:
            return weight * self.metric.loss.by_row(y / self._unit, predictions / self._unit)
        if self.metric.name.endswith("log_loss"):
            return weight * self.metric.loss.by_row(y, predictions)
        # Brier's score, which does not condemn a good ranking for one probability of zero.
        return weight * brier_by_row(y, predictions)

    def _tuned(self, probabilities: np.ndarray) -> tuple[float, np.ndarray]:
        """The threshold, and each fold's labels by the threshold that suits the other folds."""
        rules = class_weights_to_try(self.metric, self.y, probabilities, self.weight)[::2, 0]
        # Off the round numbers that a forest predicts, where > and >= would differ.
        thresholds = np.round(np.round(rules, 4) + 1e-7, 7)
        labels = (probabilities[:, 1] > thresholds[:, None]).astype(np.intp)
        chosen, held_out = [], np.empty(len(probabilities), dtype=np.intp)
        for own in self._masks:
            rest = own if own.all() else ~own
            chosen.append(best_rule(np.array([self._error(each[rest], rest) for each in labels])))
            held_out[own] = labels[chosen[-1], own]
        return float(thresholds[int(np.median(chosen))]), held_out
