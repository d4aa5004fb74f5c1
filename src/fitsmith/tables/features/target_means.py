"""Features that see the target: its shrunken mean by level, by pair of levels and by token.

A training row is always encoded from other rows (Micci-Barreca, 2001, with cross-fitting).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fitsmith.tables.features.blocks import Matrix, Rows, State, count_distinct, sample
from fitsmith.tables.features.categorical import flags

MAX_OUTPUTS = 10
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], dtype=np.uint64)


@dataclass(frozen=True)
class Supervision:
    """The training rows' targets."""

    y: np.ndarray
    """Class codes, or standardised values."""
    n_classes: int
    """Zero for regression."""
    weight: np.ndarray
    """With a mean of one."""
    part: np.ndarray
    """Rows in one part never inform each other's features. A group is in one part."""

    def outputs(self) -> np.ndarray:
        """The columns to average: the value, or a flag for each of the commonest classes."""
        if not self.n_classes:
            return self.y[:, None]
        counts = np.bincount(self.y, self.weight, self.n_classes)
        classes = [1] if self.n_classes == 2 else np.argsort(-counts, kind="stable")[:MAX_OUTPUTS]
        return (self.y[:, None] == classes) * 2.0


class TargetMeans(ABC):
    """Averages the target over the rows that share a key, and reads the averages back."""

    shrinkage: float

    @abstractmethod
    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        """Which columns to encode, decided without the target."""

    @abstractmethod
    def locate(self, state: State, rows: Rows) -> Matrix:
        """Each row's keys. The first call, on the training rows, fixes the set of keys."""

    @abstractmethod
    def membership(self, state: State, located: Matrix) -> csr_array:
        """Rows x keys."""

    @abstractmethod
    def read(self, state: State, located: Matrix, means: np.ndarray) -> np.ndarray:
        """The features of some rows."""

    def means(self, state: State, located: Matrix, target: Supervision) -> np.ndarray:
        """The means over all rows, with which new rows are encoded."""
        return self._shrink(self._sums(state, located, _weighted_outputs(target)))

    def cross_fit(
        self,
        state: State,
        located: Matrix,
        target: Supervision,
        train: np.ndarray,
        valid: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features for the training and validation rows, from the training rows' targets alone."""
        weighted = _weighted_outputs(target)
        parts = [
            np.flatnonzero(target.part[train] == part) for part in np.unique(target.part[train])
        ]
        pieces = [located[train[part]] for part in parts]
        sums = [
            self._sums(state, piece, weighted[train[part]])
            for piece, part in zip(pieces, parts, strict=True)
        ]
        total = np.sum(sums, axis=0)
        for_valid = self.read(state, located[valid], self._shrink(total))
        for_train = np.empty((len(train), for_valid.shape[1]), dtype=np.float32)
        for part, piece, own in zip(parts, pieces, sums, strict=True):
            for_train[part] = self.read(state, piece, self._shrink(total - own))
        return for_train, for_valid

    def _sums(self, state: State, located: Matrix, weighted: np.ndarray) -> np.ndarray:
        """By key, then over all rows in the last line."""
        return np.vstack([self.membership(state, located).T @ weighted, weighted.sum(axis=0)])

    def _shrink(self, sums: np.ndarray) -> np.ndarray:
        """Distances from the overall mean. The last line is zero, and serves unseen keys."""
        totals, mass = sums[:, :-1], sums[:, -1:]
        overall = totals[-1] / max(mass[-1, 0], 1e-12)
        means = ((totals - mass * overall) / (mass + self.shrinkage)).astype(np.float32)
        # Rounding error on empty keys would differ by part, and so tell a row's part.
        means[mass[:, 0] < 1e-9] = 0
        means[-1] = 0
        return means


class LevelMeans(TargetMeans):
    """By level of each category column that has many."""

    shrinkage = 5.0

    def __init__(self, from_levels: int) -> None:
        self.from_levels = from_levels

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        # With many classes, a column of means for each costs more than few levels are worth.
        fewest = self.from_levels if outputs == 1 else max(self.from_levels, 2 * outputs)
        columns = np.flatnonzero(np.array(rows.table.cardinalities) >= fewest)
        return {"left": columns, "right": columns}

    def _values(self, rows: Rows) -> np.ndarray:
        return rows["codes"]

    def locate(self, state: State, rows: Rows) -> np.ndarray:
        bits = (self._values(rows) + np.float32(0)).view(np.uint32)  # adding zero unsigns -0.0
        hashes = bits[:, state["left"]] * _MIXERS[0] + bits[:, state["right"]] * _MIXERS[1]
        hashes += np.arange(hashes.shape[1], dtype=np.uint64)
        if "keys" in state:
            cells = pd.Index(state["keys"]).get_indexer(hashes.ravel())
        else:
            cells, state["keys"] = pd.factorize(hashes.ravel())
        return cells.reshape(hashes.shape).astype(np.int32)

    def membership(self, state: State, located: np.ndarray) -> csr_array:
        return flags(located, len(state["keys"]))

    def read(self, state: State, located: np.ndarray, means: np.ndarray) -> np.ndarray:
        return means[located].reshape(len(located), located.shape[1] * means.shape[1])


class CrossMeans(LevelMeans):
    """By pair of levels, and by value of numbers that repeat as codes do."""

    max_features = 36

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        values = sample(self._values(rows))
        levels = count_distinct(values)
        is_number = np.arange(len(levels)) >= len(rows.table.cardinalities)
        repeating = (levels > 1) & (levels < len(values) / 3)
        limit = max(self.max_features // outputs, 3)
        alone = np.flatnonzero(repeating & is_number & (levels >= self.from_levels))
        alone = rng.permutation(alone)[: limit // 2]
        varied = (values != np.sort(values, axis=0)[len(values) // 2]).mean(axis=0) > 0.1
        columns = np.flatnonzero(varied & (~is_number | (repeating & (levels < 60))))[:100]
        left, right = (columns[side] for side in np.triu_indices(len(columns), 1))
        # Trees find crosses of few levels unaided.
        merit = np.log(np.minimum(levels[left] * levels[right], 500)) + 3 * rng.random(len(left))
        pairs = np.argsort(-merit)[: limit - len(alone)]
        return {"left": np.append(alone, left[pairs]), "right": np.append(alone, right[pairs])}

    def _values(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows["codes"], np.nan_to_num(rows["numbers"], nan=np.inf)])


class TokenMeans(TargetMeans):
    """By token, summed over each text: a linear model's opinion for the price of a count."""

    shrinkage = 1.0

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        bounds = rows.states["tokens"]["bounds"]
        return {"bounds": bounds if rows.states["topics"]["directions"].shape[1] else bounds[:1]}

    def locate(self, state: State, rows: Rows) -> Matrix:
        return rows["tokens"] if rows.table.sparse is None else abs(rows["tokens"])

    def membership(self, state: State, located: csr_array) -> csr_array:
        return located

    def read(self, state: State, located: csr_array, means: np.ndarray) -> np.ndarray:
        # Side by side, each text column's means and a one, so that a single product gives all.
        texts = len(state["bounds"]) - 1
        table = np.zeros((located.shape[1], texts, means.shape[1] + 1), dtype=np.float32)
        for text, (first, end) in enumerate(pairwise(state["bounds"])):
            table[first:end, text, :-1], table[first:end, text, -1] = means[first:end], 1
        sums = (located @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:])
        return (3 * sums[..., :-1] / (sums[..., -1:] + 1)).reshape(-1, texts * means.shape[1])


def is_empty(state: State) -> bool:
    """Whether `choose` found nothing to encode."""
    return len(state["left"]) == 0 if "left" in state else len(state["bounds"]) < 2


def _weighted_outputs(target: Supervision) -> np.ndarray:
    return np.column_stack([target.outputs() * target.weight[:, None], target.weight])
