"""A weighted blend of candidates, and an honest score for it."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitsmith.evaluation.blend import Blend, decide, mix
from fitsmith.evaluation.calibration import calibrate, favours_to_try, fit_power, fit_stretch
from fitsmith.evaluation.losses import SQUARED, SURE, discounted, standard_errors
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.splits import telling_rows

_ROUNDS = 20
_SMALLEST_WEIGHT = 0.025
_CUSTOM_CANDIDATES = 5
_CUSTOM_ROUNDS = 5
_CROSS_FITS = 5
_STEADY_FROM_ROWS = 1500
_HEDGED_CANDIDATES = 10


def select(
    options: np.ndarray, errors: Callable[[np.ndarray], np.ndarray], rounds: int
) -> np.ndarray:
    """Greedy selection with replacement (Caruana et al., 2004). `errors` scores stacked blends."""
    counts, total = np.zeros(len(options)), np.zeros_like(options[0])
    best, lowest = counts, np.inf
    for size in range(1, rounds + 1):
        trial = errors((options + total) / size)
        pick = int(np.argmin(trial))
        counts[pick] += 1
        total += options[pick]
        if size == 1 or trial[pick] < lowest:
            best, lowest = counts / size, trial[pick]
    return best


class Ensembler:
    """Judges and blends predictions for the rows that some folds validate."""

    def __init__(self, problem: Problem, folds: list[int]) -> None:
        rows = problem.scored_rows(folds)
        self.metric = problem.metric
        self.y, self.weight = problem.y[rows], problem.weight[rows]
        self._part = np.unique(problem.part[rows], return_inverse=True)[1] % _CROSS_FITS
        self._unit = problem.scaling.spread if problem.scaling else 1.0
        is_squared = self.metric.loss == SQUARED and not self.metric.custom
        self._stretched = problem.scaling if is_squared else None
        self._shares = (self.weight / self.weight.sum()).astype(np.float32)
        self._evidence = telling_rows(self.y)
        self.by_metric = self.metric.custom and self.metric.takes != "labels"
        """Whether the metric itself picks the weights. Built-in ones do better on the loss."""

    def reduce(self, predictions: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return (self.metric.loss.reduce(self.y[rows], predictions) / self._unit).astype(np.float32)

    def loss(self, reduced: np.ndarray) -> float:
        return float(self.losses(reduced))

    def losses(self, stack: np.ndarray) -> np.ndarray:
        return self.metric.loss.penalty(stack) @ self._shares

    def quick_weights(
        self, reduced: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Weights by the smooth loss. `reduced` has a line for each candidate."""
        shares = self._shares[rows]
        options = np.ascontiguousarray(reduced[:, rows])
        return select(options, lambda blends: self.metric.loss.penalty(blends) @ shares, _ROUNDS)

    def score(self, predictions: np.ndarray) -> float:
        """The metric, with no threshold tuned."""
        if self.metric.takes == "labels":
            predictions = predictions.argmax(axis=1)
        return self.metric.score(self.y, predictions, self.weight)

    def metric_seconds(self, predictions: np.ndarray) -> float:
        """About how long `finish` will spend inside the metric."""
        started = time.perf_counter()
        self.score(predictions)
        each = time.perf_counter() - started
        if self.by_metric:
            return each * (1 + _CROSS_FITS * _CUSTOM_CANDIDATES * _CUSTOM_ROUNDS)
        if predictions.ndim == 1:
            return each
        rules = favours_to_try(self.metric, self.y, predictions, self.weight)
        return each * (1 + _CROSS_FITS * (len(rules) - 1))

    def finish(self, predictions: list[np.ndarray]) -> tuple[Blend, np.ndarray, float]:
        """The blend, its out-of-fold predictions and its score. The baseline comes first.

        Weights, calibration and threshold are fitted once without each part, and scored on that
        part. The final blend averages those fits, which also steadies the greedy choice.
        """
        reduced = np.array([self.reduce(each) for each in predictions])
        held_out = np.empty(predictions[0].shape)
        labels = np.empty(len(self.y), dtype=np.intp)
        blends = []
        for part in np.unique(self._part):
            own = self._part == part
            blend = self._fit(predictions, reduced, np.flatnonzero(own if own.all() else ~own))
            used = np.flatnonzero(blend.weights)
            slim = replace(blend, weights=blend.weights[used])
            held_out[own] = slim.combine([predictions[each][own] for each in used])
            if blend.favour is not None:
                labels[own] = decide(held_out[own], blend.favour)
            blends.append(blend)
        weights = np.mean([blend.weights for blend in blends], axis=0)
        weights[weights < min(_SMALLEST_WEIGHT, weights.max())] = 0
        final = Blend(weights / weights.sum())
        if held_out.ndim == 2:
            final.power = fit_power(self.y, mix(final.weights, predictions), self.weight)
            final.favour = np.median([b.favour for b in blends if b.favour is not None], axis=0)
        elif self._stretched:
            values = mix(final.weights, predictions)
            final.stretch = fit_stretch(self.y, values, self.weight, self._stretched)
        shown = labels if self.metric.takes == "labels" else held_out
        return final, held_out, self._discounted(self._final_score(shown), held_out, predictions[0])

    def sureness(self, predictions: np.ndarray, baseline: np.ndarray) -> float:
        """By how many standard errors the predictions beat the baseline's."""
        penalty = self.metric.loss.penalty
        gains = penalty(self.reduce(baseline)) - penalty(self.reduce(predictions))
        return standard_errors(self.weight * gains)

    def _discounted(self, score: float, held_out: np.ndarray, baseline: np.ndarray) -> float:
        sureness, by_labels = self.sureness(held_out, baseline), self.metric.takes == "labels"
        if sureness >= SURE or (by_labels and not self.metric.name.endswith("accuracy")):
            return score  # with a tuned threshold, guessing has no one score to fall back to
        guess = self._final_score(baseline.argmax(axis=1) if by_labels else baseline)
        leads = score > guess if self.metric.greater_is_better else score < guess
        return discounted(score, guess, sureness) if leads else score

    def _final_score(self, shown: np.ndarray) -> float:
        if self.metric.name == "roc_auc":
            # Pooled, a part with more positives would rank low: its model saw fewer.
            parts = [self._part == part for part in np.unique(self._part)]
            scores = [self.metric.score(self.y[p], shown[p], self.weight[p]) for p in parts]
            if not np.isnan(scores).any():
                return float(np.average(scores, weights=[self.weight[p].sum() for p in parts]))
        return self.metric.score(self.y, shown, self.weight)

    def _fit(self, predictions: list[np.ndarray], reduced: np.ndarray, rows: np.ndarray) -> Blend:
        blend = Blend(self._steady_weights(reduced, rows))
        if self.by_metric:
            blend.weights = self._metric_weights(predictions, blend.weights, rows)
        if predictions[0].ndim == 2:
            chances = mix(blend.weights, predictions)[rows]
            blend.power, blend.favour = calibrate(
                self.metric, self.y[rows], chances, self.weight[rows]
            )
        elif self._stretched:
            values = mix(blend.weights, predictions)[rows]
            blend.stretch = fit_stretch(self.y[rows], values, self.weight[rows], self._stretched)
        return blend

    def _steady_weights(self, reduced: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """With few rows greedy selection overfits, so hedge it in two ways."""
        weights = self.quick_weights(reduced, rows)
        if self._evidence > _STEADY_FROM_ROWS or len(reduced) < _HEDGED_CANDIDATES:
            return weights
        losses = self.metric.loss.penalty(reduced[:, rows]) * self._shares[rows]
        ranking = np.argsort(losses.sum(axis=1))
        # Select again from each half. Alternate ranks make them equal; the best is in both.
        for half in ranking[::2], np.append(ranking[0], ranking[1::2]):
            weights[half] += self.quick_weights(reduced[half], rows)
        # Spread a share evenly over the leaders that the rows cannot tell from the best.
        leaders = ranking[:_HEDGED_CANDIDATES]
        tied = [
            each for each in leaders if standard_errors(losses[each] - losses[ranking[0]]) < SURE
        ]
        even = min(0.45, 250 / max(self._evidence, 1))
        weights *= (1 - even) / 3
        weights[tied] += even / len(tied)
        return weights

    def _metric_weights(
        self, predictions: list[np.ndarray], by_loss: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Blend the loss's ensemble with the candidates that the metric likes best."""
        y, weight = self.y[rows], self.weight[rows]

        def errors(blends: np.ndarray) -> np.ndarray:
            return np.array([self.metric.error(y, each, weight) for each in blends])

        favourites = np.argsort(errors(np.array(predictions)[:, rows]))[: _CUSTOM_CANDIDATES - 1]
        starts = np.vstack([by_loss, np.eye(len(predictions))[favourites]])
        options = np.array([mix(start, predictions)[rows] for start in starts])
        return select(options, errors, _CUSTOM_ROUNDS) @ starts
