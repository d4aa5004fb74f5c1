"""Decision trees, forests and gradient boosting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitsmith.graph import Value, sum_of_trees
from fitsmith.learners.scikit_graphs.conversion import name_of, normalised, probabilities
from fitsmith.learners.trees import renumbered, rounded_down

_CACHED_NODES, _NODES_FOR_A_COLUMN = 20_000, 1000
"""A forest runs twice as fast in groups that fit the cache, but each copies the columns."""


class _Nodes(NamedTuple):
    """One tree's, with the root first."""

    is_split: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    values: np.ndarray


def forest(model: Any, x: Value) -> Value:
    """A single tree too."""
    trees = [_nodes(each.tree_) for each in getattr(model, "estimators_", [model])]
    size = max(_CACHED_NODES, _NODES_FOR_A_COLUMN * model.n_features_in_) // len(trees[0].left) + 1
    x = x.astype(np.float32).astype(float)

    def summed(trees: list[_Nodes]) -> Value:
        groups = (trees[at : at + size] for at in range(0, len(trees), size))
        first, *rest = (_summed(x, group, trees[0].values.shape[1]) for group in groups)
        return sum(rest, first)

    if hasattr(model, "classes_"):
        return normalised(summed(trees))
    middle = trees[0].values[0]  # taken out, so that float32 holds the differences from it
    centred = [tree._replace(values=(tree.values - middle) / len(trees)) for tree in trees]
    return summed(centred) + middle


def boosting_scores(model: Any, x: Value) -> Value:
    if name_of(model).startswith("Hist"):
        trees = [_binned_nodes(tree.nodes) for trees in model._predictors for tree in trees]
        return _summed(x, trees, model.n_trees_per_iteration_) + model._baseline_prediction
    trees = [_nodes(each.tree_) for each in model.estimators_.ravel()]
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_)))
    return _summed(x.astype(np.float32), trees, start.size) * model.learning_rate + start


def boosting(model: Any, x: Value) -> Value:
    raw = boosting_scores(model, x)
    if hasattr(model, "classes_"):
        return probabilities(2 * raw if model.loss == "exponential" else raw, len(model.classes_))
    return raw.op("Exp") if model.loss in ("poisson", "gamma") else raw


def smallest_leaf(model: Any) -> float:
    """In training rows, of the trees that the model itself holds."""
    if hasattr(model, "tree_"):
        return model.tree_.n_node_samples.min()
    trees = [tree for trees in getattr(model, "_predictors", []) for tree in trees]
    return min((tree.nodes["count"].min() for tree in trees), default=np.inf)


def _nodes(tree: Any) -> _Nodes:
    left, threshold = tree.children_left, rounded_down(tree.threshold)
    return _Nodes(left >= 0, left, tree.children_right, tree.feature, threshold, tree.value[:, 0])


def _binned_nodes(nodes: np.ndarray) -> _Nodes:
    left, right, feature = (nodes[name].astype(int) for name in ("left", "right", "feature_idx"))
    is_split, values = nodes["is_leaf"] == 0, nodes["value"][:, None]
    return _Nodes(is_split, left, right, feature, nodes["num_threshold"], values)


def _summed(x: Value, trees: Sequence[_Nodes], outputs: int) -> Value:
    sizes = [len(tree.left) for tree in trees]
    firsts = np.cumsum(sizes) - sizes
    nodes = _Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    numbers, is_split = renumbered(nodes.is_split), nodes.is_split
    children = np.column_stack([nodes.left, nodes.right]) + np.repeat(firsts, sizes)[:, None]
    arrays = {
        "roots": numbers[firsts],
        "children": numbers[children[is_split]].ravel(),
        "feature": nodes.feature[is_split],
        "threshold": nodes.threshold[is_split],
        "values": nodes.values[~is_split],
    }
    return sum_of_trees(x, arrays, outputs)
