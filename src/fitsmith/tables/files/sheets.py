"""Spreadsheets."""

from typing import BinaryIO

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from fitsmith.tables.files.grid import Row, find_header, from_rows, tell
from fitsmith.tables.words import listing, loosely, spell


def read_sheet(file: BinaryIO, sheet: str | None, wanted: list[str]) -> tuple[Row, pd.DataFrame]:
    """The named sheet, or else the first of those whose header has the most wanted columns."""
    book = CalamineWorkbook.from_filelike(file)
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
