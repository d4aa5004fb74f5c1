"""The search for several targets: one job is a candidate on a fold, for all of them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import ALL_ROWS
from fitsmith.learners import DEFAULT_LEARNERS, LEARNERS
from fitsmith.runtime import Outcome
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job
from fitsmith.tabular.leaderboard import Leaderboard, TableEntry
from fitsmith.tabular.proposals import CandidateSampler, SearchOptions
from fitsmith.tabular.refits import Refits
from fitsmith.tabular.search import EnsembleSearch
from fitsmith.tabular.several.fitting import SEPARATELY, assemble_targets, fit_targets, is_joint
from fitsmith.tabular.several.leaderboard import Leaderboards
from fitsmith.tabular.several.problem import JointProblem

_FIT_SECONDS = 0.01
"""The least that a useful fit to one target takes, whatever its rows."""
_MOST_SKIPPED = 30
"""Proposals in a row that cost too much, after which nothing more is sought."""
_SEPARATE_PRIOR = 0.1
"""Added to each way's weight in the blend, before one is drawn for a tuned candidate."""


class JointSampler(CandidateSampler):
    """Candidates that pay for each target come later, and only if there is time for them."""

    def __init__(self, options: SearchOptions, problem: JointProblem, budget: Budget) -> None:
        super().__init__(options, problem.lead, budget)
        self._count = len(problem.targets)
        self._can_share = any(is_joint(Candidate(name)) for name in options.learners)
        delay, named = (
            math.sqrt(self._count),
            0 if set(options.learners) == set(DEFAULT_LEARNERS) else len(options.learners),
        )
        turns = [
            (at * (1 if is_joint(candidate) or at <= named else delay), candidate)
            for at, candidate in enumerate(self._queue, 1)
        ]
        turns += [(named + (at + 1) * self._count, _separate(c)) for at, c in turns if is_joint(c)]
        self._queue = [candidate for _, candidate in sorted(turns, key=lambda turn: turn[0])]

    def ask(
        self, seconds: float, leaderboard: Leaderboard, rows: int | None = None
    ) -> Candidate | None:
        for _ in range(_MOST_SKIPPED):
            if (candidate := super().ask(seconds, leaderboard, rows)) is None:
                break
            if candidate.origin == "optimiser" and self._prefers_separate(candidate, leaderboard):
                self._seen.add(self._key(candidate))
                candidate = _separate(candidate)
            if is_joint(candidate) or not self._can_share or self._least(candidate) < seconds:
                return candidate
            self.reserve(candidate)
            self.tell(candidate, math.nan, seconds)
        return None

    def _least(self, candidate: Candidate) -> float:
        """Seconds, over all folds and targets."""
        splits = self._problem.splits
        each = LEARNERS[candidate.learner].least_seconds(len(splits[0][0]), 2)
        return (_FIT_SECONDS + each) * self._count * len(splits)

    def _prefers_separate(self, candidate: Candidate, leaderboard: Leaderboard) -> bool:
        """Each way is drawn by its weight in the blend, for what it costs."""
        shares = [_SEPARATE_PRIOR, _SEPARATE_PRIOR]
        for entry, weight in leaderboard.members():
            if entry.candidate.learner == candidate.learner:
                shares[is_joint(entry.candidate)] += weight
        odds = shares[False] / self._count / shares[True]
        return is_joint(candidate) and bool(self._rng.random() < odds / (1 + odds))


def _separate(candidate: Candidate) -> Candidate:
    return replace(candidate, params=candidate.params | {SEPARATELY: True})


class JointRefits(Refits):
    """A member is fitted again for the targets whose blend has it."""

    _leaderboard: Leaderboards

    def run(self, loop: Any, leaderboard: Any) -> None:
        self._leaderboard = leaderboard
        super().run(loop, leaderboard)

    def _own(self, entry: TableEntry) -> dict[int, TableEntry]:
        boards, own = self._leaderboard.boards, self._leaderboard.own_entries[entry]
        shares_fit = is_joint(entry.candidate)
        return {
            at: each
            for at, each in own.items()
            if each.scored and (shares_fit or each in dict(boards[at].members()))
        }

    def _job(self, entry: TableEntry, seconds: float, hung: float) -> Job:
        own = self._own(entry)
        refits = {at: self._settings(each) for at, each in own.items()}
        args = entry.candidate, ALL_ROWS, seconds, refits
        return Job(fit_targets, args, partial(self._adopt_each, own), hung)

    def _adopt_each(self, own: dict[int, TableEntry], outcome: Outcome) -> None:
        for at, fit in outcome.value.fits.items() if outcome.value else ():
            self._adopt(own[at], replace(outcome, value=fit))


class JointSearch(EnsembleSearch):
    problem: JointProblem
    leaderboard: Leaderboards
    fit: Any = staticmethod(fit_targets)
    assemble: Any = staticmethod(assemble_targets)
    refits = JointRefits
    sampling: Any = None

    def _new_leaderboard(self) -> Leaderboards:
        return Leaderboards(self.problem, self.folds, self.budget)

    def _salvage(self) -> None:
        """Only folds in which every target can be scored are of use."""
        for entry in self.entries:
            if any(entry.fits.keys().isdisjoint(each.folds) for each in self.problem.targets):
                entry.fits = {}
        super()._salvage()
