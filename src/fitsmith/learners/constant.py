"""The baseline: the best constant, against which models are compared, and the last resort."""

import numpy as np

from fitsmith.data import class_priors
from fitsmith.data.features import State
from fitsmith.graph import Value
from fitsmith.learners.base import Fold, Learner, Params, Predictor
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.space import Choice


class Constant(Learner):
    def __init__(self) -> None:
        self.space = {"features": Choice(["codes"], default="codes")}

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        if fold.task.is_classification:
            state = {"baseline": class_priors(fold.y, fold.weight, fold.task.n_classes)}
        else:
            state = {"baseline": np.asarray(fold.objective.best_constant(fold.y, fold.weight))}
        stopping.record(lambda: self.load([state])(fold.x_valid)[0])
        return state

    def load(self, states: list[State]) -> Predictor:
        baselines = np.array([state["baseline"] for state in states])
        return lambda x: np.repeat(baselines[:, None], x.shape[0], axis=1)

    def graph(self, state: State, x: Value) -> Value:
        return x.for_each_row(state["baseline"])
