"""Whatever a user passes as `metric`: a name, a scikit-learn scorer or a function."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from fitsmith.evaluation.losses import ABSOLUTE, LOG, SQUARED
from fitsmith.evaluation.metrics import Measure, Metric, built_in_metrics
from fitsmith.tables.words import BOOLEANS, fold, listing, nearest_hint, spell

Takes = Literal["probabilities", "labels", "values"]


def resolve_metric(metric: Any, classes: np.ndarray | None, y: np.ndarray) -> Metric:
    """`y` is the encoded target, on which a custom metric is tried before the search."""
    n_classes = 0 if classes is None else len(classes)
    metric, positive = _positive_class(metric, classes, y)
    built_in = built_in_metrics(n_classes, positive)
    if metric is None:
        return next(iter(built_in.values()))
    if isinstance(metric, str):
        if metric in built_in:
            return built_in[metric]
        for_other_task = metric in built_in_metrics(2 * (classes is None))
        if for_other_task or metric not in get_scorer_names():
            hint = "" if for_other_task else nearest_hint(metric, {*built_in, *get_scorer_names()})
            raise ValueError(
                f"metric must be one of {', '.join(built_in)}, a scikit-learn scorer for "
                f"{'regression' if classes is None else 'classification'} or a function; "
                f"got {metric!r}.{hint}"
            )
        return _probe(metric, get_scorer(metric), classes, y)
    if not callable(metric):
        raise ValueError(f"metric must be a name, a scorer or a function; got {metric!r}.")
    return _probe(getattr(metric, "__name__", "custom").strip("<>"), metric, classes, y)


def _positive_class(metric: Any, classes: np.ndarray | None, y: np.ndarray) -> tuple[Any, int]:
    """Split "f1:fraud". Unless told, take the rare one of two words, or else the second class."""
    named = isinstance(metric, str) and ":" in metric
    if classes is None or len(classes) != 2:
        if named:
            raise ValueError(f"A positive class, as in metric={metric!r}, needs two classes.")
        return metric, 1
    labels = [spell(label) for label in classes.tolist()]
    if named:
        metric, _, label = metric.partition(":")
        if label not in labels:
            raise ValueError(f"The positive class must be one of {listing(labels)}; got {label!r}.")
        return metric, labels.index(label)
    truths = [BOOLEANS.get(fold(label)) for label in labels]
    if None not in truths:
        return metric, int(bool(truths[1]))
    are_words = all(isinstance(label, str) for label in classes.tolist())
    return metric, 0 if are_words and np.mean(y == 0) < 0.4 else 1


def _probe(
    name: str, function: Callable[..., Any], classes: np.ndarray | None, y: np.ndarray
) -> Metric:
    """Show the metric good and bad predictions, to learn what it takes and which way is up."""
    parameters = inspect.signature(function).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
    is_scorer = len([p for p in required if p.name != "sample_weight"]) >= 3
    weighted = any(p.name == "sample_weight" for p in parameters)
    trials: list[tuple[Takes, np.ndarray, np.ndarray]]
    if classes is None:
        y, spread = y[:200], np.ptp(y) or 1.0
        trials = [("values", y + 1e-6 * spread, np.roll(y, 1) + spread)]
    else:
        y = np.tile(np.arange(len(classes)), 2)
        wrong = (y + 1) % len(classes)
        soft = 0.7 * np.eye(len(classes)) + 0.3 / len(classes)
        trials = [("probabilities", soft[y], soft[wrong]), ("labels", y, wrong)]
    problem = "it gives right and wrong predictions the same score"
    for takes, good, bad in trials:
        measure = _adapt(function, classes, takes, is_scorer, weighted)
        try:
            right, mistaken = (measure(y, guess, np.ones(len(y))) for guess in (good, bad))
        except Exception as error:
            problem = f"{type(error).__name__}: {' '.join(str(error).split())}"
            if weighted and "sample_weight" in problem:  # a scorer whose metric takes none
                return _probe(name, lambda model, X, y: function(model, X, y), classes, y)
            continue
        if right > mistaken or right < mistaken:
            loss = LOG if classes is not None else ABSOLUTE if "absolute" in name else SQUARED
            return Metric(name, takes, right > mistaken, measure, loss, True, weighted)
    raise ValueError(f"The metric {name!r} cannot score this target: {problem}")


def _adapt(
    function: Callable[..., Any],
    classes: np.ndarray | None,
    takes: Takes,
    is_scorer: bool,
    weighted: bool,
) -> Measure:
    """The user's function sees the user's own labels."""

    def measure(y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        if classes is not None and takes == "labels":
            predictions = classes[predictions]
        elif classes is not None and len(missing := np.setdiff1d(np.arange(len(classes)), y)):
            # Metrics of probabilities refuse a truth that lacks a class, so add a row of each.
            y, weight = np.append(y, missing), np.append(weight, np.full(len(missing), 1e-12))
            predictions = np.vstack([predictions, np.eye(len(classes))[missing]])
        options = {"sample_weight": weight} if weighted else {}
        truth = y if classes is None else classes[y]
        with warnings.catch_warnings(action="ignore"):
            if is_scorer:
                kind = {"values": _Values, "labels": _Labels, "probabilities": _Chances}[takes]
                rows = np.zeros((len(y), 1))
                return float(function(kind(predictions, classes), rows, truth, **options))
            if takes == "probabilities" and predictions.shape[1] == 2:
                predictions = predictions[:, 1]
            return float(function(truth, predictions, **options))

    return measure


class _Replay(BaseEstimator):
    """Hands a scorer predictions that were made earlier."""

    def __init__(self, predictions: np.ndarray, classes_: np.ndarray | None) -> None:
        self.predictions = predictions
        self.classes_ = classes_


class _Predicts(_Replay):
    def predict(self, X: Any) -> np.ndarray:
        return self.predictions


class _Values(RegressorMixin, _Predicts):
    pass


class _Labels(ClassifierMixin, _Predicts):
    pass


class _Chances(ClassifierMixin, _Replay):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predictions
