"""The steps that every candidate starts with: from the user's columns to a matrix of numbers."""

import math
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Category, Column, Date, Text, Vector
from fitsmith.data.privacy import COMMON_ROWS, FEWEST_AVERAGED, coarse, coarse_range
from fitsmith.data.table import ColumnValues
from fitsmith.data.words import fold, listing
from fitsmith.pipelines.building import build
from fitsmith.pipelines.expressions import (
    DATE_FIELDS,
    ROUNDED,
    Call,
    Function,
    Variable,
    call,
    chain,
)
from fitsmith.pipelines.readers import TO_NUMERIC, open_frame, reading_steps
from fitsmith.pipelines.redaction import common_categories, common_cells, quotes_cells
from fitsmith.pipelines.tidy import Form, Tidier, form_of, tidy_values
from fitsmith.task import Task

_READING = "read_"
"""Begins the label of steps that only read raw values."""
_ONE_HOT_COLUMNS = 300
"""Shared among the categorical columns, since every later step pays for the width."""
_MOST_TARGET_MEANS = 12
"""With more classes, target encoding would add too many columns."""
_FEWEST_ROWS_FOR_MEANS = 50
"""With fewer, the target encoder's inner folds are too small to be of use."""
_SAMPLED_TEXTS = 300
"""Enough to tell prose from names, and whether terms recur."""
_SAMPLED_NUMBERS = 1000
"""Enough to find the middle of a column."""
_DROWNED = 0.01
"""With less variance than this share of an outlier's, the other rows do not hide it."""
_DENSE_CELLS = 20_000_000
"""A sparse matrix that would be larger than this when dense is reduced first."""
# A fixed order in memory fixes the order of sums, so that any input gives the very same fit.
_AS_NUMBERS = Variable(
    "as_numbers",
    call(
        "step", Function("check_array"), dtype=Function("float"), order="C", ensure_all_finite=False
    ),
)
_FILL_AND_SCALE = Variable(
    "fill_and_scale",
    chain(
        [
            call("SimpleImputer", add_indicator=True, keep_empty_features=True),
            call("StandardScaler"),
        ]
    ),
)
_RUNNING_TIME = [
    call("step", Function("pd.DatetimeIndex")),
    call("method", "to_julian_date"),
    call("method", "to_numpy"),
    call("method", "reshape", -1, 1),
    _FILL_AND_SCALE,
]
_PERIODS = {
    field: pd.Timedelta(days=days)
    for field, days in (("month", 365), ("day_of_year", 365), ("day", 31), ("day_of_week", 7))
}
"""After which a field of a date comes round again."""


@dataclass
class Preprocessor:
    tidier: Tidier
    steps: list[tuple[str, Any]] = field(default_factory=list)
    """Empty if no column is of use."""
    width: int = 0
    """About how many columns come out."""
    row_seconds: float = 0.0
    """About what a row costs."""
    notices: list[str] = field(default_factory=list)
    common_cells: set[str] = field(default_factory=set)
    """Those that its steps may quote in a model file."""


def design_preprocessor(
    X: Any, schema: Schema, table: Table, task: Task, seed: int, time: str | None = None
) -> tuple[Preprocessor, Table]:
    """The preprocessor, and the table with only the columns that it takes.

    `time` names the column in which validation runs forward.
    """
    # scikit-learn imports its dataframe support on first use: better here than in each worker.
    FunctionTransformer().fit(pd.DataFrame([[0.0]], columns=["x"]))
    designer = _Designer(len(table), task, seed, time)
    if table.sparse is not None:
        steps = [("columns", Variable("columns", designer.for_sparse(table.sparse)))]
        return Preprocessor(Tidier(schema, []), steps, designer.width, designer.row_seconds), table
    raw, opening = open_frame(X)
    labels = Tidier(schema, []).labels
    positions = {column.name: at for at, column in enumerate(schema.columns)}
    most_categories = int(np.clip(_ONE_HOT_COLUMNS // max(len(table.cardinalities), 1), 3, 25))
    forms: list[Form] = ["unused"] * schema.n_columns
    unread: dict[str, str] = {}
    wordless: dict[str, str] = {}
    common = common_categories(schema, table)
    for column, values in schema.values_by_column(table):
        at = positions[column.name]
        if (reading := reading_steps(column, values, raw.iloc[:, at])) is None:
            unread[column.name] = f"a {column.kind} that pandas cannot read"
        elif designer.add(labels[at], reading, column, values, most_categories):
            forms[at] = "written" if reading and form_of(column) == "number" else form_of(column)
            if quotes_cells(reading):
                common |= common_cells(raw.iloc[:, at])
        else:
            wordless[column.name] = "a text in which too few words recur"
    schema, table = schema.ignoring(table, unread | wordless)
    tidier = Tidier(schema, forms)
    preprocessor = Preprocessor(tidier, [], designer.width, designer.row_seconds, [], common)
    if entries := designer.entries():
        if opening and (schema.named or tidier.numbers_and_others()[1]):
            preprocessor.steps.append(("frame", chain(opening)))
        preprocessor.steps.append(
            ("columns", Variable("columns", call("ColumnTransformer", entries)))
        )
    if unread:
        preprocessor.notices.append(
            f"Left out {listing(list(unread), 5)}: a plain pipeline cannot read values written in "
            "that way. Convert them to numbers or dates first."
        )
    return preprocessor, table


def without_reading(expression: Any) -> Any:
    """The same pipeline, for a `Tidier`'s frame, whose values have been read already."""
    match expression:
        case ("frame", Call()):
            return "frame", "passthrough"
        case Variable(label, value):
            # A step that changes no value, but names unnamed columns as the reading steps do.
            return call("step", None) if label.startswith(_READING) else without_reading(value)
        case Call(arguments=arguments):
            return replace(expression, arguments=without_reading(arguments))
        case list() | tuple():
            return type(expression)(map(without_reading, expression))
    return expression


def with_reading(fitted: Pipeline, expression: Call) -> Pipeline:
    """A pipeline that was fitted `without_reading`, made to take the user's raw columns."""
    whole, steps = build(expression).named_steps, dict(fitted.steps)
    if "frame" in whole:
        steps["frame"] = whole["frame"]
    if branches := getattr(whole.get("columns"), "transformers", None):
        columns = steps["columns"] = deepcopy(steps["columns"]).set_params(transformers=branches)
        for name, branch, labels in branches:
            if "read" in getattr(branch, "named_steps", ()):
                # Fitting tells these steps nothing but the names of their columns.
                named = pd.DataFrame(columns=labels, index=[0]) if type(labels) is list else None
                for step in branch["read"] if named is not None else ():
                    step.fit(named)
                columns.named_transformers_[name].set_params(read=branch["read"])
    return Pipeline(list(steps.items()))


def with_threshold(fitted: Pipeline, options: dict[str, Any]) -> Pipeline:
    decided = FixedThresholdClassifier(fitted[-1], **options)
    decided.estimator_ = fitted[-1]  # or a pipeline would take it for unfitted
    return Pipeline([*fitted.steps[:-1], ("model", decided)])


@dataclass
class _Group:
    """Columns that go through the same steps."""

    name: str
    reading: list[Any]
    steps: list[Any]
    labels: Any
    numbers: list[np.ndarray] = field(default_factory=list)


class _Designer:
    def __init__(self, n_rows: int, task: Task, seed: int, time: str | None) -> None:
        self._time = time
        self.width, self.row_seconds = 0, 0.0
        self._n_rows, self._task, self._seed = n_rows, task, seed
        self._groups: dict[str, _Group] = {}

    def add(
        self, label: Any, reading: list[Any], column: Column, values: ColumnValues, most: int
    ) -> bool:
        """False if the column is of no use. `most` is how many categories are one-hot encoded."""
        if isinstance(column, Category):
            self._add_category(label, reading, column, values, most)
        elif isinstance(column, Date):
            clock = tidy_values(column, values, "date").dropna()
            self._add_date(label, reading, clock, runs_on=column.name == self._time)
        elif isinstance(column, Vector):
            stacked = [call("step", Function("np.vstack"))]
            self._groups[repr(label)] = _Group(
                "vector", reading, stacked, label, [*values.numbers.T]
            )
            self._count(column.n_numbers, 1e-6 + 5e-8 * column.n_numbers)
        elif values.texts is None:
            self._join("numbers", reading, [], label).numbers.append(values.numbers[:, 0])
            self._count(1, 5e-8)
        has_terms = values.texts is not None and self._add_text(label, reading, values.texts)
        return has_terms or not isinstance(column, Text)

    def _add_date(
        self, label: Any, reading: list[Any], clock: pd.DatetimeIndex, runs_on: bool
    ) -> None:
        varying = [field for field in DATE_FIELDS if getattr(clock, field).nunique() > 1]
        fields = [field for field in varying if field != "second" or "day" not in varying]
        if runs_on:
            # Trees would tell the time by these, and fall back when the calendar starts again.
            span = clock.max() - clock.min()
            fields = [f for f in fields if f != "year" and span > _PERIODS.get(f, 0 * span)]
            self._groups[f"time {label!r}"] = _Group("time", reading, _RUNNING_TIME, label)
            self._count(1, 1e-6)
            if not fields:
                return
        if len(fields) < 2:  # `attrgetter` gives a tuple only for two or more
            fields = fields * 2 if runs_on else [*dict.fromkeys([*fields, "year", "day_of_year"])]
        parts = [
            Function("pd.DatetimeIndex"),
            call("attrgetter", *fields),
            Function("np.column_stack"),
        ]
        steps = [*(call("step", part) for part in parts), _FILL_AND_SCALE]
        self._groups[repr(label)] = _Group("date", reading, steps, label)
        self._count(6, 1e-6)

    def _add_category(
        self, label: Any, reading: list[Any], column: Category, values: ColumnValues, most: int
    ) -> None:
        # The coefficient of one row's own column would tell its target, so such rows share one.
        is_alone = np.count_nonzero(np.bincount(np.asarray(values.codes)) == 1) == 1
        merged = max(len(column.categories) - 1, 1)
        one_hot = call(
            "OneHotEncoder",
            max_categories=min(most, merged) if is_alone else most,
            min_frequency=FEWEST_AVERAGED,
            handle_unknown="ignore",
            sparse_output=False,
        )
        self._join("categories", reading, [one_hot], label)
        self._count(min(len(column.categories), most), 1.5e-6)
        means_suit = (
            self._task.n_classes <= _MOST_TARGET_MEANS and self._n_rows >= _FEWEST_ROWS_FOR_MEANS
        )
        if len(column.categories) > most and means_suit:
            folds = call("KFold", 5, shuffle=True, random_state=self._seed)
            kind = {} if self._task.is_classification else {"target_type": "continuous"}
            encoder = call("TargetEncoder", cv=folds, **kind)
            means = [_pooling_rare(column, values), encoder, call("StandardScaler")]
            self._join("target_means", reading, means, label)
            self._count(self._task.n_outputs, 2e-6)
        if column.also == "number":
            self._join("codes", reading, [TO_NUMERIC, _AS_NUMBERS, _FILL_AND_SCALE], label)
            self._count(1, 2e-6)
        elif column.also == "rank":
            as_read = {fold(category): category for category in column.categories}
            ranking = [as_read.get(word, word) for word in dict.fromkeys(column.ranking or [])]
            unknown = {"handle_unknown": "use_encoded_value", "unknown_value": math.nan}
            ranks = call("OrdinalEncoder", categories=[ranking], **unknown)
            self._groups[repr(label)] = _Group("rank", reading, [ranks, _FILL_AND_SCALE], [label])
            self._count(1, 1.5e-6)

    def _add_text(self, label: Any, reading: list[Any], texts: np.ndarray) -> bool:
        """Words for prose, and runs of letters for names and for scripts that have no spaces.

        False if too few recur to be of use.
        """
        sample = [text[:2000] for text in texts[:: max(2, len(texts) // _SAMPLED_TEXTS)]]
        is_prose = np.mean([text.count(" ") for text in sample]) >= 4
        runs: dict[str, Any] = {} if is_prose else {"analyzer": "char_wb", "ngram_range": (2, 3)}
        counts = call("TfidfVectorizer", min_df=2, max_features=20_000, sublinear_tf=True, **runs)
        split = build(counts).build_analyzer()
        found = Counter(term for text in sample for term in set(split(text)))
        if (n_terms := sum(count > 1 for count in found.values())) < 4:
            return False
        most = int(np.clip(self._n_rows // 20, 10, 300 if is_prose else 30))
        steps = [counts, self._reduced(min(20, n_terms // 4), min(most, n_terms // 2))]
        self._groups[f"text {label!r}"] = _Group("text", reading, steps, label)
        self._count(
            0, 2e-5 + float(np.mean([len(text) for text in sample])) * (3e-7 if is_prose else 2e-6)
        )
        return True

    def for_sparse(self, matrix: Any) -> Call:
        n_columns, most = matrix.shape[1], int(np.clip(_DENSE_CELLS // self._n_rows, 100, 2000))
        steps = [call("FunctionTransformer", Function("csr_array"))]
        self._count(0, 1e-6 * matrix.nnz / self._n_rows)
        if n_columns > most:
            filled = call(
                "SimpleImputer", strategy="constant", fill_value=0, keep_empty_features=True
            )
            few = 2 + self._n_rows // 10
            return chain([*steps, filled, self._reduced(min(50, few), min(most // 2, few))])
        self._count(n_columns, 5e-8 * n_columns)
        largest = np.abs(matrix.data[np.isfinite(matrix.data)]).max(initial=0)
        return chain([*steps, call("method", "toarray"), *_bounded([np.array([largest])])])

    def entries(self) -> list[tuple[str, Any, Any]]:
        """As `ColumnTransformer` takes them."""
        entries, names, reading_names = [], list[str](), dict[str, str]()
        for group in self._groups.values():
            names.append(group.name)
            name = group.name + (f"_{count}" if (count := names.count(group.name)) > 1 else "")
            branch = chain(group.steps + (_bounded(group.numbers) if group.numbers else []))
            if group.reading:
                label = _READING + reading_names.setdefault(repr(group.reading), name)
                reading = Variable(label, call("make_pipeline", *group.reading))
                branch = call("Pipeline", [("read", reading), ("encode", branch)])
            labels = group.labels if group.reading else Variable("NUMBERS", group.labels)
            entries.append((name, Variable(f"for_{name}", branch), labels))
        return entries

    def _reduced(self, n_components: int, n_best: int) -> Call:
        """A sparse matrix's main directions, beside the columns that say most of the target."""
        self._count(n_components + n_best, 1e-8 * n_best)
        test = Function("f_classif" if self._task.is_classification else "f_regression")
        best = chain([call("SelectKBest", test, k=n_best), call("method", "toarray")])
        main = call("TruncatedSVD", n_components=n_components, random_state=self._seed)
        return chain([call("make_union", main, best), call("MaxAbsScaler"), ROUNDED])

    def _join(self, name: str, reading: list[Any], steps: list[Any], label: Any) -> _Group:
        key = repr((name, reading, steps))
        group = self._groups.setdefault(key, _Group(name, reading, steps, []))
        group.labels.append(label)
        return group

    def _count(self, width: int, row_seconds: float) -> None:
        self.width += width
        self.row_seconds += row_seconds


def _pooling_rare(column: Category, values: ColumnValues) -> Call:
    """A step after which no category is so small that its mean would be a few rows' targets."""
    options: dict[str, Any] = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    if 0 < np.count_nonzero(np.asarray(values.codes) >= column.n_common) < COMMON_ROWS:
        options["max_categories"] = column.n_common  # the smallest common one joins the pool
    return call("OrdinalEncoder", min_frequency=COMMON_ROWS, **options)


def _short_of_outliers(values: np.ndarray) -> tuple[float, float] | None:
    """Round bounds, if a few rows have nearly all the variance: a scaler would give them away."""
    if len(values) < 2 * COMMON_ROWS:
        return None
    some = values[:: 1 + len(values) // _SAMPLED_NUMBERS]
    middle = float(np.quantile(some, 0.5, method="lower"))
    halves = np.abs(values / 2 - middle / 2)  # whole distances may overflow
    shares = np.square(halves / (halves.max() or 1))
    if not 0 < shares.sum() < COMMON_ROWS:
        return None
    shares = np.sort(shares)
    lone = np.flatnonzero(np.cumsum(shares)[-COMMON_ROWS:-1] < _DROWNED * shares[1 - COMMON_ROWS :])
    if not len(lone):
        return None
    others, outlier = np.sort(halves)[-COMMON_ROWS:][lone[0] :][:2].tolist()
    reach = math.ldexp(1, math.frexp(min(outlier, 8 * others or outlier))[1])
    middle = coarse(middle, some)
    return (middle - reach, middle + reach) if reach / 2 < halves.max() else None


def _bounded(columns: list[np.ndarray]) -> list[Any]:
    """Steps for numbers. An infinity or a lone outlier becomes a large, round number."""
    ranges = []
    for values in columns:
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        finite = values[np.isfinite(values)]
        own = _short_of_outliers(finite)
        if own is None and (math.isinf(low) or math.isinf(high)):
            low, high = coarse_range(finite) if len(finite) else (0.0, 0.0)
            margin = high / 2 - low / 2 or abs(high) or 1.0
            own = low - margin, high + margin
        ranges.append((*(own or (low, high)), own is not None))
    largest = float(np.nan_to_num(np.abs([each[:2] for each in ranges])).max()) or 1.0
    limit = 10.0 ** min(math.ceil(math.log10(largest)) + 3, 308)
    bounds: dict[str, Any] = {"a_min": -limit, "a_max": limit}
    if any(own for *_, own in ranges):  # a far bound would squash the other training values
        bounds["a_min"] = [low if own else -limit for low, _, own in ranges]
        bounds["a_max"] = [high if own else limit for _, high, own in ranges]
    shrink = [call("MaxAbsScaler")] if limit > 1e100 else []  # or their squares overflow
    return [_AS_NUMBERS, call("step", Function("np.clip"), **bounds), *shrink, _FILL_AND_SCALE]
