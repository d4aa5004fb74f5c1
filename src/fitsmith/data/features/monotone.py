"""Features under monotonic constraints: each one ignores a constrained column, or follows it.

`signs` has 1, -1 or 0 for each number column: whether the prediction may only rise with it, may
only fall, or is free. Whether a value is missing is no part of its order, so that flag is free.
"""

import numpy as np

from fitsmith.data.features.blocks import Rows, State, sample
from fitsmith.data.features.numeric import ramps_between_quantiles

UNUSABLE = 2
"""In place of a feature's sign, where no learner may be given it."""
_LEVELS = np.array([0, 0.02, *np.linspace(0.1, 0.9, 9), 0.98, 1])
"""A constrained column's ramps are all that a smooth learner has of it, so they span its range."""
_SQUASHED = ("clipped", "ranks")
"""Their float32 arithmetic can put two close values out of order. Ramps take their place."""
_DIFFERENCE, _SUM = 1, 3
"""Operations of `Arithmetic`. A ratio or product turns round when the other column changes sign."""


def monotone_state(name: str, state: State, rows: Rows, signs: np.ndarray) -> State:
    """A block's state, without the features that would go up and down along such a column."""
    match name:
        case "arithmetic":
            left, right = _signs_of_sides(state, signs)
            is_linear = np.isin(state["operation"], (_DIFFERENCE, _SUM))
            return _only(state, np.where(is_linear, left * right >= 0, (left | right) == 0))
        case "group_means":
            return state | _only(state, signs[state["quantity"]] == 0, "means")
        case "cross_means":
            is_free = np.append(np.ones(len(rows.table.cardinalities), bool), signs == 0)
            return _only(state, is_free[state["left"]] & is_free[state["right"]])
        case "steps":
            free = _only(state, signs[state["column"]] == 0)
            own = ramps_between_quantiles(sample(rows["numbers"]), np.flatnonzero(signs), _LEVELS)
            return {key: np.append(free[key], own[key]) for key in free}
    return state


def monotone_blocks(names: list[str]) -> list[str]:
    """A recipe's blocks, with those that make up for what the constraints take away."""
    added = ["steps"] if set(names) & set(_SQUASHED) else ["missing"] * ("numbers" in names)
    return names + [name for name in added if name not in names]


def feature_signs(name: str, state: State, signs: np.ndarray, width: int) -> np.ndarray:
    """The sign of each of a block's `width` features, given its `monotone_state`."""
    if name in _SQUASHED:
        return UNUSABLE * np.abs(signs)
    match name:
        case "numbers":
            return signs
        case "steps":
            return signs[state["column"]]
        case "arithmetic":
            return np.sign(np.add(*_signs_of_sides(state, signs)))
    return np.zeros(width, signs.dtype)


def _signs_of_sides(state: State, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each column of a pair asks of their sum or difference."""
    right = signs[state["right"]]
    return signs[state["left"]], np.where(state["operation"] == _DIFFERENCE, -right, right)


def _only(state: State, kept: np.ndarray, *others: str) -> State:
    return {key: values[kept] for key, values in state.items() if key not in others}
