"""From a finished search to the model, with its Pareto front and honest scores."""

from typing import Any

import numpy as np

from fitsmith.data import Target
from fitsmith.estimators.record import (
    FOUND_NOTHING,
    LOST_CLUSTER_NOTICE,
    all_failed,
    describe_failures,
    describe_folds,
    few_rows_notices,
    search_record,
    validation_sample,
)
from fitsmith.evaluation.losses import SURE
from fitsmith.optimizers.pareto import fronts
from fitsmith.pipelines.catalogue import GUESS, describe, is_vote
from fitsmith.pipelines.model import Choice, PipelineModel
from fitsmith.pipelines.refit import Fitted, expression_of
from fitsmith.pipelines.search import Entry, Search


def refuse_if_all_failed(search: Search) -> None:
    tried = [entry for entry in search.entries.values() if entry.tree != GUESS]
    if tried and all(entry.error for entry in tried):
        raise all_failed(tried[0].error)


def conclude(
    search: Search, fitted: Fitted, target: Target, settings: dict[str, Any], notices: list[str]
) -> PipelineModel:
    judge, training = search.judge, search.evaluator.training
    scored = sorted(search.scored(), key=lambda entry: entry.number)
    winners, optimism = judge.choices_without_each_part([entry.verdict for entry in scored])
    sureness = judge.sureness([search.predictions(scored[index]) for index in winners])
    front, choices = _front(scored), {}
    for entry in dict.fromkeys([*front, fitted.entry]):
        is_guess, is_fitted = entry.tree == GUESS, entry is fitted.entry
        choices[entry.name] = Choice(
            expression_of(search, entry),
            describe(entry.tree),
            fitted.rows if is_fitted else search.pace.refit_rows(entry.tree, search.budget.seconds),
            judge.estimate(entry.verdict.error, 0 if is_guess else optimism, sureness),
            entry.verdict.threshold,
            validation_sample(judge.y, search.predictions(entry), judge.weight),
            fitted.importance if is_fitted else None,
        )
    chosen, n_folds = choices[fitted.entry.name], len(search.evaluator.splits)
    entries = sorted(search.entries.values(), key=lambda entry: entry.number)
    record = search_record(
        judge.metric,
        score=chosen.score,
        baseline=judge.score(judge.of_guess.error),
        validation=describe_folds(n_folds),
        ending=search.ending,
        leaderboard=[
            _row(search, entry, entry in front, entry is fitted.entry) for entry in entries
        ],
        notices=notices
        + _notices(search, fitted, sureness)
        + few_rows_notices(judge.metric, target, judge.y, judge.weight),
        seconds=search.budget.elapsed,
        importance=chosen.importance,
    )
    model = PipelineModel(
        training.only(max(choice.rows for choice in choices.values())),
        choices,
        fitted.entry.name,
        schema=training.tidier.schema,
        target=target,
        settings=settings,
        record=record,
        validation=chosen.validation,
    )
    model.fitted = fitted.pipeline
    return model


def _front(scored: list[Entry]) -> list[Entry]:
    best: dict[int, Entry] = {}
    for entry in sorted(scored, key=lambda entry: entry.verdict.error):
        best.setdefault(entry.tree.size, entry)
    ranks = fronts(np.array([(entry.verdict.error, size) for size, entry in best.items()]))
    return [entry for entry, rank in zip(best.values(), ranks, strict=True) if rank == 0]


def _row(search: Search, entry: Entry, on_front: bool, is_chosen: bool) -> dict[str, Any]:
    return {
        "model": entry.name,
        "pipeline": describe(entry.tree),
        "learner": "vote" if is_vote(entry.tree) else entry.tree.name,
        "size": entry.tree.size,
        "score": search.judge.score(entry.verdict.error),
        "on_front": on_front,
        "weight": float(is_chosen),
        "status": entry.result.status,
        "seconds": entry.seconds,
        "ended": entry.ended,
        "origin": entry.origin,
        "error": entry.error,
    }


def _notices(search: Search, fitted: Fitted, sureness: float) -> list[str]:
    evaluator = search.evaluator
    notices = [*evaluator.head.notices, *filter(None, [fitted.notice])]
    if search.stop_reason == "lost":
        notices.append(LOST_CLUSTER_NOTICE)
    if failed := [entry for entry in search.entries.values() if entry.error]:
        notices.append(describe_failures(len(failed), describe(failed[0].tree), failed[0].error))
    if fitted.rows < (n_rows := evaluator.training.n_rows):
        notices.append(
            f"The budget allowed for {fitted.rows:,} of the {n_rows:,} rows, drawn at random."
        )
    scored = search.scored()
    is_hurried = len(scored) == 1 or (search.winner.tree == GUESS != scored[0].tree)
    if search.lead_was_luck:
        notices.append(FOUND_NOTHING)
    elif is_hurried and evaluator.head.steps and not search.budget.n_models:
        notices.append(
            "No pipeline finished in time, so the model only guesses. Give it more time."
        )
    elif sureness < SURE:
        notices.append(FOUND_NOTHING)
    return notices
