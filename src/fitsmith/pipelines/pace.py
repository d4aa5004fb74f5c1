"""How long candidates and the final fit will take, from rough costs and what has been measured."""

import math
import statistics

from fitsmith.pipelines.catalogue import BASELINE, is_vote, members
from fitsmith.pipelines.evaluator import Evaluation, Evaluator
from fitsmith.pipelines.plan import MOST_FINAL_FITS, rows_that_fit
from fitsmith.runtime.budget import Budget
from fitsmith.space.grammar import Node

FALLBACK_SHARE = 0.25
"""Of the winner's final fit."""
_CANDIDATE_SHARE, _FIT_SHARE = 0.2, 0.09
"""Of the budget, for a candidate and for one of its folds, so that a dozen or more get a turn."""
_VOTE_SHARE, _REFIT_SHARE = 0.35, 0.6
"""Of the budget, for a final fit. On a large table, more rows are worth more than more search."""
_FRONT_SHARE = 0.08
"""Of the budget, the most that the search gives up so that the rest of the front is fitted."""
_CLOSING_SHARE = 0.02
"""Of the budget. A longer search has more rows and a larger front to summarise."""
_UNTIMED_FIT_SECONDS = 60.0
"""The most that a fit may be expected to take without a time budget, lest one take hours."""
_OVERRUN = 2.5
"""Costs are known only to about this factor, so a fold may take this multiple of its share."""
_CAUTION = 1.2
"""On a final fit's time, as a late one loses the winner."""
_START_UP = 0.1
"""Seconds to start a worker, to convert a small pipeline, and to send it back."""
_TIMER_NOISE = 0.03
"""Seconds. Shorter times say more about the machine's load than about the pipeline."""
_PREPROCESSOR_SECONDS = 0.02
"""What the preprocessor takes however few the rows, until it has been measured."""
_FIRST_RESERVE_SHARE, _FIRST_RESERVE_SECONDS = 0.2, 0.3
"""For the closing steps, until there is a winner whose final fit can be estimated."""
_NEARLY_ALL = 1.6
"""Leaving out rows saves little below this multiple of a fold's, and complicates the script."""
_KILLED_EARLY = 1.5
"""A candidate that was killed is taken to need this multiple of the time that it had."""
_USABLE_SHARE = 0.85
"""Of the search's time, as a candidate that ends after it is lost."""


class Pace:
    """Without a time budget it reads no clock, so that one seed gives one result."""

    def __init__(self, evaluator: Evaluator, budget: Budget) -> None:
        self._catalogue, self._budget = evaluator.catalogue, budget
        self.lanes = min(budget.slots, MOST_FINAL_FITS)
        self._n_folds = len(evaluator.splits)
        self._all_rows = rows_that_fit(evaluator.training, evaluator.preprocessor, budget)
        self._rows = round(statistics.mean(len(train) for train, _ in evaluator.splits))
        takes_all = self._all_rows <= _NEARLY_ALL * self._rows
        self._fewest_rows = self._all_rows if takes_all else self._rows
        self._preprocessor_seconds = (
            _PREPROCESSOR_SECONDS + self._rows * evaluator.preprocessor.row_seconds
        )
        self._measured: dict[Node, float] = {}
        self._slowness: dict[str, float] = {}
        self._is_timed = math.isfinite(budget.seconds)
        reserve = min(_FIRST_RESERVE_SHARE * budget.seconds, _FIRST_RESERVE_SECONDS)
        self._reserve = reserve if self._is_timed else 0.0

    @property
    def search_seconds(self) -> float:
        """What is left before the final fit must start."""
        return self._budget.left - self._reserve

    @property
    def closing_seconds(self) -> float:
        """For what follows the last job: the aggregates, the intervals and the background."""
        return _CLOSING_SHARE * self._budget.seconds if self._is_timed else 0.0

    def learn(self, tree: Node, result: Evaluation) -> None:
        if result.fit_seconds:
            self._measured[tree] = result.fit_seconds
            expected = self._catalogue.seconds(tree, self._rows)
            ratio = (result.fit_seconds + _TIMER_NOISE) / (expected + _TIMER_NOISE)
            self._slowness[tree.name] = math.sqrt(ratio * self._slowness.get(tree.name, ratio))
        self._preprocessor_seconds = result.preprocessor_seconds or self._preprocessor_seconds

    def learn_of_timeout(self, tree: Node, seconds: float) -> None:
        if not is_vote(tree) and seconds / self._n_folds > self._expected(tree):
            self.learn(tree, Evaluation(fit_seconds=_KILLED_EARLY * seconds / self._n_folds))

    def reserve_for(self, winner: Node, rest_of_front: list[Node]) -> None:
        if self._is_timed:
            seconds = self._budget.seconds
            refit = min(self.refit_seconds(winner, self._all_rows), _REFIT_SHARE * seconds)
            refit = max(refit, self.refit_seconds(winner, self._fewest_rows))
            rest = sum(self.refit_seconds(tree, self._fewest_rows) for tree in rest_of_front)
            rest = min(rest, _FRONT_SHARE * seconds * self.lanes)
            if self.lanes == 1:
                refit = (1 + FALLBACK_SHARE) * refit + self._budget.spare_seconds
            self._reserve = max(refit, (refit + rest) / self.lanes) + self.closing_seconds

    def front_seconds(self, winner: Node) -> float:
        """For the rest of the front together. A core that the winner leaves idle costs nothing."""
        seconds = self._budget.seconds
        idle = min(self.refit_seconds(winner, self._all_rows), _REFIT_SHARE * seconds)
        return max(idle * (self.lanes - 1), _FRONT_SHARE * seconds * self.lanes)

    def excess(self, tree: Node) -> float:
        if not self._is_timed:
            return (
                0
                if is_vote(tree)
                else self._catalogue.seconds(tree, self._all_rows) / _UNTIMED_FIT_SECONDS
            )
        if is_vote(tree):  # it must not win at the price of rows
            allowed = min(_VOTE_SHARE * self._budget.seconds, self._budget.left)
            return self.refit_seconds(tree, self._all_rows) / max(allowed, 1e-9)
        return self._expected(tree) / self._fit_seconds()

    def limits(self) -> tuple[float | None, float]:
        """The seconds after which a candidate is killed, and those that one fold may take."""
        if not self._is_timed or not self._measured:
            return None, math.inf
        fit = _OVERRUN * self._fit_seconds() + _TIMER_NOISE
        return _START_UP + self._n_folds * (fit + 2 * self._preprocessor_seconds), fit

    def can_refit(self, tree: Node) -> bool:
        return self.refit_seconds(tree, self._fewest_rows) <= self._budget.left + 2 * _START_UP

    def refit_seconds(self, tree: Node, rows: float) -> float:
        if tree == BASELINE:
            return 0.0
        total = self._preprocessor_seconds * rows / self._rows
        for member in members(tree):
            growth = self._catalogue.seconds(member, rows) / self._catalogue.seconds(
                member, self._rows
            )
            # Fixed costs may be less than was thought, and caches help less with more rows.
            total += self._measured[member] * max(growth, math.sqrt(growth * rows / self._rows))
        return _START_UP + _CAUTION * (total + self._catalogue.conversion_seconds(tree, rows))

    def refit_rows(self, tree: Node, seconds: float, fewest: int | None = None) -> int:
        """The most rows that a fit of these seconds can take."""
        rows, fewest = self._all_rows, fewest or self._fewest_rows
        while rows > fewest and self.refit_seconds(tree, rows) > seconds:
            rows = max(fewest, int(float(f"{0.9 * rows:.2g}")))
        return rows

    def _expected(self, tree: Node) -> float:
        usual = statistics.median([1.0, *self._slowness.values()])
        return self._catalogue.seconds(tree, self._rows) * self._slowness.get(tree.name, usual)

    def _fit_seconds(self) -> float:
        """For one fold of a new candidate, which must leave time for its own final fit."""
        budget, folds = self._budget, self._n_folds
        share = min(_FIT_SHARE, _CANDIDATE_SHARE / folds) * budget.seconds
        usable = _USABLE_SHARE * self.search_seconds
        return max(1e-9, min(share, usable / folds, budget.left / (folds + 2)))
