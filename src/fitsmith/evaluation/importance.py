"""Permutation importance (Breiman, 2001), within a time limit.

Every column is measured on a few rows. Each further round uses more rows, and if time is short,
only the columns that may be among the leaders.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.features.screening import relevance, standardised
from fitsmith.evaluation.losses import SIGNIFICANT, Loss
from fitsmith.evaluation.mixing import Mixer
from fitsmith.runtime import clock

Predict = Callable[[Table, np.ndarray], np.ndarray]
"""Takes rows with a column shuffled, and their positions in the original table."""

MOST_ROWS = 4000
"""Shuffled for each column. More would narrow the standard errors only slowly."""
_FIRST_ROWS, _GROWTH = 64, 3
"""The rows of the first round, and the factor by which each round adds to them."""
_MOST_COLUMNS, _LEADERS = 100, 6
"""Under a time limit: the most columns that are measured, and the fewest that go on."""
_MOST_REPEATS = 10
"""With few rows, each is used up to this many times, with different donors."""
_SHARE_FOR_A_ROUND, _SHARE_FOR_A_BATCH = 0.45, 0.4
"""Of the time left. One timing of `predict` is only a rough guide to the next."""


def permutation_importance(
    predict: Predict,
    schema: Schema,
    table: Table,
    y: np.ndarray,
    weight: np.ndarray,
    loss: Loss,
    seconds: float = math.inf,
    seed: int = 0,
) -> dict[str, Any]:
    """How far the loss rises, on rows that the model never saw, when a column is shuffled.

    Returns the `measure`, its `base` value, the most `rows` that a column was measured on, the
    count of columns left `unmeasured`, and `columns`: each with its `rise` and standard `error`,
    the largest first.
    """
    deadline, mixer = clock.now() + seconds, Mixer.of(schema)
    shuffles = _Shuffles(predict, mixer, table, y, weight, loss, np.random.default_rng(seed))
    if math.isinf(seconds):
        shuffles.measure(list(range(len(mixer.names))), len(shuffles.rows), deadline)
    else:
        places = {name: place for place, name in enumerate(mixer.names)}
        first = _most_relevant_first(schema, table, y, weight)[:_MOST_COLUMNS]
        _race(shuffles, [places[name] for name in first], deadline)
    finish, base, found = loss.finish, shuffles.base, []
    for column in shuffles.rises:
        rise, error = shuffles.estimate(column)
        shuffled = max(base + rise, 0)
        found.append(
            {
                "column": mixer.names[column],
                "rise": finish(shuffled) - finish(base),
                "error": finish(shuffled + error) - finish(shuffled),
            }
        )
    return {
        "measure": loss.name,
        "base": finish(base),
        "rows": min(len(shuffles.unshuffled), len(y)),
        "unmeasured": len(mixer.names) - len(found),
        "columns": sorted(found, key=lambda each: -each["rise"]),
    }


class _Shuffles:
    """One sequence of rows and donors. Each column has been shuffled in some first part of it."""

    def __init__(
        self,
        predict: Predict,
        mixer: Mixer,
        table: Table,
        y: np.ndarray,
        weight: np.ndarray,
        loss: Loss,
        rng: np.random.Generator,
    ) -> None:
        self._predict, self._mixer, self._table = predict, mixer, table
        self._y, self._weight, self._loss = y, weight, loss
        self.rows = np.resize(rng.permutation(len(y)), min(MOST_ROWS, _MOST_REPEATS * len(y)))
        self._donors = rng.choice(len(y), len(self.rows), p=weight / weight.sum())
        self.unshuffled = np.empty(0)
        self.rises: dict[int, np.ndarray] = {}
        self.row_seconds = math.inf

    @property
    def base(self) -> float:
        weights = self._weight[self.rows[: len(self.unshuffled)]]
        return float(np.average(self.unshuffled, weights=weights))

    def estimate(self, column: int) -> tuple[float, float]:
        """The mean rise, and its standard error."""
        rises = self.rises[column]
        rows = self.rows[: len(rises)]
        shares = self._weight[rows] / self._weight[rows].sum()
        rise = float(shares @ rises)
        # A row that recurs is one piece of evidence.
        return rise, float(np.linalg.norm(np.bincount(rows, shares * (rises - rise))))

    def measure(self, columns: list[int], count: int, deadline: float) -> None:
        """Bring these columns up to `count` rows each, in order, until the time is up."""
        new = np.arange(len(self.unshuffled), count)
        self.unshuffled = np.append(self.unshuffled, self._losses(np.full(len(new), -1), new))
        for batch in self._batches(columns, count, deadline):
            spans = [np.arange(len(self.rises.get(column, ())), count) for column in batch]
            at, sizes = np.concatenate(spans), list(map(len, spans))
            rises = self._losses(np.repeat(batch, sizes), at) - self.unshuffled[at]
            for column, own in zip(batch, np.split(rises, np.cumsum(sizes)[:-1]), strict=True):
                self.rises[column] = np.append(self.rises.get(column, []), own)

    def affordable(self, deadline: float) -> float:
        """How many more rows there is time to predict."""
        return (deadline - clock.now()) / self.row_seconds

    def _batches(self, columns: list[int], count: int, deadline: float) -> Iterator[list[int]]:
        """Several columns share one call of the model, which has a cost of its own."""
        while columns and clock.now() < deadline:
            rows = min(_SHARE_FOR_A_BATCH * self.affordable(deadline), self._mixer.batch_rows)
            size = max(int(rows / count), 1)
            batch, columns = columns[:size], columns[size:]
            yield batch

    def _losses(self, columns: np.ndarray, at: np.ndarray) -> np.ndarray:
        started, rows, table = clock.now(), self.rows[at], self._table
        taken = columns[:, None] == np.arange(len(self._mixer.names))
        shuffled = self._mixer.mix(taken, table.take(self._donors[at]), table.take(rows))
        losses = self._loss.by_row(self._y[rows], self._predict(shuffled, rows))
        self.row_seconds = min(self.row_seconds, max(clock.now() - started, 1e-9) / len(at))
        return losses


def _race(shuffles: _Shuffles, columns: list[int], deadline: float) -> None:
    most = len(shuffles.rows)
    shuffles.measure(columns, count := min(_FIRST_ROWS, most), deadline)
    while count < most and shuffles.rises:
        affordable = shuffles.affordable(deadline)
        leaders = min(_LEADERS, len(shuffles.rises))
        added = int(min((_GROWTH - 1) * count, most - count, affordable / (leaders + 1)))
        if added < min(count / 4, most - count):
            return
        count += added
        share = 1 if count == most else _SHARE_FOR_A_ROUND
        # Those that may have the largest rise come first.
        columns = sorted(
            shuffles.rises, key=lambda c: -np.dot(shuffles.estimate(c), (1, SIGNIFICANT))
        )
        shuffles.measure(columns[: max(int(share * affordable / added), leaders)], count, deadline)


def _most_relevant_first(
    schema: Schema, table: Table, y: np.ndarray, weight: np.ndarray
) -> list[str]:
    """Texts, then the other columns by how closely they follow the target."""
    x = standardised(np.hstack([table.numbers[:MOST_ROWS], table.categories[:MOST_ROWS]]))
    y, sources = y[:MOST_ROWS, None], [*schema.number_sources, *schema.category_sources]
    outputs = y == np.unique(y) if y.dtype.kind == "i" else np.nan_to_num(standardised(y))
    texts = set(schema.used_names).difference(sources)
    order = np.argsort(-relevance([(x, outputs, weight[:MOST_ROWS])]), kind="stable")
    return list(dict.fromkeys([*sorted(texts), *(sources[position] for position in order)]))
