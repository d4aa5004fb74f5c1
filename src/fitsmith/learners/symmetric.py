"""Symmetric trees as plain arrays. All the nodes of a level share one split.

| array | for each | holds |
| depths | tree | its count of levels |
| feature, threshold | level | a row's leaf has this level's bit if that column is above it |
| values | leaf | a line of outputs |
"""

import numpy as np

from fitsmith.data.features import State
from fitsmith.learners.base import Predictor
from fitsmith.learners.trees import DAMAGED, loops_for, summing

_DEEPEST = 16
"""CatBoost's own limit. A deeper tree means that the file is damaged."""
_QUICKER = 10
"""How many symmetric trees NumPy walks in the time of one of any shape."""
_TYPES = {"depths": np.int32, "feature": np.uint32, "threshold": np.float32, "values": np.float32}


def some_trees(trees: State, first: int, end: int) -> State:
    def span(sizes: np.ndarray) -> slice:
        return slice(sizes[:first].sum(), sizes[:end].sum())

    levels, leaves = span(trees["depths"]), span(1 << trees["depths"])
    spans = {"depths": slice(first, end), "values": leaves}
    return {name: array[spans.get(name, levels)] for name, array in trees.items()}


def symmetric_sums(models: list[State], outputs: int) -> Predictor:
    """Gives models x rows x outputs."""
    arrays = [
        [np.require(trees[n], kind, ["C", "W"]) for n, kind in _TYPES.items()] for trees in models
    ]
    for depths, feature, threshold, values in arrays:
        is_sound = (
            ((depths >= 0) & (depths <= _DEEPEST)).all()
            and feature.shape == threshold.shape == (depths.sum(),)
            and values.shape == ((1 << depths).sum(), outputs)
        )
        if not is_sound:
            raise ValueError(DAMAGED)
    n_trees = sum(len(depths) for depths, *_ in arrays)

    def add(rows: np.ndarray, sums: np.ndarray) -> None:
        loops = loops_for(len(rows) * n_trees // _QUICKER)
        for own, into in zip(arrays, sums, strict=True):
            loops.add_symmetric_leaves(rows, *own, into)

    return summing(add, [feature for _, feature, _, _ in arrays], outputs)
