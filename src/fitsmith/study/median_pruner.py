"""The median stopping rule (Golovin et al., 2017)."""

from collections import defaultdict

import numpy as np

from fitsmith.study.goals import Goals
from fitsmith.study.trial import Trial

_MIN_COMPLETE = 5  # trials, as in Optuna


class MedianPruner:
    """Prunes a trial whose best value is worse than the complete trials' median at its step."""

    def __init__(self, goals: Goals) -> None:
        self._goals = goals
        self._losses: dict[tuple[float | None, float], list[np.ndarray]] = defaultdict(list)
        self._seen = 0

    def __call__(self, trial: Trial, complete: list[Trial]) -> bool:
        for done in complete[self._seen :]:
            for step, row in zip(*self._goals.curve(done.curve), strict=True):
                self._losses[done.budget, step].append(row)
        self._seen = len(complete)
        steps, losses = self._goals.curve(trial.curve)
        if len(complete) < _MIN_COMPLETE or not len(steps):
            return False
        others = np.reshape(self._losses.get((trial.budget, steps[-1]), []), (-1, losses.shape[1]))
        behind = [
            not own <= np.median(column[known])  # a curve of NaN is behind
            for own, column in zip(np.fmin.reduce(losses), others.T, strict=True)
            if (known := ~np.isnan(column)).any()
        ]
        return bool(behind) and all(behind)
