"""Whatever users pass as X, behind one small interface."""

import os
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from fitsmith.data.cells import Distinct, Lists, as_scalar
from fitsmith.data.conventions import CURRENCIES, ROWS_BEFORE, Conventions, folder_of
from fitsmith.data.records import flattened, parents_of
from fitsmith.data.words import nearest_hint

# Up to this many rows, one conversion of a whole frame costs less than a look at each column.
_FEW_ROWS = 8
_SMALL_TABLE_ROWS = 1000
_BYTES_PER_NONZERO = 45
"""Of a sparse matrix, over the copies that a fit makes."""
_PLAIN_NUMBERS = frozenset({int, float})
_ONLY_ROW = np.zeros(1, dtype=np.intp)


class Input:
    """The shape, the column names and the columns of X."""

    def __init__(self, X: Any) -> None:
        records = _as_records(X)
        self.data = data = _standardise(X) if records is None else _from_records(records)
        self.n_rows, self.n_columns = data.shape
        self.is_sparse = sparse.issparse(data)
        self.conventions = Conventions.of(data)
        if records is not None:
            self.conventions = Conventions(omits_keys=min(map(len, records)) < self.n_columns)
        attrs = data.attrs if isinstance(data, pd.DataFrame) else {}
        self.rows_before, self.currencies = attrs.get(ROWS_BEFORE, 0), attrs.get(CURRENCIES, {})
        self.names, self.folder = _names(data), folder_of(data)
        for size, unit in ((self.n_rows, "sample(s)"), (self.n_columns, "feature(s)")):
            if size == 0:
                raise ValueError(
                    f"X is empty: it has 0 {unit} (shape={tuple(data.shape)}) "
                    "while a minimum of 1 is required."
                )

    @property
    def is_one_float64_array(self) -> bool:
        """A small table is never said to be, as copying it is quicker than finding out."""
        data = self.data
        if self.n_rows < _SMALL_TABLE_ROWS:
            return False
        if isinstance(data, pd.DataFrame) and set(data.dtypes) == {np.dtype(float)}:
            return np.may_share_memory(data.iloc[:1].to_numpy(), data.iloc[:, 0].to_numpy())
        return type(data) is np.ndarray and data.dtype == np.dtype(float)

    def check_copy(self, max_bytes: float, vector_elements: int = 0) -> None:
        width = self.n_columns + 2 * vector_elements
        size = _BYTES_PER_NONZERO * self.data.nnz if self.is_sparse else 8 * self.n_rows * width
        if size > max_bytes:
            raise ValueError(
                f"Reading the table takes {size / 1e6:,.0f} MB, and memory_limit leaves "
                f"{max_bytes / 1e6:,.0f} MB. Raise the limit, or fit on fewer rows or columns."
            )

    def columns(self) -> list[Any]:
        """Every column, in a form that `to_cells` takes."""
        data = self.data.toarray() if self.is_sparse else self.data
        if isinstance(data, np.ndarray):
            return list(data.T)
        if isinstance(data, pd.DataFrame):
            return [column for _, column in data.items()]
        return data.columns if isinstance(data, pa.Table) else data.get_columns()

    def columns_to_read(self, with_vectors: set[int], numeric: set[int]) -> list[Any]:
        """Like `columns`, but quick for a few rows, at the price of the columns' declared types."""
        if self.n_rows > _FEW_ROWS or not isinstance(self.data, pd.DataFrame):
            return self.columns()
        codes = _ONLY_ROW if self.n_rows == 1 else np.arange(self.n_rows)
        columns: list[Any] = _cells_by_column(self.data)
        for at, cells in enumerate(columns):
            if at in numeric and _PLAIN_NUMBERS.issuperset(map(type, cells)):
                columns[at] = np.array(cells, float)
            elif at in with_vectors:
                columns[at] = Lists(cells)
            else:
                columns[at] = Distinct(codes, list(map(as_scalar, cells)))
        return columns

    def with_fields(self, wanted: list[str]) -> "Input":
        """With the fields of nested records as columns too, where `wanted` has their names."""
        names = self.names or []
        parents = parents_of(set(wanted).difference(names))
        if not parents or not isinstance(self.data, pd.DataFrame):
            return self
        data = self.data.copy(deep=False)
        fields: dict[str, pd.Series] = {}
        for at, name in enumerate(names):
            # A misspelt key is opened too, so that its fields are not just taken to be left out.
            if name in parents or (name not in wanted and nearest_hint(name, parents)):
                own = dict(flattened(name, data.iloc[:, at].tolist()))
                data.isetitem(at, pd.Series(own.get(name), data.index, object))
                fields |= {n: pd.Series(own[n], data.index, object) for n in own if n not in names}
        wider = Input(pd.concat([data, pd.DataFrame(fields, data.index)], axis=1))
        wider.conventions, wider.folder = self.conventions, self.folder
        return wider


def _cells_by_column(frame: pd.DataFrame) -> list[list[Any]]:
    """pandas takes one row of text quicker than it converts each column. Numbers alone it casts."""
    if len(frame) > 1 or not pd.api.types.is_string_dtype((row := frame.iloc[0]).dtype):
        return frame.to_numpy(dtype=object).T.tolist()
    return [
        [cell.item() if isinstance(cell, np.generic) and dtype.type is not np.object_ else cell]
        for cell, dtype in zip(row.tolist(), frame.dtypes, strict=True)
    ]


def is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars.")


def is_arrow(data: Any) -> bool:
    return isinstance(data, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray)


def _as_records(X: Any) -> list[Any] | None:
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return X
    if not isinstance(X, Mapping) or sparse.issparse(X):  # a DOK matrix is a Mapping
        return None
    lists = [name for name, value in X.items() if pd.api.types.is_list_like(value)]
    if len(lists) == len(X):
        return None
    if unclear := [name for name in lists if not isinstance(X[name], Mapping)]:
        raise ValueError(
            f"X has a list for {unclear[0]!r} beside single values. If it is one record, put it in "
            "a list: [record]. If it is columns, give each a value for every row."
        )
    return [X]


def _from_records(records: list[Any]) -> pd.DataFrame:
    """A few are left as objects, since finding each column's type takes longer than reading it."""
    if len(records) > _FEW_ROWS or not all(type(record) is dict for record in records):
        return pd.DataFrame(records)
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    cells = np.fromiter((record.get(key) for record in records for key in keys), object)
    names = pd.Index(keys, object)
    return pd.DataFrame(cells.reshape(len(records), len(keys)), None, names, object, copy=False)


def _standardise(X: Any) -> Any:
    """A pandas, polars or Arrow table, a 2-D array or a sparse matrix."""
    if isinstance(X, pd.DataFrame | pa.Table):
        return X
    if X is None or isinstance(X, str | os.PathLike):
        raise ValueError(
            f"X must be a table, such as a DataFrame or a 2-D array, but it is {X!r}. "
            "fitsmith.read_table reads a file."
        )
    if is_polars(X) and hasattr(X, "collect"):
        X = X.collect()
    if sparse.issparse(X):
        X = X.tocsr()  # first, because a DOK matrix is also a Mapping
    if isinstance(X, Mapping):
        return pd.DataFrame(X)
    if isinstance(X, pa.RecordBatch):
        return pa.Table.from_batches([X])
    if isinstance(X, list | tuple):
        X = _from_rows(X)
    elif not (sparse.issparse(X) or is_polars(X) or isinstance(X, np.ma.MaskedArray)):
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and X.dtype.names:
        return pd.DataFrame(X)
    if len(X.shape) != 2:
        raise ValueError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) or series.to_frame() for one column."
        )
    return X


def _from_rows(rows: list[Any] | tuple[Any, ...]) -> np.ndarray:
    widths = {len(row) for row in rows if isinstance(row, list | tuple | np.ndarray)}
    if len(widths) > 1:
        raise ValueError(f"The rows of X must be equally long, but have {sorted(widths)} values.")
    return from_list(rows)


def from_list(values: list[Any] | tuple[Any, ...]) -> np.ndarray:
    """An array in which numbers that stand beside strings stay numbers."""
    try:
        array = np.asarray(values)
    except ValueError:  # some cells are lists
        return pd.DataFrame(values, dtype=object).to_numpy()
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def _names(data: Any) -> list[str] | None:
    if isinstance(data, pa.Table):
        return data.column_names
    if is_polars(data):
        return data.columns
    if not isinstance(data, pd.DataFrame):
        return None
    labels = data.columns.tolist()
    return None if labels == list(range(len(labels))) else [name_of(label) for label in labels]


def name_of(label: Any) -> str:
    return " / ".join(map(str, label)) if isinstance(label, tuple) else str(label)
