"""The results so far, by budget."""

from functools import cached_property

import numpy as np

from fitsmith.optimizers.curves import Curve, final_losses
from fitsmith.optimizers.scalarisation import scalarised


class _Rows:
    """An array that doubles when it is full, and widens with NaN to hold a longer row."""

    def __init__(self, width: int) -> None:
        self._array = np.full((64, width), np.nan)
        self._count = 0

    def add(self, row: np.ndarray) -> None:
        length, width = self._array.shape
        if self._count == length or len(row) > width:
            more = (0, length * (self._count == length)), (0, max(0, len(row) - width))
            self._array = np.pad(self._array, more, constant_values=np.nan)
        self._array[self._count, : len(row)] = row
        self._count += 1

    @property
    def array(self) -> np.ndarray:
        return self._array[: self._count]


class Results:
    """The trials of one budget, oldest first. What a trial did not measure is NaN."""

    def __init__(self, dims: int) -> None:
        self._units, self._losses, self._violations = _Rows(dims), _Rows(1), _Rows(0)
        self._complete_curves: dict[int, Curve] = {}
        self._pruned_curves: dict[int, Curve | None] = {}
        self.successes = 0

    def add(
        self,
        unit: np.ndarray,
        losses: np.ndarray,
        violations: np.ndarray,
        curve: Curve | None,
        pruned: bool,
    ) -> None:
        if pruned:
            self._pruned_curves[len(self.units)] = curve
        elif curve is not None and len(losses):
            self._complete_curves[len(self.units)] = curve
        self._units.add(unit)
        self._losses.add(losses)
        self._violations.add(violations)
        self.successes += pruned or len(losses) > 0
        vars(self).pop("losses", None)

    @property
    def units(self) -> np.ndarray:
        return self._units.array

    @cached_property
    def losses(self) -> np.ndarray:
        """A column for each objective. A pruned trial has the losses that its curve predicts."""
        if not self._pruned_curves:
            return self._losses.array
        return final_losses(self._losses.array, self._complete_curves, self._pruned_curves)

    @property
    def violations(self) -> np.ndarray:
        """A column for each constraint, which holds where it is 0 or less."""
        return self._violations.array

    @property
    def is_scalar(self) -> bool:
        """Whether there is one objective and no constraint."""
        return self._losses.array.shape[1] == 1 and not self.violations.shape[1]


class History:
    """Gives models the results of the largest budget that has enough of them, as BOHB does."""

    def __init__(self, dims: int) -> None:
        self._outcomes = _Rows(dims + 1)
        self._dims = dims
        self._enough = min(dims + 2, 16)
        self._tables: dict[float, Results] = {}
        self._widths: tuple[int, int] | None = None
        self.successes = 0

    def add(
        self,
        unit: np.ndarray,
        losses: np.ndarray,
        violations: np.ndarray,
        budget: float,
        curve: Curve | None,
        pruned: bool,
    ) -> None:
        # No model can use an infinite loss: +inf counts as a failure, -inf as a huge gain.
        losses = np.where(losses == np.inf, np.nan, np.clip(losses, -1e300, 1e300))
        violations = np.clip(violations, -1e300, 1e300)
        failed = not pruned and bool(np.isnan(losses).any() or np.isnan(violations).any())
        if failed:
            losses = violations = np.empty(0)
        elif not pruned:
            self._check_widths(len(losses), len(violations))
        if budget not in self._tables:
            self._tables[budget] = Results(self._dims)
        self._tables[budget].add(unit, losses, violations, curve, pruned)
        self._outcomes.add(np.append(unit, failed))
        self.successes += not failed

    @property
    def told(self) -> int:
        return len(self._outcomes.array)

    @property
    def budget(self) -> float:
        """The budget that `table` and `results` come from."""
        tables = self._tables
        return max(tables, key=lambda b: (min(tables[b].successes, self._enough), b), default=0)

    @property
    def table(self) -> Results:
        return self._tables[self.budget] if self._tables else Results(self._dims)

    def results(self) -> tuple[np.ndarray, np.ndarray]:
        """Units and losses, oldest first. A failed trial's loss is NaN.

        With several objectives or constraints, a loss only ranks its trial among the others, and
        changes as results arrive.
        """
        table = self.table
        if table.is_scalar:
            return table.units, table.losses[:, 0]
        return table.units, scalarised(table.losses, table.violations)

    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """The units of all budgets, oldest first, and whether each failed."""
        return self._outcomes.array[:, :-1], self._outcomes.array[:, -1] > 0

    def _check_widths(self, *widths: int) -> None:
        expected = self._widths = self._widths or (widths[0], widths[1])
        if widths != expected:
            raise ValueError(
                f"Earlier results had {expected[0]} losses and {expected[1]} violations, "
                f"got {widths[0]} and {widths[1]}"
            )
