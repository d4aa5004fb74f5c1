"""One candidate on one fold: the job that workers run."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.sparse import issparse

from fitsmith.data.features import TERM_RECIPES, State
from fitsmith.data.features.monotone import UNUSABLE
from fitsmith.data.features.screening import most_relevant
from fitsmith.data.privacy import coarse_each
from fitsmith.evaluation.bag import widen
from fitsmith.evaluation.blend import SMALLEST_PROBABILITY
from fitsmith.evaluation.losses import LOG, SQUARED, TrainingLoss
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.scaling import Scaling
from fitsmith.evaluation.splits import sample_rows
from fitsmith.learners import LEARNERS, EarlyStopping, Fold, Params
from fitsmith.learners.early_stopping import Checkpoint
from fitsmith.learners.objectives import Objective, Quantile
from fitsmith.runtime import clock
from fitsmith.runtime.threads import silence_warnings
from fitsmith.task import Task

_OWN_STOP_ROWS = 2000
"""From this many validation rows, early stopping on a fold's own rows is hardly optimistic."""
_MAX_CHECKPOINT_CELLS, _MAX_JOINT_CHECKPOINT_CELLS = 40_000, 500_000
"""With more predictions or slopes than this, keeping every checkpoint takes too much memory."""
_NO_ROWS = np.zeros(0, dtype=np.intp)
_FEWEST_ROWS = 500
"""A fit gets this many rows, however little memory there is."""
_LEAST_SHARE = 0.7
"""Of its time, which a trial on a sample gets however long its features took."""
_BYTES_PER_ROW = 70
"""The memory for a row's target, weight and position."""
_WIDE, _SPARSE_LEEWAY = 1.3, 5
"""Multiples of the column limit: from which screening pays, and what a sparse matrix may have."""
_MOST_COEFFICIENTS, _COUNTED_ROWS = 6_000_000, 10_000
"""Of a linear model. For more, it keeps the columns that are commonest among this many rows."""
_TOLERANCE, _LOG_LOSS_TOLERANCE = 1e-6, 1e-4
"""For early stopping: on a standardised target or the mean of several, and in one log loss."""


@dataclass(frozen=True)
class Candidate:
    """A learner with its settings.

    Parameters
    ----------
    learner : str
        The learner's name, such as "lightgbm".
    params : dict, optional
        The settings that differ from its defaults, its feature recipe among them.
    origin : str, default=""
        What proposed it, for the leaderboard.
    rows : int or None, default=None
        The size of the sample that it is fitted on. None is all the rows.
    """

    learner: str
    params: Params = field(default_factory=dict)
    origin: str = field(default="", compare=False)
    rows: int | None = field(default=None, compare=False)

    @property
    def is_baseline(self) -> bool:
        return self.learner == "constant"

    def targets(self, problem: Problem, rows: np.ndarray, fold: int) -> np.ndarray:
        """What it fits: the target without its trend, though the baseline stays a constant."""
        if self.is_baseline or problem.task.is_classification:
            return problem.y[rows]
        y = problem.detrended(rows, fold)
        # An earlier period's trend may take a row below where the logarithm starts.
        return np.maximum(y, problem.detrended_y.min()) if self.params.get("log_target") else y

    def settings(self) -> Params:
        return LEARNERS[self.learner].defaults() | self.params

    def without_extras(self) -> "Candidate":
        """Itself, or its stand-in if its learner is not in the default install."""
        stand_in = (
            LEARNERS[self.learner].stand_in(self.params) if self.learner in LEARNERS else None
        )
        return replace(self, learner=stand_in[0], params=stand_in[1]) if stand_in else self

    def training_loss(self, problem: Problem) -> TrainingLoss:
        """The one that its `loss` names, or else the metric's first."""
        ways = problem.metric.training_losses
        return ways.get(self.params.get("loss", "")) or next(iter(ways.values()))

    def scaling(self, problem: Problem) -> Scaling | None:
        if (scaling := problem.scaling) is None:
            return None
        y, weight = problem.training_targets
        y = y if self.is_baseline else problem.detrended_y
        training = self.training_loss(problem)
        if self.is_baseline:
            scaling = Scaling.plain(y, weight)
        if training.objective.log_link:
            scaling = Scaling.to_unit_mean(y, weight)
        elif training.scale != "plain":
            scaling = Scaling.of_logs(y, weight, float(training.scale == "log1p"))
        elif self.params.get("log_target"):
            scaling = Scaling.logarithmic(y, weight)
        loss = problem.metric.loss
        return scaling if loss == SQUARED else replace(scaling, floor=loss.floor(y, weight))


@dataclass
class FoldFit:
    shared: State
    checkpoints: list[Checkpoint]
    params: Params
    """As they were after any change made to finish in time."""
    seconds: float

    def checkpoint(self, position: int) -> Checkpoint:
        """The last one, if this fold stopped before that position."""
        return self.checkpoints[min(position, len(self.checkpoints) - 1)]

    def state(self, position: int) -> State:
        return self.shared | self.checkpoint(position).state


class FoldJob:
    """What a fit to one target and a fit to several share. Its clock starts when it is made."""

    def __init__(
        self, problem: Problem, candidate: Candidate, fold: int, n_targets: int = 1
    ) -> None:
        LEARNERS[candidate.learner].import_libraries()  # a new worker has yet to
        self._started = clock.now()
        self._problem, self._candidate, self._fold = problem, candidate, fold
        self._train, self.valid = problem.split(fold)
        self.used, self.weight, columns = _affordable(
            problem, candidate, fold, self._train, n_targets
        )
        self._columns, self._signs = _constrained(problem, candidate, fold, columns)

    def data(
        self,
        task: Task,
        objective: Objective,
        y: np.ndarray,
        y_valid: np.ndarray,
        weight_valid: np.ndarray,
    ) -> Fold:
        """With the features of the rows `used` and `valid`, whose targets these are."""
        problem, fold, columns = self._problem, self._fold, self._columns
        recipe = self._candidate.settings()["features"]
        n_categories = len(problem.table.cardinalities)
        return Fold(
            problem.features.matrix(recipe, fold, self._train, self.used, True, columns),
            y,
            self.weight / self.weight.mean(),
            problem.validation_matrix(recipe, fold, columns),
            y_valid,
            weight_valid,
            task=task,
            n_categories=n_categories if columns is None else int((columns < n_categories).sum()),
            objective=objective,
            seed=problem.seed_of(fold),
            monotone=self._signs,
        )

    def fit(
        self,
        learner: str,
        data: Fold,
        classes: np.ndarray,
        seconds: float,
        last_checkpoint: int | None,
    ) -> FoldFit:
        params, left = self._candidate.settings(), seconds - (clock.now() - self._started)
        if self._candidate.rows and self._candidate.origin != "grown":
            # A worker's first use of a recipe is slow, and must not decide a trial's rank.
            left = max(left, _LEAST_SHARE * seconds)
        is_one_log_loss = data.task.is_classification and not data.task.has_several_targets
        stopping = EarlyStopping(
            partial(_validation_loss, data) if len(self.valid) else None,
            left,
            keep_all=_keeps_every_checkpoint(data),
            last_checkpoint=last_checkpoint,
            tolerance=_LOG_LOSS_TOLERANCE if is_one_log_loss else _TOLERANCE,
        )
        with silence_warnings():
            shared = LEARNERS[learner].fit(data, params, stopping)
        if not stopping.checkpoints:
            raise FloatingPointError("the predictions are not finite")
        shared |= {"learner": learner, "classes": classes, "rows": len(self.used)}
        shared |= {
            "fold": self._fold,
            "offered": len(self._train),
            "columns": None if learner == "constant" else self._columns,
        }
        return FoldFit(shared, stopping.checkpoints, params, clock.now() - self._started)


def fit_fold(
    problem: Problem,
    candidate: Candidate,
    fold: int,
    seconds: float = math.inf,
    last_checkpoint: int | None = None,
) -> FoldFit:
    """Fit in about `seconds` at most. A refit cannot stop early, so it takes `last_checkpoint`."""
    job = FoldJob(problem, candidate, fold)
    used, valid = job.used, job.valid
    y, y_valid = (candidate.targets(problem, rows, fold) for rows in (used, valid))
    scaling = candidate.scaling(problem)
    training = candidate.training_loss(problem)
    if scaling and isinstance(training.objective, Quantile):  # a quantile is some row's target
        y = coarse_each(y)
    if scaling and candidate.is_baseline:  # the baseline is the metric's best constant
        y = np.full(len(y), problem.metric.loss.best_constant(y, job.weight))
    job.weight = training.weights(problem.y[used], job.weight)
    weight_valid = training.weights(problem.y[valid], problem.weight[valid]) / job.weight.mean()
    if scaling:
        present, y, y_valid = _NO_ROWS, scaling.apply(y), scaling.apply(y_valid)
    else:  # learners see only the classes that their rows have
        present = np.flatnonzero(np.bincount(y))
        weight_valid = weight_valid * np.isin(y_valid, present)
        y, y_valid = (present.searchsorted(a).clip(max=len(present) - 1) for a in (y, y_valid))
    task = problem.task if scaling else Task.classification(len(present))
    data = job.data(task, training.objective, y, y_valid, weight_valid)
    learner = candidate.learner if has_something_to_learn(data) else "constant"
    fit = job.fit(learner, data, present, seconds, last_checkpoint)
    for checkpoint in fit.checkpoints if len(valid) else []:
        checkpoint.predictions = widen(checkpoint.predictions, fit.shared, problem.task.n_classes)
    return fit


def _affordable(
    problem: Problem, candidate: Candidate, fold: int, train: np.ndarray, targets: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The training rows to use, their weights, and the columns if not all of them."""
    learner, recipe = LEARNERS[candidate.learner], candidate.settings()["features"]
    if candidate.is_baseline:
        return train, problem.weight[train], _NO_ROWS
    some, columns = problem.features.matrix(recipe, fold, train, train[:32], False), None
    limit = problem.max_columns * (_SPARSE_LEEWAY if issparse(some) else 1)
    is_linear = recipe == "sparse" or recipe in TERM_RECIPES
    most = _MOST_COEFFICIENTS // (problem.task.n_outputs * targets)
    if is_linear and issparse(some) and some.shape[1] > most:
        used = problem.features.matrix(recipe, fold, train, train[:_COUNTED_ROWS], False).indices
        columns = most_relevant(np.bincount(used, minlength=some.shape[1]), most, False)
    elif not is_linear and candidate.learner != "scikit" and some.shape[1] > _WIDE * limit:
        scores = problem.features.relevance(recipe, fold, train)
        columns = most_relevant(scores, limit, learner.needs_few_columns)
        some = some[:, columns]
    row_bytes = (12 if issparse(some) else 4) * some.size / some.shape[0] * learner.copies
    row_bytes += _BYTES_PER_ROW + learner.bytes_per_output * problem.task.n_outputs * targets
    count = min(candidate.rows or math.inf, learner.most_rows, problem.job_bytes / row_bytes)
    if count >= len(train):
        return train, problem.weight[train], columns
    # The rows are in no order, and the learners that take few of them rely on that.
    kept, factors = sample_rows(problem.y[train], problem.task, max(int(count), _FEWEST_ROWS))
    return train[kept], problem.weight[train[kept]] * factors, columns


def _constrained(
    problem: Problem, candidate: Candidate, fold: int, columns: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Those of the columns that monotonic constraints allow, and their signs if any has one."""
    recipe, train = candidate.settings()["features"], problem.split(fold)[0]
    if candidate.is_baseline or (signs := problem.features.signs(recipe, fold, train)) is None:
        return columns, None
    if len(unusable := np.flatnonzero(signs == UNUSABLE)):
        columns = np.setdiff1d(np.arange(len(signs)) if columns is None else columns, unusable)
    signs = signs if columns is None else signs[columns]
    return columns, signs if signs.any() else None


def _keeps_every_checkpoint(fold: Fold) -> bool:
    rows, task = len(fold.y_valid), fold.task
    if task.has_several_targets:  # they stop together, at a checkpoint that is chosen later
        return max(rows, fold.x.shape[1]) * task.n_targets < _MAX_JOINT_CHECKPOINT_CELLS
    return rows < _OWN_STOP_ROWS and rows * task.n_classes < _MAX_CHECKPOINT_CELLS


def label_losses(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The log loss of each cell, given the probability that it is 1."""
    of_truth = np.where(y == 1, probabilities, 1 - probabilities)
    return -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY))


def _validation_loss(fold: Fold, predictions: np.ndarray) -> float:
    y, task = fold.y_valid, fold.task
    if task.is_regression:
        losses = fold.objective.by_row(y, predictions)
    else:
        losses = (label_losses if task.has_several_targets else LOG.by_row)(y, predictions)
    if task.has_several_targets:
        losses = np.where(np.isnan(y), 0, losses).mean(axis=1)
    return float(losses @ fold.weight_valid / max(fold.weight_valid.sum(), 1e-300))


def has_something_to_learn(fold: Fold) -> bool:
    """Whether every target varies, and the rows do too."""
    x = fold.x
    if x.shape[1] == 0 or not np.all(np.fmax.reduce(fold.y) > np.fmin.reduce(fold.y)):
        return False
    if not isinstance(x, np.ndarray):
        return True
    some = np.nan_to_num(x[:5000], nan=np.inf)
    return bool((some != some[0]).any())
