"""Which of a study's trials are best: feasible, on the largest budget, and not just lucky."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fitsmith.space import Space
from fitsmith.study.goals import Goals
from fitsmith.study.sampler import point_key
from fitsmith.study.trial import Trial


class Estimate(NamedTuple):
    """A config's objectives, in their own signs. In a noisy study, they are the model's means."""

    trial: Trial
    values: list[float]
    standard_error: float = math.nan
    """Of the first objective."""
    repeats: int = 1


class Results:
    """Of a list of complete trials, which only ever grows."""

    def __init__(self, complete: list[Trial], space: Space, goals: Goals, noisy: bool) -> None:
        self._complete, self._space, self._goals, self.noisy = complete, space, goals, noisy
        self._front: list[Estimate] = []
        self._seen = 0

    def front(self) -> list[Estimate]:
        """The feasible results that no other beats, from the best on the first objective.

        With one objective, that is one result.
        """
        if (count := len(self._complete)) > self._seen:
            if self.noisy:
                estimates = self._means(self._comparable(self._complete[:count]))
            else:  # what was beaten stays beaten
                trials = [each.trial for each in self._front] + self._complete[self._seen : count]
                estimates = [self._single(t) for t in self._comparable(trials) if t.feasible]
            self._front, self._seen = self._undominated(estimates), count
        return self._front

    def infeasibility(self) -> str | None:
        """Words for why there are results and yet no best."""
        if not self._complete or self.front():
            return None
        trials = self._comparable(self._complete)
        nearest = min(trials, key=lambda trial: self._goals.shortfall(trial.values))
        values = ", ".join(
            f"{n} = {(nearest.values or {})[n]:.6g}" for n in self._goals.constraints
        )
        where = f" on budget {nearest.budget:g}" if nearest.budget else ""
        return (
            f"no config meets the constraints {self._goals.constraints}{where}"
            f"{' on average' * self.noisy}. The nearest is trial {nearest.number}, with {values}"
        )

    def _comparable(self, trials: list[Trial]) -> list[Trial]:
        """Those on the largest budget that has a result, by number."""
        if trials[0].budget is not None:
            largest = max(trial.budget or 0 for trial in self._complete)
            trials = [trial for trial in trials if trial.budget == largest]
        return sorted(trials, key=lambda trial: trial.number)

    def _single(self, trial: Trial) -> Estimate:
        goals = self._goals
        return Estimate(trial, (goals.signs * goals.losses(trial.loss, trial.values)).tolist())

    def _means(self, trials: list[Trial]) -> list[Estimate]:
        """One for each config whose repeats meet the constraints on average."""
        from fitsmith.optimizers.estimates import estimate_means

        goals, repeats = self._goals, defaultdict(list)
        for row, trial in enumerate(trials):
            repeats[point_key(trial.point)].append(row)
        points = np.array([trial.point for trial in trials])
        losses = np.array([goals.losses(trial.loss, trial.values) for trial in trials])
        violations = np.array([goals.violations(trial.values) for trial in trials])
        means, errors = zip(
            *(estimate_means(self._space, points, x) for x in losses.T), strict=True
        )
        values = goals.signs * np.transpose(means)
        return [
            Estimate(trials[row], values[row].tolist(), float(errors[0][row]), len(rows))
            for rows in repeats.values()
            if (violations[rows].mean(axis=0) <= 0).all()
            for row in [next((row for row in rows if trials[row].feasible), rows[0])]
        ]

    def _undominated(self, estimates: list[Estimate]) -> list[Estimate]:
        """Of equal results, the first is kept."""
        losses = self._goals.signs * np.reshape(
            [each.values for each in estimates], (-1, len(self._goals.signs))
        )
        left, kept = np.lexsort(losses.T[::-1]), []
        while len(left):
            kept.append(estimates[left[0]])
            left = left[(losses[left] < losses[left[0]]).any(axis=1)]
        return kept
