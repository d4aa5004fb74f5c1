"""Decides from a running trial's learning curve whether it can still be among the best."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from fitsmith.space import Space
from fitsmith.study.goals import Goals
from fitsmith.study.sampler import point_key
from fitsmith.study.trial import Trial

Pruner: TypeAlias = Callable[[Trial, list[Trial]], bool]
PrunerSpec: TypeAlias = Literal["auto"] | Pruner | None


_MIN_REFERENCES = 2  # complete curves: one does not show whether trials differ in length
_MIN_REPORTS = 4
_GRACE = 0.05
_NEARLY_DONE = 0.8  # of its steps, after which a trial's result is worth more than the saving
_NOISE = 1.0
_LEAD = 1
_MOST_STRETCH = 8.0
_NEIGHBOURS = 4
_WINDOWS = np.linspace(0.25, 1, 25)[1:].reshape(3, -1)


def make_pruner(pruner: PrunerSpec, space: Space, goals: Goals, noisy: bool) -> Pruner | None:
    if pruner is None or callable(pruner):
        return pruner
    if pruner != "auto":
        raise ValueError(
            "pruner must be 'auto', None or a function of the running trial and the complete "
            f"ones; got {pruner!r}"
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


class _Field:
    """The complete trials of one budget that have curves."""

    def __init__(self) -> None:
        self.references: list[_Reference] = []
        self.front: list[_Reference] = []
        self.lengths: list[float] = []
        self.keeps_best, self.agrees = False, True

    def add(self, new: _Reference) -> None:
        self.references.append(new)
        self.keeps_best |= new.keeps_best
        insort(self.lengths, max(curve.length for curve in new.curves if curve))
        if new.trial.feasible and not any((old.results <= new.results).all() for old in self.front):
            self.front = [old for old in self.front if (old.results < new.results).any()] + [new]
        recent = self.references[-_RECENT:]
        finals, results = (np.array([[r.finals, r.results] for r in recent])).transpose(1, 0, 2)
        concordance = np.sign(finals[:, None] - finals) * np.sign(results[:, None] - results)
        self.agrees = bool((concordance.sum(axis=(0, 1)) >= 0).all())

    def horizon(self, step: float) -> float:
        """The step at which a trial may end. Where lengths vary, a slow one may take far longer."""
        shortest, longest = self.lengths[0], self.lengths[-1]
        if shortest == longest and step <= longest:
            return longest
        return max(longest, step) * min(max(2.0, longest / shortest), _MOST_STRETCH)


class ForecastPruner:
    """Prunes a trial once a complete one beats even a hopeful forecast of where it will end."""

    def __init__(self, space: Space, goals: Goals, noisy: bool) -> None:
        self._cube, self._goals, self._noisy = space.cube, goals, noisy
        self._fields: dict[float | None, _Field] = defaultdict(_Field)
        self._completed: set[tuple[bytes, float | None]] = set()
        self._seen = 0

    def __call__(self, trial: Trial, complete: list[Trial]) -> bool:
        self._learn(complete)
        field = self._fields[trial.budget]
        if len(field.references) < _MIN_REFERENCES or len(trial.curve) < _MIN_REPORTS:
            return False
        # Pruning a repeat's unlucky runs would flatter its mean.
        if self._noisy and (point_key(trial.point), trial.budget) in self._completed:
            return False
        if self._has_diverged(trial):
            return True
        curves = _Curve.of_each_objective(trial, self._goals)
        if not (any(curves) and field.agrees):
            return False
        step = max(curve.length for curve in curves if curve)
        horizon = field.horizon(step)
        if not _GRACE * field.lengths[-1] <= step <= _NEARLY_DONE * horizon:
            return False
        hopes = None if all(curves) else self._hopes(trial, field)
        return any(self._beats(rival, curves, hopes, horizon, field) for rival in field.front)

    def _learn(self, complete: list[Trial]) -> None:
        for trial in complete[self._seen :]:
            self._completed.add((point_key(trial.point), trial.budget))
            if any((reference := _Reference(trial, self._goals)).curves):
                self._fields[trial.budget].add(reference)
        self._seen = len(complete)

    def _has_diverged(self, trial: Trial) -> bool:
        latest = {step: trial.curve[step] for step in islice(reversed(trial.curve), _MIN_REPORTS)}
        return not (self._goals.curve(latest)[1] < math.inf).any()

    def _hopes(self, trial: Trial, field: _Field) -> np.ndarray:
        """For objectives that are not reported: a little better than the most similar trials'."""
        recent = field.references[-_RECENT * 4 :]
        if len(recent) < 2 * _NEIGHBOURS:
            return np.full(len(self._goals.signs), -np.inf)
        points = np.array([trial.point, *(reference.trial.point for reference in recent)])
        own, *others = np.nan_to_num(self._cube.units(points), nan=-1)
        nearest = np.argsort(((np.array(others) - own) ** 2).sum(axis=1))[:_NEIGHBOURS]
        results = np.array([recent[row].results for row in nearest])
        return results.min(axis=0) - results.std(axis=0)

    def _beats(self, rival, curves, hopes, horizon, field) -> bool:
        for column, (own, theirs) in enumerate(zip(curves, rival.curves, strict=True)):
            final = rival.finals[column]
            if own is None:
                if rival.results[column] > hopes[column]:
                    return False
                continue
            if theirs is None or (field.keeps_best and own.losses.min() <= final):
                return False
            step, noise = own.length, _NOISE * own.noise()
            if _LEAD and own.losses[-1] - noise <= theirs.at(step):
                return False
            doubt = noise * math.sqrt(8 / len(own.steps))
            hope = own.forecast(step, horizon, doubt) - noise
            surprise = theirs.forecast(step, horizon) - final
            if hope - (max(surprise, 0) if _SURPRISE == 1 else surprise * _SURPRISE / 2) <= final:
                return False
        return True


_RECENT = 32
_SURPRISE = 1
