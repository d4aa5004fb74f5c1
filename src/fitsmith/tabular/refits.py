"""Fitting the blend's members once more, on all rows."""

from collections.abc import Callable

from fitsmith.evaluation.fitting import FoldFit, fit_fold
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.learners import LEARNERS
from fitsmith.runtime import Outcome, Workers
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.standings import Entry, Standings

_UNSEEN_ABOVE = 0.08
"""The share of rows that no fold trains on, from which a refit repays its time."""
_PREDICTABLE_BELOW = 0.5
"""Of the baseline's loss. On noisier tables, the folds' models do as well without a refit."""
_SHARE, _SHARE_BESIDE_FEW = 0.6, 0.8
"""A refit's weight beside the folds' models. Each of five or fewer has missed more of the rows."""
_MINOR_WEIGHT = 0.07


class Refits:
    def __init__(self, problem: Problem, budget: Budget) -> None:
        unseen = problem.unseen_share()
        self.needed = unseen > _UNSEEN_ABOVE or problem.forward
        self._problem, self._budget = problem, budget
        self._may_help = unseen == 0
        beside = _SHARE_BESIDE_FEW if len(problem.splits) <= 5 else _SHARE
        self._share = 1.0 if self.needed else beside

    def reserve(self, standings: Standings) -> float:
        """Seconds to keep back from the search."""
        costs = [self._cost(e) for e, weight in self._wanted(standings) if weight > _MINOR_WEIGHT]
        return min(max([*costs, sum(costs) / self._budget.slots]), 0.45 * self._budget.seconds)

    def run(
        self, workers: Workers, standings: Standings, wait: Callable[[float], list[Outcome]]
    ) -> None:
        """Refit those that time allows, the heaviest first, for as long as validation suggests."""
        queue = [entry for entry, _ in self._wanted(standings)]
        members = {entry.number: entry for entry in queue}
        while (left := self._budget.left - standings.closing_seconds) > 0:
            while workers.idle and queue:
                entry = queue.pop(0)
                if entry.scored and 0.7 * self._cost(entry) < left:
                    learner = LEARNERS[entry.candidate.learner]
                    stage = learner.stage_for_all_rows(entry.scored.last_stage)
                    job = entry.scored.refit, ALL_ROWS, 0.92 * left, stage
                    hung = 60 + 20 * self._cost(entry)
                    workers.submit(entry.number, fit_fold, *job, time_limit=hung)
            if workers.idle == workers.slots:
                return
            for outcome in wait(left):
                if not outcome.error:
                    self._adopt(members[outcome.key], outcome.value)

    def _wanted(self, standings: Standings) -> list[tuple[Entry, float]]:
        predictable = standings.losses[-1] < _PREDICTABLE_BELOW * standings.losses[0]
        wanted = standings.members() if self.needed or (self._may_help and predictable) else []
        return [(entry, weight) for entry, weight in wanted if not entry.candidate.is_baseline]

    def _cost(self, entry: Entry) -> float:
        rows = sum(len(train) for train, _ in self._problem.splits)
        return entry.seconds * len(self._problem) / rows

    def _adopt(self, entry: Entry, fit: FoldFit) -> None:
        if entry.scored and fit.stages[-1].index >= 0.85 * entry.scored.last_stage:
            entry.refit = fit.state(0), self._share
