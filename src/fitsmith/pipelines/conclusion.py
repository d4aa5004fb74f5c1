"""From a finished search to the model, with its Pareto front and bias-corrected scores."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fitsmith.estimators.record import (
    FOUND_NOTHING,
    all_failed,
    describe_failures,
    describe_folds,
    few_rows_notices,
    search_record,
)
from fitsmith.estimators.rows import TrainingRows
from fitsmith.estimators.segments import Segments
from fitsmith.estimators.uncertainty import calibrate_uncertainty, time_parts
from fitsmith.estimators.validation import OutOfFold
from fitsmith.evaluation.background import draft_backgrounds
from fitsmith.evaluation.losses import SIGNIFICANT
from fitsmith.pipelines.catalogue import BASELINE, describe, is_vote, members, shares
from fitsmith.pipelines.final_fit import Fitted, expression_of
from fitsmith.pipelines.model import ParetoPipeline, PipelineModel, threshold_weights
from fitsmith.pipelines.preprocessor import Preprocessor
from fitsmith.pipelines.search import PipelineEntry, PipelineSearch
from fitsmith.pipelines.training import Training
from fitsmith.space.grammar import Node


def refuse_if_all_failed(search: PipelineSearch) -> None:
    tried = [entry for entry in search.entries.values() if entry.tree != BASELINE]
    if tried and all(entry.error for entry in tried):
        raise all_failed(tried[0].error)


def conclude(
    search: PipelineSearch,
    fitted: Fitted,
    settings: dict[str, Any],
    read: TrainingRows,
) -> PipelineModel:
    target, notices, given = read.target, read.notices, read.given
    scorer, training = search.scorer, search.evaluator.training
    scored = sorted(search.scored(), key=lambda entry: entry.number)
    winners, optimism = scorer.cross_fitted_winners([entry.validation for entry in scored])
    z_score = scorer.z_over_baseline([search.predictions(scored[index]) for index in winners])
    front, choices = search.front(), {}
    rows = np.concatenate([valid for _, valid in search.evaluator.splits])
    segments = Segments.of(training.tidier.schema, training.table.take, rows, fitted.importance)
    for entry in dict.fromkeys([*front, fitted.entry]):
        is_baseline, is_fitted = entry.tree == BASELINE, entry is fitted.entry
        out_of_fold = OutOfFold(scorer.y, search.predictions(entry), scorer.weight, rows, given)
        rule = threshold_weights(target.task, entry.validation.threshold)
        choices[entry.name] = ParetoPipeline(
            expression_of(search, entry),
            describe(entry.tree),
            fitted.rows if is_fitted else search.rows_on_front(entry),
            scorer.estimate(entry.validation.error, 0 if is_baseline else optimism, z_score),
            entry.validation.threshold,
            out_of_fold.aggregates(target.task, rule, scorer.metric.positive)
            | segments.of_fit(out_of_fold),
            # Modelling the error from the columns takes too long to do for each of the others.
            calibrate_uncertainty(
                out_of_fold,
                read.table.take if is_fitted else None,
                read.crossfit_folds,
                time_parts(read),
            ),
            fitted.importance if is_fitted else None,
            out_of_fold,
            fitted.graphs.get(entry),
        )
    chosen, n_folds = choices[fitted.entry.name], len(search.evaluator.splits)
    entries = sorted(search.entries.values(), key=lambda entry: entry.number)
    record = search_record(
        scorer.metric,
        score=chosen.score,
        baseline=scorer.score(scorer.of_baseline.error),
        validation=describe_folds(n_folds, read.validation is not None),
        stop_reason=search.loop.stop_reason,
        leaderboard=[
            _row(search, entry, entry in front, entry is fitted.entry) for entry in entries
        ],
        notices=notices
        + _notices(search, fitted, z_score)
        + few_rows_notices(scorer.metric, target, scorer.y, scorer.weight),
        seconds=search.budget.elapsed,
        importance=chosen.importance,
    )
    parts = fitted.pipeline, training, search.evaluator.preprocessor, read
    return finished_model(choices, fitted.entry.name, *parts, settings, record)


def finished_model(
    choices: dict[str, ParetoPipeline],
    name: str,
    pipeline: Pipeline,
    training: Training,
    preprocessor: Preprocessor,
    read: TrainingRows,
    settings: dict[str, Any],
    record: dict[str, Any],
) -> PipelineModel:
    """`pipeline` is the fitted form of the choice that has this name."""
    chosen = choices[name]
    model = PipelineModel(
        training.recipe,
        choices,
        name,
        training.only(max(choice.rows for choice in choices.values())),
        common_cells=preprocessor.common_cells,
        schema=training.tidier.schema,
        target=read.target,
        settings=settings,
        record=record,
        aggregates=chosen.aggregates,
        uncertainty=chosen.uncertainty,
        background=None,
        out_of_fold=chosen.out_of_fold,
    )
    model.fitted = pipeline
    drafts = draft_backgrounds(model.schema, read.table, read.y, read.weight, training.seed)
    if drafts and chosen.out_of_fold:
        predict = partial(model.predict, n_jobs=1)
        model.background = drafts.most_typical(predict, chosen.out_of_fold.mean)
    return model


def _row(
    search: PipelineSearch, entry: PipelineEntry, on_front: bool, is_chosen: bool
) -> dict[str, Any]:
    return {
        "model": entry.name,
        "pipeline": describe(entry.tree),
        "learner": "vote" if is_vote(entry.tree) else entry.tree.name,
        "size": entry.tree.size,
        "score": search.scorer.score(entry.validation.error),
        "on_front": on_front,
        "weight": float(is_chosen),
        **entry.columns(),
        "reason": entry.reason if entry.status in ("pruned", "too slow") else None,
        "params": _settings(search, entry.tree),
    }


def _settings(search: PipelineSearch, tree: Node) -> dict[str, dict[str, Any]]:
    """Each step's, in the order in which they run. A vote has the weight of each member."""
    if is_vote(tree):
        names = (search.entries[member].name for member in members(tree))
        return {"vote": dict(zip(names, shares(tree), strict=True))}
    steps: dict[str, dict[str, Any]] = {}

    def add(node: Node) -> None:
        for child in node.children:
            add(child)
        if node.children:
            name = f"{node.name}_{len(steps) + 1}" if node.name in steps else node.name
            steps[name] = dict(node.values)

    add(tree)
    return steps


def sample_notices(used: int, n_rows: int) -> list[str]:
    notice = f"The budget allowed for {used:,} of the {n_rows:,} rows, drawn at random."
    return [notice] if used < n_rows else []


def _notices(search: PipelineSearch, fitted: Fitted, z_score: float) -> list[str]:
    evaluator = search.evaluator
    notices = [*evaluator.preprocessor.notices, *filter(None, [fitted.notice])]
    if failed := [entry for entry in search.entries.values() if entry.error]:
        notices.append(describe_failures(len(failed), describe(failed[0].tree), failed[0].error))
    notices += sample_notices(fitted.rows, evaluator.training.n_rows)
    scored = search.scored()
    ran_out_of_time = len(scored) == 1 or (search.winner.tree == BASELINE != scored[0].tree)
    if search.gain_was_noise:
        notices.append(FOUND_NOTHING)
    elif ran_out_of_time and evaluator.preprocessor.steps and not search.budget.n_models:
        notices.append(
            "No pipeline finished in time, so the model is only the baseline. Give it more time."
        )
    elif z_score < SIGNIFICANT:
        notices.append(FOUND_NOTHING)
    return notices
