"""Recipes: which blocks make up each learner's matrix, for a fold or for new rows."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fitsmith.tables.features import categorical, numeric, target_means, text
from fitsmith.tables.features.blocks import Block, Matrix, Rows, State
from fitsmith.tables.features.target_means import Supervision, TargetMeans, is_empty
from fitsmith.tables.table import Table

# A block may read those above it.
_BLOCKS: dict[str, Block] = {
    "numbers": numeric.Numbers(),
    "gaps": numeric.Gaps(),
    "clipped": numeric.Clipped(),
    "ranks": numeric.Ranks(),
    "arithmetic": numeric.Arithmetic(),
    "steps": numeric.Steps(),
    "codes": categorical.Codes(),
    "one_hot": categorical.OneHot(),
    "indicators": categorical.Indicators(),
    "group_means": categorical.GroupMeans(),
    "tokens": text.Tokens(),
    "topics": text.Topics(),
}
_TARGET_BLOCKS: dict[str, TargetMeans] = {
    "level_means": target_means.LevelMeans(from_levels=3),
    "rare_level_means": target_means.LevelMeans(from_levels=16),
    "cross_means": target_means.CrossMeans(from_levels=8),
    "token_means": target_means.TokenMeans(),
}

_TEXT = ("topics", "token_means")
_DENSE = ("gaps", "one_hot", "rare_level_means", *_TEXT)
RECIPES = {
    "codes": ("codes", "numbers", *_TEXT),
    "means": ("codes", "numbers", "level_means", *_TEXT),
    "arithmetic": ("codes", "numbers", "level_means", *_TEXT, "arithmetic", "group_means"),
    "crosses": ("codes", "numbers", "level_means", *_TEXT, "cross_means"),
    "clipped": ("clipped", *_DENSE),
    "ranks": ("ranks", *_DENSE),
    "sparse": ("clipped", "gaps", "indicators", "tokens"),
    "sparse_steps": ("clipped", "steps", "gaps", "indicators", "tokens"),
}


class Features:
    """The training rows' features. Each block is computed once in a process, on first use."""

    def __init__(
        self, table: Table, target: Supervision, seed: int, max_characters: float = np.inf
    ) -> None:
        self.target = target
        self._states: dict[str, State] = {}
        self._rows = Rows(table, _BLOCKS, self._states)
        self._located: dict[str, Matrix] = {}
        self._cross_fitted: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = {}
        rng = np.random.default_rng(seed)
        for name, block in (_BLOCKS | {"tokens": text.Tokens(max_characters)}).items():
            self._states[name] = block.fit(self._rows, rng)
        outputs = target.outputs().shape[1]
        for name, means in _TARGET_BLOCKS.items():
            self._states[name] = means.choose(self._rows, outputs, rng)

    def split(
        self, recipe: str, fold: int, train: np.ndarray, valid: np.ndarray
    ) -> tuple[Matrix, Matrix]:
        """A fold's matrices. No validation row's target has touched either."""
        pairs = []
        for name in _blocks_of(recipe, self._states):
            if name in _BLOCKS:
                pairs.append((self._rows[name][train], self._rows[name][valid]))
                continue
            if (name, fold) not in self._cross_fitted:
                self._cross_fitted[name, fold] = _TARGET_BLOCKS[name].cross_fit(
                    self._states[name], self._locate(name), self.target, train, valid
                )
            pairs.append(self._cross_fitted[name, fold])
        for_train, for_valid = zip(*pairs, strict=True)
        return _join(for_train), _join(for_valid)

    def export(self, recipes: Iterable[str]) -> dict[str, State]:
        """What `encode` needs for these recipes, with target means taken over all rows."""
        names = {name for recipe in recipes for name in _blocks_of(recipe, self._states)}
        for name in names & _TARGET_BLOCKS.keys():
            state = self._states[name]
            if "means" not in state:
                state["means"] = _TARGET_BLOCKS[name].means(state, self._locate(name), self.target)
        return {
            name: state for name, state in self._states.items() if name in _BLOCKS or name in names
        }

    @staticmethod
    def encode(states: dict[str, State], table: Table, recipes: Iterable[str]) -> dict[str, Matrix]:
        """New rows' matrices, by recipe."""
        rows = Rows(table, _BLOCKS, states)
        means = {
            name: block.read(states[name], block.locate(states[name], rows), states[name]["means"])
            for name, block in _TARGET_BLOCKS.items()
            if name in states
        }
        return {
            recipe: _join(means[n] if n in means else rows[n] for n in _blocks_of(recipe, states))
            for recipe in recipes
        }

    @property
    def distinct_numbers(self) -> np.ndarray:
        """How many values each number column takes, in a sample of the rows."""
        return self._states["numbers"]["distinct"]

    @property
    def n_categories(self) -> int:
        return len(self._rows.table.cardinalities)

    def _locate(self, name: str) -> Matrix:
        if name not in self._located:
            self._located[name] = _TARGET_BLOCKS[name].locate(self._states[name], self._rows)
        return self._located[name]


def _blocks_of(recipe: str, states: dict[str, State]) -> list[str]:
    return [
        name
        for name in RECIPES[recipe]
        if name in _BLOCKS or (name in states and not is_empty(states[name]))
    ]


def _join(blocks: Iterable[Matrix]) -> Matrix:
    parts = list(blocks)
    if not any(sparse.issparse(part) and part.shape[1] for part in parts):
        return np.hstack([part for part in parts if not sparse.issparse(part)])
    joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined)
    return joined
