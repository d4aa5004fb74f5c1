"""Spreadsheets."""

from typing import BinaryIO

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from fitsmith.data.io.grid import Part, as_shown
from fitsmith.data.io.header import Header, HeaderFinder
from fitsmith.data.schema import check_width
from fitsmith.data.words import listing, spell, tell


def read_sheet(file: BinaryIO, sheet: str | None, finder: HeaderFinder) -> tuple[Header, Part]:
    """The named sheet, or else the first of those whose header has the most wanted columns."""
    book = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise ValueError(f"it has no sheet {sheet!r}, only {listing(book.sheet_names, 10)}.")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    grids = {}
    for name in [sheet] if sheet else visible:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        if any(spell(cell) for row in rows for cell in row):
            grids[name] = rows
    if not grids:
        raise ValueError("it is empty.")
    name = max(grids, key=lambda name: finder.count_names_in(grids[name]))
    if len(grids) > 1:
        tell(f"Read the sheet {name!r}, one of {len(grids)}; --sheet names another.")
    header = finder.find(grids[name])
    check_width(width := len(header.names))
    rows = [list(map(as_shown, row)) for row in grids[name][header.first_row :]]
    cells = pd.DataFrame(np.array(rows, dtype=object).reshape(-1, width), dtype=object)
    return header, Part(cells, np.full(len(cells), width))
