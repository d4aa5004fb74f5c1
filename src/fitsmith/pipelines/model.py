"""The finished model: the pipelines of the front, the training rows, and which one is in use.

A fitted scikit-learn object can be stored only through its private layout. So the file holds each
pipeline's constructor calls and the rows, and the first use after loading fits it again.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline

from fitsmith.data import Table
from fitsmith.estimators.model import SHARED_MAKERS, TabularModel
from fitsmith.estimators.thresholds import set_decision
from fitsmith.estimators.validation import OutOfFold
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.codec import Makers
from fitsmith.pipelines.expressions import Call, from_json, to_json
from fitsmith.pipelines.preprocessor import with_reading
from fitsmith.pipelines.tidy import Tidier
from fitsmith.pipelines.training import Training
from fitsmith.runtime.threads import one_thread
from fitsmith.task import Task

_REFERENCE_ROWS = 100
"""Their predictions are saved, to check that a pipeline which is fitted again still agrees."""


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
    importance: dict[str, Any] | None
    out_of_fold: OutOfFold | None = None

    @property
    def stored_expression(self) -> dict[str, Any]:
        return to_json(self.expression)


def threshold_weights(task: Task, threshold: float | None) -> np.ndarray:
    """For `choose_labels`, given a threshold on the second class's probability."""
    return np.ones(task.n_classes) if threshold is None else np.array([threshold, 1 - threshold])


@dataclass
class PipelineModel(TabularModel):
    family = "pipeline"
    training: Training
    choices: dict[str, ParetoPipeline]
    chosen: str
    reference: dict[str, Any] | None = None
    """From a file: what the saved pipeline gave for some rows, and under which scikit-learn."""

    @property
    def choice(self) -> ParetoPipeline:
        return self.choices[self.chosen]

    @property
    def fitted_class_weights(self) -> np.ndarray:
        return threshold_weights(self.target.task, self.choice.threshold)

    @cached_property
    def pipeline(self) -> Pipeline:
        """For the user's raw columns."""
        return with_reading(self.fitted, self.choice.expression)

    @cached_property
    def fitted(self) -> Pipeline:
        """For columns that the schema has read."""
        rows = self.training.sample(self.choice.rows)
        with one_thread():  # as in a worker, so that sums round in the same way
            pipeline = self.training.fit(self.choice.expression, rows)
        if self.reference is not None:
            saved = self.reference["outputs"]
            drift = np.abs(self._first_outputs(pipeline) - saved).max()
            if drift > 1e-6 * np.abs(saved).max():
                warnings.warn(
                    f"This pipeline's predictions differ by up to {drift:.3g} from those that it "
                    f"gave when saved, under scikit-learn {self.reference['scikit_learn']}. It was "
                    f"fitted again here, under {sklearn.__version__}.",
                    stacklevel=2,
                )
        return pipeline

    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """Probabilities, or values. The steps choose their own threads."""
        return self.training.predict(self.fitted, table)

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
            out_of_fold=choice.out_of_fold,
        )
        if self.decision:
            set_decision(model, **{self.decision.goal: self.decision.wanted})
        model.fitted  # noqa: B018 (if the fit fails, the present model stays in use)
        return model

    def describe_winner(self) -> tuple[str, str]:
        return "Pipeline", self.choice.summary

    def _first_outputs(self, pipeline: Pipeline) -> np.ndarray:
        return self.training.predict(pipeline, self.training.table.take(slice(_REFERENCE_ROWS)))

    @property
    def stored_reference(self) -> dict[str, Any]:
        if self.reference is not None:
            return self.reference
        return {"outputs": self._first_outputs(self.fitted), "scikit_learn": sklearn.__version__}


def _restored(training: dict[str, Any], **parts: Any) -> PipelineModel:
    if parts["chosen"] not in parts["choices"]:
        raise ValueError(f"it has no pipeline {parts['chosen']!r}")
    tidier = Tidier(parts["schema"], training.pop("forms"))
    return PipelineModel(training=Training(tidier, parts["target"].classes, **training), **parts)


MAKERS: Makers = {
    **SHARED_MAKERS,
    stored.PIPELINE_MODEL: _restored,
    stored.CHOICE: lambda expression, **rest: ParetoPipeline(from_json(expression), **rest),
    stored.TABLE: Table,
}
