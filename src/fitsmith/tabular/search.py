"""The loop that spends the budget: one job for each fold of each candidate."""

import math
import warnings
from collections.abc import Callable
from statistics import median

from fitsmith.estimators.plan import FEWEST_CANDIDATES, is_heavy, useful_candidates
from fitsmith.estimators.record import (
    CLUSTER_LOST,
    COUNT_REACHED,
    INTERRUPTED,
    LOST_CLUSTER_NOTICE,
    NOTHING_TO_GAIN,
    TIME_UP,
)
from fitsmith.evaluation.fitting import Candidate, fit_fold
from fitsmith.evaluation.out_of_fold import Scored, assemble
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime import ClusterError, Outcome, Workers
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.checkpoint import Checkpoint
from fitsmith.tabular.growth import Growth
from fitsmith.tabular.proposals import Proposer
from fitsmith.tabular.refits import Refits
from fitsmith.tabular.standings import Entry, Standings

_LARGEST_SHARE = 0.25
"""Of all core-seconds, for one candidate."""
_RACING_ROWS = 400
"""A first fold with fewer validation rows says too little to drop a candidate."""
_GRACE = 0.3
"""Seconds past the budget that are worth taking, while there is no model but a guess."""
_TICK = 0.2


class Search:
    def __init__(
        self,
        problem: Problem,
        proposer: Proposer,
        budget: Budget,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.problem, self.budget = problem, budget
        self.folds = list(range(len(problem.splits)))
        self.standings = Standings(problem, self.folds, budget.spare_seconds)
        self.entries: list[Entry] = []
        self.ending = TIME_UP if budget.n_models is None else COUNT_REACHED
        self._proposer, self._checkpoint = proposer, checkpoint
        self._running: dict[tuple[int, int], Entry] = {}
        self._job_seconds: list[float] = []
        self._timed = budget.n_models is None
        self._most = budget.n_models or useful_candidates(len(problem))
        self._racing = (
            self._timed and len(self.folds) > 2 and len(problem.splits[0][1]) >= _RACING_ROWS
        )
        self._refits = Refits(problem, budget)
        is_whole = len(self.folds) == 1 and (problem.forward or not self._refits.needed)
        grows = is_whole and is_heavy(problem.table, problem.n_classes, budget)
        self._growth = Growth(problem, budget, proposer) if grows else None
        self._exhausted = False
        self.notices: list[str] = []

    def run(self, show: Callable[[int, str], None]) -> None:
        """Search until the budget ends. Ctrl-C ends it too, and keeps what has finished."""
        self._add_baseline(self._enter(Candidate("constant", origin="baseline")))
        try:
            for scored in self._checkpoint.load() if self._checkpoint else ():
                self._finish(self._enter(scored.candidate), scored)
            with self.budget.workers(self.problem) as workers:

                def wait(seconds: float) -> list[Outcome]:
                    show(*self._news())
                    return workers.collect(min(seconds, _TICK))

                self._search(workers, wait)
                self._salvage()
                self._refits.run(workers, self.standings, wait)
        except KeyboardInterrupt:
            self.ending = INTERRUPTED
            self._salvage()
        except ClusterError as error:
            self.ending = CLUSTER_LOST
            self._salvage()
            if len(self.standings.kept) == 1:
                raise
            self.notices.append(LOST_CLUSTER_NOTICE)
            warnings.warn(str(error), stacklevel=3)

    def _add_baseline(self, entry: Entry) -> None:
        fits = {fold: fit_fold(self.problem, entry.candidate, fold) for fold in self.folds}
        self._finish(entry, assemble(self.problem, entry.candidate, fits))

    def _news(self) -> tuple[int, str]:
        best = min(self.standings.kept, key=lambda entry: entry.loss)
        done = sum(entry.status != "running" for entry in self.entries) - 1
        return done, f"best {best.candidate.learner}: {self.problem.metric.name} {best.score:.5g}"

    def _search(self, workers: Workers, wait: Callable[[float], list[Outcome]]) -> None:
        while (left := self._left() + _GRACE * (len(self.standings.kept) == 1)) > 0:
            while workers.idle and (entry := self._next_entry()):
                self._start(workers, entry)
            if not self._running:
                break
            for outcome in wait(left):
                self._receive(workers, outcome)
        for key in self._running:
            workers.cancel(key)
        self._running.clear()

    def _left(self) -> float:
        """Seconds in which to search, less those that the closing steps will need."""
        closing = self.standings.closing_seconds + self._refits.reserve(self.standings)
        return self.budget.left - closing

    def _allowance(self, folds: int) -> float:
        """Seconds for each of this many more folds, behind the jobs that are under way."""
        if not self._timed:
            return math.inf
        rounds = math.ceil((folds + len(self._running) / 2) / self.budget.slots - 0.25)
        share = _LARGEST_SHARE * self.budget.core_seconds / len(self.folds)
        seconds = min(share, 0.85 * self._left() / max(rounds, 1))
        return seconds * (0.55 if self._refits.needed else 1)

    def _next_entry(self) -> Entry | None:
        waiting = [
            e for e in self.entries if e.status == "running" and e.waiting and not e.on_trial
        ]
        if waiting:
            return waiting[0]
        tried = len(self.entries) - 1
        if self._exhausted or (not self._timed and tried >= self._most):
            return None
        # The count on a small table must not depend on timing, or one seed could give two models.
        if tried >= self._most or (
            self._timed and tried > FEWEST_CANDIDATES and self.standings.nothing_to_gain(tried)
        ):
            self.ending = NOTHING_TO_GAIN
            return None
        if self._growth:
            proposal = self._growth.ask(self._left(), self.standings)
            return proposal and self._enter(*proposal)
        allowance = self._allowance(len(self.folds))
        if len(self.standings.kept) > 1 and allowance < 0.35 * median(self._job_seconds or [0]):
            return None
        if not self._timed and self._proposer.adapts and self._running:
            return None
        candidate = self._proposer.ask(allowance * len(self.folds), self.standings)
        if candidate is None:
            self._exhausted, self.ending = True, "every candidate was tried"
            return None
        return self._enter(candidate)

    def _enter(self, candidate: Candidate, allowance: float | None = None) -> Entry:
        self.entries.append(Entry(candidate, len(self.entries), allowance, list(self.folds)))
        self._proposer.reserve(candidate)
        return self.entries[-1]

    def _start(self, workers: Workers, entry: Entry) -> None:
        seconds = entry.allowance or self._allowance(len(entry.waiting))
        fold = entry.waiting.pop(0)
        entry.on_trial = fold == 0 and self._racing and entry.number > 1
        key = (entry.number, fold)
        self._running[key] = entry
        workers.submit(
            key, fit_fold, entry.candidate, fold, seconds, time_limit=self._patience(seconds)
        )

    def _patience(self, seconds: float) -> float:
        """How long a job may run before it counts as hung."""
        if self._timed:
            return 2 * max(seconds, 0) + 0.1 * self.budget.seconds + 0.5
        return max(600 + 0.05 * len(self.problem), 50 * max(self._job_seconds, default=0))

    def _receive(self, workers: Workers, outcome: Outcome) -> None:
        entry = self._running.pop(outcome.key, None)
        if entry is None:  # a sibling fold failed a moment ago
            return
        entry.seconds += outcome.seconds
        if outcome.error:
            for key in [key for key, owner in self._running.items() if owner is entry]:
                workers.cancel(key)
                del self._running[key]
            entry.error = outcome.error
            self._end(entry, "failed")
            return
        self._job_seconds.append(outcome.seconds)
        entry.fits[outcome.key[1]] = outcome.value
        if len(entry.fits) == len(self.folds):
            scored = assemble(self.problem, entry.candidate, entry.fits)
            self._finish(entry, scored)
            if self._checkpoint:
                self._checkpoint.save(scored)
        elif entry.on_trial:
            entry.on_trial = False
            if len(self.standings.kept) > 1:
                self._judge(entry, outcome.seconds)

    def _judge(self, entry: Entry, seconds: float) -> None:
        """The more of the remaining time a candidate would take, the surer its gain must be."""
        first = assemble(self.problem, entry.candidate, entry.fits)
        sureness, loss = self.standings.judge(first.predictions)
        share = seconds * len(entry.waiting) / max(self._left() * self.budget.slots, 1e-9)
        too_slow = self._allowance(len(entry.waiting)) < 0.4 * seconds
        if too_slow or sureness < 4 * min(share, 0.35) - 1:
            entry.loss = loss
            self._end(entry, "dropped")

    def _finish(self, entry: Entry, scored: Scored) -> None:
        entry.seconds = scored.seconds
        self.standings.add(entry, scored)
        self._end(entry, "scored")

    def _end(self, entry: Entry, status: str) -> None:
        folds_run = len(entry.fits) or len(self.folds)
        entry.status, entry.ended, entry.fits = status, self.budget.elapsed, {}
        self._proposer.tell(
            entry.candidate, entry.loss, entry.seconds * len(self.folds) / folds_run
        )

    def _salvage(self) -> None:
        """If no candidate finished, make do with the folds of the one that got furthest."""
        unfinished = [entry for entry in self.entries if entry.status == "running"]
        furthest = max(unfinished, key=lambda entry: len(entry.fits), default=None)
        if furthest and furthest.fits and len(self.standings.kept) == 1:
            self.folds = sorted(furthest.fits)
            self.standings = Standings(self.problem, self.folds, self.budget.spare_seconds)
            self._add_baseline(self.entries[0])
            self._finish(furthest, assemble(self.problem, furthest.candidate, furthest.fits))
        for entry in unfinished:
            if entry.status == "running":
                entry.status, entry.fits = "unfinished", {}
