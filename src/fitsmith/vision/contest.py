"""The candidates so far: their jobs on the workers, their rows on the leaderboard, the leader."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from fitsmith.evaluation.blend import sharpen
from fitsmith.evaluation.calibration import fit_power
from fitsmith.evaluation.losses import SURE, standard_errors
from fitsmith.evaluation.metrics import Metric
from fitsmith.runtime import Outcome, Workers
from fitsmith.runtime.budget import Budget
from fitsmith.vision.data import Data
from fitsmith.vision.scoring import losses
from fitsmith.vision.training import Result

_GRACE = 0.04
"""The share of the budget by which a job on a cluster may be late before it is given up."""


class OutOfTime(Exception):
    """The workers did not answer within the budget."""


@dataclass
class Candidate:
    row: dict[str, Any]
    result: Result
    losses: np.ndarray = field(repr=False)
    """Of the validation rows that it was scored on."""

    @property
    def loss(self) -> float:
        return float(self.losses.mean()) + 1e-9

    def behind(self, other: "Candidate") -> float:
        """By how many standard errors, on the rows that both were scored on."""
        common = min(len(self.losses), len(other.losses))
        return standard_errors(self.losses[:common] - other.losses[:common])


class Contest:
    def __init__(
        self, data: Data, metric: Metric, budget: Budget, show: Callable[[int, str], None]
    ) -> None:
        self.data, self.metric, self.budget, self._show = data, metric, budget, show
        self.workers: Workers
        self.rows: list[dict[str, Any]] = []
        self.notices: list[str] = []
        self.leader: Candidate | None = None
        """What the fit would return if it ended now."""

    def enter(self, kind: str, change: str, parent: Candidate | None = None) -> dict[str, Any]:
        """A new row of the leaderboard."""
        row = {
            "model": f"{kind}_{len(self.rows) + 1}",
            "parent": parent and parent.row["model"],
            "change": change,
            "score": math.nan,
            "log_loss": math.nan,
            "weight": 0.0,
            "status": "unfinished",
            "network": None,
            "parameters": 0,
            "augmentation": None,
            "images": 0,
            "seconds": 0.0,
            "ended": self.budget.elapsed,
            "origin": kind,
            "error": None,
        }
        self.rows.append(row)
        return row

    def collect(self) -> list[Outcome]:
        deadline = time.perf_counter() + self.budget.left + _GRACE * self.budget.seconds
        while not (outcomes := self.workers.collect(min(1.0, self.budget.seconds / 100))):
            if time.perf_counter() > deadline:
                raise OutOfTime
        return outcomes

    def run(self, function: Callable[..., Any], *arguments: Any) -> Outcome:
        """One job, with no other beside it."""
        self.workers.submit(None, function, *arguments)
        return self.collect()[0]

    def record(self, row: dict[str, Any], outcome: Outcome) -> Candidate | None:
        """Fill in the row. There is a candidate if the job worked and scored its network."""
        row |= {"seconds": row["seconds"] + outcome.seconds, "ended": self.budget.elapsed}
        if outcome.error:
            row |= {"status": "failed", "error": outcome.error}
            return None
        result: Result = outcome.value
        candidate = None
        if result.chances is not None:
            candidate = Candidate(row, result, losses(self.data, result.chances))
            row |= {
                "score": self.score(result.chances),
                "log_loss": candidate.loss,
                "status": "scored",
                "network": result.run.network.describe(),
                "parameters": sum(each.numel() for each in result.run.network.parameters()),
                "augmentation": str(result.run.augmentation),
                "images": result.run.seen,
            }
        best = (self.leader.row if self.leader else row)["score"]
        self._show(len(self.rows), f"{self.metric.name} {best:.4g}; {row['change']}")
        return candidate

    def consider(self, candidate: Candidate) -> None:
        if self.leader is None or candidate.behind(self.leader) < 0:
            self.leader = candidate

    def is_surely_worse(self, candidate: Candidate, rival: Candidate) -> bool:
        """In log loss beyond doubt, and by the user's metric too, on the rows that they share.

        Longer training nearly always helps, so it takes this much evidence to throw it away.
        """
        common = min(len(candidate.losses), len(rival.losses))
        ours, theirs = (
            self.score(cast(np.ndarray, each.result.chances)[:common])
            for each in (candidate, rival)
        )
        scores_worse = ours < theirs if self.metric.greater_is_better else ours > theirs
        return candidate.behind(rival) > SURE and scores_worse

    def score(self, chances: np.ndarray) -> float:
        """The metric, with no threshold tuned."""
        y, weight = self.data.y[self.data.valid[: len(chances)]], np.ones(len(chances))
        if self.metric.takes == "labels":
            return self.metric.score(y, chances.argmax(axis=1), weight)
        return self.metric.score(y, sharpen(chances, fit_power(y, chances, weight)), weight)

    def rows_to_score(self, images: float) -> int:
        """After training on this many: enough to take about a twentieth as long."""
        return int(min(len(self.data.valid), max(200, images / 6)))
