"""The column to predict: checked, turned into codes or floats, and back."""

import warnings
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from fitsmith.data.cells import Cells, Distinct, distinct, to_cells
from fitsmith.data.inputs import from_list, is_arrow, is_polars
from fitsmith.data.numerals import decimal_mark, to_number
from fitsmith.data.table import UNSEEN
from fitsmith.data.units import currencies_in
from fitsmith.data.words import BOOLEANS, fold, listing, spell
from fitsmith.persistence.values import encode_label
from fitsmith.runtime.printing import counted
from fitsmith.task import REGRESSION, Task

TASKS = ("classification", "regression")
MAX_CLASSES = 2_000
_FEW_VALUES = 20


@dataclass(frozen=True, eq=False)
class Target:
    name: str | None
    classes: np.ndarray | None
    """The sorted labels, or None for regression."""
    order: list[Any] | None = None
    """The labels from lowest to highest, while fitting, if the column's type declares that."""

    @property
    def task(self) -> Task:
        return task_of(self.classes)

    @classmethod
    def infer(cls, y: Any, task: str) -> "Target":
        if task not in TASKS:
            raise ValueError(f"task must be one of {TASKS}, not {task!r}.")
        name, column = _single_column(y, warn=True)
        cells = to_cells(column)
        if task == "regression":
            _to_floats(cells)
            return cls(name, None)
        dtype = getattr(column, "dtype", None)
        order = (
            dtype.categories.tolist()
            if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
            else None
        )
        return cls(name, _classes(_labels(cells), column), order)

    def encode(self, y: Any, allow_unseen: bool = False) -> np.ndarray:
        """Floats, or positions in `classes`. With `allow_unseen`, a new label is `UNSEEN`."""
        cells = to_cells(_single_column(y)[1])
        if self.classes is None:
            return _to_floats(cells)
        labels = _labels(cells)
        classes = self._labels()
        codes = _match(labels.values, classes)
        unseen = [v for v, code in zip(labels.values, codes, strict=True) if code == UNSEEN]
        if unseen and not allow_unseen:
            raise ValueError(
                f"The target holds labels that fitting never saw: {listing(unseen)}. "
                f"The classes are {listing(classes, 10)}."
            )
        return labels.spread(codes, np.intp)

    def with_unseen(self, y: Any) -> "Target":
        """With any labels of `y` that fitting never saw, after its own classes."""
        if self.classes is None:
            return self
        values = _labels(to_cells(_single_column(y)[1])).values
        codes = _match(values, self._labels())
        if not (new := [v for v, code in zip(values, codes, strict=True) if code == UNSEEN]):
            return self
        labels = [*self._labels(), *new]
        return Target(
            self.name, np.array(labels, None if all(map(_is_numeric, labels)) else object)
        )

    def code_of(self, label: Any) -> int:
        """The position in `classes` of an argument `label`, which may be spelled as text."""
        if self.classes is None:
            raise ValueError(f"label is for classifiers, and this is a regressor; got {label!r}.")
        for code, each in enumerate(pd.Index(self.classes)):
            if each == label or str(label) in (str(each), spell(each)):
                return code
        raise ValueError(
            f"label must be one of {listing(self.classes.tolist(), 10)}; got {label!r}."
        )

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Labels of the type that fitting was given."""
        return np.asarray(codes) if self.classes is None else self.classes[codes]

    def _labels(self) -> list[Any]:
        classes = np.asarray(self.classes)
        return (pd.Index(classes) if classes.dtype.kind == "M" else classes).tolist()


def task_of(classes: np.ndarray | None) -> Task:
    return REGRESSION if classes is None else Task.classification(len(classes))


def class_priors(y: np.ndarray, weight: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's share of the weight, which is the baseline's probability for it."""
    return np.bincount(y, weight, n_classes) / weight.sum()


def check_lengths(X: Sized, y: Sized) -> None:
    if len(X) != len(y):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {len(X):,} and {len(y):,} rows."
        )


def infer_task(y: Any) -> tuple[str, str]:
    """The task that a target suggests, and the reason in a few words."""
    labels = distinct(to_cells(_single_column(y)[1]))
    values = [value for value in labels.values if value is not None]
    if labels.declared:
        return "classification", f"the target has {len(values):,} categories"
    if len(values) > _FEW_VALUES and _are_mostly_amounts(values):
        return "regression", f"the target has {len(values):,} different numbers"
    if any(isinstance(value, bool) or not _is_numeric(value) for value in values):
        return "classification", f"the target has {counted(len(values), 'label')}"
    if len(values) <= 2:
        return "classification", f"the target has {counted(len(values), 'value')}"
    if not all(float(value).is_integer() for value in values):
        return "regression", "the target holds fractions"
    # Class codes count up from 0 or 1; amounts that happen to be few are scattered.
    most = _FEW_VALUES if max(values) - min(values) < len(values) and min(values) in (0, 1) else 10
    if len(values) <= min(most, len(labels) / 3):
        return "classification", f"the target has only {len(values)} different whole numbers"
    return "regression", f"the target has {len(values):,} different numbers"


def _are_mostly_amounts(values: list[Any]) -> bool:
    """Whether these are numbers that were left as text, perhaps for one typo, and not codes."""
    if all(_is_numeric(value) or spell(value).isdecimal() for value in values):
        return False
    return sum(to_number(value, ".") is None for value in values) <= 0.1 * len(values)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float | Decimal | np.number)


def _single_column(y: Any, warn: bool = False) -> tuple[str | None, Any]:
    if y is None:
        raise ValueError("fitsmith requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("The target y must be a dense column, not a sparse matrix.")
    if isinstance(y, Mapping):
        raise ValueError("The target y must be a column, or a DataFrame of several; got a dict.")
    if isinstance(y, list | tuple):
        y = from_list(y)
    elif not (is_arrow(y) or is_polars(y) or type(y).__module__.startswith("pandas")):
        y = np.asarray(y)
    shape = getattr(y, "shape", None)
    if shape is not None and len(shape) != 1:
        if len(shape) != 2 or shape[1] != 1:
            raise ValueError(
                f"y should be a 1d array, but its shape is {shape}. "
                "Several target columns need a model that AutoClassifier or AutoRegressor "
                "fitted to several."
            )
        if warn:
            from sklearn.exceptions import DataConversionWarning  # slow to import

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        if isinstance(y, np.ndarray):
            y = y[:, 0]
        else:
            y = y.column(0) if isinstance(y, pa.Table) else y[y.columns[0]]
    if len(y) == 0:
        raise ValueError("The target y is empty.")
    name = getattr(y, "name", None)
    return (None if name is None or name == "" else str(name)), y


def _refuse_rows(bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise ValueError(
            f"The target y {problem} in {counted(int(bad.sum()), 'row')}, first in row "
            f"{bad.argmax() + 1}. Leave those rows out or correct them."
        )


def _to_floats(cells: Cells) -> np.ndarray:
    if not isinstance(cells, np.ndarray):
        cells = distinct(cells)
        if len(currencies := currencies_in(cells.values)) > 1:
            raise ValueError(
                f"The target mixes the currencies {listing(currencies)}. Convert it to one of them."
            )
        mark = decimal_mark(cells.values)[0] or "."
        numbers = [to_number(value, mark) for value in cells.values]
        if invalid := [v for v, n in zip(cells.values, numbers, strict=True) if n is None]:
            raise ValueError(
                f"A regression target must be numbers, but it holds {listing(invalid)}. "
                "Correct these, or use classification if they are labels."
            )
        cells = cells.spread(numbers, np.float64)
    _refuse_rows(np.isnan(cells), "is missing (NaN)")
    _refuse_rows(np.isinf(cells), "is infinite")
    return cells.astype(np.float64)


def _labels(cells: Cells) -> Distinct:
    labels = distinct(cells)
    labels.values = [v.item() if isinstance(v, np.generic) else v for v in labels.values]
    _refuse_rows(labels.spread([v is None for v in labels.values], bool), "is missing (NaN)")
    infinite = [isinstance(value, float) and np.isinf(value) for value in labels.values]
    _refuse_rows(labels.spread(infinite, bool), "is infinite")
    return labels


def _classes(labels: Distinct, column: Any) -> np.ndarray:
    values, n_rows = labels.values, len(labels)
    fractions = [v for v in values if isinstance(v, float | Decimal) and v != int(v)]
    are_grades = labels.declared or len(values) <= min(_FEW_VALUES, n_rows / 5)
    if fractions and not are_grades:
        raise ValueError(
            f"Unknown label type: continuous. The target holds {listing(fractions)}. "
            "Use regression (AutoRegressor) for amounts."
        )
    if len(values) == 1:
        raise ValueError(
            f"The target has only one class, {values[0]!r}. Classification needs two or more."
        )
    if len(values) > MAX_CLASSES or len(values) > max(100, 0.9 * n_rows):
        raise ValueError(
            f"The target has {len(values):,} classes in {n_rows:,} rows. The limit is "
            f"{MAX_CLASSES:,} classes, and they must recur. Use regression for amounts, "
            "or merge the rare classes."
        )
    for value in values:
        encode_label(value)  # refuse now what could not be saved after the search
    values = sorted(values, key=lambda v: ("" if _is_numeric(v) else type(v).__name__, v))
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufUSM":
        return np.array(values, dtype=dtype)
    if all(isinstance(value, int | float) for value in values):
        return np.array(values)
    return np.array(values, dtype=object)


def _match(labels: list[Any], classes: list[Any]) -> list[int]:
    """Find each label among the classes, even if a file has changed its type or its case."""
    codes = [UNSEEN] * len(labels)
    for same in (lambda v: v, spell, lambda v: fold(spell(v)), _meaning):
        known: dict[Any, int] = {}
        for code, label in enumerate(classes):
            known[same(label)] = UNSEEN if same(label) in known else code
        codes = [
            known.get(same(label), UNSEEN) if code == UNSEEN else code
            for label, code in zip(labels, codes, strict=True)
        ]
        if UNSEEN not in codes:
            break
    return codes


def _meaning(label: Any) -> Any:
    word = fold(spell(label))
    number = BOOLEANS.get(word, to_number(word, "."))
    return word if number is None else number
