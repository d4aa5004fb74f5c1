"""Decision trees as plain arrays, which any release can walk, whatever library grew them.

Splits and leaves are numbered through all the trees in order, and leaf `i` is referred to as `~i`.

| array | for each | holds |
| roots | tree | its first split, or its only leaf |
| children | split | left and right, which come after it |
| feature, threshold | split | a row goes right if that column is above the threshold |
| values | leaf | a line of outputs |
| rule (optional) | split | 0 if missing values go left, `MISSING_RIGHT` or `BY_SET` |
| set_sizes, bits (optional) | `BY_SET` split | its words of bits; categories with a bit go left |
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from fitsmith.data.features import Matrix, State
from fitsmith.graph.trees import BY_SET, MISSING_RIGHT
from fitsmith.learners import stepping
from fitsmith.learners.base import Predictor

WALKING = "fitsmith.learners.walking"
"""The compiled loops, which are as slow to load as a library."""
DAMAGED = "The model is damaged: its trees do not hold together."
_LARGEST = np.finfo(np.float32).max
_INDICES = {"roots", "children", "feature", "set_sizes"}
_WALKS_WORTH_LOADING = 3_000_000
"""NumPy takes a row down this many trees in the time that the compiled loops take to load."""
_walks = 0


def loops_for(walks: int) -> ModuleType:
    """The loops for so many pairs of a tree and a row: NumPy's, while the process has had few."""
    global _walks
    _walks += walks
    is_worth_it = WALKING in sys.modules or _walks > _WALKS_WORTH_LOADING
    return import_module(WALKING) if is_worth_it else stepping


def rounded_down(exact: np.ndarray) -> np.ndarray:
    """Thresholds that split float32 values just as the exact ones do."""
    rounded = np.clip(exact, -_LARGEST, _LARGEST).astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, -_LARGEST), rounded)


def renumbered(inner: np.ndarray) -> np.ndarray:
    """From nodes of which some are splits, the number of each split and `~` that of each leaf."""
    return np.where(inner, np.cumsum(inner) - 1, ~(np.cumsum(~inner) - 1)).astype(np.int32)


def first_trees(trees: State, count: int) -> State:
    count = min(count, len(trees["roots"]))
    splits = int(_starts(trees)[count])
    sets = int(np.count_nonzero(trees["rule"][:splits] == BY_SET))
    ends = {"roots": count, "children": 2 * splits, "values": splits + count}
    ends |= {"set_sizes": sets, "bits": int(trees["set_sizes"][:sets].sum())}
    return {name: array[: ends.get(name, splits)] for name, array in trees.items()}


def tree_sums(models: list[State], outputs: int) -> Predictor:
    """Gives models x rows x outputs. Trees with a single value take the outputs in turn."""
    packed, headers, by_sets = [], [], []
    n_splits = n_leaves = n_sets = 0
    for number, stored in enumerate(models):
        # In a narrower type, an index could overflow after its check.
        trees = stored | {name: np.asarray(stored[name], np.int32) for name in _INDICES & {*stored}}
        starts = _starts(trees)
        _check(trees, starts, outputs)
        links = [trees["roots"], trees["children"]]
        root, children = (np.where(to >= 0, to + n_splits, to - n_leaves) for to in links)
        rule = trees.get("rule", np.zeros(starts[-1], np.int8))
        by_set = rule == BY_SET
        line = 2 * trees["feature"] + (rule == MISSING_RIGHT)
        test = trees["threshold"].astype(np.float32).view(np.int32)
        test[by_set] = n_sets + np.arange(by_set.sum())
        by_sets.append(by_set)
        packed.append(np.column_stack([line, test, children.reshape(-1, 2)]))
        turns = np.arange(len(root)) % outputs if trees["values"].shape[1] == 1 else 0 * root
        headers.append(np.column_stack([root, np.diff(starts), number * outputs + turns]))
        n_splits, n_leaves = n_splits + starts[-1], n_leaves + len(trees["values"])
        n_sets += by_set.sum()
    bounds = np.cumsum([0, *(size for trees in models for size in trees.get("set_sizes", []))])
    splits = np.concatenate(packed, dtype=np.int32)
    line, sources = pd.factorize(splits[:, 0])  # so that only the columns in use are copied
    splits[:, 0] = np.where(np.concatenate(by_sets), ~line, line)
    n_trees = sum(map(len, headers))
    arrays = (
        sources.astype(np.int32),
        splits.ravel(),
        bounds.astype(np.int32),
        np.concatenate([trees.get("bits", np.zeros(0, "u4")) for trees in models], dtype=np.uint32),
        np.concatenate(headers, dtype=np.int32),
        np.concatenate([trees["values"] for trees in models], dtype=np.float32),
    )

    def add(rows: np.ndarray, sums: np.ndarray) -> None:
        lines = sums.reshape(len(models) * outputs, len(rows))
        loops_for(len(rows) * n_trees).add_leaves(rows, *arrays, lines)

    return summing(add, [trees["feature"] for trees in models], outputs)


def summing(
    add: Callable[[np.ndarray, np.ndarray], None], features: list[np.ndarray], outputs: int
) -> Predictor:
    """Around a compiled loop that fills models x outputs x rows, and reads their `features`."""
    width = 1 + max((int(each.max()) for each in features if len(each)), default=-1)

    def predict(x: Matrix) -> np.ndarray:
        if x.shape[1] < width:
            raise ValueError(DAMAGED)
        rows = np.require(x.toarray() if issparse(x) else x, np.float32, ["C", "W"])
        sums = np.zeros((len(features), outputs, len(rows)))
        add(rows, sums)
        return sums.transpose(0, 2, 1)

    return predict


def _starts(trees: State) -> np.ndarray:
    """Each tree's first split, or else the next one's, and then the count of splits."""
    count = len(trees["feature"])
    starts = np.append(np.where(trees["roots"] >= 0, trees["roots"], count), count)
    return np.minimum.accumulate(starts[::-1])[::-1]


def _check(trees: State, starts: np.ndarray, outputs: int) -> None:
    """The compiled loop trusts its indices, and a model file may come from anywhere."""
    roots, children = trees["roots"], trees["children"].reshape(-1, 2)
    set_sizes = trees.get("set_sizes", np.zeros(0))
    own, ends = np.arange(starts[-1])[:, None], np.repeat(starts[1:], np.diff(starts))[:, None]
    is_sound = (
        starts[0] == 0
        and ((roots < 0) | ((roots == starts[:-1]) & (np.diff(starts) > 0))).all()
        and ((children < 0) | ((own < children) & (children < ends))).all()
        and ~min(roots.min(), children.min(initial=0)) < len(trees["values"])
        and trees["values"].shape[1] in (1, outputs)
        and ((trees["feature"] >= 0) & (trees["feature"] < 2**30)).all()
        and len(set_sizes) == np.count_nonzero(trees.get("rule", 0) == BY_SET)
        and (set_sizes >= 0).all()
        and set_sizes.sum() == len(trees.get("bits", []))
    )
    if not is_sound:
        raise ValueError(DAMAGED)
