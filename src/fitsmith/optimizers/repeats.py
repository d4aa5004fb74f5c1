"""Which configs of a noisy objective to evaluate again."""

import numpy as np

_MEMORY = 500  # the latest trials, which bounds the cost


def worth_repeating(units: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Tried units, by the lower confidence bound of their mean loss."""
    units, losses = units[-_MEMORY:], losses[-_MEMORY:].clip(-1e150, 1e150)
    group = config_numbers(units)
    _, first, counts = np.unique(group, return_index=True, return_counts=True)
    means = np.bincount(group, losses) / counts
    noise = np.sqrt(((losses - means[group]) ** 2).sum() / max(len(losses) - len(means), 1))
    return units[first[np.argsort(means - noise / np.sqrt(counts))]]


def config_numbers(units: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which is the same for equal rows."""
    return np.unique(np.nan_to_num(units, nan=-1), axis=0, return_inverse=True)[1].ravel()
