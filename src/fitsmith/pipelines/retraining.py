"""`refit` for a pipeline: the same steps and settings, on other rows, with no search."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitsmith.estimators.record import describe_folds, few_rows_notices, search_record
from fitsmith.estimators.refitting import failed
from fitsmith.estimators.rows import TrainingRows
from fitsmith.estimators.segments import Segments
from fitsmith.estimators.uncertainty import calibrate_uncertainty, time_parts
from fitsmith.estimators.validation import OutOfFold
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.splits import Split
from fitsmith.pipelines.conclusion import finished_model, sample_notices
from fitsmith.pipelines.expressions import Call, call
from fitsmith.pipelines.final_fit import fit_and_convert, measure_importance
from fitsmith.pipelines.model import ParetoPipeline, PipelineModel
from fitsmith.pipelines.plan import affordable_splits, rows_that_fit
from fitsmith.pipelines.preprocessor import Preprocessor
from fitsmith.pipelines.training import Training
from fitsmith.runtime import Outcome, count_slots
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job, JobQueue, Loop

_PREPROCESSING = ("frame", "columns")
"""The names of the preprocessor's steps."""


def retrain(
    old: PipelineModel,
    rows: TrainingRows,
    training: Training,
    preprocessor: Preprocessor,
    budget: Budget,
    own_splits: bool,
    settings: dict[str, Any],
) -> PipelineModel:
    """The pipeline in use. The rest of the front goes, as its scores were for the earlier rows."""
    metric, task, threshold = rows.metric, rows.task, old.choice.threshold
    if threshold is not None and not np.array_equal(
        np.asarray(training.classes), np.asarray(old.target.classes)
    ):
        raise ValueError("The pipeline has a threshold for other classes than y's. Call fit.")
    expression = _with_preprocessor(old.choice.expression, preprocessor)
    splits = affordable_splits(rows, training, preprocessor, budget, own_splits)
    # A pipeline that was too slow for all the rows gets the same share of these.
    n_rows = math.ceil(training.n_rows * old.choice.rows / old.recipe.n_rows)
    n_rows = min(n_rows, rows_that_fit(training, preprocessor, budget))
    calls: list[tuple[Any, ...]] = [(fit_and_convert, expression, n_rows)]
    calls += [(_validate, expression, split) for split in splits]
    if training.table.sparse is None:
        seconds = math.inf, budget.spare_seconds
        calls.append((measure_importance, expression, splits[0], metric.loss, *seconds))
    (pipeline, graphs), *results = _run(calls, training, budget, old.chosen)
    importance = results.pop() if len(results) > len(splits) else None

    scored, predictions = np.concatenate([valid for _, valid in splits]), np.concatenate(results)
    y, weight = training.y[scored], training.weights(scored)
    out_of_fold = OutOfFold(y, predictions, weight, scored, rows.given)
    rule = old.fitted_class_weights if threshold is not None else np.ones(task.n_classes)
    shown = choose_labels(predictions, rule) if metric.takes == "labels" else predictions
    score = metric.score(y, shown, weight)
    segments = Segments.of(rows.schema, training.table.take, scored, importance)
    choice = ParetoPipeline(
        expression,
        old.choice.summary,
        n_rows,
        score,
        threshold,
        out_of_fold.aggregates(task, rule, metric.positive) | segments.of_fit(out_of_fold),
        calibrate_uncertainty(out_of_fold, rows.table.take, rows.crossfit_folds, time_parts(rows)),
        importance,
        out_of_fold,
        graphs,
    )
    (row,) = (row for row in old.record["leaderboard"] if row["model"] == old.chosen)
    news = {"score": score, "on_front": True, "seconds": budget.elapsed, "ended": budget.elapsed}
    record = search_record(
        metric,
        score=score,
        baseline=metric.baseline(y, weight, task),
        validation=describe_folds(len(splits), rows.validation is not None),
        stop_reason="exhausted",
        leaderboard=[row | news],
        notices=rows.notices
        + preprocessor.notices
        + sample_notices(n_rows, training.n_rows)
        + few_rows_notices(metric, rows.target, y, weight),
        seconds=budget.elapsed,
        importance=importance,
    )
    choices = {old.chosen: choice}
    return finished_model(
        choices, old.chosen, pipeline, training, preprocessor, rows, settings, record
    )


def _with_preprocessor(expression: Call, preprocessor: Preprocessor) -> Call:
    """How columns are encoded depends on their values, so that part is designed again."""
    (steps,) = expression.arguments
    later = [(name, step) for name, step in steps if name not in _PREPROCESSING]
    return (
        call("Pipeline", [*preprocessor.steps, *later]) if len(later) < len(steps) else expression
    )


def _validate(training: Training, expression: Call, split: Split) -> np.ndarray:
    return training.predict(training.fit(expression, split[0]), training.table.take(split[1]))


def _run(calls: list[tuple[Any, ...]], training: Training, budget: Budget, name: str) -> list[Any]:
    """The result of each function and its arguments, from this machine's workers."""
    budget = replace(budget, scheduler=None, slots=min(budget.slots, count_slots(-1)))
    results: list[Any] = [None] * len(calls)

    def receive(place: int, outcome: Outcome) -> None:
        if outcome.error:
            raise failed(name, outcome.error)
        results[place] = outcome.value

    jobs = (Job(each[0], each[1:], partial(receive, at)) for at, each in enumerate(calls))
    loop = Loop(budget)
    loop.supervise(
        partial(loop.run, JobQueue(jobs)), partial(budget.workers, training), lambda _: False
    )
    return results
