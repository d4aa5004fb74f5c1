"""A study's report, and its summary in a notebook."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fitsmith.report import parallel, progress
from fitsmith.report.figures import Figure, NoPlot, Page, TableFigure, Tile, Tree, card
from fitsmith.report.importance import Importance, importance_bars
from fitsmith.report.slices import Slice, slice_chart
from fitsmith.report.text import duration, first_of, number, shortened, without_paths
from fitsmith.report.trees import config_tree, space_tree
from fitsmith.report.trials import Trials
from fitsmith.runtime.printing import counted

_BEST_TRIALS = 100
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
    parameters: list[Figure] = drawn(parallel.parallel_coordinates, None)
    result += [importance_bars(trials, importance)] if importance else []
    parameters += [slice_chart(trials, each) for each in slices]
    run = drawn(progress.timeline)
    if trials.budget.any():
        run += drawn(progress.budget_correlation)
    sections = {
        "Result": result,
        "Parameters": [*parameters, space_tree(trials.space)],
        "Run": run if trials.complete.all() else [*run, _failures(trials)],
        "Trials": [_best_trials(trials, _BEST_TRIALS)] if trials.complete.any() else [],
    }
    footnotes = list(dict.fromkeys(left_out))
    return Page("Study", _subtitle(trials), _tiles(trials), [], sections, footnotes)


def study_card(trials: Trials) -> str:
    notes = [f"{n:,} failed with: {error}" for n, _, error in _failures(trials).rows[:3]]
    tables = [_best_trials(trials, _CARD_TRIALS)] if trials.complete.any() else []
    return card("Study", _subtitle(trials), _tiles(trials), notes, *tables)


def best_config(trials: Trials) -> Tree:
    trials.require_results("A plot of the best config")
    best = trials.ranking[0]
    caption = f"Trial {trials.number[best]}, with {trials.measure} {number(trials.loss[best])}."
    return config_tree(trials.space, trials.points[best], "Best config", caption)


def _subtitle(trials: Trials) -> str:
    aim = "highest value" if trials.maximize else "lowest loss"
    return f"A search of {counted(len(trials.space.varying), 'parameter')} for the {aim}."


def _tiles(trials: Trials) -> list[Tile]:
    tiles, failed = [], len(trials) - len(trials.ranking)
    if len(trials.ranking):
        best = trials.ranking[0]
        budget = f", on budget {number(trials.budget[best])}" if trials.budget[best] else ""
        label = "Highest value" if trials.maximize else "Best loss"
        tiles.append(Tile(label, number(trials.loss[best]), f"trial {trials.number[best]}{budget}"))
    unfinished = f", {trials.n_unfinished:,} more unfinished" if trials.n_unfinished else ""
    tiles.append(Tile("Trials", f"{len(trials):,}", f"{failed:,} failed{unfinished}"))
    if len(trials):
        start, end, _ = trials.clock
        tiles.append(
            Tile("Time", duration(end.max()), f"{duration((end - start).sum())} in trials")
        )
    return tiles


def _best_trials(trials: Trials, most: int) -> TableFigure:
    rows = trials.ranking[:most]
    columns = {
        "trial": trials.number[rows].tolist(),
        trials.measure: trials.loss[rows].tolist(),
        "budget": trials.budget[rows].tolist(),
        "seconds": (trials.end - trials.start)[rows].round(3).tolist(),
        "config": [
            shortened(", ".join(trials.space.settings(p)), _LONGEST_CELL)
            for p in trials.points[rows]
        ],
    }
    caption = "The best is first." + first_of(len(rows), len(trials.ranking))
    if trials.budget.any():
        caption += " Trials on larger budgets come before the rest."
    else:
        del columns["budget"]
    cells = list(zip(*columns.values(), strict=True))
    return TableFigure("Best trials", caption, list(columns), cells, wide=True)


def _failures(trials: Trials) -> TableFigure:
    by_error = defaultdict(list)
    for row in trials.rows:
        if row["state"] == "failed":
            by_error[shortened(without_paths(row["error"] or ""), _LONGEST_CELL)].append(
                row["number"]
            )
    commonest = sorted(by_error.items(), key=lambda pair: -len(pair[1]))[:_MAX_ERRORS]
    rows = [(len(numbers), numbers[0], error) for error, numbers in commonest]
    caption = "The most common error is first." + first_of(len(rows), len(by_error))
    return TableFigure("Failures", caption, ["trials", "first trial", "error"], rows)
