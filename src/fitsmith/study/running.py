"""A study on the loop: its trials as jobs, and its limits."""

import inspect
import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from fitsmith.runtime import Outcome, Workers, clock
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job, Loop, Proposer, StopReason
from fitsmith.runtime.progress import Progress
from fitsmith.space import Space
from fitsmith.study.trial import Trial, read_result
from fitsmith.study.trial_store import TrialStore

Brief = Callable[[Trial], Mapping[str, Any]]
TrialTimeout = float | Callable[[Trial], float | None] | None


class TrialsFailed(RuntimeError):
    """No trial of the study has worked."""

    @classmethod
    def of(cls, failed: list[Trial], advice: str = "") -> "TrialsFailed":
        shown = next((trial for trial in failed if trial.traceback), failed[0])
        count = "The only trial" if len(failed) == 1 else f"All {len(failed)} trials"
        lines = [f"{count} failed. Trial {shown.number} ended with: {shown.error}"]
        lines += [f"Its config was {shown.config}", (shown.traceback or "").rstrip(), advice]
        return cls("\n".join(filter(None, lines)))


class UserObjective:
    """The user's function as a worker calls it: from a point to the loss and any extra values.

    The space is pickled with the function, so that an option that both refer to stays one object.
    """

    def __init__(self, function: Callable[..., Any], space: Space) -> None:
        if not callable(function):
            raise TypeError(f"the objective must be a function of a config, got {function!r}")
        self._function, self._space = function, space
        self._budget_by_name = False
        with suppress(ValueError):  # compiled functions may have no signature
            self._budget_by_name = "budget" in inspect.signature(function).parameters

    def __call__(
        self, point: np.ndarray, budget: float | None, keywords: Mapping[str, Any]
    ) -> tuple[float, dict | None]:
        config = self._space.decode(point)
        if budget is None:
            return read_result(self._function(config, **keywords))
        if self._budget_by_name:
            return read_result(self._function(config, budget=budget, **keywords))
        return read_result(self._function(config, budget, **keywords))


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
        n_trials: int | None,
        timeout: float | None,
        trial_timeout: TrialTimeout,
        max_initial_failures: int | None,
        brief: Brief | None,
        notify: Callable[[Trial], None],
        verbose: bool,
    ) -> None:
        self._max_configs = limit("n_trials", n_trials, whole=True)
        budget = Budget(limit("timeout", timeout), n_trials)
        if not callable(trial_timeout):
            limit("trial_timeout", trial_timeout)
        self._patience = limit("max_initial_failures", max_initial_failures, whole=True)
        self._store, self._trial_timeout = store, trial_timeout
        self._brief, self._notify = brief, notify
        self._progress = Progress(budget, verbose, "trial", lasting=True)
        self.loop, self.deadline = Loop(budget, self._progress), budget.started + budget.seconds
        self._running: set[int] = set()
        self._to_notify: list[Trial] = []

    def run(self, open_workers: Callable[[], Workers]) -> StopReason:
        store, loop = self._store, self.loop

        def may_end_early(reason: StopReason) -> bool:
            return reason == "interrupted" and store.best is not None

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
        return loop.stop_reason

    def ask(self) -> Job | None:
        if (trial := self._store.start(self._max_configs)) is None:
            return None
        self._running.add(trial.number)
        keywords, allowed = self._brief(trial) if self._brief else {}, self._trial_timeout
        return Job(
            operator.call,
            (trial.point, trial.budget, keywords),
            partial(self._finish, trial.number),
            allowed(trial) if callable(allowed) else allowed,
        )

    def seconds_left(self) -> float:
        return self.deadline - clock.now()

    def why_done(self) -> StopReason:
        return "n_trials" if self._store.configs >= self._max_configs else "exhausted"

    def review(self) -> None:
        """Callbacks come once all results are stored, so one that raises loses none of them."""
        while self._to_notify:
            self._notify(self._to_notify.pop(0))
        if self._all_failed(ended=False):
            self.loop.stop("failed")

    def _finish(self, number: int, outcome: Outcome) -> None:
        self._to_notify.append(self._store.finish(number, outcome, ran_here=True))
        self._running.remove(number)

    def _status(self) -> tuple[int, str]:
        store = self._store
        done = store.configs - sum(trial.parent is None for trial in store.unfinished.values())
        if (best := store.best) is None:
            return done, ""
        return done, f"best {best.loss:.6g}" + (
            f" at budget {best.budget:g}" if best.budget else ""
        )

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
