"""A model as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.report.text import shortened


@dataclass
class ModelSummary:
    estimator: str
    family: str
    target: str | None
    classes: list[str] | None
    record: dict[str, Any]
    """The search's scores, leaderboard and notices, as a model file stores them."""
    inputs: list[tuple[str, str, str]]
    winner: tuple[str, str]
    one_sided: tuple[str, ...]
    """The metrics that are about one of two classes."""
    quantile: float | None
    """The quantile of the target that a regressor was trained to predict, if any."""

    def name_of(self, metric: str) -> str:
        positive = self.record["positive"]
        if metric in self.one_sided and self.classes and positive is not None:
            return f"{metric} of {shortened(self.classes[positive], 40)}"
        return metric


@dataclass
class Predictions:
    """A model's predictions for rows that it was not trained on."""

    truth: np.ndarray
    """Values, or class codes. A class that fitting never saw is -1."""
    outputs: np.ndarray
    """Values, or class probabilities."""
    labels: np.ndarray | None
    """Class codes, by the model's own threshold."""
    weight: np.ndarray
    scores: dict[str, float]
    """By metric, the model's own first."""
    baselines: dict[str, float]
    """The same for the best constant prediction."""
    importance: dict[str, Any] | None
    given: bool
    """Whether these are the user's rows, and not out-of-fold predictions."""

    @property
    def weighted(self) -> bool:
        return bool((self.weight != 1).any())
