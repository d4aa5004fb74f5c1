"""What every finished model holds, and its file. Nothing here imports scikit-learn."""

import copy
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fitsmith.data import Schema, Table, Target
from fitsmith.data.columns import KINDS
from fitsmith.data.conventions import Conventions
from fitsmith.data.drift import Profile
from fitsmith.data.graphs.columns import SPARSE_INPUT, from_columns
from fitsmith.data.graphs.probes import probe_rows
from fitsmith.data.privacy import without_values
from fitsmith.data.table import GraphTable
from fitsmith.data.targets import Targets, side_by_side
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.decision import Decision, threshold_of
from fitsmith.evaluation.intervals import Intervals
from fitsmith.evaluation.label_sets import LabelSets
from fitsmith.evaluation.quantiles import QuantileModel
from fitsmith.evaluation.spread import Spread, Term
from fitsmith.graph import Graph, Value, concatenate
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.archive import write_archive
from fitsmith.persistence.codec import Makers

if TYPE_CHECKING:
    from fitsmith.estimators.validation import OutOfFold

SHARED_MAKERS: Makers = {
    stored.DECISION: Decision,
    stored.INTERVALS: Intervals,
    stored.SPREAD: Spread,
    stored.SPREAD_TERM: Term,
    stored.QUANTILES: QuantileModel,
    stored.LABEL_SETS: LabelSets,
    stored.TABLE: Table,
    stored.TARGET: Target,
    stored.SCHEMA: Schema,
    stored.CONVENTIONS: Conventions,
    stored.PROFILE: Profile,
    **{stored.COLUMNS[kind]: column for kind, column in KINDS.items()},
}
"""The classes of the parts that all families share. Each family's module adds its own."""


@dataclass(kw_only=True)
class Model(ABC):
    family: ClassVar[str]
    """What it is: table, targets, pipeline or image."""
    target: Target
    settings: dict[str, Any]
    """The estimator's parameters, those that are plain data."""
    record: dict[str, Any]
    """How the search went, from `search_record`."""
    aggregates: dict[str, Any]
    """Counts, histograms and curves of all the out-of-fold rows, from `OutOfFold.aggregates`."""
    uncertainty: Intervals | LabelSets
    """From `calibrate_uncertainty`."""
    decision: Decision | None = None
    """The user's rule for labels, in place of the one that the fit chose."""
    quantiles: QuantileModel | None = None
    """Only an ensemble that was fitted with `quantiles` has them."""
    out_of_fold: "OutOfFold | None" = None
    """The rows themselves. A model that was loaded has none."""

    @property
    def class_weights(self) -> np.ndarray:
        """The rule in use, for `choose_labels`: a weight for each class, or a matrix of gains."""
        return self.decision.class_weights if self.decision else self.fitted_class_weights

    @property
    def fitted_class_weights(self) -> np.ndarray:
        """The rule that the fit chose for its metric."""
        return np.ones(self.target.task.n_classes)

    @property
    def positive(self) -> int | None:
        """The code of the positive class, if there are two."""
        positive = self.record["positive"]
        return (1 if positive is None else positive) if self.target.task.is_binary else None

    @property
    def threshold(self) -> float | None:
        """On the probability of the positive class, if there are two."""
        if self.decision:
            return self.decision.threshold
        return None if self.positive is None else threshold_of(self.class_weights, self.positive)

    @property
    def per_target(self) -> "list[Model]":
        """A model of one target for each that it predicts."""
        return [self]

    def split(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Its outputs, as those of each model in `per_target`."""
        return [outputs]

    @abstractmethod
    def outputs(self, X: Any) -> np.ndarray:
        """Calibrated probabilities by class, or values, under the model's own settings."""

    def labels_or_values(self, outputs: np.ndarray) -> np.ndarray:
        """Labels, by the threshold that suits the metric. Values stay as they are."""
        if self.target.task.is_regression:
            return outputs
        return self.target.decode(choose_labels(outputs, self.class_weights))

    @abstractmethod
    def describe_inputs(self) -> list[tuple[str, str, str]]:
        """A row of (name, kind, detail) for each column, or for the images."""

    @abstractmethod
    def describe_winner(self) -> tuple[str, str]:
        """A heading such as "Ensemble", and one line on what the search chose."""

    @abstractmethod
    def graph_inputs(self) -> dict[str, str]:
        """The name and the kind of each input of its ONNX graph."""

    @abstractmethod
    def graph(self, graph: Graph, names: Mapping[str, str]) -> Value:
        """Declare those inputs, each under its entry in `names`, and give `outputs` of them.

        Any quantiles follow, as further columns.
        """

    @abstractmethod
    def probe_rows(self) -> tuple[Any, dict[str, np.ndarray]]:
        """Made-up data for `outputs`, and the same as the graph's inputs."""

    def probe_outputs(self, X: Any) -> np.ndarray:
        """What the graph should give for those."""
        return self.outputs(X)

    def private(self) -> Self:
        """The form for files and reports: it predicts alike, and quotes no row's values."""
        return self

    def to_hand_over(self) -> Self:
        """The private form, complete and without any rows: what a file or a pickle holds."""
        return self.private()

    def disclosures(self) -> list[str]:
        """What even its private form holds of single rows, each as a phrase for a warning."""
        return []

    def warn_of_disclosures(self, path: str | os.PathLike[str]) -> None:
        if held := self.disclosures():
            warnings.warn(
                f"{os.fspath(path)} holds training data: {'; '.join(held)}. "
                "Share it only as you would share the table.",
                stacklevel=4,
            )

    @property
    def stored_as(self) -> str:
        """The key of its content in a model file."""
        return self.family

    def save(self, path: str | os.PathLike[str]) -> None:
        model = self.to_hand_over()
        content = {self.stored_as: stored.FAMILIES[self.stored_as].encode(model)}
        model.warn_of_disclosures(path)
        write_archive(path, stored.KIND, stored.VERSION, content)


@dataclass(kw_only=True)
class SeveralTargets(Model):
    """A model whose `parts` are each a whole model of one target."""

    parts: list[Any]
    target: Any = field(init=False)
    aggregates: Any = field(init=False, default=None)
    uncertainty: Any = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.target = Targets([part.target for part in self.parts])

    @property
    def per_target(self) -> list[Model]:
        return list(self.parts)

    def split(self, outputs: np.ndarray) -> list[np.ndarray]:
        if self.target.task.is_regression:
            return list(outputs.T)
        return [np.column_stack([1 - column, column]) for column in outputs.T]

    def labels_or_values(self, outputs: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts, self.split(outputs), strict=True)
        return side_by_side([part.labels_or_values(own) for part, own in pairs])


@dataclass(kw_only=True)
class TabularModel(Model):
    schema: Schema
    background: Table | None
    """Synthetic rows that explanations compare with. A sparse matrix or an older file has none."""

    @abstractmethod
    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """`outputs`, for rows that the schema has read."""

    def outputs(self, X: Any) -> np.ndarray:
        n_jobs = self.settings.get("n_jobs")
        return self.predict(self.schema.read(X, n_jobs=n_jobs), n_jobs)

    def describe_inputs(self) -> list[tuple[str, str, str]]:
        encoders = self.encoders()
        if of_images := self.schema.image_encoder:
            encoders |= dict.fromkeys(self.schema.image_sources, of_images["name"])
        used = {name: f"embedded by {encoder}" for name, encoder in encoders.items()}
        return [
            (name, kind, "; ".join(filter(None, [detail, used.get(name)])))
            for name, kind, detail in self.schema.describe()
        ]

    def encoders(self) -> dict[str, str]:
        """Each text column that a pretrained encoder embeds, and that encoder's name."""
        return {}

    @abstractmethod
    def predict_graph(self, table: GraphTable) -> Value:
        """`predict` as ONNX operators, in float64."""

    def graph_inputs(self) -> dict[str, str]:
        kinds = {c.name: c.kind for c in self.schema.columns if c.kind != "ignored"}
        return kinds if self.schema.columns else {SPARSE_INPUT: "vector"}

    def graph(self, graph: Graph, names: Mapping[str, str]) -> Value:
        def predict(table: GraphTable) -> Value:
            outputs = self.predict_graph(table)
            if self.quantiles is None:
                return outputs
            return concatenate([outputs[:, None], self.quantiles.graph(outputs, table)])

        if images := ", ".join(map(repr, self.schema.image_sources)):
            raise ValueError(
                f"A model that reads the images in {images} cannot be exported, as the graph "
                "could not decode them as fitsmith does. Use `fitsmith serve`, or fit with the "
                'type "ignored" for the images (--ignore) and export that model.'
            )
        if embedded := self.encoders():
            raise ValueError(
                f"The pretrained encoder of {', '.join(map(repr, embedded))} cannot be exported, "
                "as ONNX has no operator for its tokenizer. Fit with pretrained=False "
                "(--no-pretrained) and export that model, or use `fitsmith serve`."
            )
        return from_columns(graph, self.schema, names, predict)

    def probe_rows(self) -> tuple[Any, dict[str, np.ndarray]]:
        return probe_rows(self.schema, self.background)

    def private(self) -> Self:
        targets = [each.target for each in self.per_target]
        classes = [label for t in targets if t.classes is not None for label in t.classes.tolist()]
        names = [
            *(c.name for c in self.schema.columns),
            *(target.name or "y" for target in targets),
            *map(str, classes),
        ]
        rows = self.record["leaderboard"]
        errors = without_values((row.get("error") or "" for row in rows), names)
        private = copy.copy(self)
        private.record = self.record | {
            "notices": without_values(self.record["notices"], names),
            "leaderboard": [
                row | {"error": error} if error else row
                for row, error in zip(rows, errors, strict=True)
            ],
        }
        private.schema = self.schema.private()
        return private
