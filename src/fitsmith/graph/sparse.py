"""A sparse matrix in a graph, as its filled cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fitsmith.graph.value import Value, concatenate, where


@dataclass(frozen=True)
class SparseValue:
    rows: Value
    columns: Value
    values: Value
    height: Value
    width: Value
    """Of shape [1], like the height."""

    @classmethod
    def of(cls, matrix: "Value | SparseValue") -> "SparseValue":
        if isinstance(matrix, SparseValue):
            return matrix
        is_filled = ~matrix.equals(0)
        cells = is_filled.op("NonZero")
        values = matrix.reshape(-1)[cells[0] * matrix.length(1) + cells[1]]
        return cls(cells[0], cells[1], values, matrix.length(0), matrix.length(1))

    def astype(self, dtype: DTypeLike) -> "SparseValue":
        return replace(self, values=self.values.astype(dtype))

    def __matmul__(self, dense: np.ndarray) -> Value:
        terms = self.values[:, None] * self.values.graph.constant(dense)[self.columns]
        return sum_by(self.rows, terms, self.height)

    def __getitem__(self, key: tuple[slice, Any]) -> Value:
        """`[:, columns]`, of distinct columns, as a dense matrix."""
        count = len(key[1])
        place = self.columns.index_in(key[1], default=count)
        cells = sum_by(
            self.rows * (count + 1) + place, self.values[:, None], self.height * (count + 1)
        )
        return cells.reshape(-1, count + 1)[:, :count]


GraphMatrix = Value | SparseValue


def sum_by(groups: Value, terms: Value, count: Value) -> Value:
    """The sums of a matrix's rows by group, added in their order, as SciPy adds them."""
    shape = concatenate([count, terms.length(1)], axis=0)
    zeros = terms.like(0).op("Expand", shape)
    places = groups[:, None].op("Expand", terms.op("Shape"))
    return zeros.op("ScatterElements", places, terms, axis=0, reduction="add")


def side_by_side(parts: list[GraphMatrix]) -> GraphMatrix:
    """Sparse if any part is."""
    if len(dense := [part for part in parts if isinstance(part, Value)]) == len(parts):
        return concatenate(dense)
    first, *others = blocks = [SparseValue.of(part) for part in parts]
    columns, width = [first.columns], first.width
    for block in others:
        columns.append(block.columns + width)
        width = width + block.width
    return SparseValue(
        concatenate([block.rows for block in blocks], axis=0),
        concatenate(columns, axis=0),
        concatenate([block.values for block in blocks], axis=0),
        first.height,
        width,
    )


def flags(cells: Value, width: int) -> SparseValue:
    """A one in each row's `cells`, negative ones aside."""
    places = SparseValue.of(where(cells < 0, 0, cells + 1))
    ones = (places.values > 0).astype(np.float32)
    return SparseValue(places.rows, places.values - 1, ones, places.height, cells.like([width]))
