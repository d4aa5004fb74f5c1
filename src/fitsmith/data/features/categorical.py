"""Blocks made from the category columns, without the target."""

import numpy as np
from scipy.sparse import csr_array

from fitsmith.data.features.blocks import Matrix, Rows, State, no_columns, random_pairs, sample
from fitsmith.data.features.numeric import CONTINUOUS_FROM, squashed
from fitsmith.data.privacy import COMMON_ROWS

_MOST_FLAGS_PER_COLUMN = 64
"""So that one column cannot take all the flags. Target encoding covers its rarer categories."""


class Codes:
    """Category codes. They are in order of frequency, so they double as a count encoding."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        return {"cardinalities": np.array(rows.table.cardinalities, dtype=np.int32)}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        codes = rows.table.categories
        return np.where(codes < 0, state["cardinalities"], codes).astype(np.float32)


class OneHot:
    """A dense flag for each of the most frequent categories."""

    max_flags = 160

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        codes = sample(rows.table.categories)
        found = []
        for column, count in enumerate(rows.table.cardinalities):
            counts = np.bincount(codes[:, column], minlength=count)[
                : 1 if count == 2 else _MOST_FLAGS_PER_COLUMN
            ]
            rarity = np.minimum(counts, len(codes) - counts)
            found += [(-rarity[code], column, code) for code in np.flatnonzero(rarity > 1)]
        chosen = np.array(sorted(found)[: self.max_flags], dtype=np.int32).reshape(-1, 3)
        return {"column": chosen[:, 1], "category": chosen[:, 2]}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        return (rows.table.categories[:, state["column"]] == state["category"]).astype(np.float32)


class Indicators:
    """A sparse flag for every category of every categorical column."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        return {"offsets": np.cumsum([0, *rows.table.cardinalities])}

    def transform(self, state: State, rows: Rows) -> Matrix:
        codes, offsets = rows.table.categories, state["offsets"]
        if not codes.shape[1]:
            return no_columns(rows)
        return flags(np.where(codes < 0, -1, codes + offsets[:-1]), offsets[-1])


class GroupMeans:
    """A quantity's mean within a category, and each row's distance from it."""

    max_pairs, max_categories, max_cells = 12, 100_000, 4_000_000

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        sizes = np.array(rows.table.cardinalities, dtype=int)
        groups = np.flatnonzero((sizes >= CONTINUOUS_FROM) & (sizes <= self.max_categories))
        quantities = np.flatnonzero(rows.states["numbers"]["distinct"] >= CONTINUOUS_FROM)
        most = min(self.max_pairs, 1 + self.max_cells // len(rows))
        left, right = random_pairs(len(groups), len(quantities), most, rng)
        group, quantity = groups[left], quantities[right]
        offsets = np.cumsum([0, *sizes[group]])
        cells = (rows.table.categories[:, group] + offsets[:-1]).ravel()
        values = rows["numbers"][:, quantity].ravel()
        sums = np.bincount(cells, squashed(values), offsets[-1])
        means = sums / (np.bincount(cells, minlength=offsets[-1]) + 1)
        means[np.bincount(cells, ~np.isnan(values), offsets[-1]) < COMMON_ROWS] = 0
        return {
            "group": group,
            "quantity": quantity,
            "offsets": offsets[:-1],
            "means": means.astype(np.float32),
        }

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        codes = rows.table.categories[:, state["group"]]
        means = np.where(codes < 0, np.float32(0), state["means"][codes + state["offsets"]])
        return np.hstack([means, rows["clipped"][:, state["quantity"]] - means])


def flags(cells: np.ndarray, width: int) -> csr_array:
    """A sparse matrix with a one in each row's `cells`, negative ones aside."""
    known = cells >= 0
    starts = np.concatenate([[0], np.cumsum(known.sum(axis=1))])
    ones = np.ones(starts[-1], dtype=np.float32)
    return csr_array((ones, cells[known], starts), shape=(len(cells), width))
