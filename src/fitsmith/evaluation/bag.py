"""A candidate's fitted models, one for each fold, whose predictions are averaged."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.evaluation.scaling import Scaling
from fitsmith.learners import LEARNERS, Predictor
from fitsmith.tables.features import Matrix, State


@dataclass
class Bag:
    recipe: str
    n_classes: int
    scaling: Scaling | None
    states: list[State]
    shares: list[float]

    @cached_property
    def predictors(self) -> list[tuple[Predictor, State, np.ndarray]]:
        """For each group of models that can run as one: that, its first state and its shares."""
        groups: dict[Any, list[int]] = {}
        for position, state in enumerate(self.states):
            lacks_classes = len(state["classes"]) < self.n_classes
            apart = lacks_classes or state.get("columns") is not None
            groups.setdefault(position if apart else state["learner"], []).append(position)
        return [
            (
                LEARNERS[self.states[group[0]]["learner"]].load([self.states[at] for at in group]),
                self.states[group[0]],
                np.array(self.shares)[group],
            )
            for group in groups.values()
        ]

    def predict(self, x: Matrix) -> np.ndarray:
        total: Any = 0.0
        for predictor, state, shares in self.predictors:
            own = predictor(x if state.get("columns") is None else x[:, state["columns"]])
            own = self.scaling.invert(own) if self.scaling else widen(own, state, self.n_classes)
            total += np.einsum("m,m...->...", shares, own)
        return total

    def joined(self, state: State, share: float) -> "Bag":
        """With one more model, which takes this share of the weight."""
        if share == 1:
            return replace(self, states=[state], shares=[share])
        shares = [(1 - share) * each for each in self.shares]
        return replace(self, states=[*self.states, state], shares=[*shares, share])

    def __getstate__(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "predictors"}

    def to_state(self) -> State:
        return {
            "recipe": self.recipe,
            "n_classes": self.n_classes,
            "scaling": asdict(self.scaling) if self.scaling else None,
            "states": [LEARNERS[state["learner"]].stored(state) for state in self.states],
            "shares": self.shares,
        }

    @classmethod
    def from_state(cls, state: State) -> "Bag":
        scaling = Scaling(**state["scaling"]) if state["scaling"] else None
        return cls(state["recipe"], state["n_classes"], scaling, state["states"], state["shares"])


def widen(predictions: np.ndarray, state: State, n_classes: int) -> np.ndarray:
    """Give each class that a model never saw the chance of half a training row."""
    if len(state["classes"]) == n_classes:
        return predictions
    wide = np.full((*predictions.shape[:-1], n_classes), 0.5 / state["rows"], predictions.dtype)
    wide[..., state["classes"]] = predictions
    return wide / wide.sum(axis=-1, keepdims=True)
