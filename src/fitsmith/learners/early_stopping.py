"""Early stopping for every learner, by the validation loss and by the clock."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.runtime import clock

_IMPROVED_BELOW = 0.999
"""Of the best loss so far. A smaller improvement does not reset the patience."""
_NOISY_BELOW_ROWS = 500
"""With fewer validation rows the loss curve is noisy, so the patience is one longer."""


@dataclass
class Checkpoint:
    """A point at which a fit could stop: after some rounds or epochs, or at some penalty."""

    index: int
    predictions: np.ndarray
    """For the validation rows."""
    state: State


class EarlyStopping:
    """Collects a fit's checkpoints, and tells the learner when to stop.

    Args:
        loss: The validation loss of some predictions. None means that there are no validation
            rows, and the fit runs to `last_checkpoint`.
        seconds: The time that the fit may take.
        keep_all: Keep every checkpoint, so that one can be chosen across folds. Otherwise only
            the best is kept.
        tolerance: A fall in the loss that is smaller than this is no improvement. On separable
            data the loss would otherwise keep halving.
    """

    def __init__(
        self,
        loss: Callable[[np.ndarray], float] | None,
        seconds: float = math.inf,
        keep_all: bool = False,
        last_checkpoint: int | None = None,
        tolerance: float = 1e-5,
    ) -> None:
        self.checkpoints: list[Checkpoint] = []
        self.keep_all, self.last_checkpoint, self.tolerance = keep_all, last_checkpoint, tolerance
        self.deadline = clock.now() + seconds
        self._loss = loss
        self._count = 0
        self._best = math.inf
        self._since_improvement = 0
        self._scoring_seconds = 0.0

    @property
    def seconds_left(self) -> float:
        """For training. Time to score the last checkpoint is set aside, as a late job is lost."""
        return self.deadline - clock.now() - self._scoring_seconds

    def record(self, predict: Callable[[], np.ndarray], patience: int = 2, **state: Any) -> bool:
        """Add a checkpoint, and return whether to go on. `predict` covers the validation rows."""
        index, self._count = self._count, self._count + 1
        if self._loss is None:
            self.checkpoints = [Checkpoint(index, np.zeros(0), state)]
            return index != self.last_checkpoint and self.seconds_left > 0
        started = clock.now()
        checkpoint = Checkpoint(index, np.asarray(predict(), dtype=np.float32), state)
        loss = self._loss(checkpoint.predictions)
        self._scoring_seconds = clock.now() - started
        if not math.isfinite(loss):
            return False
        if self.keep_all:
            self.checkpoints.append(checkpoint)
        elif loss < self._best:
            self.checkpoints = [checkpoint]
        has_improved = loss < self._best * _IMPROVED_BELOW - self.tolerance
        self._since_improvement = 0 if has_improved else self._since_improvement + 1
        self._best = min(self._best, loss)
        # The best checkpoint across folds may lie a little past this fold's own.
        patience += self.keep_all + (len(checkpoint.predictions) < _NOISY_BELOW_ROWS)
        return self._since_improvement < patience and self.seconds_left > 0
