"""The ranking of NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002). Objectives are minimised."""

import numpy as np


def fronts(objectives: np.ndarray) -> np.ndarray:
    """For each row, 0 if no other dominates it, 1 if only those do, and so on."""
    one, other = objectives[:, None], objectives[None]
    dominates = np.asarray((one <= other).all(axis=2) & (one < other).any(axis=2))
    front, left = np.zeros(len(objectives), dtype=int), np.ones(len(objectives), dtype=bool)
    while left.any():
        left &= dominates[left].any(axis=0)
        front += left
    return front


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
