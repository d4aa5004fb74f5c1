"""On a table that is large for its budget: try many on a sample, then grow the best.

Progressive sampling follows Provost, Jensen and Oates (1999).
"""

from dataclasses import replace

from fitsmith.estimators.plan import cells_per_row
from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import LEARNERS
from fitsmith.learners.base import SLOWDOWN
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.leaderboard import Leaderboard, TableEntry
from fitsmith.tabular.proposals import CandidateSampler

_TRIAL_SHARE, _ALL_TRIALS_SHARE = 0.065, 0.27
"""Of the time: for one trial on the sample, and for all of them."""
_CELLS_PER_SECOND = 2_500_000
"""What a booster can converge on."""
_SHARE, _SHARE_BEFORE_REFIT = 0.92, 0.45
"""Of the time left, for a grown model. One that ends before the latest rows is fitted twice."""
_NEAR = 1.03
"""A trial with no weight in the blend is still grown if its loss is this near the best."""
_LEAST_BUDGET_LEFT = 0.3
"""Trials are sized as if this share were left, since shorter ones would all rank alike."""
_FEWEST_ROWS, _FEWEST_ROWS_PER_CLASS = 1000, 20
"""A smaller sample ranks learners by how they cope with small tables."""
_LAST_TRIALS = 3
"""With less time than this many trials take, a new one could not be grown."""
_CAUTION, _LEAST_GROWTH, _SPARE_FOR_SLOWER = 1.2, 1.5, 1.5
"""Time grows a little faster than rows, and a smaller step than this is not worth a fit."""
MEMORY_CUT = 0.9
"""A model that got under this share of the rows that it asked for was held back by memory."""


class ProgressiveSampling:
    def __init__(self, problem: Problem, budget: Budget, sampler: CandidateSampler) -> None:
        self._sampler, self._budget = sampler, budget
        self._all_rows = len(problem.splits[0][0])
        self._trial_seconds = _TRIAL_SHARE * max(budget.left, _LEAST_BUDGET_LEFT * budget.seconds)
        self._trials_end = budget.elapsed + _ALL_TRIALS_SHARE * budget.left
        row_cells = cells_per_row(problem.table, problem.task)
        rows = max(
            self._trial_seconds * _CELLS_PER_SECOND / row_cells,
            _FEWEST_ROWS,
            _FEWEST_ROWS_PER_CLASS * problem.task.n_classes,
        )
        self._trial_rows = int(min(rows, self._all_rows / 2))
        self._share = _SHARE_BEFORE_REFIT if problem.forward else _SHARE
        self._is_sparse = problem.features.has_wide_sparse
        self._grown: set[TableEntry] = set()
        self._weights: dict[TableEntry, float] = {}

    def ask(self, left: float, leaderboard: Leaderboard) -> tuple[Candidate, float] | None:
        """The next candidate and its seconds, with `left` to go."""
        if self._budget.elapsed > self._trials_end:
            for entry in self._promising(leaderboard):
                if larger := self._larger(entry, self._share * left):
                    self._grown.add(entry)
                    return larger, self._share * left
        if left < _LAST_TRIALS * self._trial_seconds and leaderboard.has_model:
            return None
        trial = self._sampler.ask(self._trial_seconds, leaderboard, self._trial_rows)
        if trial is None:
            return None
        return replace(trial, rows=self._trial_rows), min(self._trial_seconds, left)

    def _promising(self, leaderboard: Leaderboard) -> list[TableEntry]:
        """By their weights before any was grown, since a grown model takes all the weight."""
        scored = [entry for entry in leaderboard.kept if entry.candidate.rows]
        trials = [entry for entry in scored if entry.candidate.origin != "grown"]
        if len(trials) == len(scored):
            self._weights = dict(leaderboard.members())
            # A slope for each of very many columns needs far more rows than a trial has.
            starved = (e for e in trials if e.candidate.params.get("features") == "sparse")
            self._weights |= dict.fromkeys(starved, 1.0) if self._is_sparse else {}
        near = _NEAR * min((entry.loss for entry in trials), default=0)
        waiting = [
            e for e in scored if e not in self._grown and (e in self._weights or e.loss < near)
        ]
        return sorted(waiting, key=lambda entry: (-self._weights.get(entry, 0), entry.loss))

    def _larger(self, entry: TableEntry, seconds: float) -> Candidate | None:
        candidate, had = entry.candidate, entry.candidate.rows or 0
        learner = LEARNERS[candidate.learner]
        affordable = had * seconds / max(_CAUTION * entry.seconds, 1e-3)
        rows = int(min(self._all_rows, affordable, learner.most_rows))
        if (entry.sample or had) < MEMORY_CUT * had or rows < _LEAST_GROWTH * had:
            return None
        params = learner.for_more_rows(candidate.settings(), rows / had)
        if affordable > _SPARE_FOR_SLOWER * SLOWDOWN * rows:
            params = learner.slower(params)
        return Candidate(candidate.learner, params, "grown", rows)
