"""What a fit may spend."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

from fitsmith.runtime import Workers, open_workers


@dataclass(frozen=True)
class Budget:
    """Seconds from its making, or a count of candidates and no clock at all."""

    seconds: float = math.inf
    n_models: int | None = None
    slots: int = 1
    """Jobs that can run at once."""
    scheduler: Any = None
    """The Dask cluster that has those slots, if they are not this machine's cores."""
    memory: float = math.inf
    """Bytes, for this process and its workers together."""
    started: float = field(default_factory=time.perf_counter)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed

    @property
    def core_seconds(self) -> float:
        return self.seconds * self.slots

    @property
    def spare_seconds(self) -> float:
        """For measuring the columns' importance, once the search is over."""
        return max(0.03 * self.elapsed, 0.3) if self.n_models else 0.025 * self.seconds

    def share_spent(self, n_tried: int) -> float:
        return n_tried / self.n_models if self.n_models else self.elapsed / self.seconds

    def workers(self, shared: Any, **options: bool) -> Workers:
        return open_workers(
            self.slots, shared, scheduler=self.scheduler, memory=self.memory, **options
        )
