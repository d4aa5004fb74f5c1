"""What every learner is given, and what it gives back."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.space import Choice, Float
from fitsmith.tables.features import Matrix, State

Params = dict[str, Any]
Predictor = Callable[[Matrix], np.ndarray]
"""Rows x classes of probabilities, or one value for each row."""
THOROUGH = 2.5


@dataclass(frozen=True)
class Fold:
    """One fit's data. The validation targets serve only to stop; a refit has none."""

    x: Matrix
    y: np.ndarray
    """Standardised values, or class codes of which each occurs."""
    weight: np.ndarray
    x_valid: Matrix
    y_valid: np.ndarray
    weight_valid: np.ndarray
    n_classes: int
    """Zero for regression."""
    n_categories: int = 0
    """Leading columns that hold level codes, in the recipes for trees."""
    median: bool = False
    """Whether absolute error is the aim, rather than squared."""
    seed: int = 0

    @property
    def outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def targets(self) -> np.ndarray:
        """Rows x columns to regress on: the value, or a flag for each class."""
        if self.n_classes:
            return np.eye(self.n_classes, dtype=np.float32)[self.y]
        return self.y[:, None].astype(np.float32)


@dataclass
class Stage:
    """A point at which a fit could have stopped."""

    index: int
    predictions: np.ndarray
    state: State


class Watch:
    """Collects a fit's stages (rounds, epochs, penalties), and says when to stop."""

    def __init__(
        self,
        loss: Callable[[np.ndarray], float] | None,
        seconds: float = math.inf,
        keep_all: bool = False,
        last_stage: int | None = None,
        negligible: float = 1e-5,
    ) -> None:
        """With no `loss` there are no validation rows, and the fit runs to `last_stage`.

        A `negligible` gain is none. On separable data the loss would otherwise halve for ever.
        """
        self.negligible = negligible
        self.stages: list[Stage] = []
        self.last_stage = last_stage
        self.deadline = time.monotonic() + seconds
        self._loss = loss
        self.keep_all = keep_all
        self._count = 0
        self._best = math.inf
        self._stale = 0

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def record(self, predict: Callable[[], np.ndarray], patience: int = 2, **state: Any) -> bool:
        """Note a stage, and return whether to go on. `predict` covers the validation rows."""
        index, self._count = self._count, self._count + 1
        if self._loss is None:
            self.stages = [Stage(index, np.zeros(0), state)]
            return index != self.last_stage and self.seconds_left > 0
        stage = Stage(index, np.asarray(predict(), dtype=np.float32), state)
        loss = self._loss(stage.predictions)
        if not math.isfinite(loss):
            return False
        if self.keep_all:
            self.stages.append(stage)
        elif loss < self._best:
            self.stages = [stage]
        self._stale = 0 if loss < self._best * 0.999 - self.negligible else self._stale + 1
        self._best = min(self._best, loss)
        # Few validation rows give a noisy curve, and the stage is then chosen across folds.
        slack = self.keep_all + (len(stage.predictions) < 500)
        return self._stale < patience + slack and self.seconds_left > 0


class Learner(ABC):
    """A model family. Fitting uses one thread."""

    space: dict[str, Float | Choice]
    """What can be tuned, each with its default. `features` names a recipe."""

    def defaults(self) -> Params:
        return {name: parameter.default for name, parameter in self.space.items()}

    @abstractmethod
    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        """Record one stage or more, and return the state that all stages share.

        A learner that changes a setting to finish in time writes it back into `params`.
        """

    @abstractmethod
    def load(self, state: State) -> Predictor:
        """The predictor of the shared state joined with one stage's."""

    def thorough(self, params: Params) -> Params:
        """Settings that take about `THOROUGH` times as long, and tend to do better for it."""
        return params

    def stored(self, state: State) -> State:
        """What of the state goes into a file."""
        return state


def activate(raw: np.ndarray, n_classes: int) -> np.ndarray:
    """Scores to predictions. Two classes may come as one column of log odds."""
    raw = raw.reshape(len(raw), -1)
    if not n_classes:
        return raw[:, 0]
    if raw.shape[1] == 1:
        positive = 0.5 + 0.5 * np.tanh(raw / 2)
        return np.hstack([1 - positive, positive])
    powers = np.exp(raw - raw.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    distances = (-2 * a) @ b.T
    distances += np.einsum("ij,ij->i", a, a)[:, None]
    distances += np.einsum("ij,ij->i", b, b)
    return np.maximum(distances, 0, out=distances)


def in_chunks(predict: Predictor, rows: int) -> Predictor:
    """Bound the memory of a predictor that makes a large array for each row."""

    def chunked(x: Matrix) -> np.ndarray:
        return np.concatenate([predict(x[i : i + rows]) for i in range(0, x.shape[0], rows)])

    return chunked
