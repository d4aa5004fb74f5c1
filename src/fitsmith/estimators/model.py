"""What every finished model holds, and its file. Nothing here imports scikit-learn."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from fitsmith.data import Schema, Table, Target
from fitsmith.evaluation.blend import decide
from fitsmith.persistence.archive import write_archive

KIND, VERSION = "model", 4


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
        return np.ones(self.target.n_classes)

    @abstractmethod
    def outputs(self, X: Any) -> np.ndarray:
        """Calibrated chances by class, or values, under the model's own settings."""

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        """Labels, by the threshold that suits the metric. Values stay as they are."""
        if self.target.classes is None:
            return outputs
        return self.target.decode(decide(outputs, self.favour))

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


@dataclass(kw_only=True)
class TabularModel(Model):
    schema: Schema

    @abstractmethod
    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """`outputs`, for rows that the schema has read."""

    def outputs(self, X: Any) -> np.ndarray:
        return self.predict(self.schema.read(X), self.settings.get("n_jobs"))

    def describe_inputs(self) -> list[tuple[str, str, str]]:
        return self.schema.describe()
