"""Permutation importance (Breiman, 2001), within a time limit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.features.screening import relevance
from fitsmith.evaluation.losses import Loss
from fitsmith.runtime import clock
from fitsmith.runtime.threads import silence_warnings

Shuffled = Callable[[list[str], np.ndarray, np.ndarray], np.ndarray]
"""Predictions for some rows, with the named columns taken from other rows: the donors."""

MOST_ROWS = 2000
"""Shuffled for each column. More would narrow the standard errors only slowly."""
_FEWEST_ROWS, _MOST_COLUMNS = 64, 100
"""The least that is shuffled however short the time, and the most columns that are measured."""
_MOST_REPEATS = 10
"""With few rows, each is used up to this many times, with different donors."""
_USABLE_SHARE = 0.85
"""Of the time left, as one timing of `predict` is only a rough guide."""


def permutation_importance(
    predict: Shuffled,
    columns: list[str],
    y: np.ndarray,
    weight: np.ndarray,
    loss: Loss,
    seconds: float = math.inf,
    seed: int = 0,
) -> dict[str, Any]:
    """How far the loss rises, on rows that the model never saw, when a column is shuffled.

    Columns are measured in the order given until the time is up, so put the most relevant first.
    Returns the `measure`, its `base` value, the count of `rows`, the count of columns left
    `unmeasured`, and `columns`: each with its `rise` and standard `error`, the largest first.
    """
    deadline, rng = clock.now() + seconds, np.random.default_rng(seed)
    rows = np.resize(rng.permutation(len(y)), min(MOST_ROWS, _MOST_REPEATS * len(y)))
    wanted = columns[:_MOST_COLUMNS]
    if math.isfinite(seconds):
        rows = rows[: _affordable_rows(predict, rows, deadline, len(wanted))]
    donors = rng.choice(len(y), len(rows), p=weight / weight.sum())
    shares = weight[rows] / weight[rows].sum()
    unshuffled = loss.by_row(y[rows], predict([], rows, rows))
    finish = loss.finish
    base, found = float(shares @ unshuffled), []
    for column in wanted:
        if clock.now() > deadline:
            break
        rises = loss.by_row(y[rows], predict([column], rows, donors)) - unshuffled
        rise = float(shares @ rises)
        # A row that recurs is one piece of evidence.
        error = float(np.linalg.norm(np.bincount(rows, shares * (rises - rise))))
        shuffled = finish(max(base + rise, 0))
        found.append(
            {
                "column": column,
                "rise": shuffled - finish(base),
                "error": finish(max(base + rise, 0) + error) - shuffled,
            }
        )
    return {
        "measure": loss.name,
        "base": finish(base),
        "rows": min(len(rows), len(y)),
        "unmeasured": len(columns) - len(found),
        "columns": sorted(found, key=lambda each: -each["rise"]),
    }


def most_relevant_first(
    schema: Schema, table: Table, outputs: np.ndarray, weight: np.ndarray
) -> list[str]:
    """Texts, then the other columns by how closely they follow some of the `outputs`."""
    x = np.hstack([table.numbers, table.categories])
    with silence_warnings():  # of columns that are empty or constant here
        x = (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)
    sources = [*schema.number_sources, *schema.category_sources]
    texts = set(schema.used_names).difference(sources)
    order = np.argsort(-relevance([(x, outputs, weight)]), kind="stable")
    return list(dict.fromkeys([*sorted(texts), *(sources[position] for position in order)]))


def _affordable_rows(predict: Shuffled, rows: np.ndarray, deadline: float, n_columns: int) -> int:
    times = []
    for count in 1, 1, _FEWEST_ROWS:  # the first call may have models to load
        started = clock.now()
        predict([], rows[:count], rows[:count])
        times.append(clock.now() - started)
    for_each_call = _USABLE_SHARE * (deadline - clock.now()) / (n_columns + 1) - times[1]
    for_each_row = max(times[2] - times[1], 0.1 * times[2]) / _FEWEST_ROWS
    return max(_FEWEST_ROWS, int(for_each_call / max(for_each_row, 1e-9)))
