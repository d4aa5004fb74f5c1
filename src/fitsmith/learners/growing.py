"""The compiled loops that grow a symmetric tree. As in `walking`, no index is checked."""

import numpy as np
from numba import njit, uint64

from fitsmith.learners.walking import Array, compiled


@njit(fastmath=True, error_model="numpy")
def _fill_histogram(
    bins: Array, stats: Array, leaf: Array, n_leaves: int, size: int, histogram: Array
) -> None:
    """Sum the rows' `stats` into the first `size` cells, as bins x leaves x stats."""
    width = stats.shape[1]
    for cell in range(size):
        histogram[cell] = 0
    if width == 2:  # a loop this short costs more than its additions
        for row in range(len(leaf)):
            cell = uint64(2) * (uint64(bins[row]) * uint64(n_leaves) + uint64(leaf[row]))
            gradient = histogram[cell] + stats[row, 0]
            weight = histogram[cell + uint64(1)] + stats[row, 1]
            histogram[cell], histogram[cell + uint64(1)] = gradient, weight
        return
    for row in range(len(leaf)):
        cell = uint64(width) * (uint64(bins[row]) * uint64(n_leaves) + uint64(leaf[row]))
        for stat in range(width):
            histogram[cell + uint64(stat)] += stats[row, stat]


@njit(fastmath=True, error_model="numpy")
def _score_borders(
    histogram: Array, n_leaves: int, width: int, l2: float, work: Array, scores: Array
) -> None:
    """How closely the tree would follow the gradients after each border, by cosine similarity."""
    n_borders, step, zero = len(scores), n_leaves * width, np.float32(0)
    for cell in range(n_borders * step):
        histogram[uint64(cell + step)] += histogram[uint64(cell)]
    for border in range(n_borders):
        work[0, border] = work[1, border] = 0
    for leaf in range(n_leaves):
        total, last = n_borders * step + leaf * width, width - 1
        whole = histogram[uint64(total + last)]
        if whole == 0:
            continue
        for border in range(n_borders):
            work[2, border] = work[3, border] = 0
            work[4, border] = histogram[uint64(border * step + leaf * width + last)]
        for stat in range(last):
            both = histogram[uint64(total + stat)]
            for border in range(n_borders):
                work[5, border] = histogram[uint64(border * step + leaf * width + stat)]
            for border in range(n_borders):
                below, above = work[5, border], both - work[5, border]
                work[2, border] += below * below
                work[3, border] += above * above
        for border in range(n_borders):
            left, right = work[4, border], max(whole - work[4, border], zero)
            per_left, per_right = np.float32(1) / (left + l2), np.float32(1) / (right + l2)
            of_left, of_right = work[2, border] * per_left, work[3, border] * per_right
            work[0, border] += of_left + of_right
            work[1, border] += of_left * per_left * left + of_right * per_right * right
    for border in range(n_borders):
        scores[border] = work[0, border] / np.sqrt(work[1, border] + np.float32(1e-30))


@compiled("void(u1[:,::1], i8[::1], f4[:,::1], i8[:,::1], f4[:,::1], f4, i8[:,::1], u2[::1])")
def choose_splits(
    bins: Array,
    n_borders: Array,
    stats: Array,
    columns: Array,
    noise: Array,
    l2: float,
    splits: Array,
    leaf: Array,
) -> None:
    """Fill `splits` with each level's column and border, and `leaf` with each row's.

    `bins` is columns x rows, and a row's `stats` are its gradients and then its weight. Each level
    has its own `columns` to choose among, and `noise` to add to their scores.
    """
    width, most = stats.shape[1], 0
    for count in n_borders:
        most = max(most, count)
    histogram = np.empty((most + 1) * width << len(splits) - 1, np.float32)
    work, scores = np.empty((6, most), np.float32), np.empty(most, np.float32)
    for row in range(len(leaf)):
        leaf[row] = 0
    for level in range(len(splits)):
        n_leaves, highest = 1 << level, -np.inf
        for place in range(columns.shape[1]):
            column = columns[level, place]
            size = (n_borders[column] + 1) * n_leaves * width
            _fill_histogram(bins[column], stats, leaf, n_leaves, size, histogram)
            _score_borders(histogram, n_leaves, width, l2, work, scores[: n_borders[column]])
            for earlier in range(level):
                if splits[earlier, 0] == column:
                    scores[splits[earlier, 1]] = -1e30
            best = 0
            for border in range(n_borders[column]):
                best = border if scores[border] > scores[best] else best
            if place == 0 or scores[best] + noise[level, place] > highest:
                highest = scores[best] + noise[level, place]
                splits[level, 0], splits[level, 1] = column, best
        column, last_left = splits[level, 0], np.uint8(splits[level, 1])
        for row in range(len(leaf)):
            leaf[row] |= np.uint16(n_leaves if bins[column, row] > last_left else 0)


@compiled("void(u2[::1], f4[:,::1], f4[:,::1], f8[:,:,::1])")
def sum_by_leaf(leaf: Array, gradients: Array, curvatures: Array, sums: Array) -> None:
    for row in range(len(leaf)):
        for output in range(curvatures.shape[1]):
            sums[0, leaf[row], output] += gradients[row, output]
            sums[1, leaf[row], output] += curvatures[row, output]
