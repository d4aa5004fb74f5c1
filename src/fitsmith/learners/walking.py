"""The compiled loop that takes rows down decision trees.

No index is checked here, as `trees.py` has done so. Unsigned ones spare a test for negatives.
"""

import numpy as np
from numba import njit, uint32

_BLOCK = 256
"""Pairs of a tree and a row that are under way at once, which hides the wait for memory."""
_SWEPT_SPLITS = 200
"""Up to this size, vector instructions take all rows past every split sooner than a walk ends."""


@njit(inline="always")
def _is_outside(value: float, which: int, bounds: np.ndarray, bits: np.ndarray) -> bool:
    """Whether a level is missing from a set, in which each level has one bit."""
    if not 0 <= value < 32 * (bounds[which + 1] - bounds[which]):
        return True
    return not (bits[bounds[which] + (int(value) >> 5)] >> (int(value) & 31)) & 1


@njit(
    "void(f4[:,::1], i4[:,::1], i4[::1], u4[::1], i4[::1], i4[::1], i4[::1], f4[:,::1], f8[:,::1])",
    nogil=True,
    cache=True,
)
def add_leaves(
    x: np.ndarray,
    splits: np.ndarray,
    bounds: np.ndarray,
    bits: np.ndarray,
    roots: np.ndarray,
    sizes: np.ndarray,
    outputs: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each tree's leaf values to its lines of `sums`, in the same order for any batch.

    A split is (line, threshold, left, right). Line 2c holds column c with gaps lowest, and 2c + 1
    with gaps highest. A split by a set of levels has `~line`, and the set's number for a threshold.
    """
    thresholds = splits.view(np.float32)
    lines = np.empty((2 * x.shape[1], min(len(x), _BLOCK)), np.float32)
    at = np.empty(_BLOCK, np.int32)
    row_of, walking = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(x), _BLOCK):
        rows = min(_BLOCK, len(x) - start)
        for column in range(x.shape[1]):
            for row in range(rows):
                value = x[start + row, column]
                lines[2 * column, row] = value if value == value else -np.inf
                lines[2 * column + 1, row] = value if value == value else np.inf
        for pair in range(_BLOCK):
            row_of[pair] = pair % rows
        together = _BLOCK // rows if rows < 64 else 1
        for first in range(0, len(roots), together):
            trees = min(together, len(roots) - first)
            for tree in range(trees):
                for row in range(rows):
                    at[uint32(tree * rows + row)] = roots[first + tree]
            if together == 1 and sizes[first] <= _SWEPT_SPLITS:
                for split in range(roots[first], roots[first] + sizes[first]):
                    line, here = splits[split, 0], np.int32(split)
                    left, right, threshold = (
                        splits[split, 2],
                        splits[split, 3],
                        thresholds[split, 1],
                    )
                    if line >= 0:
                        for row in range(rows):
                            below = right if lines[uint32(line), row] > threshold else left
                            at[row] = below if at[row] == here else at[row]
                        continue
                    for row in range(rows):
                        if at[row] == here:
                            outside = _is_outside(lines[~line, row], splits[split, 1], bounds, bits)
                            at[row] = right if outside else left
            else:
                count = 0
                for pair in range(trees * rows):
                    walking[uint32(count)] = pair
                    count += at[pair] >= 0
                while count:
                    before, count = count, 0
                    for place in range(before):
                        one = walking[place]
                        node = uint32(at[one])
                        line = splits[node, 0]
                        if line >= 0:
                            side = lines[uint32(line), row_of[one]] > thresholds[node, 1]
                        else:
                            level = lines[~line, row_of[one]]
                            side = _is_outside(level, splits[node, 1], bounds, bits)
                        below = splits[node, uint32(2 + side)]
                        at[one], walking[uint32(count)] = below, one
                        count += below >= 0
            for tree in range(trees):
                for output in range(values.shape[1]):
                    into = uint32(outputs[first + tree] + output)
                    for row in range(rows):
                        leaf = uint32(~at[uint32(tree * rows + row)])
                        sums[into, uint32(start + row)] += values[leaf, output]
