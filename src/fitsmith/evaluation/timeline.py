"""Rows in time: finding the column that orders them, and splits that validate on later rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from fitsmith.evaluation.splits import Split

_FEWEST_ROWS, _FEWEST_MOMENTS = 50, 8
"""To detect an order. With fewer, it may be chance, and leaves nothing to validate on."""
_MOST_MISSING = 0.3
"""A column with a larger share of missing values cannot be what orders the rows."""
_STEPS_ONE_WAY = 0.92
"""Of the steps from row to row. A table sorted by shop and then by date has a few steps back."""
_RANK_CORRELATION = 0.97
"""With the row's position. A log that is written a little late is out of order only locally."""
_SAMPLE_ROWS = 20_000
"""Enough to measure that correlation, which takes a sort."""
_LATEST_SHARE = 0.04
"""A short last period rewards the models that follow a recent change."""
_CROSSFIT_FOLDS, _BLOCKS = 5, 40
"""Blocks of consecutive rows go to the folds in turn, so that each fold covers all periods."""


@dataclass(frozen=True)
class Timeline:
    name: str
    moments: np.ndarray
    """For each row, on any scale. A row with none counts as the earliest, and only trains."""

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> "Timeline":
        """An outlier, such as 1900-01-01 or a mistyped year, counts as none."""
        known = np.isfinite(values)
        low, high = np.quantile(values[known], [0.02, 0.98]) if known.any() else (0, 0)
        if high > low:
            known &= np.abs(values - np.clip(values, low, high)) <= high - low
        return cls(name, np.where(known, values, -np.inf))

    def among(self, counted: np.ndarray) -> "Timeline":
        """With only the `counted` rows deciding where the periods lie."""
        return Timeline(self.name, np.where(counted, self.moments, -np.inf))

    def splits(
        self, count: int, share: float, groups: np.ndarray | None, rng: np.random.Generator
    ) -> list[Split]:
        """The latest `share` of the rows in `count` periods, each validated on all before it.

        The latest period of full length comes first. Rows of one moment are never split.
        """
        moments, sizes = np.unique(self.moments[np.isfinite(self.moments)], return_counts=True)
        if len(moments) < 2:
            raise ValueError(
                f"The time column {self.name!r} needs two different values at least, "
                "so that later rows can validate a model of earlier ones."
            )
        before = np.cumsum(sizes)[:-1] / sizes.sum()
        wanted = np.linspace(1 - share, 1 - _LATEST_SHARE, count)
        nearest = np.interp(wanted, before, np.arange(len(before))).round().astype(int)
        starts = np.unique(moments[1:][nearest])
        splits = [
            _apart(
                self.moments < start, (self.moments >= start) & (self.moments < end), groups, rng
            )
            for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
        ]
        return [*splits[-2::-1], splits[-1]]

    def runs_forward(self, splits: list[Split]) -> bool:
        """Whether these splits, which may be the user's own, validate only on later rows."""
        moments = self.moments
        return all(
            moments[train].max(initial=-np.inf) <= moments[valid].min(initial=np.inf)
            for train, valid in splits
        )

    def crossfit_folds(self, hashes: np.ndarray) -> np.ndarray:
        """Stretches of time stay together, as near rows' errors are correlated."""
        rank = np.empty(len(hashes), dtype=np.intp)
        rank[np.lexsort((hashes, self.moments))] = np.arange(len(hashes))
        return rank * min(_BLOCKS, len(rank)) // len(rank) % _CROSSFIT_FOLDS


def orderliness(values: np.ndarray) -> float:
    """From 0 to 2, how closely the rows follow these values, either way. Zero if they do not."""
    known = values[np.isfinite(values)]
    if len(known) < max(_FEWEST_ROWS, (1 - _MOST_MISSING) * len(values)):
        return 0.0
    some = known[:: 1 + len(known) // _SAMPLE_ROWS]
    if len(pd.unique(some)) < _FEWEST_MOMENTS:
        return 0.0
    steps = np.diff(known)
    up, down = (steps > 0).sum(), (steps < 0).sum()
    one_way = max(up, down) / (up + down)
    correlation = abs(np.corrcoef(rankdata(some), np.arange(len(some)))[0, 1])
    is_ordered = one_way >= _STEPS_ONE_WAY or correlation >= _RANK_CORRELATION
    return float(one_way + correlation) if is_ordered else 0.0


def _apart(
    train: np.ndarray, valid: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> Split:
    """A group with rows on both sides keeps those of one side only."""
    if groups is not None:
        both = rng.permutation(np.intersect1d(groups[train], groups[valid]))
        train = train & ~np.isin(groups, both[::3])
        valid = valid & ~np.isin(groups, groups[train])
    return np.flatnonzero(train), np.flatnonzero(valid)
