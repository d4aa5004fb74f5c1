"""The compiled loops that take rows down decision trees.

No index is checked here, as their callers have done so. Unsigned ones spare a test for negatives.
An inner loop neither slices an array nor passes one on: Numba would count its references, with
atomic instructions that make a walk three times as slow.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import int32, njit, uint32, uint64

Array = np.ndarray

_BLOCK = 256
"""Pairs of a tree and a row that are under way at once, which hides the wait for memory."""
_SWEPT_SPLITS, _SWEPT_ROWS = 500, 64
"""For a small tree and many rows, testing every split with vector instructions is quicker."""
_SWEPT_WORDS = 4
"""A set of categories in more 32-bit words than this is tested row by row."""


def compiled(types: str, **options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compile on import, so that no budget and no first prediction pays for it."""

    def compile_now(function: Callable[..., None]) -> Any:
        with suppress(Exception):  # unpickling a damaged cache can raise anything
            return njit(types, nogil=True, cache=True, **options)(function)
        with suppress(Exception):  # no folder for the cache can be written
            njit(cache=True)(function).recompile()  # which empties the cache
            return njit(types, nogil=True, cache=True, **options)(function)
        return njit(types, nogil=True, **options)(function)

    return compile_now


@njit(inline="always")
def _aligned(count: int) -> Array:
    """An uninitialised array that starts on a cache line."""
    room = np.empty(count + 16, np.int32)
    return room[16 - np.int64(room.ctypes.data) % 64 // 4 :][:count]


@njit
def _sweep(
    lines: Array, splits: Array, bounds: Array, bits: Array, at: Array, root: int, size: int
) -> None:
    """Take the whole block past each split of one tree, moving on the rows that are there."""
    for row in range(_BLOCK):
        at[row] = root
    for split in range(root, root + size):
        here, line, test = int32(split), splits[uint64(4 * split)], splits[uint64(4 * split + 1)]
        left, right = splits[uint64(4 * split + 2)], splits[uint64(4 * split + 3)]
        cell = max(line, ~line) * _BLOCK
        if line >= 0:
            threshold = np.int32(test).view(np.float32)
            for row in range(_BLOCK):
                below = right if lines[uint64(cell + row)] > threshold else left
                at[row] += int32(below - here if at[row] == here else 0)
            continue
        first, words = bounds[test], bounds[test + 1] - bounds[test]
        if words > _SWEPT_WORDS:
            for row in range(_BLOCK):
                category = lines[uint64(cell + row)]
                if at[row] == here and 0 <= category < 32 * words:
                    code = int(category)
                    at[row] = left if bits[first + (code >> 5)] >> (code & 31) & 1 else right
        else:  # a pass for each word needs no branch
            for number in range(words):
                word, lowest = bits[first + number], np.float32(32 * number)
                for row in range(_BLOCK):
                    offset = lines[uint64(cell + row)] - lowest
                    within = (offset >= 0) & (offset < 32)
                    shift = uint32(np.int32(offset if within else np.float32(0)) & 31)
                    goes = (at[row] == here) & within & (uint32(word >> shift) & 1 == 1)
                    at[row] += int32(left - here if goes else 0)
        for row in range(_BLOCK):
            at[row] += int32(right - here if at[row] == here else 0)


@njit
def _walk(
    lines: Array, splits: Array, bounds: Array, bits: Array, at: Array, pairs: Array, count: int
) -> None:
    """Take each of `count` pairs a step down in turn, until all are at leaves.

    Each is its place in `at` times `_BLOCK`, plus its row.
    """
    while count:
        before, count = count, 0
        for place in range(before):
            pair = pairs[place]
            one, row = uint64(pair) // uint64(_BLOCK), pair & (_BLOCK - 1)
            node = 4 * at[one]
            line, test = splits[uint64(node)], splits[uint64(node + 1)]
            if line >= 0:
                side = int(lines[uint64(line * _BLOCK + row)] > np.int32(test).view(np.float32))
            else:
                category, side = lines[~line * _BLOCK + row], 1
                if 0 <= category < 32 * (bounds[test + 1] - bounds[test]):
                    side -= bits[bounds[test] + (int(category) >> 5)] >> (int(category) & 31) & 1
            below = splits[uint64(node + 2 + side)]
            at[one], pairs[uint64(count)] = below, pair
            count += below >= 0


@compiled("void(f4[:,::1], i4[::1], i4[::1], i4[::1], u4[::1], i4[:,::1], f4[:,::1], f8[:,::1])")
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
    """Add each tree's leaf values to its lines of `sums`, in the same order for any batch.

    A tree is (root, count of splits, first line of `sums`), and a split is (line, threshold, left,
    right). A line whose source is 2c holds column c with NaN lowest, and 2c + 1 with NaN highest.
    A split by a set of categories has `~line`, and for a threshold the set's place in `bounds`.
    """
    lines = _aligned(len(sources) * _BLOCK).view(np.float32)
    at, pairs = _aligned(_BLOCK), np.empty(_BLOCK, np.int32)
    for start in range(0, len(x), _BLOCK):
        rows = min(_BLOCK, len(x) - start)
        for line in range(len(sources)):
            column, end = (
                uint64(sources[line] >> 1),
                np.float32(np.inf if sources[line] & 1 else -np.inf),
            )
            for row in range(rows):
                value = x[uint64(start + row), column]
                lines[uint64(line * _BLOCK + row)] = value if value == value else end
        together = _BLOCK // rows if rows < _SWEPT_ROWS else 1
        for first in range(0, len(trees), together):
            taken, count = min(together, len(trees) - first), 0
            if together == 1 and trees[first, 1] * _BLOCK <= _SWEPT_SPLITS * rows:
                _sweep(lines, splits, bounds, bits, at, trees[first, 0], trees[first, 1])
            else:
                for tree in range(taken):
                    for row in range(rows):
                        root, one = trees[first + tree, 0], tree * rows + row
                        at[uint64(one)], pairs[uint64(count)] = root, one * _BLOCK + row
                        count += root >= 0
                _walk(lines, splits, bounds, bits, at, pairs, count)
            for tree in range(taken):
                for output in range(values.shape[1]):
                    into = uint64(trees[first + tree, 2] + output)
                    for row in range(rows):
                        leaf = uint32(~at[uint64(tree * rows + row)])
                        sums[into, uint64(start + row)] += values[leaf, output]


@compiled("void(f4[:,::1], u4[::1], i4[::1], u4[::1], f4[::1], f4[:,::1], f8[:,::1])")
def add_symmetric_leaves(
    x: Array,
    columns: Array,
    depths: Array,
    feature: Array,
    threshold: Array,
    values: Array,
    sums: Array,
) -> None:
    """The same for one model's trees, of which each level has one split and gives one bit.

    `feature` holds places in `columns`.
    """
    lines, at = _aligned(len(columns) * _BLOCK).view(np.float32), _aligned(_BLOCK)
    for start in range(0, len(x), _BLOCK):
        rows, split, first_leaf = min(_BLOCK, len(x) - start), 0, 0
        for line, column in enumerate(columns):
            for row in range(rows):
                lines[uint64(line * _BLOCK + row)] = x[uint64(start + row), column]
        for depth in depths:
            if rows < 16:
                for row in range(rows):
                    leaf = 0
                    for level in range(depth):
                        own = uint64(split + level)
                        leaf |= (
                            lines[uint64(feature[own] * _BLOCK + row)] > threshold[own]
                        ) << level
                    at[row] = leaf
            else:
                for row in range(_BLOCK):
                    at[row] = 0
                for level in range(depth):
                    cell, bar = feature[split + level] * _BLOCK, threshold[split + level]
                    for row in range(_BLOCK):
                        at[row] |= int32(1 << level if lines[uint64(cell + row)] > bar else 0)
            for output in range(values.shape[1]):
                for row in range(rows):
                    sums[output, uint64(start + row)] += values[
                        uint64(first_leaf + at[row]), output
                    ]
            split, first_leaf = split + depth, first_leaf + (1 << depth)
