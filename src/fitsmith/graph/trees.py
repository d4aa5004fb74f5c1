"""Decision trees in a graph."""

from collections.abc import Iterator, Mapping

import numpy as np

from fitsmith.graph.sparse import GraphMatrix
from fitsmith.graph.value import Value, concatenate, where

MISSING_RIGHT, BY_SET = 1, 2
"""Values of a split's `rule`."""
_CODE_SHIFT = 0.5
"""Added to category codes. onnxruntime merges tests of whole numbers, in exponential time."""


def sum_of_trees(x: GraphMatrix, trees: Mapping[str, np.ndarray], outputs: int) -> Value:
    """Rows x outputs in float64: the sums of the leaves that each row reaches.

    `trees` has the arrays that `learners/trees.py` describes, and trees with a single value take
    the outputs in turn. Thresholds may be float64, and are compared exactly with `x` as it is: cast
    it to float32 first if the library that grew them does. The sums have float32's precision.
    """
    used, feature = np.unique(trees["feature"], return_inverse=True)
    x = x[:, used].astype(np.float64)
    if not len(used):  # the operator needs a column
        x = x.for_each_row([0])
    n_splits, values = len(trees["feature"]), trees["values"]
    rule = trees.get("rule", np.zeros(n_splits, np.int8))
    by_set = rule == BY_SET
    if by_set.any():
        coded, places = np.unique(feature[by_set], return_inverse=True)
        x = concatenate([x[:, coded] + _CODE_SHIFT, x])
        feature += len(coded)
        feature[by_set] = places

    # A split by a set becomes a chain of tests, one for each category. Leaves follow the splits.
    sizes, members = _members(trees)
    tests = np.ones(n_splits + len(values), np.int64)
    tests[:n_splits][by_set] = sizes
    first_test = np.cumsum(tests) - tests
    split = np.repeat(np.arange(n_splits), tests[:n_splits])
    threshold = trees["threshold"].astype(np.float64)[split]
    threshold[by_set[split]] = members + _CODE_SHIFT
    links = [np.asarray(trees[name], np.int64) for name in ("roots", "children")]
    roots, children = (np.where(to >= 0, to, n_splits + ~to) for to in links)
    children = children.reshape(-1, 2)
    left, right = first_test[children[split]].T
    within_chain = np.flatnonzero(split[1:] == split[:-1])
    right[within_chain] = within_chain + 1

    tree = np.repeat(_owners(roots, children, len(tests)), tests)
    order = np.argsort(tree, kind="stable")
    number = np.argsort(order) - np.searchsorted(tree[order], tree)

    def per_node(of_splits: np.ndarray, of_leaves: object = 0) -> np.ndarray:
        return np.concatenate([of_splits, np.full(len(values), of_leaves)])[order]

    leaf, column = np.nonzero(values)
    if not len(leaf):
        return x.for_each_row(np.zeros(outputs))
    node = len(split) + leaf
    modes = np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], object)
    return x.op(
        "ai.onnx.ml.TreeEnsembleRegressor",
        dtype=np.float32,
        n_targets=outputs,
        nodes_treeids=tree[order].tolist(),
        nodes_nodeids=number[order].tolist(),
        nodes_modes=modes[per_node(by_set[split], 2)].tolist(),
        nodes_featureids=per_node(feature[split]).tolist(),
        nodes_values_as_tensor=per_node(threshold),
        nodes_truenodeids=per_node(number[left]).tolist(),
        nodes_falsenodeids=per_node(number[right]).tolist(),
        nodes_missing_value_tracks_true=per_node(rule[split] == 0).tolist(),
        target_treeids=tree[node].tolist(),
        target_nodeids=number[node].tolist(),
        target_ids=(tree[node] % outputs if values.shape[1] == 1 else column).tolist(),
        target_weights_as_tensor=values[leaf, column].astype(np.float64),
    ).astype(np.float64)


def walk_trees(x: Value, trees: Mapping[str, np.ndarray]) -> Value:
    """The same for trees with no `rule` and a value for each output, from their arrays as they are.

    It is slower, but takes a sixth of the room.
    """
    graph, links = x.graph, np.asarray(trees["children"]).reshape(-1, 2)
    feature, children = (
        graph.constant(each, np.int32) for each in (trees["feature"], links.ravel())
    )
    threshold = x.like(trees["threshold"])

    def step(at: Value) -> Value:
        split = at.maximum(0).astype(np.int64)
        goes_right = x.op("GatherElements", feature[split], axis=1) > threshold[split]
        return where(at < 0, at, children[2 * split + goes_right])

    depth = sum(1 for _ in _levels(trees["roots"], links))
    leaves = graph.repeat(step, x.for_each_row(trees["roots"], np.int32), graph.constant(depth))
    return graph.constant(trees["values"])[-1 - leaves].astype(np.float64).sum(1)


def _levels(roots: np.ndarray, children: np.ndarray) -> Iterator[np.ndarray]:
    """The splits at each depth. A leaf has a negative number, or one after all the splits."""
    level = roots
    while len(level := level[(level >= 0) & (level < len(children))]):
        yield level
        level = children[level].ravel()


def _members(trees: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each set's count of categories, and all their codes. An empty set gets one that is none."""
    words = np.asarray(trees.get("set_sizes", []), np.int64)
    bits = np.ascontiguousarray(trees.get("bits", []), "<u4").view(np.uint8)
    places = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
    owner = np.repeat(np.arange(len(words)), words)[places // 32]
    sizes = np.bincount(owner, minlength=len(words))
    codes = (places - 32 * (np.cumsum(words) - words)[owner]).astype(np.float64)
    return np.maximum(sizes, 1), np.insert(codes, np.cumsum(sizes)[sizes == 0], -_CODE_SHIFT)


def _owners(roots: np.ndarray, children: np.ndarray, n_nodes: int) -> np.ndarray:
    """The tree that each node is in."""
    owner = np.zeros(n_nodes, np.int64)
    owner[roots] = np.arange(len(roots))
    for level in _levels(roots, children):
        owner[children[level]] = owner[level, None]
    return owner
