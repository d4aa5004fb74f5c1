"""One slot in the calling process: nothing is pickled, and a debugger works."""

from collections.abc import Hashable
from typing import Any

from fitsmith.runtime.interface import Outcome, Pruner, Work, Workers, perform


class InlineWorkers(Workers):
    """Runs the submitted job to its end during `collect`."""

    slots = 1

    def __init__(self, shared: Any) -> None:
        self._shared = shared
        self._jobs: dict[Hashable, tuple[Work, Pruner | None]] = {}

    def _start(
        self, key: Hashable, work: Work, time_limit: float | None, pruner: Pruner | None
    ) -> None:
        if time_limit is not None:
            raise ValueError("a job in the calling process cannot be given a time limit")
        self._jobs[key] = work, pruner

    def collect(self, timeout: float | None = None) -> list[Outcome]:
        if not self._jobs:
            return []
        key, (work, pruner) = self._jobs.popitem()
        outcome = perform(work, self._shared, pruner)
        outcome.key = key
        return [outcome]

    def cancel(self, key: Hashable) -> None:
        self._jobs.pop(key, None)

    def close(self) -> None:
        self._jobs.clear()
