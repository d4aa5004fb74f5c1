"""The images in a table's column."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fitsmith.data.cells import to_cells
from fitsmith.data.conventions import folder_of
from fitsmith.data.images.cells import images_in
from fitsmith.data.images.frames import image_columns, image_items
from fitsmith.data.inputs import is_arrow, is_polars
from fitsmith.data.words import find_column, listing


def as_table(given: Any) -> pd.DataFrame | None:
    """None unless it is a table or a column whose cells may name or hold encoded images."""
    if (is_arrow(given) or is_polars(given)) and hasattr(given, "to_pandas"):
        given = given.to_pandas()
    if isinstance(given, pd.Series):
        first = next(iter(given.dropna()), None)
        return given.to_frame() if isinstance(first, str | bytes | Mapping) else None
    is_table = isinstance(given, pd.DataFrame) and given.select_dtypes(exclude="number").size
    return given if is_table else None


def image_column(table: pd.DataFrame, fitted: str | None = None) -> Any:
    """The one with the name that it had in fitting, or else the only one that can be."""
    if fitted and (at := find_column(fitted, list(map(str, table.columns)))) is not None:
        return table.columns[at]
    found = image_columns(table) or [name for name in table if is_meant_as_images(table, name)]
    if len(found := found or list(table.columns)) > 1:
        wanted = f"a column {fitted!r}, or " if fitted else ""
        raise ValueError(
            f"The table must have {wanted}a single column of images; got {listing(found)}."
        )
    return found[0]


def is_meant_as_images(table: pd.DataFrame, name: Any) -> bool:
    """Even if none of them can be found."""
    return images_in(to_cells(table[name]), folder_of(table)) is not None


def images_of(table: pd.DataFrame, fitted: str | None = None) -> list[Any]:
    """A path, bytes or a Pillow image for each row, or None for an empty cell."""
    name = image_column(table, fitted)
    items, state = image_items(table, name), images_in(to_cells(table[name]), folder_of(table))
    if state == "addresses":
        raise ValueError("The images are web addresses. Download them, and give their paths.")
    if state == "lost":
        raise FileNotFoundError(
            f"The image files are not there, such as {next(filter(None, items))}. A relative path "
            "starts at the folder of the table's file, or without one at the working directory."
        )
    return items
