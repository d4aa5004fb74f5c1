"""The results so far, by budget."""

import numpy as np


class _Results:
    """Rows of a unit and its loss, in an array that doubles when it is full."""

    def __init__(self, dims: int) -> None:
        self._rows = np.empty((64, dims + 1))
        self.count = self.successes = 0

    def add(self, unit: np.ndarray, loss: float) -> None:
        if self.count == len(self._rows):
            self._rows = np.vstack([self._rows, self._rows])
        self._rows[self.count] = np.append(unit, loss)
        self.count += 1
        self.successes += not np.isnan(loss)

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self.count]


class History:
    """Gives models the results of the largest budget that has enough of them, as BOHB does."""

    def __init__(self, dims: int) -> None:
        self._all = _Results(dims)
        self._dims = dims
        self._enough = min(dims + 2, 16)
        self._tables: dict[float, _Results] = {}

    def add(self, unit: np.ndarray, loss: float, budget: float) -> None:
        if budget not in self._tables:
            self._tables[budget] = _Results(self._dims)
        # No model can use an infinite loss: +inf counts as a failure, -inf as a huge gain.
        loss = np.nan if loss == np.inf else np.clip(loss, -1e300, 1e300)
        self._tables[budget].add(unit, loss)
        self._all.add(unit, loss)

    @property
    def told(self) -> int:
        return self._all.count

    @property
    def successes(self) -> int:
        return self._all.successes

    @property
    def budget(self) -> float:
        """The budget that `results` come from."""
        tables = self._tables
        return max(tables, key=lambda b: (min(tables[b].successes, self._enough), b), default=0)

    def results(self) -> tuple[np.ndarray, np.ndarray]:
        """Units and losses, oldest first. A failed trial's loss is NaN."""
        if not self._tables:
            return np.empty((0, self._dims)), np.empty(0)
        rows = self._tables[self.budget].rows
        return rows[:, :-1], rows[:, -1]

    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """The units of all budgets, oldest first, and whether each failed."""
        return self._all.rows[:, :-1], np.isnan(self._all.rows[:, -1])
