"""The search for an ensemble: one job for each fold of each candidate."""

import math
from functools import partial
from statistics import median

import numpy as np

from fitsmith.estimators.plan import FEWEST_CANDIDATES, is_heavy, useful_candidates
from fitsmith.evaluation.fitting import Candidate, FoldFit, fit_fold
from fitsmith.evaluation.out_of_fold import Scored, assemble
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime import Outcome, Pruner
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job, Loop, Proposer, StopReason
from fitsmith.runtime.progress import Progress
from fitsmith.tabular.checkpoint import CheckpointFolder
from fitsmith.tabular.growth import ProgressiveSampling
from fitsmith.tabular.latency import LatencyLimit
from fitsmith.tabular.leaderboard import Leaderboard, TableEntry
from fitsmith.tabular.proposals import CandidateSampler
from fitsmith.tabular.refits import Refits

LARGEST_SHARE = 0.25
"""Of all core-seconds, for one candidate, so that a blend has several to draw on."""
_USABLE_SHARE = 0.85
"""Of the time left. Fits overrun a little, and one that ends after the search is lost."""
_SHARE_BEFORE_REFIT = 0.55
"""Of a candidate's time, where it must be fitted again on all rows."""
_TOO_SHORT_TO_START, _TOO_SHORT_TO_GO_ON = 0.35, 0.4
"""Of a usual fold's time, and of the candidate's first. A fit cut shorter adds nothing."""
_RACING_ROWS = 400
"""A first fold with fewer validation rows says too little to prune a candidate."""
_LEAST_Z, _Z_PER_SHARE, _MOST_Z = -1, 4, 0.4
"""The gain in standard errors below which a candidate is pruned. It rises with its cost."""
_SHARE_AT_ONCE = 0.2
"""Of the limit on candidates. Many slots would otherwise use it up before any result came in."""
_GRACE = 0.3
"""Seconds past the budget that are worth taking, while there is no model but the baseline."""
_HUNG_MULTIPLE, _HUNG_SHARE, _HUNG_SECONDS = 2, 0.1, 0.5
"""Learners watch the clock themselves, so only a job that is far past its allowance is killed."""
_UNTIMED_SECONDS, _UNTIMED_ROW_SECONDS, _UNTIMED_MULTIPLE = 600, 0.05, 50
"""Without a time budget, a kill would change the seed's result, so it waits very much longer."""


class EnsembleSearch(Proposer):
    # The search for several targets replaces these.
    fit, assemble = staticmethod(fit_fold), staticmethod(assemble)
    refits: type[Refits] = Refits
    sampling: type[ProgressiveSampling] | None = ProgressiveSampling

    def __init__(
        self,
        problem: Problem,
        sampler: CandidateSampler,
        budget: Budget,
        progress: Progress,
        checkpoint: CheckpointFolder | None = None,
        limit: LatencyLimit | None = None,
    ) -> None:
        self.problem, self.budget, self.loop = problem, budget, Loop(budget, progress)
        self.folds = list(range(len(problem.splits)))
        self._limit = limit
        self.leaderboard = self._new_leaderboard()
        self.entries: list[TableEntry] = []
        self._sampler, self._checkpoint = sampler, checkpoint
        self._job_seconds: list[float] = []
        self._timed = budget.n_models is None
        self._reason: StopReason = "timeout" if self._timed else "n_trials"
        self._most = budget.n_models or useful_candidates(problem.training_targets[0], problem.task)
        self._racing = (
            self._timed and len(self.folds) > 2 and len(problem.splits[0][1]) >= _RACING_ROWS
        )
        self._refits = self.refits(problem, budget)
        is_whole = len(self.folds) == 1 and (problem.forward or not self._refits.needed)
        grows = is_whole and is_heavy(problem.table, problem.task, budget)
        self._sampling = (
            self.sampling(problem, budget, sampler) if grows and self.sampling else None
        )

    def run(self) -> None:
        """Search until the budget ends. Ctrl-C ends it too, and keeps what has finished."""

        def may_end_early(reason: StopReason) -> bool:
            self._salvage()
            return reason == "interrupted" or self.leaderboard.has_model

        self._add_baseline(self._enter(Candidate("constant", origin="baseline")))
        workers = partial(self.budget.workers, self.problem)
        self.loop.supervise(self._search, workers, may_end_early, self._news)

    def ask(self) -> Job | None:
        if (entry := self._next_entry()) is None:
            return None
        seconds = entry.allowance or self._allowance(len(entry.waiting))
        fold = entry.waiting.pop(0)
        entry.racing = fold == 0 and self._racing and entry.number > 1
        return Job(
            self._race_fold if entry.racing else self.fit,
            (entry.candidate, fold, seconds),
            partial(self._receive, entry, fold),
            self._time_limit(seconds),
            partial(self._should_prune, entry) if entry.racing else None,
            entry,
        )

    def seconds_left(self) -> float:
        return self._search_seconds() + (0 if self.leaderboard.has_model else _GRACE)

    def why_done(self) -> StopReason:
        return self._reason

    def _new_leaderboard(self) -> Leaderboard:
        return Leaderboard(self.problem, self.folds, self.budget.spare_seconds, self._limit)

    def _search(self) -> StopReason:
        for scored in self._checkpoint.load() if self._checkpoint else ():
            self._finish(self._enter(scored.candidate), scored)
        reason = self.loop.run(self)
        self.loop.cancel(*self.loop.running)
        self._salvage()
        self._refits.run(self.loop, self.leaderboard)
        return reason

    def _add_baseline(self, entry: TableEntry) -> None:
        fits = {fold: self.fit(self.problem, entry.candidate, fold) for fold in self.folds}
        self._finish(entry, self.assemble(self.problem, entry.candidate, fits))

    def _news(self) -> tuple[int, str]:
        best = min(self.leaderboard.kept, key=lambda entry: entry.loss)
        done = sum(entry.status != "unfinished" for entry in self.entries) - 1
        return done, f"best {best.candidate.learner}: {self.problem.metric.name} {best.score:.5g}"

    def _search_seconds(self) -> float:
        """What is left, less what the refits and the closing steps will need."""
        closing = self.leaderboard.closing_seconds + self._refits.reserve(self.leaderboard)
        return self.budget.left - closing

    def _allowance(self, folds: int, ending: int = 0) -> float:
        """Seconds for each of this many more folds, behind the running jobs but those `ending`."""
        if not self._timed:
            return math.inf
        # Running jobs are half done on average, and a quarter of a round is absorbed by the rest.
        ahead = (len(self.loop.running) - ending) / 2
        rounds = math.ceil((folds + ahead) / self.budget.slots - 0.25)
        share = LARGEST_SHARE * self.budget.core_seconds / len(self.folds)
        seconds = min(share, _USABLE_SHARE * self._search_seconds() / max(rounds, 1))
        return seconds * (_SHARE_BEFORE_REFIT if self._refits.needed else 1)

    def _time_limit(self, seconds: float) -> float:
        if self._timed:
            slack = _HUNG_SHARE * self.budget.seconds + _HUNG_SECONDS
            return _HUNG_MULTIPLE * max(seconds, 0) + slack
        slowest = _UNTIMED_MULTIPLE * max(self._job_seconds, default=0)
        return max(_UNTIMED_SECONDS + _UNTIMED_ROW_SECONDS * len(self.problem), slowest)

    def _next_entry(self) -> TableEntry | None:
        for entry in self.entries:
            if entry.status == "unfinished" and entry.waiting and not entry.racing:
                return entry
        tried, leaderboard = len(self.entries) - 1, self.leaderboard
        if self._reason == "exhausted" or (not self._timed and tried >= self._most):
            return None
        # The count on a small table must not depend on timing, or one seed could give two models.
        if tried >= self._most or (
            self._timed and tried > FEWEST_CANDIDATES and leaderboard.has_converged(tried)
        ):
            self._reason = "converged"
            return None
        if self._sampling:
            proposal = self._sampling.ask(self._search_seconds(), leaderboard)
            return proposal and self._enter(*proposal)
        allowance, usual = self._allowance(len(self.folds)), median(self._job_seconds or [0])
        if leaderboard.has_model and allowance < _TOO_SHORT_TO_START * usual:
            return None
        at_once = _SHARE_AT_ONCE * self._most if self._timed else 0
        if self._sampler.adapts and len({job.entry for job in self.loop.running}) > at_once:
            return None
        if (candidate := self._sampler.ask(allowance * len(self.folds), leaderboard)) is None:
            self._reason = "exhausted"
            return None
        return self._enter(candidate)

    def _enter(self, candidate: Candidate, allowance: float | None = None) -> TableEntry:
        number, origin = len(self.entries), candidate.origin
        entry = TableEntry(candidate, allowance, list(self.folds), number=number, origin=origin)
        self.entries.append(entry)
        self._sampler.reserve(candidate)
        return entry

    def _should_prune(self, entry: TableEntry, first: tuple[np.ndarray, float]) -> bool:
        """The more of the remaining time a candidate would take, the clearer its gain must be."""
        if not self.leaderboard.has_model:
            return False
        (predictions, seconds), folds = first, len(entry.waiting)
        gain, loss = self.leaderboard.forecast(predictions)
        share = seconds * folds / max(self._search_seconds() * self.budget.slots, 1e-9)
        too_slow = self._allowance(folds, ending=1) < _TOO_SHORT_TO_GO_ON * seconds
        if too_slow or gain < min(_LEAST_Z + _Z_PER_SHARE * share, _MOST_Z):
            entry.loss = loss
            return True
        return False

    def _receive(self, entry: TableEntry, fold: int, outcome: Outcome) -> None:
        entry.racing = False
        if outcome.error:
            self.loop.cancel(*(job for job in self.loop.running if job.entry is entry))
            self._close(entry, len(entry.fits) or len(self.folds))
            return
        self._job_seconds.append(outcome.seconds)
        if outcome.pruned:
            self._close(entry, 1)
            return
        entry.fits[fold] = outcome.value
        if len(entry.fits) == len(self.folds):
            scored = self.assemble(self.problem, entry.candidate, entry.fits)
            self._finish(entry, scored)
            if self._checkpoint:
                self._checkpoint.save(scored)

    def _finish(self, entry: TableEntry, scored: Scored) -> None:
        entry.seconds = scored.seconds
        self.leaderboard.add(entry, scored)
        entry.status, entry.ended = "scored", self.budget.elapsed
        self._close(entry, len(self.folds))

    def _close(self, entry: TableEntry, folds_run: int) -> None:
        entry.fits = {}
        self._sampler.tell(entry.candidate, entry.loss, entry.seconds * len(self.folds) / folds_run)

    def _salvage(self) -> None:
        """If no candidate finished, make do with the folds of the one that got furthest."""
        unfinished = [entry for entry in self.entries if entry.status == "unfinished"]
        furthest = max(unfinished, key=lambda entry: len(entry.fits), default=None)
        if furthest and furthest.fits and not self.leaderboard.has_model:
            self.folds = sorted(furthest.fits)
            self.leaderboard = self._new_leaderboard()
            self._add_baseline(self.entries[0])
            self._finish(furthest, self.assemble(self.problem, furthest.candidate, furthest.fits))
        for entry in unfinished:
            entry.fits = {}

    @classmethod
    def _race_fold(
        cls, problem: Problem, candidate: Candidate, fold: int, seconds: float, should_stop: Pruner
    ) -> FoldFit | None:
        """A candidate's first fold. Its models are sent back only if it goes on to the others."""
        fit = cls.fit(problem, candidate, fold, seconds)
        predictions = cls.assemble(problem, candidate, {fold: fit}).predictions
        return None if should_stop((predictions, fit.seconds)) else fit
