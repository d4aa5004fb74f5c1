"""What a user should hear before trusting a score."""

import numpy as np
from scipy.stats import rankdata

from fitsmith.automl.search import Search
from fitsmith.evaluation.losses import standard_errors
from fitsmith.evaluation.problem import Problem
from fitsmith.tables import Schema
from fitsmith.tables.words import counted, listing

_MAX_CELLS = 400_000
_FEWEST_ROWS = 30
_GIVEN_AWAY = 0.97


def leak_notices(problem: Problem, schema: Schema) -> list[str]:
    """Name the columns that alone predict the target almost perfectly.

    In a column's sorted order, such a column puts like targets side by side.
    """
    table, names = problem.table, [*schema.number_sources, *schema.category_sources]
    rows = slice(int(np.clip(_MAX_CELLS // max(len(names), 1), 100, 20_000)))
    y = problem.y[rows]
    if len(y) < _FEWEST_ROWS or not names or np.ptp(y) == 0:
        return []
    columns = np.hstack([table.numbers[rows], table.categories[rows]])
    order = np.argsort(columns, axis=0, kind="stable")
    if problem.n_classes:
        counts = np.bincount(y)
        needed = np.count_nonzero(counts) - 1  # even a perfect column changes class so often
        changes = np.maximum((np.diff(y[order], axis=0) != 0).sum(axis=0) - 2 * needed, 0)
        by_chance = len(y) - counts @ counts / len(y)
        if by_chance < 6 * needed + 10:
            return []
        unexplained = changes / by_chance
    else:
        ranks = rankdata(y)
        unexplained = 3 * np.square(np.diff(ranks[order], axis=0)).mean(axis=0) / (2 * ranks.var())
    leaks = list(dict.fromkeys(names[i] for i in np.flatnonzero(unexplained < 1 - _GIVEN_AWAY)))
    if not leaks:
        return []
    return [
        f"{listing(leaks, 5)} alone gives the target away. If it is not known when predicting, "
        "leave it out: the validation score relies on it."
    ]


def search_notices(search: Search, held_out: np.ndarray, baseline: np.ndarray) -> list[str]:
    notices = []
    if failed := [entry for entry in search.entries if entry.error]:
        first = f"{failed[0].candidate.learner}: {failed[0].error}"
        notices.append(f"{counted(len(failed), 'candidate')} failed (first {first}).")
    judge = search.standings.ensembler
    penalty = judge.metric.loss.penalty
    gains = judge.weight * (penalty(judge.reduce(baseline)) - penalty(judge.reduce(held_out)))
    if len(search.standings.kept) == 1:
        notices.append("No learner finished, so the model only guesses. Give it more time.")
    elif standard_errors(gains) <= 2:
        notices.append("The model is no better than guessing: it found nothing in the columns.")
    return notices
