"""A table's image cells in a request. They are base64, and nothing here can open a file."""

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException

from fitsmith.data.cells import Cells, Distinct
from fitsmith.data.images.cells import DATA_URI, content_of, each_cell, is_blank
from fitsmith.data.images.formats import starts_as_image
from fitsmith.runtime.extras import needs_extra

MOST_IMAGES, MOST_PIXELS = 1000, 400_000_000
"""In one column of a request. Either takes up to half a minute, however short the body is."""


def refuse_paths(estimator: Any) -> None:
    """From now on, whatever reads rows for this estimator takes its images as base64."""
    schema = replace(estimator.schema_, find_images=_sent_images)
    estimator.schema_ = schema
    for model in estimator.model_, *estimator.model_.per_target:
        model.schema = schema


def _sent_images(name: str, cells: Cells) -> Distinct:
    with needs_extra("images", "A column of images"):
        from fitsmith.data.images.decoding import count_pixels, why_unreadable
    cells, images, pixels = each_cell(cells), dict[bytes | None, int](), 0
    codes = []
    for at, value in enumerate(map(content_of, cells.values)):
        try:
            image = None if is_blank(value) else _decoded(value)
            pixels += count_pixels(image) if image and image not in images else 0
        except Exception as error:  # a decoder can raise almost anything on damage
            row = int((cells.codes == at).argmax()) + 1
            raise ValueError(f"Column {name!r}, row {row}: {why_unreadable(error)}.") from None
        codes.append(images.setdefault(image, len(images)))
        if len(images) - (None in images) > MOST_IMAGES or pixels > MOST_PIXELS:
            raise HTTPException(
                413,
                f"Column {name!r} is over the limit of {MOST_IMAGES:,} images or "
                f"{MOST_PIXELS:,} pixels. Send the rows in parts.",
            )
    return Distinct(cells.spread(codes, int), list(images))


def _decoded(value: Any) -> bytes:
    if isinstance(value, str):
        with suppress(ValueError):
            text = "".join(DATA_URI.sub("", value, count=1).split())
            if starts_as_image(content := base64.b64decode(text, validate=True)):
                return content
    raise ValueError("it must be an image file's bytes in base64. Paths and URLs are never opened")
