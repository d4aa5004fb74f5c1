"""What a user should hear before trusting a score."""

import numpy as np
from scipy.stats import rankdata

from fitsmith.automl.search import Search
from fitsmith.evaluation.ensemble import SURE
from fitsmith.evaluation.problem import Problem
from fitsmith.tables import Schema
from fitsmith.tables.words import counted, listing

_MAX_CELLS = 400_000
_FEWEST_ROWS = 30
_UNEXPLAINED = 0.08
_ALMOST_PERFECT = 0.01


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
    values = np.take_along_axis(np.nan_to_num(columns, nan=np.inf), order, axis=0)
    steps = values[1:] != values[:-1]
    # Where values recur, only rows with one value need agree: the order of levels is arbitrary.
    compared = ~steps | (steps.sum(axis=0) > len(y) / 8)
    if problem.n_classes:
        counts = np.bincount(y)
        needed = np.where(compared.all(axis=0), np.count_nonzero(counts) - 1, 0)
        changes = ((np.diff(y[order], axis=0) != 0) & compared).sum(axis=0)
        by_chance = compared.sum(axis=0) * (1 - counts @ counts / len(y) ** 2)
        unexplained = np.where(
            by_chance > 4 * needed + 10, (changes - needed) / (by_chance + 1e-9), 1
        )
    else:
        ranks = rankdata(y)
        jumps = np.square(np.diff(ranks[order], axis=0)) * compared
        unexplained = 5 * jumps.sum(axis=0) / (2 * ranks.var() * compared.sum(axis=0))
    leaks = list(dict.fromkeys(names[i] for i in np.flatnonzero(unexplained < _UNEXPLAINED)))
    if not leaks:
        return []
    return [
        f"{'Each of ' * (len(leaks) > 1)}{listing(leaks, 5)} alone gives the target away. "
        "Leave out what is not known when predicting: the validation score relies on it."
    ]


def search_notices(search: Search, held_out: np.ndarray, baseline: np.ndarray) -> list[str]:
    notices = []
    if failed := [entry for entry in search.entries if entry.error]:
        first = f"{failed[0].candidate.learner}: {failed[0].error}"
        notices.append(f"{counted(len(failed), 'candidate')} failed (first {first}).")
    if len(search.standings.kept) == 1:
        notices.append("No learner finished, so the model only guesses. Give it more time.")
    elif search.standings.ensembler.sureness(held_out, baseline) < SURE:
        notices.append("The model is no better than guessing: it found nothing in the columns.")
    elif search.standings.losses[-1] < search.standings.losses[0] * (
        _ALMOST_PERFECT if search.problem.n_classes else _ALMOST_PERFECT**2
    ):
        notices.append("The score is almost perfect. Check that no column holds the answer.")
    return notices
