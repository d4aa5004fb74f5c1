"""Several columns to predict: labels of two classes, or values. Any cell may be missing."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitsmith.data.inputs import is_arrow, is_polars, name_of
from fitsmith.data.target import Target, infer_task
from fitsmith.data.words import listing, require_column
from fitsmith.runtime.printing import counted
from fitsmith.task import Task

MAX_TARGETS = 1000
"""Each has a blend of its own, so more would leave a fit no time to search."""


@dataclass(frozen=True, eq=False)
class Targets:
    each: list[Target]

    @property
    def task(self) -> Task:
        return self.each[0].task.for_targets(len(self.each))

    @property
    def names(self) -> list[str]:
        return [str(target.name) for target in self.each]

    @property
    def name(self) -> str:
        return counted(len(self.each), "target" if self.task.is_regression else "label")

    @property
    def classes(self) -> list[Any] | None:
        return None if self.task.is_regression else [target.classes for target in self.each]

    @classmethod
    def infer(cls, y: Any, task: str) -> "Targets":
        columns = _columns(y)
        if len(columns) > MAX_TARGETS:
            raise ValueError(f"y has {len(columns):,} columns, and the limit is {MAX_TARGETS:,}.")
        if repeated := [name for name, n in Counter(c.name for c in columns).items() if n > 1]:
            raise ValueError(f"y has more than one column named {listing(repeated)}.")
        known = [_known(column, task) for column in columns]
        varied = {
            at: _inferred(values, task)
            for at, values in enumerate(known)
            if task == "regression" or values.nunique() > 1
        }
        others = list(varied.values())
        return cls([varied.get(at) or _of_constant(v, others) for at, v in enumerate(known)])

    def position(self, key: Any) -> int:
        """Of a target that is given by its name or position."""
        if isinstance(key, int | np.integer) and -len(self.each) <= key < len(self.each):
            return int(key) % len(self.each)
        return require_column(str(key), self.names, "the target")

    def columns(self, y: Any) -> list[pd.Series]:
        """Those of `y`, in the order of the targets: by name if it has them all, or as they are."""
        columns = _columns(y)
        by_name = {column.name: column for column in columns}
        if by_name.keys() >= set(self.names):
            return [by_name[name] for name in self.names]
        pairs = zip(by_name, self.names, strict=False)
        if len(columns) != len(self.each) or any(a != b and a in self.names for a, b in pairs):
            raise ValueError(
                f"y must have a column for each of the model's {self.name}, {listing(self.names)}; "
                f"got {listing(list(by_name))}."
            )
        return columns

    def encode(self, y: Any) -> np.ndarray:
        """Rows x targets of values or class codes, with NaN where one is missing."""
        columns = self.columns(y)
        encoded = np.full((len(columns[0]), len(columns)), np.nan)
        for target, column, out in zip(self.each, columns, encoded.T, strict=True):
            if (known := column.notna().to_numpy()).any():
                with about(target.name):
                    out[known] = target.encode(_filled(column))[known]
        return encoded


def has_several_columns(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return bool(y) and isinstance(y[0], list | tuple | np.ndarray) and np.size(y[0]) > 1
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def infer_joint_task(y: Any) -> tuple[str, str]:
    """The task that several targets suggest, and the reason in a few words."""
    columns = [column.dropna().infer_objects() for column in _columns(y)]
    for column in (column for column in columns if column.nunique() > 2):
        if column.dtype.kind in "iuf" or infer_task(column)[0] == "regression":
            return "regression", f"{column.name!r} has {column.nunique():,} different numbers"
    return "classification", "the targets are labels"


def side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """Rows x targets. Labels of different types each keep their own."""
    alike = len({column.dtype.kind for column in columns}) == 1
    return np.column_stack(columns if alike else [pd.Index(c).astype(object) for c in columns])


@contextmanager
def about(name: Any) -> Iterator[None]:
    """Name the target in an error that was written for a single one."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Target {name!r}: {error}") from None


def as_frame(y: Any) -> pd.DataFrame:
    if is_arrow(y) or is_polars(y):
        y = y.to_pandas()
    elif isinstance(y, list | tuple):
        if has_several_columns(y) and len(sizes := set(map(np.size, y))) > 1:
            raise ValueError(
                f"The rows of y have from {min(sizes)} to {max(sizes)} values. Give each a value "
                "for every target: MultiLabelBinarizer does so for sets of labels."
            )
    elif not isinstance(y, pd.DataFrame | pd.Series):
        y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    return pd.DataFrame(y)


def _columns(y: Any) -> list[pd.Series]:
    frame = as_frame(y)
    is_named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    return [
        column.rename(name_of(label) if is_named else f"y{label}").reset_index(drop=True)
        for label, column in frame.items()
    ]


def _filled(column: pd.Series) -> pd.Series:
    """Missing values repeat a known one, so that an error still gives the user's row number."""
    known = column.notna().to_numpy()
    return column.iloc[np.where(known, np.arange(len(known)), known.argmax())].infer_objects()


def _known(column: pd.Series, task: str) -> pd.Series:
    if not column.count():
        raise ValueError(f"Target {column.name!r} has no values.")
    values = _filled(column)
    # Whole-number labels became floats only to make room for NaN.
    were_whole = column.hasnans and values.dtype.kind == "f" and not (values % 1).any()
    return values.astype(np.int64) if were_whole and task != "regression" else values


def _inferred(values: pd.Series, task: str) -> Target:
    with about(values.name):
        target = Target.infer(values, task)
    if target.task.is_multiclass:
        raise ValueError(
            f"Target {values.name!r} has {target.task.n_classes:,} classes. With several target "
            "columns, each must have two, such as 0 and 1. Fit a model of its own to this one, or "
            "use regression (AutoRegressor) if the targets are amounts."
        )
    return target


def _of_constant(values: pd.Series, others: list[Target]) -> Target:
    """A label that has one class in these rows takes its second from the other labels."""
    value = values.iloc[0]
    if values.dtype.kind in "biuf" and value in (0, 1):
        return Target(str(values.name), np.array([0, 1]).astype(np.asarray(value).dtype))
    for other in others:
        if value in np.asarray(other.classes).tolist():
            return replace(other, name=str(values.name))
    raise ValueError(
        f"Target {values.name!r} has only one class, {listing([value])}, and no other target "
        "shows what its second would be. Leave it out, or write it as 0 and 1."
    )
