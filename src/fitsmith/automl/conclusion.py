"""From a finished search to the model, with the record of how it was found."""

from typing import Any

from fitsmith.automl.importance import ensemble_importance
from fitsmith.automl.model import TableModel
from fitsmith.automl.notices import search_notices
from fitsmith.automl.search import Search
from fitsmith.automl.standings import Entry
from fitsmith.estimators.model import search_record, validation_sample
from fitsmith.printing import counted
from fitsmith.tables import Schema, Target


def conclude(
    search: Search, schema: Schema, target: Target, settings: dict[str, Any], notices: list[str]
) -> TableModel:
    problem, standings = search.problem, search.standings
    failures = [entry for entry in search.entries if entry.error and entry.error != "timed out"]
    if len(standings.kept) == 1 and failures and len(failures) == len(search.entries) - 1:
        raise ValueError(f"Every candidate failed. The first said: {failures[0].error}")
    kept = {entry: entry.scored for entry in standings.kept if entry.scored}
    predictions = [scored.predictions for scored in kept.values()]
    blend, held_out, score = standings.ensembler.finish(predictions)
    weights = dict(zip(kept, blend.weights.tolist(), strict=True))
    of_folds = {entry: scored.bag for entry, scored in kept.items() if weights[entry]}
    bags = [bag.joined(*entry.refit) if entry.refit else bag for entry, bag in of_folds.items()]
    blend.weights = blend.weights[blend.weights > 0]
    features = problem.features.export(bag.recipe for bag in bags)
    for bag in bags:
        bag.predictors  # noqa: B018 (so that the first prediction is as quick as any)
    # A search that ended early has time over, and one that ran late has a little grace.
    budget, spare = search.budget, search.budget.spare_seconds
    seconds = spare if budget.n_models else min(max(budget.left - 0.03, 0.4 * spare), 3 * spare)
    importance = ensemble_importance(problem, schema, list(of_folds.values()), blend, seconds)
    record = search_record(
        problem.metric,
        score=score,
        baseline=search.entries[0].score,
        validation=_describe_validation(search),
        ending=search.ending,
        leaderboard=[_row(entry, weights.get(entry, 0.0)) for entry in search.entries],
        notices=notices + search.notices + search_notices(search, held_out, predictions[0]),
        seconds=budget.elapsed,
        importance=importance,
    )
    validation = validation_sample(standings.ensembler.y, held_out, standings.ensembler.weight)
    return TableModel(
        schema,
        features,
        bags,
        blend,
        target=target,
        settings=settings,
        record=record,
        validation=validation,
    )


def _describe_validation(search: Search) -> str:
    return "a holdout" if len(search.folds) == 1 else counted(len(search.folds), "fold")


def _row(entry: Entry, weight: float) -> dict[str, Any]:
    settings = entry.candidate.settings()
    return {
        "model": f"{settings.get('estimator', entry.candidate.learner)}_{entry.number}",
        "learner": entry.candidate.learner,
        "features": settings.pop("features"),
        "rows": entry.sample,
        "score": entry.score,
        "weight": weight,
        "status": entry.status,
        "seconds": entry.seconds,
        "ended": entry.ended,
        "origin": entry.candidate.origin,
        "params": settings,
        "error": entry.error,
    }
