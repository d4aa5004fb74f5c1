"""The built-in metrics. Classes are codes from 0."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.linalg import norm  # unlike a sum of squares, it cannot overflow

from fitsmith.data import class_priors
from fitsmith.evaluation.adjustment import lowest_point, some_rows, spanning
from fitsmith.evaluation.losses import (
    ABSOLUTE,
    LOG,
    SQUARED,
    Deviance,
    Loss,
    Pinball,
    Relative,
    SquaredLog,
    TrainingLoss,
    standard_errors,
)
from fitsmith.task import Task

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
"""Takes the true targets, the predictions and the rows' weights."""
Takes = Literal["probabilities", "labels", "values"]
_MOST_LABELS_TRIED = 20
"""The commonest classes, which are each scored as the baseline's constant label."""
_BATCHES = 20
"""Enough for a standard error of a metric that gives no value for each row."""


@dataclass(frozen=True)
class Metric:
    name: str
    takes: Takes
    greater_is_better: bool
    measure: Measure
    loss: Loss
    """The smooth surrogate loss by which candidates are compared and blended."""
    custom: bool = False
    """Whether its form is unknown, so that `loss` is only the nearest that was found."""
    weighted: bool = True
    positive: int | None = None
    """Of two classes, the one that precision, recall, F1 and average precision are about."""
    decision: Literal["argmax", "tuned", "bounded"] = "argmax"
    """How labels are chosen. A metric that is best at a useless extreme has a bounded threshold."""
    ranking: bool = False
    """Whether only the order of the probabilities counts."""
    per_fold: bool = False
    """Whether its validation score is the mean over folds, rather than pooled."""
    class_ranks: tuple[int, ...] | None = None
    """Each class's place in their order, for a metric of ordered classes."""
    training: tuple[TrainingLoss, ...] = ()
    """The ways to train a regressor for it that suit the target, if not all of the loss's."""
    spec: Any = None
    """Plain data from which it can be made again, unless it is the user's own code."""
    measure_for: Callable[[np.ndarray], Measure] | None = None
    """For a metric that sees the user's labels: its measure, given other classes."""

    def knowing(self, classes: np.ndarray) -> "Metric":
        """For rows that have more classes than fitting saw."""
        return replace(self, measure=self.measure_for(classes)) if self.measure_for else self

    @property
    def training_losses(self) -> dict[str, TrainingLoss]:
        return {each.name: each for each in self.training or self.loss.training}

    @property
    def has_one_baseline(self) -> bool:
        """Whether the baseline must be one constant, as the folds' own would not score like one."""
        return self.custom or self.ranking or self.takes == "labels"

    def score(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        """NaN if the metric refuses these predictions, which must not end a search."""
        try:
            return self.measure(y, predictions, weight)
        except (ValueError, ArithmeticError):
            return np.nan

    def error(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        """Lower is better."""
        return self.as_error(self.score(y, predictions, weight))

    def as_error(self, score: float) -> float:
        return np.inf if np.isnan(score) else -score if self.greater_is_better else score

    def best_constant(self, y: np.ndarray, weight: np.ndarray, task: Task) -> Any:
        """The best prediction that ignores the columns: a value, probabilities or a label."""
        if self.takes == "probabilities":
            return class_priors(y, weight, task.n_classes)
        if self.takes == "labels":
            commonest = np.argsort(-class_priors(y, weight, task.n_classes), kind="stable")
            tried = commonest[: _MOST_LABELS_TRIED if self.decision == "tuned" else 1]
            return min(tried, key=lambda label: self.error(y, np.full(len(y), label), weight))
        if not self.custom:
            return self.loss.best_constant(y, weight)
        rows = some_rows(len(y))
        y, weight = y[rows], weight[rows]
        grid = np.append(np.average(y, weights=weight), spanning(y))
        return lowest_point(lambda value: self.error(y, np.full(len(y), value), weight), grid)

    def baseline(self, y: np.ndarray, weight: np.ndarray, task: Task) -> float:
        """The score of the best constant."""
        if task.is_classification and self.weighted and not self.custom:
            weight = np.bincount(y, weight)  # one weighted row of each class will do
            y, weight = np.flatnonzero(weight), weight[weight > 0]
        return self.score_of_constant(y, self.best_constant(y, weight, task), weight)

    def z_over_constant(
        self, y: np.ndarray, outputs: np.ndarray, constant: Any, weight: np.ndarray
    ) -> float:
        """By how many standard errors the outputs beat a constant, from batches of the rows."""
        batches = [slice(first, None, _BATCHES) for first in range(min(_BATCHES, len(y)))]

        def errors(shown: np.ndarray) -> np.ndarray:
            return np.array([self.error(y[rows], shown[rows], weight[rows]) for rows in batches])

        before, after = errors(np.full(outputs.shape, constant)), errors(outputs)
        if not np.isfinite(before).any():  # a correlation has no value for a constant
            before = errors(np.random.default_rng(0).permutation(outputs))
        scored = np.isfinite(before) & np.isfinite(after)
        gains = before[scored] - after[scored]
        return standard_errors(gains) if len(gains) >= _BATCHES / 2 else -np.inf

    def score_of_constant(self, y: np.ndarray, constant: Any, weight: np.ndarray) -> float:
        return self.score(y, np.full((len(y), *np.shape(constant)), constant), weight)


def _counts(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each class's hits, true rows and predicted rows.

    Tuning a threshold scores hundreds of times, which scikit-learn's input checks make slow.
    """
    size = max(y.max(), labels.max(), 1) + 1
    hits = np.bincount(y, weight * (y == labels), size)
    return hits, np.bincount(y, weight, size), np.bincount(labels, weight, size)


def _of_counts(formula: Callable[..., np.ndarray], positive: int | None) -> Measure:
    def measure(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
        hits, true, predicted = _counts(y, labels, weight)
        with np.errstate(invalid="ignore"):
            scores = np.nan_to_num(formula(hits, true, predicted))
        return float(scores[true + predicted > 0].mean() if positive is None else scores[positive])

    return measure


def _accuracy(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(y == labels, weights=weight))


def _balanced_accuracy(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    hits, true, _ = _counts(y, labels, weight)
    return float((hits[true > 0] / true[true > 0]).mean())


def _f1(hits: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return 2 * hits / (true + predicted)


def _mcc(y: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    hits, true, predicted = _counts(y, labels, weight / weight.sum())
    if min(np.count_nonzero(true), np.count_nonzero(predicted)) < 2:
        return 0.0
    spread = math.sqrt((1 - true @ true) * (1 - predicted @ predicted))
    return float(hits.sum() - true @ predicted) / spread


def _quadratic_kappa(
    ranks: np.ndarray, y: np.ndarray, labels: np.ndarray, weight: np.ndarray
) -> float:
    if y.max() >= len(ranks):
        raise ValueError("a class that fitting never saw has no place in the order")
    true, said, shares = ranks[y], ranks[labels], weight / weight.sum()
    by_chance = shares @ true**2 + shares @ said**2 - 2 * (shares @ true) * (shares @ said)
    return 1 - float(shares @ (true - said) ** 2) / float(by_chance)


def _log_loss(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
    of_truth = np.maximum(probabilities[np.arange(len(y)), y], np.finfo(float).eps)
    return float(np.average(-np.log(of_truth), weights=weight))


def brier_by_row(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return np.square(probabilities).sum(axis=1) - 2 * probabilities[np.arange(len(y)), y] + 1


def _brier(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
    mean = float(np.average(brier_by_row(y, probabilities), weights=weight))
    return mean / 2 if probabilities.shape[1] == 2 else mean


def _by_score(
    is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the positives and of the negatives at each distinct score, highest first."""
    if not np.isfinite(scores).all():
        raise ValueError("the probabilities are not all finite")
    order = np.argsort(-scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    weight, is_positive = weight[order].astype(float), is_positive[order]
    positives, negatives = (
        np.add.reduceat(weight * v, starts) for v in (is_positive, ~is_positive)
    )
    return positives, negatives


def roc_auc(is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> float:
    """NaN for one class alone. scikit-learn's input checks would be slow for many classes."""
    positives, negatives = _by_score(is_positive, scores, weight)
    pairs = positives.sum() * negatives.sum()
    return float(negatives @ (positives.cumsum() - positives / 2) / pairs) if pairs else np.nan


def _average_precision(is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> float:
    positives, negatives = _by_score(is_positive, scores, weight)
    found = positives > 0
    precision = positives.cumsum()[found] / (positives + negatives).cumsum()[found]
    return float(np.average(precision, weights=positives[found])) if found.any() else 0.0


def _one_against_rest(score: Measure, positive: int | None) -> Measure:
    def measure(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
        present = np.flatnonzero(np.bincount(y, weight))
        if len(present) < 2:
            return np.nan
        classes = present if positive is None else [positive]
        return float(np.mean([score(y == c, probabilities[:, c], weight) for c in classes]))

    return measure


def _rmse(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    return float(norm((y - values) * np.sqrt(weight / weight.sum()), check_finite=False))


def _r2(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    if len(y) < 2:
        return np.nan
    error = _rmse(y, values, weight)
    if not np.ptp(y[weight > 0]):  # as scikit-learn scores a constant target
        return float(error == 0)
    return 1 - (error / _rmse(y, np.average(y, weights=weight), weight)) ** 2


def _mape(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
    sizes = np.maximum(np.abs(y), np.finfo(float).eps)  # as scikit-learn treats a zero
    return float(np.average(np.abs(y - values) / sizes, weights=weight))


def _of_loss(loss: Loss) -> Metric:
    def measure(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
        if not (loss.suits(y) and loss.suits(values)):
            raise ValueError(f"{loss.name} is not defined for these values")
        return loss.measure(y, values, weight)

    return Metric(loss.name, "values", False, measure, loss)


def pinball(level: float) -> Metric:
    if not 0 < level < 1:
        raise ValueError(
            f"pinball takes a quantile between 0 and 1, as in pinball:0.9; got {level:g}."
        )
    return _of_loss(Pinball(level))


def tweedie(power: float) -> Metric:
    if power == 0:
        return Metric("tweedie:0", "values", False, SQUARED.mean, SQUARED)
    if not 1 <= power < math.inf:
        raise ValueError(
            f"tweedie takes a power of 0, or from 1 up, as in tweedie:1.5; got {power:g}."
        )
    return _of_loss(Deviance(power))


def quadratic_kappa(ranks: tuple[int, ...]) -> Metric:
    measure = partial(_quadratic_kappa, np.array(ranks))
    return Metric(
        "quadratic_kappa", "labels", True, measure, LOG, decision="tuned", class_ranks=ranks
    )


WITH_A_NUMBER = {"pinball": (pinball, 0.5), "tweedie": (tweedie, 1.5)}
"""Regression metrics that take a number after a colon, and its default."""


def built_in_metrics(task: Task, positive: int = 1) -> dict[str, Metric]:
    """Those that need no parameter, by name, the default first."""
    if task.is_regression:
        metrics = [
            Metric("rmse", "values", False, _rmse, SQUARED),
            _of_loss(ABSOLUTE),
            Metric("r2", "values", True, _r2, SQUARED),
            Metric("mape", "values", False, _mape, Relative()),
            _of_loss(SquaredLog()),
            _of_loss(Deviance(1)),
        ]
        return {metric.name: metric for metric in metrics}
    only = positive if task.is_binary else None

    def of_probabilities(
        name: str, greater_is_better: bool, measure: Measure, **traits: Any
    ) -> Metric:
        return Metric(
            name, "probabilities", greater_is_better, measure, LOG, positive=only, **traits
        )

    def of_labels(name: str, measure: Measure, decision: Any = "tuned") -> Metric:
        return Metric(name, "labels", True, measure, LOG, positive=only, decision=decision)

    auc, precision = (_one_against_rest(s, only) for s in (roc_auc, _average_precision))
    metrics = [
        of_probabilities("log_loss", False, _log_loss),
        # Pooled, a fold with more positives would rank low: its model saw fewer.
        of_probabilities("roc_auc", True, auc, ranking=True, per_fold=True),
        of_probabilities("average_precision", True, precision, ranking=True),
        of_probabilities("brier", False, _brier),
        of_labels("accuracy", _accuracy, "argmax"),
        of_labels("balanced_accuracy", _balanced_accuracy),
        of_labels("f1", _of_counts(_f1, only)),
        of_labels("f1_macro", _of_counts(_f1, None)),
        of_labels("precision", _of_counts(lambda hits, _, said: hits / said, only), "bounded"),
        of_labels("recall", _of_counts(lambda hits, true, _: hits / true, only), "bounded"),
        of_labels("mcc", _mcc),
    ]
    return {metric.name: metric for metric in metrics}


def metric_names(task: Task) -> list[str]:
    """Every built-in name for a task, without what may follow its colon."""
    with_a_colon = ["quadratic_kappa"] if task.is_classification else WITH_A_NUMBER
    return [*built_in_metrics(task), *with_a_colon]


ONE_SIDED = ("average_precision", "f1", "precision", "recall")
