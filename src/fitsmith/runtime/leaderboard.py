"""The part of a leaderboard that every search has."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from fitsmith.runtime.interface import Outcome

Status = Literal["unfinished", "scored", "pruned", "failed", "too slow", "no score"]


@dataclass(eq=False, kw_only=True)
class Entry:
    """One candidate's row. The loop fills in what its jobs cost, and whether they were cut off."""

    number: int
    origin: str
    """How the candidate was arrived at."""
    status: Status = "unfinished"
    seconds: float = 0.0
    ended: float = math.nan
    """Seconds into the fit."""
    error: str | None = None

    def record(self, outcome: Outcome, elapsed: float) -> None:
        self.seconds += outcome.seconds
        self.ended = elapsed
        if outcome.error:
            self.status, self.error = "failed", outcome.error
        elif outcome.pruned:
            self.status = "pruned"

    def columns(self) -> dict[str, Any]:
        names = "status", "seconds", "ended", "origin", "error"
        return {name: getattr(self, name) for name in names}
