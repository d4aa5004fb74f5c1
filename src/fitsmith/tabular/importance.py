"""The ensemble's permutation importance, from models and target means that never saw the rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.blend import Blend
from fitsmith.evaluation.importance import MOST_ROWS, Predict, permutation_importance
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime import clock
from fitsmith.tabular.model import Ensemble

_ENOUGH_ROWS = 1000
"""Further folds are used until they hold this many rows. Each one adds calls to its models."""
_BAG_SECONDS = 0.005
"""Time that a fold must have for each of its models, or loading and calling them takes most."""


def ensemble_importance(
    problem: Problem, schema: Schema, bags: list[Bag], blend: Blend, seconds: float
) -> dict[str, Any] | None:
    """`bags` hold the models of folds, and no refit. A sparse matrix has no columns to name."""
    deadline, names = clock.now() + seconds, schema.used_names
    folds = sorted(set.intersection(*({state["fold"] for state in bag.states} for bag in bags)))
    if not names or not folds or seconds <= 0:
        return None
    for_each_fold = _BAG_SECONDS * (4 + len(bags)) + 3 * problem.features.export_seconds
    wanted = min(_ENOUGH_ROWS / len(problem.splits[-1][1]), seconds / for_each_fold)
    folds = folds[-max(1, round(wanted)) :]
    recipes = {bag.recipe for bag in bags}
    ensembles = {
        fold: Ensemble(
            problem.features.export(recipes, problem.splits[fold][0]),
            [of_fold(bag, fold) for bag in bags],
            blend,
            problem.trends[fold],
        )
        for fold in folds
    }
    rows, predict = out_of_fold_predictor(problem, ensembles, problem.task.prediction_shape)
    table = problem.as_read(rows)
    y, weight, loss = problem.y[rows], problem.weight[rows], problem.metric.loss
    return permutation_importance(
        predict, schema, table, y, weight, loss, deadline - clock.now(), problem.seed
    )


def out_of_fold_predictor(
    problem: Problem, ensembles: Mapping[int, Callable[[Table], np.ndarray]], shape: tuple[int, ...]
) -> tuple[np.ndarray, Predict]:
    """Rows that these folds validate, and what predicts each with its own fold's ensemble."""
    valid = [problem.splits[fold][1][:MOST_ROWS] for fold in ensembles]
    owner = np.repeat(list(ensembles), list(map(len, valid)))

    def predict(shuffled: Table, some: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(some), *shape))
        for fold, ensemble in ensembles.items():
            if (own := owner[some] == fold).any():
                predictions[own] = ensemble(shuffled.take(own))
        return predictions

    return np.concatenate(valid), predict


def of_fold(bag: Bag, fold: int) -> Bag:
    return replace(bag, states=[s for s in bag.states if s["fold"] == fold], shares=[1.0])
