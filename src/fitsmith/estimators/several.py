"""Scores and importance of a model of several targets, from those of each target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Schema, Table, check_lengths
from fitsmith.data.words import listing
from fitsmith.estimators.model import Model
from fitsmith.estimators.scoring import Scoring
from fitsmith.estimators.weights import row_weights
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.importance import Predict, permutation_importance
from fitsmith.evaluation.losses import LOG, SQUARED, Loss, Squared


def mean_score(scores: Sequence[float]) -> float:
    """Over the targets that have one. A label with a single class has no ROC AUC, for one."""
    known = [score for score in scores if not math.isnan(score)]
    return sum(known) / len(known) if known else math.nan


def joint_record(parts: Sequence[Model], notices: list[str]) -> dict[str, Any]:
    """The search's record, with the targets' mean scores, and their notices after these."""
    records = [part.record for part in parts]
    return records[0] | {
        "score": mean_score([each["score"] for each in records]),
        "baseline": mean_score([each["baseline"] for each in records]),
        "positive": None,
        "class_ranks": None,
        "notices": notices + _merged_notices(parts),
    }


def _merged_notices(parts: Sequence[Model]) -> list[str]:
    """Each once, after the names of the targets that it is about, unless that is all of them."""
    names: dict[str, list[Any]] = {}
    for part in parts:
        for notice in part.record["notices"]:
            names.setdefault(notice, []).append(part.target.name)
    return [
        notice if len(own) == len(parts) else f"For {listing(own, 5)}: {notice}"
        for notice, own in names.items()
    ]


@dataclass(frozen=True)
class LabelledRows:
    """A model's outputs for some rows, beside their true targets."""

    model: Model
    metric: Any
    """As the user gave it."""
    outputs: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, estimator: Any, outputs: np.ndarray, y: Any, sample_weight: Any) -> "LabelledRows":
        truth = estimator.target_.encode(y)
        check_lengths(outputs, truth)
        weight = row_weights(sample_weight, len(truth))
        if np.isnan(truth[weight > 0]).all():
            raise ValueError("Every target is missing (NaN) in every row that has weight.")
        return cls(estimator.model_, estimator.metric, outputs, truth, weight)

    def by_target(self) -> Iterator[tuple[Model, np.ndarray, Scoring]]:
        """For each target that has some: its model, and its rows' outputs and scoring."""
        model = self.model
        for part, outputs, y in zip(
            model.per_target, model.split(self.outputs), self.y.T, strict=True
        ):
            known, classes = ~np.isnan(y), part.target.classes
            if self.weight[known].any():
                truth = y[known].astype(float if classes is None else np.intp)
                scoring = Scoring(part, self.metric, truth, self.weight[known], classes)
                yield part, outputs[known], scoring

    def scores(self) -> dict[str, float]:
        """Each metric's mean over the targets, and those that only several labels have."""
        own = [scoring.scores(outputs) for _, outputs, scoring in self.by_target()]
        common = [name for name in own[0] if all(name in each for each in own)]
        scores = {name: mean_score([each[name] for each in own]) for name in common}
        if self.model.target.task.is_regression:
            return scores
        pairs = zip(self.model.per_target, self.model.split(self.outputs), strict=True)
        labels = np.column_stack([choose_labels(p, part.class_weights) for part, p in pairs])
        known, positive = ~np.isnan(self.y), [part.positive for part in self.model.per_target]
        true, said = (self.y == positive), (labels == positive) & known
        hits, both = (self.weight @ cells.sum(axis=1) for cells in (true & said, 1 * true + said))
        all_right = np.average((true == said).all(axis=1), weights=self.weight * known.any(axis=1))
        return scores | {
            "f1_macro": scores["f1"],
            "f1_micro": float(2 * hits / both) if both else 0.0,
            "subset_accuracy": float(all_right),
        }

    def importance(self, table: Table | None, n_jobs: int | None, seconds: float = math.inf) -> Any:
        model: Any = self.model
        if table is None or table.sparse is not None:
            return None
        own = {id(part): scoring for part, _, scoring in self.by_target()}
        losses = [_loss_of(part, own.get(id(part))) for part in model.per_target]
        rows = np.flatnonzero(self.weight * ~np.isnan(self.y).all(axis=1))
        given = model.schema, table.take(rows), self.y[rows], self.weight[rows], losses, seconds
        return joint_importance(lambda shuffled, _: model.predict(shuffled, n_jobs), *given)


def _loss_of(part: Model, scoring: Scoring | None) -> Loss:
    if part.target.task.is_classification:
        return LOG
    if scoring and scoring.own and scoring.own.loss.suits(scoring.y):
        return scoring.own.loss
    return SQUARED


class _RelativeLoss(Squared):
    """Of predictions that already are each row's loss."""

    name = "mean relative loss"

    def by_row(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def finish(self, mean: float) -> float:
        return mean


def joint_importance(
    predict: Predict,
    schema: Schema,
    table: Table,
    y: np.ndarray,
    weight: np.ndarray,
    losses: list[Loss],
    seconds: float,
) -> dict[str, Any] | None:
    """Permutation importance in the targets' mean loss, each as a share of its best constant's."""
    known = ~np.isnan(y)
    varied = np.flatnonzero(np.fmax.reduce(y) > np.fmin.reduce(y))
    if not len(varied) or seconds <= 0:
        return None

    def own_losses(at: int, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        truth = y[rows, at]
        if losses[at] == LOG:
            return LOG.by_row(
                truth.astype(np.intp), np.column_stack([1 - predictions, predictions])
            )
        return losses[at].by_row(truth, predictions)

    baselines = {}
    for at in varied.tolist():
        rows = np.flatnonzero(known[:, at])
        constant = np.full(len(rows), losses[at].best_constant(y[rows, at], weight[rows]))
        baselines[at] = own_losses(at, rows, constant) @ weight[rows] / weight.sum()

    def relative(shuffled: Table, rows: np.ndarray) -> np.ndarray:
        predictions, total = predict(shuffled, rows), np.zeros(len(rows))
        for at, baseline in baselines.items():
            own = known[rows, at]
            total[own] += own_losses(at, rows[own], predictions[own, at]) / baseline
        return total / len(baselines)

    # Of a wide table, the columns that follow this most closely are measured first.
    ranks = pd.DataFrame(y[:, varied]).rank(pct=True).fillna(0.5).mean(axis=1).to_numpy()
    return permutation_importance(relative, schema, table, ranks, weight, _RelativeLoss(), seconds)


def aligned_out_of_fold(model: Model) -> np.ndarray:
    """Rows x targets, as `predict` or `predict_proba` gives them."""
    own = [part.out_of_fold.aligned() for part in model.per_target if part.out_of_fold]
    return np.column_stack([each if each.ndim == 1 else each[:, 1] for each in own])
