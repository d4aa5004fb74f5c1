"""A candidate's fitted models, one for each fold, whose predictions are averaged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitsmith.data.features import Matrix, State
from fitsmith.evaluation.scaling import Scaling
from fitsmith.learners import LEARNERS, Predictor
from fitsmith.task import Task


@dataclass
class Bag:
    recipe: str
    task: Task
    scaling: Scaling | None
    states: list[State]
    shares: list[float]
    detrended: bool = True
    """Whether its predictions lack the ensemble's trend. The baseline's never had one."""

    def load(self) -> Predictor:
        """The weighted mean of its models. Those that can run as one do so."""
        groups: dict[Any, list[int]] = {}
        for position, state in enumerate(self.states):
            lacks_classes = len(state["classes"]) < self.task.n_classes
            apart = lacks_classes or state["columns"] is not None
            groups.setdefault(position if apart else state["learner"], []).append(position)
        first, *others = map(self._load_group, groups.values())
        return lambda x: sum((predict(x) for predict in others), first(x))

    def _load_group(self, positions: list[int]) -> Predictor:
        states, shares = [self.states[at] for at in positions], np.array(self.shares)[positions]
        predictor, columns = LEARNERS[states[0]["learner"]].load(states), states[0]["columns"]

        def predict(x: Matrix) -> np.ndarray:
            own = predictor(x if columns is None else x[:, columns])
            own = (
                self.scaling.invert(own)
                if self.scaling
                else widen(own, states[0], self.task.n_classes)
            )
            return np.einsum("m,m...->...", shares, own)

        return predict

    def only(self, positions: list[int]) -> "Bag":
        """With just these of its models, in equal shares."""
        states = [self.states[at] for at in sorted(positions)]
        return replace(self, states=states, shares=[1 / len(states)] * len(states))

    def joined(self, state: State, share: float) -> "Bag":
        """With one more model, which takes this share of the weight."""
        if share == 1:
            return replace(self, states=[state], shares=[share])
        shares = [(1 - share) * each for each in self.shares]
        return replace(self, states=[*self.states, state], shares=[*shares, share])

    @property
    def stored_states(self) -> list[State]:
        return [LEARNERS[state["learner"]].stored(state) for state in self.states]


def widen(predictions: np.ndarray, state: State, n_classes: int) -> np.ndarray:
    """Give each class that a model never saw the probability of half a training row."""
    if len(state["classes"]) == n_classes:
        return predictions
    wide = np.full((*predictions.shape[:-1], n_classes), 0.5 / state["rows"], predictions.dtype)
    wide[..., state["classes"]] = predictions
    return wide / wide.sum(axis=-1, keepdims=True)
