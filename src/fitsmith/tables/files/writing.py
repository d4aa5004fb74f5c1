"""A DataFrame out, in the format that the file's name asks for."""

import datetime as dt
import gzip
import json
import math
import os
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from fitsmith.atomic import atomic_write, check_writable
from fitsmith.tables.cells import is_null
from fitsmith.tables.words import spell

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV, Parquet, xlsx or JSON Lines, with gzip if the name ends in .gz."""
    suffix = _format_of(path)
    with atomic_write(path) as file:
        if not str(path).lower().endswith(".gz"):
            return _write(frame, file, suffix)
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:
            return _write(frame, packed, suffix)


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `write_table` would refuse."""
    check_writable(path)
    _format_of(path)


def is_delimited(path: str | os.PathLike[str]) -> bool:
    return _format_of(path) in _SEPARATORS


def write_csv(frame: pd.DataFrame, file: BinaryIO, separator: str = ",") -> None:
    frame.to_csv(file, sep=separator, index=False, lineterminator="\n")


def _format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and suffix not in _WRITERS:
        known = ", ".join(filter(None, [*_SEPARATORS, *_WRITERS]))
        raise ValueError(f"Cannot write {path}: the name must end in one of {known}.")
    return suffix


def _write(frame: pd.DataFrame, file: Any, suffix: str) -> None:
    if suffix in _SEPARATORS:
        write_csv(frame, file, _SEPARATORS[suffix])
    else:
        _WRITERS[suffix](frame, file)


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    texts = {name: frame[name].map(spell, na_action="ignore") for name in mixed}
    frame.assign(**texts).to_parquet(file, index=False)


def _write_json_lines(frame: pd.DataFrame, file: BinaryIO) -> None:
    for row in frame.astype(object).itertuples(index=False):
        record = dict(zip(frame.columns, map(_plain, row), strict=True))
        file.write(json.dumps(record, ensure_ascii=False, default=spell).encode() + b"\n")


def _plain(value: Any) -> Any:
    if is_null(value):
        return None
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _write_xlsx(frame: pd.DataFrame, file: BinaryIO) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise ValueError(
            f"An xlsx sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and this "
            f"table is {len(frame):,} by {frame.shape[1]:,}. Write CSV or Parquet."
        )
    rows = [
        [_sheet_value(value) for value in row]
        for row in [frame.columns, *frame.astype(object).itertuples(index=False)]
    ]
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def text_cell(text: str) -> Any:
        escaped = ILLEGAL_CHARACTERS_RE.sub(lambda char: f"_x{ord(char[0]):04X}_", text)
        cell = WriteOnlyCell(sheet, escaped)
        cell.data_type = "s"  # or else "=1+1" would be a formula
        return cell

    for row in rows:
        sheet.append([text_cell(value) if isinstance(value, str) else value for value in row])
    book.save(file)


def _sheet_value(value: Any) -> Any:
    """Text stands in for what a sheet cannot hold: time zones, and more than 15 digits."""
    value = _plain(value)
    is_held = isinstance(value, int | float | Decimal | dt.date | dt.time | dt.timedelta | None)
    is_long = isinstance(value, int) and abs(value) >= 10**15
    if is_held and not is_long and not getattr(value, "tzinfo", None):
        return value
    text = value if isinstance(value, str) else spell(value)
    if len(text) > _CELL_LENGTH:
        raise ValueError(
            f"An xlsx cell holds {_CELL_LENGTH:,} characters, and one value has {len(text):,}. "
            "Write CSV or Parquet."
        )
    return text


_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
