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
from fitsmith.graph import Value
from fitsmith.learners.activation import bounded_exp, sigmoid, to_probabilities
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import MEAN, Objective
from fitsmith.runtime.extras import needs_extra
from fitsmith.space import Choice, Float
from fitsmith.task import Task

Params = dict[str, Any]
Predictor = Callable[[Matrix], np.ndarray]
"""Takes a matrix, and gives a probability for each row and class, or a value for each row."""
SLOWDOWN = 2.5
"""How many times longer `Learner.slower` lets a fit take."""
PRODUCT_SECONDS = 4e-11
"""For each multiplication in a product of matrices, on one core."""


@dataclass(frozen=True)
class Fold:
    """One fit's data. The validation rows serve only for early stopping; a refit has none."""

    x: Matrix
    y: np.ndarray
    """Standardised values (of mean one, under a log link), or class codes of which each occurs.

    Several targets are its columns. Only a network is given missing ones, as NaN.
    """
    weight: np.ndarray
    x_valid: Matrix
    y_valid: np.ndarray
    weight_valid: np.ndarray
    task: Task
    n_categories: int = 0
    """Leading columns that hold category codes, in the recipes for trees."""
    objective: Objective = MEAN
    """What a regressor minimises. Classifiers ignore it."""
    seed: int = 0
    monotone: np.ndarray | None = None
    """By column: 1 or -1 if the value, or the second class's probability, may only rise or fall."""

    @property
    def outputs(self) -> int:
        return self.task.n_outputs

    @property
    def output(self) -> State:
        """What a model keeps in its state, for `activated`."""
        return {"task": self.task, "log_link": self.objective.log_link}

    def targets(self, rows: np.ndarray | slice) -> np.ndarray:
        """Rows x columns to regress on: the value, or a flag for each class."""
        if self.task.has_several_targets:
            return self.y[rows]
        values = self.y[rows, None]
        if self.task.is_classification:
            values = values == np.arange(self.task.n_classes)
        return values.astype(np.float32)


class Learner(ABC):
    """A model family. Fitting uses one thread."""

    space: dict[str, Float | Choice]
    """What can be tuned, each with its default. `features` names a recipe."""
    libraries: tuple[str, ...] = ()
    """The libraries that fitting imports. They are slow to load, and predicting needs none."""
    optional_extra: str | None = None
    """The extra that installs them. Such a learner is used only when the user names it."""
    holds_rows = False
    """Whether its state is its training rows. Such a learner too is used only when named."""
    can_be_monotone = False
    """Whether its fit obeys `Fold.monotone`, exactly and for any input."""
    most_rows: float = math.inf
    copies = 1.0
    """The memory of a fit, as a multiple of its matrix's."""
    bytes_per_output = 0
    """The further memory of a fit, for each row and output."""
    needs_few_columns: bool = True
    """Whether it gets only the significant columns of a wide table, or as many as time allows."""

    def import_libraries(self) -> None:
        extra = self.optional_extra
        with needs_extra(extra, f"The {extra} learner") if extra else nullcontext():
            for name in self.libraries:
                import_module(name)

    def defaults(self) -> Params:
        return {name: parameter.default for name, parameter in self.space.items()}

    @abstractmethod
    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        """Record one checkpoint or more, and return the state that all checkpoints share.

        A learner that changes a setting to finish in time writes it back into `params`.
        """

    @abstractmethod
    def load(self, states: list[State]) -> Predictor:
        """Gives the stacked predictions of some folds' models, which know the same classes.

        Each state is the result of `fit`, merged with the state of one checkpoint.
        """

    def graph(self, state: State, x: Any) -> Value:
        """One model's predictions as ONNX operators, in float64. They must equal `load`'s.

        `x` is a float32 `Value`, or a `SparseValue` if the learner takes a sparse recipe.
        """
        raise ValueError(
            f"The {state['learner']} learner has no ONNX form. Leave it out of `learners`."
        )

    def stand_in(self, params: Params) -> tuple[str, Params] | None:
        """For an optional learner: a default one, with the settings that are most like these."""
        return None

    def least_seconds(self, rows: int, n_classes: int) -> float:
        """The shortest time in which a fit to many classes can give a useful model."""
        return 0.0

    def row_seconds(self, state: State) -> float:
        """About what a model takes for each row of a batch, judged by its size and not timed."""
        return 5e-7

    def for_more_rows(self, params: Params, factor: float) -> Params:
        """Settings with the capacity for this many times the rows."""
        return params

    def checkpoint_for_all_rows(self, best: int) -> int:
        """Where a refit stops, given the checkpoint that was best for the folds."""
        return best

    def slower(self, params: Params) -> Params:
        """Settings that take about `SLOWDOWN` times as long, and tend to do better for it."""
        return params

    def stored(self, state: State) -> State:
        """The part of a state that a model file needs."""
        return state


def activated(raw: np.ndarray, state: State) -> np.ndarray:
    """Probabilities or values, from raw scores whose last axis is the outputs."""
    task = state["task"]
    if task.is_classification:
        return sigmoid(raw) if task.has_several_targets else to_probabilities(raw)
    raw = raw if task.has_several_targets else raw[..., 0]
    return bounded_exp(raw) if state["log_link"] else raw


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
