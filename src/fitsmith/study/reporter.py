"""Carries a running trial's curve to its study in batches, so that reporting costs little."""

import math
import time
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from fitsmith.study.goals import Goals, Reported

# The pruner is asked each time that the curve has grown by this share: 50 times in 1,000 steps.
# Counting reports, and not seconds, lets a seed give the same trials on any machine.
_GROWTH = 1.1
_SAVE_SECONDS = 2.0  # at most this much of a curve is lost when a trial is killed


class Update(NamedTuple):
    curve: dict[float, Reported]
    info: dict[str, Any]
    asks: bool
    """Whether the pruner is to decide."""
    saves: bool
    """Whether the trial is to be written to the study's file."""


class Reporter:
    """`send` delivers an update, and gives the pruner's answer."""

    def __init__(self, goals: Goals, send: Callable[[Update], bool] | None) -> None:
        self.goals, self._send = goals, send
        self._curve: dict[float, Reported] = {}
        self._info: dict[str, Any] = {}
        self._next_check, self._is_pruned = 1, False
        self._saved = time.perf_counter()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process cannot reach the study. `tell` reads its trial's curve."""
        return Reporter, (self.goals, None)

    def report(self, curve: dict[float, Reported], value: Any, step: Any) -> None:
        if step is None:
            step = len(curve) + 1
        elif type(step) is not int:
            if not (isinstance(step, Real) and 0 <= float(step) < math.inf):
                raise TypeError(f"step must be a number from 0 up, such as the epoch; got {step!r}")
            step = int(step) if isinstance(step, Integral) else float(step)
        value = value if type(value) is float else self.goals.read_report(value)
        if step not in curve:
            curve[step] = self._curve[step] = value
        elif self.goals.is_multi:  # each objective may have a call of its own
            first = next(iter(self.goals.objectives))
            new, old = (v if isinstance(v, dict) else {first: v} for v in (value, curve[step]))
            curve[step] = self._curve[step] = new | old
        self._save_if_due()

    def set_info(self, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be text, got {name!r}")
        self._info[name] = value
        self._save_if_due()

    def should_prune(self, n_reports: int) -> bool:
        if n_reports >= self._next_check and not self._is_pruned:
            self._next_check = max(n_reports + 1, int(n_reports * _GROWTH))
            self._is_pruned = self._deliver(asks=True)
        return self._is_pruned

    def flush(self) -> None:
        if self._curve or self._info:
            self._deliver()

    def _save_if_due(self) -> None:
        if time.perf_counter() - self._saved > _SAVE_SECONDS:
            self._deliver(saves=True)
            self._saved = time.perf_counter()

    def _deliver(self, asks: bool = False, saves: bool = False) -> bool:
        update, self._curve, self._info = Update(self._curve, self._info, asks, saves), {}, {}
        return bool(self._send and self._send(update))
