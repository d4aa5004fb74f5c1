"""A file in, a DataFrame out."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fitsmith.tables.columns import Number
from fitsmith.tables.conventions import Conventions
from fitsmith.tables.files.delimited import find_separator, read_delimited
from fitsmith.tables.files.grid import Row, find_header, from_rows, tell, tidy
from fitsmith.tables.files.numbers import convert_numbers
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import Schema, check_width
from fitsmith.tables.words import listing, loosely, spell

_UNPACKERS: dict[str, Any] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Other code pages must be named: a table has too few words to tell them from this one.
_LEGACY = "cp1252"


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
    Conventions(decimal, date_order)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"separator must be one character, such as ';', not {separator!r}.")
    schema: Schema | None = getattr(like, "schema_", like)
    if not isinstance(schema, Schema | None):
        raise ValueError(f"like must be a fitted model, not {like!r}.")
    fitted = schema.conventions if schema else Conventions()
    names = (schema and schema.names) or []
    wanted = [*names, target] if target else names
    try:
        data, suffix = _unpacked(path)
        if not data:
            raise ValueError("it is empty.")
        if suffix in (".parquet", ".pq") or data.startswith(b"PAR1"):
            frame = _read_parquet(data)
        else:
            if suffix in _SPREADSHEETS or data.startswith(b"PK\3\4"):
                frame = tidy(*_read_sheet(data, sheet, wanted), keep_empty=bool(schema))
            else:
                text, encoding = _decode(data, encoding, fitted.encoding)
                del data
                if suffix in _JSON or text.startswith('{"'):
                    frame = _read_json(text)
                else:
                    separator = separator or find_separator(text, fitted.separator, names)
                    frame = tidy(*read_delimited(text, separator, wanted), keep_empty=bool(schema))
            if schema and not schema.named:
                _require_header(list(frame.columns))
            doubtful = _doubtful_marks(separator, fitted)
            positions = _maybe_numbers(list(frame.columns), as_text, schema)
            usual = fitted.decimal or "."
            frame, decimal = convert_numbers(frame, positions, decimal, usual, doubtful)
        if frame.empty:
            raise ValueError("it has no rows of data.")
    except (CalamineError, pa.ArrowException) as error:
        raise ValueError(
            f"Cannot read {path}: it is damaged or of another format ({error})."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    Conventions(decimal, date_order, encoding, separator).attach(frame)
    return frame


def _unpacked(path: str | os.PathLike[str]) -> tuple[bytes, str]:
    """The file's content, and the suffix that names its format."""
    file = Path(path).expanduser()
    data = sys.stdin.buffer.read() if str(path) == "-" else file.read_bytes()
    suffix = file.suffix.lower()
    is_packed = suffix in _UNPACKERS
    if is_packed or data.startswith(b"\x1f\x8b"):
        try:
            data = _UNPACKERS.get(suffix, gzip.decompress)(data)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"its compression is damaged ({error}).") from error
    return data, Path(file.stem).suffix.lower() if is_packed else suffix


def _decode(data: bytes, stated: str | None, fitted: str | None) -> tuple[str, str | None]:
    """The text, and its encoding unless that is one of Unicode's."""
    candidates = [*_UNICODE, fitted or _LEGACY]
    encoding = (
        stated
        or chardet.detect(
            data,
            max_bytes=len(data) + 1,
            include_encodings=candidates,
            no_match_encoding=candidates[-1],
            compat_names=False,
        )["encoding"]
    )
    if encoding is None:
        raise ValueError(
            "it is not text, Parquet or a spreadsheet. If it is text, give --encoding."
        )
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{error}. Name the file's encoding with --encoding.") from error
    if encoding.lower().startswith(("utf", "ascii")):
        return text, None
    if not stated:
        tell(f"The file is not UTF-8 and was read as {encoding}; --encoding names another.")
    return text, encoding


def _read_parquet(data: bytes) -> pd.DataFrame:
    file = parquet.ParquetFile(pa.BufferReader(data))
    check_width(len(file.schema_arrow))
    frame = file.read().to_pandas(integer_object_nulls=True)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


def _read_sheet(data: bytes, sheet: str | None, wanted: list[str]) -> tuple[Row, pd.DataFrame]:
    """The named sheet, or else the first of those whose header has the most wanted columns."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    if sheet is not None and sheet not in book.sheet_names:
        raise ValueError(f"it has no sheet {sheet!r}, only {listing(book.sheet_names, 10)}.")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    tables = []
    for name in [sheet] if sheet else visible:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        if any(spell(cell) for row in rows for cell in row):
            tables.append((name, rows[find_header(rows, wanted) :]))
    if not tables:
        raise ValueError("it is empty.")
    names = set(map(loosely, wanted))
    name, (header, *rows) = max(
        tables, key=lambda table: sum(loosely(spell(cell)) in names for cell in table[1][0])
    )
    if len(tables) > 1:
        tell(f"Read the sheet {name!r}, one of {len(tables)}; --sheet names another.")
    return header, from_rows(header, rows)


def _read_json(text: str) -> pd.DataFrame:
    """One object on each line, or one list of objects. Nested objects become dotted columns."""
    decoder, records = json.JSONDecoder(), []
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg}).") from error
        except RecursionError:
            raise ValueError("its JSON is nested too deeply.") from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                line = text.count("\n", 0, position) + 1
                raise ValueError(f'line {line} is not an object such as {{"column": 1}}.')
            records.append(_flatten(record))
    names = list(dict.fromkeys(name for record in records for name in record))
    frame = from_rows(names, [[record.get(name, "") for name in names] for record in records])
    return frame.set_axis(names, axis=1)


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = spell(value) if isinstance(value, list) else value
        else:
            flat[prefix + key] = ""
    return flat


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
