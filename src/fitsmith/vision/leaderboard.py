"""The networks so far, and the one that leads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from fitsmith.evaluation.losses import SIGNIFICANT, standard_errors
from fitsmith.evaluation.metrics import Metric
from fitsmith.runtime import Outcome
from fitsmith.runtime.leaderboard import Entry
from fitsmith.runtime.loop import Loop
from fitsmith.vision.data import Data
from fitsmith.vision.training import Result

_GRACE = 0.04
"""The share of the budget by which a job on a cluster may be late before it is given up."""
_FEWEST_TO_SCORE, _IMAGES_PER_SCORED = 200, 6
"""Scoring is thrice as quick as training, so it takes about a twentieth of a trial's time."""


class OutOfTime(Exception):
    """The workers did not answer within the budget."""


@dataclass(eq=False)
class NetworkEntry(Entry):
    parent: str | None
    change: str
    score: float = math.nan
    loss: float = math.nan
    loss_name: str = "log_loss"
    network: str | None = None
    parameters: int = 0
    augmentation: str | None = None
    images: int = 0

    @property
    def name(self) -> str:
        return f"{self.origin}_{self.number}"

    def columns(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in ("parent", "change", "score")}
        own = "network", "parameters", "augmentation", "images"
        row |= {self.loss_name: self.loss} | {name: getattr(self, name) for name in own}
        return {"model": self.name, **row, "weight": 0.0, **super().columns()}


@dataclass
class ScoredNetwork:
    entry: NetworkEntry
    result: Result
    rows: np.ndarray = field(repr=False)
    """That it was scored on, without having trained on them."""
    losses: np.ndarray = field(repr=False)

    @property
    def predictions(self) -> np.ndarray:
        return cast(np.ndarray, self.result.predictions)

    @property
    def loss(self) -> float:
        return float(self.losses.mean()) + 1e-9

    def common(self, other: "ScoredNetwork") -> tuple[np.ndarray, np.ndarray]:
        """Where the rows that both were scored on are among its own, and among the other's."""
        return np.intersect1d(self.rows, other.rows, return_indices=True)[1:]

    def behind(self, other: "ScoredNetwork") -> float:
        """By how many standard errors, on those rows."""
        ours, theirs = self.common(other)
        return standard_errors(self.losses[ours] - other.losses[theirs])


class NetworkLeaderboard:
    def __init__(self, data: Data, metrics: list[Metric], loop: Loop) -> None:
        """`metrics` has one for each target. They differ only in their classes."""
        self.data, self.loop, self.budget = data, loop, loop.budget
        self.metrics, self.metric = metrics, metrics[0]
        self.entries: list[NetworkEntry] = []
        self.notices: list[str] = []
        self.leader: ScoredNetwork | None = None
        """What the fit would return if it ended now."""

    def enter(self, kind: str, change: str, parent: ScoredNetwork | None = None) -> NetworkEntry:
        number, descent = len(self.entries) + 1, parent.entry.name if parent else None
        entry = NetworkEntry(descent, change, number=number, origin=kind, ended=self.budget.elapsed)
        if self.data.outputs.task.is_regression:
            entry.loss_name = "relative_loss"
        self.entries.append(entry)
        return entry

    def seconds_left(self) -> float:
        """For waiting on a job. One in this process keeps to its seconds, and is never given up."""
        if self.budget.scheduler is None:
            return math.inf
        return self.budget.left + _GRACE * self.budget.seconds

    def run(self, function: Callable[..., Any], *arguments: Any) -> Outcome:
        """One job, with no other beside it."""
        if outcome := self.loop.run_one(function, *arguments, seconds_left=self.seconds_left):
            return outcome
        raise OutOfTime

    def record(self, entry: NetworkEntry, outcome: Outcome) -> ScoredNetwork | None:
        """Fill in the entry. None unless the job worked and scored its network."""
        entry.record(outcome, self.budget.elapsed)
        if outcome.error or outcome.value.predictions is None:
            return None
        scored = self.scored(entry, outcome.value)
        entry.status = "pruned" if outcome.pruned else "scored"
        return scored

    def scored(self, entry: NetworkEntry, result: Result) -> ScoredNetwork:
        data, run, predictions = self.data, result.run, cast(np.ndarray, result.predictions)
        rows = data.valid[: len(predictions)] if result.rows is None else result.rows
        scored = ScoredNetwork(entry, result, rows, data.outputs.losses(data.y[rows], predictions))
        entry.status, entry.score, entry.loss = "scored", self.score(scored), scored.loss
        entry.network, entry.augmentation = run.network.describe(), str(run.augmentation)
        entry.parameters = sum(each.numel() for each in run.network.parameters())
        entry.images = run.seen
        return scored

    def news(self) -> tuple[int, str]:
        if self.leader is None:
            return 0, ""
        best, latest = self.leader.entry.score, self.entries[-1].change
        return len(self.entries), f"best {self.metric.name} {best:.4g}; {latest}"

    def consider(self, candidate: ScoredNetwork) -> None:
        if self.leader is None or candidate.behind(self.leader) < 0:
            self.leader = candidate

    def is_surely_worse(self, candidate: ScoredNetwork, rival: ScoredNetwork) -> bool:
        """In log loss beyond doubt, and by the user's metric too, on the rows that they share.

        Longer training nearly always helps, so it takes this much evidence to throw it away.
        """
        ours, theirs = map(self.score, (candidate, rival), candidate.common(rival))
        scores_worse = ours < theirs if self.metric.greater_is_better else ours > theirs
        return candidate.behind(rival) > SIGNIFICANT and scores_worse

    def score(self, network: ScoredNetwork, at: np.ndarray | slice = slice(None)) -> float:
        y = self.data.y[network.rows[at]]
        return self.data.outputs.score(self.metrics, y, network.predictions[at])

    def rows_to_score(self, images: float) -> int:
        """After training on this many."""
        return int(min(len(self.data.valid), max(_FEWEST_TO_SCORE, images / _IMAGES_PER_SCORED)))
