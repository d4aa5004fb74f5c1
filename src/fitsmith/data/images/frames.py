"""The image columns of a DataFrame, for a fit that needs no schema."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fitsmith.data.cells import to_cells
from fitsmith.data.conventions import folder_of
from fitsmith.data.images.cells import distinct_images, images_in


def image_columns(frame: pd.DataFrame, column_types: Mapping[Any, str] | None = None) -> list[Any]:
    """The names of those that hold images, or that are given the type "image"."""
    types, folder = column_types or {}, folder_of(frame)
    return [
        name
        for name, column in frame.items()
        if types.get(name) == "image"
        or (name not in types and images_in(to_cells(column), folder) == "images")
    ]


def image_items(frame: pd.DataFrame, name: Any) -> list[Any]:
    """For each row: a path, bytes or a Pillow image, or None if the cell is empty."""
    images = distinct_images(to_cells(frame[name]), folder_of(frame))
    return [images.values[code] for code in images.codes]
