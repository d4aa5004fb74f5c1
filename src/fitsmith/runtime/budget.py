"""What a fit may spend."""

import math
from dataclasses import dataclass, field
from typing import Any

from fitsmith.runtime import Workers, clock, count_slots, open_workers

# Enough to rank the leading columns, and too little to cost the search a candidate.
_SPARE_SHARE, _UNTIMED_SPARE_SHARE, _LEAST_SPARE_SECONDS = 0.025, 0.03, 0.3


@dataclass(frozen=True)
class Budget:
    """Seconds from its creation, or a count of candidates and no clock at all."""

    seconds: float = math.inf
    n_models: int | None = None
    slots: int = 1
    """Jobs that can run at once."""
    scheduler: Any = None
    """The Dask cluster that has those slots, if they are not this machine's cores."""
    memory: float = math.inf
    """Bytes, for this process and its workers together."""
    started: float = field(default_factory=clock.now)
    modules: tuple[str, ...] = ()
    """What the jobs import, which a cluster's workers keep loaded from one fit to the next."""

    @property
    def elapsed(self) -> float:
        return clock.now() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed

    @property
    def core_seconds(self) -> float:
        return self.seconds * self.slots

    @property
    def threads(self) -> int:
        """For work in this process, which has fewer cores than a cluster has slots."""
        return min(self.slots, count_slots(-1))

    @property
    def spare_seconds(self) -> float:
        """For measuring the columns' importance, once the search is over."""
        if self.n_models:
            return max(_UNTIMED_SPARE_SHARE * self.elapsed, _LEAST_SPARE_SECONDS)
        return _SPARE_SHARE * self.seconds

    def workers(self, shared: Any, **options: bool) -> Workers:
        return open_workers(
            self.slots,
            shared,
            scheduler=self.scheduler,
            memory=self.memory,
            modules=self.modules,
            **options,
        )
