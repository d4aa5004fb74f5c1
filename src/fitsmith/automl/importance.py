"""The ensemble's permutation importance, from models and target means that never saw the rows."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.ensemble import Blend
from fitsmith.evaluation.importance import permutation_importance
from fitsmith.evaluation.problem import Problem
from fitsmith.tables import Schema, Table
from fitsmith.tables.features import Encoder
from fitsmith.tables.features.screening import relevance

_ENOUGH_ROWS, _MOST_ROWS = 300, 2000
_BAG_SECONDS = 0.0004
"""About twice what it takes to predict a few rows with one model."""


def ensemble_importance(
    problem: Problem, schema: Schema, bags: list[Bag], blend: Blend, seconds: float
) -> dict[str, Any] | None:
    """`bags` hold the models of folds, and no refit. A sparse matrix has no columns to name."""
    deadline, names = time.monotonic() + seconds, schema.used_names
    folds = sorted(set.intersection(*({state["fold"] for state in bag.states} for bag in bags)))
    if not names or not folds or seconds <= 0:
        return None
    for_each_fold = _BAG_SECONDS * (4 + len(bags)) * len(names)
    wanted = min(_ENOUGH_ROWS / len(problem.splits[-1][1]), seconds / for_each_fold)
    folds = folds[-max(1, round(wanted)) :]
    valid = [problem.splits[fold][1][:_MOST_ROWS] for fold in folds]
    rows, owner = np.concatenate(valid), np.repeat(folds, list(map(len, valid)))
    table, recipes = problem.features.as_read(rows), {bag.recipe for bag in bags}
    models = {
        fold: (
            Encoder(problem.features.export(recipes, problem.splits[fold][0])),
            [_of_fold(bag, fold) for bag in bags],
        )
        for fold in folds
    }

    def predict(columns: list[str], some: np.ndarray, donors: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(some), problem.n_classes) if problem.n_classes else len(some))
        for fold, (encoder, members) in models.items():
            if (own := owner[some] == fold).any():
                matrices = encoder(schema.shuffled(table, columns, some[own], donors[own]))
                predictions[own] = blend.combine([m.predict(matrices[m.recipe]) for m in members])
        return predictions

    return permutation_importance(
        predict,
        _likeliest_first(problem, schema, problem.table.take(rows), rows),
        problem.y[rows],
        problem.weight[rows],
        problem.metric.loss,
        deadline - time.monotonic(),
        problem.seed,
    )


def _of_fold(bag: Bag, fold: int) -> Bag:
    return replace(bag, states=[s for s in bag.states if s["fold"] == fold], shares=[1.0])


def _likeliest_first(
    problem: Problem, schema: Schema, scaled: Table, rows: np.ndarray
) -> list[str]:
    x = np.hstack([scaled.numbers, scaled.categories.astype(np.float32)])
    scores = relevance([(x, problem.features.target.outputs(rows), problem.weight[rows])])
    sources = [*schema.number_sources, *schema.category_sources]
    texts = set(schema.used_names).difference(sources)
    ranked = [sources[position] for position in np.argsort(-scores, kind="stable")]
    return list(dict.fromkeys([*sorted(texts), *ranked]))
