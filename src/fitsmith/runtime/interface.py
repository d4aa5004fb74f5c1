"""What a search may ask of workers, wherever they run."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from fitsmith.runtime import clock

TIMED_OUT = "timed out"
"""The error of a job that was killed at its time limit."""
Work = tuple[Callable[..., Any], tuple[Any, ...], bool]
"""A function, its arguments after the shared data, and whether it reports its progress."""
Pruner = Callable[[Any], bool]
"""Is given the progress that a running job reports, and says whether the job should stop."""


class ClusterError(ConnectionError):
    """A cluster cannot run jobs, or no longer can."""

    study: Any = None
    """The study that was running, with every trial that had finished."""


@dataclass(slots=True)
class Outcome:
    """How a job ended: with a `value`, or with an `error` of one line."""

    key: Any = None
    value: Any = None
    error: str | None = None
    traceback: str | None = None
    seconds: float = 0.0
    worker: int = 0
    dask_worker: str | None = None
    """On a cluster, the address of the Dask worker that has the slot numbered `worker`."""
    crashed: bool = False
    """Whether the job's process died without answering."""
    pruned: bool = False
    """Whether the job was told to stop. Its `value` is then whatever it had to show so far."""

    @classmethod
    def of_crash(cls, cause: str, seconds: float) -> Self:
        return cls(error=f"worker died ({cause})", seconds=seconds, crashed=True)

    @classmethod
    def of_exception(cls, error: BaseException) -> Self:
        message = " ".join(str(error).split())
        return cls(
            error=f"{type(error).__name__}: {message}" if message else type(error).__name__,
            traceback="".join(traceback.format_exception(error)),
        )


def describe_exit(code: int) -> str:
    return f"signal {-code}" if code < 0 else f"exit code {code}"


def attempt(function: Callable[..., Any], *args: Any) -> Outcome:
    """Call and time a function, turning its exception into an outcome."""
    start = clock.now()
    try:
        outcome = Outcome(value=function(*args))
    except Exception as error:
        # The traceback starts at the job: this frame tells its author nothing.
        below = error.__traceback__ and error.__traceback__.tb_next
        outcome = Outcome.of_exception(error.with_traceback(below))
    outcome.seconds = clock.now() - start
    return outcome


def perform(work: Work, shared: Any, should_stop: Pruner | None) -> Outcome:
    function, args, reports = work
    if reports:
        function = partial(function, should_stop=should_stop)
    return attempt(function, shared, *args)


class Workers(ABC):
    """Slots that each run one job at a time. A job that is not cancelled has one outcome."""

    slots: int
    """A cluster's may change in `collect` and `cancel`, but never to 0 or below the jobs held."""
    _jobs: Sized

    @property
    def idle(self) -> int:
        """How many more jobs can be submitted now."""
        return self.slots - len(self._jobs)

    def submit(
        self,
        key: Hashable,
        function: Callable[..., Any],
        *args: Any,
        time_limit: float | None = None,
        pruner: Pruner | None = None,
    ) -> None:
        """Run `function(shared, *args)` in a free slot. Start-up has a limit of its own.

        With a `pruner`, the function also gets the keyword `should_stop`. Calling that with some
        progress waits for `pruner(progress)`, which runs in the caller's thread during `collect`.
        """
        if not self.idle:
            raise RuntimeError("no slot is free: collect an outcome first")
        self._start(key, (function, args, pruner is not None), time_limit, pruner)

    @abstractmethod
    def _start(
        self, key: Hashable, work: Work, time_limit: float | None, pruner: Pruner | None
    ) -> None:
        """Add it to `_jobs`. A slot is free."""

    @abstractmethod
    def collect(self, timeout: float | None = None) -> list[Outcome]:
        """Wait until some job ends. Empty if `timeout` passes first, or if nothing is running.

        Time limits are enforced here, so a caller should not stay away for long. Once a
        cluster is lost and every finished job has been collected, this raises `ClusterError`.
        """

    @abstractmethod
    def cancel(self, key: Hashable) -> None:
        """Stop a job and free its slot. An unknown key is ignored: the job may just have ended."""

    @abstractmethod
    def close(self) -> None:
        """Stop every job and worker at once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
