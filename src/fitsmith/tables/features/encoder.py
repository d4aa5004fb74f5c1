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
    "ranked_means": ("codes", "ranks", "gaps", "level_means", *_TEXT),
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
        for name in self._blocks_of(recipe):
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

    def export(self, recipes: Iterable[str]) -> State:
        """What `encode` needs for these recipes, with target means taken over all rows."""
        contents = {recipe: self._blocks_of(recipe) for recipe in recipes}
        states = {name: self._states[name] for name in _BLOCKS}
        for name, means in _TARGET_BLOCKS.items():
            if any(name in names for names in contents.values()):
                state, located = self._states[name], self._locate(name)
                states[name] = state | {"means": means.means(state, located, self.target)}
        return {"recipes": contents, "blocks": states}

    @staticmethod
    def encode(exported: State, table: Table) -> dict[str, Matrix]:
        """New rows' matrices, by recipe."""
        states = exported["blocks"]
        rows = Rows(table, _BLOCKS, states)
        means = {
            name: block.read(states[name], block.locate(states[name], rows), states[name]["means"])
            for name, block in _TARGET_BLOCKS.items()
            if name in states
        }
        return {
            recipe: _join(means[name] if name in means else rows[name] for name in names)
            for recipe, names in exported["recipes"].items()
        }

    @property
    def distinct_numbers(self) -> np.ndarray:
        """How many values each number column takes, in a sample of the rows."""
        return self._states["numbers"]["distinct"]

    @property
    def text_limits(self) -> list[tuple[int, bool]]:
        """How much of each text column the budget allowed reading."""
        return [(each["reach"], each["letters"]) for each in self._states["tokens"]["columns"]]

    @property
    def n_categories(self) -> int:
        return len(self._rows.table.cardinalities)

    def _locate(self, name: str) -> Matrix:
        if name not in self._located:
            self._located[name] = _TARGET_BLOCKS[name].locate(self._states[name], self._rows)
        return self._located[name]

    def _blocks_of(self, recipe: str) -> list[str]:
        return [n for n in RECIPES[recipe] if n in _BLOCKS or not is_empty(self._states[n])]


def _join(blocks: Iterable[Matrix]) -> Matrix:
    parts = list(blocks)
    if not any(sparse.issparse(part) and part.shape[1] for part in parts):
        return np.hstack([part for part in parts if not sparse.issparse(part)])
    joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined)
    return joined
