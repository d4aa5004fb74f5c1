"""What a model does past the training range: trends carry on, and learners stay at the edge."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fitsmith.data import Table

LEAST_RATIO = 0.2
"""A proportional trend that has fallen to almost nothing would magnify the noise in its rows."""
FARTHEST = 1e150
"""Stands for infinity, which a slope of zero would turn into NaN."""


@dataclass(frozen=True)
class Line:
    """One number column's part in a trend."""

    column: int
    low: float
    high: float
    below: float = 0.0
    """The target's slope under `low`."""
    above: float = 0.0
    throughout: bool = False
    """Whether the slope `above` holds inside the range too, as it does for time."""
    most: float = math.inf
    """The largest change past the range. A value far out is likelier a mistake than a fact."""

    def change(self, values: np.ndarray) -> np.ndarray:
        finite = np.nan_to_num(
            values, nan=(self.low + self.high) / 2, posinf=FARTHEST, neginf=-FARTHEST
        )
        inside = np.clip(finite, self.low, self.high)
        slopes = np.where(finite < self.low, self.below, self.above)
        past = np.clip(slopes * (finite - inside), -self.most, self.most)
        return past + self.above * (inside - self.high) if self.throughout else past


@dataclass(frozen=True)
class Trend:
    """Learners fit the target with the trend removed, and their predictions get it back."""

    lines: list[Line] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)
    """Parts of dates that learners do not see, since they mislead about later rows."""
    level: float | None = None
    """For a proportional trend, the target's level at the latest row."""
    floor: float = -math.inf
    ceiling: float = math.inf

    @property
    def columns(self) -> list[int]:
        return sorted({line.column for line in self.lines}.union(self.hidden))

    @property
    def clips(self) -> bool:
        return any(line.column not in self.hidden for line in self.lines)

    def hiding(self, table: Table) -> Table:
        """`for_learners` of the training rows, which are in range and may be too many to copy."""
        return self.for_learners(table) if self.hidden else table

    def for_learners(self, table: Table) -> Table:
        if not self.lines and not self.hidden:
            return table
        numbers = table.numbers.copy()
        for line in self.lines:
            numbers[:, line.column] = np.clip(numbers[:, line.column], line.low, line.high)
        numbers[:, self.hidden] = 0
        return replace(table, numbers=numbers)

    def change(self, numbers: Any) -> np.ndarray | None:
        """By row, from the transposed `Table.numbers` or a mapping of its `columns`."""
        sloped = [line for line in self.lines if line.below or line.above]
        changes = [line.change(numbers[line.column]) for line in sloped]
        return sum(changes[1:], changes[0]) if changes else None

    def remove(self, y: np.ndarray, change: np.ndarray | None) -> np.ndarray:
        if change is None:
            return y
        return y - change if self.level is None else y / self._ratio(change, self.level)

    def restore(self, values: np.ndarray, change: np.ndarray | None) -> np.ndarray:
        if change is None:
            return values
        moved = values + change if self.level is None else values * self._ratio(change, self.level)
        return np.clip(moved, np.minimum(self.floor, values), np.maximum(self.ceiling, values))

    @staticmethod
    def _ratio(change: np.ndarray, level: float) -> np.ndarray:
        return np.maximum(1 + change / level, LEAST_RATIO)
