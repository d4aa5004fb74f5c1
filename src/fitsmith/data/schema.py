"""How a table's columns are read: decided once, at fitting, and kept with the model."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fitsmith.data.cells import Cells, Distinct, all_missing, has_missing, to_cells
from fitsmith.data.columns import (
    KINDS,
    Blocks,
    Category,
    Column,
    Ignored,
    Image,
    Number,
    Vector,
)
from fitsmith.data.conventions import DATE_ORDERS, Conventions
from fitsmith.data.drift import MIN_ROWS, Profile, profile_columns, warn_of_drift
from fitsmith.data.images.cells import distinct_images
from fitsmith.data.inference import Inference, stays_ignored
from fitsmith.data.inputs import Input, name_of
from fitsmith.data.missing_codes import missing_code_notices
from fitsmith.data.privacy import without_values
from fitsmith.data.records import parents_of
from fitsmith.data.table import ColumnValues, Table
from fitsmith.data.words import find_column, listing, loosely, nearest_hint, require_column, tell
from fitsmith.runtime import count_slots

MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 2**24
_FEW_RECORDS = 20
_CHECKED_COLUMNS = 2000
"""The most that are checked for codes and drift, so that a very wide table stays quick."""
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    """One for each input column, or none for a sparse matrix."""
    n_columns: int
    named: bool = False
    conventions: Conventions = field(default_factory=Conventions)
    notices: list[str] = field(default_factory=list)
    optional: list[str] = field(default_factory=list)
    """Keys that a record may leave out, as the training records did."""
    profiles: dict[str, Profile] = field(default_factory=dict)
    """By column name: what new data is compared with."""
    image_encoder: dict[str, Any] | None = field(default=None, repr=False)
    """A new schema has none, and needs `with_images` or `without_images` if it has any images."""
    find_images: Callable[[str, Cells], Distinct] | None = field(default=None, repr=False)
    """Takes the place of `distinct_images`, where cells must never be taken for paths."""

    @classmethod
    def infer_and_read(
        cls,
        X: Any,
        column_types: Mapping[Any, str] | None = None,
        max_bytes: float = np.inf,
        like: "Schema | None" = None,
        n_jobs: int | None = 1,
    ) -> tuple["Schema", Table]:
        """Decide how to read X, and read it. `column_types` maps names or positions to types.

        With `like`, X has been `aligned` to it, and each column keeps its kind and its units.
        """
        source = Input(X)
        if not source.is_one_float64_array:
            source.check_copy(max_bytes)
        schema, cells = like._again(source) if like else cls._infer(source, column_types)
        if not schema._reads_in_place(source):
            elements = sum(c.n_numbers for c in schema.columns if isinstance(c, Vector))
            source.check_copy(max_bytes, elements)
        table = schema._table(source, zip(schema.columns, cells, strict=True), n_jobs)
        checked = list(islice(schema.values_by_column(table), _CHECKED_COLUMNS))
        numbers = {c.name: values.numbers[:, 0] for c, values in checked if isinstance(c, Number)}
        notices = schema.notices + missing_code_notices(numbers)
        return replace(schema, notices=notices, profiles=profile_columns(checked)), table

    @classmethod
    def _infer(cls, source: Input, column_types: Any) -> tuple["Schema", list[Cells]]:
        check_width(source.n_columns, MAX_SPARSE_COLUMNS if source.is_sparse else MAX_COLUMNS)
        if source.is_sparse:
            if column_types:
                raise ValueError("column_types cannot be used on a sparse matrix: it is numbers.")
            return cls([], source.n_columns), []
        names = source.names or [f"x{position}" for position in range(source.n_columns)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"More than one column is named {listing(repeated)}. Rename or drop the duplicates."
            )
        types = _types_by_position(column_types, names)
        table: list[Cells] = []
        for position, (name, column) in enumerate(zip(names, source.columns(), strict=True)):
            is_ignored = position in types and types[position][0] == "ignored"
            with _blaming(name):
                table.append(np.empty(0) if is_ignored else to_cells(column))
        inference = Inference(table, source)
        columns = [
            inference.column(name, table[position], *types.get(position, (None, None)))
            for position, name in enumerate(names)
        ]
        named = source.names is not None
        optional = [
            name
            for name, cells in zip(names, table, strict=True)
            if source.conventions.omits_keys and has_missing(cells)
        ]
        schema = cls(columns, len(columns), named, source.conventions, inference.notices, optional)
        return schema, table

    def _again(self, source: Input) -> tuple["Schema", list[Cells]]:
        columns = source.columns() if self.columns else []
        table: list[Cells] = []
        for column, cells in zip(self.columns, columns, strict=True):
            with _blaming(column.name):
                table.append(np.empty(0) if stays_ignored(column) else to_cells(cells))
        inference = Inference(table, source)
        columns = list(map(inference.again, self.columns, table))
        return replace(self, columns=columns, notices=inference.notices), table

    def aligned(self, X: Any, owner: str) -> Any:
        """X with the fitted columns, in their order. One that is not needed may be absent."""
        source = Input(X := self.as_rows(X))
        if self.named and source.names != self.names:
            source = source.with_fields(self.used_names)
        places = {column.name: at for column, at in self._positions(source, owner)}
        if not self.columns:
            return _to_sparse(source)
        if source.names == self.names and not source.is_sparse:
            return X if source.n_columns == Input(X).n_columns else source.data
        given = [*source.columns(), np.full(source.n_rows, np.nan)]
        own = source.names if self.named and source.names else [c.name for c in self.columns]
        places = {name: at for at, name in enumerate(own)} | places
        chosen = (given[places.get(column.name, -1)] for column in self.columns)
        series = (
            each.to_pandas() if hasattr(each, "to_pandas") else pd.Series(each) for each in chosen
        )
        frame = pd.concat(
            [each.reset_index(drop=True) for each in series], axis=1, ignore_index=True
        )
        frame.attrs = getattr(source.data, "attrs", {})
        return frame.set_axis(self.names or frame.columns, axis=1)

    def read(self, X: Any, owner: str = "fitsmith", n_jobs: int | None = 1) -> Table:
        """Turn X into arrays. `owner` is the name under which a wrong width is reported.

        Only images are read on `n_jobs` threads.
        """
        source = Input(self.as_rows(X))
        if self.named and source.names != self.names:
            source = source.with_fields(self.used_names)
        positions = self._positions(source, owner)
        vectors = {at for column, at in positions if type(column) in (Vector, Image)}
        numeric = {at for column, at in positions if type(column) is Number}
        columns = source.columns_to_read(vectors, numeric) if positions else []
        columns = [*columns, all_missing(source.n_rows)]
        table = self._table(source, ((c, to_cells(columns[at])) for c, at in positions), n_jobs)
        # Of a file that comes in parts, the first shows whether it is like the training data.
        if source.n_rows >= MIN_ROWS and not source.rows_before:
            for (column, values), (_, at) in zip(
                self.values_by_column(table), positions, strict=True
            ):
                if at >= 0 and (profile := self.profiles.get(column.name)):
                    warn_of_drift(column, profile, values, columns[at])
        return table

    def values_by_column(self, table: Table) -> Iterator[tuple[Column, ColumnValues]]:
        """Each column that is not ignored, with its part of a table that this schema read."""
        codes, texts, start = iter(table.categories.T), iter(table.texts.T), 0
        images = iter(() if table.images is None else table.images.swapaxes(0, 1))
        for column in self.columns:
            if isinstance(column, Image):
                if (own := next(images, None)) is not None:
                    yield column, ColumnValues(table.numbers[:, :0], None, None, own)
            elif not isinstance(column, Ignored):
                numbers = table.numbers[:, start : (start := start + column.n_numbers)]
                own_codes = next(codes) if isinstance(column, Category) else None
                own_texts = next(texts) if column.has_text else None
                yield column, ColumnValues(numbers, own_codes, own_texts)

    def images_of(self, X: Any) -> dict[Image, Distinct]:
        """The different images in each such column of the table that this was inferred from."""
        source = Input(X)
        return {
            column: distinct_images(to_cells(cells), source.folder)
            for column, cells in zip(self.columns, source.columns(), strict=True)
            if isinstance(column, Image)
        }

    def with_images(
        self, table: Table, encoder: dict[str, Any], vectors: dict[Image, np.ndarray]
    ) -> tuple["Schema", Table]:
        """With these columns in place of those of their names, and the table with their vectors."""
        sized = {column.name: column for column in vectors}
        columns = [sized.get(column.name, column) for column in self.columns]
        schema = replace(self, columns=columns, image_encoder=encoder)
        table = replace(table, images=np.stack(list(vectors.values()), axis=1))
        own = (pair for pair in schema.values_by_column(table) if pair[0].name in sized)
        schema = replace(schema, profiles=self.profiles | profile_columns(own))
        constant = (c.name for c, v in vectors.items() if (v.view("i4") == v[0].view("i4")).all())
        return schema.ignoring(table, dict.fromkeys(constant, "constant"))

    def without_images(self, table: Table, cause: str) -> tuple["Schema", Table]:
        notice = f"The images in {listing(self.image_sources, 5)} are not used: {cause}."
        told = replace(self, notices=[*self.notices, notice])
        return told.ignoring(table, dict.fromkeys(self.image_sources, "images that are not used"))

    def as_rows(self, X: Any) -> Any:
        """The fitted names tell one row from what would otherwise be taken for columns."""
        if isinstance(X, pd.Series) and X.index.isin(self.names or []).any():
            return X.to_frame().T
        if isinstance(X, dict) and (parents := parents_of(names := self.names or [])):
            nesting = (key for key in parents.difference(names) if isinstance(X.get(key), Mapping))
            return [X] if any(nesting) else X
        return X

    def _table(
        self, source: Input, columns: Iterable[tuple[Column, Cells]], n_jobs: int | None
    ) -> Table:
        stated, images = source.conventions, []
        blocks = Blocks(source.rows_before, stated.date_order)
        # Where the new data says nothing new, each column keeps its own convention.
        if stated.decimal == (self.conventions.decimal or "."):
            stated = replace(stated, decimal=None)
        if stated.date_order and stated.date_order == self.conventions.date_order:
            stated = replace(stated, date_order=None)
        for column, cells in columns:
            column.read(cells, blocks, stated)
            if isinstance(column, Image) and self.image_encoder:
                find = self.find_images or (lambda _, own: distinct_images(own, source.folder))
                images.append((column, find(column.name, cells)))
        return Table(
            np.asarray(source.data)
            if self._reads_in_place(source)
            else _stack(blocks.numbers, source.n_rows, float),
            _stack(blocks.categories, source.n_rows, np.int32),
            tuple(
                len(column.categories) for column in self.columns if isinstance(column, Category)
            ),
            _stack(blocks.texts, source.n_rows, object),
            None if self.columns else _to_sparse(source),
            self._embedded(images, source.rows_before, n_jobs),
        )

    def _embedded(
        self, images: list[tuple[Image, Distinct]], rows_before: int, n_jobs: int | None
    ) -> np.ndarray | None:
        if not self.image_encoder:
            return None
        columns = []
        for column, cells in images:
            threads = min(count_slots(n_jobs), len(cells.values))
            vectors, problems = column.embed(cells, self.image_encoder, threads)
            for message in column.unreadable(cells, problems, rows_before):
                tell(message)
            columns.append(vectors)
        return np.stack(columns, axis=1)

    def _reads_in_place(self, source: Input) -> bool:
        return (
            source.is_one_float64_array
            and source.names == self.names
            and {column.kind for column in self.columns} == {Number.kind}
        )

    def _positions(self, source: Input, owner: str) -> list[tuple[Column, int]]:
        """Where each column that matters stands in the new data, or -1 for an optional key."""
        used = [(c, i) for i, c in enumerate(self.columns) if not isinstance(c, Ignored)]
        names = source.names
        if names is None or not self.named:
            if source.n_columns != self.n_columns:
                raise ValueError(
                    f"X has {source.n_columns} features, but {owner} is expecting "
                    f"{self.n_columns} features as input."
                )
            if names and set(names) == set(map(str, range(self.n_columns))):
                return [(column, names.index(str(position))) for column, position in used]
            return used
        if names == self.names:
            return used
        found = self.locate(names)
        if absent := [column.name for column, position in found if position < 0]:
            self._check_absent(absent, source)
        return found

    def _check_absent(self, absent: list[str], source: Input) -> None:
        spare = set(source.names or []).difference(self.names or [])
        may_lack = set(self.optional if source.conventions.omits_keys is not None else ())
        # A key that is like an absent one is more likely its misspelling. Not so its parent.
        parents = set(map(loosely, parents_of(absent)))
        strangers = [name for name in spare if loosely(name) not in parents]
        if missing := [n for n in absent if n not in may_lack or nearest_hint(n, strangers)]:
            hint = nearest_hint(missing[0], strangers)
            raise ValueError(
                f"The data lacks columns that the model was fitted on: {listing(missing, 8)}.{hint}"
            )
        if source.n_rows > _FEW_RECORDS:
            tell(f"No record has {listing(absent)}, which counts as missing.")

    def locate(self, names: list[str]) -> list[tuple[Column, int]]:
        """Each column that is not ignored, with its position in `names` or else -1."""
        counts = Counter(names)
        exact = {name: position for position, name in enumerate(names) if counts[name] == 1}
        fitted = {column.name for column in self.columns}
        # A name that is exactly one fitted column's is never a misspelling of another's.
        spare = [p for p, name in enumerate(names) if name not in fitted or counts[name] > 1]
        spare_names = [names[position] for position in spare]

        def position(name: str) -> int:
            if name in exact:
                return exact[name]
            among_spare = find_column(name, spare_names)
            return -1 if among_spare is None else spare[among_spare]

        return [(c, position(c.name)) for c in self.columns if not isinstance(c, Ignored)]

    @property
    def names(self) -> list[str] | None:
        return [column.name for column in self.columns] if self.named else None

    @property
    def number_sources(self) -> list[str]:
        """The name of the input column behind each column of `Table.numbers`."""
        return [column.name for column in self.columns for _ in range(column.n_numbers)]

    @property
    def category_sources(self) -> list[str]:
        """The name of the input column behind each column of `Table.categories`."""
        return [column.name for column in self.columns if isinstance(column, Category)]

    @property
    def text_sources(self) -> list[str]:
        """The name of the input column behind each column of `Table.texts`."""
        return [column.name for column in self.columns if column.has_text]

    @property
    def image_sources(self) -> list[str]:
        """The name of the input column behind each column of `Table.images`."""
        return [column.name for column in self.columns if isinstance(column, Image)]

    @property
    def used_names(self) -> list[str]:
        """The columns that a model may rely on."""
        return [column.name for column in self.columns if not isinstance(column, Ignored)]

    def ignoring(self, table: Table, reasons: dict[str, str]) -> tuple["Schema", Table]:
        """This schema and a table that it read, without the columns that `reasons` names."""
        if not reasons:
            return self, table
        sources = self.number_sources, self.category_sources, self.text_sources, self.image_sources
        numbers, categories, texts, images = (
            np.array([name not in reasons for name in own], dtype=bool) for own in sources
        )
        encoder = self.image_encoder if images.any() else None
        kept = [Ignored(c.name, reasons[c.name]) if c.name in reasons else c for c in self.columns]
        profiles = {name: each for name, each in self.profiles.items() if name not in reasons}
        return replace(self, columns=kept, profiles=profiles, image_encoder=encoder), Table(
            table.numbers[:, numbers],
            table.categories[:, categories],
            tuple(compress(table.cardinalities, categories)),
            table.texts[:, texts],
            images=table.images[:, images] if encoder and table.images is not None else None,
        )

    def private(self) -> "Schema":
        """A schema that reads all data as this one does, and holds no rare value in the clear."""
        names = {column.name for column in self.columns}
        return replace(
            self,
            columns=[column.private() for column in self.columns],
            notices=without_values(self.notices, names),
        )

    def describe(self) -> list[tuple[str, str, str]]:
        """A row of (column, kind, detail) for each input column."""
        if not self.columns:
            return [(f"x0 to x{self.n_columns - 1}", Number.kind, "sparse")]
        return [(column.name, column.kind, column.detail()) for column in self.columns]


def check_width(n_columns: int, limit: int = MAX_COLUMNS) -> None:
    if n_columns > limit:
        raise ValueError(
            f"The table has {n_columns:,} columns, and the limit is {limit:,}. "
            "Check that rows and columns are not swapped, or select fewer columns."
        )


def column_position(key: Any, names: list[str], parameter: str, role: str) -> int:
    """Of a column that a parameter gives by name or position. A name wins over a position."""
    if not isinstance(key, Integral) or str(key) in names:
        return require_column(name_of(key), names, role)
    if not 0 <= int(key) < len(names):
        raise ValueError(f"{parameter} has position {key}, but X has {len(names)} columns.")
    return int(key)


def _types_by_position(column_types: Any, names: list[str]) -> dict[int, tuple[str, str | None]]:
    if column_types is None:
        return {}
    if not isinstance(column_types, Mapping):
        raise ValueError(
            f"column_types must be a dict such as {{'zip': 'category'}}, not {column_types!r}."
        )
    types = {}
    for key, spec in column_types.items():
        position = column_position(key, names, "column_types", f"the type {spec}")
        types[position] = _parse_type(spec, names[position])
    return types


def _parse_type(spec: Any, name: str) -> tuple[str, str | None]:
    """Split a type such as "date:dmy" into the kind and its option."""
    kind, _, option = str(spec).partition(":")
    if kind in KINDS and not option:
        return kind, None
    if kind == "number" and option in _MARKS:
        return kind, _MARKS[option]
    if kind == "date" and (option in DATE_ORDERS or "%" in option):
        return kind, option
    raise ValueError(
        f"The type of column {name!r} must be one of {', '.join(KINDS)}, number:point, "
        f"number:comma, date:dmy, date:mdy, date:ymd or date:FORMAT, not {spec!r}."
    )


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Column {name!r}: {error}") from error


def _to_sparse(source: Input) -> csr_array:
    data = source.data if source.is_sparse else np.asarray(source.data, dtype=np.float64)
    if data.dtype.kind == "c":
        raise ValueError("Complex data not supported in a sparse matrix.")
    matrix = csr_array(data, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if max(matrix.nnz, *matrix.shape) < 2**31:  # most learners take no 64-bit indices
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def _stack(columns: list[np.ndarray], n_rows: int, dtype: Any) -> np.ndarray:
    return np.array(columns, dtype=dtype).reshape(len(columns), n_rows).T
