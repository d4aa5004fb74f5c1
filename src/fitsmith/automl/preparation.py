"""From what the user passed to `fit` to a problem that is ready to search."""

from fitsmith.estimators.budget import Budget
from fitsmith.estimators.rows import Rows
from fitsmith.evaluation.problem import Problem
from fitsmith.workers.memory import in_use

_CHARACTERS_PER_SECOND = 600_000
"""Of the budget. Reading that much text takes about a sixth of it."""
_JOB_BYTES, _WORKER_BYTES = 380e6, 30e6


def prepare(rows: Rows, budget: Budget, seed: int) -> Problem:
    timed = budget.n_models is None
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
        max_columns=int(300 * max(budget.seconds / 10, 1) ** 0.5) if timed else 1000,
    )


def job_bytes(problem: Problem, budget: Budget) -> float:
    """The memory for one fit. Even where there is plenty, a short search has no use for much."""
    cells = len(problem) * (problem.table.numbers.shape[1] + problem.table.categories.shape[1])
    useful = max(_JOB_BYTES, 9 * cells, _JOB_BYTES * budget.seconds / 30)
    if budget.scheduler is not None:  # its workers have their own limits
        return useful
    return min(useful, 0.8 * (budget.memory - in_use()) / budget.slots - _WORKER_BYTES)
