"""Shapley values of any model, against a background of rows (Štrumbelj and Kononenko, 2014).

A walk starts at a background row and turns it into the explained row one column at a time. Each
column is credited with the change that its step makes, so a walk's credits sum exactly to the
difference between the two predictions.

Every order of the columns is also walked in reverse, which makes the result exact for
interactions of two columns (Mitchell et al., 2022). Each background row has orders of its own, so
the errors from larger interactions average out. KernelSHAP, in contrast, spends a prediction for
every background row on each subset of columns.

Probabilities level off near 0 and 1, which makes all columns interact. A logistic surrogate of each
walk is therefore a control variate: it is cheap to walk in many orders, which shows how far the
few real orders are off.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import comb, expit, logit

from fitsmith.data import Table
from fitsmith.evaluation.mixing import Mixer

Predict = Callable[[Table], np.ndarray]
"""Gives rows x outputs."""

_PREDICTIONS_PER_ROW = 1300
"""Further orders are walked while they stay within this, which bounds the time."""
_SURROGATE_ORDERS = 8
"""For each order that the model is walked in. They add about a tenth to the time."""
_LEAST_PROBABILITY = 1e-6
_ALWAYS_EXACT = 6
"""Columns. All their subsets cost little more than the walks would."""


@dataclass(frozen=True)
class Shapley:
    predict: Predict
    mixer: Mixer
    background: Table
    permutations: int | None = None
    """Orders for each background row, each of which is walked both ways."""
    of_probabilities: bool = False

    def __call__(
        self, table: Table, predictions: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows x columns of contributions, and each row's baseline.

        For each row, `outputs` says which output to explain, and `predictions` gives its value.
        """
        starts = self.predict(self.background).astype(float)[:, outputs].T
        width, size = len(self.mixer.names), len(self.background)
        if width == 0:
            return np.zeros((len(table), 0)), predictions
        steps = 2 * max(width - 1, 1)
        count = self.permutations or max(_PREDICTIONS_PER_ROW // (size * steps), 1)
        is_exact = width <= max(_ALWAYS_EXACT, np.log2(count * steps + 2))
        places = None if is_exact else _places(size, count, width)
        batch = max(self.mixer.batch_rows // (size * (2**width if is_exact else count * steps)), 1)
        found = []
        for rows in (slice(at, at + batch) for at in range(0, len(table), batch)):
            some = _Rows(table.take(rows), outputs[rows], starts[rows], predictions[rows])
            found.append(self._exact(some) if places is None else self._walked(some, places))
        return np.concatenate(found), starts.mean(axis=1)

    def _walked(self, rows: "_Rows", places: np.ndarray) -> np.ndarray:
        """`places` is background rows x walks x columns: the step at which each column changes."""
        orders, width = np.argsort(places, axis=2), places.shape[2]
        differ = self.mixer.differences(rows.table, self.background)
        # A cell that is the same in both rows takes no step.
        row, start, walk, step = np.nonzero(np.take_along_axis(differ[:, :, None], orders[None], 3))
        number = np.ravel_multi_index((row, start, walk), (len(differ), *places.shape[:2]))
        is_first, inner = np.diff(number, prepend=-1) > 0, np.diff(number, append=-1) == 0
        after = rows.predictions[row]
        at = np.flatnonzero(inner)
        after[at] = self._values(
            rows,
            row[at],
            start[at],
            lambda i: places[start[at[i]], walk[at[i]]] <= step[at[i], None],
        )
        before = np.where(is_first, rows.starts[row, start], np.roll(after, 1))
        shape = *differ.shape[:2], width
        cells = np.ravel_multi_index((row, start, orders[start, walk, step]), shape)

        def credits(changes: np.ndarray) -> np.ndarray:
            return np.bincount(cells, changes, np.prod(shape)).reshape(shape) / places.shape[1]

        found = credits(after - before).mean(axis=1)
        if self.of_probabilities:
            logistic = _log_odds(rows.starts), credits(_log_odds(after) - _log_odds(before))
            many = _places(len(places), _SURROGATE_ORDERS * places.shape[1] // 2, width)
            found += _logistic_values(*logistic, many) - _logistic_values(*logistic, places)
        return found

    def _exact(self, rows: "_Rows") -> np.ndarray:
        width, shape = len(self.mixer.names), rows.starts.shape
        subsets = np.arange(2**width)[:, None] >> np.arange(width) & 1 == 1
        row, start, subset = np.indices((*shape, len(subsets) - 2)).reshape(3, -1)
        inner = self._values(rows, row, start, lambda i: subsets[1 + subset[i]])
        inner = inner.reshape(*shape, len(subsets) - 2).mean(axis=1)
        values = np.column_stack([rows.starts.mean(axis=1), inner, rows.predictions])
        others = subsets.sum(axis=1, keepdims=True) - subsets
        found = values @ (np.where(subsets, 1, -1) / (width * comb(width - 1, others)))
        # A cell that is the same in all the background gets zero, not a rounding error.
        return np.where(self.mixer.differences(rows.table, self.background).any(axis=1), found, 0)

    def _values(
        self,
        rows: "_Rows",
        row: np.ndarray,
        start: np.ndarray,
        taken: Callable[[slice], np.ndarray],
    ) -> np.ndarray:
        """Predictions for background rows with some columns `taken` from the explained rows."""
        values, batch = np.empty(len(row)), self.mixer.batch_rows
        for some in (slice(at, at + batch) for at in range(0, len(row), batch)):
            own, rest = rows.table.take(row[some]), self.background.take(start[some])
            predictions = self.predict(self.mixer.mix(taken(some), own, rest))
            values[some] = predictions[np.arange(len(own)), rows.outputs[row[some]]]
        return values


@dataclass(frozen=True)
class _Rows:
    """Some of the rows to explain."""

    table: Table
    outputs: np.ndarray
    starts: np.ndarray
    """Rows x background rows: the background's predictions of each row's output."""
    predictions: np.ndarray


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))


def _logistic_values(starts: np.ndarray, effects: np.ndarray, places: np.ndarray) -> np.ndarray:
    """What these walks give for a model whose `effects` add to each background row's log odds."""
    total = np.zeros(effects.shape)
    for walk in places.transpose(1, 0, 2):
        steps = np.take_along_axis(effects, np.argsort(walk, axis=1)[None], axis=2)
        path = expit(np.cumsum(np.concatenate([starts[..., None], steps], axis=2), axis=2))
        total += np.take_along_axis(np.diff(path), walk[None], axis=2)
    return total.mean(axis=1) / places.shape[1]


def _places(size: int, count: int, width: int) -> np.ndarray:
    """The same for every row and every call, so that a row's result depends on nothing else."""
    # The one generator whose numbers NumPy promises never to change.
    forward = np.random.RandomState(0).random_sample((size, count, width)).argsort(axis=2)
    return np.concatenate([forward, width - 1 - forward], axis=1)
