"""Decides from a running trial's learning curve whether it can still be among the best."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from fitsmith.space import Space
from fitsmith.study.goals import Goals
from fitsmith.study.median_pruner import MedianPruner
from fitsmith.study.sampler import point_key
from fitsmith.study.trial import Trial

Pruner: TypeAlias = Callable[[Trial, list[Trial]], bool]
PrunerSpec: TypeAlias = Literal["auto", "median"] | Pruner | None


_MIN_REFERENCES = 2  # complete curves: one does not show whether trials differ in length
_MIN_REPORTS = 4  # the fewest that show a trend, its bend and its noise
_GRACE = 0.1  # of the steps: earlier forecasts cost more good trials than they save
_NEARLY_DONE = 0.8  # of the steps, after which a result is worth more than the saving
_TAIL = 0.5  # of a logarithmic tail: with less, real curves that would win are often pruned
_BEHIND = 2.0  # standard deviations, since a trial is looked at many times
_STRETCH = 8.0  # times the longest trial's steps, which one may need if their lengths vary
_NEIGHBOURS = 4  # trials from which an objective that is not reported is estimated
_RECENT = 64  # complete trials are compared, which bounds the cost
# The last three quarters of a curve, as shares of its length.
_WINDOWS = np.linspace(0.25, 1, 25)[1:].reshape(3, -1)


def make_pruner(pruner: PrunerSpec, space: Space, goals: Goals, noisy: bool) -> Pruner | None:
    if pruner is None or callable(pruner):
        return pruner
    if pruner == "median":
        return MedianPruner(goals)
    if pruner != "auto":
        raise ValueError(
            "pruner must be 'auto', 'median', None or a function of the running trial and the "
            f"complete ones; got {pruner!r}"
        )
    return ForecastPruner(space, goals, noisy)


class _Curve:
    """One objective's losses by step, with steps counted from just before the first report."""

    def __init__(self, steps: np.ndarray, losses: np.ndarray) -> None:
        self.steps, self.losses = steps - 2 * steps[0] + steps[1], losses
        self.length = float(self.steps[-1])

    @classmethod
    def of_each_objective(cls, trial: Trial, goals: Goals) -> list["_Curve | None"]:
        steps, losses = goals.curve(trial.curve)
        return [
            cls(steps[known], column[known]) if known.sum() >= _MIN_REPORTS else None
            for column, known in zip(losses.T, np.isfinite(losses.T), strict=True)
        ]

    def at(self, step: float) -> float:
        return float(np.interp(step, self.steps, self.losses))

    @cached_property
    def noise(self) -> float:
        """The standard deviation of a recent report around the trend."""
        recent = self.losses[min(len(self.losses) // 2, len(self.losses) - _MIN_REPORTS) :]
        return float(np.abs(np.diff(recent, 3)).mean()) / 3.6  # that of unit Gaussian noise

    def forecast(self, step: float, horizon: float, doubt: float = 0.0) -> float:
        """The loss at `horizon`, if the gains up to `step` go on shrinking at the same rate.

        A slow starter's gains have not begun to shrink, so its forecast is a straight line.
        """
        first, second, third = np.interp(_WINDOWS * step, self.steps, self.losses).mean(axis=1)
        earlier, later = first - second, second - third + doubt
        if later <= 0:
            return third
        windows, rate = (horizon - step) / (step / 4) + 0.5, later / max(earlier, later)
        return third - later * (windows if rate == 1 else rate * (1 - rate**windows) / (1 - rate))

    def long_tail(self, horizon: float) -> float:
        """The loss at `horizon`, if each doubling of the steps keeps a share of the latest gain."""
        steps = _WINDOWS[1:] * self.length
        before, now = np.interp(steps, self.steps, self.losses).mean(axis=1)
        then, latest = steps.mean(axis=1)
        return now - _TAIL * (before - now) * math.log(horizon / latest) / math.log(latest / then)


class _Reference:
    """A complete trial. `finals` has what it reached on each objective, in its curves' unit."""

    def __init__(self, trial: Trial, goals: Goals) -> None:
        self.trial, self.curves = trial, _Curve.of_each_objective(trial, goals)
        self.results = goals.losses(trial.loss, trial.values)
        self.finals, self.keeps_best = self.results.copy(), False
        for column, curve in enumerate(self.curves):
            if curve is not None:
                lowest, last = curve.losses.min(), curve.losses[-1]
                keeps_best = lowest < last and math.isclose(
                    lowest, self.results[column], rel_tol=1e-5
                )
                self.finals[column] = lowest if keeps_best else last
                self.keeps_best |= keeps_best


class _References:
    """The complete trials of one budget that have curves."""

    def __init__(self) -> None:
        self.all: list[_Reference] = []
        self.front: list[_Reference] = []
        self.lengths: list[float] = []
        self.keeps_best = False
        """Whether a result is the best point of its curve, and not the last."""
        self.agrees = True
        """Whether the curves tend to rank the trials as their results do."""

    def add(self, new: _Reference) -> None:
        self.all.append(new)
        self.keeps_best |= new.keeps_best
        insort(self.lengths, max(curve.length for curve in new.curves if curve))
        if new.trial.feasible and not any((old.results <= new.results).all() for old in self.front):
            self.front = [old for old in self.front if (old.results < new.results).any()] + [new]
        recent = self.all[-_RECENT:]
        finals, results = (
            np.array([r.finals for r in recent]),
            np.array([r.results for r in recent]),
        )
        concordance = np.sign(finals[:, None] - finals) * np.sign(results[:, None] - results)
        self.agrees = bool((concordance.sum(axis=(0, 1)) >= 0).all())

    def horizon(self, step: float) -> float:
        """The step at which a trial may end. Where lengths vary, a slow one may take far longer."""
        shortest, longest = self.lengths[0], self.lengths[-1]
        if shortest == longest and step <= longest:
            return longest
        return max(longest, step) * _STRETCH


class ForecastPruner:
    """Prunes a trial once a complete one beats even a hopeful forecast of where it will end."""

    def __init__(self, space: Space, goals: Goals, noisy: bool) -> None:
        self._cube, self._goals, self._noisy = space.cube, goals, noisy
        self._by_budget: dict[float | None, _References] = defaultdict(_References)
        self._completed: set[tuple[bytes, float | None]] = set()
        self._seen = 0

    def __call__(self, trial: Trial, complete: list[Trial]) -> bool:
        self._learn(complete)
        references = self._by_budget[trial.budget]
        if len(references.all) < _MIN_REFERENCES or len(trial.curve) < _MIN_REPORTS:
            return False
        # Pruning a repeat's unlucky runs would flatter its mean.
        if self._noisy and (point_key(trial.point), trial.budget) in self._completed:
            return False
        if self._has_diverged(trial):
            return True
        curves = _Curve.of_each_objective(trial, self._goals)
        known = self._fixed_values(trial)
        curves = [curve if math.isnan(x) else None for curve, x in zip(curves, known, strict=True)]
        if not (any(curves) and references.agrees):
            return False
        step = max(curve.length for curve in curves if curve)
        horizon = references.horizon(step)
        if not _GRACE * references.lengths[-1] <= step <= _NEARLY_DONE * horizon:
            return False
        if sum(map(bool, curves)) < np.isnan(known).sum():
            known = np.where(np.isnan(known), self._hopes(trial, references), known)
        return any(
            all(
                rival.results[column] <= known[column]
                if own is None
                else _is_beaten(
                    own, rival.curves[column], rival.finals[column], horizon, references
                )
                for column, own in enumerate(curves)
            )
            for rival in references.front
        )

    def _learn(self, complete: list[Trial]) -> None:
        for trial in complete[self._seen :]:
            self._completed.add((point_key(trial.point), trial.budget))
            if any((reference := _Reference(trial, self._goals)).curves):
                self._by_budget[trial.budget].add(reference)
        self._seen = len(complete)

    def _has_diverged(self, trial: Trial) -> bool:
        latest = {step: trial.curve[step] for step in islice(reversed(trial.curve), _MIN_REPORTS)}
        return not (self._goals.curve(latest)[1] < math.inf).any()

    def _fixed_values(self, trial: Trial) -> np.ndarray:
        """Of objectives, such as size, whose reports never change. NaN for the rest."""
        fixed = np.full(len(self._goals.signs), np.nan)
        if self._goals.is_multi:
            losses = self._goals.curve(trial.curve)[1]
            lowest, highest = np.fmin.reduce(losses), np.fmax.reduce(losses)
            # If nothing moves, the first objective is a flat curve.
            fixed = np.where(lowest == highest, lowest, np.nan)
            fixed[0] = fixed[0] if (lowest < highest).any() else np.nan
        return fixed

    def _hopes(self, trial: Trial, references: _References) -> np.ndarray:
        """For objectives that are not reported: a little better than the most similar trials'."""
        recent = references.all[-_RECENT:]
        if len(recent) < 2 * _NEIGHBOURS:
            return np.full(len(self._goals.signs), -np.inf)
        points = np.array([trial.point, *(reference.trial.point for reference in recent)])
        own, *others = np.nan_to_num(self._cube.units(points), nan=-1)
        nearest = np.argsort(((np.array(others) - own) ** 2).sum(axis=1))[:_NEIGHBOURS]
        results = np.array([recent[row].results for row in nearest])
        return results.min(axis=0) - np.ptp(results, axis=0)


def _is_beaten(
    own: _Curve, theirs: _Curve | None, final: float, horizon: float, references: _References
) -> bool:
    """Whether a curve is behind a complete trial's, and will not reach its `final` loss."""
    if theirs is None or (references.keeps_best and own.losses.min() <= final):
        return False
    step, latest = own.length, own.losses[-1]
    noise = max(own.noise, theirs.noise)  # a short curve says little of its own
    if latest - _BEHIND * noise <= theirs.at(step):
        return False
    # The difference of two windows' means, each of a quarter of the reports, has this error.
    hope = own.forecast(step, horizon, noise * math.sqrt(8 / len(own.steps)))
    # What the forecast missed for the rival, such as a drop in the learning rate, may recur. A
    # late rise counts for half, as a slower trial overfits less.
    missed = theirs.forecast(step, horizon) - final
    hope = min(hope - max(missed, missed / 2), own.long_tail(horizon))
    return bool(hope - noise > final)
