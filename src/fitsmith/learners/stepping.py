"""The loops of `walking` in NumPy, which give the same sums to the last bit.

They are far slower, but a small job is over before Numba could be loaded.
"""

import numpy as np

Array = np.ndarray

_PAIRS = 2**15
"""Of a tree and a row, under way at once. Their arrays stay in the processor's cache."""


def add_leaves(
    x: Array,
    sources: Array,
    splits: Array,
    bounds: Array,
    bits: Array,
    trees: Array,
    values: Array,
    sums: Array,
) -> None:
    line, test = splits[0::4].astype(np.intp), splits[1::4].copy()
    children, threshold = splits.reshape(-1, 4)[:, 2:].astype(np.intp).ravel(), test.view("f4")
    lines = x[:, sources >> 1]
    lines = np.where(np.isnan(lines), np.where(sources & 1, np.inf, -np.inf), lines).ravel()
    column, words = np.maximum(line, ~line), np.append(bits, np.uint32(0))
    step = 1 + _PAIRS // max(len(x), 1)
    for first in range(0, len(trees), step):
        roots, _, into = trees[first : first + step].T.astype(np.intp)
        at, rows = np.repeat(roots, len(x)), np.tile(np.arange(len(x)), len(roots))
        starts, moving = rows * len(sources), np.flatnonzero(at >= 0)
        while len(moving):
            node = at[moving]
            cells = lines[starts[moving] + column[node]]
            right = cells > threshold[node]
            if len(bounds) > 1:
                by_set = np.flatnonzero(line[node] < 0)
                right[by_set] = ~_in_sets(cells[by_set], test[node[by_set]], bounds, words)
            at[moving] = below = children[2 * node + right]
            moving = moving[below >= 0]
        places = np.repeat(into * len(x), len(x)) + rows
        for output, own in enumerate(values[~at].T):
            np.add.at(sums.ravel(), places + output * len(x), own.astype(float))


def _in_sets(categories: Array, sets: Array, bounds: Array, words: Array) -> Array:
    is_known = (categories >= 0) & (categories < 32 * (bounds[sets + 1] - bounds[sets]))
    codes = np.where(is_known, categories, 0).astype(np.intp)
    return is_known & (words[bounds[sets] + (codes >> 5)] >> (codes & 31) & 1 == 1)


def add_symmetric_leaves(
    x: Array,
    columns: Array,
    depths: Array,
    feature: Array,
    threshold: Array,
    values: Array,
    sums: Array,
) -> None:
    lines, sizes = x.T[columns], 1 << depths.astype(np.intp)
    first_split, first_leaf = np.cumsum(depths) - depths, np.cumsum(sizes) - sizes
    step = 1 + _PAIRS // max(len(x), 1)
    for first in range(0, len(depths), step):
        some = slice(first, first + step)
        leaf = np.zeros((len(depths[some]), len(x)), np.uint16)
        for level in range(depths[some].max()):
            deep = np.flatnonzero(depths[some] > level)
            split = first_split[some][deep] + level
            leaf[deep] |= (lines[feature[split]] > threshold[split, None]) * np.uint16(1 << level)
        added = values.take(first_leaf[some, None] + leaf, axis=0)
        sums[:] = np.cumsum(np.concatenate([sums.T[None], added]), axis=0)[-1].T
