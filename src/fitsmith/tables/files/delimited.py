"""CSV and its relatives, as columns of text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fitsmith.tables.files.grid import HEAD_ROWS, find_header, from_rows, tell, tidy
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import check_width
from fitsmith.tables.words import counted

_SEPARATORS = [",", ";", "\t", "|"]
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]|"")*+(?:"|\Z)')
_END = "\0end of file\0"


def read_delimited(
    text: str, separator: str | None, wanted: Sequence[str]
) -> tuple[pd.DataFrame, str]:
    """The table, and the separator that it uses."""
    start = 0
    if hint := _EXCEL_HINT.match(text):
        separator, start = separator or hint[1], hint.end()
    separator = separator or _find_separator(text)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text) + len(_END), 2**31 - 1)))
    records = _records(text, start, separator)
    head = list(islice(records, HEAD_ROWS))
    position = find_header([cells for cells, _, _ in head], wanted)
    header, _, body_start = head[position]
    check_width(len(header))
    body = _read_regular(text[body_start:], separator, len(header))
    if body is None:
        body = _read_irregular(chain(head[position + 1 :], records), header, separator)
    return tidy(header, body), separator


def _find_separator(text: str) -> str:
    lines = (line[0] for line in _LINE.finditer(text))
    sample, size = [], 0
    for line in islice(filter(str.strip, lines), HEAD_ROWS):
        sample.append(line)
        size += len(line)
        if size > 8_000 and len(sample) > 5:
            break
    head = "".join(sample)
    # A separator runs through the header too, unlike the | of a column of tags.
    bare = _LINE.findall(_QUOTED.sub("x", head))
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


def _records(text: str, start: int, separator: str) -> Iterator[tuple[list[str], int, int]]:
    """Each record's cells, its first line's number and the offset at which it ends."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(text, start):
            end = line.end()
            yield line[0]
        yield _END  # lands inside the last cell if a quotation mark is still open

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line_number = 1
    for cells in reader:
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise ValueError(f"a quotation mark on line {line_number} is never closed.")
        yield cells, line_number, end
        line_number = reader.line_num + 1


def _read_regular(text: str, separator: str, width: int) -> pd.DataFrame | None:
    """Arrow's fast reader, or None for the files that it would refuse or misread."""
    if f'{separator} "' in text:
        return None
    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            io.BytesIO(text.encode()),
            arrow_csv.ReadOptions(column_names=names, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows and re.search("[\r\n]", table.column(width - 1)[-1].as_py()):
        return None  # perhaps an open quotation mark has swallowed the rest
    table = pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], names)
    return table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))


def _read_irregular(
    records: Iterator[tuple[list[str], int, int]], header: list[str], separator: str
) -> pd.DataFrame:
    width, short = len(header), []
    rows: list[list[str]] = []
    notes = n_kept = 0  # the last lines that are one cell of words, and the rows above them
    for cells, line_number, _ in records:
        if any(cell.strip() for cell in cells[width:]):
            raise ValueError(
                f"line {line_number} has {len(cells)} cells, but the header has {width}. Put "
                f"quotation marks around values that hold {separator!r}, or give --separator."
            )
        is_filled = any(cell.strip() for cell in cells)
        if is_filled and len(cells) < width:
            if len(cells) == 1 and cells[0].startswith("# "):
                continue
            short.append(line_number)
        if is_filled:
            notes = notes + 1 if len(cells) == 1 < width and to_number(cells[0], ".") is None else 0
            n_kept = n_kept if notes else len(rows) + 1
        rows.append(cells[:width])
    if notes and notes == len(short):
        tell(f"Skipped {counted(notes, 'line')} of notes below the table.")
        rows, short = rows[:n_kept], []
    if short:
        tell(
            f"Found {counted(len(short), 'line')} with fewer cells than the header, first line "
            f"{short[0]}. The last columns count as missing there."
        )
    return from_rows(header, rows)
