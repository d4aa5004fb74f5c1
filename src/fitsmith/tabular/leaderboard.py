"""The candidates so far: their record, and the best blend of those that finished."""

import time
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fitsmith.data.features import State
from fitsmith.evaluation.ensemble import Ensembler
from fitsmith.evaluation.fitting import Candidate, FoldFit
from fitsmith.evaluation.losses import standard_errors
from fitsmith.evaluation.out_of_fold import Scored
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime.leaderboard import Entry
from fitsmith.tabular.latency import LatencyLimit

_MAX_KEPT = 24
"""Finished candidates whose models stay in memory. More would only overfit the blend."""
_NEWCOMER_WEIGHT = 0.15
"""About what a useful member gets. A first fold is tried in the blend with this weight."""
_PATIENCE, _LEAST_GAIN = 40, 5e-4
"""After this many candidates with a smaller relative gain, more would only fit noise."""
_PERFECT_LOG_LOSS, _PERFECT_SQUARED_ERROR = 1e-3, 1e-7
"""Of the baseline's. No user could tell a better blend from this one."""
_FEWEST_IN_A_PERFECT_BLEND = 3
"""One lucky candidate must not end the search."""
_RECORD_SECONDS, _CLOSING_BLENDS, _CELL_SECONDS = 0.12, 5, 1e-8
"""What the closing steps take: a fixed time, the cross-fitted blends, and each prediction."""


@dataclass(eq=False)
class TableEntry(Entry):
    """One candidate's way through the search."""

    candidate: Candidate
    allowance: float | None = None
    """Seconds for its job, if those were settled when it was proposed."""
    waiting: list[int] = field(default_factory=list)
    """Folds not yet started."""
    fits: dict[int, FoldFit] = field(default_factory=dict)
    racing: bool = False
    """Whether its other folds wait for the pruner's answer on its first."""
    loss: float = np.nan
    score: float = np.nan
    sample: int | None = None
    """How many rows its models were fitted on, if that was not all of a fold's."""
    scored: Scored | None = None
    refit: tuple[State, float] | None = None
    """A model fitted on all rows, and its share of the bag."""


class Leaderboard:
    def __init__(
        self,
        problem: Problem,
        folds: list[int],
        spare_seconds: float,
        limit: LatencyLimit | None = None,
    ) -> None:
        self.limit = limit
        self._fixed_seconds = _RECORD_SECONDS + spare_seconds + problem.features.export_seconds
        self.ensembler = Ensembler(problem, folds)
        self.kept: list[TableEntry] = []
        self.weights = np.zeros(0)
        self.losses: list[float] = []
        """The blend's, after each finished candidate."""
        self._perfect = (
            _PERFECT_LOG_LOSS if problem.task.is_classification else _PERFECT_SQUARED_ERROR
        )
        self._reduced: dict[int, np.ndarray] = {}
        self._blend = np.zeros(0, dtype=np.float32)
        self._blend_seconds = 0.0
        self._metric_seconds: float | None = None

    def add(self, entry: TableEntry, scored: Scored) -> None:
        reduced = self.ensembler.reduce(scored.predictions)
        entry.scored, entry.loss = scored, self.ensembler.loss(reduced)
        state = scored.bag.states[-1]
        entry.sample = state["rows"] if state["rows"] < state["offered"] else None
        is_baseline = entry.candidate.origin == "baseline"
        score = self.ensembler.baseline_score if is_baseline else self.ensembler.score
        entry.score = score(scored.predictions)
        if self._metric_seconds is None:
            self._metric_seconds = self.ensembler.metric_seconds(scored.predictions)
        self._reduced[entry.number] = reduced
        if self.limit and not is_baseline:
            self.limit.add(entry.number, scored)
        started = time.process_time()
        # In order of proposal, so that the blend does not depend on which worker was quicker.
        kept = sorted([*self.kept, entry], key=lambda each: each.number)
        stack = np.array([self._reduced[each.number] for each in kept])
        may_join = self.limit.may_join([each.number for each in kept]) if self.limit else None
        weights = self.ensembler.quick_weights(stack, may_join=may_join)
        self._blend = weights.astype(np.float32) @ stack
        self.losses.append(self.ensembler.loss(self._blend))
        if len(kept) > _MAX_KEPT:
            worst = max(np.flatnonzero(weights == 0), key=lambda i: kept[i].loss * (i > 0))
            evicted, weights = kept.pop(worst), np.delete(weights, worst)
            evicted.scored = None
            del self._reduced[evicted.number]
        self.kept, self.weights = kept, weights
        self._blend_seconds = (
            time.process_time()
            - started
            + _CELL_SECONDS * scored.predictions.size * (3 + np.count_nonzero(weights))
        )

    def forecast(self, first_fold: np.ndarray) -> tuple[float, float]:
        """From its first fold, a candidate's gain to the blend in standard errors, and its loss."""
        rows = slice(len(first_fold))
        new, blend = self.ensembler.reduce(first_fold, rows), self._blend[rows]
        penalty, weight = partial(self.ensembler.penalty, rows=rows), self.ensembler.weight[rows]
        gains = weight * (penalty(blend) - penalty(blend + _NEWCOMER_WEIGHT * (new - blend)))
        ratio = (weight @ penalty(new)) / max(weight @ penalty(blend), 1e-12)
        return standard_errors(gains), ratio * self.losses[-1]

    def members(self) -> list[tuple[TableEntry, float]]:
        """Those with weight, the heaviest first."""
        pairs = [(entry, float(w)) for entry, w in zip(self.kept, self.weights, strict=True) if w]
        return sorted(pairs, key=lambda pair: -pair[1])

    @property
    def has_model(self) -> bool:
        """Whether any candidate but the baseline has finished."""
        return len(self.kept) > 1

    @property
    def closing_seconds(self) -> float:
        """What the final blend, its cross-fitting and the record will take."""
        return (
            self._fixed_seconds
            + _CLOSING_BLENDS * self._blend_seconds
            + (self._metric_seconds or 0.0)
        )

    def has_converged(self, n_tried: int) -> bool:
        """Whether the blend is all but perfect, or has stood still for half of the search."""
        is_perfect = self.losses[-1] < self._perfect * self.losses[0]
        if is_perfect and len(self.losses) > _FEWEST_IN_A_PERFECT_BLEND:
            return True
        halfway = self.losses[len(self.losses) // 2]
        return n_tried >= 2 * _PATIENCE and self.losses[-1] >= halfway * (1 - _LEAST_GAIN)
