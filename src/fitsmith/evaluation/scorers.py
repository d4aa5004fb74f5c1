"""scikit-learn's scorers, and functions of the truth and the predictions, as metrics."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fitsmith.evaluation.metrics import Measure, Takes
from fitsmith.runtime.threads import silence_warnings

KNOWN_FUNCTIONS = {
    "mean_squared_error": "rmse",
    "root_mean_squared_error": "rmse",
    "r2_score": "r2",
    "explained_variance_score": "r2",
    "mean_absolute_error": "mae",
    "d2_absolute_error_score": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_squared_log_error": "rmsle",
    "root_mean_squared_log_error": "rmsle",
    "mean_poisson_deviance": "poisson",
    "mean_gamma_deviance": "tweedie:2",
    "mean_tweedie_deviance": "tweedie:{power}",
    "d2_tweedie_score": "tweedie:{power}",
    "mean_pinball_loss": "pinball:{alpha}",
    "d2_pinball_score": "pinball:{alpha}",
    "log_loss": "log_loss",
    "d2_log_loss_score": "log_loss",
    "brier_score_loss": "brier",
    "d2_brier_score": "brier",
    "roc_auc_score": "roc_auc",
    "average_precision_score": "average_precision",
    "accuracy_score": "accuracy",
    "zero_one_loss": "accuracy",
    "hamming_loss": "accuracy",
    "balanced_accuracy_score": "balanced_accuracy",
    "f1_score": "f1",
    "fbeta_score": "f1",
    "jaccard_score": "f1",
    "precision_score": "precision",
    "recall_score": "recall",
    "matthews_corrcoef": "mcc",
    "cohen_kappa_score": "mcc",
    "median_absolute_error": None,
    "max_error": None,
}
"""Those of `sklearn.metrics`, each with the built-in metric that is trained for in the same way."""


@dataclass(frozen=True)
class Scorer:
    """A metric as the user gave it, with any `make_scorer` and `partial` taken apart."""

    function: Callable[..., Any]
    options: dict[str, Any]
    sign: int = 0
    """From `make_scorer`: what multiplies the function's result. Zero for a bare function."""
    takes_probabilities: bool = False
    """Whether `make_scorer` was told so."""

    @classmethod
    def of(cls, metric: Callable[..., Any]) -> "Scorer":
        scorer = cls(metric, {})
        if isinstance(metric, type(sk.make_scorer(sk.r2_score))):
            parts: Any = metric  # nothing public gives these
            responses = np.atleast_1d(parts._response_method).tolist()
            if not (usable := [name for name in responses if name in ("predict", "predict_proba")]):
                raise ValueError(
                    f"A scorer's response_method must be predict or predict_proba; got {responses}."
                )
            scorer = cls(parts._score_func, parts._kwargs, parts._sign, usable[0] != "predict")
        while isinstance(inner := scorer.function, partial) and not inner.args:
            scorer = replace(scorer, function=inner.func, options=inner.keywords | scorer.options)
        return scorer

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> "Scorer":
        if spec["function"] not in KNOWN_FUNCTIONS:
            raise ValueError(f"The model is damaged: {spec['function']!r} is not a known metric.")
        return cls(**spec | {"function": getattr(sk, spec["function"])})

    @property
    def spec(self) -> dict[str, Any] | None:
        """What a model file can hold of it."""
        options = {name: np.asarray(value).tolist() for name, value in self.options.items()}
        is_plain = all(
            isinstance(each, str | int | float | None)
            for value in options.values()
            for each in (value if isinstance(value, list) else [value])
        )
        stored = vars(self) | {"function": self.known_as, "options": options}
        return stored if self.known_as and is_plain else None

    @property
    def name(self) -> str:
        return "neg_" * (self.sign < 0) + getattr(self.function, "__name__", "custom").strip("<>")

    @property
    def known_as(self) -> str | None:
        name = getattr(self.function, "__name__", "")
        return name if name in KNOWN_FUNCTIONS and getattr(sk, name) is self.function else None

    @property
    def settings(self) -> dict[str, Any]:
        """The function's defaults, under the options that were given."""
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty} | self.options

    @property
    def takes_model(self) -> bool:
        """Whether it is a scorer written by hand, as a function of the model, X and y."""
        required = [
            name
            for name, p in inspect.signature(self.function).parameters.items()
            if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD
        ]
        return len(set(required) - {"sample_weight", *self.options}) >= 3

    @property
    def takes_weights(self) -> bool:
        return "sample_weight" in inspect.signature(self.function).parameters

    def measure(self, classes: np.ndarray | None, takes: Takes, weighted: bool) -> Measure:
        """The user's function sees the user's own labels."""
        takes_model, labels = self.takes_model, [] if classes is None else classes.tolist()
        wanted = self.settings.get("pos_label")
        column = labels.index(wanted) if wanted in labels else 1

        def measure(y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
            if classes is not None and takes == "labels":
                predictions = classes[predictions]
            options = self.options | ({"sample_weight": weight} if weighted else {})
            truth = y if classes is None else classes[y]
            with silence_warnings():
                if takes_model:
                    model = _REPLAYS[takes](predictions, classes)
                    return float(self.function(model, np.zeros((len(y), 1)), truth, **options))
                if takes == "probabilities" and len(labels) == 2:
                    predictions = predictions[:, column]
                elif takes == "probabilities" and self.known_as:
                    predictions = predictions[:, np.argsort(labels)]  # unseen classes come last
                return (self.sign or 1) * float(self.function(truth, predictions, **options))

        def with_every_class(y: np.ndarray, probabilities: np.ndarray, weight: np.ndarray) -> float:
            try:
                return measure(y, probabilities, weight)
            except ValueError:  # most refuse a truth that lacks a class, so add a row of each
                absent = np.setdiff1d(np.arange(len(labels)), y)
                rows = np.vstack([probabilities, np.eye(len(labels))[absent]])
                return measure(np.append(y, absent), rows, np.append(weight, [1e-12] * len(absent)))

        return with_every_class if takes == "probabilities" else measure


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


class _Probabilities(ClassifierMixin, _Replay):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predictions


_REPLAYS = {"values": _Values, "labels": _Labels, "probabilities": _Probabilities}
