"""A study's report, and its summary in a notebook."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.report import parallel, progress
from fitsmith.report.figures import Figure, NoPlot, Page, TableFigure, Tile, Tree, card
from fitsmith.report.importance import Importance, importance_bars
from fitsmith.report.learning_curves import learning_curves
from fitsmith.report.pareto import pareto_chart
from fitsmith.report.slices import Slice, slice_chart
from fitsmith.report.text import duration, first_of, number, shortened, without_paths
from fitsmith.report.trees import config_tree, space_tree
from fitsmith.report.trials import Trials
from fitsmith.runtime.printing import counted

_BEST_TRIALS = 100
_LISTED_TRIALS = 2000  # for the filters to choose from
_MAX_ERRORS = 50
_CARD_TRIALS = 5
_LONGEST_CELL = 600


def study_page(
    trials: Trials, importance: Importance | None, slices: list[Slice], left_out: list[str]
) -> Page:
    """`left_out` says why the importance or a slice is missing."""
    left_out = list(left_out)

    def drawn(draw: Callable[..., Any], *arguments: Any) -> list[Any]:
        try:
            return [draw(trials, *arguments)]
        except NoPlot as reason:
            left_out.append(str(reason))
            return []

    result = drawn(progress.convergence, "trial") + drawn(progress.convergence, "time")
    result += drawn(best_config) if result else []
    if len(trials.objectives) > 1 or trials.constraints:
        result = drawn(pareto_chart, None, None) + result
    result += drawn(learning_curves) if trials.reporting else []
    listed: list[Figure] = drawn(parallel.parallel_coordinates, None)
    listed += [_all_trials(trials)] if len(trials) else []
    result += [importance_bars(trials, importance)] if importance else []
    parameters = [slice_chart(trials, each) for each in slices]
    run = drawn(progress.timeline)
    if trials.budget.any():
        run += drawn(progress.budget_correlation)
    sections = {
        "Result": result,
        "Trials": listed,
        "Parameters": [*parameters, space_tree(trials.space)],
        "Run": [*run, _failures(trials)] if trials.failed.any() else run,
    }
    footnotes = list(dict.fromkeys(left_out))
    return Page("Study", _subtitle(trials), _tiles(trials), [], sections, footnotes)


def study_card(trials: Trials) -> str:
    notes = [f"{n:,} failed with: {error}" for n, _, error, _ in _failures(trials).rows[:3]]
    tables = [_best_trials(trials, _CARD_TRIALS)] if trials.complete.any() else []
    return card("Study", _subtitle(trials), _tiles(trials), notes, *tables)


def best_config(trials: Trials) -> Tree:
    trials.require_results("A plot of the best config")
    if (best := trials.best) is None:
        raise NoPlot("There is no best config, as none meets the constraints.")
    value = number(trials.estimates[0].values[0])
    caption = f"Trial {trials.number[best]}, with {trials.measure} {value}."
    title = f"Best config for {trials.measure}" if len(trials.objectives) > 1 else "Best config"
    return config_tree(trials.space, trials.points[best], title, caption)


def _subtitle(trials: Trials) -> str:
    objectives = trials.objectives or {trials.measure: trials.maximize}
    aims = [f"the {'highest' if up else 'lowest'} {name}" for name, up in objectives.items()]
    bounds = [
        f"{name} {words} {number(bound)}"
        for name, pair in trials.constraints.items()
        for words, bound in zip(("at least", "at most"), pair, strict=True)
        if bound is not None
    ]
    within = f", with {' and '.join(bounds)}" if bounds else ""
    searched = counted(len(trials.space.varying), "parameter")
    return f"A search of {searched} for {' and '.join(aims)}{within}."


def _result_tiles(trials: Trials) -> list[Tile]:
    if (best := trials.best) is None:
        return [Tile("Feasible trials", "0", "none meets the constraints")] * len(
            trials.ranking[:1]
        )
    if len(trials.objectives) > 1:
        return [Tile("Pareto front", f"{len(trials.front):,}", "trials that no other beats")]
    _, (value,), error = trials.estimates[0]
    note = f"trial {trials.number[best]}"
    note += f", on budget {number(trials.budget[best])}" if trials.budget[best] else ""
    note += "" if math.isnan(error) else f", a mean with standard error {number(error, 2)}"
    label = "Highest" if trials.maximize else "Best"
    return [Tile(f"{label} {trials.measure}", number(value), note)]


def _tiles(trials: Trials) -> list[Tile]:
    tiles, failed = _result_tiles(trials), int(trials.failed.sum())
    pruned = f"{trials.pruned.sum():,} pruned, " if trials.pruned.any() else ""
    unfinished = f", {trials.n_unfinished:,} more unfinished" if trials.n_unfinished else ""
    tiles.append(Tile("Trials", f"{len(trials):,}", f"{pruned}{failed:,} failed{unfinished}"))
    if len(trials):
        start, end, _ = trials.clock
        tiles.append(
            Tile("Time", duration(end.max()), f"{duration((end - start).sum())} in trials")
        )
    return tiles


def _all_trials(trials: Trials) -> TableFigure:
    table = _best_trials(trials, _LISTED_TRIALS)
    table.caption += " The filters of the parallel plot narrow this table too."
    return replace(table, most_shown=_BEST_TRIALS, of_trials=True)


def _best_trials(trials: Trials, most: int) -> TableFigure:
    others = trials.ranking[~np.isin(trials.ranking, trials.front)]
    rows = np.concatenate([trials.front, others, np.flatnonzero(~trials.complete)])[:most]
    outputs = [trials.measure, *trials.objectives, *trials.constraints]
    columns = {
        "budget": trials.budget[rows].tolist(),
        "seconds": (trials.end - trials.start)[rows].round(3).tolist(),
        "state": [trials.rows[row]["state"] for row in rows],
        "config": [_config(trials, row) for row in rows],
    }
    if trials.complete[rows].all():
        del columns["state"]
    leaders = f"The first {len(trials.front):,} are the Pareto front."
    caption = leaders if len(trials.objectives) > 1 else "The best is first."
    caption += first_of(len(rows), len(trials))
    if trials.constraints:
        caption += " Infeasible trials come after the feasible ones."
    if trials.budget.any():
        caption += " Trials on larger budgets come before the rest."
    else:
        del columns["budget"]
    results = {name: trials.output(name)[rows].tolist() for name in outputs}
    cells = list(
        zip(trials.number[rows].tolist(), *results.values(), *columns.values(), strict=True)
    )
    return TableFigure("Best trials", caption, ["trial", *results, *columns], cells, wide=True)


def _config(trials: Trials, row: int) -> str:
    return shortened(", ".join(trials.space.settings(trials.points[row])), _LONGEST_CELL)


def _failures(trials: Trials) -> TableFigure:
    by_error = defaultdict(list)
    for row in np.flatnonzero(trials.failed).tolist():
        by_error[shortened(without_paths(trials.rows[row]["error"] or ""), _LONGEST_CELL)].append(
            row
        )
    commonest = sorted(by_error.items(), key=lambda pair: -len(pair[1]))[:_MAX_ERRORS]
    rows = [
        (len(failed), int(trials.number[failed[0]]), error, _config(trials, failed[0]))
        for error, failed in commonest
    ]
    caption = "The most common error is first." + first_of(len(rows), len(by_error))
    caption += " For more configs, filter the table of trials by the word failed."
    columns = ["trials", "first trial", "error", "config of the first"]
    return TableFigure("Failures", caption, columns, rows, wide=True)
