"""A file in, a DataFrame out: the whole of it, or a part at a time."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
from python_calamine import CalamineError

from fitsmith.tables.columns import Date, Number
from fitsmith.tables.conventions import Conventions
from fitsmith.tables.dates import date_order as shown_order
from fitsmith.tables.files.delimited import find_separator, read_delimited
from fitsmith.tables.files.grid import Place, tidy
from fitsmith.tables.files.json_lines import read_json
from fitsmith.tables.files.numbers import convert_numbers
from fitsmith.tables.files.sheets import read_sheet
from fitsmith.tables.files.source import Source, open_source
from fitsmith.tables.inputs import ROWS_BEFORE
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import Schema, check_width
from fitsmith.tables.words import loosely

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_PART_BYTES = 2**25


def read_table(
    path: str | os.PathLike[str],
    *,
    like: Any = None,
    target: str | None = None,
    as_text: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, xlsx, Parquet or JSON Lines, compressed or not. "-" is standard input.

    Numbers are converted, however they are written. Dates and codes such as 007 stay text, which
    the estimators read. What was skipped is reported through `warnings`.

    like: a fitted model, to read the file as its training file was read, and to keep rows of
    empty cells, so that predictions line up with the file.
    target: the name of a column that must be there, which helps to find the header and the sheet.
    as_text: columns to leave as they are written.
    separator, decimal ("." or ","), date_order ("dmy", "mdy" or "ymd"), encoding, sheet: these
    settle what would otherwise be found from the file.
    """
    reader = _Reader(like, target, as_text, separator, decimal, date_order, encoding, sheet)
    (frame,) = reader.frames(path, math.inf)
    pa.default_memory_pool().release_unused()  # the cells as text took several times the room
    return frame


def read_parts(
    path: str | os.PathLike[str], *, part_bytes: int = _PART_BYTES, **options: Any
) -> Iterator[pd.DataFrame]:
    """The rows that `read_table` gives with these `options`, in frames of about `part_bytes`."""
    return _Reader(**options).frames(path, part_bytes)


@dataclass
class _Reader:
    like: Any = None
    target: str | None = None
    as_text: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    _rows: int = 0
    _shown: Conventions = field(default_factory=Conventions)
    """What the parts so far have shown, which settles the doubtful values of later ones."""
    _sums: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        Conventions(self.decimal, self.date_order)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"separator must be one character, such as ';', not {self.separator!r}."
            )
        self._schema: Schema | None = getattr(self.like, "schema_", self.like)
        if not isinstance(self._schema, Schema | None):
            raise ValueError(f"like must be a fitted model, not {self.like!r}.")
        self._fitted = self._schema.conventions if self._schema else Conventions()

    def frames(self, path: str | os.PathLike[str], part_bytes: float) -> Iterator[pd.DataFrame]:
        try:
            with open_source(path) as source:
                for frame in self._parts(source, part_bytes):
                    if not frame.empty:
                        yield self._marked(frame, source.encoding)
            if not self._rows:
                raise ValueError("it has no rows of data.")
        except (CalamineError, pa.ArrowException) as error:
            raise ValueError(
                f"Cannot read {path}: it is damaged or of another format ({error})."
            ) from error
        except ValueError as error:
            raise ValueError(f"Cannot read {path}: {error}") from error
        except RecursionError:
            raise ValueError(f"Cannot read {path}: its values are nested too deeply.") from None

    def _parts(self, source: Source, part_bytes: float) -> Iterator[pd.DataFrame]:
        if not source.start:
            raise ValueError("it is empty.")
        if source.suffix in (".parquet", ".pq") or source.start.startswith(b"PAR1"):
            return _read_parquet(source, part_bytes)
        return map(self._with_numbers, self._as_written(source, part_bytes))

    def _as_written(self, source: Source, part_bytes: float) -> Iterator[pd.DataFrame]:
        names = (self._schema and self._schema.names) or []
        wanted, keep_empty = [*names, self.target] if self.target else names, bool(self._schema)
        if source.suffix in _SPREADSHEETS or source.start.startswith(b"PK\3\4"):
            yield tidy(*read_sheet(source.seekable(), self.sheet, wanted), keep_empty, Place())
            return
        texts = source.texts(self.encoding, self._fitted.encoding)
        start = next(texts)
        if source.suffix in _JSON or start.startswith('{"'):
            for frame in read_json(start, texts, wanted if math.isfinite(part_bytes) else None):
                self._shown = replace(self._shown, omits_keys=Conventions.of(frame).omits_keys)
                yield frame
            return
        self.separator = self.separator or find_separator(start, self._fitted.separator, names)
        header, bodies = read_delimited(start, texts, self.separator, wanted, part_bytes)
        for number, (body, is_last) in enumerate(bodies):
            expected = [*wanted, *self.as_text] if number or not is_last else []
            yield tidy(header, body, keep_empty, Place(number == 0, is_last, self._sums, expected))

    def _with_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        names, known = list(frame.columns), self._shown.decimal
        if self._schema and not self._schema.named:
            _require_header(names)
        doubtful = "" if known else _doubtful_marks(self.separator, self._fitted)
        positions = _maybe_numbers(names, self.as_text, self._schema)
        usual = known or self._fitted.decimal or "."
        frame, shown = convert_numbers(frame, positions, self.decimal, usual, doubtful)
        if self._rows and not (known or self.decimal) and shown not in (None, usual):
            raise ValueError(self._too_late(f"the decimal mark is {shown!r}", "--decimal"))
        self._shown = replace(self._shown, decimal=known or shown)
        for name, column in frame.select_dtypes("number").items():
            self._sums[name] = self._sums.get(name, 0) + column.astype(float).sum()
        return frame

    def _marked(self, frame: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
        """With what a schema needs to read the part as it would the whole file."""
        decimal, order = (
            self.decimal or self._shown.decimal,
            self.date_order or self._shown.date_order,
        )
        Conventions(decimal, order, encoding, self.separator, self._shown.omits_keys).attach(frame)
        if self._rows:
            frame.attrs[ROWS_BEFORE] = self._rows
        if self._schema and not self.date_order:
            self._note_date_order(self._schema, frame)
        self._rows += len(frame)
        return frame

    def _note_date_order(self, schema: Schema, frame: pd.DataFrame) -> None:
        for column, position in schema.locate(list(map(str, frame.columns))):
            if isinstance(column, Date) and column.order in (None, "dmy", "mdy") and position >= 0:
                used, values = self._shown.date_order or column.order, frame.iloc[:, position]
                shown = shown_order(values.unique())[0] if values.dtype.kind == "O" else None
                if shown not in (None, used):
                    if self._rows and used:
                        finding = f"the dates in {column.name!r} are {shown}"
                        raise ValueError(self._too_late(finding, "--date-order"))
                    self._shown = replace(self._shown, date_order=shown)

    def _too_late(self, finding: str, option: str) -> str:
        return (
            f"only after row {self._rows:,} does it show that {finding}, unlike in the model's "
            f"data. Say so with {option}."
        )


def _read_parquet(source: Source, part_bytes: float) -> Iterator[pd.DataFrame]:
    # With no buffer, a whole group of rows is read at once, and a file may be a single group.
    file = parquet.ParquetFile(source.seekable(), buffer_size=2**16, pre_buffer=False)
    check_width(len(file.schema_arrow))
    if math.isinf(part_bytes):
        tables = iter([file.read()])
    else:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups) / max(file.metadata.num_rows, 1)
        tables = file.iter_batches(1 + int(part_bytes / max(size, 16 * len(file.schema_arrow), 1)))
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    # An index that only counts is stored as its bounds, which Arrow drops from a part of the file.
    counts = [index for index in indexes if isinstance(index, dict) and index["name"] is not None]
    done = 0
    for table in tables:
        frame = table.to_pandas(integer_object_nulls=True)
        for index in counts:
            whole = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            if len(whole) == file.metadata.num_rows:
                frame.index = whole[done : done + len(frame)]
        done += len(frame)
        named = [name for name in frame.index.names if name is not None and name not in frame]
        yield (frame.reset_index(named) if named else frame).reset_index(drop=True)


def _require_header(names: list[str]) -> None:
    """A model that was fitted on an array has no names by which to miss the header."""
    are_positions = set(names) == set(map(str, range(len(names))))
    if not are_positions and all(to_number(name, ".") is not None for name in names):
        raise ValueError("its first row is numbers. Put a row of column names above it.")


def _doubtful_marks(separator: str | None, fitted: Conventions) -> str:
    """The marks that could be either in 1,234 or 1.234. Semicolons go with decimal commas."""
    if fitted.decimal and separator == fitted.separator:
        return ""
    if separator == ";" or fitted.decimal == ",":
        return ".,"
    return "" if separator == "," else ","


def _maybe_numbers(names: list[str], as_text: Sequence[str], schema: Schema | None) -> list[int]:
    """The columns to convert: not those asked for as text, nor those that a model reads itself."""
    verbatim = set(map(loosely, as_text))
    if schema:
        usual = schema.conventions.decimal or "."
        verbatim |= {
            loosely(column.name)
            for column, _ in schema.locate(names)
            if not (isinstance(column, Number) and column.decimal == usual)
        }
    return [position for position, name in enumerate(names) if loosely(name) not in verbatim]
