"""A file in, a DataFrame out: the whole of it, or a part at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from fitsmith.data.columns import Date, Number
from fitsmith.data.conventions import CURRENCIES, FOLDER, ROWS_BEFORE, Conventions
from fitsmith.data.dates import date_order as shown_order
from fitsmith.data.images.cells import may_name_files
from fitsmith.data.io.delimited import find_separator, read_delimited
from fitsmith.data.io.grid import Part, tidy
from fitsmith.data.io.header import Header, HeaderFinder
from fitsmith.data.io.json_lines import read_json
from fitsmith.data.io.numbers import Converted, convert_numbers
from fitsmith.data.io.parquet import read_parquet
from fitsmith.data.io.sheets import read_sheet
from fitsmith.data.io.source import detect_encoding, open_binary, read_lines
from fitsmith.data.schema import Schema
from fitsmith.data.totals import RunningTotals, find_summaries
from fitsmith.data.words import listing, loosely, tell

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_PART_BYTES = 2**25
_USUAL_CODE_PAGE = "cp1252"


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
    header: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, spreadsheet, Parquet or JSON Lines file, compressed or not.

    Numbers are converted, however they are written. Dates and codes such as 007 stay text, which
    the estimators read. Rows that are skipped, such as totals, are reported through `warnings`.
    The estimators take a relative path to an image as relative to this file.

    Parameters
    ----------
    path : str or path-like
        The file, or "-" for standard input.
    like : fitted estimator, optional
        Read the file as this model's training file was read, and keep rows of empty cells, so
        that predictions line up with the file.
    target : str, optional
        The name of a column that must be there, which helps to find the header and the sheet.
    as_text : sequence of str, default=()
        Columns to leave as they are written.
    separator : str, optional
        The character between cells. By default it is found from the file.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the file.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 01/02/03. By default it is found from the file.
    encoding : str, optional
        The text encoding, if it is neither a form of Unicode nor Windows-1252.
    sheet : str, optional
        The sheet of a workbook. By default it is the first that has the needed columns.
    header : bool, optional
        Whether the table starts with a row of column names. By default it is found from the
        file. Columns without a header are named column_1, column_2 and so on.

    Returns
    -------
    pandas.DataFrame
        One row for each record of the file.
    """
    reader = _Reader(like, target, as_text, separator, decimal, date_order, encoding, sheet, header)
    (frame,) = reader.frames(path, math.inf)
    pa.default_memory_pool().release_unused()  # the cells as text took several times the room
    return frame


def read_parts(
    path: str | os.PathLike[str], *, part_bytes: int = _PART_BYTES, **options: Any
) -> Iterator[pd.DataFrame]:
    """The rows that `read_table` gives with these `options`, in frames of about `part_bytes`."""
    return _Reader(**options).frames(path, part_bytes)


def read_bytes(data: bytes, **options: Any) -> pd.DataFrame:
    """What `read_table` gives for an uncompressed file that holds this."""
    (frame,) = _Reader(**options).frames("the table", math.inf, data)
    return frame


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
    header: bool | None = None
    _rows: int = 0
    _shown: Conventions = field(default_factory=Conventions)
    """What the parts so far have shown, which settles the doubtful values of later ones."""
    _totals: RunningTotals = field(default_factory=RunningTotals)

    def __post_init__(self) -> None:
        Conventions(self.decimal, self.date_order)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"separator must be one character, such as ';', not {self.separator!r}."
            )
        if not isinstance(self.header, bool | None):
            raise ValueError(f"header must be True, False or None, not {self.header!r}.")
        self._schema: Schema | None = getattr(self.like, "schema_", self.like)
        if not isinstance(self._schema, Schema | None):
            raise ValueError(f"like must be a fitted model, not {self.like!r}.")
        self._fitted = self._schema.conventions if self._schema else Conventions()
        self._finder = HeaderFinder(self.header, self._schema, self.target)

    def frames(
        self, path: str | os.PathLike[str], part_bytes: float, data: bytes | None = None
    ) -> Iterator[pd.DataFrame]:
        """Given the `data`, the path is only a name for messages."""
        opened = open_binary(path) if data is None else nullcontext((BytesIO(data), ""))
        name = Path(path).expanduser()
        folder = name.absolute().parent if data is None and name.is_file() else None
        try:
            with opened as (file, suffix):
                for frame in self._parts(file, suffix, part_bytes):
                    if folder and may_name_files(frame, folder):
                        frame.attrs[FOLDER] = str(folder)
                    if not frame.empty:
                        yield self._marked(frame)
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

    def _parts(self, file: BinaryIO, suffix: str, part_bytes: float) -> Iterator[pd.DataFrame]:
        magic = file.read(4)
        file.seek(0)
        if not magic:
            raise ValueError("it is empty.")
        if suffix in (".parquet", ".pq") or magic == b"PAR1":
            return read_parquet(file, part_bytes)
        if suffix in _SPREADSHEETS or magic == b"PK\3\4":
            header, part = read_sheet(file, self.sheet, self._finder)
            return self._from_grid(header, [part])
        blocks = read_lines(file, self._encoding_of(file))
        first = next(blocks)
        if suffix in _JSON or first[0].startswith('{"'):
            expected = self._finder.wanted if math.isfinite(part_bytes) else None
            return self._from_json(read_json(first, blocks, expected))
        self.separator = self.separator or self._separator_of(first)
        header, parts = read_delimited(first, blocks, self.separator, self._finder, part_bytes)
        return self._from_grid(header, parts)

    def _encoding_of(self, file: BinaryIO) -> str:
        code_page = self._fitted.encoding or _USUAL_CODE_PAGE
        encoding = self.encoding or detect_encoding(file, code_page)
        if not encoding.lower().startswith(("utf", "ascii")):
            self._shown = replace(self._shown, encoding=encoding)
            if not self.encoding:
                tell(f"The file is not UTF-8 and was read as {encoding}; --encoding names another.")
        return encoding

    def _separator_of(self, lines: list[str]) -> str:
        """A file of one column has no separator to show, so it has the training file's."""
        first = next(filter(None, map(str.strip, lines)), "").strip('"')
        is_one_column = loosely(first) in map(loosely, self._finder.wanted)
        return (is_one_column and self._fitted.separator) or find_separator(lines)

    def _from_json(self, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            self._shown = replace(self._shown, omits_keys=Conventions.of(frame).omits_keys)
            yield self._accept(self._convert(frame))

    def _from_grid(self, header: Header, parts: Iterable[Part]) -> Iterator[pd.DataFrame]:
        if header.notice:
            tell(header.notice)
        for part in parts:
            cells = tidy(header, part, bool(self._schema), [*self._finder.wanted, *self.as_text])
            converted = self._convert(cells)
            if not part.is_last:
                self._totals.add(converted.frame)
            elif not cells.empty and (found := find_summaries(converted.frame, None, self._totals)):
                tell(found.notice)
                # Again, because a label or a mean may have changed a column's type.
                del converted
                converted = self._convert(cells.drop(index=found.rows).reset_index(drop=True))
            yield self._accept(converted)

    def _convert(self, frame: pd.DataFrame) -> Converted:
        doubtful = "" if self._shown.decimal else _doubtful_marks(self.separator, self._fitted)
        units = _maybe_numbers(list(frame.columns), self.as_text, self._schema)
        return convert_numbers(frame, units, self.decimal, self._usual_decimal, doubtful)

    @property
    def _usual_decimal(self) -> str:
        return self._shown.decimal or self._fitted.decimal or "."

    def _accept(self, converted: Converted) -> pd.DataFrame:
        frame, shown, ambiguity, currencies = converted
        if ambiguity:
            raise ValueError(ambiguity)
        if not self._shown.decimal:
            if self._rows and not self.decimal and shown not in (None, self._usual_decimal):
                raise ValueError(self._too_late(f"the decimal mark is {shown!r}", "--decimal"))
            self._shown = replace(self._shown, decimal=shown)
        for name, signs in currencies.items():
            if len(signs) > 1:
                tell(f"Column {name!r} was left as text, as {listing(signs)} cannot be compared.")
            else:
                frame.attrs.setdefault(CURRENCIES, {})[name] = signs[0]
        return frame

    def _marked(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With what a schema needs to read the part as it would the whole file."""
        decimal = self.decimal or self._shown.decimal
        order = self.date_order or self._shown.date_order
        replace(self._shown, decimal=decimal, date_order=order, separator=self.separator).attach(
            frame
        )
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


def _doubtful_marks(separator: str | None, fitted: Conventions) -> str:
    """The marks that could be either in 1,234 or 1.234. Semicolons go with decimal commas."""
    if fitted.decimal and separator == fitted.separator:
        return ""
    if separator == ";" or fitted.decimal == ",":
        return ".,"
    return "" if separator == "," else ","


def _maybe_numbers(
    names: list[str], as_text: Sequence[str], schema: Schema | None
) -> dict[int, str | None]:
    """The positions of the columns to convert, each with the unit that the model has for it.

    Columns that are asked for as text, or that the model reads in a way of its own, are left out.
    """
    verbatim, units = set(map(loosely, as_text)), {}
    usual = (schema and schema.conventions.decimal) or "."
    for column, at in schema.locate(names) if schema else ():
        if isinstance(column, Number) and column.decimal == usual:
            units[at] = column.unit
        else:
            verbatim.add(loosely(column.name))
    return {at: units.get(at) for at, name in enumerate(names) if loosely(name) not in verbatim}
