"""A study as plain data, which a live study and a file give alike."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitsmith.report.figures import NoPlot
from fitsmith.report.parameters import Parameters
from fitsmith.report.text import number

_ENOUGH_RESULTS = 20  # for a model of one budget's trials
_SHORTEST_PAUSE = 60.0  # seconds


class Best(NamedTuple):
    """A trial of the Pareto front, or the one best trial. With noise, `values` are means."""

    number: int
    values: list[float]
    standard_error: float


class Trials:
    """The finished trials, in arrays. A pruned or failed one's loss is NaN, and no budget is 0.

    `rows` has the attributes of each `Trial`, finished or not. `objectives` says of each name
    whether it is maximised, and `loss` is the one called `shown`, or else the first.
    """

    def __init__(
        self,
        space: Parameters,
        rows: Sequence[Mapping[str, Any]],
        maximize: bool,
        objectives: dict[str, bool],
        constraints: Mapping[str, tuple[float | None, float | None]],
        front: list[Best],
        shown: str | None = None,
    ) -> None:
        if shown is not None and shown not in objectives:
            raise ValueError(f"objective must be one of {[None, *objectives]}; got {shown!r}.")
        self.space, self.objectives, self.constraints = space, objectives, dict(constraints)
        self.measure = shown or next(iter(objectives), "value" if maximize else "loss")
        self.maximize = maximize = objectives.get(self.measure, maximize)
        self.rows = [row for row in rows if row["state"] in ("complete", "pruned", "failed")]
        self.reporting = [row for row in rows if row["curve"]]
        self.n_unfinished = len(rows) - len(self.rows)
        self.number, self.loss = self._field("number").astype(int), self.output(self.measure)
        self.start, self.end = self._field("start"), self._field("end")
        self.budget = np.nan_to_num(self._field("budget"))
        self.points = self._field("point").reshape(len(self.rows), len(space.names))
        self.complete = ~np.isnan(self.loss)
        self.failed = np.array([row["state"] == "failed" for row in self.rows], dtype=bool)
        self.pruned = ~self.complete & ~self.failed
        self.feasible = self._field("feasible") > 0
        self.to_minimise = -self.loss if maximize else self.loss
        self.budgets: list[float] = np.unique(self.budget[self.complete]).tolist()
        order = np.lexsort((self.to_minimise, ~self.feasible, -self.budget))
        self.ranking = order[self.complete[order]]
        """The complete trials: the largest budget first, and within it the best feasible one."""
        self.estimates = front
        self.front = np.searchsorted(self.number, [each.number for each in front]).astype(int)
        self.best = int(self.front[0]) if front else None

    def __len__(self) -> int:
        return len(self.rows)

    def _field(self, name: str) -> np.ndarray:
        return np.array([row[name] for row in self.rows], dtype=float)

    def output(self, name: str) -> np.ndarray:
        """The values of an objective or a constraint."""
        if name not in self.objectives and name not in self.constraints:
            return self._field("loss")
        return np.array([(row["values"] or {}).get(name) for row in self.rows], dtype=float)

    def require_results(self, plot: str) -> None:
        if not self.complete.any():
            fate = "were pruned or failed" if self.pruned.any() else "failed"
            why = f"all {len(self):,} {fate}" if len(self) else "none has finished"
            raise NoPlot(f"{plot} needs a trial with a result, and {why}.")

    def comparable(self, budget: float | None, needed: int | None = None) -> tuple[np.ndarray, str]:
        """The results on one budget, and words for it.

        By default it is the largest with enough results that have the `needed` parameter set.
        """
        if budget is None:
            useful = self.complete & (needed is None or ~np.isnan(self.points[:, needed]))
            sizes = {b: np.count_nonzero(useful & (self.budget == b)) for b in self.budgets}
            budget = max(sizes, key=lambda b: (min(sizes[b], _ENOUGH_RESULTS), b))
        elif budget not in self.budgets or not budget:
            known = ", ".join(f"{each:.15g}" for each in self.budgets if each)
            allowed = f"one of {known}" if known else "None in a study without a fidelity"
            raise ValueError(f"budget must be {allowed}; got {budget!r}.")
        rows = np.flatnonzero(self.complete & (self.budget == budget))
        return rows, f" on budget {number(budget)}" if budget else ""

    @cached_property
    def clock(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each start and end in seconds from the first, and the length of the pauses left out.

        Otherwise a study that was resumed the next day would be drawn as mostly empty time.
        """
        order = np.argsort(self.start, kind="stable")
        idle = self.start[order][1:] - np.maximum.accumulate(self.end[order])[:-1]
        working = self.end.max() - self.start.min() - idle[idle > _SHORTEST_PAUSE].sum()
        # Trials that are all far apart, as results added by hand are, have no pauses.
        usual = 10 * np.median(np.abs(idle)) if len(idle) > 2 else 0
        pauses = np.where(idle > max(_SHORTEST_PAUSE, usual, 0.1 * working), idle, 0)
        shift = np.empty(len(self))
        shift[order] = self.start.min() + np.append(0, np.cumsum(pauses))
        return self.start - shift, self.end - shift, float(pauses.sum())
