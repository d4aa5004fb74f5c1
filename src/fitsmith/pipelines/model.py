"""The finished model: the pipelines of the front, and which one is in use.

Each is a graph, which predicts, and an expression, from which a script is written. The training
rows stay in memory and never reach a file. scikit-learn is imported only when they are used.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitsmith.data import Table
from fitsmith.data.table import GraphTable
from fitsmith.estimators.model import SHARED_MAKERS, TabularModel
from fitsmith.estimators.validation import OutOfFold
from fitsmith.evaluation.intervals import Intervals
from fitsmith.evaluation.label_sets import LabelSets
from fitsmith.graph import Value
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.codec import Makers
from fitsmith.pipelines.expressions import Call, from_json, to_json
from fitsmith.pipelines.graphs import PipelineGraphs
from fitsmith.pipelines.recipe import Recipe, labels_of
from fitsmith.pipelines.redaction import common_categories, redacted
from fitsmith.pipelines.tidy import Tidier
from fitsmith.runtime.threads import one_thread
from fitsmith.task import Task

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from fitsmith.pipelines.training import Training

_NO_ROWS = (
    "A loaded model has no best_pipeline_, as its file or pickle holds neither scikit-learn "
    "objects nor training rows. To fit the same pipeline on your rows, call "
    "model.export('pipeline.py'), and then: from pipeline import fit; best_pipeline = fit(X, y)"
)


@dataclass
class ParetoPipeline:
    """A pipeline on the Pareto front of score and size, which a user may pick."""

    expression: Call
    summary: str
    rows: int
    """How many it is fitted on."""
    score: float
    threshold: float | None
    aggregates: dict[str, Any]
    uncertainty: Intervals | LabelSets
    importance: dict[str, Any] | None
    out_of_fold: OutOfFold | None = None
    graphs: PipelineGraphs | None = None
    """None until it has been fitted."""
    is_redacted: bool = False
    """Whether its expression lacks rare cells that its reading steps quoted."""


def threshold_weights(task: Task, threshold: float | None) -> np.ndarray:
    """For `choose_labels`, given a threshold on the second class's probability."""
    return np.ones(task.n_classes) if threshold is None else np.array([threshold, 1 - threshold])


@dataclass
class PipelineModel(TabularModel):
    family = "pipeline"
    recipe: Recipe
    choices: dict[str, ParetoPipeline]
    chosen: str
    training: "Training | None" = None
    """After a fit, or from a file of format 3 or older."""
    reference: dict[str, Any] | None = None
    """From such a file: what the pipeline gave for its first rows, and in which scikit-learn."""
    common_cells: Collection[str] = ()
    """Those that an expression may quote in a file."""

    @property
    def choice(self) -> ParetoPipeline:
        return self.choices[self.chosen]

    @property
    def fitted_class_weights(self) -> np.ndarray:
        return threshold_weights(self.target.task, self.choice.threshold)

    @property
    def threshold_options(self) -> dict[str, Any] | None:
        """For a `FixedThresholdClassifier` that applies the user's own rule."""
        if self.decision is None:
            return None
        labels = labels_of(self.target.classes)
        if self.positive is None or labels is None:
            message = "The plain pipeline predicts the likeliest class, and ignores the costs."
            warnings.warn(message, stacklevel=4)
            return None
        positive = labels.tolist()[self.positive]
        method = "predict_proba"
        return {"threshold": self.threshold, "pos_label": positive, "response_method": method}

    @property
    def pipeline(self) -> "Pipeline":
        """For the user's raw columns."""
        from fitsmith.pipelines.preprocessor import with_threshold

        options = self.threshold_options
        return with_threshold(self._for_raw_columns, options) if options else self._for_raw_columns

    @cached_property
    def _for_raw_columns(self) -> "Pipeline":
        from fitsmith.pipelines.preprocessor import with_reading

        return with_reading(self.fitted, self.choice.expression)

    @cached_property
    def fitted(self) -> "Pipeline":
        """For columns that the schema has read."""
        pipeline = self._fit(self.choice)
        if self.reference is not None:
            self._rows.warn_if_changed(pipeline, **self.reference)
        return pipeline

    @property
    def _rows(self) -> "Training":
        if self.training is None:
            raise AttributeError(_NO_ROWS)
        return self.training

    def _fit(self, choice: ParetoPipeline) -> "Pipeline":
        with one_thread():  # as in a worker, so that sums round in the same way
            return self._rows.fit(choice.expression, self._rows.sample(choice.rows))

    def graphs_of(self, choice: ParetoPipeline) -> PipelineGraphs:
        """Fits it now, if the budget did not allow for that."""
        if choice.graphs is None:
            from fitsmith.pipelines.conversion import convert

            pipeline = self.fitted if choice is self.choice else self._fit(choice)
            with one_thread():
                choice.graphs = convert(pipeline, self._rows, choice.rows)
        return choice.graphs

    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        if self.reference is None:
            return self.graphs_of(self.choice).predict(self.schema, table, n_jobs)
        with one_thread():  # OpenMP's threads would hang a forked child
            return self._rows.predict(self.fitted, table)

    def predict_graph(self, table: GraphTable) -> Value:
        return self.graphs_of(self.choice).inlined(self.schema, table)

    def probe_outputs(self, X: Any) -> np.ndarray:
        """By the graphs, even for an older file, as made-up rows often lie on a threshold."""
        return self.graphs_of(self.choice).predict(self.schema, self.schema.read(X))

    def choosing(self, name: str) -> "PipelineModel":
        """This model with another of its choices in use, fitted."""
        if name == self.chosen:
            return self
        choice = self.choices[name]
        board = [
            row | {"weight": float(row["model"] == name)} for row in self.record["leaderboard"]
        ]
        news = {"score": choice.score, "importance": choice.importance, "leaderboard": board}
        record = self.record | news
        model = replace(
            self,
            chosen=name,
            reference=None,
            record=record,
            aggregates=choice.aggregates,
            uncertainty=choice.uncertainty,
            out_of_fold=choice.out_of_fold,
        )
        if self.decision:
            from fitsmith.estimators.thresholds import set_decision  # slow, and not for predicting

            set_decision(model, **{self.decision.goal: self.decision.wanted})
        model.graphs_of(choice)  # if the fit fails, the present model stays in use
        return model

    def describe_winner(self) -> tuple[str, str]:
        return "Pipeline", self.choice.summary

    def private(self) -> Self:
        private = super().private()
        if self.training is not None:
            private.choices = {name: self._redacted(each) for name, each in self.choices.items()}
        return private

    def _redacted(self, choice: ParetoPipeline) -> ParetoPipeline:
        expression = redacted(choice.expression, self.common_cells)
        is_redacted = to_json(expression) != to_json(choice.expression)
        return replace(choice, expression=expression, is_redacted=is_redacted)

    def disclosures(self) -> list[str]:
        graphs = [choice.graphs for choice in self.choices.values() if choice.graphs]
        return list(dict.fromkeys(phrase for each in graphs for phrase in each.disclosures))

    def to_hand_over(self) -> Self:
        choices = {}
        for name, choice in self.choices.items():
            try:
                self.graphs_of(choice)
                choices[name] = choice
            except (ValueError, MemoryError) as error:
                if name == self.chosen:
                    raise ValueError(f"{name} cannot be saved: {error}.") from error
                warnings.warn(f"The saved front lacks {name}: {error}.", stacklevel=4)
        board = [
            row | {"on_front": row["on_front"] and row["model"] in choices}
            for row in self.record["leaderboard"]
        ]
        complete = replace(self, choices=choices, record=self.record | {"leaderboard": board})
        return replace(complete.private(), training=None, reference=None, common_cells=())

    @property
    def stored_graphs(self) -> list[bytes]:
        parts = (part for each in self.choices.values() for part in self.graphs_of(each).parts)
        return list(dict.fromkeys(parts))

    @property
    def stored_choices(self) -> dict[str, dict[str, Any]]:
        places, choices = {part: at for at, part in enumerate(self.stored_graphs)}, {}
        for name, choice in self.choices.items():
            graphs = self.graphs_of(choice)
            parts = [places[part] for part in graphs.parts]
            fitted = {"parts": parts, "analyzers": graphs.analyzers}
            choices[name] = vars(choice) | {
                "expression": to_json(choice.expression),
                "graphs": fitted | {"disclosures": graphs.disclosures},
            }
        return choices

    never_stored = None
    """What a file is given in place of the rows."""


def _restored(
    graphs: list[bytes], choices: dict[str, dict[str, Any]], training: Any, **parts: Any
) -> PipelineModel:
    if parts["chosen"] not in choices:
        raise ValueError(f"it has no pipeline {parts['chosen']!r}")
    restored = {}
    for name, choice in choices.items():
        if fitted := choice["graphs"]:
            choice["graphs"] = PipelineGraphs([graphs[at] for at in fitted.pop("parts")], **fitted)
        elif training is None:
            raise ValueError(f"its pipeline {name!r} is not fitted")
        restored[name] = ParetoPipeline(from_json(choice.pop("expression")), **choice)
    model = PipelineModel(choices=restored, **parts)
    if training is not None:
        from fitsmith.pipelines.training import Training

        tidier = Tidier(model.schema, model.recipe.forms)
        model.training = Training(tidier, model.target.classes, recipe=model.recipe, **training)
        model.common_cells = common_categories(model.schema, model.training.table)
    return model


MAKERS: Makers = {
    **SHARED_MAKERS,
    stored.PIPELINE_MODEL: _restored,
    stored.RECIPE: Recipe,
}
