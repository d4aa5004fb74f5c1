"""A fitted preprocessor as a graph of a `Table`'s arrays.

The graph knows categories by their codes and terms by their hashes, so it holds no text.
"""

from collections.abc import Iterable
from itertools import takewhile
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from fitsmith.data.cells import Distinct
from fitsmith.data.columns import Category, Date
from fitsmith.data.numerals import to_numbers
from fitsmith.data.privacy import COMMON_ROWS, HASHED, hashed, salt_of
from fitsmith.graph import Graph, Value, concatenate, where
from fitsmith.learners.scikit_graphs import steps_of, transformed
from fitsmith.pipelines.tidy import UNSEEN_CATEGORY
from fitsmith.pipelines.training import Training

_JULIAN_DATE_OF_1970 = 2_440_587.5
_HASH_SHIFT = 2**30
"""Joins two hashes of 32 bits into one that fits a signed 64-bit integer."""


class PreprocessorGraph:
    def __init__(self, training: Training, rows: np.ndarray) -> None:
        """`rows` are those that the preprocessor was fitted on."""
        self.analyzers: dict[str, str] = {}
        self.disclosures: list[str] = []
        schema, table = training.tidier.schema, training.table
        self._training, self._rows, self._graph = training, rows, Graph()
        self._numbers = self._graph.input("numbers", float, ["rows", table.numbers.shape[1]])
        self._codes = self._graph.input("categories", np.int64, ["rows", len(table.cardinalities)])
        self._columns: dict[Any, Any] = dict(
            zip(training.tidier.labels, schema.columns, strict=False)
        )
        self._code_places = {name: at for at, name in enumerate(schema.category_sources)}
        self._number_places: dict[str, list[int]] = {}
        for at, name in enumerate(schema.number_sources):
            self._number_places.setdefault(name, []).append(at)

    def of(self, fitted: Any) -> bytes:
        """`fitted` is None for the baseline, which has no preprocessor."""
        is_sparse = self._training.table.sparse is not None
        cells = self._cells() if is_sparse else ()
        if fitted is None:
            features = self._numbers.for_each_row([0])
        elif isinstance(fitted, ColumnTransformer):
            branches = (each[1:] for each in fitted.transformers_ if each[0] != "remainder")
            features = concatenate([self._branch(*branch) for branch in branches])
        else:
            features = self._sparse(steps_of(fitted), *cells)
        self._graph.output("output", features, ["rows", "features"])
        return self._graph.to_bytes()

    def _cells(self) -> tuple[Value, ...]:
        kinds = {"rows": np.int64, "columns": np.int64, "values": float}
        return tuple(self._graph.input(name, kind, ["cells"]) for name, kind in kinds.items())

    def _branch(self, fitted: Any, labels: Any) -> Value:
        steps, labels = steps_of(fitted), labels if isinstance(labels, list) else [labels]
        columns = [self._columns[label] for label in labels]
        functions = list(takewhile(lambda step: isinstance(step, FunctionTransformer), steps))
        first, *rest = steps[len(functions) :]
        if isinstance(first, TfidfVectorizer):
            return self._reduced(rest, *self._tf_idf(first, columns[0].name))
        if isinstance(first, OneHotEncoder):
            return self._one_hot(first, _applied(functions, self._every_category(labels)), columns)
        if isinstance(first, OrdinalEncoder | TargetEncoder):
            return self._encoded(steps, _applied(steps, self._every_category(labels)), columns)
        x = self._numbers[:, [at for c in columns for at in self._number_places[c.name]]]
        if isinstance(columns[0], Date):
            getters = [step.func for step in functions if isinstance(step.func, attrgetter)]
            days = x[:, :1]
            fields = getters[0].__reduce__()[1] if getters else ()
            x = _date_fields(days, fields) if fields else days + _JULIAN_DATE_OF_1970
        elif isinstance(columns[0], Category):
            x = x * self._by_category(columns, list(map(_factors_to_pandas, columns)))
        return _after(steps, x)

    def _every_category(self, labels: list[Any]) -> pd.DataFrame:
        """Row 0 is an unseen category, and the known ones follow in the order of their codes."""
        names = {label: [UNSEEN_CATEGORY, *self._columns[label].categories] for label in labels}
        length = max(map(len, names.values()))
        padded = {k: own + own[:1] * (length - len(own)) for k, own in names.items()}
        return pd.DataFrame(padded, dtype=object)

    def _by_category(self, columns: list[Category], tables: list[np.ndarray]) -> Value:
        """Looks each column up in its table, whose rows are those of `_every_category`."""
        tables = [t[: 1 + len(c.categories)] for c, t in zip(columns, tables, strict=True)]
        starts = np.cumsum([1, *map(len, tables[:-1])])
        codes = self._codes[:, [self._code_places[column.name] for column in columns]]
        return self._graph.constant(np.concatenate(tables))[codes + starts]

    def _one_hot(self, encoder: Any, names: Any, columns: list[Category]) -> Value:
        tables, widths = [], []
        for at, known in enumerate(encoder.categories_):
            rare = encoder.infrequent_categories_[at]
            is_rare = pd.Index(known).isin([] if rare is None else rare)
            places = np.where(is_rare, (~is_rare).sum(), np.cumsum(~is_rare) - 1)
            found = pd.Index(known).get_indexer(np.asarray(names)[:, at])
            tables.append(np.where(found < 0, -1, places[found]))
            widths.append(places.max() + 1)
        repeated = self._by_category(columns, tables)[:, np.repeat(range(len(widths)), widths)]
        return repeated.equals(np.concatenate(list(map(np.arange, widths)))).astype(float)

    def _encoded(self, steps: list[Any], values: np.ndarray, columns: list[Category]) -> Value:
        """Ranks or target means, of which each column has the same number."""
        tables = np.hsplit(values, len(columns))
        if any(isinstance(step, TargetEncoder) for step in steps):
            pools = any(isinstance(step, OrdinalEncoder) for step in steps)
            for column, table in zip(columns, tables, strict=True):
                self._protect_means(column, table, pools)
        return self._by_category(columns, tables).reshape(0, values.shape[1])

    def _protect_means(self, column: Category, means: np.ndarray, pools: bool) -> None:
        codes = self._training.table.categories[self._rows, self._code_places[column.name]]
        counts = np.bincount(codes + 1, minlength=len(means))
        is_rare = (counts > 0) & (counts < COMMON_ROWS)
        if not pools and (counts == 1).any():  # as up to file format 3
            self.disclosures.append(f"the targets of single rows, as means for {column.name!r}")
        elif pools and is_rare.any():
            # A sample of the rows may leave the pool of rare categories smaller than was planned.
            pool = (means == means[is_rare.argmax()]).all(axis=1)
            if counts[pool].sum() < COMMON_ROWS:
                means[pool] = means[0]

    def _tf_idf(self, vectorizer: Any, name: str) -> tuple[Value, Value, Value]:
        """The row, column and value of each cell that is not zero."""
        self.analyzers[name] = vectorizer.analyzer
        rows = self._graph.input(f"rows of {name}", np.int64, [f"occurrences in {name}"])
        terms = self._graph.input(f"terms of {name}", object, [f"occurrences in {name}"])
        known = [t.encode(errors="replace").decode() for t in vectorizer.get_feature_names_out()]
        salt, width = salt_of(known), len(known)
        high, low = (
            terms.op("com.microsoft.MurmurHash3", seed=seed, dtype=np.uint32).astype(np.int64)
            for seed in (salt, salt + 1)
        )
        pairs = (divmod(int(hashed(term, salt).removeprefix(HASHED), 16), 2**32) for term in known)
        columns = (high * _HASH_SHIFT + low).index_in([a * _HASH_SHIFT + b for a, b in pairs])
        occurrences = (rows * width + columns).op("Compress", columns >= 0, axis=0)
        cells, _, _, counts = self._graph.ops("Unique", occurrences, dtypes=[np.int64] * 4)
        rows, columns = cells / width, cells.op("Mod", np.int64(width))
        weights = (counts.astype(float).op("Log") + 1) * self._numbers.like(vectorizer.idf_)[
            columns
        ]
        squares = self._scattered(1, rows, weights * weights)[:, 0]
        return rows, columns, weights / squares.op("Sqrt")[rows]

    def _sparse(self, steps: list[Any], rows: Value, columns: Value, values: Value) -> Value:
        if isinstance(steps[-2], FeatureUnion):
            return self._reduced(steps[-2:], rows, columns, values.fillna(0))
        width = self._training.tidier.schema.n_columns
        return _after(steps, self._scattered(width, rows * width + columns, values))

    def _reduced(self, steps: list[Any], rows: Value, columns: Value, values: Value) -> Value:
        """A sparse matrix's main directions and best columns, and then the other steps."""
        (_, main), (_, best) = steps[0].transformer_list
        count, is_kept = len(main.components_), best[0].get_support()
        terms = values.like(main.components_.T)[columns] * values[:, None]
        places = (rows * count)[:, None] + np.arange(count)
        directions = self._scattered(count, places.reshape(-1), terms.reshape(-1))
        kept = int(is_kept.sum())  # the others go to one more column, which is dropped
        places = (
            rows * (kept + 1) + rows.like(np.where(is_kept, is_kept.cumsum() - 1, kept))[columns]
        )
        selected = self._scattered(kept + 1, places, values)[:, :kept]
        return _after(steps[1:], concatenate([directions, selected]))

    def _scattered(self, width: int, places: Value, values: Value) -> Value:
        """A matrix of this width, with the values summed at their places in its flat form."""
        zeros = self._numbers.for_each_row(np.zeros(width)).reshape(-1)
        return zeros.op("ScatterElements", places, values, reduction="add").reshape(-1, width)


def _applied(steps: list[Any], data: Any) -> Any:
    for step in steps:
        data = step.transform(data)
    return data


def _after(steps: list[Any], x: Value) -> Value:
    for step in steps:
        x = transformed(step, x)
    return x


def _factors_to_pandas(column: Category) -> np.ndarray:
    """From the number in each category to the one that pandas reads, as it must from "1,5"."""
    cells = Distinct(np.arange(len(column.categories)), column.categories)
    ours = np.array(to_numbers(cells, column.decimal), float)
    theirs = pd.to_numeric(pd.Series(column.categories, dtype=object), errors="coerce").to_numpy(
        float
    )
    return np.append(1, np.where(np.isclose(ours, theirs, 1e-12, 0, True), 1, theirs / ours))


def _date_fields(days: Value, fields: Iterable[str]) -> Value:
    """Those that pandas has, from days since 1970."""

    def floor(x: Value) -> Value:
        return x.op("Floor")

    seconds = floor((days * 86_400e6).op("Round") / 1e6)
    day = floor(seconds / 86_400)
    clock = seconds - 86_400 * day
    count = day + 719_468  # since March of the year 0
    century = floor((4 * count + 3) / 146_097)
    in_century = count - floor(146_097 * century / 4)
    years = floor((4 * in_century + 3) / 1461)
    since_march = in_century - floor(1461 * years / 4)
    month = floor((5 * since_march + 2) / 153)
    year = 100 * century + years
    leaps = where(years.equals(0), century, years) / 4
    parts = {
        "year": year + (month >= 10),
        "month": where(month >= 10, month - 9, month + 3),
        "day": since_march - floor((153 * month + 2) / 5) + 1,
        "day_of_week": day + 3 - 7 * floor((day + 3) / 7),
        "day_of_year": where(
            month >= 10, since_march - 305, since_march + 60 + leaps.equals(floor(leaps))
        ),
        "hour": floor(clock / 3600),
        "minute": floor(clock / 60) - 60 * floor(clock / 3600),
        "second": clock - 60 * floor(clock / 60),
    }
    return concatenate([parts[field] for field in fields])
