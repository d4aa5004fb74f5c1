"""CSV and its relatives, as columns of text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, tee

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fitsmith.printing import counted
from fitsmith.tables.files.header import HEAD_ROWS, Header, HeaderFinder, Row, tell
from fitsmith.tables.numerals import to_number
from fitsmith.tables.schema import check_width
from fitsmith.tables.totals import LAST_ROWS

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]+', re.IGNORECASE)
_QUOTED = r'"(?:[^"]++|"")*+"?'
_SNIFFED_CHARACTERS = 8_000
_FEWEST_HEAD_ROWS = 10
"""Enough to find the header by, where values with line breaks take up the first lines."""
_UNIT_SEPARATOR = "\x1f"
"""Stands in for a separator that is not ASCII, which Arrow does not take."""


def find_separator(lines: list[str]) -> str:
    """The separator of the table in these lines, which may start with a title."""
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]
    bare = re.sub(rf"(?<![^{_SEPARATORS}\r\n ]){_QUOTED}", "x", "".join(lines[:HEAD_ROWS]))
    lines = list(filter(str.strip, re.split("[\r\n]", bare)))
    # A separator runs on from the header, unlike the comma of a title or the | in a column of tags.
    table = max((_longest_run(lines, mark) for mark in _SEPARATORS), key=len)
    if len(table) < min(len(lines), max(2, len(lines) // 4)):
        return ","  # a single column
    candidates = [mark for mark in _SEPARATORS if all(mark in line for line in table)]
    if len(candidates) == 1 or not table:
        return candidates[0]
    from clevercsv import Sniffer  # slow to import

    dialect = Sniffer().sniff("\n".join(table)[:_SNIFFED_CHARACTERS], delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]


def _longest_run(lines: list[str], mark: str) -> list[str]:
    runs = groupby(lines, lambda line: mark in line)
    return max((list(run) for has_mark, run in runs if has_mark), key=len, default=[])


def read_delimited(
    first: list[str],
    blocks: Iterator[list[str]],
    separator: str,
    finder: HeaderFinder,
    part_bytes: float,
) -> tuple[Header, Iterator[tuple[pd.DataFrame, bool]]]:
    """The header, and the rows below it in parts, each with whether it is the last."""
    if _EXCEL_HINT.fullmatch(first[0]):
        first[0] = "\n"
    blocks, ahead = tee(blocks)
    rows: list[Row] = []
    lines = [1]
    for head in _records(chain([first[:HEAD_ROWS], first[HEAD_ROWS:]], ahead), separator, 1, 1):
        cells = zip(*(column[:HEAD_ROWS].to_pylist() for column in head.cells.columns), strict=True)
        rows += [row[:width] for row, width in zip(cells, head.widths, strict=False)]
        lines[-1:] = head.lines[: HEAD_ROWS + 1]
        if len(rows) >= _FEWEST_HEAD_ROWS:
            break
    header = finder.find(rows)
    start, width = lines[header.first_row], len(header.names)
    body = _records(chain([first[start - 1 :]], blocks), separator, width, start)
    return header, _in_parts(body, separator, width, part_bytes)


@dataclass(frozen=True)
class _Records:
    cells: pa.Table
    """Trimmed, and padded with "" to the width of the widest record."""
    widths: np.ndarray
    """The number of cells in each record, or 0 for a blank line."""
    n_filled: np.ndarray
    lines: np.ndarray
    """The number of each record's first line, and lastly of the line after them all."""


def _records(
    blocks: Iterable[list[str]], separator: str, width: int, first_line: int
) -> Iterator[_Records]:
    """The records of each block of lines. One that the block's end cuts waits for the next."""
    lines: list[str] = []
    for block in blocks:
        lines = lines + block
        # The added line is a record of its own, or else it closes the value that is still open.
        text = "".join(lines)
        text += 'x"' if text.endswith(("\n", "\r")) or not text else '\nx"'
        cells, widths = _parse(text, separator, width)
        starts = np.arange(len(cells))
        if len(cells) <= len(lines):
            starts = _first_lines(cells, lines, first_line)
        cells = pa.table(
            [pc.utf8_trim_whitespace(c[:-1]) for c in cells.columns], cells.column_names
        )
        n_filled = _count_filled(cells)
        for row in np.flatnonzero(n_filled == 0):
            widths[row] *= separator in lines[starts[row]] or width == 1
        if len(cells):
            yield _Records(cells, widths[:-1], n_filled, first_line + starts)
        lines, first_line = lines[starts[-1] :], first_line + starts[-1]
    if lines:
        raise ValueError(f"a quotation mark on line {first_line} is never closed.")


def _parse(text: str, separator: str, width: int) -> tuple[pa.Table, np.ndarray]:
    """The cells, and how many each record has. Records of the given `width` are the quickest."""
    if not separator.isascii():
        cells, widths = _parse(text.replace(separator, _UNIT_SEPARATOR), _UNIT_SEPARATOR, width)
        columns = [pc.replace_substring(c, _UNIT_SEPARATOR, separator) for c in cells.columns]
        return pa.table(columns, cells.column_names), widths
    if separator == " " or ' "' in text:  # Arrow takes a quotation mark after a space for text
        cell_start = rf"(?<![^{re.escape(separator)}\r\n])"
        text = re.sub(rf"{cell_start}(?: *({_QUOTED})| ++(?!\n))", r"\1", text)
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    def split(text: str, width: int) -> pa.Table:
        check_width(width)
        data, names = text.encode(), list(map(str, range(width)))
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )

    regular = split(text, width)
    widths = np.full(len(regular) + len(ragged), width)
    widths[[row.number - 1 for row in ragged]] = [row.actual_columns for row in ragged]
    if not ragged:
        return regular, widths
    widest = max(width, widths.max())
    padded = "".join(f"{row.text}{separator * (widest - row.actual_columns)}\n" for row in ragged)
    cells = pa.concat_tables([regular, split(padded, widest)], promote_options="default")
    if (widths[:-1] != width).any():
        cells = cells.take(np.argsort(np.argsort(widths != width, kind="stable")))
    return pa.table([column.fill_null("") for column in cells.columns], cells.column_names), widths


def _first_lines(cells: pa.Table, lines: list[str], first_line: int) -> np.ndarray:
    """The position in `lines` at which each record starts, where values hold line breaks."""
    breaks = [pc.count_substring_regex(c[:-1], r"\r\n?|\n").to_numpy() for c in cells.columns]
    starts = np.concatenate([[0], np.cumsum(1 + sum(breaks))])
    for column, counts in zip(cells.columns, breaks, strict=True):
        rows = np.flatnonzero(counts)
        for row, value in zip(rows, column.take(rows).to_pylist(), strict=True):
            # Two stray marks swallow the rows between them, and the second then ends no cell.
            if value.replace('"', '""') + '"' not in "".join(lines[starts[row] : starts[row + 1]]):
                line = first_line + starts[row]
                raise ValueError(f"a quotation mark on line {line} is never closed.")
    return starts


def _in_parts(
    blocks: Iterator[_Records], separator: str, width: int, part_bytes: float
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Rows as wide as the header, without comments and the notes that end the file."""
    held = [pa.table({str(n): pa.array([], pa.large_string()) for n in range(width)})]
    short: list[int] = []  # the numbers of the lines that have too few cells
    n_notes = n_last_rows = 0  # lone words since the last record, and all rows since then
    for block in blocks:
        cells, widths, n_filled = (
            _under_header(block, separator, width),
            block.widths,
            block.n_filled,
        )
        is_lone = (widths == 1) & (n_filled > 0) & (width > 1)
        words = cells[0].filter(is_lone).to_pylist()
        is_comment, is_note = is_lone.copy(), is_lone.copy()
        is_comment[is_lone] = [word.startswith("# ") for word in words]
        is_note[is_lone] = [to_number(word, ".") is None for word in words]
        # The last part must hold any summary rows, with the notes and empty rows around them.
        has_records = np.count_nonzero(n_filled >= min(2, width)) > 2 * LAST_ROWS
        if has_records and sum(table.get_total_buffer_size() for table in held) >= part_bytes:
            yield _to_frame(pa.concat_tables(held)), False
            held = []
        held.append(cells.filter(~is_comment) if is_comment.any() else cells)
        short += block.lines[:-1][(widths < width) & (n_filled > 0) & ~is_comment].tolist()
        is_note, is_record = is_note[~is_comment], ((n_filled > 0) & ~is_note)[~is_comment]
        if is_record.any():
            is_note, n_notes, n_last_rows = is_note[np.flatnonzero(is_record)[-1] + 1 :], 0, 0
        n_notes, n_last_rows = n_notes + int(is_note.sum()), n_last_rows + len(is_note)
    table = pa.concat_tables(held)
    if short and n_notes == len(short):
        table = table[: len(table) - n_last_rows]
        tell(f"Skipped {counted(n_notes, 'line')} of notes below the table.")
    elif short:
        tell(
            f"Found {counted(len(short), 'line')} with fewer cells than the header, first line "
            f"{short[0]}. The last columns count as missing there."
        )
    yield _to_frame(table), True


def _under_header(block: _Records, separator: str, width: int) -> pa.Table:
    """The first `width` columns, the first of which is null for a blank line."""
    cells = block.cells.select(range(width))
    if block.cells.num_columns > width and (wide := block.n_filled > _count_filled(cells)).any():
        raise ValueError(
            f"line {block.lines[wide.argmax()]} has {block.widths[wide.argmax()]} cells, but the "
            f"header has {width}. Put quotation marks around values that hold {separator!r}, or "
            "give --separator."
        )
    if block.widths.all():
        return cells
    return cells.set_column(0, "0", pc.if_else(block.widths == 0, None, cells[0]))


def _count_filled(cells: pa.Table) -> np.ndarray:
    return np.sum([pc.binary_length(column).to_numpy() > 0 for column in cells.columns], axis=0)


def _to_frame(table: pa.Table) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, table.columns))), copy=False)
