"""Random forests (Breiman, 2001) and extra trees (Geurts, Ernst and Wehenkel, 2006).

scikit-learn grows the trees, and they are kept as plain arrays.
"""

import math
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.privacy import FEWEST_AVERAGED
from fitsmith.graph import Value, sum_of_trees
from fitsmith.graph.trees import walk_trees
from fitsmith.learners.base import SLOWDOWN, Fold, Learner, Params, Predictor
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import Quantile, Tweedie
from fitsmith.learners.trees import renumbered, rounded_down, tree_sums
from fitsmith.space import Choice, Float, Int
from fitsmith.task import Task

_MISSING_FILL = -6.0
"""Below most values, but near them: extra trees draw thresholds from a column's whole range."""
_MAX_VALUES = 1_500_000
"""The values in all the leaves of one fold's forest. It bounds the model file."""
_MOST_TREES = 150
"""More trees add little accuracy, and make the file larger and prediction slower."""
_FEWEST_TRIED, _MOST_TRIED = 2, 100
"""Columns tried at each split: enough for a choice, and few enough to stay quick."""
_MOST_LEAVES = 15_000
"""On a large table the leaves grow in size, so that a tree has at most about this many."""
_LEAVES_IN_AN_OPERATOR = 100_000
"""ONNX's own tree operator takes over 100 bytes a leaf, and far more memory to load."""
_SMOOTHING = 0.001
"""Spread over all classes, since a class that no tree voted for is still possible."""
_SPLIT_SECONDS, _DEEP_TREE_SECONDS = 6e-11, 4e-8
"""For one row of a batch: to pass a split of a small tree, and to go down a large one."""


class Forest(Learner):
    libraries, copies, needs_few_columns = ("sklearn.tree",), 3.5, False
    can_be_monotone = True

    def __init__(self, extra: bool) -> None:
        self.extra = extra
        self.space = {
            "features": Choice(["means", "ranked_means", "arithmetic", "crosses"], default="means"),
            "trees": Int(30, _MOST_TREES, log=True, default=60),
            "max_features": Float(0.1, 1.0, log=True, default=0.6 if extra else 0.25),
            "min_samples_leaf": Int(FEWEST_AVERAGED, 20, log=True, default=2 if extra else 3),
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        from sklearn import tree

        rng = np.random.default_rng(fold.seed)
        x, x_valid = np.asfortranarray(_fill(fold.x)), _fill(fold.x_valid)
        rows = len(fold.y)
        # Several labels are regressed on, which splits as the Gini index does.
        has_classes = fold.task.is_classification and not fold.task.has_several_targets
        if has_classes:
            kind = tree.ExtraTreeClassifier if self.extra else tree.DecisionTreeClassifier
        else:
            kind = tree.ExtraTreeRegressor if self.extra else tree.DecisionTreeRegressor
        settings = {
            "min_weight_fraction_leaf": 0.1 / rows,  # rows of next to no weight make no leaf
            # A list, since a classifier would negate an array in place, tree after tree.
            "monotonic_cst": None if fold.monotone is None else fold.monotone.tolist(),
            "criterion": "entropy" if has_classes else "squared_error",
            "max_features": min(
                max(params["max_features"], _FEWEST_TRIED / x.shape[1]),
                _MOST_TRIED / x.shape[1],
                1.0,
            ),
            "min_samples_leaf": max(
                min(max(params["min_samples_leaf"], _least_leaf(fold)), rows // 20),
                1 + rows // _MOST_LEAVES,
                FEWEST_AVERAGED,
            ),
        }
        grown: list[State] = []
        total: Any = 0.0
        size = 0
        while not grown or (
            len(grown) < params["trees"] and size < _MAX_VALUES and stopping.seconds_left > 0
        ):
            draws = 1 if self.extra else np.bincount(rng.integers(rows, size=rows), minlength=rows)
            model = kind(**settings, random_state=int(rng.integers(2**31)))
            model.fit(x, fold.y, fold.weight * draws, check_input=False)
            # The leaves' quantiles need not be in the order of their means.
            if isinstance(fold.objective, Quantile) and fold.monotone is None:
                leaves = model.apply(x, check_input=False)
                quantiles = fold.objective.of_groups(fold.y, fold.weight, leaves)
                model.tree_.value[np.unique(leaves), 0, 0] = quantiles
            if len(x_valid):
                total = total + _values(model.tree_)[model.apply(x_valid, check_input=False)]
            grown.append(_arrays(model.tree_, grown[-1] if grown else None))
            size += grown[-1]["values"].size
        params["trees"] = len(grown)
        stopping.record(lambda: _predictions(total / len(grown), fold.task))
        state: State = {name: np.concatenate([one[name] for one in grown]) for name in _ARRAYS}
        return state | {"task": fold.task}

    def slower(self, params: Params) -> Params:
        return params | {"trees": min(round(params["trees"] * SLOWDOWN), _MOST_TREES)}

    def least_seconds(self, rows: int, n_classes: int) -> float:
        return math.inf if rows * n_classes > _MAX_VALUES else 0.0

    def row_seconds(self, state: State) -> float:
        trees = len(state["roots"])
        return min(_SPLIT_SECONDS * len(state["feature"]), _DEEP_TREE_SECONDS * trees)

    def load(self, states: list[State]) -> Predictor:
        sums = tree_sums(states, states[0]["values"].shape[1])
        counts = np.array([len(state["roots"]) for state in states])[:, None, None]
        return lambda x: _predictions(sums(_fill(x)) / counts, states[0]["task"])

    def graph(self, state: State, x: Value) -> Value:
        x, values = x.fillna(_MISSING_FILL), state["values"]
        is_large = len(values) > _LEAVES_IN_AN_OPERATOR
        sums = walk_trees(x, state) if is_large else sum_of_trees(x, state, values.shape[1])
        return _predictions(sums / len(state["roots"]), state["task"])


_ARRAYS = ("roots", "children", "feature", "threshold", "values")


def _least_leaf(fold: Fold) -> int:
    """A leaf needs rows beyond its quantile, or enough events that its mean is not zero."""
    match fold.objective:
        case Quantile(level):
            return round(1.5 / min(level, 1 - level))
        case Tweedie():
            return round(2 / np.mean(fold.y > 0))
    return 1


def _arrays(grown: Any, previous: State | None) -> State:
    """Splits and leaves, numbered on from the previous tree's. Leaf `i` is referred to as `~i`."""
    first_split, first_leaf = previous["next"] if previous else (0, 0)
    inner = grown.children_left >= 0
    number = renumbered(inner)
    number += np.where(inner, first_split, -first_leaf).astype(np.int32)
    return {
        "roots": number[:1],
        "children": number[
            np.column_stack([grown.children_left, grown.children_right])[inner]
        ].ravel(),
        "feature": grown.feature[inner].astype(np.int32),
        "threshold": rounded_down(grown.threshold[inner]),
        "values": _values(grown)[~inner].astype(np.float32),
        "next": (first_split + int(inner.sum()), first_leaf + int((~inner).sum())),
    }


def _values(grown: Any) -> np.ndarray:
    """Nodes x classes or targets."""
    return grown.value.reshape(grown.node_count, -1)


def _fill(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.where(np.isnan(x), np.float32(_MISSING_FILL), x))


def _predictions(means: Any, task: Task) -> Any:
    if task.is_regression and task.has_several_targets:
        return means
    if task.is_regression:
        return means[:, 0] if isinstance(means, Value) else means[..., 0]
    return (1 - _SMOOTHING) * means + _SMOOTHING / task.n_classes
