"""A DataFrame out, in the format that the file's name asks for."""

import datetime as dt
import gzip
import json
import math
import os
from collections.abc import Callable, Iterable
from decimal import Decimal
from json.encoder import encode_basestring
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as parquet

from fitsmith.data.cells import is_null
from fitsmith.data.words import spell
from fitsmith.persistence.atomic import atomic_write, check_writable

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_to_json = json.JSONEncoder(ensure_ascii=False, default=spell).encode


def write_table(parts: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV, Parquet, xlsx or JSON Lines, with gzip if the name ends in .gz."""
    suffix = _format_of(path)
    with atomic_write(path) as file:
        if not str(path).lower().endswith(".gz"):
            return _write(parts, file, suffix)
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:
            return _write(parts, packed, suffix)


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `write_table` would refuse."""
    check_writable(path)
    _format_of(path)


def is_delimited(path: str | os.PathLike[str]) -> bool:
    return _format_of(path) in _SEPARATORS


def write_csv(parts: Iterable[pd.DataFrame], file: BinaryIO, separator: str = ",") -> None:
    for number, part in enumerate(parts):
        part.to_csv(file, sep=separator, header=number == 0, index=False, lineterminator="\n")


def _format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and suffix not in _WRITERS:
        known = ", ".join(filter(None, [*_SEPARATORS, *_WRITERS]))
        raise ValueError(f"Cannot write {path}: the name must end in one of {known}.")
    return suffix


def _write(parts: Iterable[pd.DataFrame], file: Any, suffix: str) -> None:
    if suffix in _SEPARATORS:
        write_csv(parts, file, _SEPARATORS[suffix])
    else:
        _WRITERS[suffix](parts, file)


def _write_parquet(parts: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """The parts wait on disk, as a column's type is not known until the last of them is."""
    with TemporaryDirectory() as folder:
        schemas = []
        for number, table in enumerate(map(_to_arrow, parts)):
            feather.write_feather(table, Path(folder, str(number)))
            schemas.append(table.schema)
        schema = schemas[0]
        if any(other != schema for other in schemas):
            schema = pa.schema(map(_common_field, *schemas))
        with parquet.ParquetWriter(file, schema) as writer:
            for number in range(len(schemas)):
                writer.write_table(feather.read_table(Path(folder, str(number))).cast(schema))


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    texts = {name: frame[name].map(spell, na_action="ignore") for name in mixed}
    return pa.Table.from_pandas(frame.assign(**texts), preserve_index=False)


def _common_field(*fields: pa.Field) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([f]) for f in fields], promote_options="permissive")[0]
    except pa.ArrowTypeError:
        return fields[0].with_type(pa.large_string())


def _write_json_lines(parts: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """A column at a time. pandas' own writer would round the floats."""
    for part in parts:
        keys = (_to_json(str(name)).replace("%", "%%") for name in part.columns)
        line = "{" + ", ".join(f"{key}: %s" for key in keys) + "}\n"
        rows = zip(*(_as_json(column) for _, column in part.items()), strict=True)
        file.write("".join(line % row for row in rows).encode())


def _as_json(column: pd.Series) -> Iterable[str]:
    if column.dtype in (np.float64, np.int64) and np.isfinite(column).all():
        return map(repr, column.tolist())
    if column.dtype == bool:
        return np.where(column, "true", "false").tolist()
    values = column.astype(object).tolist()
    return (encode_basestring(v) if type(v) is str else _to_json(_plain(v)) for v in values)


def _plain(value: Any) -> Any:
    if is_null(value):
        return None
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _write_xlsx(parts: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    rows: list[list[Any]] = []
    for part in parts:
        rows = rows or [list(map(_sheet_value, part.columns))]
        if len(rows) - 1 + len(part) > _SHEET_ROWS or part.shape[1] > _SHEET_COLUMNS:
            raise ValueError(
                f"An xlsx sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and "
                "this table has more. Write CSV or Parquet."
            )
        rows += [list(map(_sheet_value, row)) for row in part.astype(object).itertuples(False)]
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


_WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], BinaryIO], None]] = {
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
