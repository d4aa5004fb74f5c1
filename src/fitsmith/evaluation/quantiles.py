"""Quantiles of the target for each row, built on the ensemble's prediction.

They start from the quantiles of the out-of-fold errors, in units of the row's `Spread`. Boosted
trees then move each one to lower the pinball loss, and sorting keeps them from crossing, which
never raises that loss (Chernozhukov, Fernández-Val and Galichon, 2010).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features import State
from fitsmith.data.table import GraphTable
from fitsmith.evaluation.spread import Spread, Term, signal
from fitsmith.graph import Value, concatenate, where
from fitsmith.learners import Predictor
from fitsmith.learners.objectives import Quantile
from fitsmith.learners.symmetric import symmetric_sums, symmetric_sums_graph

_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class QuantileModel:
    levels: list[float]
    """In the order that the user gave. The arrays below have them in rising order."""
    spread: Spread
    centres: np.ndarray
    """The middle prediction of each band."""
    offsets: np.ndarray
    """Bands x levels: where each quantile starts, in spreads from the prediction."""
    lowest: float
    highest: float
    inputs: list[Term]
    """What the trees read, after the logarithm of the spread."""
    trees: State | None
    """Symmetric ones. Their outputs are in spreads too."""
    mixing: np.ndarray
    """The trees' outputs x levels. Many levels are interpolated from fewer outputs."""
    common_values: np.ndarray
    """Targets that many rows share, in rising order."""
    reach: float
    """A quantile within this many spreads of a common value becomes that value."""
    validation: dict[str, list[float]]
    """`quantile_scores` of the out-of-fold rows."""

    def __call__(self, predictions: np.ndarray, table: Table) -> np.ndarray:
        """Rows x levels."""
        chunks = (slice(at, at + _CHUNK_ROWS) for at in range(0, len(predictions), _CHUNK_ROWS))
        return np.concatenate([self._predict(predictions[c], table.take(c)) for c in chunks])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sums"}

    def _predict(self, predictions: np.ndarray, table: Table) -> np.ndarray:
        spread, offsets = self.spread(predictions, table), self.starts(predictions)
        if self.trees:
            offsets += self._sums(self.features(predictions, spread, table))[0] @ self.mixing
        return self.finished(predictions, spread, offsets)

    @cached_property
    def _sums(self) -> Predictor:
        return symmetric_sums([self.trees or {}], len(self.mixing))

    def starts(self, predictions: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(predictions, self.centres, o) for o in self.offsets.T])

    def features(self, predictions: np.ndarray, spread: np.ndarray, table: Table) -> np.ndarray:
        signals = (signal(term.block, term.column, predictions, table) for term in self.inputs)
        with np.errstate(over="ignore"):
            return np.column_stack([np.log(spread), *signals]).astype(np.float32)

    def finished(
        self, predictions: np.ndarray, spread: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        found = np.clip(predictions[:, None] + spread[:, None] * offsets, self.lowest, self.highest)
        if self.reach:
            nearest = self.common_values[self._midpoints.searchsorted(found)]
            found = np.where(abs(nearest - found) < self.reach * spread[:, None], nearest, found)
        return np.sort(found)[:, self._ranks]

    def graph(self, predictions: Value, table: GraphTable) -> Value:
        spread, column = self.spread.graph(predictions, table), predictions[:, None]
        offsets = predictions.for_each_row(self.offsets[0])
        if len(self.centres) > 1:
            ramps = ((column - self.centres[:-1]) / np.diff(self.centres)).clip(0, 1)
            offsets = offsets + ramps @ np.diff(self.offsets, axis=0)
        if self.trees:
            signals = [term.signal_graph(predictions, table) for term in self.inputs]
            x = concatenate([spread.log(), *signals]).astype(np.float32)
            offsets = offsets + symmetric_sums_graph(x, self.trees) @ self.mixing
        found = (column + spread * offsets).clip(self.lowest, self.highest)
        if self.reach:
            places = (found[:, :, None] > self._midpoints).astype(np.int64).sum(2)
            nearest = found.like(self.common_values)[places]
            found = where(abs(nearest - found) < self.reach * spread, nearest, found)
        count = len(self.levels)
        rising, _ = found.graph.ops("TopK", found, [count], dtypes=[None, np.int64], largest=0)
        return rising[:, self._ranks]

    @property
    def _midpoints(self) -> np.ndarray:
        return (self.common_values + np.append(self.common_values[1:], np.inf)) / 2

    @property
    def _ranks(self) -> np.ndarray:
        return np.argsort(np.argsort(self.levels))


def pinball_losses(
    levels: list[float], y: np.ndarray, quantiles: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """For each level."""
    pairs = zip(levels, quantiles.T, strict=True)
    return np.array([Quantile(at).by_row(y, own) @ weight for at, own in pairs]) / weight.sum() / 2


def quantile_scores(
    levels: list[float], y: np.ndarray, quantiles: np.ndarray, weight: np.ndarray
) -> dict[str, list[float]]:
    """For each level: its loss, the best constant's, and the shares of targets to either side."""
    constants = np.array([[Quantile(level).best_constant(y, weight) for level in levels]])
    return {
        "pinball": pinball_losses(levels, y, quantiles, weight).tolist(),
        "baseline": pinball_losses(levels, y, constants, weight).tolist(),
        "below": np.average(y[:, None] < quantiles, axis=0, weights=weight).tolist(),
        "above": np.average(y[:, None] > quantiles, axis=0, weights=weight).tolist(),
    }
