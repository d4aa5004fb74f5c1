"""From a finished search for several targets to their model."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.data import Schema
from fitsmith.data.targets import Targets
from fitsmith.estimators.several import joint_importance, joint_record
from fitsmith.estimators.validation import GivenRows
from fitsmith.evaluation.background import BackgroundDrafts
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.conclusion import conclude, importance_seconds, leaderboard_row
from fitsmith.tabular.importance import of_fold, out_of_fold_predictor
from fitsmith.tabular.model import TableModel
from fitsmith.tabular.several.model import JointEnsemble, SeveralTargetsModel
from fitsmith.tabular.several.search import JointSearch

_IMPORTANCE_ROWS, _MOST_IMPORTANCE_FOLDS, _MOST_ENSEMBLES = 300, 3, 50
"""Further folds are used until they hold this many rows. Each loads an ensemble for each target."""


class _WithoutSpareTime(Budget):
    """Importance is measured once, for all the targets."""

    spare_seconds = 0.0


def conclude_targets(
    search: JointSearch,
    schema: Schema,
    targets: Targets,
    settings: dict[str, Any],
    notices: list[str],
    own_notices: list[list[str]],
    given: GivenRows,
    drafts: BackgroundDrafts | None,
    time: list[int] | None,
) -> SeveralTargetsModel:
    problem, parts = search.problem, []
    for at, (target, own) in enumerate(zip(targets.each, problem.targets, strict=True)):
        rest = settings, own_notices[at], given.moved(own.positions), None, time
        parts.append(part := conclude(_of_target(search, at), schema, target, *rest))
        del part.ensemble  # the joint one takes its place
        if not own.varies:  # of course it is no better than the baseline
            part.record["notices"] = own_notices[at]
    features = problem.features.export(sorted({bag.recipe for p in parts for bag in p.bags}))
    record = _record(search, parts, notices)
    model = SeveralTargetsModel(
        parts=parts,
        features=features,
        schema=schema,
        settings=settings,
        record=record,
        background=None,
    )
    ensemble = model.ensemble
    if drafts:
        known = [(t.y, t.weight) for t in problem.targets]
        means = np.array([np.average(y, weights=weight) for y, weight in known])
        spreads = np.array([t.scaling.spread if t.scaling else 1.0 for t in problem.targets])
        model.background = drafts.most_typical(lambda t: ensemble(t) / spreads, means / spreads)
    for part in parts:
        part.features, part.background = features, model.background
    record["importance"] = _importance(search, schema, parts)
    record["seconds"] = search.budget.elapsed
    return model


def _of_target(search: JointSearch, at: int) -> Any:
    """The search as one target's."""
    own: Any = copy.copy(search)
    leaderboard = search.leaderboard
    own.problem, own.leaderboard = search.problem.targets[at], leaderboard.boards[at]
    own.folds, own.entries = leaderboard.folds[at], []
    own.budget = _WithoutSpareTime(**vars(search.budget))
    for entry in search.entries:
        if twin := leaderboard.own_entries.get(entry, {}).get(at):
            twin.status, twin.ended = entry.status, entry.ended
        status = "too slow" if entry.status == "scored" else entry.status
        own.entries.append(twin or replace(entry, status=status, score=math.nan))
    return own


def _record(search: JointSearch, parts: list[TableModel], notices: list[str]) -> dict[str, Any]:
    varied = [parts[at].record["leaderboard"] for at in search.leaderboard.counted]
    weights = np.mean([[row["weight"] for row in rows] for rows in varied], axis=0)
    leaderboard = list(map(leaderboard_row, search.entries, weights.tolist()))
    return joint_record(parts, notices) | {"leaderboard": leaderboard}


def _importance(search: JointSearch, schema: Schema, parts: list[TableModel]) -> Any:
    """From the models of the last folds, on the rows that those never saw."""
    problem, bags = search.problem, {}
    for at, (part, board) in enumerate(zip(parts, search.leaderboard.boards, strict=True)):
        rows = part.record["leaderboard"]
        if problem.targets[at].varies:
            bags[at] = [e.scored.bag for e in board.kept if e.scored and rows[e.number]["weight"]]
    of_bags = [{state["fold"] for state in bag.states} for own in bags.values() for bag in own]
    folds = sorted(set.intersection(*of_bags)) if of_bags else []
    if not schema.used_names or not folds:
        return None
    wanted = math.ceil(_IMPORTANCE_ROWS / len(problem.splits[folds[-1]][1]))
    folds = folds[-min(wanted, _MOST_IMPORTANCE_FOLDS, max(1, _MOST_ENSEMBLES // len(bags))) :]
    recipes, targets = {b.recipe for own in bags.values() for b in own}, problem.targets
    ensembles = {
        fold: JointEnsemble(
            problem.features.export(recipes, problem.splits[fold][0]),
            [
                ([of_fold(bag, fold) for bag in own], parts[at].blend, targets[at].trends[fold])
                for at, own in bags.items()
            ],
        )
        for fold in folds
    }
    rows, predict = out_of_fold_predictor(problem, ensembles, (len(bags),))
    y = np.column_stack(
        [np.append(targets[at].y, np.nan)[targets[at].positions[rows]] for at in bags]
    )
    losses, seconds = [targets[at].metric.loss for at in bags], importance_seconds(search.budget)
    table, weight = problem.as_read(rows), problem.weight[rows]
    return joint_importance(predict, schema, table, y, weight, losses, seconds)
