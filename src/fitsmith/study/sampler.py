"""What to try next: a promotion, a starting point, or the optimiser's choice."""

from collections import deque
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from fitsmith.optimizers import Optimizer
from fitsmith.study.fidelity import Brackets, Fidelity, Slot
from fitsmith.study.goals import Goals
from fitsmith.study.trial import Trial

Prior = tuple[np.ndarray, np.ndarray]
"""An earlier study's points, and a row of losses for each."""


class ConfigSampler:
    """Learns only through `started` and `finished`, so replaying the trials rebuilds it."""

    def __init__(
        self,
        make_optimizer: Callable[[], Optimizer],
        goals: Goals,
        fidelity: Fidelity | None,
        starts: Iterable[np.ndarray],
        prior: Prior | None,
    ) -> None:
        self.optimizer = make_optimizer()
        if prior:
            self.optimizer.warm_start(*prior)
        self._goals, self._starts = goals, deque(starts)
        self._schedule = Brackets(fidelity) if fidelity else None
        self._tried: set[bytes] = set()
        self._asked: np.ndarray | None = None
        self._points: list[np.ndarray] = []

    def propose(
        self, new_allowed: bool, dequeue: Callable[[], np.ndarray | None]
    ) -> tuple[np.ndarray, Slot] | None:
        schedule = self._schedule
        slot = schedule.promotion(no_more_configs=False) if schedule else None
        if slot is None and new_allowed and (point := self._new_point(dequeue)) is not None:
            return point, schedule.next_slot() if schedule else Slot()
        if slot is None and schedule:
            slot = schedule.promotion(no_more_configs=True)
        return None if slot is None or slot.parent is None else (self._points[slot.parent], slot)

    def started(self, trial: Trial) -> None:
        self._points.append(trial.point)
        self._tried.add(point_key(trial.point))
        if trial.point is not self._asked and not trial.finished:
            self.optimizer.reserve(trial.point)
        if self._schedule:
            self._schedule.started(trial)

    def finished(self, trial: Trial) -> None:
        goals, self._asked = self._goals, None
        losses = goals.losses(trial.loss, trial.values)
        # Passed only where they apply, as an optimiser of the user's own may not take them.
        extras: dict[str, Any] = {"pruned": True} if trial.state == "pruned" else {}
        if goals.constraints:
            extras["violations"] = goals.violations(trial.values)
        if trial.curve and trial.state != "failed":
            steps, rows = goals.curve(trial.curve)
            extras["curve"] = dict(zip(steps.tolist(), rows.tolist(), strict=True))
        loss = losses if goals.is_multi else float(losses[0])
        self.optimizer.tell(trial.point, loss, trial.budget, **extras)
        if self._schedule:
            self._schedule.finished(trial, losses, goals.shortfall(trial.values))

    def _new_point(self, dequeue: Callable[[], np.ndarray | None]) -> np.ndarray | None:
        while self._starts:
            if point_key(start := self._starts.popleft()) not in self._tried:
                return start
        if (queued := dequeue()) is not None:
            return queued
        self._asked = self.optimizer.ask()
        return self._asked


def check_seed(seed: object) -> None:
    if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
        raise ValueError(f"seed must be None or an integer from 0 up, got {seed!r}")


def point_key(point: np.ndarray) -> bytes:
    """Equal for equal points, whatever the sign of their zeros and NaNs."""
    return np.fmin(point + 0.0, np.inf).tobytes()
