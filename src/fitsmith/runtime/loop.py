"""A proposer suggests, a job scores, and this loop runs them against the clock."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from fitsmith.runtime.budget import Budget
from fitsmith.runtime.interface import ClusterError, Outcome, Pruner, Workers
from fitsmith.runtime.leaderboard import Entry
from fitsmith.runtime.progress import Progress, StatusSource

_TICK = 0.2  # the longest wait between looks at the progress bar and at a request to stop

StopReason = Literal[
    "timeout",
    "n_trials",
    "exhausted",
    "unaffordable",
    "converged",
    "stopped",
    "failed",
    "interrupted",
    "cluster_lost",
]


@dataclass(eq=False, slots=True)
class Job:
    """A call of `function(shared, *args)` on a worker, whose outcome goes to `on_end`.

    With a `pruner`, the function also gets `should_stop`, to call with its progress whenever it
    could stop. The pruner answers from the search's own process, so it knows every result so far.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    on_end: Callable[[Outcome], None]
    time_limit: float | None = None
    """Seconds after which it is killed, and fails."""
    pruner: Pruner | None = None
    entry: Entry | None = None
    """The row of the leaderboard that it counts towards."""
    _pruned: bool = field(default=False, init=False)

    def _should_stop(self, progress: Any) -> bool:
        self._pruned = bool(self.pruner and self.pruner(progress))
        return self._pruned


class Proposer(ABC):
    """What is particular to one search, or to one phase of it."""

    @abstractmethod
    def ask(self) -> Job | None:
        """A job for a free slot. None ends the run, unless other jobs are still running."""

    @abstractmethod
    def seconds_left(self) -> float:
        """Until the run must end. It may change as results come in."""

    def why_done(self) -> StopReason:
        """The stop reason, once `ask` has nothing more to suggest."""
        return "exhausted"

    def review(self) -> None:  # noqa: B027
        """Called after each wait, when every job that ended in it has been recorded."""


class JobQueue(Proposer):
    """Jobs that are all known in advance, started in order."""

    def __init__(
        self, jobs: Iterable[Job], seconds_left: Callable[[], float] = lambda: math.inf
    ) -> None:
        self._jobs, self._seconds_left = iter(jobs), seconds_left

    def ask(self) -> Job | None:
        return next(self._jobs, None)

    def seconds_left(self) -> float:
        return self._seconds_left()


class Loop:
    """Runs proposers, one after another, on one set of workers."""

    def __init__(self, budget: Budget, progress: Progress | None = None) -> None:
        self.budget, self._progress = budget, progress
        self.stop_reason: StopReason = "timeout"
        self.running: set[Job] = set()
        self.workers: Workers
        self._status: StatusSource | None = None
        self._requested: StopReason | None = None

    def supervise(
        self,
        search: Callable[[], StopReason],
        open_workers: Callable[[], Workers],
        may_end_early: Callable[[StopReason], bool],
        status: StatusSource | None = None,
    ) -> None:
        """Call `search`, which calls `run`, with workers that are closed however it ends.

        Ctrl-C or a lost cluster becomes the stop reason if `may_end_early` agrees, as it should
        when there is a result to keep. Otherwise the error is raised.
        """
        self._status = status
        try:
            with open_workers() as self.workers:
                self.stop_reason = search()
        except (KeyboardInterrupt, ClusterError) as error:
            self.stop_reason = "cluster_lost" if isinstance(error, ClusterError) else "interrupted"
            if not may_end_early(self.stop_reason):
                raise
            if isinstance(error, ClusterError):
                warnings.warn(str(error), stacklevel=4)
        finally:
            # Both refer to the search, whose data would otherwise wait for the garbage collector.
            self.running, self._status = set(), None

    def run(self, proposer: Proposer) -> StopReason:
        """Keep the slots busy. Jobs that outlast the run go on until cancelled or closed."""
        workers = self.workers
        while not self._requested and proposer.seconds_left() > 0:
            while workers.idle and (job := proposer.ask()):
                self._submit(job)
                if workers.idle and proposer.seconds_left() <= 0:  # proposing takes time too
                    break
            if not self.running:
                return proposer.why_done()
            for outcome in workers.collect(min(_TICK, proposer.seconds_left())):
                self._receive(outcome)
            if self._progress and self._status:
                self._progress.show(self._status)
            proposer.review()
        requested, self._requested = self._requested, None
        return requested or "timeout"

    def run_one(
        self, function: Callable[..., Any], *args: Any, seconds_left: Callable[[], float]
    ) -> Outcome | None:
        """For a step that the next depends on. None if the time ran out first."""
        outcomes: list[Outcome] = []
        self.run(JobQueue([Job(function, args, outcomes.append)], seconds_left))
        return outcomes[0] if outcomes else None

    def stop(self, reason: StopReason) -> None:
        """End the current run, without waiting for its jobs."""
        self._requested = reason

    def cancel(self, *jobs: Job) -> None:
        """Kill those that are running. Their `on_end` is not called."""
        for job in self.running.intersection(jobs):
            self.workers.cancel(job)
            self.running.remove(job)

    def _submit(self, job: Job) -> None:
        pruner = job._should_stop if job.pruner else None
        self.workers.submit(job, job.function, *job.args, time_limit=job.time_limit, pruner=pruner)
        self.running.add(job)

    def _receive(self, outcome: Outcome) -> None:
        job: Job = outcome.key
        if job in self.running:  # or it was cancelled as it ended
            self.running.remove(job)
            outcome.pruned = job._pruned
            if job.entry:
                job.entry.record(outcome, self.budget.elapsed)
            job.on_end(outcome)
