"""Target encoding: the target's shrunken mean by category, by pair of categories and by token.

A training row is always encoded from other rows (Micci-Barreca, 2001, with cross-fitting).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fitsmith.data.features.blocks import (
    SAMPLE_ROWS,
    Matrix,
    Rows,
    State,
    count_distinct,
    positions_in,
    sample,
)
from fitsmith.data.features.categorical import flags
from fitsmith.data.privacy import FEWEST_AVERAGED, secret_generator
from fitsmith.task import Task

MAX_OUTPUTS = 10
"""Only the commonest classes are encoded, as each adds a column for every key."""
_NOISE = 0.5
"""In standard deviations of the target, added to each stored sum. Without it, a category's sum
less those of its crosses could leave exactly one row's target."""
_CHUNK_ROWS = 16_384
"""Rows that are hashed at once, which bounds the temporaries."""
MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], dtype=np.uint64)
"""Odd 64-bit multipliers that hash up to three values."""
_LEAST_VARIED = 0.1
"""The share of rows that must differ from a column's median for its crosses to say anything."""
_MOST_CODE_VALUES, _MOST_CROSSED = 60, 100
"""A number with more values is not crossed, and only so many columns are paired."""
_ENOUGH_COMBINATIONS = 500
"""Trees find crosses of few categories unaided, so larger ones are preferred, up to this size."""


@dataclass(frozen=True)
class Supervision:
    """The training rows' targets."""

    y: np.ndarray
    """Class codes, or standardised values."""
    task: Task
    weight: np.ndarray
    """With a mean of one."""
    crossfit_folds: np.ndarray
    """Rows in one fold never inform each other's features. A group is in one fold."""

    def outputs(self, rows: np.ndarray | slice) -> np.ndarray:
        """The columns to average: the value, or a flag for each of the commonest classes."""
        values = self.y[rows, None]
        return (values == self._commonest) * 2.0 if self.task.is_classification else values

    @cached_property
    def _commonest(self) -> np.ndarray:
        counts = np.bincount(self.y, self.weight, self.task.n_classes)
        order = np.argsort(-counts, kind="stable")
        return np.array([1]) if self.task.is_binary else order[:MAX_OUTPUTS]


class TargetMeans(ABC):
    """Averages the target over the rows that share a key, and reads the averages back."""

    shrinkage: float
    """The weight, in rows, with which each mean is pulled towards the overall one."""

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

    def for_new_rows(self, state: State) -> State:
        """An exported state, as `locate` needs it."""
        return state

    def exported(
        self, state: State, located: Matrix, target: Supervision, rows: np.ndarray | None
    ) -> State:
        """The state with the means over these rows or over all, with which new rows are encoded."""
        some = slice(None) if rows is None else rows
        sums, outputs = self._sums(state, located, target, some), target.outputs(some)
        noise = secret_generator(target.crossfit_folds, sums[:, -1]).normal(
            size=sums[:-1, :-2].shape
        )
        mass, count = sums[:-1, -2:-1], sums[:-1, -1:]
        sums[:-1, :-2] += noise * (_NOISE * outputs.std(axis=0)) * (mass / np.maximum(count, 1))
        return state | {"means": self._shrink(sums)}

    def cross_fitted_means(
        self, state: State, located: Matrix, target: Supervision, train: np.ndarray
    ) -> dict[int | None, np.ndarray]:
        """The means over the training rows without each fold, and with all of them under None."""
        folds = target.crossfit_folds[train]
        sums = {
            fold: self._sums(state, located, target, train[folds == fold])
            for fold in np.flatnonzero(np.bincount(folds)).tolist()
        }
        total = reduce(np.add, sums.values())
        without = {fold: self._shrink(total - own) for fold, own in sums.items()}
        return without | {None: self._shrink(total)}

    def read_cross_fitted(
        self, state: State, located: Matrix, means: dict[int | None, np.ndarray], folds: np.ndarray
    ) -> np.ndarray:
        """Training rows' features, each from the other folds."""
        places = {fold: np.flatnonzero(folds == fold) for fold in means if fold is not None}
        read = np.concatenate([self.read(state, located[at], means[p]) for p, at in places.items()])
        features = np.empty_like(read)
        features[np.concatenate(list(places.values()))] = read
        return features

    def _sums(
        self, state: State, located: Matrix, target: Supervision, rows: np.ndarray | slice
    ) -> np.ndarray:
        """The weighted outputs, the weight and the count: by key, then over all of the rows."""
        weight = target.weight[rows, None]
        weighted = np.hstack([target.outputs(rows) * weight, weight])
        members = self.membership(state, located[rows])
        counts = np.bincount(members.indices, members.data != 0, members.shape[1])
        sums = np.vstack([members.T @ weighted, weighted.sum(axis=0)])
        return np.column_stack([sums, np.append(counts, len(weight))])

    def _shrink(self, sums: np.ndarray) -> np.ndarray:
        """Distances from the overall mean. The last line is zero, and serves unseen keys."""
        totals, mass, counts = sums[:, :-2], sums[:, -2:-1], sums[:, -1]
        overall = totals[-1] / max(mass[-1, 0], 1e-12)
        means = ((totals - mass * overall) / (mass + self.shrinkage)).astype(np.float32)
        means[counts < FEWEST_AVERAGED] = 0
        means[-1] = 0
        return means


class CategoryMeans(TargetMeans):
    """By category, for each categorical column that has many."""

    shrinkage = 5.0
    sides: tuple[str, ...] = ("left", "right")
    """The state's keys that name the columns of each encoding."""

    def __init__(self, min_categories: int) -> None:
        self.min_categories = min_categories

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        # With many classes, a column of means for each costs more than few categories are worth.
        fewest = self.min_categories if outputs == 1 else max(self.min_categories, 2 * outputs)
        columns = np.flatnonzero(np.array(rows.table.cardinalities) >= fewest)
        return {"left": columns, "right": columns}

    def _values(self, rows: Rows) -> np.ndarray:
        return rows["codes"]

    def locate(self, state: State, rows: Rows) -> np.ndarray:
        if len(rows) <= _CHUNK_ROWS:
            hashes = self._hashes(state, rows)
        else:
            chunks = (
                slice(first, first + _CHUNK_ROWS) for first in range(0, len(rows), _CHUNK_ROWS)
            )
            hashes = np.concatenate([self._hashes(state, rows.take(chunk)) for chunk in chunks])
        if "keys" in state:
            cells = positions_in(state["keys"], hashes.ravel())
        else:
            cells, state["keys"] = pd.factorize(hashes.ravel())
        return cells.reshape(hashes.shape).astype(np.int32)

    def exported(
        self, state: State, located: Matrix, target: Supervision, rows: np.ndarray | None
    ) -> State:
        """A key spells out its values, and the order in which keys came would link them by row."""
        state = super().exported(state, located, target, rows)
        return self._sorted(state, np.flatnonzero(state["means"][:-1].any(axis=1)))

    def for_new_rows(self, state: State) -> State:
        return self._sorted(state, np.arange(len(state["keys"])))

    def _sorted(self, state: State, kept: np.ndarray) -> State:
        order = kept[np.argsort(state["keys"][kept])]
        return state | {"keys": state["keys"][order], "means": state["means"][np.append(order, -1)]}

    def _hashes(self, state: State, rows: Rows) -> np.ndarray:
        bits = (self._values(rows) + np.float32(0)).view(np.uint32)  # adding zero unsigns -0.0
        hashes = np.arange(len(state["left"]), dtype=np.uint64)
        for side, mixer in zip(self.sides, MIXERS, strict=False):
            hashes = hashes + bits[:, state[side]] * mixer
        return hashes

    def membership(self, state: State, located: np.ndarray) -> csr_array:
        return flags(located, len(state["keys"]))

    def read(self, state: State, located: np.ndarray, means: np.ndarray) -> np.ndarray:
        return means[located].reshape(len(located), located.shape[1] * means.shape[1])


class CrossMeans(CategoryMeans):
    """By pair of categories, and by value of numbers that repeat as codes do."""

    max_features, max_cells = 36, 8_000_000

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        values = sample(self._values(rows.take(slice(SAMPLE_ROWS))))
        sizes = count_distinct(values)
        is_number = np.arange(len(sizes)) >= len(rows.table.cardinalities)
        repeating = (sizes > 1) & (sizes < len(values) / 3)
        limit = max(min(self.max_features // outputs, self.max_cells // len(rows)), 3)
        alone = np.flatnonzero(repeating & is_number & (sizes >= self.min_categories))
        alone = rng.permutation(alone)[: limit // 2]
        varied = (values != np.sort(values, axis=0)[len(values) // 2]).mean(axis=0) > _LEAST_VARIED
        columns = np.flatnonzero(varied & (~is_number | (repeating & (sizes < _MOST_CODE_VALUES))))[
            :_MOST_CROSSED
        ]
        left, right = (columns[side] for side in np.triu_indices(len(columns), 1))
        merit = np.log(
            np.minimum(sizes[left] * sizes[right], _ENOUGH_COMBINATIONS)
        ) + 3 * rng.random(len(left))
        pairs = np.argsort(-merit)[: limit - len(alone)]
        return {"left": np.append(alone, left[pairs]), "right": np.append(alone, right[pairs])}

    def _values(self, rows: Rows) -> np.ndarray:
        numbers = rows["numbers"]
        return np.hstack([rows["codes"], np.where(np.isnan(numbers), np.inf, numbers)])


class TokenMeans(TargetMeans):
    """By token, summed over each text: a cheap stand-in for a linear model."""

    shrinkage = 1.0

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        bounds = rows.states["tokens"]["bounds"]
        return {"bounds": bounds if rows.states["topics"]["directions"].shape[1] else bounds[:1]}

    def locate(self, state: State, rows: Rows) -> Matrix:
        return rows["tokens"] if rows.table.sparse is None else abs(rows["tokens"])

    def membership(self, state: State, located: csr_array) -> csr_array:
        return located

    def read(self, state: State, located: csr_array, means: np.ndarray) -> np.ndarray:
        # Each text becomes a row of its own, so that a single product gives all.
        n_rows, texts = located.shape[0], len(state["bounds"]) - 1
        owner = np.repeat(np.arange(n_rows) * texts, np.diff(located.indptr))
        owner += state["bounds"].searchsorted(located.indices, "right") - 1
        starts = owner.searchsorted(np.arange(n_rows * texts + 1))
        by_text = csr_array((located.data, located.indices, starts), (n_rows * texts, len(means)))
        mass = np.bincount(owner, located.data, n_rows * texts).astype(np.float32)[:, None]
        return (3 * (by_text @ means) / (mass + 1)).reshape(n_rows, texts * means.shape[1])


def is_empty(state: State) -> bool:
    """Whether `choose` found nothing to encode."""
    return len(state["left"]) == 0 if "left" in state else len(state["bounds"]) < 2
