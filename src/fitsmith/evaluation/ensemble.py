"""A weighted blend of candidates, and its cross-fitted score."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.evaluation.adjustment import ADJUSTMENT_CALLS, cross_fitted_adjustment
from fitsmith.evaluation.blend import Blend, choose_labels, mix
from fitsmith.evaluation.calibration import (
    calibrate,
    calibration_calls,
    fit_inverse_temperature,
    fit_stretch,
)
from fitsmith.evaluation.losses import SIGNIFICANT, SQUARED, shrunk_to_baseline, standard_errors
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.splits import effective_rows, fold_masks
from fitsmith.runtime import clock

MayJoin = Callable[[np.ndarray], np.ndarray]
"""From a mask of the members so far, a mask of the candidates that may be picked next."""

_ROUNDS = 20
"""Of greedy selection. Weights come in steps of one in this many, and finer ones fit noise."""
_SMALLEST_WEIGHT = 0.025
"""A lighter member takes as long to predict with, and hardly moves the blend."""
_CUSTOM_CANDIDATES = 5
"""Candidates that a user's own metric chooses among. It may be slow, so they are few."""
_CUSTOM_ROUNDS = 5
"""Of greedy selection by that metric."""
_CROSS_FITS = 5
"""Folds over which the blend is cross-fitted. Each repeats the selection and calibration."""
_REGULARISED_BELOW_ROWS = 1500
"""Effective rows. With more, plain greedy selection does not overfit."""
_LEADERS = 10
"""The best candidates, which share some weight. With fewer, there is little to overfit."""
_MOST_EVEN_SHARE, _EVEN_SHARE_ROWS = 0.45, 250
"""That shared weight is the second over the effective rows, and at most the first."""


def select(
    options: np.ndarray,
    errors: Callable[[np.ndarray], np.ndarray],
    rounds: int,
    may_join: MayJoin | None = None,
) -> np.ndarray:
    """Greedy selection with replacement (Caruana et al., 2004). `errors` scores stacked blends."""
    counts, total = np.zeros(len(options)), np.zeros_like(options[0])
    best, lowest = counts, np.inf
    for size in range(1, rounds + 1):
        trial = errors((options + total) / size)
        pick = int(np.argmin(np.where(may_join(counts > 0), trial, np.inf) if may_join else trial))
        counts[pick] += 1
        total += options[pick]
        if size == 1 or trial[pick] < lowest:
            best, lowest = counts / size, trial[pick]
    return best


class Ensembler:
    """Scores and blends predictions for the rows that some folds validate."""

    has_fixed_weights = False

    def __init__(self, problem: Problem, folds: list[int]) -> None:
        rows = problem.scored_rows(folds)
        self.metric = problem.metric
        self.y, self.weight = problem.y[rows], problem.weight[rows]
        self._crossfit_masks = fold_masks(
            np.unique(problem.crossfit_folds[rows], return_inverse=True)[1] % _CROSS_FITS
        )
        self._problem, self._task = problem, problem.task
        self._unit = (
            problem.scaling.spread if problem.scaling and self.metric.loss.unit_free else 1.0
        )
        self._truth = (self.y / self._unit).astype(np.float32) if problem.scaling else self.y
        is_squared = self.metric.loss == SQUARED and not self.metric.custom
        # In time order, earlier periods' residuals say nothing about the latest rows'.
        self._stretched = problem.scaling if is_squared and not problem.forward else None
        self._shares = (self.weight / self.weight.sum()).astype(np.float32)
        self._effective_rows = effective_rows(self.y, problem.task)
        self.by_metric = self.metric.custom and self.metric.takes != "labels"
        """Whether the metric itself picks the weights. Built-in ones do better on the loss."""
        self._adjusts = self.by_metric and problem.task.is_binary
        self._adjusts |= problem.task.is_regression and not is_squared

    def reduce(self, predictions: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        y = self.y[rows]
        if self._task.is_regression:
            y, predictions = y / self._unit, predictions / self._unit
        return self.metric.loss.reduce(y, predictions).astype(np.float32)

    def penalty(self, reduced: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The loss of each of these rows."""
        return self.metric.loss.penalty(reduced, self._truth[rows])

    def loss(self, reduced: np.ndarray) -> float:
        return float(self.losses(reduced))

    def losses(self, stack: np.ndarray) -> np.ndarray:
        return self.penalty(stack) @ self._shares

    def quick_weights(
        self,
        reduced: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        may_join: MayJoin | None = None,
    ) -> np.ndarray:
        """Weights by the smooth loss. `reduced` has a line for each candidate."""
        shares, truth, penalty = self._shares[rows], self._truth[rows], self.metric.loss.penalty
        options = np.ascontiguousarray(reduced[:, rows])
        return select(options, lambda blends: penalty(blends, truth) @ shares, _ROUNDS, may_join)

    def score(self, predictions: np.ndarray) -> float:
        """The metric, with no threshold tuned."""
        if self.metric.takes == "labels":
            predictions = predictions.argmax(axis=1)
        return self.metric.score(self.y, predictions, self.weight)

    def baseline_score(self, predictions: np.ndarray) -> float:
        """The best constant's score, given the predictions of the folds' own constants."""
        if self.metric.has_one_baseline:
            return self.metric.score_of_constant(self.y, self._constant, self.weight)
        return self.score(predictions)

    @cached_property
    def _constant(self) -> Any:
        problem = self._problem
        return self.metric.best_constant(*problem.training_targets, problem.task)

    def metric_seconds(self, predictions: np.ndarray) -> float:
        """About how long `finish` will spend inside the metric."""
        started = clock.now()
        self.score(predictions)
        calls = calibration_calls(self.metric, self._task.n_classes)
        calls += self.by_metric * _CUSTOM_CANDIDATES * _CUSTOM_ROUNDS
        calls += self._adjusts * ADJUSTMENT_CALLS
        return (clock.now() - started) * (1 + _CROSS_FITS * calls)

    def finish(self, predictions: list[np.ndarray]) -> tuple[Blend, np.ndarray, float]:
        """The blend, its out-of-fold predictions and its score. The baseline comes first.

        Weights, calibration and threshold are fitted once without each cross-fitting fold, and
        scored on it. The final blend averages those fits, which also steadies the greedy choice.
        If it scores worse than the baseline, the baseline takes its place.
        """
        reduced = np.array([self.reduce(each) for each in predictions])
        held_out = np.empty(predictions[0].shape)
        labels = np.empty(len(self.y), dtype=np.intp)
        blends = []
        for own in self._crossfit_masks:
            blend = self._fit(predictions, reduced, np.flatnonzero(own if own.all() else ~own))
            used = np.flatnonzero(blend.weights)
            slim = replace(blend, weights=blend.weights[used])
            held_out[own] = slim.combine([predictions[each][own] for each in used])
            if blend.class_weights is not None:
                labels[own] = choose_labels(held_out[own], blend.class_weights)
            blends.append(blend)
        weights = np.mean([blend.weights for blend in blends], axis=0)
        weights[weights < min(_SMALLEST_WEIGHT, weights.max())] = 0
        final = Blend(weights / weights.sum())
        if self._task.is_classification:
            probabilities = mix(final.weights, predictions)
            final.inverse_temperature = fit_inverse_temperature(self.y, probabilities, self.weight)
            rules = [blend.class_weights for blend in blends if blend.class_weights is not None]
            if all(rule.ndim == 1 for rule in rules):
                final.class_weights = np.median(rules, axis=0)
            else:
                final.class_weights = calibrate(self.metric, self.y, probabilities, self.weight)[1]
        elif self._stretched:
            values = mix(final.weights, predictions)
            final.stretch = fit_stretch(self.y, values, self.weight, self._stretched)
        if self._adjusts:
            floor = self.metric.loss.floor(*self._problem.training_targets)
            given = self.y, held_out, self.weight, floor, self._crossfit_masks
            final.adjustment, held_out = cross_fitted_adjustment(self.metric.error, *given)
        score = self._final_score(labels if self.metric.takes == "labels" else held_out)
        baseline, as_error = self.baseline_score(predictions[0]), self.metric.as_error
        if as_error(score) > as_error(baseline) and self.metric.decision != "bounded":
            return *self._as_baseline(final, held_out, predictions[0]), baseline
        if as_error(score) < as_error(baseline) < np.inf and self.metric.decision == "argmax":
            score = shrunk_to_baseline(
                score, baseline, self.z_over_baseline(held_out, predictions[0])
            )
        return final, held_out, score

    def z_over_baseline(self, predictions: np.ndarray, baseline: np.ndarray) -> float:
        """By how many standard errors the predictions beat the baseline's."""
        gains = self.penalty(self.reduce(baseline)) - self.penalty(self.reduce(predictions))
        by_loss = standard_errors(self.weight * gains)
        if self.by_metric:  # the loss may be only roughly like it
            return max(
                by_loss,
                self.metric.z_over_constant(self.y, predictions, self._constant, self.weight),
            )
        return by_loss

    def _as_baseline(
        self, blend: Blend, held_out: np.ndarray, baseline: np.ndarray
    ) -> tuple[Blend, np.ndarray]:
        """For a metric of labels, only the labels become constant."""
        task = self._task
        if self.metric.takes == "labels":
            return replace(blend, class_weights=np.eye(task.n_classes)[self._constant]), held_out
        blend = Blend(
            np.eye(len(blend.weights))[0],
            class_weights=np.ones(task.n_classes) if task.is_classification else None,
        )
        if self.metric.custom and task.is_regression:
            blend.adjustment = 0.0, float(self._constant), -np.inf
        return blend, blend.combine([baseline] * len(blend.weights))

    def _final_score(self, shown: np.ndarray) -> float:
        masks = self._crossfit_masks if self.metric.per_fold else []
        if masks and all(len(np.unique(self.y[p])) > 1 for p in masks):
            scores = [self.metric.score(self.y[p], shown[p], self.weight[p]) for p in masks]
            if not np.isnan(scores).any():
                return float(np.average(scores, weights=[self.weight[p].sum() for p in masks]))
        return self.metric.score(self.y, shown, self.weight)

    def _fit(self, predictions: list[np.ndarray], reduced: np.ndarray, rows: np.ndarray) -> Blend:
        blend = Blend(self._choose_weights(predictions, reduced, rows))
        if self._task.is_classification:
            probabilities = mix(blend.weights, predictions)[rows]
            blend.inverse_temperature, blend.class_weights = calibrate(
                self.metric, self.y[rows], probabilities, self.weight[rows]
            )
        elif self._stretched:
            values = mix(blend.weights, predictions)[rows]
            blend.stretch = fit_stretch(self.y[rows], values, self.weight[rows], self._stretched)
        return blend

    def _choose_weights(
        self, predictions: list[np.ndarray], reduced: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        weights = self._regularised_weights(reduced, rows)
        return self._metric_weights(predictions, weights, rows) if self.by_metric else weights

    def _regularised_weights(self, reduced: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """With few rows greedy selection overfits, so regularise it in two ways."""
        weights = self.quick_weights(reduced, rows)
        if self._effective_rows > _REGULARISED_BELOW_ROWS or len(reduced) < _LEADERS:
            return weights
        losses = self.penalty(reduced[:, rows], rows) * self._shares[rows]
        ranking = np.argsort(losses.sum(axis=1))
        # Select again from each half. Alternate ranks make them equal; the best is in both.
        for half in ranking[::2], np.append(ranking[0], ranking[1::2]):
            weights[half] += self.quick_weights(reduced[half], rows)
        # Spread a share evenly over the leaders that are not significantly worse than the best.
        leaders = ranking[:_LEADERS]
        tied = [
            each
            for each in leaders
            if standard_errors(losses[each] - losses[ranking[0]]) < SIGNIFICANT
        ]
        even = min(_MOST_EVEN_SHARE, _EVEN_SHARE_ROWS / max(self._effective_rows, 1))
        weights *= (1 - even) / 3
        weights[tied] += even / len(tied)
        return weights

    def _metric_weights(
        self, predictions: list[np.ndarray], by_loss: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Blend the loss's ensemble with the best candidates by the metric."""
        y, weight = self.y[rows], self.weight[rows]

        def errors(blends: np.ndarray) -> np.ndarray:
            return np.array([self.metric.error(y, each, weight) for each in blends])

        best = np.argsort(errors(np.array(predictions)[:, rows]))[: _CUSTOM_CANDIDATES - 1]
        starts = np.vstack([by_loss, np.eye(len(predictions))[best]])
        options = np.array([mix(start, predictions)[rows] for start in starts])
        return select(options, errors, _CUSTOM_ROUNDS) @ starts
