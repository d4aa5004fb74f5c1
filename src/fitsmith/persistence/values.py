"""Values that neither JSON nor a plain array can hold: class labels, texts and sparse matrices."""

import datetime as dt
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fitsmith.persistence.codec import Adapter, ListOf, Record

Number = int | float
Array = np.ndarray
INTEGERS = ListOf(int, tuple)

# Subclasses come before their parents.
_TAGGED: dict[str, tuple[type, Any, Any]] = {
    "timestamp": (dt.datetime, dt.datetime.isoformat, pd.Timestamp),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "interval": (
        pd.Interval,
        lambda span: [float(span.left), float(span.right), span.closed],
        lambda ends: pd.Interval(*ends),
    ),
}


def encode_label(label: Any) -> Any:
    if isinstance(label, str | int | float):
        return label
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(label, kind):
            return {tag: write(label)}
    raise ValueError(
        f"Unknown label type: {type(label).__name__}. Labels must be strings, numbers, "
        f"booleans or dates, but the target holds {label!r}."
    )


def _decode_label(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    ((tag, value),) = record.items()
    return _TAGGED[tag][2](value)


def _labels(classes: Array) -> dict[str, Any]:
    labels = (pd.Index(classes) if classes.dtype.kind == "M" else classes).tolist()
    return {"labels": labels, "dtype": classes.dtype.str}


def _sparse_matrix(parts: dict[str, Any]) -> csr_array:
    matrix = csr_array((parts["data"], parts["indices"], parts["indptr"]), parts["shape"])
    matrix.check_format()
    return matrix


CLASSES = Adapter(
    Record(labels=ListOf(Adapter(object, encode_label, _decode_label)), dtype=str),
    _labels,
    lambda stored: np.array(stored["labels"], dtype=stored["dtype"]),
)
TEXTS = Adapter(
    Record(shape=INTEGERS, values=ListOf(str)),
    lambda texts: {"shape": texts.shape, "values": texts.ravel().tolist()},
    lambda stored: np.array(stored["values"], dtype=object).reshape(stored["shape"]),
)
SPARSE = Adapter(
    Record(shape=INTEGERS, data=Array, indices=Array, indptr=Array),
    lambda matrix: matrix,
    _sparse_matrix,
)
