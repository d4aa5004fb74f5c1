"""The rows, folds and features that all targets share, and each target's own view of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features import Features, Matrix, State, Supervision
from fitsmith.data.features.target_means import MAX_OUTPUTS
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.evaluation.scaling import Scaling
from fitsmith.evaluation.trend import Trend
from fitsmith.task import Task


@dataclass(frozen=True)
class GivenTarget:
    """One target, by row of the user's table."""

    name: str
    task: Task
    metric: Metric
    y: np.ndarray
    """Values or class codes, with NaN where one is missing."""
    trends: dict[int, Trend]


@dataclass(frozen=True)
class _JointSupervision(Supervision):
    """Its `y` is the columns to average."""

    def outputs(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.y[rows]


class JointProblem(Problem):
    """Its own `y` only stratifies the rows. Models are fitted to the `targets`."""

    def __init__(self, given: list[GivenTarget], *args: Any, **kwargs: Any) -> None:
        self.targets: list[TargetProblem] = []
        self._given = given
        super().__init__(*args, **kwargs)
        del self._given
        if unscored := [g.name for g, t in zip(given, self.targets, strict=True) if not t.folds]:
            raise ValueError(
                f"Target {unscored[0]!r} has too few values: no fold has some both to train on "
                "and to validate on. Leave it out."
            )
        exports: dict[frozenset[str], State] = {}
        for target in self.targets:
            target.features = cast(Features, _TargetFeatures(self, target.rows, exports))

    def _supervision(self, rows: np.ndarray, folds: list[int]) -> Supervision:
        self.targets = [TargetProblem(self, g, rows, folds) for g in self._given]
        standard = np.zeros((len(rows), len(self.targets)))
        for target, column in zip(self.targets, standard.T, strict=True):
            if len(y := target.detrended_y.astype(float)):
                column[target.rows] = Scaling.plain(y, target.weight).apply(y)
        if len(self.targets) > MAX_OUTPUTS:  # each output adds a feature for every key
            sizes, directions = np.linalg.eigh(standard.T @ standard / len(standard))
            standard = standard @ directions[:, -MAX_OUTPUTS:] / np.sqrt(sizes[-1] + 1e-12)
        return _JointSupervision(standard, self.task, self.weight, self.crossfit_folds)

    @property
    def lead(self) -> "TargetProblem":
        """The target that stands for them all where one is needed."""
        return max(self.targets, key=lambda target: (target.varies, len(target)))

    def share_limits(self) -> None:
        for target in self.targets:
            target.job_bytes = self.job_bytes


class TargetProblem(Problem):
    """The rows at which one target is known. Its folds are numbered as the joint problem's."""

    def __init__(
        self,
        joint: JointProblem,
        given: GivenTarget,
        given_rows: np.ndarray,
        given_folds: list[int],
    ) -> None:
        vars(self).update({k: v for k, v in vars(joint).items() if k not in ("targets", "_given")})
        known = ~np.isnan(given.y[given_rows])
        self.rows = np.flatnonzero(known)
        """Its rows' positions in the joint problem."""
        self.positions = np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)
        """The other way round, with -1 where it is missing."""
        self.task, self.metric = given.task, given.metric
        self.y = given.y[given_rows[known]].astype(float if given.task.is_regression else np.intp)
        self.varies = bool(len(self.y) and np.ptp(self.y))
        if not known.all():
            self.weight = joint.weight[known] / (joint.weight[known].mean() if known.any() else 1)
            self.crossfit_folds = joint.crossfit_folds[known]
            self.splits = [(self._own(train), self._own(valid)) for train, valid in joint.splits]
        self.folds = [fold for fold, split in enumerate(self.splits) if all(map(len, split))]
        """Those in which it has rows on both sides."""
        self.trends = {ALL_ROWS: given.trends[ALL_ROWS]}
        self.trends |= dict(enumerate(given.trends[fold] for fold in given_folds))
        self._joint, self._changes = joint, dict[int, np.ndarray | None]()
        self.detrended_y = self.detrended(slice(None), ALL_ROWS)
        has_scale = given.task.is_regression and known.any()
        self.scaling = Scaling.plain(self.detrended_y, self.weight) if has_scale else None

    def as_read(self, rows: np.ndarray) -> Table:
        return self._joint.as_read(self.rows[rows])

    def _change(self, rows: np.ndarray | slice, fold: int) -> np.ndarray | None:
        fold = fold if self.forward else ALL_ROWS  # shuffled folds share one trend
        if fold not in self._changes:
            self._changes[fold] = super()._change(self.rows, fold)
        return None if (change := self._changes[fold]) is None else change[rows]

    def _own(self, rows: np.ndarray) -> np.ndarray:
        positions = self.positions[rows]
        return positions[positions >= 0]


class _TargetFeatures:
    """The shared `Features`, addressed by one target's rows."""

    def __init__(
        self, joint: JointProblem, rows: np.ndarray, exports: dict[frozenset[str], State]
    ) -> None:
        self._features, self._rows, self._exports = joint.features, rows, exports
        self._train = {fold: joint.split(fold)[0] for fold in joint.trends}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._features, name)

    def matrix(self, recipe: str, fold: int, _: np.ndarray, rows: np.ndarray, *how: Any) -> Matrix:
        return self._features.matrix(recipe, fold, self._train[fold], self._rows[rows], *how)

    def relevance(self, recipe: str, fold: int, _: np.ndarray) -> np.ndarray:
        return self._features.relevance(recipe, fold, self._train[fold])

    def export(self, recipes: Iterable[str], rows: np.ndarray | None = None) -> State:
        if rows is not None:
            return self._features.export(recipes, self._rows[rows])
        if (key := frozenset(recipes)) not in self._exports:
            self._exports[key] = self._features.export(sorted(key))
        return self._exports[key]


def with_common_inputs(trends: list[Trend]) -> tuple[Trend, list[Trend]]:
    """Targets' trends that all show learners the same columns, after one that has no slopes."""
    spans: dict[int, Any] = {}
    for line in (line for trend in trends for line in trend.lines):
        span = spans.setdefault(line.column, replace(line, below=0.0, above=0.0, throughout=False))
        low, high = min(span.low, line.low), max(span.high, line.high)
        spans[line.column] = replace(span, low=low, high=high)
    common = Trend(list(spans.values()), sorted({at for trend in trends for at in trend.hidden}))

    def widened(trend: Trend) -> Trend:
        own = {line.column: line for line in trend.lines}
        lines = [replace(own.get(at, s), low=s.low, high=s.high) for at, s in spans.items()]
        return replace(trend, lines=lines, hidden=common.hidden)

    return common, list(map(widened, trends))
