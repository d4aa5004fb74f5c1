"""The compiled loop that takes rows down decision trees.

No index is checked here, as `trees.py` has done so. Unsigned ones spare a test for negatives.
"""

from collections.abc import Callable

import numpy as np
from numba import njit, uint32

_BLOCK = 256
"""Pairs of a tree and a row that are under way at once, which hides the wait for memory."""
_SWEPT_SPLITS = 200
"""Up to this size, vector instructions take all rows past every split sooner than a walk ends."""
_SWEPT_WORDS = 4


@njit(inline="always")
def _is_outside(level: float, bits: np.ndarray, first: int, end: int) -> bool:
    """Whether a level is missing from a set, in which each level has one bit."""
    if not 0 <= level < 32 * (end - first):
        return True
    return not (bits[first + (int(level) >> 5)] >> (int(level) & 31)) & 1


@njit
def _sweep_set(
    levels: np.ndarray, at: np.ndarray, here: np.int32, left: int, right: int, words: np.ndarray
) -> None:
    """Move on the rows that are `here`. A pass for each word needs no branch, so it is quicker."""
    if len(words) > _SWEPT_WORDS:
        for row in range(len(at)):
            if at[row] == here:
                at[row] = right if _is_outside(levels[row], words, 0, len(words)) else left
        return
    for number in range(len(words)):
        word, first = words[number], np.float32(32 * number)
        for row in range(len(at)):
            offset = levels[row] - first
            within = (offset >= 0) & (offset < 32)
            bit = uint32(word >> uint32(np.int32(offset if within else np.float32(0)) & 31)) & 1
            at[row] = left if (at[row] == here) & within & (bit == 1) else at[row]
    for row in range(len(at)):
        at[row] = right if at[row] == here else at[row]


def _add_leaves(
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
                    left, right = splits[split, 2], splits[split, 3]
                    if line >= 0:
                        threshold = thresholds[split, 1]
                        for row in range(rows):
                            below = right if lines[uint32(line), row] > threshold else left
                            at[row] = below if at[row] == here else at[row]
                        continue
                    words = bits[bounds[splits[split, 1]] : bounds[splits[split, 1] + 1]]
                    _sweep_set(lines[~line], at[:rows], here, left, right, words)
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
                            level, which = lines[~line, row_of[one]], splits[node, 1]
                            side = _is_outside(level, bits, bounds[which], bounds[which + 1])
                        below = splits[node, uint32(2 + side)]
                        at[one], walking[uint32(count)] = below, one
                        count += below >= 0
            for tree in range(trees):
                for output in range(values.shape[1]):
                    into = uint32(outputs[first + tree] + output)
                    for row in range(rows):
                        leaf = uint32(~at[uint32(tree * rows + row)])
                        sums[into, uint32(start + row)] += values[leaf, output]


# Compiled on import, so that no budget and no first prediction pays for it.
_TYPES = (
    "void(f4[:,::1], i4[:,::1], i4[::1], u4[::1], i4[::1], i4[::1], i4[::1], f4[:,::1], f8[:,::1])"
)
add_leaves: Callable[..., None]
try:
    add_leaves = njit(_TYPES, nogil=True, cache=True)(_add_leaves)
except (RuntimeError, OSError):  # no folder for the cache can be written, as in some containers
    add_leaves = njit(_TYPES, nogil=True)(_add_leaves)
