"""A leaderboard for each target, and their average, by which the one search is steered."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from fitsmith.estimators.several import mean_score
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.leaderboard import Leaderboard, TableEntry
from fitsmith.tabular.several.problem import JointProblem

_TARGET_SECONDS, _ROW_SECONDS, _MOST_ROWS = 0.012, 6e-6, 20_000
"""About what one target's record and intervals take: a fixed time, and some for each row."""
_LARGEST_CLOSING_SHARE = 0.6
"""Of the budget. To overrun it is better than to leave no time for any learner."""


class Leaderboards(Leaderboard):
    """Its losses are relative to each target's baseline, so that no scale outweighs another."""

    def __init__(self, problem: JointProblem, folds: list[int], budget: Budget) -> None:
        self.folds = [[f for f in target.folds if f in folds] for target in problem.targets]
        own_folds = [fold for fold in problem.lead.folds if fold in folds]
        super().__init__(problem.lead, own_folds, budget.spare_seconds)
        self._longest_closing = _LARGEST_CLOSING_SHARE * budget.seconds
        self.boards = [
            Leaderboard(target, own, 0.0)
            for target, own in zip(problem.targets, self.folds, strict=True)
        ]
        self.own_entries: dict[TableEntry, dict[int, TableEntry]] = {}
        """Each finished candidate's entry on each target's leaderboard."""
        varied = [at for at, target in enumerate(problem.targets) if target.varies]
        self.counted = varied or [0]
        """The targets that steer the search. A constant one has nothing to gain."""

    def add(self, entry: TableEntry, scored: Any) -> None:
        own = {at: replace(entry, fits={}) for at in scored.scored}
        for at, each in own.items():
            self.boards[at].add(each, scored.scored[at])
        self.own_entries[entry] = own
        entry.loss = self._relative({at: each.loss for at, each in own.items()})
        if len(own) == len(self.boards):
            entry.score = mean_score([each.score for each in own.values()])
        entry.sample = next((each.sample for each in own.values()), None)
        weights: defaultdict[int, float] = defaultdict(float)
        for board in (self.boards[at] for at in self.counted):
            for member, weight in board.members():
                weights[member.number] += weight / len(self.counted)
        kept = (e for e, own in self.own_entries.items() if any(x.scored for x in own.values()))
        self.kept = sorted(kept, key=lambda each: each.number)
        self.weights = np.array([weights[each.number] for each in self.kept])
        self.losses.append(self._relative({at: b.losses[-1] for at, b in enumerate(self.boards)}))

    def _relative(self, losses: dict[int, float]) -> float:
        """A target that is left out counts as its baseline."""
        return fmean(
            losses[at] / max(self.boards[at].losses[0], 1e-30) if at in losses else 1.0
            for at in self.counted
        )

    def forecast(self, first_fold: Any) -> tuple[float, float]:
        """A candidate may go on for a small gain to many targets, or for a clear gain to one."""
        found = {
            at: self.boards[at].forecast(first_fold[at]) for at in self.counted if at in first_fold
        }
        gains = [gain for gain, _ in found.values()] or [-math.inf]
        by_chance = math.sqrt(2 * math.log(len(gains)))  # about the largest of so many
        gain = max(float(np.median(gains)), max(gains) - by_chance)
        return gain, self._relative({at: loss for at, (_, loss) in found.items()})

    @property
    def closing_seconds(self) -> float:
        own = (board.closing_seconds - board._fixed_seconds for board in self.boards)
        record = _TARGET_SECONDS + _ROW_SECONDS * min(len(self.ensembler.y), _MOST_ROWS)
        return min(
            self._fixed_seconds + sum(own) + record * len(self.boards), self._longest_closing
        )
