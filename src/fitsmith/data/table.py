"""The typed columns that every input is turned into."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from fitsmith.graph import Value

UNSEEN = -1


@dataclass(frozen=True)
class ColumnValues:
    """What a `Table` holds of one input column."""

    numbers: np.ndarray
    """Rows x the column's numbers, of which there may be none."""
    codes: np.ndarray | None
    texts: np.ndarray | None
    images: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> "ColumnValues":
        parts = self.codes, self.texts, self.images
        return ColumnValues(self.numbers[rows], *(None if p is None else p[rows] for p in parts))


@dataclass(frozen=True)
class Table:
    """Rows as plain arrays. Any block may have no columns."""

    numbers: np.ndarray
    """float64, rows x columns: numbers, booleans, vectors and date parts. NaN is missing."""
    categories: np.ndarray
    """int32, rows x columns: codes from 0, the most frequent first. Missing is a category too."""
    cardinalities: tuple[int, ...]
    """Categories of each column. One that fitting never saw is `UNSEEN`."""
    texts: np.ndarray
    """object, rows x columns of `str`. A missing value is the empty string."""
    sparse: csr_array | None = None
    """The whole of a SciPy sparse input."""
    images: np.ndarray | None = None
    """float32, rows x columns x dimensions: each image's vector, or NaN if it is missing."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> "Table":
        return Table(
            self.numbers[rows],
            self.categories[rows],
            self.cardinalities,
            self.texts[rows],
            None if self.sparse is None else self.sparse[rows],
            None if self.images is None else self.images[rows],
        )

    def followed_by(self, other: "Table") -> "Table":
        return Table(
            np.vstack([self.numbers, other.numbers]),
            np.vstack([self.categories, other.categories]),
            self.cardinalities,
            np.vstack([self.texts, other.texts]),
            None if self.sparse is None else vstack([self.sparse, other.sparse], format="csr"),
            None if self.images is None else np.vstack([self.images, np.asarray(other.images)]),
        )


@dataclass(frozen=True)
class GraphTable:
    """A `Table` inside an ONNX graph."""

    numbers: Value
    categories: Value
    """int64."""
    cardinalities: tuple[int, ...]
    texts: list[Value]
    """One vector of strings for each column."""
    sparse: Value | None = None
    """The whole of what was a SciPy sparse input, as a dense matrix."""
