"""A small booster's score on a sample, to settle a question before the search begins."""

from dataclasses import dataclass

import numpy as np

from fitsmith.data import Table
from fitsmith.evaluation.ensemble import Ensembler
from fitsmith.evaluation.fitting import Candidate, fit_fold
from fitsmith.evaluation.out_of_fold import assemble
from fitsmith.evaluation.problem import Problem

MOST_CHARACTERS = 100_000
"""Of text, so that making its features stays as quick as the fit."""
_BOOSTER = Candidate("lightgbm", {"learning_rate": 0.2, "num_leaves": 12, "min_data_in_leaf": 5})
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 600, 3000, 60_000
"""The sample's size: large enough to show a clear difference, and quick to fit."""
_SHARE, _LEAST_SECONDS = 0.006, 0.04
"""Of the budget, for one fit."""


@dataclass(frozen=True)
class Probed:
    loss: float
    score: float
    typical_loss: float
    """The geometric mean over folds, which one wild period does not swamp."""


def probe_rows(table: Table) -> int:
    width = 1 + table.numbers.shape[1] + len(table.cardinalities)
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // width))


def probe(problem: Problem, budget_seconds: float) -> Probed:
    folds, seconds = list(range(len(problem.splits))), max(_SHARE * budget_seconds, _LEAST_SECONDS)
    fits = {fold: fit_fold(problem, _BOOSTER, fold, seconds) for fold in folds}
    predictions = assemble(problem, _BOOSTER, fits).predictions
    ensembler = Ensembler(problem, folds)
    reduced = ensembler.reduce(predictions)
    losses = problem.fold_means(ensembler.penalty(reduced), folds)
    typical = float(np.exp(np.log(np.maximum(losses, 1e-12)).mean()))
    return Probed(ensembler.loss(reduced), ensembler.score(predictions), typical)
