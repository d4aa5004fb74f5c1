"""CSV and its relatives, as columns of text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, tee
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fitsmith.data.io.grid import Part
from fitsmith.data.io.header import HEAD_ROWS, Header, HeaderFinder, Row
from fitsmith.data.schema import check_width
from fitsmith.data.totals import LAST_ROWS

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
) -> tuple[Header, Iterator[Part]]:
    """The header, and the rows below it in parts."""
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


class _Records(NamedTuple):
    cells: pa.Table
    """Trimmed, and padded with "" to the width of the widest record."""
    widths: np.ndarray
    """The number of cells in each record, or 0 for a blank line."""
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
        for row in np.flatnonzero(_count_filled(cells.columns) == 0):
            widths[row] *= separator in lines[starts[row]] or width == 1  # Arrow pads blank lines
        if len(cells):
            yield _Records(cells, widths[:-1], first_line + starts)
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
) -> Iterator[Part]:
    held: list[_Records] = []
    is_first = True
    for block in blocks:
        if len(wide := np.flatnonzero(_count_filled(block.cells.columns[width:]))):
            raise ValueError(
                f"line {block.lines[wide[0]]} has {block.widths[wide[0]]} cells, but the header "
                f"has {width}. Put quotation marks around values that hold {separator!r}, or give "
                "--separator."
            )
        is_full = sum(each.cells.get_total_buffer_size() for each in held) >= part_bytes
        # The last part must hold any summary rows, with the notes and empty rows around them.
        if is_full and np.sum(_count_filled(block.cells.columns) >= min(2, width)) > 2 * LAST_ROWS:
            yield _joined(held, width, is_first, is_last=False)
            held, is_first = [], False
        held.append(block)
    if held:
        yield _joined(held, width, is_first, is_last=True)


def _joined(blocks: list[_Records], width: int, is_first: bool, is_last: bool) -> Part:
    columns = pa.concat_tables(block.cells.select(range(width)) for block in blocks).columns
    cells = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), copy=False)
    cells.index = np.concatenate([block.lines[:-1] for block in blocks])
    return Part(cells, np.concatenate([block.widths for block in blocks]), is_first, is_last)


def _count_filled(columns: list[pa.ChunkedArray]) -> np.ndarray:
    return np.sum([pc.binary_length(column).to_numpy() > 0 for column in columns], axis=0)
