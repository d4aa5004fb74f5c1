"""Recipes: which blocks make up each learner's matrix, and those matrices for new rows."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fitsmith.data.features import categorical, embeddings, ngrams, numeric, target_means, text
from fitsmith.data.features.blocks import Block, Matrix, Rows, State, side_by_side
from fitsmith.data.features.combinations import CombinationMeans
from fitsmith.data.features.images import ImageComponents, ImageScores, ImageVectors
from fitsmith.data.features.target_means import TargetMeans
from fitsmith.data.table import Table

# A block may read those above it.
BLOCKS: dict[str, Block] = {
    "numbers": numeric.Numbers(),
    "missing": numeric.MissingIndicator(),
    "clipped": numeric.Clipped(),
    "ranks": numeric.Ranks(),
    "arithmetic": numeric.Arithmetic(),
    "steps": numeric.Steps(),
    "codes": categorical.Codes(),
    "one_hot": categorical.OneHot(),
    "indicators": categorical.Indicators(),
    "group_means": categorical.GroupMeans(),
    "tokens": text.Tokens(),
    "ngrams": ngrams.Ngrams(),
    "embeddings": embeddings.Embeddings(),
    "topics": text.Topics(),
    "images": ImageVectors(),
    "image_components": ImageComponents(),
}
TARGET_BLOCKS: dict[str, TargetMeans] = {
    "category_means": target_means.CategoryMeans(min_categories=3),
    "rare_category_means": target_means.CategoryMeans(min_categories=16),
    "cross_means": target_means.CrossMeans(min_categories=8),
    "combination_means": CombinationMeans(),
    "token_means": target_means.TokenMeans(),
    "image_scores": ImageScores(),
}

_OF_IMAGES = ("image_components", "image_scores")
IMAGE_BLOCKS = {"images", *_OF_IMAGES}
_TEXT = ("topics", "token_means", *_OF_IMAGES)
"""Texts and images in a few columns each."""
_DENSE = ("missing", "one_hot", "rare_category_means", *_TEXT)
_TERMS = ("clipped", "steps", "missing", "indicators", "tokens", "ngrams")
RECIPES = {
    "codes": ("codes", "numbers", *_TEXT),
    "means": ("codes", "numbers", "category_means", *_TEXT),
    "arithmetic": ("codes", "numbers", "category_means", *_TEXT, "arithmetic", "group_means"),
    "crosses": ("codes", "numbers", "category_means", *_TEXT, "cross_means"),
    "combinations": ("codes", "numbers", "category_means", *_TEXT, "combination_means"),
    "ranked_means": ("codes", "ranks", "missing", "category_means", *_TEXT),
    "clipped": ("clipped", *_DENSE),
    "ranks": ("ranks", *_DENSE),
    "tokens": ("tokens", *_TEXT),
    "sparse": ("clipped", "missing", "indicators", "tokens", *_OF_IMAGES),
    "sparse_steps": ("clipped", "steps", "missing", "indicators", "tokens", *_OF_IMAGES),
    "terms": (*_TERMS, *_OF_IMAGES),
    "embedded_terms": (*_TERMS, "embeddings", "images"),
    "embedded": ("clipped", "missing", "one_hot", "rare_category_means", "embeddings", "images"),
}
TERM_RECIPES = {"terms", "embedded_terms"}
"""For a linear model of every word and n-gram, however many there are."""
EMBEDDED_RECIPES = {name for name, blocks in RECIPES.items() if "embeddings" in blocks}
_TOKEN_READERS = {"topics", "token_means"}


def needed_blocks(names: Iterable[str]) -> list[str]:
    """These, and the blocks that they may read."""
    needed = {"numbers", "clipped", "codes", *names}
    needed |= {"images"} if needed & IMAGE_BLOCKS else set()
    return sorted(needed | {"tokens"} if needed & _TOKEN_READERS else needed)


class Encoder:
    """New rows' matrices, by recipe, from what `Features.export` gave."""

    def __init__(self, exported: State) -> None:
        self._recipes, self._composes = exported["recipes"], exported.get("composes_text", False)
        self._states = {
            name: TARGET_BLOCKS[name].for_new_rows(state) if name in TARGET_BLOCKS else state
            for name, state in exported["blocks"].items()
        }

    def __call__(self, table: Table) -> dict[str, Matrix]:
        rows = Rows(text.composed(table) if self._composes else table, BLOCKS, self._states)
        means = {
            name: block.read(state, block.locate(state, rows), state["means"])
            for name, block in TARGET_BLOCKS.items()
            if (state := self._states.get(name))
        }
        return {
            recipe: join(means[name] if name in means else rows[name] for name in names)
            for recipe, names in self._recipes.items()
        }


def join(blocks: Iterable[Matrix]) -> Matrix:
    parts = list(blocks)
    dense = [part for part in parts if isinstance(part, np.ndarray)]
    if sum(part.shape[1] for part in dense) == sum(part.shape[1] for part in parts):
        return np.concatenate(dense, axis=1)
    joined = side_by_side([part for part in parts if part.shape[1]])
    joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined)
    return joined
