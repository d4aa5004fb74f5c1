"""What to try next: a promotion, a starting point, or the optimiser's choice."""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from fitsmith.optimizers import Optimizer
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.fidelity import Brackets, Fidelity, Slot
from fitsmith.study.trial import Trial

Prior = list[tuple[np.ndarray, float]]


def select_prior(results: list[tuple[dict, float, float | None]], codec: ConfigCodec) -> Prior:
    """An earlier study's points that fit this space, best first, on the largest budget they saw."""
    by_budget: dict[float, dict[bytes, tuple[np.ndarray, float]]] = {}
    for stored, loss, budget in sorted(results, key=lambda result: result[1]):
        try:
            point = codec.load(stored)
        except ValueError:
            continue
        by_budget.setdefault(budget or 0, {}).setdefault(_key(point), (point, loss))
    if not by_budget:
        raise ValueError(
            f"warm_start has {len(results)} complete trials, and none of them fits this space"
        )
    return list(by_budget[max(by_budget)].values())


class ConfigSampler:
    """Learns only through `started` and `finished`, so replaying the trials rebuilds it."""

    def __init__(
        self,
        make_optimizer: Callable[[], Optimizer],
        fidelity: Fidelity | None,
        starts: Iterable[np.ndarray],
        prior: Prior,
    ) -> None:
        self.optimizer = make_optimizer()
        if prior:
            points, losses = zip(*prior, strict=True)
            self.optimizer.warm_start(np.array(points), losses)
        self.starts = deque(starts)
        self._schedule = Brackets(fidelity) if fidelity else None
        self._tried: set[bytes] = set()
        self._asked: np.ndarray | None = None
        self._points: list[np.ndarray] = []

    def propose(self, new_allowed: bool) -> tuple[np.ndarray, Slot] | None:
        schedule = self._schedule
        slot = schedule.promotion(no_more_configs=False) if schedule else None
        if slot is None and new_allowed and (point := self._new_point()) is not None:
            return point, schedule.next_slot() if schedule else Slot()
        if slot is None and schedule:
            slot = schedule.promotion(no_more_configs=True)
        return None if slot is None or slot.parent is None else (self._points[slot.parent], slot)

    def started(self, trial: Trial) -> None:
        self._points.append(trial.point)
        self._tried.add(_key(trial.point))
        if trial.point is not self._asked and not trial.finished:
            self.optimizer.reserve(trial.point)
        if self._schedule:
            self._schedule.started(trial)

    def finished(self, trial: Trial, loss: float) -> None:
        self._asked = None
        self.optimizer.tell(trial.point, loss, trial.budget)
        if self._schedule:
            self._schedule.finished(trial, loss)

    def _new_point(self) -> np.ndarray | None:
        if (point := self._untried(self.starts)) is not None:
            return point
        self._asked = self.optimizer.ask()
        return self._asked

    def _untried(self, queue: deque[np.ndarray]) -> np.ndarray | None:
        while queue:
            if _key(point := queue.popleft()) not in self._tried:
                return point
        return None


def _key(point: np.ndarray) -> bytes:
    """Equal for equal points, whatever the sign of their zeros and NaNs."""
    return np.fmin(point + 0.0, np.inf).tobytes()
