"""From what the user passed to `fit` to a problem that is ready to search."""

from fitsmith.estimators.budget import Budget
from fitsmith.estimators.rows import Rows
from fitsmith.evaluation.problem import Problem

_CHARACTERS_PER_SECOND = 600_000
"""Of the budget. Reading that much text takes about a sixth of it."""


def prepare(rows: Rows, budget: Budget, seed: int) -> Problem:
    return Problem(
        rows.table,
        rows.y,
        rows.n_classes,
        rows.weight,
        rows.splits,
        rows.parts,
        rows.metric,
        seed,
        _CHARACTERS_PER_SECOND * budget.seconds,
        rows.hashes,
    )
