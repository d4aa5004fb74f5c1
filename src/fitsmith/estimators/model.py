"""What every finished model holds, and its file."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from fitsmith.archive import write_archive
from fitsmith.evaluation.metrics import Metric
from fitsmith.tables import Target

KIND, VERSION = "model", 2
LOST_CLUSTER = "The cluster was lost, so the search ended early."
"""A notice in place of the error, whose address must not go into a model file."""
_STORED_CELLS = 20_000


@dataclass(kw_only=True)
class Model(ABC):
    family: ClassVar[str]
    """The key of its content in a model file: table, pipeline or image."""
    target: Target
    settings: dict[str, Any]
    """The estimator's parameters, those that are plain data."""
    record: dict[str, Any]
    """How the search went, from `search_record`."""
    validation: dict[str, np.ndarray]
    """From `validation_sample`."""

    @property
    def favour(self) -> np.ndarray:
        """By class: what multiplies the chances when a label is chosen."""
        return np.ones(0 if self.target.classes is None else len(self.target.classes))

    @abstractmethod
    def describe_inputs(self) -> list[tuple[str, str, str]]:
        """A row of (name, kind, detail) for each column, or for the images."""

    @abstractmethod
    def describe_winner(self) -> tuple[str, str]:
        """A heading such as "Ensemble", and one line on what the search chose."""

    @abstractmethod
    def _parts_to_store(self) -> dict[str, Any]:
        """Those of the subclass's fields that are not JSON values, arrays or bytes, as such."""

    @classmethod
    @abstractmethod
    def _restored_parts(cls, content: dict[str, Any]) -> dict[str, Any]:
        """The inverse of `_parts_to_store`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {each.name: getattr(self, each.name) for each in fields(self)}
        content |= {"target": self.target.to_json()} | self._parts_to_store()
        write_archive(path, KIND, VERSION, {self.family: content})

    @classmethod
    def restore(cls, content: dict[str, Any]) -> Self:
        parts = cls._restored_parts(content)
        parts["target"] = Target.from_json(content["target"])
        return cls(**content | parts)


def search_record(
    metric: Metric,
    *,
    score: float,
    baseline: float,
    validation: str,
    ending: str,
    leaderboard: list[dict[str, Any]],
    notices: list[str],
    seconds: float,
    importance: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """What the summary and the report are made from.

    Args:
        baseline: The score of a guess that ignores the input.
        validation: What was scored on, such as "5 folds".
        ending: Why the search stopped, such as "the time was up".
        leaderboard: A row for each candidate, with at least `model` (a unique name), `score` (NaN
            if it has none), `weight` (its share of the final model), `status`, `seconds`, `ended`
            (seconds into the fit) and `origin`. A row whose origin is "baseline" is the guess.
        importance: From `permutation_importance`.
    """
    return {
        "metric": metric.name,
        "positive": metric.positive,
        "greater_is_better": metric.greater_is_better,
        "score": score,
        "baseline": baseline,
        "validation": validation,
        "ending": ending,
        "leaderboard": leaderboard,
        "notices": notices,
        "seconds": seconds,
        "importance": importance,
    }


def validation_sample(
    y: np.ndarray, predictions: np.ndarray, weight: np.ndarray
) -> dict[str, np.ndarray]:
    """Some of the truth, and of the chances or values for rows that their model never saw."""
    some = slice(None, None, 1 + min(predictions.size, 40 * len(y)) // _STORED_CELLS)
    return {"y": y[some], "predictions": predictions[some], "weight": weight[some]}
