"""A study on the loop: its trials as jobs, and its limits."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from fitsmith.runtime import Outcome, Workers, clock
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job, Loop, Proposer, StopReason
from fitsmith.runtime.progress import Progress
from fitsmith.study import views
from fitsmith.study.failures import Streak, TrialsFailed
from fitsmith.study.trial import Trial
from fitsmith.study.trial_store import TrialStore
from fitsmith.study.warn import warn

Brief = Callable[[Trial], Mapping[str, Any]]
TrialTimeout = float | Callable[[Trial], float | None] | None
FailureLimit = int | Literal["auto"] | None


class Limits(NamedTuple):
    """The arguments of `Study.run` of the same names."""

    n_trials: int | None
    timeout: float | None
    trial_timeout: TrialTimeout
    max_initial_failures: int | None
    max_repeated_failures: FailureLimit
    retries: int


def limit(name: str, value: Any, whole: bool = False) -> float:
    """A checked limit, infinite for None."""
    if value is None:
        return math.inf
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and value > 0):
        kind = "a positive integer" if whole else "a positive number of seconds"
        raise ValueError(f"{name} must be {kind} or None, got {value!r}")
    return value


class StudyRun(Proposer):
    """One run of a study. Stopping its `loop` or moving its `deadline` ends it from outside."""

    def __init__(
        self,
        store: TrialStore,
        limits: Limits,
        brief: Brief | None,
        notify: Callable[[Trial], None],
        verbose: bool,
        passes_trial: bool,
    ) -> None:
        self._max_configs = limit("n_trials", limits.n_trials, whole=True)
        budget = Budget(limit("timeout", limits.timeout), limits.n_trials)
        if not callable(limits.trial_timeout):
            limit("trial_timeout", limits.trial_timeout)
        if not (isinstance(limits.retries, int | Integral) and limits.retries >= 0):
            raise ValueError(f"retries must be an integer from 0 up, got {limits.retries!r}")
        self._patience = limit("max_initial_failures", limits.max_initial_failures, whole=True)
        self._store, self._limits = store, limits
        self._brief, self._notify, self._passes_trial = brief, notify, passes_trial
        self._streak = self._streak_so_far()
        self._retried: Counter[int] = Counter()
        self._progress = Progress(budget, verbose, "trial", lasting=True)
        self.loop, self.deadline = Loop(budget, self._progress), budget.started + budget.seconds
        self._running: set[int] = set()
        self._to_notify: list[Trial] = []

    def run(self, open_workers: Callable[[], Workers]) -> StopReason:
        store, loop = self._store, self.loop

        def may_end_early(reason: StopReason) -> bool:
            return reason == "interrupted" and store.best is not None

        if self._is_outage():  # which ended the last run, and was no fault of those configs
            for trial in self._streak.trials:
                store.requeue(trial.number, "failed")
            self._streak = self._streak_so_far()
        with self._progress:
            try:
                loop.supervise(partial(loop.run, self), open_workers, may_end_early, self._status)
            finally:
                for number in self._running:
                    store.requeue(number, "running")
                store.release()
                self._progress.show(self._status, at_once=True)
        if self._all_failed(ended=True):
            self._give_up()
        if loop.stop_reason == "failed":
            warn(self._streak.warning())
        return loop.stop_reason

    def ask(self) -> Job | None:
        if (trial := self._store.start(self._max_configs)) is None:
            return None
        self._running.add(trial.number)
        keywords, allowed = self._brief(trial) if self._brief else {}, self._limits.trial_timeout
        # The objective's own copy, whose config the worker decodes.
        copy = replace(trial, config={}, curve={}, _reporter=None) if self._passes_trial else None
        return Job(
            operator.call,
            (trial.point, trial.budget, keywords, copy),
            partial(self._finish, trial.number),
            allowed(trial) if callable(allowed) else allowed,
            partial(self._store.receive, trial.number) if copy else None,
        )

    def seconds_left(self) -> float:
        return self.deadline - clock.now()

    def why_done(self) -> StopReason:
        return "n_trials" if self._store.configs >= self._max_configs else "exhausted"

    def review(self) -> None:
        """Callbacks come once all results are stored, so one that raises loses none of them."""
        while self._to_notify:
            self._notify(self._to_notify.pop(0))
        if self._all_failed(ended=False) or self._is_outage():
            self.loop.stop("failed")

    def _finish(self, number: int, outcome: Outcome) -> None:
        if outcome.error and self._retried[number] < self._limits.retries:
            self._retried[number] += 1
            self._store.requeue(number, "running")
        else:
            self._to_notify.append(trial := self._store.finish(number, outcome, ran_here=True))
            self._streak.add(trial)
        self._running.remove(number)

    def _status(self) -> tuple[int, str]:
        store = self._store
        done = store.configs - sum(trial.parent is None for trial in store.unfinished.values())
        return done, views.status(store.best, store.goals, store.noisy)

    def _streak_so_far(self) -> Streak:
        self._store.refresh()
        if (longest := self._limits.max_repeated_failures) == "auto":
            streak = Streak(self._patience, adapts=True)
        else:
            streak = Streak(limit("max_repeated_failures", longest, whole=True), adapts=False)
        # A failure that the user added or told is known, and is no sign of an outage.
        known = {t for t in self._store.trials if t.state == "failed" and t.worker is None}
        finished = (t for t in self._store.trials if t.finished and t not in known)
        for trial in sorted(finished, key=lambda trial: trial.end or 0):
            streak.add(trial)
        return streak

    def _is_outage(self) -> bool:
        if not self._streak.is_outage:
            return False
        # The optimiser leaves for last the configs of a small space that it expects to fail.
        is_nearly_exhausted = (
            math.prod(self._store.space.cube.sizes.tolist()) < 2 * self._store.configs
        )
        return self._limits.max_repeated_failures != "auto" or not is_nearly_exhausted

    def _all_failed(self, ended: bool) -> bool:
        store = self._store
        if store.best or math.isinf(self._patience) or not store.trials:
            return False
        # Count the first trials to start, because failures tend to be quicker than successes.
        first = store.trials[: int(self._patience)]
        return (ended or len(first) == self._patience) and all(t.state == "failed" for t in first)

    def _give_up(self) -> None:
        """The objective is broken, so its trials are queued to run again once it is fixed."""
        failed = [trial for trial in self._store.trials if trial.state == "failed"]
        advice = "If so many failures are to be expected, raise max_initial_failures."
        error = TrialsFailed.of(failed, advice if self.loop.stop_reason == "failed" else "")
        for trial in failed:
            self._store.requeue(trial.number, "failed")
        raise error
