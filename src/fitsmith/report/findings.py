"""A model as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitsmith.report.figures import Figure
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
    positive: int | None
    threshold: float | None
    """On the probability of the positive one of two classes."""
    rule_origin: str
    """How the threshold or the class weights came about, as a phrase."""
    costs: np.ndarray | None
    """The user's, for each predicted class (across) and true class (down)."""
    rule_changes_score: bool
    """Whether the user set the rule for labels, and the fit's metric is one of labels."""
    code: str | None = None
    """A pipeline's script."""
    levels: list[float] = field(default_factory=list)
    """Of the quantiles that it gives beside its prediction."""

    def name_of(self, metric: str) -> str:
        if self.classes and self.positive is not None and metric in self.one_sided:
            return f"{metric} of {shortened(self.classes[self.positive], 40)}"
        if self.classes and self.positive is None and metric in (*self.one_sided, "roc_auc"):
            return f"{metric} (macro)"
        return metric


@dataclass
class Predictions:
    """Aggregates of a model's predictions for rows that it was not trained on."""

    aggregates: dict[str, Any]
    """As a model file stores them."""
    confusion: np.ndarray | None
    """Rows of (true class, predicted class, weight), by the model's own rule."""
    scores: dict[str, float]
    """By metric, the model's own first."""
    baselines: dict[str, float]
    """The same for the best constant prediction."""
    importance: dict[str, Any] | None
    given: bool
    """Whether these are the user's rows, and not out-of-fold predictions."""
    remark: str = ""
    """Why `confusion` is not exactly that of the model's rule, if it is not."""
    effects: list[Figure] = field(default_factory=list)
    """The partial dependence on each leading column."""
    quantiles: dict[str, list[float]] | None = None
    """The scores of each of the model's `levels`."""

    @property
    def unit(self) -> str:
        return "weighted rows" if self.aggregates["weighted"] else "rows"
