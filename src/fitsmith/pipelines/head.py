"""The steps that every candidate starts with: from the user's columns to a matrix of numbers."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Category, Ignored
from fitsmith.data.words import listing
from fitsmith.learners.activation import count_outputs
from fitsmith.pipelines.expressions import Call, Function, Labelled, build, call, chain
from fitsmith.pipelines.readers import TO_NUMERIC, Reader, find_reader, open_frame
from fitsmith.pipelines.tidy import Form, Tidier, ignoring, stored_columns

_ONE_HOT_COLUMNS = 300
_MOST_TARGET_MEANS = 12
_FEWEST_ROWS_FOR_MEANS = 50
_SAMPLED_TEXTS = 300
_DENSE_CELLS = 20_000_000
# A fixed order in memory fixes the order of sums, so that any input gives the very same fit.
_AS_NUMBERS = Labelled(
    "as_numbers",
    call(
        "step", Function("check_array"), dtype=Function("float"), order="C", ensure_all_finite=False
    ),
)
_FILL_AND_SCALE = Labelled(
    "fill_and_scale",
    chain(
        [
            call("SimpleImputer", add_indicator=True, keep_empty_features=True),
            call("StandardScaler"),
        ]
    ),
)


@dataclass
class Head:
    tidier: Tidier
    steps: list[tuple[str, Any]] = field(default_factory=list)
    """Empty if no column is of use."""
    width: int = 0
    """About how many columns come out."""
    row_seconds: float = 0.0
    """About what a row costs."""
    notices: list[str] = field(default_factory=list)


def design_head(
    X: Any, schema: Schema, table: Table, n_classes: int, seed: int
) -> tuple[Head, Table]:
    """The head, and the table with only the columns that it takes: a model file will hold those."""
    # scikit-learn imports its dataframe support on first use: better here than in each worker.
    FunctionTransformer().fit(pd.DataFrame([[0.0]], columns=["x"]))
    designer = _Designer(len(table), n_classes, seed)
    if table.sparse is not None:
        steps = [("columns", Labelled("columns", designer.for_sparse(table.sparse)))]
        return Head(Tidier(schema, []), steps, designer.width, designer.row_seconds), table
    raw, opening = open_frame(X)
    stored = list(stored_columns(schema, table))
    readers = [find_reader(c, stored[at], raw, at) for at, c in enumerate(schema.columns)]
    labels = Tidier(schema, []).labels
    most_levels = int(np.clip(_ONE_HOT_COLUMNS // max(len(table.cardinalities), 1), 3, 25))
    unread: dict[str, str] = {}
    wordless: dict[str, str] = {}
    for label, column, held, reader in zip(labels, schema.columns, stored, readers, strict=True):
        if reader.form in ("date", "serial"):
            designer.add_date(label, reader)
        elif reader.form == "words":
            if isinstance(column, Category):
                designer.add_category(label, reader, column, most_levels)
            has_terms = held.text is not None and designer.add_text(label, reader, held.text)
            if not has_terms and not isinstance(column, Category):
                wordless[column.name] = "a text in which too few words recur"
        elif reader.form != "unused":
            designer.add_number(label, reader, held.number)
        elif not isinstance(column, Ignored):
            unread[column.name] = f"a {column.kind} that pandas cannot read"
    schema, table = ignoring(schema, table, unread | wordless)
    forms: list[Form] = [
        "unused" if isinstance(column, Ignored) else reader.form
        for column, reader in zip(schema.columns, readers, strict=True)
    ]
    tidier = Tidier(schema, forms)
    head = Head(tidier, [], designer.width, designer.row_seconds)
    if entries := designer.entries():
        if opening and (schema.named or tidier.numbers_and_others()[1]):
            head.steps.append(("frame", chain(opening)))
        head.steps.append(("columns", Labelled("columns", call("ColumnTransformer", entries))))
    if unread:
        head.notices.append(
            f"Left out {listing(list(unread), 5)}: a plain pipeline cannot read values written in "
            "that way. Convert them to numbers or dates first."
        )
    return head, table


@dataclass
class _Group:
    """Columns that go through the same steps."""

    name: str
    steps: list[Any]
    labels: Any
    numbers: list[np.ndarray] = field(default_factory=list)


class _Designer:
    def __init__(self, n_rows: int, n_classes: int, seed: int) -> None:
        self.width, self.row_seconds = 0, 0.0
        self._n_rows, self._n_classes, self._seed = n_rows, n_classes, seed
        self._groups: dict[str, _Group] = {}

    def add_number(self, label: Any, reader: Reader, values: Any) -> None:
        self._join("numbers", reader.steps, label).numbers.append(values)
        self._count(1, 2e-6 if reader.steps else 5e-8)

    def add_date(self, label: Any, reader: Reader) -> None:
        steps = [*reader.steps, _FILL_AND_SCALE]
        self._groups[repr(label)] = _Group("date", steps, label)
        self._count(6, 1e-6)

    def add_category(self, label: Any, reader: Reader, column: Category, most_levels: int) -> None:
        one_hot = call(
            "OneHotEncoder",
            max_categories=most_levels,
            handle_unknown="ignore",
            sparse_output=False,
        )
        self._join("categories", [*reader.steps, one_hot], label)
        self._count(min(len(column.levels), most_levels), 1.5e-6)
        means_suit = (
            self._n_classes <= _MOST_TARGET_MEANS and self._n_rows >= _FEWEST_ROWS_FOR_MEANS
        )
        if len(column.levels) > most_levels and means_suit:
            folds = call("KFold", 5, shuffle=True, random_state=self._seed)
            kind = {} if self._n_classes else {"target_type": "continuous"}
            means = [call("TargetEncoder", cv=folds, **kind), call("StandardScaler")]
            self._join("target_means", [*reader.steps, *means], label)
            self._count(count_outputs(self._n_classes), 2e-6)
        if column.also == "number":
            self._join("codes", [*reader.steps, TO_NUMERIC, _AS_NUMBERS, _FILL_AND_SCALE], label)
            self._count(1, 2e-6)
        elif column.also == "rank":
            ranking = list(
                dict.fromkeys(reader.read(pd.Series(column.ranking, dtype=object))[:, 0])
            )
            unknown = {"handle_unknown": "use_encoded_value", "unknown_value": math.nan}
            ranks = call("OrdinalEncoder", categories=[ranking], **unknown)
            self._groups[repr(label)] = _Group(
                "rank", [*reader.steps, ranks, _FILL_AND_SCALE], [label]
            )
            self._count(1, 1.5e-6)

    def add_text(self, label: Any, reader: Reader, texts: np.ndarray) -> bool:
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
        steps = [
            *reader.steps,
            counts,
            self._reduced(min(20, n_terms // 4), min(most, n_terms // 2)),
        ]
        self._groups[f"text {label!r}"] = _Group("text", steps, label)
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
        entries, names = [], list[str]()
        for group in self._groups.values():
            names.append(group.name)
            name = group.name + (f"_{count}" if (count := names.count(group.name)) > 1 else "")
            is_plain = not group.steps
            steps = group.steps + (_bounded(group.numbers) if group.numbers else [])
            labels = Labelled("NUMBERS", group.labels) if is_plain else group.labels
            entries.append((name, Labelled(f"for_{name}", chain(steps)), labels))
        return entries

    def _reduced(self, n_components: int, n_best: int) -> Call:
        """A sparse matrix's main directions, beside the columns that say most of the target."""
        self._count(n_components + n_best, 1e-8 * n_best)
        test = Function("f_classif" if self._n_classes else "f_regression")
        best = chain([call("SelectKBest", test, k=n_best), call("method", "toarray")])
        main = call("TruncatedSVD", n_components=n_components, random_state=self._seed)
        return chain([call("make_union", main, best), call("MaxAbsScaler")])

    def _join(self, name: str, steps: list[Any], label: Any) -> _Group:
        group = self._groups.setdefault(repr((name, steps)), _Group(name, steps, []))
        group.labels.append(label)
        return group

    def _count(self, width: int, row_seconds: float) -> None:
        self.width += width
        self.row_seconds += row_seconds


def _bounded(columns: list[np.ndarray]) -> list[Any]:
    """Steps for numbers. An infinity becomes a large number with the same sign."""
    ranges, has_infinities = [], False
    for values in columns:
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        if is_infinite := math.isinf(low) or math.isinf(high):
            finite = values[np.isfinite(values)]
            low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
            margin = high / 2 - low / 2 or abs(high) or 1.0
            low, high = low - margin, high + margin
        has_infinities |= is_infinite
        ranges.append((low, high, is_infinite))
    largest = float(np.nan_to_num(np.abs([each[:2] for each in ranges])).max()) or 1.0
    limit = 10.0 ** min(math.ceil(math.log10(largest)) + 3, 308)
    bounds: dict[str, Any] = {"a_min": -limit, "a_max": limit}
    if has_infinities:  # among the training rows, a far bound would squash the other values
        bounds["a_min"] = [low if own else -limit for low, _, own in ranges]
        bounds["a_max"] = [high if own else limit for _, high, own in ranges]
    shrink = [call("MaxAbsScaler")] if limit > 1e100 else []  # or their squares overflow
    return [_AS_NUMBERS, call("step", Function("np.clip"), **bounds), *shrink, _FILL_AND_SCALE]
