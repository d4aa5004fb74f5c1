"""The guess that ignores the columns: the yardstick, and the model of last resort."""

import numpy as np

from fitsmith.data import class_priors
from fitsmith.data.features import State
from fitsmith.learners.base import Fold, Learner, Params, Predictor, Watch
from fitsmith.space import Choice


class Constant(Learner):
    def __init__(self) -> None:
        self.space = {"features": Choice(["codes"], default="codes")}

    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        if fold.task.is_classification:
            state = {"guess": class_priors(fold.y, fold.weight, fold.task.n_classes)}
        else:
            state = {"guess": np.asarray(fold.objective.best_constant(fold.y, fold.weight))}
        watch.record(lambda: self.load([state])(fold.x_valid)[0])
        return state

    def load(self, states: list[State]) -> Predictor:
        guesses = np.array([state["guess"] for state in states])
        return lambda x: np.repeat(guesses[:, None], x.shape[0], axis=1)
