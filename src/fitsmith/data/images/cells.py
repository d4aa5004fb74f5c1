"""Cells that hold an image or name one: recognising a column of them, and finding each image."""

import base64
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from fitsmith.data.cells import Cells, Distinct, Lists, distinct, is_null, stride
from fitsmith.data.images.formats import SUFFIXES, starts_as_image
from fitsmith.data.images.layout import SMALLEST_SIDE, as_image
from fitsmith.data.words import is_missing

DATA_URI = re.compile(r"data:image/[\w.+-]+;base64,")
_ADDRESS = re.compile(r"[a-z][a-z0-9]+://")
_SAMPLED_CELLS = 60
_IMAGE_SHARE = 0.8
"""Of the filled cells. The others may be damaged, or say something such as "no photo"."""


def images_in(cells: Cells, folder: Path) -> Literal["images", "addresses", "lost"] | None:
    """Whether these are images, their web addresses, or paths to images that are not there.

    Only a cell with an image's suffix is looked for among the files.
    """
    if not isinstance(cells, Distinct | Lists):
        return None
    values = cells.values if isinstance(cells, Distinct) else _without_nulls(cells.values)
    some = list(map(content_of, values[:: stride(len(values), _SAMPLED_CELLS)]))
    if not (images := list(filter(_is_like_an_image, some))):
        return None
    if len(images) < _IMAGE_SHARE * sum(not is_blank(value) for value in some):
        return None
    items = [item for value in images if not isinstance(item := _as_item(value, folder), str)]
    if not items:
        return "addresses"
    return "images" if any(not isinstance(i, Path) or is_file(i) for i in items) else "lost"


def may_name_files(frame: pd.DataFrame, folder: Path) -> bool:
    """Whether a column may hold paths from this folder, with an image's suffix or without."""
    for _, column in frame.select_dtypes(exclude="number").items():
        first = map(content_of, column.dropna().iloc[:_SAMPLED_CELLS])
        texts = [value for value in first if isinstance(value, str) and value]
        if any(map(_is_like_an_image, texts)) or (texts and is_file(folder / texts[0])):
            return True
    return False


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's own raises if the name is too long)


def distinct_images(cells: Cells, folder: Path) -> Distinct:
    """Each different image once, as a path, bytes, an array or a Pillow image.

    A missing one is None, and a web address stays a string.
    """
    cells = each_cell(cells)
    places: dict[Any, tuple[int, Any]] = {}
    codes = []
    for value in cells.values:
        item = _as_item(content_of(value), folder)
        key = item if isinstance(item, Path | bytes | None) else id(value)
        codes.append(places.setdefault(key, (len(places), item))[0])
    return Distinct(cells.spread(codes, np.intp), [item for _, item in places.values()])


def each_cell(cells: Cells) -> Distinct:
    """Unlike `distinct`, it leaves records and Pillow images as they are."""
    if isinstance(cells, Lists):
        return Distinct(np.arange(len(cells)), cells.values)
    return distinct(cells)


def content_of(value: Any) -> Any:
    """Hugging Face's data sets hold an image as a record of its "bytes" and its "path"."""
    if isinstance(value, Mapping) and value.keys() <= {"bytes", "path"}:
        value = value.get("path") if is_blank(value.get("bytes")) else value["bytes"]
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def is_blank(value: Any) -> bool:
    if isinstance(value, bytes):
        return not value
    return is_missing(value) if isinstance(value, str) else is_null(value)


def _without_nulls(values: list[Any]) -> list[Any]:
    return [value for value in values if not is_null(value)]


def _is_like_an_image(value: Any) -> bool:
    if isinstance(value, str | os.PathLike):
        text = str(value).strip()
        return text[-8:].lower().endswith(SUFFIXES) or DATA_URI.match(text) is not None
    if isinstance(value, bytes):
        return starts_as_image(value)
    if isinstance(value, np.ndarray):  # any other array may as well be a vector
        is_coloured = value.dtype == np.uint8 and value.shape[2:] in ((3,), (4,))
        return is_coloured and min(value.shape[:2]) >= SMALLEST_SIDE
    pillow = sys.modules.get("PIL.Image")  # without it, there can be none of its images
    return pillow is not None and isinstance(value, pillow.Image)


def _as_item(value: Any, folder: Path) -> Any:
    if is_blank(value):
        return None
    if isinstance(value, np.ndarray):
        with suppress(TypeError, ValueError):  # it is then named as unreadable
            return as_image(value)
    if not isinstance(value, str | os.PathLike):
        return value
    if _ADDRESS.match(text := str(value).strip()):
        return text
    if prefix := DATA_URI.match(text):
        with suppress(ValueError):
            return base64.b64decode(text[prefix.end() :])
    # A table that was made on Windows has backslashes.
    return folder / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 (never raises)
