"""Keeps workers supplied with a study's trials until a limit is reached."""

import inspect
import math
import operator
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from fitsmith.runtime import Workers
from fitsmith.space import Space
from fitsmith.study.ledger import Ledger
from fitsmith.study.progress import Progress
from fitsmith.study.trial import Trial, read_result

_TICK = 1.0  # seconds between looks at the progress bar, a stop request and other processes' work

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


class Objective:
    """The user's function as a worker holds it. A point goes out; the loss and extras come back.

    The space travels with the function, so that an option is the very object that it refers to.
    """

    def __init__(self, function: Callable[..., Any], space: Space) -> None:
        if not callable(function):
            raise TypeError(f"the objective must be a function of a config, got {function!r}")
        self._function, self._space = function, space
        self._budget_by_name = False
        with suppress(ValueError):  # compiled functions may have no signature
            self._budget_by_name = "budget" in inspect.signature(function).parameters

    def __call__(
        self, point: np.ndarray, budget: float | None, notes: Mapping[str, Any]
    ) -> tuple[float, dict | None]:
        config = self._space.decode(point)
        if budget is None:
            return read_result(self._function(config, **notes))
        if self._budget_by_name:
            return read_result(self._function(config, budget=budget, **notes))
        return read_result(self._function(config, budget, **notes))


def limit(name: str, value: Any, whole: bool = False) -> float:
    """A checked limit, infinite for None."""
    if value is None:
        return math.inf
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and value > 0):
        kind = "a positive integer" if whole else "a positive number of seconds"
        raise ValueError(f"{name} must be {kind} or None, got {value!r}")
    return value


class Loop:
    """One run of a study. `stop_reason` or `deadline` may be set from outside to end it."""

    def __init__(
        self,
        ledger: Ledger,
        n_trials: int | None,
        timeout: float | None,
        trial_timeout: TrialTimeout,
        max_initial_failures: int | None,
        brief: Brief | None,
    ) -> None:
        self.stop_reason: str | None = None
        self.max_configs = limit("n_trials", n_trials, whole=True)
        self.timeout = limit("timeout", timeout)
        if not callable(trial_timeout):
            limit("trial_timeout", trial_timeout)
        self._patience = limit("max_initial_failures", max_initial_failures, whole=True)
        self._ledger, self._trial_timeout, self._brief = ledger, trial_timeout, brief
        self.deadline = time.perf_counter() + self.timeout
        self._running: set[int] = set()

    def run(self, workers: Workers, progress: Progress, notify: Callable[[Trial], None]) -> str:
        """Returns why it ended."""
        try:
            with workers:
                while not self.stop_reason:
                    self._step(workers, progress, notify)
        except KeyboardInterrupt:
            if self._ledger.best is None:
                raise
            self.stop_reason = "interrupted"
        finally:
            for number in self._running:
                self._ledger.hand_back(number, "running")
            self._ledger.rest()
            progress.close()
        if self._hopeless(ended=True):
            self._give_up()
        return self.stop_reason

    def _step(self, workers: Workers, progress: Progress, notify: Callable[[Trial], None]) -> None:
        ledger = self._ledger
        while workers.idle and time.perf_counter() < self.deadline:
            if (trial := ledger.start(self.max_configs)) is None:
                if not self._running:
                    self.stop_reason = (
                        "n_trials" if ledger.configs >= self.max_configs else "exhausted"
                    )
                    return
                break
            self._running.add(trial.number)
            notes = self._brief(trial) if self._brief else {}
            job, allowed = (operator.call, trial.point, trial.budget, notes), self._trial_timeout
            seconds = allowed(trial) if callable(allowed) else allowed
            workers.submit(trial.number, *job, time_limit=seconds)
        finished = []
        for outcome in workers.collect(min(_TICK, self.deadline - time.perf_counter())):
            finished.append(ledger.finish(outcome.key, outcome, ran_here=True))
            self._running.remove(outcome.key)
        progress.update()
        for trial in finished:
            notify(trial)
        if self._hopeless(ended=False):
            self.stop_reason = "failed"
        elif time.perf_counter() >= self.deadline:
            self.stop_reason = self.stop_reason or "timeout"

    def _hopeless(self, ended: bool) -> bool:
        ledger = self._ledger
        if ledger.best or math.isinf(self._patience) or not ledger.trials:
            return False
        # The first to start, not the first to end: failures tend to be quicker than successes.
        first = ledger.trials[: int(self._patience)]
        return (ended or len(first) == self._patience) and all(t.state == "failed" for t in first)

    def _give_up(self) -> None:
        """The fault is the objective's, so its configs get another turn once it is mended."""
        failed = [trial for trial in self._ledger.trials if trial.state == "failed"]
        advice = "If so many failures are to be expected, raise max_initial_failures."
        error = TrialsFailed.of(failed, advice if self.stop_reason == "failed" else "")
        for trial in failed:
            self._ledger.hand_back(trial.number, "failed")
        raise error
