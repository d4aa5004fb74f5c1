"""One column of any dataframe library, as numbers, moments or distinct values."""

import datetime as dt
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

LARGEST_EXACT_FLOAT = 2**53
SEQUENCES = (list, tuple, np.ndarray)


@dataclass(slots=True)
class Distinct:
    """Each value once, so that the work of parsing grows with the values and not the rows."""

    codes: np.ndarray
    """The position in `values` of each row."""
    values: list[Any]
    """Python objects. A missing value is None."""
    declared: bool = False
    """Whether the column had a categorical type."""
    order: list[Any] | None = None
    """The categories of an ordered categorical type, lowest first."""
    _parsed: dict[Any, list[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def parsed(self, parse: Callable[[Any, Any], Any], convention: str | None) -> list[Any]:
        """One result per value. Fitting asks twice: to choose a column's kind, then to read it."""
        if (parse, convention) not in self._parsed:
            self._parsed[parse, convention] = [parse(value, convention) for value in self.values]
        return self._parsed[parse, convention]

    def spread(self, per_value: list[Any], dtype: Any) -> np.ndarray:
        """Turn one result per value into one per row."""
        return np.array(per_value, dtype=dtype)[self.codes]


@dataclass(slots=True)
class Lists:
    """Cells among which are lists or arrays. They are spelt out only if they are no vectors."""

    values: list[Any]
    """One for each row."""

    def __len__(self) -> int:
        return len(self.values)


Cells: TypeAlias = np.ndarray | pd.DatetimeIndex | Distinct | Lists
"""An array holds booleans, integers or floats, with NaN for a missing value."""


def to_cells(column: Any) -> Cells:
    """Convert a 1-D NumPy array or a pandas, polars or Arrow column."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    if isinstance(column, Distinct | Lists):
        return column
    if isinstance(column, pd.Series | pd.Index):
        is_numpy = isinstance(column.dtype, np.dtype)
        return _from_numpy(column.values) if is_numpy else _from_pandas(column.array)
    if isinstance(column, pd.api.extensions.ExtensionArray):
        return _from_pandas(column)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _from_arrow(column)
    if str(column.dtype) in ("Object", "Int128", "UInt128"):  # polars types that Arrow lacks
        return _from_objects(column.to_list())
    return _from_arrow(column.to_arrow())


def distinct(column: Any) -> Distinct:
    """The distinct values of anything that `to_cells` takes."""
    cells = column if isinstance(column, pd.DatetimeIndex) else to_cells(column)
    if isinstance(cells, Distinct):
        return cells
    if isinstance(cells, Lists):
        cells = np.fromiter(map(as_scalar, cells.values), dtype=object, count=len(cells))
    codes, values = pd.factorize(cells)
    return _with_missing(codes, values.tolist())


def has_missing(cells: Cells) -> bool:
    if isinstance(cells, Distinct | Lists):
        return any(map(is_null, cells.values))
    return bool(pd.isna(cells).any())


def all_missing(n_rows: int) -> Distinct:
    return Distinct(np.zeros(n_rows, dtype=np.intp), [None])


def stride(n_values: int, most: int) -> int:
    """The step that takes at most this many of the values, evenly."""
    return max(-(-n_values // most), 1)


def is_null(value: Any) -> bool:
    return (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (isinstance(value, float | np.generic) and value != value)
    )


def _from_numpy(array: np.ndarray) -> Cells:
    kind = array.dtype.kind
    if isinstance(array, np.ma.MaskedArray):
        return _from_objects(array.tolist())
    if kind in "fiub":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    if kind == "c":
        raise ValueError("Complex data not supported: give the real and imaginary parts apart.")
    if kind == "M":
        return pd.DatetimeIndex(array)
    if kind == "m":
        return array / np.timedelta64(1, "s")
    return _from_objects(array.astype(object, copy=False))


def _from_objects(objects: Any) -> Distinct | Lists:
    if not isinstance(objects, np.ndarray):
        objects = np.fromiter(objects, dtype=object, count=len(objects))
    try:
        codes, values = pd.factorize(objects)
    except TypeError:
        return Lists(objects.tolist())
    return _with_missing(codes, values.tolist())


def as_scalar(value: Any) -> Any:
    """None for any sort of missing value, and text for a list or a record."""
    if is_null(value):
        return None
    is_nested = isinstance(value, tuple) or not isinstance(value, Hashable)
    return nested_text(value) if is_nested else value


def nested_text(value: Any) -> str:
    """Lists and records become the words in them."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return " ".join(map(nested_text, value))
    return "" if is_null(value) else str(value)


def _from_pandas(array: Any) -> Cells:
    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categories(array.codes, array.categories.tolist(), bool(dtype.ordered))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(array)
    if isinstance(dtype, pd.PeriodDtype):
        return pd.DatetimeIndex(array.to_timestamp())
    if isinstance(dtype, pd.IntervalDtype | pd.SparseDtype) or not hasattr(
        array, "__arrow_array__"
    ):
        return _from_numpy(np.asarray(array))
    return _from_arrow(pa.array(array))


def _from_arrow(array: Any) -> Cells:
    kind, types = array.type, pa.types
    if types.is_string_view(kind):
        array = array.cast(pa.large_string())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_string(array.type) or types.is_large_string(array.type):
        encoded = array.dictionary_encode(null_encoding="encode")
        return Distinct(encoded.indices.to_numpy(), _to_list(encoded.dictionary))
    if types.is_dictionary(kind):
        codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return _from_categories(codes, array.dictionary.to_pylist(), kind.ordered)
    if types.is_boolean(kind) and array.null_count:
        return _from_categories(array.cast(pa.int8()).fill_null(-1).to_numpy(), [False, True])
    if types.is_timestamp(kind):
        return pd.DatetimeIndex(array.to_pandas())
    if types.is_date(kind) or types.is_duration(kind) or _fits_numpy(array):
        return _from_numpy(array.to_numpy(zero_copy_only=False))
    if _holds_floats(kind):  # as arrays, which take a fraction of the time and room of lists
        return Lists(_to_list(array))
    if types.is_time(kind):
        array = array.cast(pa.time64("us"), safe=False)
    return _from_objects(array.to_pylist())


def _holds_floats(kind: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(kind, lists) and pa.types.is_floating(kind.value_type)


def _to_list(array: pa.Array) -> list[Any]:
    return array.to_numpy(zero_copy_only=False).tolist()  # ten times as fast as to_pylist


def _fits_numpy(array: pa.Array) -> bool:
    if pa.types.is_integer(array.type) and array.null_count:
        # Missing values force floats, which would merge long codes.
        ends = pc.min_max(array).as_py().values()
        return all(abs(end or 0) <= LARGEST_EXACT_FLOAT for end in ends)
    types = pa.types
    return any(test(array.type) for test in (types.is_integer, types.is_floating, types.is_boolean))


def _from_categories(codes: np.ndarray, categories: list[Any], ordered: bool = False) -> Distinct:
    """Keep the categories that occur. The code -1 is a missing value."""
    codes, used = pd.factorize(codes)
    values = [None if code < 0 else categories[code] for code in used.tolist()]
    return Distinct(codes, values, declared=True, order=categories if ordered else None)


def _with_missing(codes: np.ndarray, values: list[Any]) -> Distinct:
    missing = codes < 0
    if missing.any():
        return Distinct(np.where(missing, len(values), codes), [*values, None])
    return Distinct(codes, values)


def seconds(value: dt.time | dt.timedelta | np.timedelta64) -> float:
    """The length of a duration, or the time since midnight."""
    if isinstance(value, dt.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    return float(pd.Timedelta(value).to_timedelta64() / np.timedelta64(1, "s"))
