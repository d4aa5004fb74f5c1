"""One candidate on one fold: the job that workers run."""

import math
import time
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fitsmith.evaluation.bag import widen
from fitsmith.evaluation.losses import ABSOLUTE
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.scaling import Scaling
from fitsmith.learners import LEARNERS, Fold, Params, Watch
from fitsmith.learners.base import Stage
from fitsmith.tables.features import State

ALL_ROWS = -1
"""The fold of a refit."""
_OWN_STOP_ROWS = 2000
"""From this many validation rows, a fold picks its own stage with no optimism to speak of."""
_MAX_STAGE_CELLS = 40_000


@dataclass(frozen=True)
class Candidate:
    """A learner with its settings, its feature recipe among them."""

    learner: str
    params: Params = field(default_factory=dict)
    origin: str = field(default="", compare=False)

    def settings(self) -> Params:
        return LEARNERS[self.learner].defaults() | self.params

    def scaling(self, problem: Problem) -> Scaling | None:
        if problem.scaling and self.params.get("log_target"):
            return Scaling.logarithmic(problem.y, problem.weight)
        return problem.scaling


@dataclass
class FoldFit:
    shared: State
    stages: list[Stage]
    params: Params
    """As they were after any change made to finish in time."""
    seconds: float

    def state(self, position: int) -> State:
        return self.shared | self.stages[min(position, len(self.stages) - 1)].state


def fit_fold(
    problem: Problem,
    candidate: Candidate,
    fold: int,
    seconds: float = math.inf,
    last_stage: int | None = None,
) -> FoldFit:
    """Fit in about `seconds` at most. A refit has nothing to stop on, so it takes `last_stage`."""
    started = time.monotonic()
    params = candidate.settings()
    everything = np.arange(len(problem))
    train, valid = (everything, everything[:0]) if fold == ALL_ROWS else problem.splits[fold]
    x, x_valid = problem.features.split(params["features"], fold, train, valid)
    scaling = candidate.scaling(problem)
    y = scaling.apply(problem.y) if scaling else problem.y
    # Learners see only the classes that their rows have.
    present = np.zeros(0, int) if scaling else np.unique(y[train])
    codes = y if scaling else np.searchsorted(present, y).clip(max=len(present) - 1)
    weight = problem.weight / problem.weight[train].mean()
    data = Fold(
        x,
        codes[train],
        weight[train],
        x_valid,
        codes[valid],
        weight[valid] * (1 if scaling else np.isin(y[valid], present)),
        n_classes=len(present),
        n_categories=problem.features.n_categories,
        median=problem.metric.loss == ABSOLUTE,
        seed=(problem.seed + 7919 * (fold + 1)) % 2**31,
    )
    watch = Watch(
        partial(_validation_loss, problem, data) if len(valid) else None,
        seconds - (time.monotonic() - started),
        keep_all=len(valid) < _OWN_STOP_ROWS and len(valid) * len(present) < _MAX_STAGE_CELLS,
        last_stage=last_stage,
        negligible=1e-6 if scaling else 1e-4,
    )
    learner = candidate.learner if _has_something_to_learn(data) else "constant"
    with warnings.catch_warnings(action="ignore"):
        shared = LEARNERS[learner].fit(data, params, watch)
    if not watch.stages:
        raise FloatingPointError("the predictions are not finite")
    shared |= {"learner": learner, "classes": present, "rows": len(train)}
    for stage in watch.stages if len(valid) else []:
        stage.predictions = widen(stage.predictions, shared, problem.n_classes)
    return FoldFit(shared, watch.stages, params, time.monotonic() - started)


def _validation_loss(problem: Problem, fold: Fold, predictions: np.ndarray) -> float:
    by_row = problem.metric.loss.by_row(fold.y_valid, predictions)
    return float(by_row @ fold.weight_valid / max(fold.weight_valid.sum(), 1e-300))


def _has_something_to_learn(fold: Fold) -> bool:
    if fold.x.shape[1] == 0 or np.ptp(fold.y) == 0:
        return False
    if not isinstance(fold.x, np.ndarray):
        return True
    some = np.nan_to_num(fold.x[:5000], nan=np.inf)
    return bool((some != some[0]).any())
