"""The ranking of NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002). Objectives are minimised."""

import numpy as np

_BLOCK = 128  # rows that are compared with the rest at once


def fronts(objectives: np.ndarray) -> np.ndarray:
    """For each row, 0 if no other dominates it, 1 if only those do, and so on."""
    dominates = _dominates(objectives, objectives)
    front, left = np.zeros(len(objectives), dtype=int), np.ones(len(objectives), dtype=bool)
    while left.any():
        left &= dominates[left].any(axis=0)
        front += left
    return front


def non_dominated(objectives: np.ndarray) -> np.ndarray:
    """The rows of the first front, found without comparing all pairs."""
    left, front = np.lexsort(objectives.T), [np.empty(0, dtype=int)]
    while len(left):  # in this order, no row dominates one before it
        first, left = left[:_BLOCK], left[_BLOCK:]
        first = first[~_dominates(objectives[first], objectives[first]).any(axis=0)]
        left = left[~_dominates(objectives[first], objectives[left]).any(axis=0)]
        front.append(first)
    return np.concatenate(front)


def _dominates(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    no_worse = np.ones((len(these), len(those)), dtype=bool)
    better = ~no_worse
    for one, other in zip(these.T, those.T, strict=True):
        no_worse &= one[:, None] <= other
        better |= one[:, None] < other
    return no_worse & better


def ranking(objectives: np.ndarray) -> np.ndarray:
    """Rows by front, and within a front by crowding distance, the largest first."""
    front, crowding = fronts(objectives), np.zeros(len(objectives))
    for values in objectives.T:
        order = np.lexsort((values, front))
        inside = front[order[2:]] == front[order[:-2]]
        gaps = (values[order[2:]] - values[order[:-2]]) / (np.ptp(values) or 1)
        crowding[order[1:-1]] += np.where(inside, gaps, np.inf)
        crowding[order[[0, -1]]] = np.inf
    return np.lexsort((objectives[:, 0], -crowding, front))
