"""CSV and its relatives, as columns of text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, tee
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fitsmith.printing import counted
from fitsmith.tables.files.grid import HEAD_ROWS, Row, find_header, tell
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import check_width
from fitsmith.tables.words import loosely

_SEPARATORS = [",", ";", "\t", "|"]
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]|"")*+(?:"|\Z)')
_BLOCK_CELLS = 250_000

Record = tuple[list[str], int]
"""Cells, and the number of their first line."""


def read_delimited(
    start: str, texts: Iterator[str], separator: str, wanted: Sequence[str], part_bytes: float
) -> tuple[Row, Iterator[tuple[pd.DataFrame, bool]]]:
    """The header, and the rows below it in parts, each with whether it is the last.

    A blank line in a wider table is a row of nulls.
    """
    csv.field_size_limit(2**31 - 1)
    scanner = _Scanner(chain(_lines(start), chain.from_iterable(map(_split, texts))), separator)
    head = list(islice(scanner.records(), HEAD_ROWS))
    position = find_header([cells for cells, _ in head], wanted)
    header, _ = head[position]
    width = len(header)
    check_width(width)
    rows = _aligned(chain(head[position + 1 :], scanner.rest(width)), width, separator)
    return header, _in_parts(_as_tables(rows, width), width, part_bytes)


def find_separator(text: str, fitted: str | None, names: Sequence[str]) -> str:
    """`fitted` is the training file's separator, and `names` are that file's columns."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    sample, size = [], 0
    for line in islice(filter(str.strip, _lines(text)), HEAD_ROWS):
        sample.append(line)
        size += len(line)
        if size > 8_000 and len(sample) > 5:
            break
    if fitted and sample and loosely(sample[0].strip().strip('"')) in map(loosely, names):
        return fitted  # a single column has none to show
    head = "".join(sample)
    # A separator runs through the header too, unlike the | of a column of tags.
    bare = list(_lines(_QUOTED.sub("x", head)))
    runs = {separator: _longest_run(separator, bare) for separator in _SEPARATORS}
    longest = max(runs.values())
    if longest < min(len(bare), max(2, len(bare) // 4)):
        return ","  # a single column
    candidates = [separator for separator, run in runs.items() if run == longest]
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Sniffer  # slow to import

    dialect = Sniffer().sniff(head, delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]


def _longest_run(separator: str, lines: list[str]) -> int:
    runs = groupby(lines, key=lambda line: separator in line)
    return max((len(list(run)) for has_separator, run in runs if has_separator), default=0)


def _lines(text: str) -> Iterator[str]:
    hint = _EXCEL_HINT.match(text)
    return _split(text[hint.end() if hint else 0 :])


def _split(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")


class _Scanner:
    """Splits lines into cells: by Arrow where they are regular, and else one by one."""

    def __init__(self, lines: Iterator[str], separator: str) -> None:
        self._lines, self._separator = lines, separator
        self._line_number = 1

    def records(self, taken: Sequence[str] = ()) -> Iterator[Record]:
        """From the lines that were `taken` already, and on. No line is read ahead."""
        lines, as_written = tee(chain(taken, self._lines))
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        offset = self._line_number
        for cells in reader:
            first, self._line_number = self._line_number, offset + reader.line_num
            span = list(islice(as_written, self._line_number - first))
            if len(span) > 1:  # a value with line breaks, unless a stray mark has swallowed rows
                try:
                    next(csv.reader(span, reader.dialect, strict=True))
                except csv.Error:
                    raise ValueError(f"a quotation mark on line {first} is never closed.") from None
            yield cells, first

    def rest(self, width: int) -> Iterator[Record | pa.Table]:
        while block := list(islice(self._lines, _block_rows(width))):
            end = self._line_number + len(block)
            if (table := self._regular(block, width)) is not None:
                self._line_number = end
                yield table
                continue
            for record in self.records(block):
                yield record
                if self._line_number >= end:
                    break

    def _regular(self, block: list[str], width: int) -> pa.Table | None:
        """The cells, if each line is one record of this width and Arrow reads it as Python does."""
        separator, text = self._separator, "".join(block)
        if width == 1 or separator == " " or not separator.isascii() or ' "' in text:
            return None
        data = f"{text}\n{separator * (width - 1)}\n".encode()  # an open quote swallows this row
        schema = _schema(width)
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=min(len(data), 2**30), column_names=schema.names
                ),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=schema, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(block) + 1:
            return None
        return pa.table([pc.utf8_trim_whitespace(column[:-1]) for column in table.columns], schema)


def _aligned(
    records: Iterable[Record | pa.Table], width: int, separator: str
) -> Iterator[Row | pa.Table]:
    """Rows as wide as the header, without comments and the notes that end the file."""
    short: list[int] = []
    held: list[Row] = []  # the latest lines, from the first that may be a note
    n_notes = 0
    for record in records:
        if isinstance(record, pa.Table):
            yield from [*held, record]
            held, n_notes = [], 0
            continue
        cells, line_number = record
        if len(cells) == width and not held:
            yield cells
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise ValueError(
                f"line {line_number} has {len(cells)} cells, but the header has {width}. Put "
                f"quotation marks around values that hold {separator!r}, or give --separator."
            )
        is_lone, is_filled = len(cells) <= 1 < width, any(cell.strip() for cell in cells)
        if is_lone and is_filled and cells[0].startswith("# "):
            continue
        if is_filled and len(cells) < width:
            short.append(line_number)
        held.append([None] * width if is_lone and not is_filled else (cells + [""] * width)[:width])
        if is_filled:
            n_notes = n_notes + 1 if is_lone and to_number(cells[0], ".") is None else 0
        if not n_notes:
            yield from held
            held = []
    if n_notes and n_notes == len(short):
        tell(f"Skipped {counted(n_notes, 'line')} of notes below the table.")
    elif short:
        yield from held
        tell(
            f"Found {counted(len(short), 'line')} with fewer cells than the header, first line "
            f"{short[0]}. The last columns count as missing there."
        )


def _as_tables(rows: Iterator[Any], width: int) -> Iterator[pa.Table]:
    """Arrow holds the cells in a fraction of the memory that Python's strings would take."""
    for are_tables, run in groupby(rows, key=lambda row: isinstance(row, pa.Table)):
        if are_tables:
            yield from run
        while block := list(chain.from_iterable(islice(run, _block_rows(width)))):
            cells = pc.utf8_trim_whitespace(pa.array(block, pa.large_string()))
            columns = [cells.take(np.arange(first, len(cells), width)) for first in range(width)]
            yield pa.table(columns, _schema(width))


def _in_parts(
    tables: Iterator[pa.Table], width: int, part_bytes: float
) -> Iterator[tuple[pd.DataFrame, bool]]:
    held, size = [_schema(width).empty_table()], 0
    for table in tables:
        if size >= part_bytes and _has_records(table):
            yield _to_frame(held), False
            held, size = [], 0
        held.append(table)
        size += table.get_total_buffer_size()
    yield _to_frame(held), True


def _has_records(table: pa.Table) -> bool:
    """A part ends only before records, so the last has any row of totals, notes and padding."""
    lengths = (pc.binary_length(column).fill_null(0).to_numpy() for column in table.columns)
    filled = sum(length > 0 for length in lengths)
    return int(np.count_nonzero(filled >= min(2, table.num_columns))) > 3


def _to_frame(tables: list[pa.Table]) -> pd.DataFrame:
    columns = pa.concat_tables(tables).columns
    return pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), copy=False)


def _schema(width: int) -> pa.Schema:
    return pa.schema([(str(position), pa.large_string()) for position in range(width)])


def _block_rows(width: int) -> int:
    """Each block costs a little for every column, so a wide table's are not too short."""
    return min(max(_BLOCK_CELLS // width, 400), 10_000)
