"""Rows that take some of the user's columns from one table, and the rest from another."""

from dataclasses import replace

import numpy as np

from fitsmith.data import Schema, Table

BLOCKS = "numbers", "categories", "texts"
_BATCH_ROWS, _BATCH_CELLS = 32_768, 2_000_000
"""Mixed rows are made this many at a time, which bounds the memory."""


class Mixer:
    """Knows which of the user's columns is behind each column of a `Table`.

    So the parts of a date, and both readings of a category, always move together.
    """

    def __init__(self, names: list[str], *sources: list[str]) -> None:
        self.names, places = names, {name: place for place, name in enumerate(names)}
        self._owners = {
            block: np.array([places[name] for name in own], dtype=np.intp)
            for block, own in zip(BLOCKS, sources, strict=True)
        }
        width = sum(map(len, sources))
        self.batch_rows = int(np.clip(_BATCH_CELLS // (width + 1), 16, _BATCH_ROWS))

    @classmethod
    def of(cls, schema: Schema) -> "Mixer":
        sources = schema.number_sources, schema.category_sources, schema.text_sources
        return cls(schema.used_names, *sources)

    def mix(self, taken: np.ndarray, source: Table, rest: Table) -> Table:
        """`taken` says which of the `names` come from `source`, for all rows or for each."""
        blocks = {
            block: np.where(taken[..., owners], getattr(source, block), getattr(rest, block))
            for block, owners in self._owners.items()
        }
        return replace(rest, **blocks)

    def differences(self, first: Table, second: Table) -> np.ndarray:
        """Rows of the first x rows of the second x `names`: whether the two cells differ."""
        differ = np.zeros((len(first), len(second), len(self.names)), dtype=bool)
        for block, owners in self._owners.items():
            if len(owners):
                a, b = getattr(first, block)[:, None], getattr(second, block)[None]
                unequal = (a != b) & ((a == a) | (b == b))
                columns, starts = np.unique(owners, return_index=True)
                differ[..., columns] |= np.logical_or.reduceat(unequal, starts, axis=2)
        return differ
