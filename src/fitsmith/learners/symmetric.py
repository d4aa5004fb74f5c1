"""Symmetric trees as plain arrays. All the nodes of a level share one split.

| array | for each | holds |
| depths | tree | its count of levels |
| feature, threshold | level | a row's leaf has this level's bit if that column is above it |
| values | leaf | a line of outputs |
"""

from itertools import islice

import numpy as np

from fitsmith.data.features import State
from fitsmith.graph import GraphMatrix, Value, concatenate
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


def leaf_sizes(trees: State, x: np.ndarray) -> np.ndarray:
    """How many of the rows reach each leaf."""
    columns, sizes = np.ascontiguousarray(x.T), []
    levels = zip(trees["feature"], trees["threshold"], strict=True)
    for depth in trees["depths"].tolist():
        leaf = np.zeros(len(x), np.uint16)
        for level, (feature, threshold) in enumerate(islice(levels, depth)):
            leaf |= (columns[feature] > threshold).astype(np.uint16) << level
        sizes.append(np.bincount(leaf, minlength=1 << depth))
    return np.concatenate(sizes)


def symmetric_sums_graph(x: GraphMatrix, trees: State) -> Value:
    """Rows x outputs. As trees of any shape, each split would be stored once for every node."""
    depths, values = trees["depths"].astype(np.int64), trees["values"]
    used, feature = np.unique(trees["feature"], return_inverse=True)
    columns = x[:, used].op("Transpose")
    first_splits, first_leaves = (np.cumsum(sizes) - sizes for sizes in (depths, 1 << depths))
    within = columns.like(0).op("Expand", concatenate([[len(depths)], columns.length(1)], axis=0))
    for level in range(depths.max()):
        split = np.minimum(first_splits + level, len(feature) - 1)
        threshold = np.where(level < depths, trees["threshold"][split], np.float32(np.inf))
        within = (
            within + (columns[feature[split]] > threshold[:, None]).astype(np.float32) * 2**level
        )
    leaves = within.astype(np.int64) + first_leaves[:, None]
    return columns.graph.constant(values)[leaves].astype(np.float64).sum(0)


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
    n_trees, packed = sum(len(depths) for depths, *_ in arrays), []
    for depths, feature, threshold, values in arrays:
        columns, places = np.unique(feature, return_inverse=True)
        packed.append((columns, depths, places.astype(np.uint32), threshold, values))

    def add(rows: np.ndarray, sums: np.ndarray) -> None:
        loops = loops_for(len(rows) * n_trees // _QUICKER)
        for own, into in zip(packed, sums, strict=True):
            loops.add_symmetric_leaves(rows, *own, into)

    return summing(add, [feature for _, feature, _, _ in arrays], outputs)
