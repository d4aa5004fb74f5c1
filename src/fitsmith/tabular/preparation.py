"""From what the user passed to `fit` to a problem that is ready to search."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fitsmith.estimators.rows import TrainingRows
from fitsmith.evaluation.held_out import HeldOutProblem
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.memory import in_use
from fitsmith.tabular.extrapolation import Extrapolation, Trends, without_outlying_dates

_CHARACTERS_PER_SECOND, _BYTES_PER_CHARACTER = 2_000_000, 30
"""Of the budget and of the memory. Finding the words in that much text takes a sixth of each."""
_JOB_BYTES, _WORKER_BYTES = 380e6, 40e6
"""What one job may take at the least if memory is plentiful, and what an idle worker holds."""
_FAIR_BYTES = 150e6
"""A few jobs with this much memory each do better than many on small samples of the rows."""
_COLUMNS_IN_TEN_SECONDS, _UNTIMED_COLUMNS = 300, 1000
"""A wider matrix is screened. The limit grows with the root of the budget."""
_USABLE_SHARE = 0.8
"""Of the free memory, since a job's needs are only estimated."""


def prepare(rows: TrainingRows, budget: Budget, seed: int) -> Problem:
    rows = without_outlying_dates(rows)
    kind: Callable[..., Problem] = Problem
    if own := rows.validation:
        kind = partial(HeldOutProblem, own.table, own.y, own.weight, own.crossfit_folds)
    return problem_of(rows, budget, seed, Extrapolation(rows, budget, seed).trends(), kind)


def problem_of(
    rows: TrainingRows,
    budget: Budget,
    seed: int,
    trends: Trends,
    kind: Callable[..., Problem] = Problem,
) -> Problem:
    timed = budget.n_models is None
    return kind(
        rows.table,
        rows.y,
        rows.task,
        rows.weight,
        rows.splits,
        rows.crossfit_folds,
        rows.metric,
        seed,
        min(_CHARACTERS_PER_SECOND * budget.seconds, budget.memory / _BYTES_PER_CHARACTER),
        rows.hashes,
        max_columns=int(_COLUMNS_IN_TEN_SECONDS * max(budget.seconds / 10, 1) ** 0.5)
        if timed
        else _UNTIMED_COLUMNS,
        forward=rows.timeline is not None,
        trends=trends,
        monotone=rows.signs,
    )


def share_memory(problem: Problem, budget: Budget) -> Budget:
    """Set what one job may take, and give the budget with no more slots than can have that."""
    table = problem.table
    cells = len(problem) * (table.numbers.shape[1] + table.categories.shape[1])
    # Even where there is plenty, a short search has no use for much.
    problem.job_bytes = max(_JOB_BYTES, 9 * cells, _JOB_BYTES * budget.seconds / 30)
    if budget.scheduler is not None:  # its workers have their own limits
        return budget
    free = _USABLE_SHARE * (budget.memory - in_use())
    needed = _WORKER_BYTES + min(_FAIR_BYTES, 30 * cells + 1000 * len(problem))
    slots = int(max(1, min(budget.slots, free / needed)))
    problem.job_bytes = min(problem.job_bytes, max(free / slots - _WORKER_BYTES, free / slots / 2))
    return replace(budget, slots=slots)
