"""One fit to several targets, as an ordinary model for each of them, and as one model again.

A target's model is the fit's trunk, such as a network's hidden layers, with that target's head.
All the heads hold the very same arrays for the trunk, which is how they are known to share it.
"""

import numpy as np

from fitsmith.data.features import State
from fitsmith.task import BINARY, REGRESSION

_FOREST = "roots", ("values",)
_PARTS = {
    "neural_net": ("curves", ("weights", "biases")),
    "kernel": ("x", ("dual", "mean", "link")),
    "random_forest": _FOREST,
    "extra_trees": _FOREST,
    "linear": (None, ("slopes", "intercept")),
}
"""By learner: an array of the trunk, and those whose last axis is the targets."""


def fits_together(learner: str) -> bool:
    """Whether it takes many targets at about the price of one."""
    return learner in _PARTS


def trunk_of(state: State) -> int | None:
    """Equal for the heads of one fit."""
    key = _PARTS[state["learner"]][0] if fits_together(state["learner"]) else None
    return id(state[key]) if key else None


def head(state: State, target: int) -> State:
    """One target's part of a state, or of a checkpoint's."""
    own = dict(state)
    if "task" in state:
        own["task"] = REGRESSION if state["task"].is_regression else BINARY
    for key in state.keys() & _PARTS[state["learner"]][1]:
        *layers, last = state[key] if isinstance(state[key], list) else [state[key]]
        column = last[..., target : target + 1].copy()
        own[key] = [*layers, column] if isinstance(state[key], list) else column
    if "link" in own:
        own["link"] = own["link"][:, 0]
    if "values" in own and own["task"].is_binary:
        own["values"] = np.hstack([1 - own["values"], own["values"]])
    return own


def joined(heads: list[State]) -> State:
    """The model that predicts for all these heads of one trunk, as rows x heads."""
    first = heads[0]
    state = first | {"task": first["task"].for_targets(len(heads))}
    for key in _PARTS[first["learner"]][1]:
        if isinstance(first[key], list):
            state[key] = [*first[key][:-1], np.hstack([each[key][-1] for each in heads])]
        elif key == "link":
            state[key] = np.column_stack([each[key] for each in heads])
        else:
            state[key] = np.hstack([each[key][..., -1:] for each in heads])
    return state
