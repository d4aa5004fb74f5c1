"""A fitted preprocessor as a graph of a `Table`'s arrays.

The graph knows categories by their codes and terms by their hashes, so it holds no text.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from fitsmith.data.cells import Distinct
from fitsmith.data.columns import Category, Date
from fitsmith.data.graphs.categories import find
from fitsmith.data.graphs.dates import moment_parts
from fitsmith.data.numerals import to_numbers
from fitsmith.data.privacy import COMMON_ROWS, hashed, salt_of
from fitsmith.graph import Graph, SparseValue, Value, concatenate, where
from fitsmith.graph.sparse import sum_by
from fitsmith.learners.scikit_graphs import steps_of, transformed
from fitsmith.pipelines.terms import encodable, input_names
from fitsmith.pipelines.tidy import UNSEEN_CATEGORY
from fitsmith.pipelines.training import Training

_JULIAN_DATE_OF_1970 = 2_440_587.5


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
        width = self._training.tidier.schema.n_columns
        sparse = None if self._training.table.sparse is None else self._sparse_input(width)
        if fitted is None:
            features = self._numbers.for_each_row([0])
        elif sparse is None:
            branches = (each[1:] for each in fitted.transformers_ if each[0] != "remainder")
            features = concatenate([self._branch(*branch) for branch in branches])
        else:
            features = _of_sparse(steps_of(fitted), sparse, width)
        self._graph.output("output", features, ["rows", "features"])
        return self._graph.to_bytes()

    def _sparse_input(self, width: int) -> SparseValue:
        rows, columns = (self._graph.input(n, np.int64, ["cells"]) for n in ("rows", "columns"))
        values = self._graph.input("values", float, ["cells"])
        return SparseValue(rows, columns, values, self._numbers.length(), rows.like([width]))

    def _branch(self, fitted: Any, labels: Any) -> Value:
        steps, labels = steps_of(fitted), labels if isinstance(labels, list) else [labels]
        columns = [self._columns[label] for label in labels]
        functions = list(takewhile(lambda step: isinstance(step, FunctionTransformer), steps))
        first, *rest = steps[len(functions) :]
        if isinstance(first, TfidfVectorizer):
            return _reduced(rest, self._tf_idf(first, columns[0].name))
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

    def _tf_idf(self, vectorizer: Any, name: str) -> SparseValue:
        self.analyzers[name] = vectorizer.analyzer
        first, *others = input_names(name)
        terms = self._graph.input(first, object, [f"terms in {name}"])
        cells = [self._graph.input(each, np.int64, [f"cells in {name}"]) for each in others]
        known = list(map(encodable, vectorizer.get_feature_names_out()))
        salt, width, height = salt_of(known), len(known), self._numbers.length()
        hashes = {hashed(term, salt): at for at, term in enumerate(known)}
        cells[1] = find(terms, hashes, salt, -1)[cells[1]]
        rows, columns, counts = (each.op("Compress", cells[1] >= 0) for each in cells)
        rarity = self._graph.constant(vectorizer.idf_)[columns]
        weights = (counts.astype(float).op("Log") + 1) * rarity
        lengths = sum_by(rows, (weights * weights)[:, None], height)[:, 0].op("Sqrt")
        return SparseValue(rows, columns, weights / lengths[rows], height, rows.like([width]))


def _of_sparse(steps: list[Any], matrix: SparseValue, width: int) -> Value:
    for at, step in enumerate(steps):
        if isinstance(step, FeatureUnion):
            return _reduced(steps[at:], replace(matrix, values=matrix.values.fillna(0)))
    return _after(steps, matrix[:, range(width)])


def _reduced(steps: list[Any], matrix: SparseValue) -> Value:
    """A sparse matrix's main directions and best columns, and then the other steps."""
    (_, main), (_, best) = steps[0].transformer_list
    parts = [matrix @ main.components_.T, matrix[:, best[0].get_support(indices=True)]]
    return _after(steps[1:], concatenate(parts))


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
    moment = (days.fillna(0) * (86_400 * 10**6)).op("Round").astype(np.int64)
    seconds, parts = moment % (86_400 * 10**6) / 10**6, moment_parts(moment)
    parts |= {"hour": seconds / 3600, "minute": seconds / 60 % 60, "second": seconds % 60}
    parts["day_of_week"] = parts["weekday"]
    return where(days.isnan(), np.nan, concatenate([parts[each] for each in fields]).astype(float))
