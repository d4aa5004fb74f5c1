"""Fitting the blend's members once more, on all rows."""

from functools import partial
from typing import cast

from fitsmith.data.features.combinations import has_high_cardinality
from fitsmith.evaluation.fitting import Candidate, fit_fold
from fitsmith.evaluation.out_of_fold import Scored
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.learners import LEARNERS
from fitsmith.runtime import Outcome
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job, Loop, Proposer
from fitsmith.tabular.leaderboard import Leaderboard, TableEntry

_UNSEEN_ABOVE = 0.08
"""The share of rows that no fold trains on, from which a refit repays its time."""
_PREDICTABLE_BELOW = 0.5
"""Of the baseline's loss. On noisier tables, the folds' models do as well without a refit."""
_SMALL_BELOW_ROWS = 1500
"""A table this small gains from a refit even if it is noisy."""
_SHARE, _SHARE_BESIDE_FEW = 0.5, 0.8
"""A refit's weight beside the folds' models. Each of under five has missed more of the rows."""
_MINOR_WEIGHT = 0.07
"""No time is kept back for a lighter member, whose refit would hardly move the blend."""
_LARGEST_RESERVE = 0.45
"""Of the budget, so that the search always has the greater part."""
_LEAST_TIME, _LEAST_ROUNDS = 0.7, 0.85
"""Shares of what validation called for. A refit with less is worse than the folds' models."""
_USABLE_SHARE = 0.92
"""Of the time left. The rest is for sending the model back."""
_HUNG_SECONDS, _HUNG_MULTIPLE = 60, 20
"""Only a hang comes near this limit, which matters where there is no time budget."""


class Refits(Proposer):
    def __init__(self, problem: Problem, budget: Budget) -> None:
        unseen = problem.unseen_share()
        self.needed = unseen > _UNSEEN_ABOVE or problem.forward
        self._problem, self._budget = problem, budget
        self._may_help = unseen == 0 and not problem.has_given_validation
        # With many categories, most are rare.
        self._each_row_counts = len(problem) < _SMALL_BELOW_ROWS or has_high_cardinality(
            problem.table
        )
        beside = _SHARE_BESIDE_FEW if len(problem.splits) < 5 else _SHARE
        self._share = 1.0 if self.needed else beside
        self._queue: list[TableEntry] = []
        self._closing_seconds = 0.0

    def reserve(self, leaderboard: Leaderboard) -> float:
        """Seconds to keep back from the search."""
        costs = [self._cost(e) for e, weight in self._wanted(leaderboard) if weight > _MINOR_WEIGHT]
        return min(
            max([*costs, sum(costs) / self._budget.slots]), _LARGEST_RESERVE * self._budget.seconds
        )

    def run(self, loop: Loop, leaderboard: Leaderboard) -> None:
        """Refit those that time allows, the heaviest first, for as long as validation suggests."""
        self._queue = [entry for entry, _ in self._wanted(leaderboard)]
        self._closing_seconds = leaderboard.closing_seconds
        loop.run(self)

    def ask(self) -> Job | None:
        while self._queue:
            entry, left = self._queue.pop(0), self.seconds_left()
            if _LEAST_TIME * self._cost(entry) < left:
                hung = _HUNG_SECONDS + _HUNG_MULTIPLE * self._cost(entry)
                return self._job(entry, _USABLE_SHARE * left, hung)
        return None

    def _job(self, entry: TableEntry, seconds: float, hung: float) -> Job:
        candidate, checkpoint = self._settings(entry)
        args = candidate, ALL_ROWS, seconds, checkpoint
        return Job(fit_fold, args, partial(self._adopt, entry), hung)

    def _settings(self, entry: TableEntry) -> tuple[Candidate, int]:
        """Of a member's refit, with the checkpoint at which it stops."""
        scored, learner = cast(Scored, entry.scored), LEARNERS[entry.candidate.learner]
        return scored.refit, learner.checkpoint_for_all_rows(scored.last_checkpoint)

    def seconds_left(self) -> float:
        return self._budget.left - self._closing_seconds

    def _wanted(self, leaderboard: Leaderboard) -> list[tuple[TableEntry, float]]:
        predictable = leaderboard.losses[-1] < _PREDICTABLE_BELOW * leaderboard.losses[0]
        helps = self._may_help and (predictable or self._each_row_counts)
        wanted = leaderboard.members() if self.needed or helps else []
        return [(entry, weight) for entry, weight in wanted if not entry.candidate.is_baseline]

    def _cost(self, entry: TableEntry) -> float:
        rows = sum(len(train) for train, _ in self._problem.splits)
        return entry.seconds * len(self._problem) / rows

    def _adopt(self, entry: TableEntry, outcome: Outcome) -> None:
        fit = outcome.value
        if (
            fit
            and entry.scored
            and fit.checkpoints[-1].index >= _LEAST_ROUNDS * entry.scored.last_checkpoint
        ):
            entry.refit = fit.state(0), self._share
