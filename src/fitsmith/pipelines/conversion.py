"""From a fitted scikit-learn pipeline to its graphs."""

from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline

from fitsmith.graph import Graph, Session
from fitsmith.learners.scikit_graphs import (
    CHECKED_ROWS,
    NotConvertible,
    agree,
    differ_by_chance,
    disclosures_of,
    predicted,
    transformed,
)
from fitsmith.learners.scikit_graphs.models import averaged, widened
from fitsmith.learners.scikit_graphs.transformers import restored
from fitsmith.pipelines.graphs import PipelineGraphs
from fitsmith.pipelines.preprocessor_graph import PreprocessorGraph
from fitsmith.pipelines.training import Training
from fitsmith.runtime.threads import silence_warnings


def convert(pipeline: Pipeline, training: Training, n_rows: int) -> PipelineGraphs:
    """Of a pipeline that was fitted on a sample of `n_rows`."""
    steps, rows = dict(pipeline.steps), training.sample(n_rows)
    steps.pop("frame", None)
    columns, model, line = steps.pop("columns", None), steps.pop("model"), None
    if isinstance(model, FixedThresholdClassifier):
        model = model.estimator_
    if isinstance(model, TransformedTargetRegressor) and _is_line(model.transformer_):
        model, line = model.regressor_, model.transformer_
    is_vote = isinstance(model, VotingClassifier | VotingRegressor)
    members = model.estimators_ if is_vote else [model]
    schema = training.tidier.schema
    with silence_warnings():
        preprocessor = PreprocessorGraph(training, rows)
        parts = [
            preprocessor.of(columns),
            *(_member(list(steps.values()), each) for each in members),
            _combiner(model, model.weights if is_vote else [1], line, training.labels),
        ]
        disclosures = preprocessor.disclosures + disclosures_of(pipeline)
        graphs = PipelineGraphs(parts, preprocessor.analyzers, disclosures)
        some = training.table.take(rows[:: 1 + len(rows) // CHECKED_ROWS])
        got, wanted = graphs.predict(schema, some), training.predict(pipeline, some)
    if not (agree(got, wanted) or differ_by_chance(pipeline, got, wanted)):
        raise NotConvertible("its ONNX graph does not predict as it does")
    return graphs


def _is_line(transformer: Any) -> bool:
    return getattr(transformer, "inverse_func", None) is np.interp


def _member(transformers: list[Any], model: Any) -> bytes:
    graph = Graph()
    x = graph.input("features", float, ["rows", "features"])
    for step in transformers:
        x = transformed(step, x)
    graph.output("output", predicted(model, x), ["rows", "outputs"])
    return graph.to_bytes()


def _combiner(model: Any, weights: list[int], line: Any, labels: np.ndarray | None) -> bytes:
    graph = Graph()
    parts = [graph.input(f"member_{at}", float, ["rows", "outputs"]) for at in range(len(weights))]
    mean = averaged(parts, weights)
    if labels is None:
        graph.output("output", (restored(line, mean) if line else mean)[:, 0], ["rows"])
    else:
        graph.output("output", widened(mean, model.classes_, labels), ["rows", len(labels)])
    return graph.to_bytes()


# Loads onnxruntime now, so that no budget pays for it and forked workers inherit it.
Session(_combiner(None, [1], None, None))
