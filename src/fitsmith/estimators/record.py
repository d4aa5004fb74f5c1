"""What a model keeps of its search, in the same words for every family."""

from typing import Any

import numpy as np

from fitsmith.data import Target
from fitsmith.data.words import listing
from fitsmith.evaluation.aggregates import whole_counts
from fitsmith.evaluation.metrics import Metric
from fitsmith.runtime.loop import StopReason
from fitsmith.runtime.printing import counted

_ENDINGS: dict[StopReason, str] = {
    "timeout": "the time was up",
    "n_trials": "n_models was reached",
    "exhausted": "every candidate was tried",
    "unaffordable": "no other candidate could be afforded",
    "converged": "nothing was left to gain",
    "interrupted": "it was interrupted",
    "cluster_lost": "the cluster was lost",
}
_LOST_CLUSTER_NOTICE = "The cluster was lost, so the search ended early."
"""In place of the error, whose address must not go into a model file."""
FOUND_NOTHING = (
    "The model may be no better than the baseline, a constant prediction: "
    "any gain is within these rows' noise."
)
_FEWEST_TO_SCORE = 10
"""Rows of the rarer class. With fewer, the standard error of an AUC is about 0.1 or more."""


def search_record(
    metric: Metric,
    *,
    score: float,
    baseline: float,
    validation: str,
    stop_reason: StopReason,
    leaderboard: list[dict[str, Any]],
    notices: list[str],
    seconds: float,
    importance: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """What the summary and the report are made from.

    Args:
        baseline: The score of a model that ignores the input.
        validation: What was scored on, such as "5 folds".
        leaderboard: A row for each candidate, with at least `model` (a unique name), `score` (NaN
            if it has none), `weight` (its share of the final model), `status`, `seconds`, `ended`
            (seconds into the fit) and `origin`. The baseline's origin is "baseline".
        importance: From `permutation_importance`.
    """
    return {
        "metric": metric.name,
        "metric_spec": metric.spec,
        "class_ranks": metric.class_ranks,
        "positive": metric.positive,
        "greater_is_better": metric.greater_is_better,
        "score": score,
        "baseline": baseline,
        "validation": validation,
        "ending": _ENDINGS[stop_reason],
        "leaderboard": leaderboard,
        "notices": notices + ([_LOST_CLUSTER_NOTICE] if stop_reason == "cluster_lost" else []),
        "seconds": seconds,
        "importance": importance,
    }


def describe_folds(count: int, were_given: bool = False) -> str:
    if were_given:
        return "the given validation rows"
    return "a holdout" if count == 1 else counted(count, "fold")


def describe_failures(count: int, first: str, error: str | None) -> str:
    return f"{counted(count, 'candidate')} failed (first {first}: {error})."


def few_rows_notices(
    metric: Metric, target: Target, y: np.ndarray, weight: np.ndarray
) -> list[str]:
    """If one of two classes has too few of the validation rows `y` for a score to mean much."""
    if not target.task.is_binary:
        return []
    counts = np.bincount(y, whole_counts(weight), 2)
    if counts.min() >= min(_FEWEST_TO_SCORE, 0.1 * counts.sum()):
        return []
    label = listing(target.decode(np.argsort(counts)[:1]).tolist())
    return [
        f"Class {label} has only {counted(int(counts.min()), 'validation row')}, too few to "
        f"measure {metric.name}. Do not rely on the score until there are more."
    ]


def all_failed(first_error: str | None) -> ValueError:
    return ValueError(f"Every candidate failed. The first said: {first_error}")
