"""Rows that take some of the user's columns from one table, and the rest from another."""

from dataclasses import replace

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.evaluation.duplicates import hash_images

BLOCKS = "numbers", "categories", "texts"
_BATCH_ROWS, _BATCH_CELLS = 32_768, 2_000_000
"""Mixed rows are made this many at a time, which bounds the memory."""
_IMAGE_WIDTH = 400
"""About how many numbers take the room of an image's vector."""


class Mixer:
    """Knows which of the user's columns is behind each column of a `Table`.

    So the parts of a date, and both readings of a category, always move together.
    """

    def __init__(self, names: list[str], *sources: list[str]) -> None:
        self.names, places = names, {name: place for place, name in enumerate(names)}
        self._owners = {
            block: np.array([places[name] for name in own], dtype=np.intp)
            for block, own in zip((*BLOCKS, "images"), sources, strict=False)
            if own or block != "images"
        }
        width = sum(map(len, sources)) + _IMAGE_WIDTH * len(self._owners.get("images", ()))
        self.batch_rows = int(np.clip(_BATCH_CELLS // (width + 1), 16, _BATCH_ROWS))

    @classmethod
    def of(cls, schema: Schema) -> "Mixer":
        sources = schema.number_sources, schema.category_sources, schema.text_sources
        return cls(schema.used_names, *sources, schema.image_sources)

    def mix(self, taken: np.ndarray, source: Table, rest: Table) -> Table:
        """`taken` says which of the `names` come from `source`, for all rows or for each."""
        blocks = {}
        for block, owners in self._owners.items():
            chosen = taken[..., owners, None] if block == "images" else taken[..., owners]
            blocks[block] = np.where(chosen, getattr(source, block), getattr(rest, block))
        return replace(rest, **blocks)

    def differences(self, first: Table, second: Table) -> np.ndarray:
        """Rows of the first x rows of the second x `names`: whether the two cells differ."""
        differ = np.zeros((len(first), len(second), len(self.names)), dtype=bool)
        for block, owners in self._owners.items():
            if len(owners):
                a, b = getattr(first, block)[:, None], getattr(second, block)[None]
                a, b = (hash_images(a), hash_images(b)) if block == "images" else (a, b)
                unequal = (a != b) & ((a == a) | (b == b))
                columns, starts = np.unique(owners, return_index=True)
                differ[..., columns] |= np.logical_or.reduceat(unequal, starts, axis=2)
        return differ
