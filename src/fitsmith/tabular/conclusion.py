"""From a finished search to the model, with the record of how it was found."""

from typing import Any

from fitsmith.data import Schema, Target
from fitsmith.estimators.record import (
    all_failed,
    describe_folds,
    few_rows_notices,
    search_record,
)
from fitsmith.estimators.segments import Segments
from fitsmith.estimators.uncertainty import calibrate_uncertainty
from fitsmith.estimators.validation import GivenRows, OutOfFold
from fitsmith.evaluation.background import BackgroundDrafts
from fitsmith.evaluation.problem import ALL_ROWS
from fitsmith.runtime import TIMED_OUT
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.importance import ensemble_importance
from fitsmith.tabular.leaderboard import TableEntry
from fitsmith.tabular.members import select_members
from fitsmith.tabular.model import TableModel
from fitsmith.tabular.notices import search_notices, text_notices
from fitsmith.tabular.search import EnsembleSearch


def conclude(
    search: EnsembleSearch,
    schema: Schema,
    target: Target,
    settings: dict[str, Any],
    notices: list[str],
    given: GivenRows,
    drafts: BackgroundDrafts | None,
    time: list[int] | None,
) -> TableModel:
    problem, leaderboard = search.problem, search.leaderboard
    failures = [entry for entry in search.entries if entry.error and entry.error != TIMED_OUT]
    if not leaderboard.has_model and failures and len(failures) == len(search.entries) - 1:
        raise all_failed(failures[0].error)
    chosen = select_members(search)
    blend, held_out, bags, weights = chosen.blend, chosen.held_out, chosen.bags, chosen.weights
    baseline, *_ = (entry.scored.predictions for entry in leaderboard.kept if entry.scored)
    of_folds = [entry.scored.bag for entry in weights if entry.scored]
    budget, seconds = search.budget, importance_seconds(search.budget)
    importance = ensemble_importance(problem, schema, of_folds, blend, seconds)
    notices = [*notices, *chosen.notices, *text_notices(problem, schema)]
    if problem.forward and bags[-1].detrended and bags[-1].states[-1]["fold"] != ALL_ROWS:
        notices.append("There was no time to fit the model on the latest rows. Give it more.")
    notices += few_rows_notices(
        problem.metric, target, leaderboard.ensembler.y, leaderboard.ensembler.weight
    )
    record = search_record(
        problem.metric,
        score=chosen.score,
        baseline=search.entries[0].score,
        validation=describe_folds(len(search.folds), problem.has_given_validation),
        stop_reason=search.loop.stop_reason,
        leaderboard=[leaderboard_row(entry, weights.get(entry, 0.0)) for entry in search.entries],
        notices=notices + search_notices(search, held_out, baseline),
        seconds=budget.elapsed,
        importance=importance,
    )
    ensembler, scored_rows = leaderboard.ensembler, problem.scored_rows(search.folds)
    out_of_fold = OutOfFold(ensembler.y, held_out, ensembler.weight, scored_rows, given)
    aggregates = out_of_fold.aggregates(problem.task, blend.class_weights, record["positive"])
    aggregates |= Segments.of(schema, problem.as_read, scored_rows, importance).of_fit(out_of_fold)
    model = TableModel(
        chosen.features,
        bags,
        blend,
        chosen.trend,
        schema=schema,
        target=target,
        settings=settings,
        record=record,
        aggregates=aggregates,
        uncertainty=calibrate_uncertainty(
            out_of_fold, problem.as_read, problem.crossfit_folds, time
        ),
        background=drafts.most_typical(chosen.ensemble, out_of_fold.mean) if drafts else None,
        out_of_fold=out_of_fold,
    )
    model.ensemble = chosen.ensemble
    return model


def importance_seconds(budget: Budget) -> float:
    """A search that ended early has time over, and one that ran late has a little grace."""
    spare = budget.spare_seconds
    return spare if budget.n_models else min(max(budget.left - 0.03, 0.4 * spare), 3 * spare)


def leaderboard_row(entry: TableEntry, weight: float) -> dict[str, Any]:
    settings = entry.candidate.settings()
    return {
        "model": f"{settings.get('estimator', entry.candidate.learner)}_{entry.number}",
        "learner": entry.candidate.learner,
        "features": settings.pop("features"),
        "rows": entry.sample,
        "score": entry.score,
        "weight": weight,
        **entry.columns(),
        "params": settings,
    }
