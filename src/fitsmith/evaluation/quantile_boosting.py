"""Symmetric trees that move several quantiles at once, down the slope of the pinball loss.

The levels share each tree's splits, so they learn from each other where the distribution differs.
"""

import math

import numpy as np
from scipy.special import ndtri

from fitsmith.data.features import State
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles

_LEARNING_RATE, _DEPTH, _L2, _COLUMN_SHARE = 0.3, 5, 50.0, 0.5
"""Chosen on the tuning tables, where the loss hardly changed around them."""
_SMALLEST_RESIDUAL = 0.05
"""In spreads. It bounds the curvature of a row that lies on its quantile."""
_KNOTS = np.linspace(0, 1, 64)
_BETWEEN_KNOTS = 0.4937
"""Where a border lies. Exactly half way would often be a value, which rounding could move over."""


class Binned:
    """A matrix with each value replaced by its bin. No border gives a row's value away."""

    def __init__(self, x: np.ndarray, weight: np.ndarray) -> None:
        borders = [_borders(column, weight) for column in x.T]
        self.n_borders = np.array(list(map(len, borders)), np.int64)
        self.bins = np.empty(x.shape[::-1], np.uint8)
        self.thresholds = np.zeros((len(borders), len(_KNOTS)), np.float32)
        for at, (column, own) in enumerate(zip(x.T, borders, strict=True)):
            self.bins[at] = np.where(np.isnan(column), 0, own.searchsorted(column))
            self.thresholds[at, : len(own)] = own


def _borders(column: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The first parts the missing values from the rest."""
    known = np.average(np.isfinite(column), weights=weight)
    knots = np.unique(pooled_quantiles(column.astype(float), weight, known * _KNOTS))
    knots = knots[np.isfinite(knots)]
    between = knots[:-1] + _BETWEEN_KNOTS * np.diff(knots)
    return np.unique(np.append(np.finfo(np.float32).min, between).astype(np.float32))


class QuantileBooster:
    """Of some of the rows. `residuals` is rows x levels: the target less each starting quantile."""

    def __init__(
        self,
        binned: Binned,
        rows: np.ndarray,
        residuals: np.ndarray,
        weight: np.ndarray,
        levels: np.ndarray,
        seed: int,
    ) -> None:
        self._binned, self._bins = binned, np.ascontiguousarray(binned.bins[:, rows])
        self._residuals = residuals[rows].astype(np.float32)
        self._weight = weight[rows].astype(np.float32)[:, None]
        self._levels, self._rng = levels.astype(np.float32), np.random.default_rng(seed)
        self._stats = np.repeat(self._weight, len(levels) + 1, axis=1)
        self._leaf = np.zeros(len(self._weight), np.uint16)
        self._deviations = np.sqrt(levels * (1 - levels)).astype(np.float32)
        # As many rows at every level, if the errors are normal.
        self._penalty = _L2 * np.exp(-np.square(ndtri(levels)) / 2) / math.sqrt(2 * math.pi)

    def add_tree(self) -> State:
        from fitsmith.learners.growing import choose_splits, sum_by_leaf

        residuals, weight, leaf = self._residuals, self._weight, self._leaf
        n_borders = self._binned.n_borders
        depth, count = min(_DEPTH, n_borders.sum()), math.ceil(_COLUMN_SHARE * len(n_borders))
        columns = self._rng.random((depth, len(n_borders))).argsort()[:, :count].copy()
        gradients = weight * (self._levels - (residuals < 0))
        self._stats[:, :-1] = gradients / self._deviations
        splits, no_noise = np.zeros((depth, 2), np.int64), np.zeros(columns.shape, np.float32)
        choose_splits(self._bins, n_borders, self._stats, columns, no_noise, _L2, splits, leaf)
        # The loss has no curvature, so this is a parabola's above it (Hunter and Lange, 2000).
        curvatures = weight / (2 * (_SMALLEST_RESIDUAL + np.abs(residuals)))
        sums = np.zeros((2, 1 << depth, len(self._levels)))
        sum_by_leaf(leaf, gradients, curvatures, sums)
        values = (_LEARNING_RATE * sums[0] / (sums[1] + self._penalty)).astype(np.float32)
        values[np.bincount(leaf, minlength=len(values)) < COMMON_ROWS] = 0
        residuals -= values.take(leaf, axis=0)
        column, border = splits.T
        return {
            "depths": np.array([depth], np.int32),
            "feature": column.astype(np.uint32),
            "threshold": self._binned.thresholds[column, border],
            "values": values,
        }


def joined(trees: list[State]) -> State:
    return {name: np.concatenate([each[name] for each in trees]) for name in trees[0]}
