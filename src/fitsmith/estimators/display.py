"""The live progress line, and the summary of a finished model."""

from typing import Self

import numpy as np

from fitsmith.data.words import listing
from fitsmith.estimators.model import Model
from fitsmith.evaluation.metrics import ONE_SIDED
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.printing import counted, printable, progress_bar

_LISTED_COLUMNS = 30
_REDRAW_SECONDS = 0.15


class LiveProgress:
    def __init__(self, verbose: bool, budget: Budget) -> None:
        self._budget, self._drawn = budget, 0.0
        self._bar = progress_bar(transient=True) if verbose else None

    def __enter__(self) -> Self:
        if self._bar:
            self._task = self._bar.add_task("reading the data", total=1.0)
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, n_tried: int, news: str) -> None:
        """`news` is a few words, such as the best score so far."""
        elapsed = self._budget.elapsed
        if not self._bar or elapsed - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn = elapsed
        self._bar.update(
            self._task,
            completed=self._budget.share_spent(n_tried),
            description=printable(f"{elapsed:.0f} s, {counted(n_tried, 'model')}, {news}"),
            refresh=True,
        )


def summarise(model: Model) -> str:
    record, (heading, winner) = model.record, model.describe_winner()
    tried = counted(sum(row["origin"] != "baseline" for row in record["leaderboard"]), "model")
    direction = "higher" if record["greater_is_better"] else "lower"
    metric = record["metric"]
    if metric in ONE_SIDED and record["positive"] is not None:
        metric += f" of {listing(model.target.decode(np.array([record['positive']])).tolist())}"
    lines = [
        "Images" if model.family == "image" else "Columns",
        *_column_lines(model.describe_inputs()),
        f"Search      {tried} in {record['seconds']:.1f} s; {record['ending']}",
        f"{heading:<11} {winner}",
        f"Validation  {metric} {record['score']:.5g} on {record['validation']} "
        f"({direction} is better; guessing scores {record['baseline']:.5g})",
        *(f"Notice      {notice}" for notice in record["notices"]),
    ]
    return printable("\n".join(lines))


def _column_lines(columns: list[tuple[str, str, str]]) -> list[str]:
    if len(columns) > _LISTED_COLUMNS:
        names: dict[str, list[str]] = {}
        for name, kind, _ in columns:
            names.setdefault(kind, []).append(name)
        return [f"  {kind:<8}  {listing(of_kind, 5)}" for kind, of_kind in names.items()]
    width = min(max(len(name) for name, _, _ in columns), 40)
    return [f"  {name:<{width}}  {kind:<8}  {detail}".rstrip() for name, kind, detail in columns]
