"""Piecewise-linear embeddings of numbers (Gorishniy et al., 2022), read from tables.

A curve is its values at evenly spaced knots, so its cost does not grow with its detail, and no knot
is a training row's value. Beyond the outer knots it is flat.
"""

import numpy as np

from fitsmith.graph import Value

SEGMENTS, REACH = 64, 3.0
"""A network's features lie between -3 and 3."""
KNOTS = np.linspace(-REACH, REACH, SEGMENTS + 1, dtype=np.float32)
PER_UNIT = np.float32(SEGMENTS / (2 * REACH))
LAST_PLACE = np.nextafter(np.float32(SEGMENTS), np.float32(0))


class Curves:
    """Each of some columns through its own curve. `values` has one more axis, for the knots."""

    def __init__(self, columns: np.ndarray, values: np.ndarray) -> None:
        self._columns, self._values = columns, values.ravel()
        self._rises = np.diff(values, append=values[..., -1:]).ravel()
        self._starts = len(KNOTS) * np.arange(columns.size).reshape(columns.shape)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        places = np.fmin(np.fmax((x + REACH) * PER_UNIT, 0), LAST_PLACE)
        knots = np.floor(places)
        at = knots.astype(np.intp).take(self._columns, axis=1)
        at += self._starts
        embedded = (places - knots).take(self._columns, axis=1)
        embedded *= self._rises.take(at)
        embedded += self._values.take(at)
        return embedded

    def graph(self, x: Value) -> Value:
        places = ((x[:, self._columns] + REACH) * PER_UNIT).clip(0, LAST_PLACE)
        knots = places.op("Floor")
        at = knots.astype(np.int64) + self._starts
        values, rises = x.like(self._values).take(at), x.like(self._rises).take(at)
        return (places - knots) * rises + values
