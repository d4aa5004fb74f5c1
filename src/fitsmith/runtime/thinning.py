"""Fewer rows, where fitting or drawing them all would cost too much."""

import numpy as np


def thinned(rows: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` of `rows`: the first ones, and an even spread of the rest."""
    if len(rows) <= limit:
        return rows
    head = limit // 2
    return np.concatenate(
        [rows[:head], rows[np.linspace(head, len(rows) - 1, limit - head, dtype=int)]]
    )
