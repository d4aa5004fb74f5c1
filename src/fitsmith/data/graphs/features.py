"""Each feature block as a function of its state and the rows, in `BLOCK_GRAPHS`.

Trees split on exact values, so these round to float32 at the same steps as the blocks do.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.features.combinations import SIDES
from fitsmith.data.features.numeric import LARGEST, bounded, unit_ratios
from fitsmith.data.features.target_means import MIXERS
from fitsmith.data.graphs.categories import with_accents_joined
from fitsmith.data.graphs.tokens import ngram_weights, text_lengths, token_weights
from fitsmith.data.table import GraphTable
from fitsmith.graph import GraphMatrix, SparseValue, Value, concatenate, where
from fitsmith.graph.functions import arctan2, float32_bits, sqrt
from fitsmith.graph.sparse import flags, side_by_side, sum_by
from fitsmith.graph.strings import characters, joined


class GraphRows:
    """A table and the blocks that have been built from it so far."""

    def __init__(self, table: GraphTable, states: Mapping[str, State]) -> None:
        self.table, self.states = table, states
        self.no_columns = table.numbers.for_each_row([], np.float32)
        self._built: dict[str, GraphMatrix] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._built:
            self._built[name] = BLOCK_GRAPHS[name](self.states[name], self)
        return self._built[name]


def recipe_matrices(exported: State, table: GraphTable) -> dict[str, GraphMatrix]:
    """The twin of `Encoder`."""
    if exported.get("composes_text"):
        texts = [joined(with_accents_joined(characters(each))) for each in table.texts]
        table = replace(table, texts=texts)
    rows = GraphRows(table, exported["blocks"])
    return {
        recipe: side_by_side([rows[name] for name in names])
        for recipe, names in exported["recipes"].items()
    }


def _bounded(values: Value) -> Value:
    return values.clip(-LARGEST, LARGEST).astype(np.float32)


def _numbers(state: State, rows: GraphRows) -> Value:
    table = rows.table
    raw = table.numbers if table.sparse is None else table.sparse[:, state["sparse"]]
    return _bounded((raw - state["centre"]) / state["scale"])


def _missing(state: State, rows: GraphRows) -> Value:
    return rows["numbers"][:, state["columns"]].isnan().astype(np.float32)


def _clipped(state: State, rows: GraphRows) -> Value:
    values = rows["numbers"].fillna(0)
    third = values / 3
    return values / sqrt(1 + third * third)


def _ranks(state: State, rows: GraphRows) -> Value:
    columns, knots, scores = state["columns"], state["knots"].astype(float), state["scores"]
    if not len(columns):
        return rows["clipped"]
    widths = np.diff(knots, append=knots[:, -1:])
    slopes = np.diff(scores, append=scores[:, -1:]) / np.where(widths > 0, widths, np.inf)
    values = rows["numbers"][:, columns].astype(np.float64).clip(knots[:, 0], knots[:, -1])
    passed = (values[:, :, None] >= knots[:, 1:]).astype(np.int64).sum(2)
    knot = passed + knots.shape[1] * np.arange(len(knots))
    slope, start, score = (values.like(each.ravel())[knot] for each in (slopes, knots, scores))
    ranked = (slope * (values - start) + score).astype(np.float32).fillna(0)
    order = np.arange(len(rows.states["numbers"]["centre"])) + len(columns)
    order[columns] = np.arange(len(columns))
    return concatenate([ranked, rows["clipped"]])[:, order]


def _steps(state: State, rows: GraphRows) -> Value:
    ramps = (rows["numbers"][:, state["column"]] - state["middle"]) / state["width"]
    return ramps.clip(-0.5, 0.5).fillna(0)


def _arithmetic(state: State, rows: GraphRows) -> Value:
    scaling = rows.states["numbers"]
    zero = bounded(-scaling["centre"] / scaling["scale"])
    parts = [rows.no_columns]
    for operation in np.unique(state["operation"]):
        left, right = (state[side][state["operation"] == operation] for side in ("left", "right"))
        a, b = rows["numbers"][:, left], rows["numbers"][:, right]
        if operation == 0:
            parts.append(arctan2(a - zero[left], b - zero[right]))
        elif operation == 1:
            parts.append(a - b * unit_ratios(scaling, left, right))
        else:
            parts.append((a - zero[left]) * (b - zero[right]) if operation == 2 else a + b)
    return _bounded(concatenate(parts))


def _codes(state: State, rows: GraphRows) -> Value:
    codes = rows.table.categories
    return where(codes < 0, state["cardinalities"], codes).astype(np.float32)


def _one_hot(state: State, rows: GraphRows) -> Value:
    return rows.table.categories[:, state["column"]].equals(state["category"]).astype(np.float32)


def _indicators(state: State, rows: GraphRows) -> GraphMatrix:
    codes, offsets = rows.table.categories, state["offsets"]
    if len(offsets) == 1:
        return rows.no_columns
    return flags(where(codes < 0, -1, codes + offsets[:-1]), offsets[-1])


def _group_means(state: State, rows: GraphRows) -> Value:
    codes = rows.table.categories[:, state["group"]]
    table = rows.no_columns.like(np.append(state["means"], np.float32(0)))
    means = table[where(codes < 0, -1, codes + state["offsets"])]
    return concatenate([means, rows["clipped"][:, state["quantity"]] - means])


def _tokens(state: State, rows: GraphRows) -> GraphMatrix:
    texts, sparse = rows.table.texts, rows.table.sparse
    if sparse is not None:
        finite = where(abs(sparse) < np.inf, sparse, 0)
        return SparseValue.of((finite * state["sparse_scale"]).astype(np.float32))
    return side_by_side([*token_weights(texts, state["columns"])]) if texts else rows.no_columns


def _ngrams(state: State, rows: GraphRows) -> GraphMatrix:
    texts = rows.table.texts
    return side_by_side([*ngram_weights(texts, state["columns"])]) if texts else rows.no_columns


def _topics(state: State, rows: GraphRows) -> Value:
    parts = [(text_lengths(texts)[:, None] + 1).log() / 2 for texts in rows.table.texts]
    if (directions := state["directions"]).shape[1]:
        parts.append(rows["tokens"].astype(directions.dtype) @ directions)
    return concatenate([rows.no_columns, *parts])


def _means_by_key(state: State, values: Value) -> Value:
    hashes: Any = np.arange(len(state["left"]))
    for side, mixer in zip(SIDES, MIXERS.view(np.int64), strict=True):
        if side in state:
            hashes = float32_bits(values[:, state[side]]) * mixer + hashes
    means = values.like(state["means"])[hashes.index_in(state["keys"].view(np.int64))]
    return means.reshape(0, -1)


def _category_means(state: State, rows: GraphRows) -> Value:
    return _means_by_key(state, rows["codes"])


def _cross_means(state: State, rows: GraphRows) -> Value:
    return _means_by_key(state, concatenate([rows["codes"], rows["numbers"].fillna(np.inf)]))


def _token_means(state: State, rows: GraphRows) -> Value:
    tokens, n_texts = rows["tokens"], len(state["bounds"]) - 1
    text = (tokens.columns[:, None] >= state["bounds"][1:]).astype(np.int64).sum(1)
    owner, height = tokens.rows * n_texts + text, tokens.height * n_texts
    by_text = replace(tokens, rows=owner, values=abs(tokens.values), height=height)
    mass = sum_by(owner, by_text.values.astype(np.float64)[:, None], height).astype(np.float32)
    means = 3 * (by_text @ state["means"]) / (mass + 1)
    return means.reshape(-1, n_texts * state["means"].shape[1])


BLOCK_GRAPHS: dict[str, Callable[[State, GraphRows], GraphMatrix]] = {
    "numbers": _numbers,
    "missing": _missing,
    "clipped": _clipped,
    "ranks": _ranks,
    "arithmetic": _arithmetic,
    "steps": _steps,
    "codes": _codes,
    "one_hot": _one_hot,
    "indicators": _indicators,
    "group_means": _group_means,
    "tokens": _tokens,
    "ngrams": _ngrams,
    "topics": _topics,
    "category_means": _category_means,
    "rare_category_means": _category_means,
    "cross_means": _cross_means,
    "combination_means": _category_means,
    "token_means": _token_means,
}
