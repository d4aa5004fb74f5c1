"""CSV and its relatives, as columns of text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, tee

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitsmith.tables.files.grid import HEAD_ROWS, Row, find_header, tell
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import check_width
from fitsmith.tables.words import counted, loosely

_SEPARATORS = [",", ";", "\t", "|"]
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]|"")*+(?:"|\Z)')
_BATCH_CELLS = 10_000


def read_delimited(text: str, separator: str, wanted: Sequence[str]) -> tuple[Row, pd.DataFrame]:
    """The header and the rows below it. A blank line in a wider table is a row of nulls."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    records = _records(text, separator)
    head = list(islice(records, HEAD_ROWS))
    position = find_header([cells for cells, _ in head], wanted)
    header, _ = head[position]
    check_width(len(header))
    rows = _aligned(chain(head[position + 1 :], records), len(header), separator)
    return header, _to_columns(rows, len(header))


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
    dialect = clevercsv.Sniffer().sniff(head, delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]


def _longest_run(separator: str, lines: list[str]) -> int:
    runs = groupby(lines, key=lambda line: separator in line)
    return max((len(list(run)) for has_separator, run in runs if has_separator), default=0)


def _lines(text: str) -> Iterator[str]:
    hint = _EXCEL_HINT.match(text)
    data = text[hint.end() if hint else 0 :].encode()  # StringIO takes four bytes a character
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _records(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Each record's cells, and the number of its first line."""
    lines, as_written = tee(_lines(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line_number = 1
    for cells in reader:
        span = list(islice(as_written, reader.line_num + 1 - line_number))
        if len(span) > 1:  # a value with line breaks, unless a stray mark has swallowed rows
            try:
                next(csv.reader(span, reader.dialect, strict=True))
            except csv.Error:
                raise ValueError(
                    f"a quotation mark on line {line_number} is never closed."
                ) from None
        yield cells, line_number
        line_number += len(span)


def _aligned(records: Iterable[tuple[list[str], int]], width: int, separator: str) -> Iterator[Row]:
    """Rows as wide as the header, without comments and the notes that end the file."""
    short: list[int] = []
    held: list[Row] = []  # the latest lines, from the first that may be a note
    n_notes = 0
    for cells, line_number in records:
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


def _to_columns(rows: Iterator[Row], width: int) -> pd.DataFrame:
    """Arrow holds the cells in a fraction of the memory that Python's strings would take."""
    batches = [pa.array([], pa.large_string())]
    while batch := list(chain.from_iterable(islice(rows, 1 + _BATCH_CELLS // width))):
        batches.append(pc.utf8_trim_whitespace(pa.array(batch, pa.large_string())))
    cells = pa.concat_arrays(batches)
    del batches
    columns = (cells.take(np.arange(first, len(cells), width)) for first in range(width))
    return pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), copy=False)
