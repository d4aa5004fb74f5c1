"""What every learner is given, and what it gives back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from fitsmith.data.features import Matrix, State
from fitsmith.learners.activation import bounded_exp, to_probabilities
from fitsmith.learners.objectives import MEAN, Objective
from fitsmith.runtime import clock
from fitsmith.runtime.extras import needs_extra
from fitsmith.space import Choice, Float
from fitsmith.task import Task

Params = dict[str, Any]
Predictor = Callable[[Matrix], np.ndarray]
"""Of a matrix. Predictions are rows x classes of probabilities, or one value for each row."""
THOROUGH = 2.5


@dataclass(frozen=True)
class Fold:
    """One fit's data. The validation targets serve only to stop; a refit has none."""

    x: Matrix
    y: np.ndarray
    """Standardised values (of mean one, under a log link), or class codes of which each occurs."""
    weight: np.ndarray
    x_valid: Matrix
    y_valid: np.ndarray
    weight_valid: np.ndarray
    task: Task
    n_categories: int = 0
    """Leading columns that hold level codes, in the recipes for trees."""
    objective: Objective = MEAN
    """For regression."""
    seed: int = 0

    @property
    def outputs(self) -> int:
        return self.task.n_outputs

    @property
    def output(self) -> State:
        """What a model keeps in its state, for `activated`."""
        return {"task": self.task, "log_link": self.objective.log_link}

    def targets(self, rows: np.ndarray | slice) -> np.ndarray:
        """Rows x columns to regress on: the value, or a flag for each class."""
        values = self.y[rows, None]
        if self.task.is_classification:
            values = values == np.arange(self.task.n_classes)
        return values.astype(np.float32)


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
        self.deadline = clock.now() + seconds
        self._loss = loss
        self.keep_all = keep_all
        self._count = 0
        self._best = math.inf
        self._stale = 0
        self._scoring_seconds = 0.0

    @property
    def seconds_left(self) -> float:
        """For learning. Time to score the last stage is set aside, as a late job may be lost."""
        return self.deadline - clock.now() - self._scoring_seconds

    def record(self, predict: Callable[[], np.ndarray], patience: int = 2, **state: Any) -> bool:
        """Note a stage, and return whether to go on. `predict` covers the validation rows."""
        index, self._count = self._count, self._count + 1
        if self._loss is None:
            self.stages = [Stage(index, np.zeros(0), state)]
            return index != self.last_stage and self.seconds_left > 0
        started = clock.now()
        stage = Stage(index, np.asarray(predict(), dtype=np.float32), state)
        loss = self._loss(stage.predictions)
        self._scoring_seconds = clock.now() - started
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
    libraries: tuple[str, ...] = ()
    """Slow imports, which its methods make themselves so that predicting can do without."""
    optional_extra: str | None = None
    """The extra that installs those, if it is used only when the user names it."""
    most_rows: float = math.inf
    copies = 1.0
    """The memory of a fit, as a multiple of its matrix's."""
    bytes_per_output = 0
    """And for each row and class."""
    needs_few_columns: bool = True
    """Whether it gets only the telling columns of a wide table, or as many as time allows."""

    def import_libraries(self) -> None:
        extra = self.optional_extra
        with needs_extra(extra, f"The {extra} learner") if extra else nullcontext():
            for name in self.libraries:
                import_module(name)

    def defaults(self) -> Params:
        return {name: parameter.default for name, parameter in self.space.items()}

    @abstractmethod
    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        """Record one stage or more, and return the state that all stages share.

        A learner that changes a setting to finish in time writes it back into `params`.
        """

    @abstractmethod
    def load(self, states: list[State]) -> Predictor:
        """Gives the stacked predictions of some folds' models, which know the same classes.

        Each state is a shared one joined with one stage's.
        """

    def stand_in(self, params: Params) -> tuple[str, Params] | None:
        """For an optional learner: a default one, with the settings that are most like these."""
        return None

    def least_seconds(self, rows: int, n_classes: int) -> float:
        """Below this a fit to many classes is of no use."""
        return 0.0

    def for_more_rows(self, params: Params, factor: float) -> Params:
        """Settings with the capacity for this many times the rows."""
        return params

    def stage_for_all_rows(self, best: int) -> int:
        """Where a refit stops, given the stage that was best for the folds."""
        return best

    def thorough(self, params: Params) -> Params:
        """Settings that take about `THOROUGH` times as long, and tend to do better for it."""
        return params

    def stored(self, state: State) -> State:
        """What of the state goes into a file."""
        return state


def activated(raw: np.ndarray, state: State) -> np.ndarray:
    """Probabilities or values, from raw scores whose last axis is the outputs."""
    if state["task"].is_classification:
        return to_probabilities(raw)
    return bounded_exp(raw[..., 0]) if state["log_link"] else raw[..., 0]


def squared_distances(known: np.ndarray, added: float | np.ndarray) -> Predictor:
    """Gives rows x known rows, with a little `added` to each, from a single product."""
    extra = [np.ones(len(known)), np.einsum("ij,ij->i", known, known) + added]
    right = np.vstack([-2 * known.T, *extra], dtype=known.dtype)
    least = np.full(len(known), np.min(added), known.dtype)  # a scalar takes NumPy's slow loop

    def from_known(x: np.ndarray) -> np.ndarray:
        left = np.ones((len(x), len(right)), dtype=right.dtype)
        left[:, :-2], left[:, -2] = x, np.einsum("ij,ij->i", x, x)
        distances = left @ right
        return np.maximum(distances, least, out=distances)

    return from_known


def stacked(predictors: list[Predictor]) -> Predictor:
    return lambda x: np.array([predict(x) for predict in predictors])


def in_chunks(predict: Predictor, rows: int, axis: int = 0) -> Predictor:
    """Keep within the processor's cache a predictor that makes a large array for each row."""

    def chunked(x: Matrix) -> np.ndarray:
        if x.shape[0] <= rows:
            return predict(x)
        return np.concatenate([predict(x[i : i + rows]) for i in range(0, x.shape[0], rows)], axis)

    return chunked
